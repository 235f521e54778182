"""Fused forms of transformers' modules. At each call they check that the plain form would do the same."""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from ._classes import Mixin
from ._joining import are_joined, can_join, join, multiply_joined
from ._linear import Linear, Projected
from ._stack import NO_NORM, Norm
from ._touches import has_global_hooks, is_untouched
from ._weights import PackedWeight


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
        return groups if all(map(can_join, groups)) else []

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

    def _multiply(self, input: Tensor, activation: str | None, norm: Norm) -> Tensor | None:
        """The members' results side by side, or None if each has to be called."""
        if not self.is_unpatched() or has_global_hooks():
            return None
        weights: list[Tensor] = []
        biases: list[Tensor] = []
        for name in self.members:
            layer: Any = self._modules.get(name)
            if type(layer) is not Linear or layer.activation or not is_untouched(layer):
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
        # Autocast casts what the norm gives, and not what it takes.
        if norm.gain is not None and x.dtype is not input.dtype:
            return None
        if torch.is_grad_enabled() and any(each.requires_grad for each in (x, *weights, *biases)):
            return None
        return multiply_joined(x, weights, biases, activation, norm)


class Attention(Joining):
    """q, k and v in one product."""

    members = ("q_proj", "k_proj", "v_proj")

    def project(self, input: Tensor, norm: Norm = NO_NORM) -> tuple[Tensor, ...] | None:
        """q, k and v, or None if each layer has to be called."""
        whole = self._multiply(input, None, norm)
        if whole is None:
            return None
        modules: Any = self._modules
        heights = [modules[name]._parameters["weight"].shape[0] for name in self.members]
        return whole.split_with_sizes(heights, -1)

    def forward(self, hidden_states: Tensor, *args: object, **kwargs: object) -> object:
        results = self.project(hidden_states)
        if results is None:
            return super().forward(hidden_states, *args, **kwargs)
        layers: Any = [self._modules[name] for name in self.members]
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

    def gated(self, input: Tensor, norm: Norm = NO_NORM) -> Tensor | None:
        """The input of `down_proj`, or None if each step has to be called."""
        modules: Any = self._modules
        is_known = self._has_silu() and is_untouched(modules["act_fn"])
        return self._multiply(input, "swiglu", norm) if is_known else None

    def forward(self, x: Tensor) -> Tensor:
        modules: Any = self._modules
        gated = self.gated(x)
        return super().forward(x) if gated is None else modules["down_proj"](gated)


class RMSNorm(Mixin):
    """One kernel of PyTorch's, in place of eight. Unlike ours, a compiler can fuse it with what follows."""

    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Tensor:
        weight, dtype = self._parameters.get("weight"), hidden_states.dtype
        if type(weight) is not Parameter or not self.is_unpatched():
            return super().forward(hidden_states)
        if weight.dtype != dtype:
            return weight * torch.rms_norm(hidden_states, weight.shape, None, self.variance_epsilon).to(dtype)
        result = torch.rms_norm(hidden_states, weight.shape, weight, self.variance_epsilon)
        # Under autocast the kernel may give float32.
        return result if result.dtype is dtype else result.to(dtype)
