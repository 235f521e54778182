"""Linear: `torch.nn.Linear` on our kernels."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from .._core import InputError
from .._functions import linear
from .._operators.activations import activate
from ._devices import reason_to_defer
from ._joining import apart
from ._stack import scheme_of
from ._state import WEIGHT_ENTRIES, check_values, encode_entries, entries_of
from ._weights import PackedWeight, packed_weight

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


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


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on gemmsmith's kernels, with a fused activation.

    `quantization` packs it at once: "fp8" (rowwise), "fp8_tensor", "fp8_block" and "int8" also quantise the
    tokens at each call, and "mxfp4" only the weights.
    """

    activation: str | None = None
    may_defer = False
    """Whether it leaves unquantised products to PyTorch on devices where that is likely to be faster."""
    defers: str | None = None
    """Why it does so where it is now."""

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
        scheme = scheme_of(quantization) or (layer.scheme if isinstance(layer, Linear) else None)
        copy._set_weight(PackedWeight.of(layer.weight, scheme, copy._label()))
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
            self._set_weight(PackedWeight.of(self.weight, scheme, name or self._label()))
        return self.requires_grad_(False)

    def unpack(self) -> "Linear":
        """Makes the weights a plain, frozen parameter with the same values. Returns the layer."""
        weight = packed_weight(self)
        if weight is not None:
            self._set_weight(Parameter(weight.decoded(), requires_grad=False))
            self.choose_kernels()
        return self

    @property
    def scheme(self) -> str | None:
        """That of the weights, if they are quantised."""
        weight = packed_weight(self)
        return None if weight is None else weight.scheme

    def choose_kernels(self) -> None:
        """Decides again whether to defer, after the weights may have moved or changed their type."""
        weight = self._parameters.get("weight")
        if weight is not None:
            self.defers = reason_to_defer(weight.device, weight.dtype) if self.may_defer else None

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
        elif type(weight) is not PackedWeight or (weight.requires_grad and torch.is_grad_enabled()):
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

    def _set_weight(self, weight: Tensor) -> None:
        self._parameters["weight"] = weight  # type: ignore[assignment]

    @contextmanager
    def _without_weight(self) -> Iterator[None]:
        """Lets PyTorch see to everything else that the layer holds."""
        weight, self._parameters["weight"] = self._parameters["weight"], None
        try:
            yield
        finally:
            self._parameters["weight"] = weight

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Linear":
        """Serves `to`, `cuda`, `half` and the like."""
        weight = packed_weight(self)
        if weight is not None:
            with self._without_weight():
                super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
            probe = fn(torch.empty(1, dtype=weight.dtype, device=weight.device))
            self._set_weight(weight.converted(probe.device, probe.dtype))
            if probe.is_cpu and probe.is_shared():  # type: ignore[no-untyped-call]
                weight.share_memory_()
        else:
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        self.choose_kernels()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.choose_kernels()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        weight = packed_weight(self)
        own: dict[str, Any] = {}
        super()._save_to_state_dict(own, "", keep_vars)
        if weight is not None and not keep_vars:
            del own["weight"]
            own = entries_of(weight) | own
        for name, value in own.items():
            destination[prefix + name] = apart(value) if type(value) is Tensor and not keep_vars else value

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        rest = (prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        # Hooks may rename or convert the entries, so they run before those are read, and only then.
        hooks, self._load_state_dict_pre_hooks = self._load_state_dict_pre_hooks, {}
        try:
            for hook in hooks.values():
                hook(state_dict, *rest)
            self._load(state_dict, *rest)
        except InputError as error:
            error_msgs.append(str(error))
        finally:
            self._load_state_dict_pre_hooks = hooks
        self.choose_kernels()

    def _load(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], strict: bool, *faults: list[str]
    ) -> None:
        entries = {key.removeprefix(prefix): each for key, each in state.items() if key.startswith(prefix)}
        weight = packed_weight(self)
        if weight is None:
            check_values(entries, prefix, self._parameters | self._buffers)
            super()._load_from_state_dict(state, prefix, metadata, strict, *faults)
            return
        like = entries.get("weight", entries.get("weight_packed"))
        if like is not None and metadata.get("assign_to_params_buffers"):
            weight = weight.converted(like.device, like.dtype if like.dtype in DTYPES else weight.dtype)
            self._set_weight(weight)
        encoded = encode_entries(weight, entries, prefix)
        if encoded is None:
            faults[0].append(prefix + "weight")
        else:
            weight.rows.write(encoded)
        others = {prefix + name: each for name, each in entries.items() if name not in WEIGHT_ENTRIES}
        with self._without_weight():
            super()._load_from_state_dict(others, prefix, metadata, strict, *faults)
