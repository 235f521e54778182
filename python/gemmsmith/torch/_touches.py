"""Whether anyone would notice that a module is not called."""

import sys

from torch.nn import Module
from torch.nn.modules import module as every_module

_RECORDING = "transformers.utils.output_capturing"


def is_untouched(module: Module) -> bool:
    """Whether calling the module would run its class's `forward`, and nothing else."""
    return not (
        (module._forward_hooks and not _are_idle_recorders(module))
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
    )


def _are_idle_recorders(module: Module) -> bool:
    """transformers keeps its hooks once any output was asked for. They act only in calls that ask for one."""
    homes = {getattr(hook, "__module__", None) for hook in module._forward_hooks.values()}
    return homes == {_RECORDING} and not sys.modules[_RECORDING]._active_collector.get()


def has_global_hooks() -> bool:
    return bool(
        every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )
