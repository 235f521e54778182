"""linear, with quantised and packed weights."""

import pickle

import numpy as np
import pytest

from gemmsmith import InputError, Packed, linear, pack, quantize, swiglu, unpack
from support import BF16, E4M3, Arrays, as_numpy, decoded, exact, expect_close, expect_product, swish

SCHEMES = ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8", "mxfp4", "nvfp4"]


@pytest.mark.parametrize("shape", [(96,), (1, 96), (2, 5, 96), (0, 96)])
@pytest.mark.parametrize("activation", [None, "swiglu"])
def test_plain_and_packed(arrays: Arrays, shape: tuple[int, ...], activation: str | None) -> None:
    x, weight, bias = (arrays.normal(*each, dtype=BF16) for each in [shape, (40, 96), (40,)])
    for weights in (weight, pack(weight, gated=activation is not None)):
        result = linear(x, weights, bias, activation=activation, constant_weights=True)
        expect_product(result, exact(x), exact(weight).T, exact(bias), activation=activation)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("tokens", [(1,), (3, 7)])
def test_quantized(arrays: Arrays, scheme: str, tokens: tuple[int, ...]) -> None:
    x, weight = arrays.normal(*tokens, 300, dtype=BF16), arrays.normal(300, 136).T
    (codes, x_scale), (w_codes, w_scale) = quantize(x, scheme), quantize(weight, scheme, weight=True)
    a, b = decoded(codes, x_scale, scheme), decoded(w_codes, w_scale, scheme)
    # Half of the widest step, under a scale that the largest element gives.
    step = {"int8": 1 / 254, "mxfp4": 1 / 3, "nvfp4": 1 / 5}.get(scheme, 1 / 28)
    for values, original in ((a, exact(x)), (b, exact(weight))):
        assert abs(values - original).max() <= 1.001 * step * abs(original).max()

    fp8 = scheme.startswith("fp8")
    result = linear(codes, w_codes, x_scale=x_scale, w_scale=w_scale)
    assert as_numpy(result).dtype == (np.float32 if arrays.name == "numpy" else BF16)
    expect_product(result, a, b.T, fp8=fp8)
    unit = {"x_global_scale": arrays.of(np.ones(1, np.float32))} if scheme == "nvfp4" else {}
    expect_product(linear(x, pack(w_codes, w_scale), quantize_x=scheme, **unit), a, b.T, fp8=fp8)


def test_four_bit_weights_with_wide_tokens(arrays: Arrays) -> None:
    x = arrays.normal(5, 256, dtype=BF16)
    codes, scale = quantize(arrays.normal(64, 256), "mxfp4_weight", weight=True)
    weights = decoded(codes, scale, "mxfp4").T
    expect_product(linear(x, codes, w_scale=scale), exact(x), weights)
    expect_product(linear(x, pack(codes, scale)), exact(x), weights)


def test_global_scales(arrays: Arrays) -> None:
    x, weight = arrays.of(as_numpy(arrays.normal(5, 64)) * 1e-5), arrays.normal(9, 64)
    of_x, of_w = arrays.poisoned(1), arrays.poisoned(1)
    codes, x_scale = quantize(x, "nvfp4", global_scale=of_x)
    w_codes, w_scale = quantize(weight, "nvfp4", weight=True, global_scale=of_w)
    a, b = decoded(codes, x_scale, "nvfp4") * exact(of_x), decoded(w_codes, w_scale, "nvfp4") * exact(of_w)
    assert abs(a - exact(x)).max() < abs(exact(x)).max() / 5
    result = linear(
        codes, w_codes, x_scale=x_scale, w_scale=w_scale, x_global_scale=of_x, w_global_scale=of_w
    )
    expect_product(result, a, b.T)


def test_scales_in_any_spelling(arrays: Arrays) -> None:
    x, weight = arrays.integers(6, 32), arrays.integers(10, 32)
    of_x, of_w = arrays.scales(6, 3), arrays.scales(1, 10)
    b = exact(weight).T * exact(of_w)
    for w_scale in (of_w, of_w.T, of_w[0]):
        for x_scale in (of_x[:, 0], of_x[:, 1:2], of_x[0, 0], of_x[:1, :1]):
            result = linear(x, weight, x_scale=x_scale, w_scale=w_scale)
            expect_product(result, exact(x) * exact(x_scale[..., None]).reshape(-1, 1), b)


def test_block_scales_by_columns(arrays: Arrays) -> None:
    x, weight = arrays.normal(3, 384, dtype=E4M3), arrays.normal(384, 384, dtype=E4M3)
    x_scale, w_scale = arrays.scales(3, 3).T, arrays.scales(3, 3).T
    a, b = decoded(x, x_scale, "fp8_block"), decoded(weight, w_scale, "fp8_block")
    expect_product(linear(x, weight, x_scale=x_scale, w_scale=w_scale), a, b.T, fp8=True)


@pytest.mark.parametrize("scheme", [None, "fp8_block", "int8", "mxfp4"])
def test_unpack_and_saving(arrays: Arrays, scheme: str | None) -> None:
    weight = arrays.normal(70, 260, dtype=np.float16)[:, ::2]
    weight, scale = (weight, None) if scheme is None else quantize(weight, scheme, weight=True)
    packed = pickle.loads(pickle.dumps(pack(weight, scale)))
    assert packed.shape == tuple(weight.shape) and packed.version == 1 and not packed.gated
    again, again_scale = unpack(packed)
    assert again.dtype == weight.dtype and (exact(again) == exact(weight)).all()
    assert again_scale is None if scale is None else (exact(again_scale) == exact(scale)).all()


def test_swiglu_alone(arrays: Arrays) -> None:
    x = arrays.normal(2, 3, 20)
    expected = swish(exact(x)[..., :10]) * exact(x)[..., 10:]
    for out in (None, arrays.poisoned(10, 3, 2).swapaxes(0, 2), x[..., 5:15]):
        expect_close(swiglu(x, out), expected, 2.0**-19 * abs(expected))


def test_refusals_name_their_cause(arrays: Arrays) -> None:
    x, weight = arrays.normal(4, 64), arrays.normal(6, 64)
    codes, scale = quantize(weight, "int8", weight=True)
    data, _, layout = packed = pack(weight)
    elsewhere = layout.replace(layout.split()[1], "other")
    for message, call in {
        r"must be \[..., K\] and \[N, K\]": lambda: linear(x, weight[0]),
        r"scales are f32 \[5, 1\].*\[6, 1\] \(rowwise\)": lambda: linear(codes, codes, w_scale=scale[:5]),
        "packed with gated=False": lambda: linear(x, packed, activation="swiglu"),
        "layout version 9": lambda: linear(x, Packed(data, None, layout.replace("v1", "v9"))),
        "packed for other": lambda: unpack(Packed(data, None, elsewhere)),
        "did not write": lambda: linear(x, Packed(data, None, "")),
        "adjacent uint8": lambda: linear(x, Packed(data[:-16], None, layout)),
        "scales of their own": lambda: linear(codes, pack(codes, scale), w_scale=scale),
        "belongs to NVFP4": lambda: linear(codes, codes, w_scale=scale, w_global_scale=scale[0]),
        "unknown scheme 'fp7'": lambda: quantize(x, "fp7"),
        "is int8, but must be float32": lambda: quantize(codes, "int8"),
        r"must be \[N, K\]": lambda: pack(weight[0]),
        r"must be \[..., 2d\]": lambda: swiglu(x[:, :5]),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
