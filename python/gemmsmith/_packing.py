"""Weights laid out once, in the order in which a device's kernels read them."""

from math import prod
from typing import NamedTuple

from . import _core
from ._core import InputError, Unsupported
from ._launch.layouts import Layout, common_device, readable
from ._launch.libraries import LIBRARIES, describe_all, device_of
from ._launch.packing import Packing
from ._launch.schemes import check_global_scales, check_group_size, check_zero_points
from ._launch.types import Tensor, is_int4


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


def pack(
    weight: Tensor,
    w_scale: Tensor | None = None,
    *,
    gated: bool = False,
    w_zero: Tensor | None = None,
    w_global_scale: Tensor | None = None,
    group_size: int | None = None,
) -> Packed:
    """Copies weights [N, K] or [E, N, K] and their scales. One packing serves every number of tokens.

    `gated` weights have the gate's rows, then the up projection's. Zero points and global scales become a
    part of `data`. Returns when the copy is complete.
    """
    library = LIBRARIES[type(weight)]
    given = {"weight": weight, "w_scale": w_scale, "w_zero": w_zero, "w_global_scale": w_global_scale}
    tensors = {name: tensor for name, tensor in given.items() if tensor is not None}
    (address, *_), raws = describe_all(library, tensors)
    layouts = dict(zip(tensors, map(Layout.of, raws), strict=True))
    device = device_of(common_device(layouts), library.threads())
    layout = layouts["weight"]
    shape = layout.shape
    if len(shape) not in (2, 3):
        raise InputError(f"weight has shape {list(shape)}, but must be [N, K] or [E, N, K]")
    packing = _packing_of(layouts, gated, group_size)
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

    start, size = packing.extent(layout.device)
    data = library.empty(weight, (size,), "u8")
    if packing.tail() is not None:
        tail = w_global_scale if w_zero is None else w_zero
        tail = LIBRARIES[type(tail)].snapshot(tail)
        library.assign(_bytes_of(data, data)[start:], _bytes_of(tail, data))
    _core.pack(packing.problem(matrices), address, library.address(data), device, library.stream(weight))
    return Packed(library.finish(weight, data), w_scale, str(packing))


def _packing_of(layouts: dict[str, Layout], gated: bool, group_size: int | None) -> Packing:
    codes, scales = layouts["weight"], layouts.get("w_scale")
    zeros, wholes = layouts.get("w_zero"), layouts.get("w_global_scale")
    if group_size is not None:
        check_group_size(group_size, "w_scale", scales, codes)
    if wholes:
        check_global_scales("w_global_scale", wholes, scales, prod(codes.shape[:-2]))
    if zeros:
        check_zero_points("w_zero", zeros, scales, codes)
        if zeros.shape[:-1] != codes.shape[:-1]:
            raise InputError(
                f"w_zero has shape {list(zeros.shape)}, but must have a row for each of the weights'"
            )
    kind, int4 = codes.device.partition(":")[0], is_int4(codes.type, scales.type if scales else None)
    tail = zeros.shape[-1] if zeros else 0, wholes is not None
    return Packing(_core.PACKED_LAYOUT_VERSION, kind, codes.type, codes.shape, gated, int4, *tail)


def _bytes_of(dense: Tensor, data: Tensor) -> Tensor:
    """A flat view in the type of `data`."""
    if not (hasattr(dense, "view") and hasattr(dense, "__setitem__")):
        raise Unsupported("only PyTorch, NumPy and CuPy can pack zero points and global scales")
    return dense.reshape(-1).view(data.dtype)


def unpack(packed: Packed) -> tuple[Tensor, ...]:
    """The weights and scales that `pack` was given, and then any zero points or global scales."""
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
    results = library.finish(data, weight), None if scale is None else LIBRARIES[type(scale)].snapshot(scale)
    if (form := packing.tail()) is None:
        return results
    tail = library.empty(data, *form)
    library.assign(_bytes_of(tail, data), data[packing.extent(layout.device)[0] :])
    return *results, tail


def unpack_all(packed: Packed) -> tuple[Tensor, Tensor | None, Tensor | None, Tensor | None]:
    """The codes, scales, global scales and zero points."""
    codes, scale, tail = (*unpack(packed), None)[:3]
    return (codes, scale, None, tail) if Packing.parse(packed.layout).zeros else (codes, scale, tail, None)
