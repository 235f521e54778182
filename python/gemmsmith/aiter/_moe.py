"""aiter's `fused_moe`, and the enumerations that it takes."""

from enum import Enum
from math import prod
from typing import Any

from .._core import InputError, Unsupported
from .._experts import experts
from .._launch.packing import Packing
from .._launch.types import FOUR_BIT, DType, Tensor, type_of
from .._packing import Packed
from .._watching import is_torch
from ._layouts import unshuffle_scale, unshuffle_weight
from ._types import as_float32

_MX_BLOCK_BYTES = 16
_BLOCK = 128


class ActivationType(Enum):
    No = -1
    Silu = 0
    Gelu = 1
    Swiglu = 2
    Situv2 = 3


class QuantType(Enum):
    No = 0
    per_Tensor = 1
    per_Token = 2
    per_1x32 = 3
    per_1x128 = 4
    per_128x128 = 5
    per_256x128 = 6
    per_1024x128 = 7


# By the type of the weights. With 4-bit ones the tokens stay as they are.
_SCHEMES = {
    ("e4m3", QuantType.per_Tensor): "fp8_tensor",
    ("e4m3", QuantType.per_Token): "fp8_rowwise",
    ("e4m3", QuantType.per_1x128): "fp8_block",
    ("e4m3", QuantType.per_128x128): "fp8_block",
    ("i8", QuantType.per_Token): "int8",
    **{(type, QuantType.per_1x32): None for type in FOUR_BIT},
    **{(type, QuantType.No): None for type in ("bf16", "f16", "f32")},
}


def _form(activation: ActivationType, has_gate: bool, limit: float | None) -> dict[str, Any]:
    """aiter's `Swiglu` is gpt-oss's formula, and its GELU the exact one."""
    if activation is ActivationType.Swiglu and has_gate:
        return {"gate_slope": 1.702, "gate_limit": 7.0 if limit is None else limit, "up_offset": 1.0}
    if activation is ActivationType.Silu:
        return {"gate_limit": limit or None} if has_gate else {"activation": "swish"}
    if activation is ActivationType.Gelu and not (limit and has_gate):
        return {"activation": "geglu_erf" if has_gate else "gelu_erf"}
    detail = " without a gate" if not has_gate else f" with swiglu_limit={limit}" if limit else ""
    raise Unsupported(f"fused_moe does not take activation={activation.name}{detail}")


