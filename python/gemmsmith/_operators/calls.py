"""What the package's functions do when PyTorch has to see a call."""

import torch
from torch import Tensor

from .._core import InputError
from .._launch.dense import Options
from .._launch.groups import ExpertOptions, GroupOptions
from .._launch.norm import NormOptions, result_layouts
from .._launch.planning import AnyOptions
from .._launch.products import multiply
from .._launch.pytorch import DTYPES
from .._launch.quantization import Int4Options
from .._launch.types import Tensors, type_of
from .._watching import is_transformed, needs_operator
from . import definitions, groups, transforms

_SCALES = ("x_scale", "w_scale", "x_global_scale", "w_global_scale")
_AUTOCAST_TYPES = (torch.float32, torch.float16, torch.bfloat16)


def _dtype_for(options: AnyOptions, out: Tensor | None) -> torch.dtype | None:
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


def _is_differentiated(tensors: Tensors) -> bool:
    return is_transformed(torch) or (
        torch.is_grad_enabled() and any(each.requires_grad for each in tensors.values())
    )


def _normalized(x: Tensor, gain: Tensor, eps: float, offset: float) -> Tensor:
    if gain.shape != x.shape[-1:]:
        raise InputError(f"the norm's gain has shape {list(gain.shape)}, but must be {list(x.shape[-1:])}")
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps) * (gain.float() + offset)).to(
        x.dtype
    )


def _plus(x: Tensor, residual: Tensor) -> Tensor:
    if residual.shape != x.shape:
        raise InputError(f"residual has shape {list(residual.shape)}, but must be {list(x.shape)}")
    return (x + residual).to(x.dtype)


def _product_in_steps(tensors: Tensors, options: Options, alpha: float) -> Tensor:
    """PyTorch's own operators take the norm and the residual, and so give their gradients."""
    inputs = {name: tensor for name, tensor in tensors.items() if name not in ("norm", "residual", "out")}
    if "norm" in tensors:
        inputs["x"] = _normalized(tensors["x"], tensors["norm"], options.norm_eps, options.norm_offset)
    out = tensors.get("out")
    result = product(inputs, options._replace(out_dtype=_dtype_for(options, out)), alpha, 0.0)
    return _deliver(_plus(result, tensors["residual"]) if "residual" in tensors else result, out)


def product(tensors: Tensors, options: Options, alpha: float, beta: float) -> Tensor:
    if ("norm" in tensors or "residual" in tensors) and _is_differentiated(tensors):
        return _product_in_steps(tensors, options, alpha)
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
            norm_eps=float(options.norm_eps),
            norm_offset=float(options.norm_offset),
            group_size=options.group_size,
        )
    return _deliver(result, out)


def experts(tensors: Tensors, options: ExpertOptions) -> Tensor:
    groups.refuse_transforms(is_transformed(torch))
    out = tensors.get("out")
    result = groups.experts(
        **{name: tensor for name, tensor in tensors.items() if name != "out"},
        activation=options.activation,
        out_dtype=_dtype_for(options, out),
        batch_invariant=options.batch_invariant,
        fast_accum=options.fast_accum,
        constant_weights=options.constant_weights,
        quantize_x=options.quantize_x,
        w1_packing=options.w1_packing,
        w2_packing=options.w2_packing,
        interleaved=options.interleaved,
        weight_on_input=options.weight_on_input,
        gate_slope=float(options.gate_slope),
        gate_limit=None if options.gate_limit is None else float(options.gate_limit),
        up_offset=float(options.up_offset),
        group_size=options.group_size,
    )
    return _deliver(result, out)


def grouped_linear(tensors: Tensors, options: GroupOptions, alpha: float) -> Tensor:
    groups.refuse_transforms(is_transformed(torch))
    out = tensors.get("out")
    result = groups.grouped_linear(
        **{name: tensor for name, tensor in tensors.items() if name != "out"},
        other_rows=out,
        packing=options.packing,
        activation=options.activation,
        out_dtype=_dtype_for(options, out),
        alpha=float(alpha),
        batch_invariant=options.batch_invariant,
        fast_accum=options.fast_accum,
        constant_weights=options.constant_weights,
        quantize_x=options.quantize_x,
        group_size=options.group_size,
    )
    return _deliver(result, out)


def quantize(
    tensor: Tensor,
    scheme: str,
    weight: bool,
    global_scale: Tensor | None,
    static_scale: Tensor | None,
    gated: bool | None,
    int4: Int4Options,
) -> tuple[Tensor, ...]:
    given = None if static_scale is None else static_scale.detach()
    data, scale, third = definitions.quantize(
        tensor.detach(), scheme, weight, global_scale is not None, given, gated, *int4
    )
    if global_scale is not None:
        _deliver(third.reshape(global_scale.shape), global_scale)
    return (data, scale, third) if int4.zero_points else (data, scale)


def rms_norm(tensors: Tensors, options: NormOptions) -> Tensors:
    x, gain, residual = tensors["x"], tensors["gain"], tensors.get("residual")
    global_scale, static_scale = tensors.get("global_scale"), tensors.get("static_scale")
    if _is_differentiated(tensors):
        made = {"sum": x if residual is None else _plus(x, residual)}
        made["data"] = _normalized(made["sum"], gain, options.eps, options.offset)
        if options.quantize is not None:
            made["data"], made["scales"] = quantize(
                made["data"], options.quantize, False, global_scale, static_scale, None, Int4Options()
            )
        return made
    results = definitions.rms_norm(
        x,
        gain,
        residual,
        static_scale,
        eps=float(options.eps),
        offset=float(options.offset),
        quantize=options.quantize,
        with_global_scale=global_scale is not None,
    )
    if global_scale is not None:
        _deliver(results[-1].reshape(global_scale.shape), global_scale)
    names = [*result_layouts(tuple(x.shape), type_of(x.dtype), options.quantize, static_scale is not None)]
    return dict(zip(names if residual is None else [*names, "sum"], results, strict=False))


def swiglu(input: Tensor, out: Tensor | None) -> Tensor:
    return _deliver((transforms if is_transformed(torch) else definitions).swiglu(input), out)
