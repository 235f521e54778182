"""rms_norm, and linear with a norm, a quantiser and a residual."""

import numpy as np
import pytest

from gemmsmith import InputError, linear, pack, quantize, rms_norm
from support import BF16, Arrays, as_numpy, decoded, exact, expect_close, expect_product, swish, torch_on

SCHEMES = ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8", "mxfp4", "nvfp4"]


def normalized(x: np.ndarray, gain: np.ndarray, eps: float = 1e-6) -> np.ndarray:
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gain


def same(left: object, right: object) -> bool:
    return as_numpy(left).tobytes() == as_numpy(right).tobytes()


@pytest.mark.parametrize("shape", [(264,), (2, 3, 264), (5, 77), (0, 16)])
@pytest.mark.parametrize(
    ("dtype", "gain_dtype"), [(BF16, BF16), (np.float16, np.float32), (np.float32, BF16)]
)
def test_norm_and_residual(arrays: Arrays, shape: tuple[int, ...], dtype: type, gain_dtype: type) -> None:
    x, residual = arrays.normal(*shape, dtype=dtype), arrays.normal(*shape[:-1], 2 * shape[-1], dtype=dtype)
    gain, residual = arrays.normal(shape[-1], dtype=gain_dtype), residual[..., ::2]
    value = normalized(exact(x), exact(gain))
    expect_close(rms_norm(x, gain), value, 2.0**-19 * abs(value))
    y, total = rms_norm(x, gain, eps=0.25, offset=1, residual=residual)
    expect_close(total, exact(x) + exact(residual), 0)
    value = normalized(exact(total), 1 + exact(gain), 0.25)
    expect_close(y, value, 2.0**-19 * abs(value))


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_norm_quantises_as_quantize_would(arrays: Arrays, scheme: str) -> None:
    x, gain = arrays.normal(2, 3, 320, dtype=BF16), arrays.normal(320, dtype=BF16)
    y, total = rms_norm(x, gain, residual=x)
    ours, theirs = ({"global_scale": arrays.poisoned(1)} if scheme == "nvfp4" else {} for _ in range(2))
    found = rms_norm(x, gain, residual=x, quantize=scheme, **ours)
    expected = (*quantize(y, scheme, **theirs), total)
    assert all(
        same(*pair) for pair in zip((*found, *ours.values()), (*expected, *theirs.values()), strict=True)
    )


@pytest.mark.parametrize("scheme", [None, *SCHEMES, "mxfp4_weight"])
@pytest.mark.parametrize("tokens", [(1,), (3, 7)])
def test_a_layers_calls(arrays: Arrays, scheme: str | None, tokens: tuple[int, ...]) -> None:
    x, gain = arrays.normal(*tokens, 384, dtype=BF16), arrays.normal(384, dtype=BF16)
    weight, residual = arrays.normal(256, 384, dtype=BF16), arrays.normal(*tokens, 256, dtype=BF16)
    y = rms_norm(x, gain, eps=0.5, offset=1)
    encoded = (weight,) if scheme is None else quantize(weight, scheme, weight=True)
    a, b = exact(y), exact(weight) if scheme is None else decoded(*encoded, scheme)
    options = {"norm": gain, "norm_eps": 0.5, "norm_offset": 1}
    if scheme in SCHEMES:
        a = decoded(*quantize(y, scheme), scheme)
        options["quantize_x"] = scheme
    if scheme == "nvfp4":
        options["x_global_scale"] = arrays.of(np.ones(1, np.float32))
    fp8 = "fp8" in str(scheme)
    expect_product(
        linear(x, pack(*encoded, gated=True), activation="swiglu", **options),
        a,
        b.T,
        activation="swiglu",
        fp8=fp8,
    )
    before = exact(residual)
    assert linear(x, pack(*encoded), residual=residual, out=residual, **options) is residual
    expect_product(residual, a, b.T, before, fp8=fp8)


@pytest.mark.parametrize("activation", ["relu", "swiglu"])
def test_the_residual_comes_after_the_activation(arrays: Arrays, activation: str) -> None:
    x, weight = (arrays.integers(rows, 64, low=-2, high=3, dtype=BF16) for rows in (5, 48))
    sums = exact(x) @ exact(weight).T
    value = np.maximum(sums, 0) if activation == "relu" else swish(sums[:, :24]) * sums[:, 24:]
    residual = arrays.normal(*value.shape)
    result = linear(x, weight, activation=activation, residual=residual, out_dtype="float32")
    expect_close(result, value + exact(residual), 2.0**-19 * (abs(sums).max() ** 2 + 1))


