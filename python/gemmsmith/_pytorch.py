"""PyTorch as an array library. Imported with the first of its tensors."""

import torch

from ._core import InputError
from ._layouts import RawLayout, Shape
from ._libraries import Library
from ._types import TYPES, unknown_type

DTYPES: dict[str, torch.dtype] = {
    short: getattr(torch, each.name) for short, each in TYPES.items() if hasattr(torch, each.name)
}


class _Types(dict[torch.dtype, str]):
    def __missing__(self, dtype: torch.dtype) -> str:
        raise unknown_type(dtype)


class _Devices(dict[torch.device, str]):
    def __missing__(self, device: torch.device) -> str:
        if device.type not in ("cpu", "cuda"):
            raise InputError(f"a tensor is on {device}, but must be on a CPU or a GPU")
        self[device] = (
            "cpu" if device.type == "cpu" else f"{'hip' if torch.version.hip else 'cuda'}:{device.index}"
        )
        return self[device]


_TYPES = _Types({dtype: short for short, dtype in DTYPES.items()})
_DEVICES = _Devices()


class PyTorch(Library):
    def describe(self, tensor: torch.Tensor) -> tuple[int, RawLayout]:
        address = tensor.data_ptr()
        layout = (tensor.shape, tensor.stride(), _TYPES[tensor.dtype], _DEVICES[tensor.device], address & 15)
        return address, layout

    def address(self, tensor: torch.Tensor) -> int:
        return tensor.data_ptr()

    def empty(self, like: torch.Tensor, shape: Shape, type: str) -> torch.Tensor:
        dtype = DTYPES[type]
        # PyTorch parses the first form a microsecond sooner.
        return like.new_empty(*shape) if shape and dtype is like.dtype else like.new_empty(shape, dtype=dtype)

    def dense_copy(self, tensor: torch.Tensor, shape: Shape) -> torch.Tensor:
        # Some of the one-byte types have no kernel for copying.
        source = tensor.detach().view(torch.uint8) if tensor.itemsize == 1 else tensor.detach()
        return source.new_empty(shape).copy_(source).view(tensor.dtype)

    def will_write(self, tensor: torch.Tensor) -> None:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)

    def stream(self, like: torch.Tensor) -> int:
        # torch.cuda.current_stream takes about as long as a launch.
        return torch._C._cuda_getCurrentRawStream(like.get_device()) if like.is_cuda else 0
