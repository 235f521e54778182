"""Reads tensors of any rank and strides as batches of matrices."""

from math import prod
from typing import NamedTuple, TypeAlias

from .. import _core
from .._core import InputError
from .types import FOUR_BIT, TYPES

Shape: TypeAlias = tuple[int, ...]
RawLayout: TypeAlias = tuple[Shape, Shape, str, str, int]
"""The fields of a Layout. A plain tuple is quicker to make."""


class Matrices(NamedTuple):
    type: str
    by_rows: bool
    ld: int
    batch_stride: int
    alignment: int

    def native(self, *, transposed: bool = False, int4: bool = False) -> _core.Matrix:
        order = "row_major" if self.by_rows != transposed else "col_major"
        if self.type in FOUR_BIT:
            return _core.Matrix(
                "u4" if int4 else "e2m1", order, 2 * self.ld, 2 * self.batch_stride, self.alignment
            )
        return _core.Matrix(self.type, order, self.ld, self.batch_stride, self.alignment)


class Layout(NamedTuple):
    shape: Shape
    strides: Shape  # In elements.
    type: str
    device: str
    offset: int  # The address modulo 16.

    @staticmethod
    def of(raw: RawLayout) -> "Layout":
        return Layout(tuple(raw[0]), *raw[1:])

    def dense(self, shape: Shape, type: str | None = None) -> "Layout":
        """The layout of a new tensor on the same device."""
        strides = tuple(prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Layout(shape, strides, type or self.type, self.device, 0)

    def span(self) -> tuple[int, int]:
        """The bytes that the tensor covers, from its address."""
        if 0 in self.shape:
            return 0, 0
        size = TYPES[self.type].size
        reaches = [
            (count - 1) * stride * size for count, stride in zip(self.shape, self.strides, strict=True)
        ]
        return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) + size

    def matrices(
        self, batch: Shape, rows: Shape, columns: Shape, *, by_rows: bool = False
    ) -> Matrices | None:
        """The tensor, broadcast to these axes, if each group of them has one stride that kernels take."""
        shape = batch + rows + columns
        height, width = prod(rows), prod(columns)
        if 0 in shape:
            return Matrices(self.type, True, width, height * width, 16)
        own = [0 if count == 1 else stride for count, stride in zip(self.shape, self.strides, strict=True)]
        strides = [0] * (len(shape) - len(own)) + own
        across = _fold(batch, strides[: len(batch)])
        down = _fold(rows, strides[len(batch) : len(batch + rows)])
        along = _fold(columns, strides[len(batch + rows) :])
        alignment = self.offset & -self.offset or 16
        if across is None or down is None or along is None or alignment < TYPES[self.type].size:
            return None
        if (width == 1 or along == 1) and (height == 1 or down >= width):
            return Matrices(self.type, True, down if height > 1 else width, across, alignment)
        if by_rows or self.type in FOUR_BIT:
            return None
        if (height == 1 or down == 1) and along >= height:
            return Matrices(self.type, False, along, across, alignment)
        return None


def _fold(shape: Shape, strides: list[int]) -> int | None:
    """The one stride that walks all of these axes forward, if there is one."""
    axes = [(count, stride) for count, stride in zip(shape, strides, strict=True) if count != 1]
    step = span = axes[-1][1] if axes else 0
    for count, stride in reversed(axes):
        if stride != span or stride < 0:
            return None
        span *= count
    return step


def readable(
    layout: Layout, batch: Shape, rows: Shape, columns: Shape, *, by_rows: bool = False
) -> tuple[Matrices, Shape | None]:
    """The tensor as matrices, and None; or those of a dense copy, and the shape that the copy needs."""
    if matrices := layout.matrices(batch, rows, columns, by_rows=by_rows):
        return matrices, None
    for shape in (layout.shape, batch + rows + columns):
        if matrices := layout.dense(shape).matrices(batch, rows, columns, by_rows=by_rows):
            return matrices, shape
    raise AssertionError("a dense tensor of the full shape is always readable")


def broadcast(first: Shape, second: Shape) -> Shape | None:
    rank = max(len(first), len(second))
    pairs = list(zip((1,) * (rank - len(first)) + first, (1,) * (rank - len(second)) + second, strict=True))
    if any(one != other and 1 not in (one, other) for one, other in pairs):
        return None
    return tuple(other if one == 1 else one for one, other in pairs)


def common_device(layouts: dict[str, Layout]) -> str:
    (first_name, first), *others = layouts.items()
    for name, layout in others:
        if layout.device != first.device:
            raise InputError(f"{name} is on {layout.device}, but {first_name} is on {first.device}")
    return first.device
