"""experts, and quantize and pack for weights [E, N, K]."""

import pickle

import numpy as np
import pytest

from expert_oracle import EXPERTS, GATED, TOP, expect_layer, expert_values, layer_of
from gemmsmith import InputError, experts, linear, pack, quantize, unpack
from support import BF16, E4M3, Arrays, as_numpy, decoded, exact

GPT_OSS = {"interleaved": True, "gate_slope": 1.702, "gate_limit": 1.5, "up_offset": 1.0}


@pytest.mark.parametrize("tokens", [0, 1, 150])
@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32])
def test_plain_and_packed(arrays: Arrays, tokens: int, dtype: type) -> None:
    x, w1, w2, *routing = inputs = layer_of(arrays, tokens, dtype=dtype)
    for weights in ((w1, w2), (pack(w1, gated=True), pack(w2))):
        result = experts(x, *weights, *routing, constant_weights=True)
        assert result.dtype == x.dtype
        expect_layer(result, *map(exact, inputs))


@pytest.mark.parametrize("activation", [*GATED, "swish", "gelu", "gelu_erf", "relu", "relu2"])
def test_activations(arrays: Arrays, activation: str) -> None:
    inputs = layer_of(arrays, width=24, inner=8, gated=activation in GATED, dtype=np.float32)
    expect_layer(experts(*inputs, activation=activation), *map(exact, inputs), activation=activation)


@pytest.mark.parametrize("biased", [("w1_bias",), ("w2_bias",), ("w1_bias", "w2_bias")])
@pytest.mark.parametrize("form", [GPT_OSS, {"weight_on_input": True}])
def test_biases_and_forms(arrays: Arrays, biased: tuple[str, ...], form: dict[str, object]) -> None:
    inputs = layer_of(arrays)
    biases = {name: arrays.normal(EXPERTS, 96 if name == "w1_bias" else 64, dtype=BF16) for name in biased}
    values = {name: exact(bias) for name, bias in biases.items()}
    expect_layer(experts(*inputs, **biases, **form), *map(exact, inputs), **values, **form)


def test_wide_ids_and_a_map(arrays: Arrays) -> None:
    x, w1, w2, _, _ = layer_of(arrays, 4)
    ids = np.array([[0, 7, 2], [-1, 2**32 + 2, 1], [8, 3, 6], [5, 4, -(2**40)]])
    router, local = arrays.normal(4, TOP, dtype=BF16), np.array([3, -1, 0, 4, EXPERTS, 1, -1, 2], np.int32)
    values = exact(x), exact(w1), exact(w2)
    expect_layer(experts(x, w1, w2, arrays.of(ids), router), *values, ids, exact(router))
    mapped = np.where((ids >= 0) & (ids < len(local)), local[ids % len(local)], -1)
    result = experts(x, w1, w2, arrays.of(ids), router, expert_map=arrays.of(local))
    expect_layer(result, *values, mapped, exact(router))


def test_without_experts_the_result_is_zero(device: str) -> None:
    """PyTorch's empty tensors have no address."""
    torch = pytest.importorskip("torch")
    x, w1, w2, router = (torch.ones(shape, device=device) for shape in ((5, 8), (0, 8, 8), (0, 8, 4), (5, 2)))
    assert not experts(x, w1, w2, router.int() - 1, router, out=x.clone()).any()


def test_any_strides_and_out(arrays: Arrays) -> None:
    x, w1, w2, ids, router = layer_of(arrays, 6, 128)
    w2 = arrays.of(as_numpy(w2).swapaxes(1, 2)).swapaxes(1, 2)
    inputs = [x[:, :64], w1[:, :, ::2], w2[:, 1:65], ids[:, :2], router[:, ::2]]
    values = [exact(each) for each in inputs]
    outs = [arrays.poisoned(6, 70, dtype=BF16)[:, 3:67], arrays.poisoned(64, 6).T, inputs[0]]
    for out in outs:
        assert experts(*inputs, out=out) is out
        expect_layer(out, *values)


