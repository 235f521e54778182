#!/usr/bin/env -S python3 -S
"""Stands in for AMD's hipblaslt-bench. SCRIPT holds words that make it misbehave, and calls.log its calls.

Solution 11 is the default. In a search 13 looks the fastest, but on its own 12 is.
"""

import os
import signal
import sys
import time

SCRIPT = os.environ.get("SCRIPT", "").split()
SEARCHED = {"11": 100, "12": 80, "13": 50, "14": 85}
ALONE = {"11": 100, "12": 80, "13": 120, "14": 85} | ({"11": 60} if "default-wins" in SCRIPT else {})
NAMES = (
    "transA,transB,grouped_gemm,batch_count,m,n,k,alpha,lda,stride_a,beta,ldb,stride_b,ldc,stride_c,ldd,stride_d,"
    "a_type,b_type,c_type,d_type,compute_type,scaleA,scaleB,scaleC,scaleD,amaxD,activation_type,bias_vector,"
    "bias_type,rotating_buffer,hipblaslt-Gflops,hipblaslt-GB/s"
).split(",")

DEFAULT = "0" if "default-is-0" in SCRIPT else "11"
ALONE[DEFAULT] = ALONE["11"]

words = sys.argv[1:]
flags = {word.lstrip("-"): value for word, value in zip(words, [*words[1:], ""], strict=True)}
with open("calls.log", "a") as log:
    leaked = [name for name in os.environ if name.startswith("HIPBLASLT_") and flags["m"] != "64"]
    print(os.environ["HIP_VISIBLE_DEVICES"], *leaked, *words, file=log)

print(f"hipBLASLt version: {1201 if '6.4' in SCRIPT else 100200}\nhipBLASLt git version: abc123")
print("Device ID 0 : AMD Instinct MI300X gfx942:sramecc+:xnack-", flush=True)


def show(position: int, index: str, us: int) -> None:
    row = {name: flags.get(name, "0").replace("f8_r", "f8_fnuz_r") for name in NAMES}
    row |= {"bias_vector": int("bias_vector" in flags), "bias_type": flags["d_type"], "us": us}
    if "swizzleA" in flags:
        row |= {"swizzle_a": 1, "us": us / 2}
        index += "0"
    if "v" in flags:
        row |= {"norm_error": 0.5 if f"wrong-{index}" in SCRIPT else 1e-4, "atol": 0.01, "rtol": 0.01}
    if "extra-columns" in SCRIPT:
        row = {"function": "matmul"} | row | {"efficiency": 7, "kernel_name": "Cijk"}
    print(f"[{position}]:{','.join(row)}\n    {','.join(map(str, row.values()))}")
    print(
        f"    --Solution index: {index}\n    --Solution name:  Cijk\n    --kernel name:    Cijk", flush=True
    )


if f"none-{flags['n']}" in SCRIPT:
    print("error: NO solution found! at testing_matmul.hpp:1", file=sys.stderr)
elif f"hang-{flags['n']}" in SCRIPT:
    time.sleep(600)
elif flags["algo_method"] == "index":
    show(0, flags["solution_index"][:2], ALONE[flags["solution_index"][:2]])
elif flags["requested_solution"] == "1":
    show(0, DEFAULT, 100)
else:
    for place, (solution, searched_us) in enumerate(SEARCHED.items()):
        if f"crash-{flags['n']}-at-{solution}" in SCRIPT:
            os.kill(os.getpid(), signal.SIGSEGV)
        show(place, solution, searched_us)
    print("Winner: ")
    show(2, "13", 50)
