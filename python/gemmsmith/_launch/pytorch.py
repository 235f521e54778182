"""PyTorch as an array library. Imported with the first of its tensors."""

import torch

from .._core import InputError
from .layouts import RawLayout, Shape
from .library import Library
from .types import TYPES, unknown_type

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
# From 2.9 on, asking in the old way raises an error if the program has used the new one.
_allows_tf32 = (
    (lambda: torch._C._get_fp32_precision_getter("cuda", "matmul") == "tf32")
    if torch.__version__ >= "2.9"
    else torch._C._get_cublas_allow_tf32
)


class PyTorch(Library):
    promotes = False

    def describe(self, tensor: torch.Tensor) -> tuple[int, RawLayout]:
        address = tensor.data_ptr()
        # A negated view holds the numbers with the other sign. As a misaligned one, it is copied first.
        offset = 1 if tensor.is_neg() else address & 15
        return address, (tensor.shape, tensor.stride(), _TYPES[tensor.dtype], _DEVICES[tensor.device], offset)

    def address(self, tensor: torch.Tensor) -> int:
        return tensor.data_ptr()

    def empty(self, like: torch.Tensor, shape: Shape, type: str) -> torch.Tensor:
        dtype = DTYPES[type]
        # PyTorch parses the first form a microsecond sooner.
        return like.new_empty(*shape) if shape and dtype is like.dtype else like.new_empty(shape, dtype=dtype)

    def zeros(self, like: torch.Tensor, shape: Shape, type: str) -> torch.Tensor:
        return like.new_zeros(shape, dtype=DTYPES[type])

    def dense_copy(self, tensor: torch.Tensor, shape: Shape) -> torch.Tensor:
        # Some of the one-byte types have no kernel for copying.
        source = tensor.detach().view(torch.uint8) if tensor.itemsize == 1 else tensor.detach()
        return source.new_empty(shape).copy_(source).view(tensor.dtype)

    def will_write(self, tensor: torch.Tensor) -> None:
        if not tensor.is_inference():
            torch.autograd.graph.increment_version(tensor)

    def threads(self) -> int:
        return torch.get_num_threads()

    def allows_tf32(self) -> bool:
        return _allows_tf32()

    def scratch(self, like: torch.Tensor, size: int) -> torch.Tensor | None:
        return like.new_empty(size, dtype=torch.uint8) if like.is_cuda else None

    def stream(self, like: torch.Tensor) -> int:
        # torch.cuda.current_stream takes about as long as a launch.
        index = like.get_device()
        return torch._C._cuda_getCurrentRawStream(index) if index >= 0 else 0
