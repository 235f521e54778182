"""The operators' gradients. The sums before an activation are computed again, and not kept."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .definitions import linear, matmul, real_values, swiglu

Gradients = tuple[Tensor | None, ...]


def through_activation(activation: str, sums: Tensor, gradient: Tensor) -> Tensor:
    """The gradient of the sums, from that of their activation."""
    gradient = gradient.to(sums.dtype)
    match activation.lower():
        case "relu" | "clamp":
            return gradient * (sums > 0)
        case "sigmoid":
            return gradient * sums.sigmoid() * (1 - sums.sigmoid())
        case "gelu":
            return torch.ops.aten.gelu_backward(gradient, sums, approximate="tanh")
        case "swish" | "silu":
            return gradient * sums.sigmoid() * (1 + sums * (1 - sums.sigmoid()))
        case "swiglu":
            gate, up = sums.chunk(2, dim=-1)
            of_gate = through_activation("swish", gate, gradient * up)
            return torch.cat((of_gate, gradient * gate * gate.sigmoid()), dim=-1)
    return gradient


def _keep_inputs(tensors: int) -> Callable[..., None]:
    def keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        ctx.save_for_backward(*inputs[:tensors])
        ctx.settings = inputs[tensors:]

    return keep


def _wants(ctx: Any, index: int) -> bool:
    """PyTorch leaves out the last arguments of a call if they have their defaults."""
    return bool(any(ctx.needs_input_grad[index : index + 1]))


def _input_gradients(ctx: Any, a: Tensor, b: Tensor, sums: Tensor, alpha: float) -> Gradients:
    """Those of a @ b * alpha, from the gradient of its sums."""
    left = a.unsqueeze(0) if a.dim() == 1 else a
    right = b.unsqueeze(1) if b.dim() == 1 else b
    sums = sums.unsqueeze(-1) if b.dim() == 1 else sums
    sums = sums.unsqueeze(-2) if a.dim() == 1 else sums
    if right.dim() == 2:
        left, sums = left.flatten(0, -2), sums.flatten(0, -2)
    of_a = of_b = None
    if _wants(ctx, 0):
        of_a = matmul(sums.to(b.dtype), right.mT, alpha=alpha, out_dtype=a.dtype)
        of_a = of_a.sum_to_size(left.shape).reshape(a.shape)
    if _wants(ctx, 1):
        of_b = matmul(left.mT, sums.to(a.dtype), alpha=alpha, out_dtype=b.dtype)
        of_b = of_b.sum_to_size(right.shape).reshape(b.shape)
    return of_a, of_b


def _refuse_quantized(ctx: Any, tensors: tuple[Tensor | None, ...], scales_from: int) -> None:
    for index, tensor in enumerate(tensors):
        if tensor is not None and _wants(ctx, index) and (tensor.itemsize == 1 or index >= scales_from):
            raise NotImplementedError("gemmsmith has no gradient for quantised inputs or their scales")


def _sum_type(tensor: Tensor) -> torch.dtype:
    return torch.float64 if tensor.dtype == torch.float64 else torch.float32


def _matmul_backward(ctx: Any, gradient: Tensor) -> Gradients:
    a, b, bias, c = ctx.saved_tensors
    alpha, beta, activation = ctx.settings[:3]
    _refuse_quantized(ctx, ctx.saved_tensors, 4)
    if activation is not None:
        gradient = through_activation(
            activation, matmul(a, b, bias, c, alpha, beta, None, _sum_type(a)), gradient
        )
    of_bias = gradient.sum_to_size(bias.shape[-1:]).reshape(bias.shape) if _wants(ctx, 2) else None
    of_c = (gradient * beta).sum_to_size(c.shape) if _wants(ctx, 3) else None
    return *_input_gradients(ctx, a, b, gradient, alpha), of_bias, of_c, *[None] * 6


def _linear_backward(ctx: Any, gradient: Tensor) -> Gradients:
    """The quantisation of x counts as the identity."""
    x, weight, bias, x_scale, w_scale, x_global_scale, w_global_scale = ctx.saved_tensors
    packing, _, activation, _, alpha = ctx.settings[:5]
    _refuse_quantized(ctx, ctx.saved_tensors, 3)
    *others, w_zero, _ = ctx.settings
    if any(isinstance(setting, Tensor) for setting in others):
        raise NotImplementedError(
            "torch.ops.gemmsmith.linear has no gradient through a norm or a residual; gemmsmith.linear has"
        )
    if x.itemsize == 1:
        x = real_values(x.detach(), x_scale, x_global_scale, None, torch.float32)
    if weight.itemsize == 1:
        weight = real_values(weight.detach(), w_scale, w_global_scale, packing, x.dtype, False, w_zero)
        weight = weight[:, : x.shape[-1]]
    if activation is not None:
        gradient = through_activation(
            activation, linear(x, weight, bias, out_dtype=_sum_type(x), alpha=alpha), gradient
        )
    of_x = of_weight = None
    if _wants(ctx, 0):
        of_x = matmul(gradient.to(weight.dtype), weight, alpha=alpha, out_dtype=x.dtype)
    rows = gradient.unsqueeze(0).flatten(0, -2)
    if _wants(ctx, 1):
        of_weight = matmul(
            rows.to(x.dtype).mT, x.unsqueeze(0).flatten(0, -2), alpha=alpha, out_dtype=weight.dtype
        )
    of_bias = rows.sum(0).reshape(bias.shape) if _wants(ctx, 2) else None
    return of_x, of_weight, of_bias, *[None] * 19


def _swiglu_backward(ctx: Any, gradient: Tensor) -> Tensor:
    return through_activation("swiglu", ctx.saved_tensors[0].float(), gradient)


matmul.register_autograd(_matmul_backward, setup_context=_keep_inputs(4))
linear.register_autograd(_linear_backward, setup_context=_keep_inputs(7))
swiglu.register_autograd(_swiglu_backward, setup_context=_keep_inputs(1))
