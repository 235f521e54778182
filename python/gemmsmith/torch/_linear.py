"""Linear layers: trainable, packed, and as parts of a fused product."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from .._core import InputError
from .._products import linear
from ._weights import PackedWeights, Plain, scheme_of

Module = TypeVar("Module", bound=torch.nn.Module)


def become(module: torch.nn.Module, kind: type[Module]) -> Module:
    """In place, so that the module's hooks stay, and no reference to it keeps the old weights alive."""
    module.__class__ = kind
    assert isinstance(module, kind)
    return module


class Linear(torch.nn.Linear):
    """`torch.nn.Linear` on gemmsmith's kernels, with a fused activation.

    It can be trained until it is packed. `quantization` packs it at once: "fp8" (rowwise), "fp8_tensor",
    "fp8_block" and "int8" also quantise the tokens at each call, and "mxfp4" only the weights.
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
        """A packed copy."""
        copy = Linear(layer.in_features, layer.out_features, device="meta", activation=activation)
        copy.weight, copy.bias = layer.weight, layer.bias
        return copy.pack(quantization)

    def pack(self, quantization: str | None = None) -> "Linear":
        """Freezes the layer, packs its weights and lets go of the plain ones. Returns the layer."""
        pack_together([self], PackedLinear, scheme_of(quantization), self.activation)
        return self

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if torch.is_autocast_enabled(input.device.type) and weight.dtype != torch.float64:
            dtype = torch.get_autocast_dtype(input.device.type)
            input, weight = input.to(dtype), weight.to(dtype)
        return linear(input, weight, bias, activation=self.activation)

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", activation={self.activation}" if self.activation else "")


class PackedLinear(Linear):
    """Rows `start` to `stop` of packed weights. `weight`, `weight_scale` and `bias` give copies."""

    packed: PackedWeights
    start: int
    stop: int

    def forward(self, input: Tensor) -> Tensor:
        # Much quicker than the attribute.
        return self._modules["packed"].forward(input)  # type: ignore[union-attr]

    def pack(self, quantization: str | None = None) -> Linear:
        if scheme_of(quantization) != self.packed.scheme:
            raise InputError(f"the layer is packed already, with quantization={self.packed.scheme!r}")
        return self

    def _unpacked(self) -> Plain:
        whole = self.packed.unpacked()
        own = self.packed.rows_of(whole, self.start, self.stop)
        # Views would keep the whole alive, and safetensors refuses tensors that share memory.
        return own if own is whole else Plain._make(None if part is None else part.clone() for part in own)

    @property
    def weight(self) -> Tensor:  # type: ignore[override]
        return self._unpacked().weight

    @property
    def weight_scale(self) -> Tensor | None:
        return self._unpacked().weight_scale

    @property
    def bias(self) -> Tensor | None:  # type: ignore[override]
        return None if self.packed.bias is None else self.packed.bias[self.start : self.stop].clone()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._unpacked()._asdict().items():
            if tensor is not None:
                destination[prefix + name] = tensor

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
        whole = self.packed.unpacked()
        own = self.packed.rows_of(whole, self.start, self.stop)
        targets = {prefix + name: tensor for name, tensor in own._asdict().items() if tensor is not None}
        given = {key: state_dict.pop(key) for key in targets if key in state_dict}
        # Only the keys that are not this layer's are left for it.
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )
        weight = given.get(prefix + "weight")
        if self.packed.scheme is not None and weight is not None and weight.itemsize > 1:
            encoded = self.packed.encode(weight.detach().to(own.weight.device))
            given[prefix + "weight"], given[prefix + "weight_scale"] = encoded
        missing_keys += [key for key in targets if key not in given]
        faults = [
            f"{key} is {value.dtype} {list(value.shape)}, "
            f"but must be {targets[key].dtype} {list(targets[key].shape)}"
            for key, value in given.items()
            if value.shape != targets[key].shape
            or (value.dtype != targets[key].dtype and 1 in (value.itemsize, targets[key].itemsize))
        ]
        error_msgs += faults
        if given and not faults:
            for key, value in given.items():
                targets[key].copy_(value.detach())
            self.packed.overwrite(whole)

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", quantization={self.packed.scheme}" if self.packed.scheme else "")


class SharingLinear(PackedLinear):
    """One of several layers that are called in order on one input. The first computes the results of all."""

    latest: list[tuple[Tensor, Tensor] | None]
    """Shared by the layers: that input and those results, until the last layer has taken its part."""

    def forward(self, input: Tensor) -> Tensor:
        latest = self.latest[0]
        if self.start == 0 or latest is None or latest[0] is not input:
            latest = (input, self.packed.forward(input))
        if self.start == 0:
            self.latest[0] = latest
        elif self.stop == latest[1].shape[-1]:
            self.latest[0] = None
        return latest[1][..., self.start : self.stop]


class GatedLinear(PackedLinear):
    """The gate or the up projection of a fused SwiGLU. Alone it is slow, since it must be unpacked."""

    def forward(self, input: Tensor) -> Tensor:
        return self.packed.multiply(input, *self._unpacked(), None)


def pack_together(
    layers: Sequence[torch.nn.Linear], kind: type[PackedLinear], scheme: str | None, activation: str | None
) -> None:
    """Stacks the layers' weights, packs them, and turns each layer into a `kind` over its rows."""
    with torch.no_grad():
        weight = layers[0].weight if len(layers) == 1 else torch.cat([layer.weight for layer in layers])
        bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
        packed = PackedWeights(weight, bias, scheme, activation)
    latest: list[tuple[Tensor, Tensor] | None] = [None]
    start = 0
    for layer in layers:
        stop = start + len(layer.weight)
        del layer.weight, layer.bias
        part = become(layer, kind)
        part.packed, part.start, part.stop = packed, start, stop
        if isinstance(part, SharingLinear):
            part.latest = latest
        start = stop
