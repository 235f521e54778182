"""The GEMM functions of aiter, with its layouts and defaults: `from gemmsmith import aiter`.

Weights are [N, K]. Shuffled operands are put back in order at every call, which costs a copy; weights from
`gemmsmith.pack` do not. Arguments that steer aiter's kernels are accepted and ignored.
"""

from importlib import import_module
from types import ModuleType

from ._activations import fused_silu_mul, silu_and_mul
from ._gemms import (
    gemm_a4w4,
    gemm_a8w8,
    gemm_a8w8_blockscale,
    gemm_a8w8_blockscale_bpreshuffle,
    gemm_a8w8_bpreshuffle,
    gemm_afp4wfp4,
)
from ._layouts import e8m0_shuffle, shuffle_scale, shuffle_weight, unshuffle_scale, unshuffle_weight
from ._moe import ActivationType, QuantType, fused_moe

__all__ = [
    "ActivationType",
    "QuantType",
    "e8m0_shuffle",
    "fused_moe",
    "fused_silu_mul",
    "gemm_a4w4",
    "gemm_a8w8",
    "gemm_a8w8_blockscale",
    "gemm_a8w8_blockscale_bpreshuffle",
    "gemm_a8w8_bpreshuffle",
    "gemm_afp4wfp4",
    "shuffle_scale",
    "shuffle_weight",
    "silu_and_mul",
    "unshuffle_scale",
    "unshuffle_weight",
]


def __getattr__(name: str) -> ModuleType:
    # It needs PyTorch, which the rest does not.
    if name == "dtypes":
        return import_module(".dtypes", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
