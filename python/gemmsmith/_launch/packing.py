"""The line of text that says how to read packed weights."""

import re
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Matrices
from .types import FOUR_BIT, TYPES


class Packing(NamedTuple):
    """What `Packed.layout` says."""

    version: int
    kind: str  # Of device.
    type: str
    rows: int
    columns: int
    gated: bool

    def __str__(self) -> str:
        return f"v{self.version} {self.kind} {self.type} {self.rows}x{self.columns}" + " gated" * self.gated

    @staticmethod
    def parse(text: str) -> "Packing":
        found = re.fullmatch(r"v(\d{1,9}) (\w+) (\w+) (\d{1,17})x(\d{1,17})( gated)?", text)
        if not found or found[3] not in TYPES:
            raise InputError(f"the packed weights' layout is {text[:80]!r}, which `pack` did not write")
        return Packing(int(found[1]), found[2], found[3], int(found[4]), int(found[5]), bool(found[6]))

    def problem(self, plain: Matrices | None = None) -> _core.Problem:
        """Any product with these weights."""
        plain = plain or Matrices(self.type, True, self.columns, 0, 16)
        n, k, tokens, scales = self.rows, self.columns, self.type, None
        if self.type in FOUR_BIT:
            k, tokens, blocks = 2 * k, "bf16", -(-k // 16)
            scales = _core.ScaleShape("e8m0", n, blocks, blocks, 1)
        return _core.Problem(
            1,
            n,
            k,
            a=_core.Matrix(tokens, "row_major", k),
            b=plain.native(transposed=True),
            d=_core.Matrix("f64" if self.type == "f64" else "f32", "row_major", n),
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
        size = _core.packed_bytes(self.problem(), _core.find_device(data.device))
        if size and data != data.dense((size,), "u8"):
            raise InputError(
                f"packed weights '{self}' are {size} adjacent uint8, aligned to 16 bytes, but these are "
                f"{TYPES[data.type].name} {list(data.shape)} with strides {list(data.strides)}, "
                f"{data.offset} bytes off"
            )
