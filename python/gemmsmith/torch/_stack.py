"""The codes and scales, or the packed values, of one layer, of several that are joined, or of experts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from .._core import InputError
from .._functions import linear, rms_norm
from .._launch.schemes import SCHEMES
from .._operators.activations import activate
from .._operators.definitions import real_values
from .._packing import Packed, pack, unpack_all
from ._encoding import Encoded, by_input, concatenated


class Norm(NamedTuple):
    """The RMSNorm that a product applies to its input, if there is a gain."""

    gain: Tensor | None = None
    eps: float = 1e-6


NO_NORM = Norm()


def quantizes_tokens(scheme: str | None) -> bool:
    return scheme is not None and SCHEMES[scheme].tokens is not None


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
    token_scheme = scheme if quantizes_tokens(scheme) else None
    if dtype == torch.float32 and scheme is not None and token_scheme is None:
        # Rounding before the norm would add a rounding.
        normalized: Any = x if gain is None else rms_norm(x, gain, eps=eps)
        x, gain = normalized.bfloat16(), None
    # Every back end lays gated weights out like any others, so one packing serves both products.
    packed = Packed(data, scale, layout + " gated" if activation == "swiglu" else layout)
    return linear(
        x,
        packed,
        bias,
        activation=activation,
        out_dtype=dtype,
        quantize_x=token_scheme,
        norm=gain,
        norm_eps=eps,
        residual=residual,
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
    """That of `Packed`. 8-bit codes beside quantised tokens gain nothing from packing, and stay in rows."""
    height: int
    width: int
    batch: tuple[int, ...] = ()
    """The number of experts, if it holds any."""
    gated: bool = False
    """Whether each expert's rows are the gate's and then the up projection's."""
    order: Tensor | None = None
    """That of `Encoded`."""

    @staticmethod
    def of(encoded: Encoded, scheme: str | None, width: int, gated: bool = False) -> "Stack":
        """Takes the tensors over."""
        data, scale, global_scale, zero, order = encoded
        layout = None
        with torch.inference_mode(False):
            if (scheme == "w4a8" or not quantizes_tokens(scheme)) and data.device.type in ("cpu", "cuda"):
                data, scale, layout = _packed(encoded, gated)
            elif global_scale is not None or zero is not None:
                raise InputError(f"{scheme} with zero points or a global scale cannot be on {data.device}")
            data, scale, _, _, order = Encoded(data, scale, order=order).map(_constant)
        _wait_for(data)
        *batch, height, _ = encoded.codes.shape
        return Stack(data, scale, scheme, layout, height, width, tuple(batch), gated, order)

    def __reduce__(self) -> tuple[Any, ...]:
        """The copy may land on another kind of device, which has another layout."""
        # pickle cannot load a tensor of FP8.
        whole = self.unpacked()
        codes, scale, *rest = whole.map(
            lambda each: each.detach().view(torch.uint8) if each.itemsize == 1 else each.detach()
        )
        scale_dtype = None if whole.scale is None else whole.scale.dtype
        return _restore, (
            codes,
            whole.codes.dtype,
            scale,
            self.scheme,
            self.width,
            self.gated,
            scale_dtype,
            *rest,
        )

    def unpacked(self) -> Encoded:
        """A copy only if the stack is packed."""
        if self.layout is None:
            return Encoded(self.data, self.scale)
        return Encoded(*unpack_all(Packed(self.data, self.scale, self.layout)), self.order)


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
        return whole if stop - start == stack.height else whole.cut(start, stop)

    def read(self) -> Encoded:
        """A copy."""
        return self._cut(self.stack.unpacked()).map(Tensor.clone)

    def values(self, dtype: torch.dtype) -> Tensor:
        """The numbers that the rows stand for, in a new tensor."""
        stack, start, stop, _ = self
        if stack.layout is not None:
            # The two digits of a weight are added before it is rounded.
            exact = dtype if stack.order is None else torch.float32
            values = real_values(stack.data, stack.scale, None, stack.layout, exact, stack.gated)
            own = by_input(values[..., start:stop, :], stack.order, stack.width)
            return own.to(dtype, memory_format=torch.contiguous_format, copy=True)
        if stack.data.is_meta:
            return stack.data.new_empty(self.shape, dtype=dtype)
        return real_values(*self._cut(stack.unpacked())[:2], None, None, dtype, stack.gated)

    def write(self, encoded: Encoded) -> None:
        """Keeps the tensors where they are, so that graphs which were captured see the new values."""
        stack = self.stack
        with torch.no_grad():
            whole = stack.unpacked()
            if whole.global_scale is not None and self.stop - self.start != stack.height:
                whole = self._between_the_others(whole, encoded.map(lambda each: each.to(stack.data.device)))
            else:
                _copy(self._cut(whole), encoded)
            if stack.layout is not None:
                _copy((stack.data, stack.scale), _packed(whole, stack.gated)[:2])
        _wait_for(stack.data)

    def _between_the_others(self, whole: Encoded, own: Encoded) -> Encoded:
        joined = concatenated([whole.cut(0, self.start), own, whole.cut(self.stop, self.stack.height)])
        if joined is None:
            raise InputError(
                f"{self.layer} shares its global scale with the layers that it is joined to, and the new "
                "weights need another; load them before optimize, or with from_pretrained"
            )
        return joined

    def added_to(self, residual: Tensor, x: Tensor, bias: Tensor | None) -> Tensor | None:
        """The residual plus the product, or None if the stack has other rows too."""
        stack, start, stop, _ = self
        if stop - start != stack.height:
            return None
        x = x if stack.order is None else x.index_select(-1, stack.order)
        return multiply(x, stack.data, stack.scale, bias, stack.scheme, stack.layout, None, NO_NORM, residual)

    def multiply(self, x: Tensor, bias: Tensor | None, activation: str | None) -> Tensor:
        stack, start, stop, _ = self
        if stop - start == stack.height:
            x = x if stack.order is None else x.index_select(-1, stack.order)
            return multiply(x, stack.data, stack.scale, bias, stack.scheme, stack.layout, activation)
        if stack.layout is None:
            codes, scale, *_ = self._cut(stack.unpacked())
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
    scale_dtype: torch.dtype | None = None,
    *rest: Tensor | None,
) -> Stack:
    scale = scale if scale is None or scale_dtype is None else scale.view(scale_dtype)
    return Stack.of(Encoded(data.view(dtype), scale, *rest), scheme, width, gated)


def _packed(encoded: Encoded, gated: bool) -> Packed:
    codes, scale, global_scale, zero, _ = encoded
    return pack(codes, scale, gated=gated, w_zero=zero, w_global_scale=global_scale)


def _constant(tensor: Tensor) -> Parameter:
    return Parameter(tensor.clone() if tensor.is_inference() else tensor, requires_grad=False)


def _copy(targets: Sequence[Tensor | None], sources: Sequence[Tensor | None]) -> None:
    for target, source in zip(targets, sources, strict=True):
        if target is not None and source is not None:
            target.copy_(source)


def _wait_for(tensor: Tensor) -> None:
    if tensor.is_cuda:
        torch.cuda.current_stream(tensor.device).synchronize()
