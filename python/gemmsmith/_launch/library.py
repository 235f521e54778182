"""What differs between array libraries: reading, making and copying tensors, and their settings."""

from abc import ABC, abstractmethod

from .. import _core
from .layouts import RawLayout, Shape
from .types import Tensor


class Library(ABC):
    quantized_result = "bf16"
    """The default type of a product of quantised inputs."""
    promotes = True
    """Whether a product of two floating-point types has a type that holds both, or else the first."""

    @abstractmethod
    def describe(self, tensor: Tensor) -> tuple[int, RawLayout]:
        """The tensor's address and layout."""

    @abstractmethod
    def empty(self, like: Tensor, shape: Shape, type: str) -> Tensor: ...

    @abstractmethod
    def zeros(self, like: Tensor, shape: Shape, type: str) -> Tensor: ...

    @abstractmethod
    def dense_copy(self, tensor: Tensor, shape: Shape) -> Tensor:
        """A row-major copy, broadcast to `shape`."""

    @abstractmethod
    def will_write(self, tensor: Tensor) -> None:
        """Raises InputError if the tensor is read-only."""

    def address(self, tensor: Tensor) -> int:
        return self.describe(tensor)[0]

    def snapshot(self, tensor: Tensor) -> Tensor:
        """A dense copy, where the library can make one."""
        return self.dense_copy(tensor, tensor.shape)

    def stream(self, like: Tensor) -> int:
        return 0

    def threads(self) -> int:
        """That a call on the CPU may use now."""
        return _core.cpu_threads()

    def allows_tf32(self) -> bool:
        return False

    def scratch(self, like: Tensor, size: int) -> Tensor | None:
        """Bytes for one launch, if the library's allocator follows streams and graphs."""
        return None

    def assign(self, out: Tensor, value: Tensor) -> None:
        out[...] = value

    def finish(self, like: Tensor, made: Tensor | None) -> Tensor:
        """Ends a call, and turns a tensor from `empty` into what the caller gets."""
        return made
