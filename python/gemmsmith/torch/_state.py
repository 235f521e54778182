"""A layer's entries in a state dict. Codes are never taken for weights, nor a scale dropped."""

import re
from collections.abc import Container, Iterable
from typing import Any

import torch
from torch import Tensor

from .._core import InputError
from ._encoding import Encoded
from ._weights import PackedWeight

# The entries by which the known formats say that weights are codes.
QUANTIZED = re.compile(r"(weight|input|\w+_proj)_(packed|\w*scale\w*|zero_point|g_idx|order)|qweight|scales?")
# What follows the weight's name, for each field of `Encoded`.
_SUFFIXES = ("", "_scale", "_scale_2", "_zero_point", "_order")


def entry_names(name: str) -> tuple[str, ...]:
    """Those that a quantised weight of this name takes."""
    return name + "_packed", *(name + suffix for suffix in _SUFFIXES)


def entries_of(weight: PackedWeight, name: str) -> dict[str, Tensor]:
    """Copies, which refuse writes since those would not reach the layer.

    Codes get a leading axis of 1. So a plain layer refuses them for their shape, even with strict=False.
    """
    with torch.inference_mode():
        own = weight.rows.read()
        own = own if own.scale is None else own._replace(codes=own.codes[None])
        return {name + suffix: each for suffix, each in zip(_SUFFIXES, own, strict=True) if each is not None}


def encoded_in(state: dict[str, Tensor], key: str) -> Encoded:
    """Reads back what `entries_of` gave a quantised weight."""
    return Encoded(state[key][0], *(state.get(key + suffix) for suffix in _SUFFIXES[1:]))


def check_values(entries: dict[str, Any], prefix: str, own: Container[str], weights: Iterable[str]) -> None:
    """Raises InputError if the entries hold codes or scales, for a layer that would take them as values."""
    for name in weights:
        weight = entries.get(name)
        if isinstance(weight, Tensor) and (weight.itemsize == 1 or not weight.is_floating_point()):
            raise InputError(
                f"{prefix}{name} holds {weight.dtype} codes, but the layer is not quantised; "
                "quantise it first"
            )
    for name in entries:
        if name not in own and QUANTIZED.fullmatch(name):
            raise InputError(f"{prefix}{name} is given, but the layer would not apply it to these weights")


def encode_entries(weight: PackedWeight, entries: dict[str, Any], prefix: str, name: str) -> Encoded | None:
    """What its own entries give the weight, if anything. Raises InputError if they do not fit it."""
    key, given = prefix + name, entries.get(name, entries.get(name + "_packed"))
    if given is None or given.itemsize > 1 or weight.scheme is None:
        check_values(entries, prefix, (), [name])
        if given is None:
            return None
        _check(key, given, given.dtype, weight.shape)
        values = given.decoded() if type(given) is PackedWeight else given
        return weight.encoded(values.to(weight.device))
    own = weight.rows.read()
    given = given[0] if given.dim() > own.codes.dim() and len(given) == 1 else given
    _check(key, given, own.codes.dtype, own.codes.shape)
    others = [entries.get(name + suffix) for suffix in _SUFFIXES[1:]]
    for suffix, present, other in zip(_SUFFIXES[1:], own[1:], others, strict=True):
        if present is None and other is not None:
            raise InputError(f"{key}{suffix} is given, but the layer would not apply it to these weights")
        if present is not None and other is None:
            raise InputError(f"{key} holds codes, but {key}{suffix} is missing")
        if present is not None and other is not None:
            # Checkpoints may hold floating-point scales in the model's type.
            is_float = present.dtype == torch.float32 and other.dtype in (torch.float16, torch.bfloat16)
            _check(key + suffix, other, other.dtype if is_float else present.dtype, present.shape)
    return Encoded(given, *others)


def _check(key: str, tensor: Tensor, dtype: torch.dtype, shape: torch.Size) -> None:
    if (tensor.dtype, tensor.shape) != (dtype, shape):
        raise InputError(f"{key} is {tensor.dtype} {list(tensor.shape)}, but must be {dtype} {list(shape)}")
