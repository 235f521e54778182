#!/usr/bin/env python3
"""Prints the CPU back end's speed over that of the faster of OpenBLAS and oneDNN, as a Markdown table.

Each repeat takes about three minutes on two cores, which should be otherwise idle.
"""

import argparse
import json
import statistics
import subprocess
from pathlib import Path
from typing import NamedTuple


class Case(NamedTuple):
    dtype: str
    m: int
    goal: float
    top: int = 3
    rounds: int = 9


CASES = [
    Case("f32", 1, 1.0),
    Case("f32", 8, 1.4),
    Case("f32", 16, 1.4),
    Case("f32", 32, 1.4),
    Case("f32", 1024, 0.97, top=2, rounds=7),
    Case("bf16", 1, 1.8),
    Case("int8", 1, 3.0),
    Case("mxfp4_weight", 1, 3.0),
    Case("int4_weight", 1, 4.0),
    Case("nvfp4_weight", 1, 3.0),
    Case("int8_weight", 1, 3.0),
    Case("fp8_weight", 1, 1.8),
]
WEIGHTS = [(4096, 4096), (4096, 14336)]


def speed(program: Path, case: Case, n: int, k: int) -> float:
    flags = f"-m {case.m} -n {n} -k {k} --dtype {case.dtype} --top {case.top} --rounds {case.rounds}"
    command = [str(program), "bench", "--device", "cpu", "--brief", "--json", *flags.split()]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise SystemExit(done.returncode)
    result = json.loads(done.stdout)["problems"][0]
    if not result["peers"]:
        raise SystemExit("Neither OpenBLAS nor oneDNN is installed.")
    return float(min(result["peers"].values()) / result["us"])


def summary(speeds: list[float]) -> str:
    return f"{statistics.median(speeds):.2f} ({min(speeds):.2f} to {max(speeds):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default=Path("build/bin/gemmsmith"))
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 10), help="behind each median")
    parser.add_argument("--dtype", choices=sorted({case.dtype for case in CASES}), help="only its cases")
    options = parser.parse_args()
    if not options.program.is_file():
        parser.error(f"{options.program} does not exist: build it, or name it with --program")

    print("| case | goal |", " | ".join(f"N x K = {n}x{k}" for n, k in WEIGHTS), "|")
    print("|---" * (2 + len(WEIGHTS)) + "|")
    for case in CASES:
        if options.dtype not in (None, case.dtype):
            continue
        runs = [[speed(options.program, case, n, k) for _ in range(options.repeats)] for n, k in WEIGHTS]
        print(f"| {case.dtype}, M = {case.m} | {case.goal} | {' | '.join(map(summary, runs))} |", flush=True)


if __name__ == "__main__":
    main()
