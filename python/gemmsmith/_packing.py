"""Weights laid out once, in the order in which a device's kernels read them."""

from math import prod
from typing import NamedTuple

from . import _core
from ._core import InputError
from ._launch.layouts import Layout, common_device, readable
from ._launch.libraries import LIBRARIES, describe_all, device_of
from ._launch.packing import Packing
from ._launch.types import Tensor


class Packed(NamedTuple):
    """Weights from `pack`: plain tensors, and a line of text that says how to read them."""

    data: Tensor
    scale: Tensor | None
    layout: str

    @property
    def version(self) -> int:
        return Packing.parse(self.layout).version

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the plain weights."""
        return Packing.parse(self.layout).shape

    @property
    def gated(self) -> bool:
        return Packing.parse(self.layout).gated


def pack(weight: Tensor, w_scale: Tensor | None = None, *, gated: bool = False) -> Packed:
    """Copies weights [N, K] or [E, N, K] and their scales. One packing serves every number of tokens.

    `gated` weights have the gate's rows, then the up projection's. Returns when the copy is complete.
    """
    library = LIBRARIES[type(weight)]
    tensors = {"weight": weight} if w_scale is None else {"weight": weight, "w_scale": w_scale}
    (address, *_), raws = describe_all(library, tensors)
    layouts = dict(zip(tensors, map(Layout.of, raws), strict=True))
    device = device_of(common_device(layouts), library.threads())
    layout = layouts["weight"]
    shape = layout.shape
    if len(shape) not in (2, 3):
        raise InputError(f"weight has shape {list(shape)}, but must be [N, K] or [E, N, K]")
    matrices, copy = readable(layout, shape[:-2], shape[-2:-1], shape[-1:])
    if matrices.batch_stride == 0 and prod(shape[:-2]) > 1:
        # Experts that share their memory still get a matrix each.
        matrices, copy = readable(layout.dense(shape), shape[:-2], shape[-2:-1], shape[-1:])[0], shape
    source = weight
    if copy is not None:
        source = library.dense_copy(weight, copy)
        address = library.address(source)
    if w_scale is not None:
        w_scale = LIBRARIES[type(w_scale)].snapshot(w_scale)

    packing = Packing(_core.PACKED_LAYOUT_VERSION, device.id.partition(":")[0], layout.type, shape, gated)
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
    weight = library.empty(data, packing.shape, packing.type)
    device = device_of(layout.device, library.threads())
    _core.unpack(packing.problem(), address, library.address(weight), device, library.stream(data))
    scale = packed.scale
    return library.finish(data, weight), None if scale is None else LIBRARIES[type(scale)].snapshot(scale)