def _plain(weight: Tensor | Packed, scale: Tensor | None, quant_type: QuantType) -> tuple[Any, Tensor | None]:
    """The weights and scales in order, and in the shapes that `experts` takes."""
    if isinstance(weight, Packed):
        return weight, scale
    if getattr(weight, "is_shuffled", False):
        weight = unshuffle_weight(weight)
    if scale is None:
        return weight, None
    count, n, k = weight.shape
    if quant_type is QuantType.per_1x32:
        blocks = -(-k // _MX_BLOCK_BYTES)
        return weight, unshuffle_scale(scale, count * n, blocks).reshape(count, n, blocks)
    # aiter reads scales as they lie, whatever their shape.
    shape = (count, -(-n // _BLOCK), -(-k // _BLOCK)) if "128" in quant_type.name else (count, n, 1)
    return weight, as_float32(scale.reshape(shape) if prod(scale.shape) == prod(shape) else scale)


def _map_of(mask: Tensor) -> Tensor:
    """Local experts are numbered in order."""
    is_local = mask != 0
    numbers = is_local.cumsum(0) * is_local - 1
    return numbers.int() if is_torch(mask) else numbers.astype("int32")


def fused_moe(
    hidden_states: Tensor,
    w1: Tensor | Packed,
    w2: Tensor | Packed,
    topk_weight: Tensor,
    topk_ids: Tensor,
    expert_mask: Tensor | None = None,
    activation: Enum | int = ActivationType.Silu,
    quant_type: Enum | int = QuantType.No,
    doweight_stage1: bool = False,
    w1_scale: Tensor | None = None,
    w2_scale: Tensor | None = None,
    a1_scale: Tensor | None = None,
    a2_scale: Tensor | None = None,
    block_size_M: int | None = None,
    num_local_tokens: Tensor | None = None,
    moe_sorting_dispatch_policy: int = 0,
    dtype: DType | None = None,
    hidden_pad: int = 0,
    intermediate_pad: int = 0,
    bias1: Tensor | None = None,
    bias2: Tensor | None = None,
    splitk: int = 0,
    swiglu_limit: float | None = None,
    beta: float | None = None,
    linear_beta: float | None = None,
    gate_mode: str | None = "separated",
    shared_w1: Tensor | None = None,
    shared_w2: Tensor | None = None,
    shared_w1_scale: Tensor | None = None,
    shared_w2_scale: Tensor | None = None,
    shared_expert_id: int = -1,
    stage2_scatter: object = None,
) -> Tensor:
    """A layer of experts. Weights count as shuffled if they carry the mark of `shuffle_weight`."""
    refused = {
        "num_local_tokens": num_local_tokens is not None,
        "hidden_pad": hidden_pad != 0,
        "intermediate_pad": intermediate_pad != 0,
        f"gate_mode={gate_mode!r}": gate_mode not in (None, "separated"),
        "shared experts": shared_expert_id != -1
        or any(each is not None for each in (shared_w1, shared_w2, shared_w1_scale, shared_w2_scale)),
        "stage2_scatter": stage2_scatter is not None,
    }
    if any(refused.values()):
        raise Unsupported(f"fused_moe does not take {', '.join(name for name in refused if refused[name])}")
    if len(w1.shape) != 3 or len(w2.shape) != 3:
        raise InputError(
            f"w1 is {list(w1.shape)} and w2 is {list(w2.shape)}, but they must be [E, 2I, H] and [E, H, I]"
        )
    # aiter's own enumerations serve too.
    activation = ActivationType(getattr(activation, "value", activation))
    quant_type = QuantType(getattr(quant_type, "value", quant_type))
    codes = Packing.parse(w1.layout).type if isinstance(w1, Packed) else type_of(w1.dtype)
    is_quantized = hidden_states.itemsize == 1
    if (family := codes.removesuffix("_fnuz"), quant_type) not in _SCHEMES:
        raise Unsupported(f"fused_moe does not take quant_type={quant_type.name} with {codes} weights")
    scheme = None if is_quantized else _SCHEMES[family, quant_type]
    if quant_type is not QuantType.per_Tensor and (
        a2_scale is not None or (a1_scale is not None and not is_quantized)
    ):
        raise Unsupported(
            f"fused_moe takes a static a1_scale or a2_scale with per_Tensor, not {quant_type.name}"
        )
    (w1, w1_scale), (w2, w2_scale) = _plain(w1, w1_scale, quant_type), _plain(w2, w2_scale, quant_type)
    inner = w2.shape[2] * (2 if codes in FOUR_BIT else 1)
    has_gate = w1.shape[1] != inner
    # aiter's blocks run across both halves, and ours do not. Other sizes differ in the scales' shape.
    if has_gate and "128" in quant_type.name and not isinstance(w1, Packed) and inner % _BLOCK > _BLOCK // 2:
        raise Unsupported(
            f"fused_moe does not take {quant_type.name} with I = {inner}, where the gate and the up "
            "projection share a block of scales"
        )
    return experts(
        hidden_states,
        w1,
        w2,
        topk_ids,
        topk_weight,
        x_scale=a1_scale,
        w1_scale=w1_scale,
        w2_scale=w2_scale,
        hidden_scale=a2_scale,
        w1_bias=bias1,
        w2_bias=bias2,
        expert_map=None if expert_mask is None else _map_of(expert_mask),
        weight_on_input=doweight_stage1,
        quantize_x=scheme,
        out_dtype=dtype,
        **_form(activation, has_gate, swiglu_limit),
    )
