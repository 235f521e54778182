"""Whether PyTorch has to see a call. Asking does not import PyTorch, and torch.compile can trace it."""

from collections.abc import Iterable
from types import ModuleType

from ._launch.types import Tensor


def is_torch(tensor: Tensor) -> bool:
    # Before PyTorch 2.10, the compiler finds the attribute only on the class.
    if not hasattr(type(tensor), "__torch_function__"):
        return False
    import torch

    return isinstance(tensor, torch.Tensor)


def is_transformed(torch: ModuleType) -> bool:
    """Whether forward-mode gradients or a transform of `torch.func` are at work."""
    return torch.autograd.forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def needs_operator(first: Tensor, tensors: Iterable[Tensor], or_autocast: bool = False) -> bool:
    """For gradients, a transform, a compiler, a tracer or a subclass. `first` is among the `tensors`."""
    if not hasattr(type(first), "__torch_function__"):
        return False
    import torch

    native, plain = torch._C, torch.Tensor
    if torch.compiler.is_compiling() or native._len_torch_dispatch_stack() or native._is_tracing():
        return True
    records_gradients = torch.is_grad_enabled()
    for tensor in tensors:
        if type(tensor) is plain or type(tensor) is torch.nn.Parameter:
            if records_gradients and tensor.requires_grad:
                return True
        elif isinstance(tensor, plain):
            return True
    return first.is_meta or (or_autocast and native._is_any_autocast_enabled()) or is_transformed(torch)
