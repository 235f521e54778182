"""Where PyTorch's own kernels are likely to beat ours on unquantised products."""

import functools
import os
from pathlib import Path

import torch

from .._core import Table, find_device
from .._launch.planning import table_in_use

# Linux's names for the instructions that PyTorch multiplies each type with. Our kernels use only x86's for
# bf16, and are behind on some sizes.
_TORCH_UNITS = {
    torch.bfloat16: ("amx_bf16", "avx512_bf16", "sme", "bf16"),
    torch.float16: ("amx_fp16", "avx512_fp16", "sme"),
    torch.float32: ("sme",),
}


def reason_to_defer(device: torch.device, dtype: torch.dtype) -> str | None:
    """Why such products are better left to PyTorch, if they are."""
    if device.type == "cuda" and torch.version.hip:
        name, reason = f"hip:{device.index}", "our kernels are not known to beat hipBLASLt"
    elif device.type == "cpu" and (units := [u for u in _TORCH_UNITS.get(dtype, ()) if u in cpu_flags()]):
        name, reason = "cpu", f"our kernels are not known to be ahead of PyTorch's with this CPU's {units[0]}"
    else:
        return None
    table = table_in_use()
    tuned = _devices_in_files(os.environ.get("GEMMSMITH_TABLE", "")) if table is None else _devices_in(table)
    return None if tuned and find_device(name).name in tuned else reason


def reason_to_leave(device: torch.device, dtype: torch.dtype, *, quantized: bool = False) -> str | None:
    """Why a compiler or a server should keep its own kernels for tokens of this type, if it should."""
    if device.type == "cuda" and not torch.version.hip:
        if torch.cuda.get_device_capability(device) != (9, 0):
            return "our kernels are ahead only on Hopper"
    elif device.type != "cpu":
        return "our kernels are not known to be ahead on this device"
    takes_float32 = device.type == "cpu" and not quantized
    if dtype not in (torch.bfloat16, torch.float16) and not (dtype == torch.float32 and takes_float32):
        return "our fast kernels take 16-bit tokens"
    return None if quantized else reason_to_defer(device, dtype)


@functools.cache
def cpu_flags() -> frozenset[str]:
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    return frozenset(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())


@functools.lru_cache(maxsize=1)
def _devices_in(table: Table) -> set[str]:
    return {row.device for row in table.rows()}


@functools.cache
def _devices_in_files(paths: str) -> set[str]:
    tables = [Table.load(path) for path in paths.split(":") if path not in ("", "none")]
    return {device for table in tables for device in _devices_in(table)}
