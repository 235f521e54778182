"""NumPy, CuPy and DLPack as array libraries, and which library a tensor belongs to."""

import importlib
import sys
from math import prod

from .. import _core
from .._core import InputError
from .layouts import RawLayout, Shape
from .library import Library
from .types import TYPES, DType, Tensor, Tensors, type_of


class NumPy(Library):
    quantized_result = "f32"

    def __init__(self, module: str = "numpy") -> None:
        self._module = sys.modules[module]
        self._types: dict[DType, str] = {}

    def describe(self, tensor: Tensor) -> tuple[int, RawLayout]:
        dtype, size = tensor.dtype, tensor.itemsize
        type = self._types.get(dtype) or self._types.setdefault(dtype, type_of(dtype))
        address, device = self._locate(tensor)
        # Strides that are no whole elements count as a misaligned pointer, which gets the tensor copied.
        offset = address & 15 if all(stride % size == 0 for stride in tensor.strides) else 1
        return address, (
            tensor.shape,
            tuple(stride // size for stride in tensor.strides),
            type,
            device,
            offset,
        )

    def _locate(self, tensor: Tensor) -> tuple[int, str]:
        return tensor.__array_interface__["data"][0], "cpu"

    def empty(self, like: Tensor, shape: Shape, type: str) -> Tensor:
        name = TYPES[type].name
        home = self._module if hasattr(self._module, name) else importlib.import_module("ml_dtypes")
        return self._module.empty(shape, getattr(home, name))

    def zeros(self, like: Tensor, shape: Shape, type: str) -> Tensor:
        made = self.empty(like, shape, type)
        made.fill(0)
        return made

    def dense_copy(self, tensor: Tensor, shape: Shape) -> Tensor:
        return self._module.broadcast_to(tensor, shape).copy(order="C")

    def will_write(self, tensor: Tensor) -> None:
        if not getattr(tensor.flags, "writeable", True):
            raise InputError("out is read-only")


class NumPyScalar(NumPy):
    def describe(self, tensor: Tensor) -> tuple[int, RawLayout]:
        array = self._module.asarray(tensor)
        address, layout = super().describe(array)
        return _Address(address).keeping(array), layout


class CuPy(NumPy):
    def __init__(self) -> None:
        super().__init__("cupy")
        self._kind = "hip" if self._module.cuda.runtime.is_hip else "cuda"

    def _locate(self, tensor: Tensor) -> tuple[int, str]:
        return tensor.data.ptr, f"{self._kind}:{tensor.device.id}"

    def empty(self, like: Tensor, shape: Shape, type: str) -> Tensor:
        with like.device:
            return super().empty(like, shape, type)

    def zeros(self, like: Tensor, shape: Shape, type: str) -> Tensor:
        with like.device:
            return super().zeros(like, shape, type)

    def dense_copy(self, tensor: Tensor, shape: Shape) -> Tensor:
        with tensor.device:
            return super().dense_copy(tensor, shape)

    def stream(self, like: Tensor) -> int:
        return int(self._module.cuda.get_current_stream(like.device.id).ptr)


class DLPack(Library):
    """Any other library. Its streams are unknown, so calls take the default stream and wait."""

    def describe(self, tensor: Tensor) -> tuple[int, RawLayout]:
        view = _core.View(self._export(tensor))
        address, shape, strides, code = view.describe()
        type = next((name for name, each in TYPES.items() if each.dlpack == code), None)
        if type is None:
            raise TypeError(f"the DLPack type (code, bits, lanes) = {code} is none that gemmsmith takes")
        return _Address(address).keeping(view), (shape, strides, type, self._device(tensor), address & 15)

    def _device(self, tensor: Tensor) -> str:
        code, index = tensor.__dlpack_device__()
        kind = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}.get(int(code))
        if kind is None:
            raise InputError(f"the tensor is on DLPack's device type {code}, but must be on a CPU or a GPU")
        return kind if kind == "cpu" else f"{kind}:{index}"

    def _export(self, tensor: Tensor) -> object:
        """The tensor's own memory, where the producer can give that."""
        # DLPack's numbers for the default stream.
        stream = {"cuda": 1, "hip": 0}.get(self._device(tensor).partition(":")[0])
        arguments = {} if stream is None else {"stream": stream}
        try:
            return tensor.__dlpack__(**arguments, max_version=(1, 1), copy=False)
        except BufferError:
            return tensor.__dlpack__(**arguments, max_version=(1, 1))
        except TypeError:
            return tensor.__dlpack__(**arguments)

    def empty(self, like: Tensor, shape: Shape, type: str) -> Tensor:
        kind, _, index = self._device(like).partition(":")
        place = ({"cpu": 1, "cuda": 2, "hip": 10}[kind], int(index or 0))
        device = _core.find_device(self._device(like))
        return _core.allocate(device, prod(shape) * TYPES[type].size, shape, TYPES[type].dlpack, place)

    # The library's own memory starts as zeros.
    zeros = empty

    def dense_copy(self, tensor: Tensor, shape: Shape) -> Tensor:
        raise InputError(
            f"a {type(tensor).__name__} has strides that the kernels cannot read, and gemmsmith copies only "
            f"PyTorch, NumPy and CuPy tensors; pass a contiguous one of shape {list(shape)}"
        )

    def snapshot(self, tensor: Tensor) -> Tensor:
        return tensor

    def will_write(self, tensor: Tensor) -> None:
        if not _core.is_writable(self._export(tensor)):
            raise InputError("out is read-only")
        # Two copies that are alive at once cannot share an address.
        first, second = self.address(tensor), self.address(tensor)
        if first != second:
            raise InputError(f"out is a {type(tensor).__name__} that exports a copy, so it cannot be written")

    def assign(self, out: Tensor, value: Tensor) -> None:
        raise InputError(
            f"out is a {type(out).__name__}, so it must have contiguous rows and overlap no input"
        )

    def finish(self, like: Tensor, made: Tensor | None) -> Tensor:
        _core.synchronize(_core.find_device(self._device(like)))
        if made is None or not hasattr(like, "__array_namespace__"):
            return made
        return like.__array_namespace__().from_dlpack(made)


