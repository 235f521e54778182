"""Fused forms of transformers' modules. At each call they check that the plain form would do the same."""

import re
from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.modules import module as every_module

from ._classes import Mixin
from ._joining import are_joined, join, multiply_joined
from ._linear import Linear, Projected
from ._weights import PackedWeight

# The families whose `forward`s are known. Matching names saves importing transformers.
_FAMILIES = "(Llama|Mistral|Mixtral|Qwen2|Qwen3|Qwen3Moe)"


def _is_untouched(module: Module) -> bool:
    """Whether calling the module would run its class's `forward`, and nothing else."""
    return not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in module.__dict__
    )


def _has_global_hooks() -> bool:
    return bool(
        every_module._global_forward_hooks
        or every_module._global_forward_pre_hooks
        or every_module._global_backward_hooks
        or every_module._global_backward_pre_hooks
    )


class Joining(Mixin):
    """A module whose `members` are linear layers that all read its input."""

    members: ClassVar[tuple[str, ...]]

    def parts(self) -> list[list[Tensor]]:
        """The members' weights, then any biases. Empty unless they are alike and run on our kernels."""
        layers: list[Any] = [self._modules.get(name) for name in self.members]
        if any(type(layer) is not Linear or getattr(layer, "_parameters", None) is None for layer in layers):
            return []
        weights, biases = ([layer._parameters.get(name) for layer in layers] for name in ("weight", "bias"))
        if any(type(weight) not in (Parameter, PackedWeight) for weight in weights):
            return []
        defers = type(weights[0]) is Parameter and any(layer.defers for layer in layers)
        if defers or weights[0].is_meta or any(layer.activation for layer in layers):
            return []
        groups = [weights] if all(bias is None for bias in biases) else [weights, biases]
        return groups if all(map(_are_alike, groups)) else []

    def join(self) -> None:
        for group in self.parts():
            join(group)

    def is_joined(self) -> bool:
        groups = self.parts()
        return bool(groups) and all(map(are_joined, groups))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Module:
        """Only weights that moved are joined again. The others may be in a captured graph."""
        before = [(each.device, each.dtype) for each in self.parameters()]
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if before != [(each.device, each.dtype) for each in self.parameters()]:
            self.join()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.join()

    def _multiply(self, input: Tensor, activation: str | None) -> Tensor | None:
        """The members' results side by side, or None if each has to be called."""
        if self.plain_class.forward is not type(self).plain_forward or _has_global_hooks():
            return None
        weights: list[Tensor] = []
        biases: list[Tensor] = []
        for name in self.members:
            layer: Any = self._modules.get(name)
            if type(layer) is not Linear or layer.activation or not _is_untouched(layer):
                return None
            parameters = layer._parameters
            weight = parameters.get("weight")
            if (
                weight is None
                or "bias" not in parameters
                or (weights and type(weight) is not type(weights[0]))
            ):
                return None
            weights.append(weight)
            bias = parameters["bias"]
            if bias is not None:
                if type(bias) is not Parameter:
                    return None
                biases.append(bias)
        x = layer.input_for_kernels(input, weight)
        if x is None or len(biases) not in (0, len(weights)):
            return None
        if torch.is_grad_enabled() and any(each.requires_grad for each in (x, *weights, *biases)):
            return None
        return multiply_joined(x, weights, biases, activation)


def _are_alike(parts: list[Any]) -> bool:
    if any(type(part) not in (Parameter, PackedWeight) for part in parts):
        return False
    traits = {(type(part), part.shape[1:], part.dtype, part.device) for part in parts}
    return len(traits) == 1 and len(set(map(id, parts))) == len(parts)


class Attention(Joining):
    """q, k and v in one product."""

    members = ("q_proj", "k_proj", "v_proj")

    def forward(self, hidden_states: Tensor, *args: object, **kwargs: object) -> object:
        whole = self._multiply(hidden_states, None)
        if whole is None:
            return super().forward(hidden_states, *args, **kwargs)
        layers: Any = [self._modules[name] for name in self.members]
        results = whole.split_with_sizes([layer._parameters["weight"].shape[0] for layer in layers], -1)
        # The results travel as the argument, so they belong to this call alone. The plain `forward` only
        # reads the argument's shape, and hands it to the three layers.
        return super().forward(Projected(hidden_states, layers, results), *args, **kwargs)


class GatedMLP(Joining):
    """down(silu(gate(x)) * up(x)), with all but the last step in one kernel."""

    members = ("gate_proj", "up_proj")

    def parts(self) -> list[list[Tensor]]:
        return super().parts() if self._has_silu() else []

    def _has_silu(self) -> bool:
        return type(self._modules.get("act_fn")).__name__ in ("SiLU", "SiLUActivation")

    def forward(self, x: Tensor) -> Tensor:
        modules: Any = self._modules
        gated = self._multiply(x, "swiglu") if self._has_silu() and _is_untouched(modules["act_fn"]) else None
        return super().forward(x) if gated is None else modules["down_proj"](gated)


class RMSNorm(Mixin):
    """One kernel of PyTorch's, in place of eight."""

    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Tensor:
        weight, dtype = self._parameters.get("weight"), hidden_states.dtype
        if type(weight) is not Parameter or self.plain_class.forward is not type(self).plain_forward:
            return super().forward(hidden_states)
        if weight.dtype != dtype:
            return weight * torch.rms_norm(hidden_states, weight.shape, None, self.variance_epsilon).to(dtype)
        result = torch.rms_norm(hidden_states, weight.shape, weight, self.variance_epsilon)
        # Under autocast the kernel may give float32.
        return result if result.dtype is dtype else result.to(dtype)


def fused_form(module: Module) -> type[Mixin] | None:
    """The mixin for a module of a known class, unless another library has replaced its `forward`."""
    kind = module.plain_class if isinstance(module, Mixin) else type(module)
    found = re.fullmatch(_FAMILIES + "(Attention|MLP|RMSNorm)", kind.__name__)
    home = getattr(kind.forward, "__module__", None)
    if not found or home != kind.__module__ or not home.startswith("transformers."):
        return None
    if "forward" in vars(module):
        return None
    return {"Attention": Attention, "MLP": GatedMLP, "RMSNorm": RMSNorm}[found[2]]