@pytest.mark.parametrize(("scheme", "largest"), [("fp8_rowwise", 448), ("fp8_tensor", 448), ("int8", 127)])
def test_static_scales_are_read_and_saturate(arrays: Arrays, scheme: str, largest: int) -> None:
    values = np.tile(np.array([1000, 1, -2, 0.5], BF16), (3, 16))
    x, scale = arrays.of(values), arrays.of(np.full(1, 0.5, np.float32))
    codes, returned = quantize(x, scheme, static_scale=scale)
    a = np.minimum(exact(x), largest / 2)
    assert (exact(codes) / 2 == a).all()
    assert exact(returned) == exact(scale) == 0.5
    gain = arrays.normal(64)
    assert same(
        rms_norm(x, gain, quantize=scheme, static_scale=scale)[0],
        quantize(rms_norm(x, gain), scheme, static_scale=scale)[0],
    )
    encoded = quantize(arrays.normal(32, 64), scheme, weight=True)
    result = linear(x, pack(*encoded), quantize_x=scheme, x_scale=scale, batch_invariant=True)
    expect_product(result, a, decoded(*encoded, scheme).T, fp8=scheme != "int8")


def test_bad_arguments_are_named(arrays: Arrays) -> None:
    x, weight, gain, one = arrays.normal(3, 128), arrays.normal(8, 128), arrays.normal(128), arrays.scales(1)
    blocks = pack(*quantize(weight, "fp8_block", weight=True))
    for call, message in [
        (lambda: linear(x, weight, norm=gain[:64]), r"norm has shape \[64\], but must be \[128\]"),
        (lambda: linear(x, weight, norm=gain, norm_eps=-1), "norm_eps is -1"),
        (
            lambda: linear(x, weight, residual=x),
            r"residual has shape \[3, 128\], but the result has \[3, 8\]",
        ),
        (lambda: linear(x, blocks, quantize_x="fp8_block", x_scale=one), "measures one for each block"),
        (lambda: rms_norm(x, gain[:64]), r"must be \[..., K\] and \[K\]"),
        (lambda: rms_norm(x, gain, residual=weight), r"residual is float32 \[8, 128\]"),
        (lambda: rms_norm(x, gain, static_scale=one), "quantize is None"),
        (lambda: rms_norm(x, gain, quantize="nvfp4"), "needs a global_scale"),
        (lambda: quantize(x, "int8", static_scale=gain), "must be one float32"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_gradients_reach_the_gain_and_the_residual(device: str) -> None:
    torch, _ = torch_on("cpu")
    shapes = [(3, 16), (16,), (8, 16), (3, 8), (3, 16)]
    inputs = x, gain, weight, residual, more = [
        torch.randn(shape, device=device, requires_grad=True) for shape in shapes
    ]
    wide = [each.detach().double().requires_grad_() for each in inputs]
    y, total = rms_norm(x, gain, residual=more)
    ours = (
        linear(total, weight, norm=gain, norm_offset=1, residual=residual, activation="silu").square().sum()
        + y.sum()
    )
    unit = torch.nn.functional.rms_norm(wide[0] + wide[4], (16,), eps=1e-6)
    theirs = (torch.nn.functional.silu(unit * (1 + wide[1]) @ wide[2].T) + wide[3]).square().sum() + (
        unit * wide[1]
    ).sum()
    for found, expected in zip(
        torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, wide), strict=True
    ):
        expect_close(found, exact(expected), 2.0**-16 * float(expected.abs().max()))


def test_compiled_calls_give_the_eager_bits(device: str) -> None:
    torch, _ = torch_on("cpu")
    x, residual = torch.randn(2, 5, 128, device=device, dtype=torch.bfloat16)
    gain, scale = torch.randn(128, device=device, dtype=torch.bfloat16), torch.full((1,), 0.1, device=device)
    weights = pack(*quantize(torch.randn(128, 128, device=device), "fp8_rowwise", weight=True))

    def calls(x: object) -> list[object]:
        return [
            linear(x, weights, norm=gain, norm_eps=0.5, quantize_x="fp8_rowwise", residual=residual),
            linear(x, weights, quantize_x="fp8_rowwise", x_scale=scale),
            rms_norm(x, gain),
            *rms_norm(x, gain, residual=residual, quantize="fp8_block"),
            *rms_norm(x, gain, quantize="int8", static_scale=scale),
            *quantize(x, "fp8_tensor", static_scale=scale),
        ]

    torch.compiler.reset()
    compiled = torch.compile(calls, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    assert all(same(*pair) for pair in zip(compiled(x), calls(x), strict=True))
