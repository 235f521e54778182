"""aiter's products. One function takes the arguments of both its CK form and its Triton form."""

from collections.abc import Callable
from functools import wraps
from math import prod

from .._core import InputError, Unsupported
from .._functions import linear
from .._launch.libraries import LIBRARIES
from .._launch.types import DType, Tensor, type_of
from .._packing import Packed
from .._watching import is_torch
from ._layouts import unshuffle_scale, unshuffle_weight
from ._types import as_float32, as_fp8

_MX_BLOCK_BYTES = 16


def _with_triton_names(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The Triton form calls the inputs `x` and `w`."""

    @wraps(function)
    def renaming(*arguments: object, **options: object) -> Tensor:
        renamed = {
            name: options.pop(triton) for triton, name in (("x", "XQ"), ("w", "WQ")) if triton in options
        }
        return function(*arguments, **options, **renamed)

    return renaming


def _widened(scale: Tensor) -> Tensor:
    return as_float32(scale) if type_of(scale.dtype) == "e8m0" else scale


@_with_triton_names
def gemm_a8w8(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    dtype: DType = "bfloat16",
    splitK: int | Tensor | None = None,
    config: object = None,
    skip_reduce: bool | None = False,
    *,
    y: Tensor | None = None,
) -> Tensor:
    """INT8 or FP8, with a scale for each token and each channel. In the Triton form, `splitK` is `y`."""
    if y is None and getattr(splitK, "ndim", 0) > 0:
        y = splitK
    x_scale = as_float32(x_scale)
    # Beside packed weights, scales are read too early for a conversion made just now.
    w_scale = w_scale if isinstance(WQ, Packed) else as_float32(w_scale)
    if type_of(dtype if y is None else y.dtype) == "i32":
        # Our kernels write no scaled sums as int32. The Triton form cuts off their fractions, as this does.
        sums = linear(XQ, WQ, bias, x_scale=x_scale, w_scale=w_scale, out_dtype="float32")
        y = LIBRARIES[type(sums)].empty(sums, sums.shape, "i32") if y is None else y
        if tuple(y.shape) != tuple(sums.shape):
            raise InputError(f"y has shape {list(y.shape)}, but the result has {list(sums.shape)}")
        y[...] = sums
        return y
    return linear(
        XQ, WQ, bias, x_scale=x_scale, w_scale=w_scale, out=y, out_dtype=dtype if y is None else None
    )


def gemm_a8w8_bpreshuffle(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    dtype: DType = "bfloat16",
    check: bool = False,
) -> Tensor:
    """The weights are shuffled, and may be padded along K."""
    weight = WQ if isinstance(WQ, Packed) else unshuffle_weight(WQ)[..., : XQ.shape[-1]]
    return gemm_a8w8(XQ, weight, x_scale, w_scale, bias, dtype)


@_with_triton_names
def gemm_a8w8_blockscale(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: DType = "bfloat16",
    isBpreshuffled: bool | Tensor = False,
    config: object = None,
    skip_reduce: bool | None = False,
    kernel_type: str | None = None,
    backend: str | None = None,
    *,
    y: Tensor | None = None,
) -> Tensor:
    """FP8, with scales [M, K/128] and [N/128, K/128]. The Triton form has `y` in `isBpreshuffled`'s place."""
    if getattr(isBpreshuffled, "ndim", 0) > 0:
        y = isBpreshuffled
    elif isBpreshuffled and not isinstance(WQ, Packed):
        WQ = unshuffle_weight(WQ)
    x_scale = _widened(x_scale)
    if isinstance(WQ, Packed):
        XQ = as_fp8(XQ, XQ)
    else:
        XQ, WQ, w_scale = as_fp8(XQ, WQ), as_fp8(WQ, XQ), _widened(w_scale)
    return linear(XQ, WQ, x_scale=x_scale, w_scale=w_scale, out=y, out_dtype=dtype if y is None else None)


def gemm_a8w8_blockscale_bpreshuffle(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: DType = "bfloat16",
    out: Tensor | None = None,
) -> Tensor:
    """The weights are shuffled, and `x_scale` is stored by columns, even if its strides say otherwise."""
    if x_scale.is_contiguous() if is_torch(x_scale) else x_scale.flags.c_contiguous:
        x_scale = x_scale.reshape(-(-XQ.shape[-1] // 128), prod(XQ.shape[:-1])).T
    return gemm_a8w8_blockscale(XQ, WQ, x_scale, w_scale, dtype, True, y=out)


def gemm_a4w4(
    A: Tensor,
    B: Tensor,
    A_scale: Tensor,
    B_scale: Tensor,
    bias: Tensor | None = None,
    dtype: DType = "bfloat16",
    alpha: float | None = 1.0,
    beta: float | None = 0.0,
    bpreshuffle: bool = True,
    apreshuffle: bool = False,
    global_A_scale: Tensor | None = None,
    global_B_scale: Tensor | None = None,
) -> Tensor:
    """MXFP4, as on gfx950. Both scales are shuffled, and so is B if `bpreshuffle`."""
    if apreshuffle or global_A_scale is not None or global_B_scale is not None:
        raise Unsupported(
            "apreshuffle and global scales use gfx1250's layouts; gemmsmith.linear takes plain NVFP4"
        )
    if beta:
        raise InputError(f"beta is {beta}, but must be 0: gemm_a4w4 has no matrix to add")
    if A.ndim < 2 or B.ndim != 2:
        raise InputError(
            f"A has shape {list(A.shape)} and B {list(B.shape)}, but they must be [M, K/2] and [N, K/2]"
        )
    blocks = -(-A.shape[-1] // _MX_BLOCK_BYTES)
    return linear(
        A,
        unshuffle_weight(B) if bpreshuffle else B,
        bias,
        x_scale=unshuffle_scale(A_scale, prod(A.shape[:-1]), blocks),
        w_scale=unshuffle_scale(B_scale, B.shape[0], blocks),
        out_dtype=dtype,
        alpha=1.0 if alpha is None else alpha,
    )


def gemm_afp4wfp4(
    x: Tensor,
    w: Tensor | Packed,
    x_scales: Tensor,
    w_scales: Tensor,
    dtype: DType = "bfloat16",
    y: Tensor | None = None,
    config: object = None,
    skip_reduce: bool | None = False,
) -> Tensor:
    """MXFP4 in plain layouts."""
    return linear(x, w, x_scale=x_scales, w_scale=w_scales, out=y, out_dtype=dtype if y is None else None)
