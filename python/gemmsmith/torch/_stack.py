"""The codes and scales, or the packed values, of one layer, of several that are joined, or of experts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from .._core import InputError
from .._functions import linear, quantize, rms_norm
from .._launch.schemes import SCHEMES
from .._operators.activations import activate
from .._operators.definitions import real_values
from .._packing import Packed, pack, unpack

# A layer keeps no global scale.
_SCHEMES = {name: name for name, scheme in SCHEMES.items() if not scheme.weights.has_global_scale} | {
    "fp8": "fp8_rowwise",
    "mxfp4": "mxfp4_weight",
}
BLOCK = SCHEMES["fp8_block"].weights.block_rows


def scheme_of(quantization: str | None) -> str | None:
    if quantization is not None and quantization not in _SCHEMES:
        raise InputError(
            f"quantization is {quantization!r}, but must be None or one of {', '.join(_SCHEMES)}"
        )
    return _SCHEMES.get(quantization or "")


def keeps_scales_apart(scheme: str | None, heights: Sequence[int]) -> bool:
    """Whether layers of these heights can be stacked without sharing a scale."""
    block = 1 if scheme is None else SCHEMES[scheme].weights.block_rows
    return block != 0 and all(n % block == 0 for n in heights)


class Encoded(NamedTuple):
    """Weights in rows, as `quantize` gives them. Without a scheme, the codes are the values."""

    codes: Tensor
    scale: Tensor | None


def encode(values: Tensor, scheme: str | None, gated: bool = False) -> Encoded:
    values = values.detach()
    if scheme is None:
        return Encoded(values, None)
    # Fresh tensors from inference mode could never be trained through.
    with torch.inference_mode(False):
        source = values.float() if values.dtype == torch.float64 else values
        return Encoded(*quantize(source, scheme, weight=True, gated=gated))


class Norm(NamedTuple):
    """The RMSNorm that a product applies to its input, if there is a gain."""

    gain: Tensor | None = None
    eps: float = 1e-6


NO_NORM = Norm()


def multiply(
    x: Tensor,
    data: Tensor,
    scale: Tensor | None,
    bias: Tensor | None,
    scheme: str | None,
    layout: str | None,
    activation: str | None,
    norm: Norm = NO_NORM,
    residual: Tensor | None = None,
) -> Tensor:
    """The product with a stack's tensors, in the type of x."""
    dtype, (gain, eps) = x.dtype, norm
    if dtype == torch.float64 and scheme is not None:
        bias = None if bias is None else bias.float()
        result = multiply(x.float(), data, scale, bias, scheme, layout, activation, norm).double()
        return result if residual is None else residual + result
    if layout is None:
        return linear(
            x,
            data,
            bias,
            w_scale=scale,
            activation=activation,
            out_dtype=dtype,
            constant_weights=True,
            quantize_x=scheme,
            norm=gain,
            norm_eps=eps,
            residual=residual,
        )
    if dtype == torch.float32 and scheme is not None:
        # Rounding before the norm would add a rounding.
        normalized: Any = x if gain is None else rms_norm(x, gain, eps=eps)
        x, gain = normalized.bfloat16(), None
    # Every back end lays gated weights out like any others, so one packing serves both products.
    packed = Packed(data, scale, layout + " gated" if activation == "swiglu" else layout)
    return linear(
        x, packed, bias, activation=activation, out_dtype=dtype, norm=gain, norm_eps=eps, residual=residual
    )


