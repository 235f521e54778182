"""A layer's entries in a state dict. Codes are never taken for weights, nor a scale dropped."""

import re
from collections.abc import Container, Iterable
from typing import Any

import torch
from torch import Tensor

from .._core import InputError
from ._stack import Encoded
from ._weights import PackedWeight

# The entries by which the known formats say that weights are codes.
_QUANTIZED = re.compile(r"(weight|input|\w+_proj)_(packed|\w*scale\w*|zero_point|g_idx)|qweight|scales?")


def entry_names(name: str) -> tuple[str, ...]:
    """Those that a quantised weight of this name takes."""
    return name, name + "_packed", name + "_scale"


def entries_of(weight: PackedWeight, name: str) -> dict[str, Tensor]:
    """Copies, which refuse writes since those would not reach the layer.

    Codes get a leading axis of 1. So a plain layer refuses them for their shape, even with strict=False.
    """
    with torch.inference_mode():
        codes, scale = weight.rows.read()
        return {name: codes} if scale is None else {name: codes[None], name + "_scale": scale}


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
        if name not in own and _QUANTIZED.fullmatch(name):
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
    codes, scale = weight.rows.read()
    assert scale is not None
    given = given[0] if given.dim() > codes.dim() and len(given) == 1 else given
    _check(key, given, codes.dtype, codes.shape)
    if name + "_scale" not in entries:
        raise InputError(f"{key} holds codes, but {key}_scale is missing")
    given_scale = entries[name + "_scale"]
    # Checkpoints may hold floating-point scales in the model's type.
    is_float = scale.dtype == torch.float32 and given_scale.dtype in (torch.float16, torch.bfloat16)
    _check(key + "_scale", given_scale, given_scale.dtype if is_float else scale.dtype, scale.shape)
    return Encoded(given, given_scale)


def _check(key: str, tensor: Tensor, dtype: torch.dtype, shape: torch.Size) -> None:
    if (tensor.dtype, tensor.shape) != (dtype, shape):
        raise InputError(f"{key} is {tensor.dtype} {list(tensor.shape)}, but must be {dtype} {list(shape)}")
