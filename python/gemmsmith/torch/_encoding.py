"""Weights as codes in rows: the names of the quantisations, encoding, and stacking."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import InputError
from .._functions import quantize
from .._launch.schemes import SCHEMES, group_size_of
from .._operators.dequantize import DEFAULT_ZERO, dequantize

BLOCK = SCHEMES["fp8_block"].weights.block_rows
INT4_SCHEMES = ("int4_weight", "w4a8")
_NVFP4_RANGE = 6 * 448
_INT4_GROUPS = {"int4": 128, "w4a8": 128, "int4_g64": 64, "int4_g32": 32}
_SCHEMES = (
    {name: name for name in SCHEMES}
    | {"fp8": "fp8_rowwise", "mxfp4": "mxfp4_weight", "nvfp4": "nvfp4_weight"}
    | {name: "int4_weight" for name in _INT4_GROUPS if name not in SCHEMES}
)


def scheme_of(quantization: str | None) -> str | None:
    if quantization is not None and quantization not in _SCHEMES:
        raise InputError(
            f"quantization is {quantization!r}, but must be None or one of {', '.join(_SCHEMES)}"
        )
    return _SCHEMES.get(quantization or "")


class Encoded(NamedTuple):
    """Weights in rows, as `quantize` gives them. Without a scheme, the codes are the values."""

    codes: Tensor
    scale: Tensor | None
    global_scale: Tensor | None = None
    zero: Tensor | None = None
    order: Tensor | None = None
    """The input that each column of the codes belongs to, unless that is the column's own number.

    It names each input once, or twice in two equal halves, whose weights add up.
    """

    def map(self, function: Callable[[Tensor], Tensor]) -> "Encoded":
        return Encoded._make(None if each is None else function(each) for each in self)

    def rows_per_scale(self) -> int:
        """0 stands for all."""
        if self.scale is None or self.scale.shape[:-1] == self.codes.shape[:-1]:
            return 1
        return BLOCK if self.scale.dim() == self.codes.dim() else 0

    def cut(self, start: int, stop: int) -> "Encoded":
        """Views of some rows of a matrix, which share no scale of a block with the others."""
        step = self.rows_per_scale()
        scale, zero = (
            None if each is None else each[start // step : stop // step] for each in (self.scale, self.zero)
        )
        # PyTorch 2.8 cannot trace `_replace`.
        return Encoded(self.codes[start:stop], scale, self.global_scale, zero, self.order)


def encode(values: Tensor, quantization: str | None, gated: bool = False) -> Encoded:
    scheme = scheme_of(quantization)
    if scheme is None:
        return Encoded(values.detach(), None)
    if quantization in _INT4_GROUPS:
        return _quantized(values, scheme, gated, group_size=_INT4_GROUPS[quantization], zero_points=True)
    if scheme != "nvfp4_weight":
        return _quantized(values, scheme, gated)
    with torch.inference_mode(False):
        # With powers of two, layers that are joined can share one without another rounding.
        peak = values.detach().abs().amax((-2, -1)).float().reshape(-1)
        whole = (peak / _NVFP4_RANGE).log2().ceil().clamp(min=-100).exp2()
    return _quantized(values, scheme, gated, static_scale=whole)._replace(global_scale=whole)


def encode_like(values: Tensor, model: Encoded, scheme: str | None, gated: bool) -> Encoded:
    """In the form of `model`, which may be a checkpoint's."""
    if scheme == "fp8_weight" and model.rows_per_scale() == BLOCK:
        return encode(values, "fp8_block", gated)
    if scheme not in INT4_SCHEMES:
        return encode(values, scheme, gated)
    assert model.scale is not None
    width = values.shape[-1]
    values = values if model.order is None else values[:, model.order[:width]]
    values = values.to(torch.float16 if model.scale.dtype == torch.float16 else torch.float32)
    digits = 1 if model.order is None else len(model.order) // width
    size = group_size_of(width, model.scale.shape[-1] // digits)
    options = {"group_size": size, "zero_points": model.zero is not None}
    encoded = _quantized(values, scheme, gated, **options)
    if digits == 2:
        rest = values - dequantize(encoded.codes, encoded.scale, zero=encoded.zero)
        both: Any = zip(encoded, _quantized(rest.to(values.dtype), scheme, gated, **options), strict=True)
        encoded = Encoded._make(None if pair[0] is None else torch.cat(pair, 1) for pair in both)
    return encoded._replace(order=model.order)


def by_input(values: Tensor, order: Tensor | None, width: int) -> Tensor:
    """The weights [N, K], from the values of the codes' columns."""
    if order is None:
        return values[..., :width]
    return values.new_zeros(len(values), width).index_add(1, order, values[:, : len(order)])


def _quantized(values: Tensor, scheme: str, gated: bool, **options: Any) -> Encoded:  # noqa: ANN401
    values = values.detach()
    # Fresh tensors from inference mode could never be trained through.
    with torch.inference_mode(False):
        source = values.float() if values.dtype == torch.float64 else values
        codes, scale, *zero = quantize(source, scheme, weight=True, gated=gated, **options)
    return Encoded(codes, scale, zero=zero[0] if zero else None)


def concatenated(parts: Sequence[Encoded], *, as_halves: bool = False) -> Encoded | None:
    """The matrices' rows in turn, or None if one product could not give each its own values.

    Experts take their two halves' blocks of scales apart, so `as_halves` lets those be short.
    """
    steps = [part.rows_per_scale() for part in parts]
    if len(set(steps)) > 1 or not steps[0] or any(part.order is not None for part in parts):
        return None
    if not as_halves and any(len(part.codes) % steps[0] for part in parts):
        return None
    if parts[0].global_scale is None:
        return _combined(parts, torch.cat)
    whole = torch.cat([part.global_scale for part in parts if part.global_scale is not None]).amax(0, True)
    shifted = [_under(whole, part) for part in parts]
    exact = [part for part in shifted if part is not None]
    result = _combined(exact, torch.cat) if len(exact) == len(parts) else None
    return None if result is None else result._replace(global_scale=whole)


def stacked(experts: Sequence[Encoded]) -> Encoded | None:
    """One matrix for each expert, or None if their forms differ."""
    result = None if any(part.order is not None for part in experts) else _combined(experts, torch.stack)
    if result is None or result.global_scale is None:
        return result
    return result._replace(global_scale=result.global_scale.flatten())


def has_scales_of(dtype: torch.dtype, scheme: str | None) -> bool:
    """Whether the scales follow a model into this type. INT4's fast GPU kernels need the tokens' own."""
    return scheme == "int4_weight" and dtype.itemsize == 2


def with_zero_points(part: Encoded) -> Encoded:
    if part.zero is not None or part.scale is None:
        return part
    return part._replace(zero=torch.full_like(part.scale, DEFAULT_ZERO, dtype=torch.uint8))


def _under(global_scale: Tensor, part: Encoded) -> Encoded | None:
    """The same values with a global scale that is no smaller, if the blocks' scales can make up for that."""
    if part.scale is None or part.global_scale is None:
        return None
    wanted = part.scale.float() * (part.global_scale / global_scale)
    scale = wanted.to(part.scale.dtype)
    return part._replace(scale=scale) if torch.equal(scale.float(), wanted) else None


def _combined(parts: Sequence[Encoded], combine: Callable[[list[Tensor]], Tensor]) -> Encoded | None:
    if any(part.zero is not None for part in parts):
        parts = [with_zero_points(part) for part in parts]
    fields = list(zip(*parts, strict=True))
    if any(
        len({None if each is None else (each.dtype, each.shape[1:]) for each in field}) > 1
        for field in fields
    ):
        return None
    return Encoded._make(None if field[0] is None else combine(list(field)) for field in fields)
