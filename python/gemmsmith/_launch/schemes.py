"""The quantisation schemes, as the C++ library defines them."""

from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Shape

# Tensors of these types are plain bytes in most array libraries.
_STORAGE = {"e2m1": "u8", "e8m0": "u8"}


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
        codes = (*rows, (k + 1) // 2 if self.code_type == "e2m1" else k)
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
    return encoding._replace(scaling="tensor", block_rows=0)


def check_scalar(name: str, layout: Layout) -> None:
    if layout.type != "f32" or prod(layout.shape) != 1 or layout.offset % 4:
        raise InputError(f"{name} must be one float32 as it lies in memory")


def _blocks(size: int, block: int) -> int:
    return (size + block - 1) // block
