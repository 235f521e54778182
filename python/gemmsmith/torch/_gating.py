"""Finds out, by running it, which of our experts' activations a function is."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

Function = Callable[[Tensor], Tensor]

_CURVES: dict[str, Function] = {
    "swish": functional.silu,
    "gelu": partial(functional.gelu, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu": functional.relu,
    "relu2": lambda x: x.relu().square(),
}
_GATES = {"swiglu": "swish", "geglu": "gelu", "geglu_erf": "gelu_erf"}
_PROBES = 4096
# The first lies within any limit that a model has, and the second beyond it.
_SMALL, _HUGE = 2.0**-4, 2.0**100
# The two forms of GELU differ by hundreds of times as much.
_TOLERANCE = 1e-6


class Gating(NamedTuple):
    """The fields are arguments of `experts`."""

    activation: str
    interleaved: bool = False
    gate_slope: float = 1.0
    gate_limit: float | None = None
    up_offset: float = 0.0


def has_halves(gating: Gating) -> bool:
    return gating.activation in _GATES and not gating.interleaved


def gating_of(function: Function, width: int, has_gate: bool) -> Gating | None:
    """`function` takes the first product's sums, as [rows, width]."""
    if width == 0 or (has_gate and width % 2):
        return None
    sums = _probe(width)
    try:
        found = function(sums.clone())
        candidates = list(_gated_forms(function, width)) if has_gate else [Gating(name) for name in _CURVES]
    except (RuntimeError, TypeError):
        # It needs tensors of its own, on another device or of another type, which no form of ours has.
        return None
    return next((each for each in candidates if _agrees(each, sums, found)), None)


def _probe(width: int) -> Tensor:
    """Most values are of ordinary sizes. The others show any clamp."""
    shape, generator = (3, -(-_PROBES // width), width), torch.Generator().manual_seed(0)
    sign, kind, size = torch.rand(shape, generator=generator, dtype=torch.float64, device="cpu")
    return (sign - 0.5).sign() * (torch.where(kind < 0.75, 12 * size, 46 * size) - 6).exp2()


def _gated_forms(function: Function, width: int) -> Iterator[Gating]:
    for interleaved in (False, True):
        yield from (Gating(name, interleaved) for name in _GATES)
        # With the gate held small, three values of the up projection give the three constants.
        pairs = torch.tensor(
            [[_SMALL, 0], [_SMALL, _SMALL], [_SMALL, _HUGE]], dtype=torch.float64, device="cpu"
        )
        sums = pairs.repeat(1, width // 2) if interleaved else pairs.repeat_interleave(width // 2, 1)
        at_zero, at_small, at_huge = function(sums)[:, 0].double()
        gate = (at_small - at_zero) / _SMALL
        exact = (gate / _SMALL).logit() / _SMALL, (at_huge - at_zero) / gate, at_zero / gate
        # A function that works in float32 gives few digits.
        for digits in (4, 10):
            slope, limit, offset = (float(f"{float(each):.{digits}g}") for each in exact)
            if limit >= 0:
                yield Gating("swiglu", interleaved, slope, limit if limit < _HUGE / 2 else None, offset)


def _agrees(gating: Gating, sums: Tensor, found: Tensor) -> bool:
    if gating.activation in _CURVES:
        expected, unit = _CURVES[gating.activation](sums), sums.new_ones(())
    else:
        gate, up = (sums[:, ::2], sums[:, 1::2]) if gating.interleaved else sums.chunk(2, 1)
        if (limit := gating.gate_limit) is not None:
            gate, up = gate.clamp(max=limit), up.clamp(-limit, limit)
        curve = _CURVES[_GATES[gating.activation]](gating.gate_slope * gate) / gating.gate_slope
        expected, unit = curve * (up + gating.up_offset), up.abs() + abs(gating.up_offset)
    if found.shape != expected.shape:
        return False
    return bool(((found - expected).abs() <= _TOLERANCE * (expected.abs() + unit)).all())
