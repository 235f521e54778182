"""What the package's functions do when PyTorch has to see a call."""

from typing import Any

import torch
from torch import Tensor

from .._core import InputError
from .._libraries import is_transformed, needs_operator
from .._planning import Options
from .._products import multiply, quantize_and_multiply
from .._pytorch import DTYPES
from .._types import type_of
from . import _gradients as _gradients
from . import _transforms
from ._operators import linear, matmul, quantize, swiglu

_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _dtype_for(options: Options, out: Tensor | None) -> torch.dtype | None:
    if options.out_dtype is None:
        return None if out is None else out.dtype
    wanted = options.out_dtype
    return wanted if isinstance(wanted, torch.dtype) else DTYPES[type_of(wanted)]


def _autocast(tensors: tuple[Any, ...], options: Options) -> tuple[tuple[Any, ...], Options]:
    """Casts both factors, if they are plain numbers other than float64 and no result type is asked for."""
    a, b, *rest, out = tensors
    place = a.device.type
    if out is not None or options.out_dtype is not None or place not in ("cpu", "cuda"):
        return tensors, options
    are_plain = all(isinstance(each, Tensor) and each.dtype in _AUTOCAST_TYPES for each in (a, b))
    if not are_plain or not torch.is_autocast_enabled(place):
        return tensors, options
    dtype = torch.get_autocast_dtype(place)
    if b.dtype != dtype and options.constant_weights:
        options = options._replace(constant_weights=False)
    return (a.to(dtype), b.to(dtype), *rest, out), options


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise InputError(
            "out is given, but an argument requires a gradient; leave out away, or use torch.no_grad"
        )
    if out.device != result.device:
        raise InputError(f"out is on {out.device}, but the result is on {result.device}")
    if out.shape != result.shape or out.dtype != result.dtype:
        raise InputError(
            f"out is {out.dtype} {list(out.shape)}, but the result is {result.dtype} {list(result.shape)}"
        )
    return out.copy_(result)


def call_matmul(tensors: tuple[Any, ...], options: Options, alpha: float, beta: float) -> Tensor:
    tensors, options = _autocast(tensors, options)
    if not needs_operator(tensors):
        return multiply(tensors, options, alpha, beta)
    a, b, bias, c, *_, out = tensors
    if is_transformed(torch):
        dtype = _dtype_for(options, out)
        return _deliver(_transforms.product(a, b, bias, c, alpha, beta, options.activation, dtype), out)
    settings = (options.activation, _dtype_for(options, out), options.stream_k, options.batch_invariant)
    return _deliver(matmul(a, b, bias, c, float(alpha), float(beta), *settings), out)


def call_linear(tensors: tuple[Any, ...], options: Options, alpha: float, quantize_x: str | None) -> Tensor:
    tensors, options = _autocast(tensors, options)
    if not needs_operator(tensors):
        if quantize_x is not None:
            return quantize_and_multiply(tensors, options, alpha, quantize_x)
        return multiply(tensors, options, alpha)
    x, weight, bias, _, *scales, out = tensors
    if is_transformed(torch):
        _transforms.refuse_quantized(quantize_x is not None or any(each is not None for each in scales))
        return call_matmul((x, weight.t(), bias, None, out), options, alpha, 0.0)
    settings = (options.packing, quantize_x, options.activation, _dtype_for(options, out), float(alpha))
    modes = (options.stream_k, options.fast_accum, options.batch_invariant, options.constant_weights)
    return _deliver(linear(x, weight, bias, *scales, *settings, *modes), out)


def call_quantize(
    tensor: Tensor, scheme: str, weight: bool, global_scale: Tensor | None
) -> tuple[Tensor, Tensor]:
    data, scale, scalar = quantize(tensor.detach(), scheme, weight, global_scale is not None)
    if global_scale is not None:
        _deliver(scalar.reshape(global_scale.shape), global_scale)
    return data, scale


def call_swiglu(input: Tensor, out: Tensor | None) -> Tensor:
    return _deliver(_transforms.swiglu(input) if is_transformed(torch) else swiglu(input), out)
