"""The packed, and perhaps quantised, weights of one layer or of several that are fused."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .._core import InputError
from .._packing import Packed, pack, unpack
from .._products import linear
from .._quantization import quantize

_SCHEMES = {
    "fp8": "fp8_rowwise",
    "fp8_rowwise": "fp8_rowwise",
    "fp8_tensor": "fp8_tensor",
    "fp8_block": "fp8_block",
    "int8": "int8",
    "mxfp4": "mxfp4_weight",
    "mxfp4_weight": "mxfp4_weight",
}
_BLOCK_ROWS = 128


def scheme_of(quantization: str | None) -> str | None:
    if quantization is not None and quantization not in _SCHEMES:
        raise InputError(
            f"quantization is {quantization!r}, but must be None or one of {', '.join(_SCHEMES)}"
        )
    return _SCHEMES.get(quantization or "")


def keeps_scales_apart(scheme: str | None, rows: list[int]) -> bool:
    """Whether layers of these heights can be stacked without sharing a scale."""
    return scheme != "fp8_tensor" and (scheme != "fp8_block" or all(n % _BLOCK_ROWS == 0 for n in rows))


class Plain(NamedTuple):
    """A layer's tensors, under their names in a state dict."""

    weight: Tensor
    weight_scale: Tensor | None
    bias: Tensor | None


class PackedWeights(torch.nn.Module):
    """Its buffers are in no state dict: the layers that use it save and load their own rows, unpacked."""

    data: Tensor
    scale: Tensor | None
    bias: Tensor | None

    def __init__(
        self, weight: Tensor, bias: Tensor | None, scheme: str | None, activation: str | None
    ) -> None:
        super().__init__()
        self.scheme, self.activation, self.dtype = scheme, activation, weight.dtype
        for name in ("data", "scale", "bias"):
            self.register_buffer(name, None, persistent=False)
        self._store(Plain(*self.encode(weight.detach()), None if bias is None else bias.detach().clone()))

    def encode(self, weight: Tensor) -> tuple[Tensor, Tensor | None]:
        if self.scheme is None:
            return weight, None
        return quantize(weight.float() if weight.dtype == torch.float64 else weight, self.scheme, weight=True)

    def _pack(self, plain: Plain) -> Packed:
        return pack(plain.weight, plain.weight_scale, gated=self.activation == "swiglu")

    def _store(self, plain: Plain) -> None:
        self.data, self.scale, self.layout = self._pack(plain)
        self.bias = plain.bias

    def forward(self, x: Tensor) -> Tensor:
        buffers = self._buffers  # Much quicker than the attributes.
        weight = Packed(buffers["data"], buffers["scale"], self.layout)
        return self.multiply(x, weight, None, buffers["bias"], self.activation)

    def multiply(
        self,
        x: Tensor,
        weight: Tensor | Packed,
        scale: Tensor | None,
        bias: Tensor | None,
        activation: str | None,
    ) -> Tensor:
        if x.dtype != self.dtype and torch.is_autocast_enabled(x.device.type):
            x = x.to(self.dtype)
        dtype, quantize_x = x.dtype, self.scheme
        if quantize_x == "mxfp4_weight":
            x, quantize_x = x.bfloat16() if dtype == torch.float32 else x, None
        return linear(
            x, weight, bias, w_scale=scale, activation=activation, out_dtype=dtype, quantize_x=quantize_x
        )

    def unpacked(self) -> Plain:
        """A copy of all rows."""
        weight, scale = unpack(Packed(self.data, self.scale, self.layout))
        return Plain(weight, scale, None if self.bias is None else self.bias.clone())

    def rows_of(self, plain: Plain, start: int, stop: int) -> Plain:
        """Views of one layer's part."""
        weight, scale, bias = plain
        if (start, stop) == (0, len(weight)):
            return plain
        step = _BLOCK_ROWS if self.scheme == "fp8_block" else 1
        return Plain(
            weight[start:stop],
            None if scale is None else scale[start // step : stop // step],
            None if bias is None else bias[start:stop],
        )

    def overwrite(self, plain: Plain) -> None:
        """Keeps the buffers where they are, so that graphs which were captured use the new weights."""
        packed = self._pack(plain)
        with torch.inference_mode():
            for buffer, value in (
                (self.data, packed.data),
                (self.scale, packed.scale),
                (self.bias, plain.bias),
            ):
                if buffer is not None:
                    buffer.copy_(value)  # type: ignore[arg-type]
        # Kernels read packed weights ahead of stream order.
        if self.data.is_cuda:
            torch.cuda.current_stream(self.data.device).synchronize()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "PackedWeights":
        """Serves `to`, `cuda`, `half` and the like. The layout depends on the device and the type."""
        probe = fn(self.data.new_empty(0, dtype=self.dtype))
        if probe.device != self.data.device or probe.dtype != self.dtype:
            weight, scale, bias = self.unpacked()
            if scale is None:
                weight = fn(weight)
            else:
                weight, scale = weight.to(probe.device), scale.to(probe.device)
            self._store(Plain(weight, scale, None if bias is None else fn(bias)))
            self.dtype = probe.dtype
        return self

    def extra_repr(self) -> str:
        return self.layout
