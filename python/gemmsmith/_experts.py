"""Mixtures of experts: the whole layer, and one product over groups of rows."""

from ._core import InputError
from ._launch.groups import ExpertOptions, GroupOptions
from ._launch.products import multiply
from ._launch.types import DType, Tensor
from ._packing import Packed
from ._watching import needs_operator


def _opened(packed: Packed, name: str, scale: Tensor | None) -> tuple[Tensor, Tensor | None, str]:
    if scale is not None and packed.scale is not None:
        raise InputError(f"{name} is given, but the packed weights have scales of their own")
    return packed.data, packed.scale if scale is None else scale, packed.layout


def experts(
    x: Tensor,
    w1: Tensor | Packed,
    w2: Tensor | Packed,
    topk_ids: Tensor,
    topk_weights: Tensor,
    *,
    x_scale: Tensor | None = None,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    w1_zero: Tensor | None = None,
    w2_zero: Tensor | None = None,
    w1_global_scale: Tensor | None = None,
    w2_global_scale: Tensor | None = None,
    group_size: int | None = None,
    hidden_scale: Tensor | None = None,
    w1_bias: Tensor | None = None,
    w2_bias: Tensor | None = None,
    activation: str = "swiglu",
    interleaved: bool = False,
    gate_slope: float = 1.0,
    gate_limit: float | None = None,
    up_offset: float = 0.0,
    expert_map: Tensor | None = None,
    weight_on_input: bool = False,
    quantize_x: str | None = None,
    out: Tensor | None = None,
    out_dtype: DType | None = None,
    fast_accum: bool = False,
    batch_invariant: bool = False,
    constant_weights: bool = False,
) -> Tensor:
    """The sum, over a token's experts e and their weights r, of r * (act(x @ w1[e].T) @ w2[e].T).

    `x` is [T, H], `w1` is [E, 2I, H] with the gate's rows first (or [E, I, H] without a gate), `w2` is
    [E, H, I], and the ids and weights are [T, top]. An id that names no expert adds nothing.
    """
    w1_packing = w2_packing = None
    if type(w1) is Packed and type(w2) is Packed and w1_scale is None and w2_scale is None:
        constant_weights = constant_weights or w1.scale is not None
    if type(w1) is Packed:
        w1, w1_scale, w1_packing = _opened(w1, "w1_scale", w1_scale)
    if type(w2) is Packed:
        w2, w2_scale, w2_packing = _opened(w2, "w2_scale", w2_scale)
    tensors = {"x": x, "w1": w1, "w2": w2, "topk_ids": topk_ids, "topk_weights": topk_weights}
    for name, tensor in (
        ("x_scale", x_scale),
        ("w1_scale", w1_scale),
        ("w2_scale", w2_scale),
        ("w1_zero", w1_zero),
        ("w2_zero", w2_zero),
        ("w1_global_scale", w1_global_scale),
        ("w2_global_scale", w2_global_scale),
        ("hidden_scale", hidden_scale),
        ("w1_bias", w1_bias),
        ("w2_bias", w2_bias),
        ("expert_map", expert_map),
        ("out", out),
    ):
        if tensor is not None:
            tensors[name] = tensor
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
    if needs_operator(x, tensors.values()):
        from ._operators import calls

        return calls.experts(tensors, options)
    return multiply(tensors, options, 1.0, 0.0)


def grouped_linear(
    x: Tensor,
    weight: Tensor | Packed,
    offsets: Tensor | None = None,
    *,
    row_ids: Tensor | None = None,
    counts: Tensor | None = None,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    w_zero: Tensor | None = None,
    w_global_scale: Tensor | None = None,
    group_size: int | None = None,
    activation: str | None = None,
    quantize_x: str | None = None,
    alpha: float = 1.0,
    out: Tensor | None = None,
    out_dtype: DType | None = None,
    fast_accum: bool = False,
    batch_invariant: bool = False,
    constant_weights: bool = False,
) -> Tensor:
    """`linear` with weights [E, N, K], each for one group of the rows of `x`.

    One tensor of int32 names the groups: `offsets` [E] has each group's end row, `row_ids` [M] each row's
    group, and `counts` [E] the rows in use of an `x` of shape [E, M, K]. `out` keeps its rows that are in no
    group. In a new result they are zero, except past the last of the `offsets`, where they are not written.
    """
    packing = None
    if type(weight) is Packed:
        constant_weights = constant_weights or weight.scale is not None
        weight, w_scale, packing = _opened(weight, "w_scale", w_scale)
    tensors = {"x": x, "weight": weight}
    for name, tensor in (
        ("offsets", offsets),
        ("row_ids", row_ids),
        ("counts", counts),
        ("bias", bias),
        ("x_scale", x_scale),
        ("w_scale", w_scale),
        ("w_zero", w_zero),
        ("w_global_scale", w_global_scale),
        ("out", out),
    ):
        if tensor is not None:
            tensors[name] = tensor
    options = GroupOptions(
        activation, out_dtype, batch_invariant, fast_accum, constant_weights, quantize_x, packing, group_size
    )
    if needs_operator(x, tensors.values()):
        from ._operators import calls

        return calls.grouped_linear(tensors, options, alpha)
    return multiply(tensors, options, alpha, 0.0)
