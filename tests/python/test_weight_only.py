"""INT4, FP8, INT8 and NVFP4 weights beside unquantised tokens, in the package's functions."""

import numpy as np
import pytest

import gemmsmith
from gemmsmith import InputError, experts, grouped_linear, linear, pack, quantize, unpack
from gemmsmith._launch.types import Tensor
from support import BF16, E4M3, Arrays, as_numpy, exact, expect_close, four_bit, swish, torch_on

# The scheme, the block of a scale, the scales' type, and whether there are zero points.
FORMS = {
    "int4": ("int4", (1, 128), BF16, False),
    "int4_g64_zeros": ("int4", (1, 64), np.float16, True),
    "int4_g32": ("int4", (1, 32), np.float32, False),
    "int4_channel_zeros": ("int4", (1, 999), BF16, True),
    "fp8_channel": ("fp8", (1, 999), BF16, False),
    "fp8_block": ("fp8", (128, 128), np.float32, False),
    "int8_channel": ("int8", (1, 999), np.float16, False),
    "nvfp4": ("nvfp4", (1, 16), E4M3, False),
}


def nibbles(codes: Tensor) -> np.ndarray:
    return (
        np.stack([as_numpy(codes) & 15, as_numpy(codes) >> 4], -1)
        .reshape(*codes.shape[:-1], -1)
        .astype(float)
    )


