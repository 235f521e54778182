"""The quantisation schemes, as the C++ library defines them."""

from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Shape
from .types import TYPES, is_int4

# Tensors of these types are plain bytes in most array libraries.
_STORAGE = {"e2m1": "u8", "u4": "u8", "e8m0": "u8"}


class Encoding(NamedTuple):
    """How one input is quantised. A block size of 0 takes the whole axis."""

    scaling: str
    code_type: str
    scale_type: str
    block_rows: int
    block_k: int
    has_global_scale: bool

    @property
    def code_storage(self) -> str:
        return _STORAGE.get(self.code_type, self.code_type)

    @property
    def scale_storage(self) -> str:
        return _STORAGE.get(self.scale_type, self.scale_type)

    def shapes(self, shape: Shape, halves: bool = False) -> tuple[Shape, Shape]:
        """Those of the codes and of the scales, for values of this shape. `halves` share no block."""
        rows, k = shape[:-1], shape[-1]
        codes = (*rows, (k + 1) // 2 if self.code_storage == "u8" else k)
        if self.block_rows == 0:
            return codes, (1,)
        if self.block_rows > 1:
            parts = 2 if halves else 1
            rows = (parts * _blocks(rows[0] // parts, self.block_rows),)
        return codes, (*rows, _blocks(k, self.block_k) if self.block_k else 1)


class Scheme(NamedTuple):
    tokens: Encoding | None
    weights: Encoding


SCHEMES = {
    name: Scheme(Encoding(**tokens) if tokens["scale_type"] else None, Encoding(**weights))
    for name, (tokens, weights) in _core.SCHEMES.items()
    if weights["scale_type"]
}


WHOLE_CHANNEL = -1
INT4_ENCODINGS = {
    size: Encoding(f"group{size}" if size > 0 else "rowwise", "u4", "bf16", 1, max(size, 0), False)
    for size in (WHOLE_CHANNEL, 128, 64, 32)
}
"""By the group size, the coarsest first. Their scales may have any floating-point type."""


def int4_encoding(group_size: int) -> Encoding:
    if group_size not in INT4_ENCODINGS:
        raise InputError(f"group_size is {group_size}, but must be 32, 64, 128, or -1 for a whole channel")
    return INT4_ENCODINGS[group_size]


def group_size_of(k: int, groups: int) -> int:
    """That of INT4 weights with this many scales in a row. Sizes that give the same count mean the same."""
    for size, encoding in INT4_ENCODINGS.items():
        if encoding.shapes((1, k))[1] == (1, groups):
            return size
    raise InputError(f"{k} INT4 weights have {groups} scales, but their groups must be of 32, 64, 128 or all")


def check_group_size(group_size: int, name: str, scales: Layout | None, codes: Layout) -> None:
    """The scales' shape tells the group size, but other sizes than ours may give the same shape."""
    if scales is None or not is_int4(codes.type, scales.type):
        raise InputError(f"group_size belongs to INT4, whose weights are uint8 with a floating-point {name}")
    expected = int4_encoding(group_size).shapes((*codes.shape[:-1], 2 * codes.shape[-1]))[1]
    if prod(scales.shape) != prod(expected):
        raise InputError(
            f"{name} has shape {list(scales.shape)}, but must be {list(expected)} for groups of {group_size}"
        )


def check_zero_points(name: str, zeros: Layout, scales: Layout | None, codes: Layout) -> None:
    if scales is None or not is_int4(codes.type, scales.type):
        raise InputError(f"{name} belongs to INT4, whose weights are uint8 with floating-point scales")
    if (zeros.type, zeros.shape) != ("u8", scales.shape):
        raise InputError(
            f"{name} is {TYPES[zeros.type].name} {list(zeros.shape)}, but must be uint8 "
            f"{list(scales.shape)}, with one for each scale"
        )


def check_global_scales(name: str, layout: Layout, scales: Layout | None, count: int) -> None:
    if layout.type != "f32" or prod(layout.shape) != count:
        raise InputError(f"{name} must be one float32" + " for each expert" * (count != 1))
    if scales is None or scales.type != "e4m3":
        raise InputError(f"{name} belongs to NVFP4, whose {name.replace('global_', '')} is float8_e4m3fn")


def encoding_of(scheme: str, weight: bool, is_static: bool = False) -> Encoding:
    """A static scale takes the place of the tensor's, or of those of the rows."""
    if scheme not in SCHEMES:
        raise InputError(f"unknown scheme {scheme!r}; expected one of {', '.join(SCHEMES)}")
    encoding = SCHEMES[scheme].weights if weight else SCHEMES[scheme].tokens
    if encoding is None:
        raise InputError(f"{scheme} leaves the tokens as they are; pass weight=True for the weights")
    if not is_static or encoding.has_global_scale:
        return encoding
    if encoding.block_k:
        raise InputError(f"a static scale is given, but {scheme} measures one for each block")
    # PyTorch 2.8 cannot trace `_replace`.
    return Encoding("tensor", encoding.code_type, encoding.scale_type, 0, 0, False)


def check_scalar(name: str, layout: Layout) -> None:
    if layout.type != "f32" or prod(layout.shape) != 1 or layout.offset % 4:
        raise InputError(f"{name} must be one float32 as it lies in memory")


def _blocks(size: int, block: int) -> int:
    return (size + block - 1) // block
