"""Fast matrix products for LLM inference, on PyTorch, NumPy and any DLPack tensors.

`gemmsmith.torch` has modules and `optimize`. `gemmsmith.tritonblas` and `gemmsmith.aiter` stand in for those
libraries.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from . import _core, aiter, tritonblas
from ._core import (
    Device,
    Error,
    InputError,
    Table,
    TableCounts,
    TableRow,
    Unsupported,
    devices,
    find_device,
    table_counts,
)
from ._experts import experts, grouped_linear
from ._functions import linear, matmul, quantize, rms_norm, swiglu
from ._launch.planning import use_table
from ._packing import Packed, pack, unpack
from ._tuning import Tuning, explain, tune
from .aiter import gemm_a4w4, gemm_a8w8, gemm_a8w8_blockscale, shuffle_scale, shuffle_weight, silu_and_mul
from .hipblaslt import hipBlasLt
from .tritonblas import (
    MatmulConfig,
    MatmulHeuristicResult,
    OrigamiMatmulSelector,
    addmm,
    matmul_a8w8,
    matmul_a8w8_lt,
    matmul_fp4,
    matmul_lt,
    matmul_preamble,
)

__version__ = _core.VERSION
__all__ = [
    "Device",
    "Error",
    "InputError",
    "MatmulConfig",
    "MatmulHeuristicResult",
    "OrigamiMatmulSelector",
    "Packed",
    "Table",
    "TableCounts",
    "TableRow",
    "Tuning",
    "Unsupported",
    "addmm",
    "aiter",
    "devices",
    "experts",
    "explain",
    "find_device",
    "gemm_a4w4",
    "gemm_a8w8",
    "gemm_a8w8_blockscale",
    "grouped_linear",
    "hipBlasLt",
    "linear",
    "matmul",
    "matmul_a8w8",
    "matmul_a8w8_lt",
    "matmul_fp4",
    "matmul_lt",
    "matmul_preamble",
    "pack",
    "quantize",
    "rms_norm",
    "shuffle_scale",
    "shuffle_weight",
    "silu_and_mul",
    "swiglu",
    "table_counts",
    "tritonblas",
    "tune",
    "unpack",
    "use_table",
]


def _import_on_use(name: str) -> ModuleType:
    if name != "torch":
        raise AttributeError(f"module 'gemmsmith' has no attribute {name!r}")
    return importlib.import_module("gemmsmith.torch")


if not TYPE_CHECKING:
    __getattr__ = _import_on_use
