"""Codes and scales as numbers again."""

from collections.abc import Iterator

import torch
from torch import Tensor

from .._launch.schemes import INT4_ENCODINGS, SCHEMES, Encoding, group_size_of
from .._launch.types import is_int4, type_of

# Outside INT4, the type of scales that vary along K tells the size of their block.
_BLOCKS = {"u8": "mxfp4", "e8m0": "mxfp4", "e4m3": "nvfp4"}
E2M1 = [sign * size for sign in (1.0, -1.0) for size in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)]
DEFAULT_ZERO = 8


def dequantize(
    data: Tensor,
    scale: Tensor | None,
    global_scale: Tensor | None = None,
    *,
    gated: bool = False,
    zero: Tensor | None = None,
) -> Tensor:
    """The float32 values of what `quantize` returned. 4-bit rows come back with an even length."""
    if scale is not None and _has_scales_for_each_expert(data, scale, global_scale):
        parts = parts_of(data, scale, global_scale, zero)
        return torch.stack([dequantize_matrix(*part, gated=gated) for part in parts])
    return dequantize_matrix(data, scale, global_scale, zero)


def parts_of(
    data: Tensor, scale: Tensor, global_scale: Tensor | None, zero: Tensor | None
) -> Iterator[tuple[Tensor, Tensor, Tensor | None, Tensor | None]]:
    """Each expert's share of these."""
    for index in range(len(data)):
        whole = None if global_scale is None else global_scale.flatten().expand(len(data))[index]
        yield data[index], scale[index], whole, None if zero is None else zero[index]


def dequantize_matrix(
    data: Tensor,
    scale: Tensor | None,
    global_scale: Tensor | None,
    zero: Tensor | None,
    *,
    gated: bool = False,
) -> Tensor:
    if gated and scale is not None and scale.dim() == 2 and 1 < len(scale) < len(data):
        halves = zip(data.chunk(2), scale.chunk(2), strict=True)
        return torch.cat([dequantize_matrix(*half, global_scale, None) for half in halves])
    int4 = scale is not None and is_int4(type_of(data.dtype), type_of(scale.dtype))
    if data.dtype in (torch.uint8, torch.float4_e2m1fn_x2):
        numbers = torch.tensor(range(16) if int4 else E2M1, dtype=torch.float32, device=data.device)
        codes = data.view(torch.uint8).long()
        values = numbers[torch.stack((codes & 15, codes >> 4), dim=-1).flatten(-2)]
    else:
        values = data.float()
    if scale is not None and values.numel() != 0:
        lines = values.reshape(-1, values.shape[-1])
        if int4:
            encoding = INT4_ENCODINGS[group_size_of(lines.shape[1], scale.numel() // len(lines))]
            lines = lines - (DEFAULT_ZERO if zero is None else _spread((zero & 15).float(), encoding, lines))
        else:
            encoding = SCHEMES[_BLOCKS.get(type_of(scale.dtype), "fp8_block")].weights
        values = (lines * _spread(scale, encoding, lines)).reshape(values.shape)
    return values if global_scale is None else values * global_scale.reshape(())


def _has_scales_for_each_expert(data: Tensor, scale: Tensor, global_scale: Tensor | None) -> bool:
    """Scales for each row need no such care, whatever the rows are."""
    is_stack = data.dim() == 3 and data.numel() != 0 and scale.shape[:1] == data.shape[:1]
    has_several = global_scale is not None and global_scale.numel() > 1
    return is_stack and (has_several or scale.shape[:2] != data.shape[:2])


def _spread(scale: Tensor, encoding: Encoding, values: Tensor) -> Tensor:
    """The scales in a shape that broadcasts to the values'."""
    lines, k = values.shape
    block = encoding.block_k or k
    factors = (scale.view(torch.float8_e8m0fnu) if scale.dtype == torch.uint8 else scale).float()
    blocks = -(-k // block)
    along_k = encoding.block_rows == 1 or (scale.dim() > 1 and scale.shape[-1] == blocks)
    if not along_k and scale.numel() in (1, lines):
        return factors.reshape(-1, 1)
    factors = factors.reshape(-1, blocks).repeat_interleave(block, dim=1)[:, :k]
    return (
        factors
        if len(factors) in (1, lines)
        else factors.repeat_interleave(encoding.block_rows, dim=0)[:lines]
    )
