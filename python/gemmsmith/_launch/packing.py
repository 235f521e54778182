"""The line of text that says how to read packed weights."""

import re
from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Matrices, Shape
from .types import FOUR_BIT, TYPES


class Packing(NamedTuple):
    """What `Packed.layout` says."""

    version: int
    kind: str  # Of device.
    type: str
    shape: Shape  # [N, K] or [E, N, K].
    gated: bool
    int4: bool = False
    zeros: int = 0  # The zero points in each row.
    has_global_scales: bool = False

    def __str__(self) -> str:
        sizes = "x".join(map(str, self.shape))
        words = [
            f"v{self.version} {self.kind} {'u4' if self.int4 else self.type} {sizes}",
            f" zeros={self.zeros}" * bool(self.zeros),
            " global" * self.has_global_scales,
            " gated" * self.gated,
        ]
        return "".join(words)

    @staticmethod
    def parse(text: str) -> "Packing":
        found = re.fullmatch(
            r"v(\d{1,9}) (\w+) (\w+) (\d{1,17}(?:x\d{1,17}){1,2})(?: zeros=(\d{1,17})|( global))?( gated)?",
            text,
        )
        if not found or found[3] not in (*TYPES, "u4"):
            raise InputError(f"the packed weights' layout is {text[:80]!r}, which `pack` did not write")
        shape = tuple(int(size) for size in found[4].split("x"))
        int4, zeros = found[3] == "u4", int(found[5] or 0)
        type = "u8" if int4 else found[3]
        return Packing(int(found[1]), found[2], type, shape, bool(found[7]), int4, zeros, bool(found[6]))

    def tail(self) -> tuple[Shape, str] | None:
        """The shape and type of the zero points or global scales that follow the codes, if any do."""
        if self.zeros:
            return (*self.shape[:-1], self.zeros), "u8"
        return (self.shape[:-2] or (1,), "f32") if self.has_global_scales else None

    def extent(self, device: str) -> tuple[int, int]:
        """The bytes before the tail, and those of the whole."""
        size, tail = _core.packed_bytes(self.problem(), _core.find_device(device)), self.tail()
        if tail is None:
            return size, size
        start = -(-size // 16) * 16
        return start, start + prod(tail[0]) * TYPES[tail[1]].size

    def matrix(self) -> _core.Matrix:
        """The packed weights as an operand."""
        one_each = int(prod(self.shape[:-2]) > 1)
        type = "u4" if self.int4 else "e2m1" if self.type in FOUR_BIT else self.type
        return _core.Matrix(type, "packed", 0, one_each)

    def problem(self, plain: Matrices | None = None) -> _core.Problem:
        """Any product with these weights."""
        (n, k), batch, tokens, scales = self.shape[-2:], prod(self.shape[:-2]), self.type, None
        plain = plain or Matrices(self.type, True, k, n * k if batch > 1 else 0, 16)
        if self.type in FOUR_BIT:
            k, tokens, blocks = 2 * k, "bf16", 1 if self.int4 else -(-k // 16)
            scales = _core.ScaleShape("f32" if self.int4 else "e8m0", n, blocks, blocks, 1)
        return _core.Problem(
            1,
            n,
            k,
            a=_core.Matrix(tokens, "row_major", k),
            b=plain.native(transposed=True, int4=self.int4),
            d=_core.Matrix("f64" if self.type == "f64" else "f32", "row_major", n, n if batch > 1 else 0),
            batch=batch,
            b_scales=scales,
            activation="swiglu" if self.gated else "none",
        )

    def check(self, data: Layout) -> None:
        """Raises InputError unless `data` can be what `pack` made, and this build reads it where it is."""
        if self.version != _core.PACKED_LAYOUT_VERSION:
            raise InputError(
                f"the weights were packed in layout version {self.version}, but this gemmsmith reads version "
                f"{_core.PACKED_LAYOUT_VERSION}; pack the plain weights again"
            )
        if self.kind != data.device.partition(":")[0]:
            raise InputError(
                f"the weights were packed for {self.kind}, but are on {data.device}; unpack them, move them, "
                "and pack them again"
            )
        _, size = self.extent(data.device)
        if size and data != data.dense((size,), "u8"):
            raise InputError(
                f"packed weights '{self}' are {size} adjacent uint8, aligned to 16 bytes, but these are "
                f"{TYPES[data.type].name} {list(data.shape)} with strides {list(data.strides)}, "
                f"{data.offset} bytes off"
            )
