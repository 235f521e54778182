"""What the package's functions do when PyTorch has to see a call."""

from typing import Any

import torch
from torch import Tensor

from .._core import InputError
from .._planning import Options
from .._pytorch import DTYPES
from .._types import type_of
from . import _gradients as _gradients
from ._operators import linear, matmul, quantize, swiglu


def _dtype_for(options: Options, out: Tensor | None) -> torch.dtype | None:
    if options.out_dtype is None:
        return None if out is None else out.dtype
    wanted = options.out_dtype
    return wanted if isinstance(wanted, torch.dtype) else DTYPES[type_of(wanted)]


def _deliver(result: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    if torch.is_grad_enabled() and (result.requires_grad or out.requires_grad):
        raise InputError(
            "out is given, but an argument requires a gradient; leave out away, or use torch.no_grad"
        )
    if out.shape != result.shape or out.dtype != result.dtype:
        raise InputError(
            f"out is {out.dtype} {list(out.shape)}, but the result is {result.dtype} {list(result.shape)}"
        )
    return out.copy_(result)


def call_matmul(tensors: tuple[Any, ...], options: Options, alpha: float, beta: float) -> Tensor:
    a, b, bias, c, *_, out = tensors
    settings = (options.activation, _dtype_for(options, out), options.stream_k, options.batch_invariant)
    return _deliver(matmul(a, b, bias, c, float(alpha), float(beta), *settings), out)


def call_linear(tensors: tuple[Any, ...], options: Options, alpha: float, quantize_x: str | None) -> Tensor:
    x, weight, bias, _, *scales, out = tensors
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
    return _deliver(swiglu(input), out)
