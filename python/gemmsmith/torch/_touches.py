"""Whether anyone would notice that a module is not called."""

from torch.nn import Module
from torch.nn.modules import module as every_module


def is_untouched(module: Module) -> bool:
    """Whether calling the module would run its class's `forward`, and nothing else."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
    )


def has_global_hooks() -> bool:
    return bool(
        every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )
