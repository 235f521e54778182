"""Linear: `torch.nn.Linear` on our kernels."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from .._core import InputError
from .._functions import linear
from .._operators.activations import activate
from ._encoding import scheme_of
from ._holder import DTYPES, Holder
from ._weights import PackedWeight, is_exporting, packed_weight


class Projected:
    """Stands for an input whose products with some layers are known. Each of them takes its own."""

    def __init__(self, input: Tensor, layers: tuple["Linear", ...], results: tuple[Tensor, ...]) -> None:
        self.input, self.shape, self.layers, self.results = input, input.shape, layers, results

    def __getattr__(self, name: str) -> object:
        return getattr(self.input, name)

    def result_of(self, layer: "Linear") -> Tensor:
        for index, each in enumerate(self.layers):
            if each is layer:
                return self.results[index]
        return layer.forward(self.input)


class Linear(Holder, torch.nn.Linear):
    """`torch.nn.Linear` on gemmsmith's kernels, with a fused activation.

    `quantization` packs it at once: "fp8" (rowwise), "fp8_tensor", "fp8_block" and "int8" also quantise the
    tokens at each call, and "int4", "int4_g64", "int4_g32", "nvfp4", "mxfp4", "fp8_weight" and
    "int8_weight" only the weights.
    """

    activation: str | None = None

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        quantization: str | None = None,
        activation: str | None = None,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.activation = activation and activation.lower()
        if quantization is not None:
            self.pack(quantization)

    @staticmethod
    def from_linear(
        layer: torch.nn.Linear, quantization: str | None = None, *, activation: str | None = None
    ) -> "Linear":
        """A packed copy. That of a gemmsmith layer keeps its activation and quantisation by default."""
        if type(layer).forward not in (torch.nn.Linear.forward, Linear.forward) or "forward" in vars(layer):
            raise InputError(f"the {type(layer).__name__} has a forward of its own, which a copy would lose")
        activation = activation or (layer.activation if isinstance(layer, Linear) else None)
        copy = Linear(layer.in_features, layer.out_features, False, "meta", activation=activation)
        if layer.bias is not None:
            copy.bias = Parameter(layer.bias.detach().clone(), requires_grad=False)
        quantization = quantization or (layer.scheme if isinstance(layer, Linear) else None)
        copy._set_weight(PackedWeight.of(layer.weight, quantization, copy._label()))
        return copy

    def pack(self, quantization: str | None = None, *, name: str | None = None) -> "Linear":
        """Freezes the layer, packs its weights and lets go of the plain ones. Returns the layer.

        Errors about the weights call the layer by `name`.
        """
        scheme = scheme_of(quantization)
        if "weight" not in self._parameters:
            raise InputError(f"the weights of {name or self._label()} are computed, and no parameter")
        if self.scheme not in (None, scheme):
            raise InputError(f"the layer is packed already, with quantization={self.scheme!r}")
        if packed_weight(self) is None or self.scheme != scheme:
            self._set_weight(PackedWeight.of(self.weight, quantization, name or self._label()))
        return self.requires_grad_(False)

    def unpack(self) -> "Linear":
        """Makes the weights a plain, frozen parameter with the same values. Returns the layer."""
        self._unpack_weights()
        return self

    @property
    def scheme(self) -> str | None:
        """That of the weights, if they are quantised."""
        weight = packed_weight(self)
        return None if weight is None else weight.scheme

    def forward(self, input: Tensor) -> Tensor:
        if type(input) is Projected:  # type: ignore[comparison-overlap]
            return input.result_of(self)
        parameters = self._parameters  # Much quicker than the attributes.
        weight: Any = parameters.get("weight")
        x = self.input_for_kernels(input, weight)
        if x is None or "bias" not in parameters:
            return activate(torch.nn.functional.linear(input, self.weight, self.bias), self.activation)
        if type(weight) is PackedWeight:
            return weight.rows.multiply(x, parameters["bias"], self.activation)
        return linear(x, weight, parameters["bias"], activation=self.activation)

    def added_to(self, residual: Tensor, input: Tensor) -> Tensor | None:
        """`residual + self.forward(input)` in one call, or None if that takes a cast or a gradient."""
        parameters = self._parameters
        weight: Any = parameters.get("weight")
        x = self.input_for_kernels(input, weight)
        if x is None or "bias" not in parameters or self.activation:
            return None
        if x.dtype is not residual.dtype or weight.shape[0] != residual.shape[-1]:
            return None
        bias = parameters["bias"]
        if torch.is_grad_enabled() and any(
            each is not None and each.requires_grad for each in (x, weight, bias, residual)
        ):
            return None
        if type(weight) is PackedWeight:
            return weight.rows.added_to(residual, x, bias)
        return linear(x, weight, bias, residual=residual)

    def input_for_kernels(self, input: Tensor, weight: Tensor | None) -> Tensor | None:
        """The input in the type of the product, or None if PyTorch has to see that product."""
        if type(input) is not Tensor or input.is_nested or input.layout is not torch.strided:
            return None
        if type(weight) is Parameter:
            if self.defers or weight.dtype not in DTYPES:
                return None
        elif (
            type(weight) is not PackedWeight
            or is_exporting()
            or (weight.requires_grad and torch.is_grad_enabled())
        ):
            return None
        kind = "cuda" if input.is_cuda else "cpu" if input.is_cpu else None
        if kind is None or torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0:
            return None
        if not torch.is_autocast_enabled(kind) or weight.dtype is torch.float64:
            return input
        dtype = torch.get_autocast_dtype(kind)
        # Autocast keeps its casts of the weights from one call to the next.
        is_quantized = type(weight) is PackedWeight and weight.rows.stack.scheme is not None
        return input.to(dtype) if weight.dtype is dtype or is_quantized else None

    def extra_repr(self) -> str:
        settings = {"activation": self.activation, "quantization": self.scheme}
        return super().extra_repr() + "".join(f", {key}={value}" for key, value in settings.items() if value)

    def _label(self) -> str:
        return f"Linear({self.in_features}, {self.out_features})"
