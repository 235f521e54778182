"""aiter's fused_moe."""

from enum import Enum

import numpy as np
import pytest

from expert_oracle import EXPERTS, expect_layer, expert_values, layer_of
from gemmsmith import Unsupported, aiter, pack, quantize
from gemmsmith.aiter import ActivationType, QuantType, fused_moe
from support import Arrays, decoded, exact


@pytest.mark.parametrize(
    ("activation", "limit", "gated", "form"),
    [
        (ActivationType.Silu, None, True, {}),
        (ActivationType.Silu, 0.5, True, {"gate_limit": 0.5}),
        (ActivationType.Silu, None, False, {"activation": "swish"}),
        (ActivationType.Gelu, None, True, {"activation": "geglu_erf"}),
        (ActivationType.Gelu, None, False, {"activation": "gelu_erf"}),
        (
            Enum("ActivationType", {"Swiglu": 2}).Swiglu,
            None,
            True,
            {"gate_slope": 1.702, "gate_limit": 7, "up_offset": 1},
        ),
    ],
)
def test_activations(
    arrays: Arrays, activation: Enum, limit: float | None, gated: bool, form: dict[str, object]
) -> None:
    x, w1, w2, ids, router = layer_of(arrays, gated=gated, dtype=np.float32)
    x, bias1, bias2 = 4 * x, arrays.normal(*w1.shape[:2]), arrays.normal(*w2.shape[:2])
    result = fused_moe(x, w1, w2, router, ids, None, activation, bias1=bias1, bias2=bias2, swiglu_limit=limit)
    expect_layer(
        result, *map(exact, (x, w1, w2, ids, router)), w1_bias=exact(bias1), w2_bias=exact(bias2), **form
    )


def test_a_mask_and_the_weight_in_stage_one(arrays: Arrays) -> None:
    x, w1, w2, _, router = layer_of(arrays, 3)
    mask, ids = np.array([0, 1, 1, 0, 1, 1, 0, 1, 0], np.int32), np.arange(9, dtype=np.int32).reshape(3, 3)
    result = fused_moe(
        x, w1, w2, router, arrays.of(ids), arrays.of(mask), doweight_stage1=True, dtype="float16"
    )
    assert "float16" in str(result.dtype) and "bfloat16" not in str(result.dtype)
    local = np.array([[-1, 0, 1], [-1, 2, 3], [-1, 4, -1]])
    expect_layer(result, exact(x), exact(w1), exact(w2), local, exact(router), weight_on_input=True)


@pytest.mark.parametrize(
    ("scheme", "quant_type"),
    [
        ("fp8_tensor", QuantType.per_Tensor),
        ("fp8_rowwise", QuantType.per_Token),
        ("int8", QuantType.per_Token),
        ("fp8_block", QuantType.per_1x128),
    ],
)
def test_eight_bits(arrays: Arrays, scheme: str, quant_type: QuantType) -> None:
    x, w1, w2, ids, router = layer_of(arrays, 9, 128, 128)
    up, down = (quantize(each, scheme, weight=True) for each in (w1, w2))
    codes, x_scale = quantize(x, scheme)
    values = decoded(codes, x_scale, scheme), expert_values(*up, scheme), expert_values(*down, scheme)
    # NumPy's arrays cannot carry the mark of shuffled weights.
    weights = [each[0] if arrays.name == "numpy" else aiter.shuffle_weight(each[0]) for each in (up, down)]
    scales = {"w1_scale": up[1].reshape(EXPERTS, -1), "w2_scale": down[1].reshape(EXPERTS, -1)}
    for result in (
        fused_moe(x, *weights, router, ids, quant_type=quant_type, **scales),
        fused_moe(
            codes, *weights, router, ids, quant_type=quant_type, a1_scale=x_scale, dtype="bfloat16", **scales
        ),
        fused_moe(x, pack(*up, gated=True), pack(*down), router, ids, quant_type=quant_type),
    ):
        expect_layer(result, *values, exact(ids), exact(router), scheme=scheme)


def test_four_bits_with_shuffled_scales(arrays: Arrays) -> None:
    x, w1, w2, ids, router = layer_of(arrays, 9, 128, 64)
    up, down = (quantize(each, "mxfp4", weight=True) for each in (w1, w2))
    of_up, of_down = (aiter.e8m0_shuffle(scale.reshape(-1, scale.shape[2])) for _, scale in (up, down))
    result = fused_moe(
        x, up[0], down[0], router, ids, quant_type=QuantType.per_1x32, w1_scale=of_up, w2_scale=of_down
    )
    expect_layer(
        result,
        exact(x),
        expert_values(*up, "mxfp4"),
        expert_values(*down, "mxfp4"),
        exact(ids),
        exact(router),
    )


def test_what_cannot_be_honoured_is_named() -> None:
    x, w1, w2, ids, router = layer_of(Arrays("numpy"))
    for message, options in {
        "num_local_tokens": {"num_local_tokens": ids[0, :1]},
        "hidden_pad, intermediate_pad": {"hidden_pad": 16, "intermediate_pad": 16},
        "gate_mode='interleave'": {"gate_mode": "interleave"},
        "shared experts": {"shared_w1": w1[:1]},
        "activation=Situv2": {"activation": ActivationType.Situv2},
        "activation=Gelu with swiglu_limit=7": {"activation": ActivationType.Gelu, "swiglu_limit": 7},
        "quant_type=per_Token with bf16 weights": {"quant_type": QuantType.per_Token},
        "a2_scale with per_Tensor": {"a2_scale": router},
    }.items():
        with pytest.raises(Unsupported, match=message):
            fused_moe(x, w1, w2, router, ids, **options)


def test_a_block_across_the_gate_and_the_up_projection_is_refused() -> None:
    x, w1, w2, ids, router = layer_of(Arrays("numpy"), 9, 128, 96)
    (w1, w1_scale), (w2, w2_scale) = (
        quantize(each, "fp8_block", weight=True, gated=False) for each in (w1, w2)
    )
    with pytest.raises(Unsupported, match="I = 96, where the gate and the up projection share a block"):
        fused_moe(
            x, w1, w2, router, ids, quant_type=QuantType.per_1x128, w1_scale=w1_scale, w2_scale=w2_scale
        )
