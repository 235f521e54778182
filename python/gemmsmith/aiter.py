"""The GEMM functions of aiter, with its layouts and defaults: `from gemmsmith import aiter`.

Weights are [N, K]. Shuffled operands are put back in order at every call, which costs a copy; weights from
`gemmsmith.pack` do not. Arguments that steer aiter's kernels are accepted and ignored.
"""

from math import prod

from ._core import InputError, Unsupported
from ._functions import linear, swiglu
from ._launch.types import DType, Tensor
from ._packing import Packed
from ._watching import is_torch

_RUN_BYTES = 16
_MX_BLOCK_BYTES = 16
_SCALE_ROWS, _SCALE_COLUMNS = 256, 8


def _as_bytes(tensor: Tensor) -> Tensor:
    if not is_torch(tensor):
        return (tensor if tensor.flags.c_contiguous else tensor.copy()).view("uint8")
    import torch

    return (tensor if tensor.itemsize == 1 else tensor.contiguous()).view(torch.uint8)


def _as_float32(tensor: Tensor) -> Tensor:
    return tensor.float() if is_torch(tensor) else tensor.astype("float32", copy=False)


def _permuted(tensor: Tensor, shape: tuple[int, ...], axes: tuple[int, ...]) -> Tensor:
    """A flat copy of the tensor's bytes, taken as `shape`, with their axes in another order."""
    blocks = _as_bytes(tensor).reshape(shape)
    if not is_torch(tensor):
        return blocks.transpose(axes).flatten()
    return blocks.new_empty([shape[axis] for axis in axes]).copy_(blocks.permute(axes)).reshape(-1)


def _strips(weight: Tensor, layout: tuple[int, int]) -> tuple[int, int, int]:
    """The number of strips, their rows, and the runs of 16 bytes in a row."""
    rows, depth = layout
    if weight.ndim < 2:
        raise InputError(f"the weights have shape {list(weight.shape)}, but must be [..., N, K]")
    n, k = weight.shape[-2:]
    if min(layout) < 1 or n % rows or k % (2 * depth) or k * weight.itemsize % _RUN_BYTES:
        raise InputError(
            f"the weights have shape {list(weight.shape)}, but layout {layout} needs a multiple of {rows} "
            f"rows, each a multiple of {2 * depth} elements and of {_RUN_BYTES} bytes"
        )
    return prod(weight.shape[:-1]) // rows, rows, k * weight.itemsize // _RUN_BYTES


def shuffle_weight(x: Tensor, layout: tuple[int, int] = (16, 16)) -> Tensor:
    """Stores each strip of `layout[0]` rows as blocks that are 16 bytes wide. The shape and type stay."""
    strips, rows, runs = _strips(x, layout)
    return _permuted(x, (strips, rows, runs, _RUN_BYTES), (0, 2, 1, 3)).view(x.dtype).reshape(x.shape)


def unshuffle_weight(x: Tensor, layout: tuple[int, int] = (16, 16)) -> Tensor:
    """The inverse of `shuffle_weight`."""
    strips, rows, runs = _strips(x, layout)
    return _permuted(x, (strips, runs, rows, _RUN_BYTES), (0, 2, 1, 3)).view(x.dtype).reshape(x.shape)