class _Address(int):
    """An address that keeps the memory's owner alive."""

    def keeping(self, owner: object) -> "_Address":
        self.owner = owner
        return self


class _Libraries(dict[type, Library]):
    def __init__(self) -> None:
        self._instances: dict[type[Library], Library] = {}

    def __missing__(self, kind: type) -> Library:
        chosen = _choose_library(kind)
        self[kind] = self._instances.setdefault(chosen, chosen())
        return self[kind]


def _choose_library(kind: type) -> type[Library]:
    def derives_from(module: str, name: str) -> bool:
        return issubclass(kind, getattr(sys.modules.get(module), name, ()))

    if derives_from("torch", "Tensor"):
        from .pytorch import PyTorch

        return PyTorch
    if derives_from("numpy.ma", "MaskedArray"):
        raise TypeError("gemmsmith would ignore a masked array's mask; pass array.filled(0)")
    if derives_from("numpy", "ndarray"):
        return NumPy
    if derives_from("numpy", "generic"):
        return NumPyScalar
    if derives_from("cupy", "ndarray"):
        return CuPy
    if hasattr(kind, "__dlpack__"):
        return DLPack
    raise TypeError(f"expected a tensor of PyTorch, NumPy or another DLPack library, but got {kind.__name__}")


LIBRARIES = _Libraries()
"""By the type of a tensor."""


def describe_all(library: Library, tensors: Tensors) -> tuple[list[int], list[RawLayout]]:
    """Addresses and layouts, in the order of `tensors`. `library` is that of the first."""
    addresses, layouts = [], []
    for tensor in tensors.values():
        own = LIBRARIES[type(tensor)]
        address, layout = own.describe(tensor)
        if own is not library and layout[3] != "cpu":
            first = next(iter(tensors.values()))
            raise InputError(
                f"a {type(tensor).__module__} tensor on {layout[3]} is mixed with one of "
                f"{type(first).__module__}; on a GPU all must share a library, and so a stream"
            )
        addresses.append(address)
        layouts.append(layout)
    return addresses, layouts


def device_of(name: str, threads: int) -> _core.Device:
    return _core.cpu_device(threads) if name == "cpu" else _core.find_device(name)
