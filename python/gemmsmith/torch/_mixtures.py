"""The forms that `optimize` gives to transformers' experts."""

from typing import Any

import torch
from torch import Tensor

from ._classes import Mixin
from ._gating import has_halves
from ._holder import Holder
from ._routed import gating_in, is_transposed, run_experts, weight_names_of
from ._touches import has_global_hooks, is_untouched
from ._weights import PackedWeight


class Experts(Holder, Mixin):
    """Holds the weights of a layer's experts as our kernels like them."""

    @property
    def weight_names(self) -> tuple[str, ...]:
        return weight_names_of(self)

    @property
    def scheme(self) -> str | None:
        return next((weight.scheme for weight in self.packed_weights().values()), None)

    def store_along_k(self) -> None:
        """Changes only strides, so the parameters keep their shapes and stay the same objects."""
        for name in self.weight_names:
            weight: Tensor = self.get_parameter(name)
            if type(weight) is not PackedWeight and is_transposed(self) and weight.stride(1) != 1:
                with torch.inference_mode(weight.is_inference()):
                    weight.data = weight.data.mT.contiguous().mT

    def pack(self, quantization: str, *, name: str) -> None:
        """Quantises and freezes the experts, and lets go of their plain weights."""
        gating = gating_in(self)
        for key, gated in zip(
            self.weight_names, (gating is not None and has_halves(gating), False), strict=True
        ):
            label = f"{name}.{key}" if name else key
            self._set_weight(
                PackedWeight.of_experts(
                    self.get_parameter(key), quantization, label, gated, is_transposed(self)
                ),
                key,
            )
        self.requires_grad_(False)

    def unpack(self) -> "Experts":
        """Makes the weights plain, frozen parameters with the same values. Returns the module."""
        self._unpack_weights()
        return self

    def takes_kernels(self) -> bool:
        return self.is_unpatched() and (not self.defers or self.scheme is not None)


class RoutedExperts(Experts):
    """Experts that use transformers' interface."""

    def forward(self, *args: Tensor, **kwargs: Tensor) -> Tensor:
        # The families name their arguments differently.
        result = run_experts(self, *args) if len(args) == 3 and not kwargs and self.takes_kernels() else None
        if result is not None:
            return result
        return self.plain_class.forward(_Decoded(self) if self.scheme else self, *args, **kwargs)


class _Decoded:
    """Stands for a module in its plain `forward`, which would decode all weights again for each expert."""

    def __init__(self, module: Experts) -> None:
        self._module = module
        for name, weight in module.packed_weights().items():
            setattr(self, name, weight.clone())

    def __getattr__(self, name: str) -> object:
        return getattr(self._module, name)


class Llama4Mixture(Mixin):
    """The plain form sends every token through every expert, and zeros through those that were not chosen."""

    def forward(self, hidden_states: Tensor) -> tuple[Tensor, Tensor]:
        modules: Any = self._modules
        experts, router = modules["experts"], modules["router"]
        is_known = isinstance(experts, Experts) and type(router).__name__ == "Llama4Router"
        if (
            is_known
            and self.is_unpatched()
            and is_untouched(experts)
            and is_untouched(router)
            and not has_global_hooks()
            and experts.takes_kernels()
        ):
            x = hidden_states.reshape(-1, hidden_states.shape[-1])
            scores, logits = router(x)
            weights, ids = scores.topk(router.top_k, dim=1)
            routed = run_experts(experts, x, ids, weights, weight_on_input=True)
            if routed is not None:
                return modules["shared_expert"](x).add_(routed), logits
        return super().forward(hidden_states)