@dataclass(eq=False)
class Stack:
    """Kernels read these tensors ahead of stream order, so whatever writes them waits for the stream.

    They are parameters of no module. As such, torch.compile takes their addresses and shapes as fixed.
    """

    data: Tensor
    scale: Tensor | None
    scheme: str | None
    layout: str | None
    """That of `Packed`. Codes of eight bits gain nothing from packing, and stay in rows."""
    height: int
    width: int
    batch: tuple[int, ...] = ()
    """The number of experts, if it holds any."""
    gated: bool = False
    """Whether each expert's rows are the gate's and then the up projection's."""

    @staticmethod
    def of(encoded: Encoded, scheme: str | None, width: int, gated: bool = False) -> "Stack":
        """Takes the tensors over."""
        data, scale = encoded
        layout = None
        with torch.inference_mode(False):
            if (scheme is None or SCHEMES[scheme].tokens is None) and data.device.type in ("cpu", "cuda"):
                data, scale, layout = pack(data, scale, gated=gated)
            data, scale = _constant(data), None if scale is None else _constant(scale)
        _wait_for(data)
        *batch, height, _ = encoded.codes.shape
        return Stack(data, scale, scheme, layout, height, width, tuple(batch), gated)

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy may land on another kind of device, which has another layout."""
        codes, scale = self.unpacked()
        # pickle cannot load a tensor of FP8.
        data = codes.detach().view(torch.uint8) if self.scheme else codes.detach()
        return _restore, (
            data,
            codes.dtype,
            None if scale is None else scale.detach(),
            self.scheme,
            self.width,
            self.gated,
        )

    def unpacked(self) -> Encoded:
        """A copy only if the stack is packed."""
        if self.layout is None:
            return Encoded(self.data, self.scale)
        return Encoded(*unpack(Packed(self.data, self.scale, self.layout)))


class Rows(NamedTuple):
    """A layer's part of a stack."""

    stack: Stack
    start: int
    stop: int
    layer: str  # For messages.

    @staticmethod
    def of(encoded: Encoded, scheme: str | None, width: int, layer: str, gated: bool = False) -> "Rows":
        """All of a new stack."""
        return Rows(Stack.of(encoded, scheme, width, gated), 0, encoded.codes.shape[-2], layer)

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.stack.batch, self.stop - self.start, self.stack.width

    @property
    def strides(self) -> tuple[int, ...]:
        *batch, height, width = self.shape
        return *[height * width] * len(batch), width, 1

    def _cut(self, whole: Encoded) -> Encoded:
        stack, start, stop, _ = self
        if stop - start == stack.height:
            return whole
        step = 1 if stack.scheme is None else max(SCHEMES[stack.scheme].weights.block_rows, 1)
        scale = None if whole.scale is None else whole.scale[start // step : stop // step]
        return Encoded(whole.codes[start:stop], scale)

    def read(self) -> Encoded:
        """A copy."""
        codes, scale = self._cut(self.stack.unpacked())
        return Encoded(codes.clone(), None if scale is None else scale.clone())

    def values(self, dtype: torch.dtype) -> Tensor:
        """The numbers that the rows stand for, in a new tensor."""
        stack, start, stop, _ = self
        if stack.layout is not None:
            values = real_values(stack.data, stack.scale, None, stack.layout, dtype, stack.gated)
            return values[..., start:stop, : stack.width].clone(memory_format=torch.contiguous_format)
        if stack.data.is_meta:
            return stack.data.new_empty(self.shape, dtype=dtype)
        return real_values(*self._cut(stack.unpacked()), None, None, dtype, stack.gated)

    def write(self, encoded: Encoded) -> None:
        """Keeps the tensors where they are, so that graphs which were captured see the new values."""
        stack = self.stack
        with torch.no_grad():
            whole = stack.unpacked()
            _copy(self._cut(whole), encoded)
            if stack.layout is not None:
                _copy((stack.data, stack.scale), pack(*whole, gated=stack.gated)[:2])
        _wait_for(stack.data)

    def added_to(self, residual: Tensor, x: Tensor, bias: Tensor | None) -> Tensor | None:
        """The residual plus the product, or None if the stack has other rows too."""
        stack, start, stop, _ = self
        if stop - start != stack.height:
            return None
        return multiply(x, stack.data, stack.scale, bias, stack.scheme, stack.layout, None, NO_NORM, residual)

    def multiply(self, x: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
        stack, start, stop, _ = self
        if stop - start == stack.height:
            return multiply(x, stack.data, stack.scale, bias, stack.scheme, stack.layout, activation)
        if stack.layout is None:
            codes, scale = self._cut(stack.unpacked())
            return multiply(x, codes, scale, bias, stack.scheme, None, activation)
        # Reading the other layers' rows too costs less than unpacking, and can be captured in a graph.
        bias = None if bias is None else torch.nn.functional.pad(bias, (start, stack.height - stop))
        sums = multiply(x, stack.data, stack.scale, bias, stack.scheme, stack.layout, None)
        return activate(sums[..., start:stop].contiguous(), activation)


def _restore(
    data: Tensor,
    dtype: torch.dtype,
    scale: Tensor | None,
    scheme: str | None,
    width: int,
    gated: bool = False,
) -> Stack:
    return Stack.of(Encoded(data.view(dtype), scale), scheme, width, gated)


def _constant(tensor: Tensor) -> Parameter:
    return Parameter(tensor.clone() if tensor.is_inference() else tensor, requires_grad=False)


def _copy(targets: Sequence[Tensor | None], sources: Sequence[Tensor | None]) -> None:
    for target, source in zip(targets, sources, strict=True):
        if target is not None and source is not None:
            target.copy_(source)


def _wait_for(tensor: Tensor) -> None:
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
