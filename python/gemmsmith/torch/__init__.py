"""gemmsmith in PyTorch: modules, `optimize`, `from_pretrained`, and the operators `torch.ops.gemmsmith.*`.

The functions are those of the package itself. They call the operators whenever PyTorch has to see a call.
"""

from .._experts import experts, grouped_linear
from .._functions import linear, matmul, quantize, swiglu
from .._operators.dequantize import dequantize
from .._packing import Packed, pack, unpack
from ._linear import Linear
from ._optimize import optimize
from ._pretrained import from_pretrained
from ._report import Report

__all__ = [
    "Linear",
    "Packed",
    "Report",
    "dequantize",
    "experts",
    "from_pretrained",
    "grouped_linear",
    "linear",
    "matmul",
    "optimize",
    "pack",
    "quantize",
    "swiglu",
    "unpack",
]
