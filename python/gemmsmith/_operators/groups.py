"""The operators `torch.ops.gemmsmith.experts` and `grouped_linear`. They have no gradients."""

from typing import Any, NoReturn

import torch
from torch import Tensor

from .._core import Unsupported
from .._launch.groups import ExpertOptions, GroupOptions
from .._launch.packing import Packing
from .._launch.products import multiply
from .._launch.types import FOUR_BIT, type_of
from .definitions import check_devices, given, new_result

_NO_GRADIENTS = "gemmsmith's experts and grouped_linear are for inference, and have no gradients"


def refuse_transforms(is_transformed: bool) -> None:
    if is_transformed:
        raise Unsupported(f"{_NO_GRADIENTS}, in forward mode or under torch.func either")


@torch.library.custom_op("gemmsmith::experts", mutates_args=())
def experts(
    x: Tensor,
    w1: Tensor,
    w2: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    out_dtype: torch.dtype | None = None,
    x_scale: Tensor | None = None,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    hidden_scale: Tensor | None = None,
    w1_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    expert_map: Tensor | None = None,
    activation: str = "swiglu",
    batch_invariant: bool = False,
    fast_accum: bool = False,
    constant_weights: bool = False,
    quantize_x: str | None = None,
    w1_packing: str | None = None,
    w2_packing: str | None = None,
    interleaved: bool = False,
    weight_on_input: bool = False,
    gate_slope: float = 1.0,
    gate_limit: float | None = None,
    up_offset: float = 0.0,
    w1_zero: Tensor | None = None,
    w2_zero: Tensor | None = None,
    w1_global_scale: Tensor | None = None,
    w2_global_scale: Tensor | None = None,
    group_size: int | None = None,
) -> Tensor:
    refuse_transforms(torch.autograd.forward_ad._current_level >= 0)
    tensors = given(
        x=x,
        w1=w1,
        w2=w2,
        topk_ids=topk_ids,
        topk_weights=topk_weights,
        x_scale=x_scale,
        w1_scale=w1_scale,
        w2_scale=w2_scale,
        hidden_scale=hidden_scale,
        w1_bias=w1_bias,
        w2_bias=w2_bias,
        expert_map=expert_map,
        w1_zero=w1_zero,
        w2_zero=w2_zero,
        w1_global_scale=w1_global_scale,
        w2_global_scale=w2_global_scale,
    )
    options = ExpertOptions(
        activation,
        out_dtype,
        batch_invariant,
        fast_accum,
        constant_weights,
        quantize_x,
        w1_packing,
        w2_packing,
        interleaved,
        weight_on_input,
        gate_slope,
        gate_limit,
        up_offset,
        group_size,
    )
    return multiply(tensors, options, 1.0, 0.0)


@torch.library.custom_op("gemmsmith::grouped_linear", mutates_args=())
def grouped_linear(
    x: Tensor,
    weight: Tensor,
    packing: str | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    offsets: Tensor | None = None,
    row_ids: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    other_rows: Tensor | None = None,
    alpha: float = 1.0,
    batch_invariant: bool = False,
    fast_accum: bool = False,
    constant_weights: bool = False,
    quantize_x: str | None = None,
    w_zero: Tensor | None = None,
    w_global_scale: Tensor | None = None,
    group_size: int | None = None,
) -> Tensor:
    """`other_rows` has the result's shape, and gives it the rows that are in no group."""
    refuse_transforms(torch.autograd.forward_ad._current_level >= 0)
    tensors = given(
        x=x,
        weight=weight,
        offsets=offsets,
        row_ids=row_ids,
        counts=counts,
        bias=bias,
        x_scale=x_scale,
        w_scale=w_scale,
        w_zero=w_zero,
        w_global_scale=w_global_scale,
        out=None if other_rows is None else other_rows.clone(memory_format=torch.contiguous_format),
    )
    options = GroupOptions(
        activation, out_dtype, batch_invariant, fast_accum, constant_weights, quantize_x, packing, group_size
    )
    return multiply(tensors, options, alpha, 0.0)


@experts.register_fake
def _(
    x: Tensor,
    w1: Tensor,
    w2: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    out_dtype: torch.dtype | None = None,
    *rest: object,
) -> Tensor:
    check_devices(x, w1, w2, topk_ids, topk_weights, *(each for each in rest if isinstance(each, Tensor)))
    width = x.shape[-1] * (2 if type_of(x.dtype) in FOUR_BIT else 1)
    return new_result(x, [*x.shape[:-1], width], True, None, out_dtype)


@grouped_linear.register_fake
def _(
    x: Tensor,
    weight: Tensor,
    packing: str | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    offsets: Tensor | None = None,
    row_ids: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    other_rows: Tensor | None = None,
    *_: object,
) -> Tensor:
    check_devices(x, weight, offsets, row_ids, counts, bias, x_scale, w_scale, other_rows)
    n = (weight.shape if packing is None else Packing.parse(packing).shape)[-2]
    scaled = x_scale is not None or w_scale is not None
    if out_dtype is None and other_rows is not None:
        out_dtype = other_rows.dtype
    return new_result(x, [*x.shape[:-1], n], scaled, activation, out_dtype)


def _refuse_backward(ctx: Any, gradient: Tensor) -> NoReturn:  # noqa: ANN401
    raise Unsupported(f"{_NO_GRADIENTS}; call them under torch.no_grad()")


experts.register_autograd(_refuse_backward)
grouped_linear.register_autograd(_refuse_backward)
