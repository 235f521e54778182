"""gemmsmith in PyTorch: modules, `optimize`, and the operators `torch.ops.gemmsmith.*`.

The functions are those of the package itself. They call the operators whenever PyTorch has to see a call.
"""

from .._experts import experts, grouped_linear
from .._functions import linear, matmul, quantize, swiglu
from .._operators.dequantize import dequantize
from .._packing import Packed, pack, unpack
from ._linear import Linear
from ._optimize import optimize
from ._report import Report

__all__ = [
    "Linear",
    "Packed",
    "Report",
    "dequantize",
    "experts",
    "grouped_linear",
    "linear",
    "matmul",
    "optimize",
    "pack",
    "quantize",
    "swiglu",
    "unpack",
]
