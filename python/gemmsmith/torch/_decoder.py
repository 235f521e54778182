"""A decoder layer in four calls: its norms and residuals become parts of its products."""

import sys
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from ._classes import Mixin
from ._fusion import Attention, GatedMLP, RMSNorm
from ._linear import Linear
from ._stack import Norm
from ._touches import has_global_hooks, is_untouched

_NORM_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


class DecoderLayer(Mixin):
    """Each half is x + block(norm(x)). It calls those two modules unless nobody could tell."""

    def folds_a_norm(self) -> bool:
        modules: Any = self._modules
        halves = (("input_layernorm", "self_attn"), ("post_attention_layernorm", "mlp"))
        return any(
            isinstance(modules.get(norm), RMSNorm)
            and isinstance(modules.get(block), Attention | GatedMLP)
            and modules[block].is_joined()
            for norm, block in halves
        )

    def forward(self, hidden_states: Tensor, *args: object, **kwargs: object) -> Tensor:
        # The families order their arguments differently, and only the plain form gives the mask a default.
        if args or "attention_mask" not in kwargs or not self._may_fold():
            return super().forward(hidden_states, *args, **kwargs)
        modules: Any = self._modules
        attended = _attend(hidden_states, modules["input_layernorm"], modules["self_attn"], kwargs)
        return _feed_forward(attended, modules["post_attention_layernorm"], modules["mlp"])

    def _may_fold(self) -> bool:
        # A checkpoint runs the layer with and without gradients, and both runs have to agree.
        is_checkpointed = self.training and self.gradient_checkpointing
        return self.is_unpatched() and not is_checkpointed and not has_global_hooks()


def _attend(x: Tensor, norm: Module, attention: Any, arguments: dict[str, object]) -> Tensor:  # noqa: ANN401
    is_known = _runs_as(attention, Attention) and _has_stock_function(attention)
    folded = _folded(norm, x) if is_known else None
    results = None if folded is None else attention.project(x, folded)
    if results is None:
        return x + attention(hidden_states=norm(x), **arguments)[0]
    return type(attention).plain_forward(_AttentionCall(attention, results, x), x, **arguments)[0]


def _feed_forward(x: Tensor, norm: Module, mlp: Any) -> Tensor:  # noqa: ANN401
    folded = _folded(norm, x) if _runs_as(mlp, GatedMLP) else None
    gated = None if folded is None else mlp.gated(x, folded)
    return x + mlp(norm(x)) if gated is None else _add_product(x, mlp._modules["down_proj"], gated)


class _AttentionCall:
    """Stands for an attention module in its plain `forward`, with the projections of one call.

    That `forward` hands no argument on to `o_proj`, and the module itself is shared between threads.
    """

    def __init__(self, module: Any, results: tuple[Tensor, ...], residual: Tensor) -> None:  # noqa: ANN401
        self._module, self._results, self._residual = module, results, residual

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)

    def q_proj(self, _: Tensor) -> Tensor:
        return self._results[0]

    def k_proj(self, _: Tensor) -> Tensor:
        return self._results[1]

    def v_proj(self, _: Tensor) -> Tensor:
        return self._results[2]

    def o_proj(self, attended: Tensor) -> Tensor:
        return _add_product(self._residual, self._module._modules["o_proj"], attended)


def _has_stock_function(attention: Any) -> bool:  # noqa: ANN401
    """Whether the attention function is transformers' own. Another might notice the stand-in."""
    home = sys.modules[attention.plain_class.__module__]
    name = attention.config._attn_implementation
    function = home.ALL_ATTENTION_FUNCTIONS.get(name, home.eager_attention_forward)
    return function.__module__.startswith("transformers.") and not hasattr(function, "__wrapped__")


def _runs_as(module: Any, form: type[Mixin]) -> bool:  # noqa: ANN401
    """Whether calling the module would run that form's `forward`, and nothing else."""
    is_known = type(module).forward is form.forward and module.is_unpatched()
    # A module that was compiled by itself would lose what that gains.
    return is_known and is_untouched(module) and module._compiled_call_impl is None


def _folded(norm: Any, x: Tensor) -> Norm | None:  # noqa: ANN401
    """What a product needs to do the norm's work, or None if the norm has to be called."""
    gain = norm._parameters.get("weight") if _runs_as(norm, RMSNorm) else None
    if type(gain) is not Parameter or gain.dtype is not x.dtype or x.dtype not in _NORM_DTYPES:
        return None
    if gain.shape != x.shape[-1:] or (gain.requires_grad and torch.is_grad_enabled()):
        return None
    return Norm(gain, norm.variance_epsilon)


def _add_product(residual: Tensor, layer: Module, input: Tensor) -> Tensor:
    total = layer.added_to(residual, input) if type(layer) is Linear and is_untouched(layer) else None
    return residual + layer(input) if total is None else total
