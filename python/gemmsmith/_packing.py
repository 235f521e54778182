"""Weights laid out once, in the order in which a device's kernels read them."""

import re
from typing import NamedTuple

from . import _core
from ._core import InputError
from ._layouts import Layout, Matrices, common_device, readable
from ._libraries import LIBRARIES, describe_all, device_of
from ._types import FOUR_BIT, TYPES, Tensor


class Packed(NamedTuple):
    """Weights from `pack`: plain tensors, and a line of text that says how to read them."""

    data: Tensor
    scale: Tensor | None
    layout: str

    @property
    def version(self) -> int:
        return Packing.parse(self.layout).version

    @property
    def shape(self) -> tuple[int, int]:
        """Of the plain weights."""
        packing = Packing.parse(self.layout)
        return packing.rows, packing.columns

    @property
    def gated(self) -> bool:
        return Packing.parse(self.layout).gated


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


def pack(weight: Tensor, w_scale: Tensor | None = None, *, gated: bool = False) -> Packed:
    """Copies weights [N, K] and their scales for `linear`. One packing serves every number of tokens.

    `gated` weights are those of `activation="swiglu"`. Returns when the copy is complete.
    """
    library = LIBRARIES[type(weight)]
    (address, _), raws = describe_all((weight, w_scale))
    layouts = {name: Layout.of(raw) for name, raw in zip(("weight", "w_scale"), raws, strict=True) if raw}
    device = device_of(common_device(layouts), library.threads())
    layout = layouts["weight"]
    if len(layout.shape) != 2:
        raise InputError(f"weight has shape {list(layout.shape)}, but must be [N, K]")
    rows, columns = layout.shape
    matrices, copy = readable(layout, (), (rows,), (columns,))
    source = weight
    if copy is not None:
        source = library.dense_copy(weight, copy)
        address = library.address(source)
    if w_scale is not None:
        w_scale = LIBRARIES[type(w_scale)].snapshot(w_scale)

    packing = Packing(
        _core.PACKED_LAYOUT_VERSION, device.id.partition(":")[0], layout.type, rows, columns, gated
    )
    problem = packing.problem(matrices)
    data = library.empty(weight, (_core.packed_bytes(problem, device),), "u8")
    _core.pack(problem, address, library.address(data), device, library.stream(weight))
    return Packed(library.finish(weight, data), w_scale, str(packing))


def unpack(packed: Packed) -> tuple[Tensor, Tensor | None]:
    """The weights and scales that `pack` was given."""
    if not isinstance(packed, Packed):
        raise TypeError(f"expected the result of pack, but got {type(packed).__name__}")
    data, packing = packed.data, Packing.parse(packed.layout)
    library = LIBRARIES[type(data)]
    address, raw = library.describe(data)
    layout = Layout.of(raw)
    packing.check(layout)
    weight = library.empty(data, (packing.rows, packing.columns), packing.type)
    device = device_of(layout.device, library.threads())
    _core.unpack(packing.problem(), address, library.address(weight), device, library.stream(data))
    scale = packed.scale
    return library.finish(data, weight), None if scale is None else LIBRARIES[type(scale)].snapshot(scale)
