"""Finds what is wrong with the assembly of a HIP code object."""

import re
from collections import defaultdict

LDS_BYTES = {"gfx942": 65536, "gfx950": 163840, "gfx1201": 65536}
MATRIX_INSTRUCTIONS = {
    "gfx942": {
        "bf16": "v_mfma_f32_16x16x16_bf16",
        "f16": "v_mfma_f32_16x16x16_f16",
        "i8": "v_mfma_i32_16x16x32_i8",
        "fp8": "v_mfma_f32_16x16x32_fp8_fp8",
    },
    "gfx950": {
        "bf16": "v_mfma_f32_16x16x32_bf16",
        "f16": "v_mfma_f32_16x16x32_f16",
        "i8": "v_mfma_i32_16x16x64_i8",
        "fp8": "v_mfma_f32_16x16x128_f8f6f4",
    },
    "gfx1201": {
        "bf16": "v_wmma_f32_16x16x16_bf16",
        "f16": "v_wmma_f32_16x16x16_f16",
        "i8": "v_wmma_i32_16x16x16_iu8",
        "fp8": "v_wmma_f32_16x16x16_fp8_fp8",
    },
}
CDNA_MOVES = {"global_load_dwordx4", "ds_write_b128", "s_barrier", "ds_read_b128"}
RDNA_MOVES = {"global_load_b128", "ds_store_b128", "s_barrier_wait", "ds_load_b128"}


def kernels_of(assembly: str) -> dict[str, dict[str, int]]:
    """Each kernel's figures, from the metadata that the runtime reads."""
    kernels = {}
    for entry in re.split(r"^  - ", assembly.partition("amdhsa.kernels:")[2], flags=re.MULTILINE):
        if name := re.search(r"^    \.name: +(\w+)", entry, re.MULTILINE):
            figures = re.findall(r"^    \.(\w+): +(\d+)$", entry, re.MULTILINE)
            kernels[name[1]] = {key: int(value) for key, value in figures}
    return kernels


def loops_of(assembly: str, kernel: str) -> list[set[str]]:
    """Each loop's own instructions, by the compiler's comment on each basic block."""
    body = assembly.partition(f"\n{kernel}:")[2].partition("\n.Lfunc_end")[0]
    loops = defaultdict(set)
    for block in re.split(r"^(?=\.LBB|; %bb\.)", body, flags=re.MULTILINE):
        pattern = r"\.L(\w+):" if "Loop Header" in block else r"in Loop: Header=(\w+)"
        if header := re.search(pattern, block):
            loops[header[1]].update(re.findall(r"^\t(\w+)", block, re.MULTILINE))
    return list(loops.values())


def faults_of(assembly: str, target: str) -> list[str]:
    faults = []
    for name, figures in kernels_of(assembly).items():
        if figures["vgpr_spill_count"] or figures["sgpr_spill_count"]:
            faults.append(f"{name} spills")
        if figures["private_segment_fixed_size"]:
            faults.append(f"{name} uses scratch memory")
        if figures["group_segment_fixed_size"] > LDS_BYTES[target]:
            faults.append(f"{name} takes too much LDS")
        if figures["wavefront_size"] != (32 if target == "gfx1201" else 64):
            faults.append(f"{name} has the wrong size of wave")
        tiled = re.fullmatch(r"gemm_(?!f32|f64)(\w+)_\d+x\d+", name)
        if not tiled:
            continue
        needed = {MATRIX_INSTRUCTIONS[target][tiled[1].replace("mxfp4", "bf16")]}
        needed |= RDNA_MOVES if target == "gfx1201" else CDNA_MOVES
        if not any(needed <= loop for loop in loops_of(assembly, name)):
            faults.append(f"{name} has no main loop with {', '.join(sorted(needed))}")
    return faults
