"""What the package's functions do when PyTorch has to see a call."""

import torch
from torch import Tensor

from .._core import InputError
from .._launch.planning import Options
from .._launch.products import multiply
from .._launch.pytorch import DTYPES
from .._launch.types import Tensors, type_of
from .._watching import is_transformed, needs_operator
from . import definitions, transforms

_SCALES = ("x_scale", "w_scale", "x_global_scale", "w_global_scale")
_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _dtype_for(options: Options, out: Tensor | None) -> torch.dtype | None:
    if options.out_dtype is None:
        return None if out is None else out.dtype
    wanted = options.out_dtype
    return wanted if isinstance(wanted, torch.dtype) else DTYPES[type_of(wanted)]


def _autocast(tensors: Tensors, options: Options) -> tuple[Tensors, Options]:
    """Casts both factors, if they are plain numbers other than float64 and no result type is asked for."""
    a, b = tensors["x"], tensors["weight"]
    place = a.device.type
    if "out" in tensors or options.out_dtype is not None or place not in ("cpu", "cuda"):
        return tensors, options
    are_plain = all(isinstance(each, Tensor) and each.dtype in _AUTOCAST_TYPES for each in (a, b))
    if not are_plain or not torch.is_autocast_enabled(place):
        return tensors, options
    dtype = torch.get_autocast_dtype(place)
    if b.dtype != dtype and options.constant_weights:
        options = options._replace(constant_weights=False)
    return {**tensors, "x": a.to(dtype), "weight": b.to(dtype)}, options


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


def product(tensors: Tensors, options: Options, alpha: float, beta: float) -> Tensor:
    tensors, options = _autocast(tensors, options)
    x, weight, out = tensors["x"], tensors["weight"], tensors.get("out")
    if not needs_operator(x, tensors.values()):
        return multiply(tensors, options, alpha, beta)
    bias, c = tensors.get("bias"), tensors.get("c")
    alpha, beta, activation, dtype = float(alpha), float(beta), options.activation, _dtype_for(options, out)
    if is_transformed(torch):
        transforms.refuse_quantized(
            options.quantize_x is not None or any(name in tensors for name in _SCALES)
        )
        result = transforms.product(
            x, weight if options.is_matmul else weight.t(), bias, c, alpha, beta, activation, dtype
        )
    elif options.is_matmul:
        result = definitions.matmul(
            x,
            weight,
            bias,
            c,
            alpha,
            beta,
            activation,
            dtype,
            stream_k=options.stream_k,
            batch_invariant=options.batch_invariant,
        )
    else:
        result = definitions.linear(
            **{name: tensor for name, tensor in tensors.items() if name != "out"},
            packing=options.packing,
            quantize_x=options.quantize_x,
            activation=activation,
            out_dtype=dtype,
            alpha=alpha,
            stream_k=options.stream_k,
            fast_accum=options.fast_accum,
            batch_invariant=options.batch_invariant,
            constant_weights=options.constant_weights,
        )
    return _deliver(result, out)


def quantize(tensor: Tensor, scheme: str, weight: bool, global_scale: Tensor | None) -> tuple[Tensor, Tensor]:
    data, scale, scalar = definitions.quantize(tensor.detach(), scheme, weight, global_scale is not None)
    if global_scale is not None:
        _deliver(scalar.reshape(global_scale.shape), global_scale)
    return data, scale


def swiglu(input: Tensor, out: Tensor | None) -> Tensor:
    return _deliver((transforms if is_transformed(torch) else definitions).swiglu(input), out)