def test_leading_axes_and_batch_invariance(arrays: Arrays) -> None:
    x, w1, w2, ids, router = layer_of(arrays, 140)
    folded = x.reshape(2, 70, 64), w1, w2, ids.reshape(2, 70, TOP), router.reshape(2, 70, TOP)
    whole = experts(*folded, batch_invariant=True)
    assert (
        exact(whole)[0, :1] == exact(experts(x[:1], w1, w2, ids[:1], router[:1], batch_invariant=True))
    ).all()


@pytest.mark.parametrize("scheme", ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8"])
@pytest.mark.parametrize(("tokens", "width", "inner"), [(1, 64, 32), (20, 256, 192)])
def test_eight_bits(arrays: Arrays, scheme: str, tokens: int, width: int, inner: int) -> None:
    x, w1, w2, *routing = layer_of(arrays, tokens, width, inner)
    up, down = quantize(w1, scheme, weight=True, gated=True), quantize(w2, scheme, weight=True)
    codes, x_scale = quantize(x, scheme)
    values = (
        decoded(codes, x_scale, scheme),
        expert_values(*up, scheme, gated=True),
        expert_values(*down, scheme),
    )
    scales = {"w1_scale": up[1], "w2_scale": down[1]}
    for result in (
        experts(x, up[0], down[0], *routing, **scales, quantize_x=scheme),
        experts(x, pack(*up, gated=True), pack(*down), *routing, quantize_x=scheme),
        experts(codes, up[0], down[0], *routing, **scales, x_scale=x_scale, out_dtype="bfloat16"),
    ):
        expect_layer(result, *values, *map(exact, routing), scheme=scheme)


def test_static_scales(arrays: Arrays) -> None:
    x, w1, w2, *routing = layer_of(arrays)
    (up, of_up), (down, of_down) = (quantize(each, "fp8_tensor", weight=True) for each in (w1, w2))
    # Both are small enough that some values saturate.
    x_scale, hidden_scale = (arrays.of(np.array([each], np.float32)) for each in (2.0**-8, 2.0**-9))
    scales = {"w1_scale": of_up[:, 0], "w2_scale": of_down, "x_scale": x_scale, "hidden_scale": hidden_scale}
    tokens = (exact(x) * 2**8).clip(-448, 448).astype(E4M3).astype(float) / 2**8
    expect_layer(
        experts(x, up, down, *routing, **scales, quantize_x="fp8_tensor"),
        tokens,
        expert_values(up, of_up, "fp8_tensor"),
        expert_values(down, of_down, "fp8_tensor"),
        *map(exact, routing),
        scheme="fp8_tensor",
        hidden_scale=2.0**-9,
    )


def test_four_bit_weights(arrays: Arrays) -> None:
    x, w1, w2, *routing = layer_of(arrays, 20, 192, 192)
    up, down = (quantize(each, "mxfp4_weight", weight=True) for each in (w1, w2))
    values = exact(x), expert_values(*up, "mxfp4"), expert_values(*down, "mxfp4"), *map(exact, routing)
    plain = experts(x, up[0], down[0], *routing, w1_scale=up[1], w2_scale=down[1], **GPT_OSS)
    for result in (plain, experts(x, pack(*up), pack(*down), *routing, **GPT_OSS)):
        expect_layer(result, *values, **GPT_OSS)


@pytest.mark.parametrize("scheme", ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8", "mxfp4"])
@pytest.mark.parametrize("transposed", [False, True])
def test_each_expert_is_quantized_by_itself(arrays: Arrays, scheme: str, transposed: bool) -> None:
    weight = arrays.normal(3, 133, 384).swapaxes(1, 2) if transposed else arrays.normal(3, 384, 133)
    codes, scales = quantize(weight, scheme, weight=True, gated=True)
    for expert in range(3):
        halves = [weight[expert, :192], weight[expert, 192:]] if scheme == "fp8_block" else [weight[expert]]
        alone = zip(*(quantize(half, scheme, weight=True) for half in halves), strict=True)
        for found, parts in zip((codes, scales), alone, strict=True):
            assert np.array_equal(exact(found[expert]), np.concatenate([exact(part) for part in parts]))

    packed = pickle.loads(pickle.dumps(pack(codes, scales, gated=True)))
    assert packed.shape == tuple(codes.shape) and packed.gated
    for again, original in zip(unpack(packed), (codes, scales), strict=True):
        assert np.array_equal(exact(again), exact(original))


def test_experts_that_share_their_memory_are_packed_apart() -> None:
    weight = np.broadcast_to(np.arange(32, dtype=np.float32).reshape(4, 8), (3, 4, 8))
    assert np.array_equal(unpack(pack(weight))[0], weight)


def test_refusals_say_what_was_expected(arrays: Arrays) -> None:
    x, w1, w2, ids, router = inputs = layer_of(arrays, 4, 256, 192)
    (up, of_up), (down, of_down) = (quantize(each, "fp8_block", weight=True) for each in (w1, w2))
    of_rows, bias = arrays.scales(EXPERTS, 384, 1), arrays.normal(EXPERTS, 384)
    coded = x, up, down, ids, router
    for message, call in {
        r"x has shape \[256\], but must be \[T, H\]": lambda: experts(x[0], *inputs[1:]),
        r"w1 has shape \[384, 256\], but must be \[E, 2I, H\]": lambda: experts(x, w1[0], *inputs[2:]),
        r"\[E, 2I, H\] = \[5, 384, 100\]": lambda: experts(x[:, :100], *inputs[1:]),
        r"\[E, H, I\] = \[5, 256, 192\]": lambda: experts(x, w1, w2.swapaxes(1, 2), ids, router),
        r"\[E, H, I\] = \[5, 256, 384\]": lambda: experts(*inputs, activation="relu2"),
        r"topk_ids has shape \[2, 3\].*\[4, 3\]": lambda: experts(x, w1, w2, ids[:2], router),
        r"topk_weights has shape \[4, 2\].*\[4, 3\]": lambda: experts(x, w1, w2, ids, router[:, :2]),
        "topk_ids is float32, but must be int32 or int64": lambda: experts(x, w1, w2, router, ids),
        r"w1_bias has shape \[384\].*\[5, 384\]": lambda: experts(*inputs, w1_bias=bias[0]),
        "w2_bias is bfloat16, but must be float32": lambda: experts(
            *inputs, w1_bias=bias, w2_bias=w2[..., 0]
        ),
        r"expert_map has shape \[4, 3\]": lambda: experts(*inputs, expert_map=ids),
        r"\[5, 4, 2\] \(block\).*gated=True": lambda: experts(*coded, w1_scale=of_up, w2_scale=of_down),
        "rowwise and w2 has block": lambda: experts(*coded, w1_scale=of_rows, w2_scale=of_down),
        "bfloat16 takes no scales": lambda: experts(*inputs, w1_scale=of_rows),
        "w2 is float8_e4m3fn, but w1 is bfloat16": lambda: experts(x, w1, down, ids, router),
        "both must be, or neither": lambda: experts(x, w1, pack(w2), ids, router),
        "needs gated=True": lambda: experts(x, pack(w1), pack(w2), ids, router),
        "belong to swiglu": lambda: experts(*inputs, activation="geglu", gate_limit=7),
        "gate_limit is 0, but must be above 0": lambda: experts(*inputs, gate_limit=0),
        "also for a top of 1": lambda: experts(x, w1, w2, ids[:, 0], router[:, 0]),
        "w1 is bfloat16; quantise the weights too": lambda: experts(*inputs, quantize_x="fp8_block"),
        "belongs to tokens in fp8_tensor": lambda: experts(*inputs, hidden_scale=router[0, :1]),
        "x is float64": lambda: experts(*layer_of(arrays, dtype=np.float64)),
        "has no gate": lambda: experts(*inputs, activation="relu", interleaved=True),
        "sigmoid": lambda: experts(*inputs, activation="sigmoid"),
        "with and without halves": lambda: quantize(w1[:, :200], "fp8_block", weight=True),
        r"gated is for weights \[E, 2I, H\]": lambda: quantize(w1[0], "fp8_block", weight=True, gated=True),
        "take none": lambda: quantize(w1, "fp8_tensor", weight=True, static_scale=router[0, 0]),
        r"must be \[..., K\] and \[N, K\]": lambda: linear(x, pack(w1)),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(TypeError, match="plain numbers"):
        experts(*inputs, gate_slope=pytest.importorskip("torch").ones(()))
