"""Importing this lets transformers' models take `experts_implementation="gemmsmith"`."""

from torch import Tensor
from torch.nn import Module
from transformers.integrations.moe import ALL_EXPERTS_FUNCTIONS, grouped_mm_experts_forward

from ._core import Unsupported
from .torch._routed import has_plain_activation, run_experts, what_kernels_lack


def experts_forward(
    module: Module, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor
) -> Tensor:
    """Where a gradient is needed, or a hook has to see the activation, transformers' default runs instead."""
    result = run_experts(module, hidden_states, top_k_index, top_k_weights)
    if result is not None:
        return result
    if has_plain_activation(module) and (reason := what_kernels_lack(module)):
        raise Unsupported(
            f"gemmsmith cannot run {type(module).__name__}: {reason}; choose another experts_implementation"
        )
    return grouped_mm_experts_forward(module, hidden_states, top_k_index, top_k_weights)


ALL_EXPERTS_FUNCTIONS.register("gemmsmith", experts_forward)