def _padded(rows: int, columns: int) -> tuple[int, int]:
    return -(-rows // _SCALE_ROWS) * _SCALE_ROWS, -(-columns // _SCALE_COLUMNS) * _SCALE_COLUMNS


def shuffle_scale(scale: Tensor) -> Tensor:
    """Pads e8m0 scales [rows, K/32] to multiples of 256 and 8, and orders them as `gemm_a4w4` expects."""
    if scale.ndim != 2 or scale.itemsize != 1:
        raise InputError(f"the scales are {scale.dtype} {list(scale.shape)}, but must be bytes [rows, K/32]")
    rows, columns = shape = _padded(*scale.shape)
    plain = _as_bytes(scale)
    if is_torch(scale):
        padded = plain.new_zeros(shape)
    else:
        import numpy

        padded = numpy.zeros_like(plain, shape=shape)
    padded[: scale.shape[0], : scale.shape[1]] = plain
    shuffled = _permuted(padded, (rows // 32, 2, 16, columns // 8, 2, 4), (0, 3, 5, 2, 4, 1))
    return shuffled.reshape(shape).view(scale.dtype)


def unshuffle_scale(scale: Tensor, rows: int, columns: int) -> Tensor:
    """The inverse of `shuffle_scale`, for scales that were [rows, columns]."""
    height, width = _padded(rows, columns)
    if scale.itemsize != 1 or scale.ndim != 2 or scale.shape[0] < height or scale.shape[1] != width:
        raise InputError(
            f"the scales are {scale.dtype} {list(scale.shape)}, but shuffled ones for [{rows}, {columns}] "
            f"are bytes [{height}, {width}]. Use shuffle_scale, or gemm_afp4wfp4 for plain layouts"
        )
    strips = -(-rows // 32)
    plain = _permuted(scale[: 32 * strips], (strips, width // 8, 4, 16, 2, 2), (0, 5, 3, 1, 4, 2))
    return plain.reshape(32 * strips, width)[:rows, :columns].view(scale.dtype)


e8m0_shuffle = shuffle_scale


def _plain(weight: Tensor | Packed) -> Tensor | Packed:
    return weight if isinstance(weight, Packed) else unshuffle_weight(weight)


def gemm_a8w8(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    bias: Tensor | None = None,
    dtype: DType = "bfloat16",
    splitK: int | Tensor | None = None,
    config: object = None,
    *,
    y: Tensor | None = None,
) -> Tensor:
    """INT8 or FP8, with a scale for each token and each channel. In the Triton form, `splitK` is `y`."""
    if y is None and getattr(splitK, "ndim", 0) > 0:
        y = splitK
    x_scale = _as_float32(x_scale)
    # Beside packed weights, scales are read too early for a conversion made just now.
    w_scale = w_scale if isinstance(WQ, Packed) else _as_float32(w_scale)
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
) -> Tensor:
    return gemm_a8w8(XQ, _plain(WQ), x_scale, w_scale, bias, dtype)


def gemm_a8w8_blockscale(
    XQ: Tensor,
    WQ: Tensor | Packed,
    x_scale: Tensor,
    w_scale: Tensor,
    dtype: DType = "bfloat16",
    isBpreshuffled: bool | Tensor = False,
    config: object = None,
    *,
    y: Tensor | None = None,
) -> Tensor:
    """FP8, with scales [M, K/128] and [N/128, K/128]. The Triton form has `y` in `isBpreshuffled`'s place."""
    if getattr(isBpreshuffled, "ndim", 0) > 0:
        y = isBpreshuffled
    elif isBpreshuffled:
        WQ = _plain(WQ)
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
) -> Tensor:
    """MXFP4 in plain layouts."""
    return linear(x, w, x_scale=x_scales, w_scale=w_scales, out=y, out_dtype=dtype if y is None else None)


def silu_and_mul(out: Tensor, input: Tensor, limit: float = 0.0) -> None:
    """out = silu(gate) * up, for input = [gate, up]. A positive `limit` caps the gate and clamps up."""
    if limit <= 0:
        swiglu(input, out)
        return
    half = input.shape[-1] // 2
    if tuple(out.shape) != (*input.shape[:-1], half):
        raise InputError(f"out has shape {list(out.shape)}, but must be {[*input.shape[:-1], half]}")
    capped = _as_float32(input).clip(None, limit)
    capped[..., half:] = capped[..., half:].clip(-limit, None)
    out[...] = swiglu(capped)


def fused_silu_mul(x: Tensor, out: Tensor | None = None) -> Tensor:
    return swiglu(x, out)
