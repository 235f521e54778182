"""Quantises weights again after a write, without rounding the change away."""

import torch
from torch import Tensor

from .._operators.dequantize import dequantize
from ._encoding import INT4_SCHEMES, Encoded, encode

# The fraction bits of each type of code, and the gap between its smallest numbers.
_GRIDS = {torch.float8_e4m3fn: (3, 2.0**-9), torch.int8: (7, 1.0), torch.uint8: (1, 0.5)}
_TWO_E2M1_ONES = 0x22


def can_requantize(scheme: str, present: Encoded) -> bool:
    """New scales would move every weight of the others by up to half a step, which is no small change."""
    is_in_blocks = scheme == "fp8_weight" and present.rows_per_scale() != 1
    return not is_in_blocks and scheme not in (*INT4_SCHEMES, "nvfp4_weight")


def requantize(old: Tensor, new: Tensor, scheme: str, *, gated: bool, replaces: bool) -> Encoded:
    """`old` are the float32 values of the present codes. `replaces` says that the write did not read them.

    The old values lie on the grid, so rounding to nearest drops every change of less than half a step,
    which is all of a typical LoRA. Such a change is rounded stochastically, which keeps it on average.
    """
    nearest = encode(new, scheme, gated)
    change, width = new - old, new.shape[-1]
    size = change.square().sum()
    kept = ((dequantize(nearest.codes, nearest.scale, gated=gated)[..., :width] - old) * change).sum() / size
    if not kept < 0.9:
        return nearest
    steps = _steps(nearest, new, gated)
    # The weights from which the codes were made lie anywhere within a step, a mean square of 1/12 away.
    if replaces and kept < 0.25 and size > steps[change != 0].square().sum() / 16:
        return nearest
    # Each write has its own seed, or repeated small updates would all move the same few weights.
    seed = int(new.view(torch.int32).sum()) % 2**32
    noise = torch.rand(new.shape, generator=torch.Generator(new.device).manual_seed(seed), device=new.device)
    rounded = (new / steps + noise).floor() * steps
    return encode(torch.where(change != 0, rounded, new), scheme, gated)


def _steps(encoded: Encoded, values: Tensor, gated: bool) -> Tensor:
    """The gap between the two codes around each value."""
    codes, scale, *_ = encoded
    ones = torch.full(codes.shape, _TWO_E2M1_ONES if codes.dtype == torch.uint8 else 1, device=codes.device)
    scales = dequantize(ones.to(codes.dtype), scale, gated=gated)[..., : values.shape[-1]]
    bits, least = _GRIDS[codes.dtype]
    return ((values / scales).abs().log2().floor() - bits).exp2().clamp(min=least) * scales