def weights_of(arrays: Arrays, form: str, *shape: int) -> tuple[Tensor, dict[str, Tensor], np.ndarray]:
    """Random codes, their other tensors by the ends of the arguments' names, and the values."""
    scheme, (height, width), scale_type, has_zeros = FORMS[form]
    *batch, n, k = shape
    blocks = (*batch, -(-n // height), -(-k // width))

    def spread(tensor: Tensor) -> np.ndarray:
        return exact(tensor).repeat(height, -2).repeat(width, -1)[..., :n, :k]

    others = {"scale": arrays.of(arrays.random.uniform(1 / 64, 1 / 16, blocks).astype(scale_type))}
    if scheme in ("fp8", "int8"):
        codes = (
            arrays.normal(*shape, dtype=E4M3) if scheme == "fp8" else arrays.integers(*shape, low=-9, high=9)
        )
        return codes, others, exact(codes) * spread(others["scale"])
    codes = arrays.integers(*batch, n, k // 2, low=0, high=256, dtype=np.uint8)
    if scheme == "nvfp4":
        others["global_scale"] = arrays.scales(*batch or [1])
        whole = exact(others["global_scale"]).reshape(*batch, 1, 1)
        return codes, others, four_bit(codes) * spread(others["scale"]) * whole
    if has_zeros:
        others["zero"] = arrays.integers(*blocks, low=0, high=16, dtype=np.uint8)
    return (
        codes,
        others,
        (nibbles(codes) - (spread(others["zero"]) if has_zeros else 8)) * spread(others["scale"]),
    )


def named(side: str, others: dict[str, Tensor]) -> dict[str, Tensor]:
    return {f"{side}_{name}": tensor for name, tensor in others.items()}


def expect_sums(result: Tensor, x: np.ndarray, values: np.ndarray) -> None:
    """A kernel may round each scaled weight to the tokens' type."""
    expect_close(result, x @ values.T, 2.0**-8 * abs(x) @ abs(values.T))


@pytest.mark.parametrize("form", FORMS)
def test_linear_takes_them_plain_and_packed(arrays: Arrays, form: str) -> None:
    x = arrays.normal(3, 288, dtype=BF16)
    codes, others, values = weights_of(arrays, form, 136, 288)
    packed = pack(codes, **named("w", others))
    expect_sums(linear(x, codes, **named("w", others)), exact(x), values)
    expect_sums(linear(x, packed), exact(x), values)
    for found, given in zip(unpack(packed), (codes, *others.values()), strict=True):
        assert np.array_equal(exact(found), exact(given))


@pytest.mark.parametrize("form", [form for form in FORMS if form.startswith("int4")])
def test_int4_weights_take_fp8_tokens(arrays: Arrays, form: str) -> None:
    x = arrays.normal(70, 288, dtype=BF16)
    codes, others, values = weights_of(arrays, form, 136, 288)
    tokens, x_scale = quantize(x, "w4a8")
    packed = pack(codes, **named("w", others))
    for result in (
        linear(x, packed, quantize_x="w4a8"),
        linear(tokens, packed, x_scale=x_scale),
        linear(x, codes, **named("w", others), quantize_x="fp8_rowwise"),
    ):
        expect_sums(result, exact(tokens) * exact(x_scale), values)


@pytest.mark.parametrize("form", FORMS)
def test_groups_and_experts_take_them(arrays: Arrays, form: str) -> None:
    x = arrays.normal(4, 160, dtype=BF16)
    w1, of_w1, up = weights_of(arrays, form, 2, 256, 160)
    w2, of_w2, down = weights_of(arrays, form, 2, 160, 128)
    offsets = arrays.of(np.array([1, 4], np.int32))
    for result in (
        grouped_linear(x, w1, offsets, **named("w", of_w1)),
        grouped_linear(x, pack(w1, **named("w", of_w1)), offsets),
    ):
        expect_sums(result[:1], exact(x)[:1], up[0])
        expect_sums(result[1:], exact(x)[1:], up[1])
    chosen = np.array([1, 0, 0, 1], np.int32)
    routing = arrays.of(chosen[:, None]), arrays.of(np.ones((4, 1), np.float32))
    gate, lift = np.split(np.einsum("tk,tnk->tn", exact(x), up[chosen]), 2, -1)
    hidden = swish(gate) * lift
    bound = 2.0**-7 * np.einsum("ti,thi->th", abs(hidden), abs(down[chosen]))
    for result in (
        experts(x, w1, w2, *routing, **named("w1", of_w1), **named("w2", of_w2)),
        experts(x, pack(w1, gated=True, **named("w", of_w1)), pack(w2, **named("w", of_w2)), *routing),
    ):
        expect_close(result, np.einsum("ti,thi->th", hidden, down[chosen]), bound)


def test_a_shard_takes_views_of_the_scales_and_zero_points(arrays: Arrays) -> None:
    x = arrays.normal(2, 128, dtype=np.float16)
    codes, others, values = weights_of(arrays, "int4_g64_zeros", 24, 256)
    own = {name: tensor[:, 2:] for name, tensor in others.items()}
    expect_sums(linear(x, codes[:, 64:], **named("w", own), group_size=64), exact(x), values[:, 128:])


@pytest.mark.parametrize(
    ("size", "zero_points", "dtype"), [(None, False, BF16), (32, True, np.float16), (-1, True, BF16)]
)
def test_quantize_rounds_to_the_nearest_int4(
    arrays: Arrays, size: int | None, zero_points: bool, dtype: type
) -> None:
    weights = arrays.normal(2, 6, 200, dtype=dtype)
    codes, scale, *zero = quantize(
        weights, "int4_weight", weight=True, group_size=size, zero_points=zero_points
    )
    assert as_numpy(scale).dtype == dtype and len(zero) == zero_points
    steps, *zeros = (
        exact(each).repeat({None: 128, 32: 32, -1: 200}[size], -1)[..., :200] for each in (scale, *zero)
    )
    values = (nibbles(codes) - (zeros[0] if zeros else 8)) * steps
    assert (abs(values - exact(weights)) <= 0.51 * steps).all() and steps.max() < 0.7


def test_each_expert_gets_a_global_scale(arrays: Arrays) -> None:
    plain = arrays.random.standard_normal((2, 4, 32)).astype(np.float32) * np.float32([[[1]], [[1000]]])
    whole = arrays.poisoned(2)
    codes, scale = quantize(arrays.of(plain), "nvfp4_weight", weight=True, global_scale=whole)
    values = four_bit(codes) * exact(scale).repeat(16, -1) * exact(whole)[:, None, None]
    assert (abs(values - plain) <= abs(plain).max((1, 2), keepdims=True) / 5).all()


def test_mistakes_are_named() -> None:
    arrays = Arrays("numpy")
    x = arrays.normal(1, 192, dtype=BF16)
    codes, others, _ = weights_of(arrays, "int4_g64_zeros", 8, 192)
    scale, zero = others.values()
    packed = pack(codes, scale, w_zero=zero)
    for call, message in [
        (lambda: linear(x, codes, w_scale=scale[:, :2], group_size=96), "must be 32, 64, 128, or -1"),
        (lambda: linear(x, codes, w_scale=scale, group_size=32), r"must be \[8, 6\] for groups of 32"),
        (lambda: linear(x, codes, w_scale=np.ones((8, 5), BF16)), r"\[8, 2\] \(group128\)"),
        (lambda: linear(x, codes, w_scale=scale, w_zero=zero[:4]), r"must be uint8 \[8, 3\]"),
        (lambda: linear(x, codes, w_scale=np.ones((8, 6), np.uint8), w_zero=zero), "belongs to INT4"),
        (lambda: linear(x, packed, w_zero=zero), "have their own"),
        (lambda: linear(x, pack(codes), w_scale=scale), "packed together with their scales"),
        (lambda: linear(x, packed._replace(data=packed.data[:-1])), "adjacent uint8"),
        (lambda: quantize(x, "fp8_weight", weight=True, zero_points=True), "belong to INT4 weights"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("form", ["int4_g64_zeros", "fp8_block", "nvfp4"])
@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_the_operators_take_them(place: str, form: str) -> None:
    torch, _ = torch_on(place)
    arrays = Arrays("torch_" + place)
    x = arrays.normal(3, 160, dtype=BF16).requires_grad_()
    codes, others, values = weights_of(arrays, form, 2, 160, 160)
    found = gemmsmith.torch.dequantize(
        codes, others["scale"], others.get("global_scale"), zero=others.get("zero")
    )
    expect_close(found, values, 2.0**-23 * abs(values))
    first = named("w", {name: tensor[0] for name, tensor in others.items()})
    for result in (linear(x, codes[0], **first), linear(x, pack(codes[0], **first))):
        expect_sums(torch.autograd.grad(result.sum(), x)[0], np.ones((3, 160)), values[0].T)
    offsets, ids = arrays.of(np.array([1, 3], np.int32)), arrays.of(np.array([[1], [0], [1]], np.int32))

    def run(x: Tensor) -> tuple[Tensor, ...]:
        both = named("w1", others) | named("w2", others)
        return (
            linear(x, codes[0], **first),
            grouped_linear(x, codes, offsets, **named("w", others)),
            experts(x, codes, codes, ids, x[:, :1], activation="relu", **both),
            *quantize(x, "int4_weight", weight=True, group_size=32, zero_points=True),
        )

    compiled = torch.compile(run, backend="aot_eager", fullgraph=True, dynamic=False)
    for traced, direct in zip(compiled(x.detach()), run(x.detach()), strict=True):
        assert torch.equal(traced, direct)
