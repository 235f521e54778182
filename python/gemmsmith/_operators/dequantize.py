"""Codes and scales as numbers again."""

import torch

from .._launch.schemes import SCHEMES
from .._launch.types import type_of

# Among the scales that vary along K, the type tells the size of the block.
_BLOCKS = {
    type: weights
    for _, weights in SCHEMES.values()
    for type in (weights.scale_type, weights.scale_storage)
    if weights.block_k
}
_E2M1 = [sign * size for sign in (1.0, -1.0) for size in (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0)]


def dequantize(
    data: torch.Tensor,
    scale: torch.Tensor | None,
    global_scale: torch.Tensor | None = None,
    *,
    gated: bool = False,
) -> torch.Tensor:
    """The float32 values of what `quantize` returned. 4-bit rows come back with an even length."""
    if scale is not None and _has_scales_for_each_expert(data, scale):
        experts, rows, _ = data.shape
        if gated and scale.dim() == 3 and scale.shape[1] > 1:
            data, scale = (each.reshape(2 * experts, -1, each.shape[2]) for each in (data, scale))
        matrices = [dequantize(*matrix, global_scale) for matrix in zip(data, scale, strict=True)]
        return torch.stack(matrices).view(experts, rows, -1)
    if data.dtype in (torch.uint8, torch.float4_e2m1fn_x2):
        codes = data.view(torch.uint8).long()
        numbers = torch.tensor(_E2M1, dtype=torch.float32, device=data.device)
        values = numbers[torch.stack((codes & 15, codes >> 4), dim=-1).flatten(-2)]
    else:
        values = data.float()
    if scale is not None and values.numel() != 0:
        lines = values.reshape(-1, values.shape[-1])
        values = (lines * _spread(scale, *lines.shape)).reshape(values.shape)
    return values if global_scale is None else values * global_scale.reshape(())


def _has_scales_for_each_expert(data: torch.Tensor, scale: torch.Tensor) -> bool:
    """Scales for each row need no such care, whatever the rows are."""
    is_stack = data.dim() == 3 and data.numel() != 0 and scale.shape[:1] == data.shape[:1]
    return is_stack and scale.shape[:2] != data.shape[:2]


def _spread(scale: torch.Tensor, lines: int, k: int) -> torch.Tensor:
    """The scales in a shape that broadcasts to [lines, k]."""
    encoding = _BLOCKS[type_of(scale.dtype)]
    block = encoding.block_k
    factors = (scale.view(torch.float8_e8m0fnu) if scale.dtype == torch.uint8 else scale).float()
    blocks = -(-k // block)
    along_k = scale.dtype != torch.float32 or (scale.dim() > 1 and scale.shape[-1] == blocks)
    if not along_k and scale.numel() in (1, lines):
        return factors.reshape(-1, 1)
    factors = factors.reshape(-1, blocks).repeat_interleave(block, dim=1)[:, :k]
    return (
        factors
        if len(factors) in (1, lines)
        else factors.repeat_interleave(encoding.block_rows, dim=0)[:lines]
    )
