"""Random layers of experts, and their results in FP64 with a bound for each element."""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from gemmsmith._launch.types import Tensor
from support import BF16, E4M3, HAS_GPU, Arrays, as_numpy, decoded, expect_close, swish

Interval = tuple[np.ndarray, np.ndarray]
"""Values, and how far off each may be."""

EXPERTS, TOP = 5, 3
UNIT = 2.0**-23
GATED = {"swiglu": "swish", "geglu": "gelu", "geglu_erf": "gelu_erf"}
CURVES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "swish": swish,
    "gelu": lambda x: x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))) / 2,
    "gelu_erf": lambda x: x * (1 + np.vectorize(math.erf, otypes=[float])(x / np.sqrt(2))) / 2,
    "relu": lambda x: np.maximum(x, 0),
}


def weights_of(arrays: Arrays, *shape: int, dtype: type = BF16) -> Tensor:
    """Every 64 rows have another size, so that a scale in the wrong place shows."""
    sizes = arrays.random.uniform(0.3, 2, (shape[0], -(-shape[1] // 64), 1)).repeat(64, 1)[:, : shape[1]]
    return arrays.of((arrays.random.standard_normal(shape) * sizes / max(shape[2], 1) ** 0.5).astype(dtype))


def layer_of(
    arrays: Arrays,
    tokens: int = 9,
    width: int = 64,
    inner: int = 48,
    *,
    gated: bool = True,
    dtype: type = BF16,
) -> list[Tensor]:
    """The arguments of `experts`. Ids repeat within a token, and some name no expert."""
    ids = arrays.random.integers(-1, EXPERTS + 1, (tokens, TOP)).astype(np.int32)
    ids[:1, 0] = 1
    return [
        arrays.normal(tokens, width, dtype=dtype),
        weights_of(arrays, EXPERTS, inner * (1 + gated), width, dtype=dtype),
        weights_of(arrays, EXPERTS, width, inner, dtype=dtype),
        arrays.of(ids),
        arrays.scales(tokens, TOP),
    ]


def expert_values(codes: Tensor, scales: Tensor, scheme: str, *, gated: bool = False) -> np.ndarray:
    """What the codes [E, N, K] and their scales stand for."""
    parts = 2 if gated and scheme == "fp8_block" else 1
    return np.stack(
        [
            np.concatenate(
                [
                    decoded(*half, scheme)
                    for half in zip(np.split(own, parts), np.split(its, parts), strict=True)
                ]
            )
            for own, its in zip(as_numpy(codes), as_numpy(scales), strict=True)
        ]
    )


def _linear(x: Interval, weight: np.ndarray, bias: np.ndarray | float, fp8: bool) -> Interval:
    values, radius = x
    # A GPU's FP8 unit keeps 13 bits, and their errors mostly cancel.
    unit = (weight.shape[1] + 8) * UNIT + (2.0**-10 if fp8 and HAS_GPU else 0)
    sizes = (abs(values) + radius) @ abs(weight.T) + abs(bias)
    return values @ weight.T + bias, radius @ abs(weight.T) + unit * sizes


def _times(first: Interval, second: Interval) -> Interval:
    values = first[0] * second[0]
    return values, first[1] * (abs(second[0]) + second[1]) + abs(first[0]) * second[1] + UNIT * abs(values)


def _curve(name: str, x: Interval, slope: float = 1) -> Interval:
    """No curve is steeper than 1.13. A GPU's tanh instruction keeps 11 bits."""
    own = 2.0**-11 if name == "gelu" and HAS_GPU else 2.0**-19
    return CURVES[name](slope * x[0]) / slope, 1.13 * x[1] + own * abs(x[0])


def _activated(
    sums: Interval,
    activation: str = "swiglu",
    interleaved: bool = False,
    gate_slope: float = 1,
    gate_limit: float = math.inf,
    up_offset: float = 0,
) -> Interval:
    if activation == "relu2":
        return _times(_curve("relu", sums), _curve("relu", sums))
    if activation not in GATED:
        return _curve(activation, sums)
    (gate, up), (gate_radius, up_radius) = (
        (each[:, ::2], each[:, 1::2]) if interleaved else np.split(each, 2, 1) for each in sums
    )
    gated = _curve(GATED[activation], (np.minimum(gate, gate_limit), gate_radius), gate_slope)
    return _times(gated, (up.clip(-gate_limit, gate_limit) + up_offset, up_radius + UNIT * up_offset))


def _spanning(ends: list[np.ndarray]) -> Interval:
    low, high = np.min(ends, 0), np.max(ends, 0)
    return (low + high) / 2, (high - low) / 2


def _perhaps_rounded(x: Interval, dtype: type) -> Interval:
    """Rounding is monotonic, so the interval's ends tell all."""
    ends = [x[0] - x[1], x[0] + x[1]]
    return _spanning(ends + [end.astype(dtype).astype(float) for end in ends])


def _quantized(x: Interval, scheme: str, static_scale: float | None) -> Interval:
    values, radius = x
    largest, width = 127 if scheme == "int8" else 448, values.shape[1]
    block = 128 if scheme == "fp8_block" else width
    scales = []
    for sign in (-1, 1):
        sizes = np.maximum.reduceat(abs(values) + sign * radius, np.arange(0, width, block), 1)
        measured = np.maximum(sizes.repeat(block, 1)[:, :width] / largest, 2.0**-126)
        scales.append((static_scale or measured) * (1 + 4 * sign * UNIT))
    quotients = [
        (end / scale).clip(-largest, largest)
        for end in (values - radius, values + radius)
        for scale in scales
    ]
    codes = [each.round() if scheme == "int8" else each.astype(E4M3).astype(float) for each in quotients]
    return _spanning([code * scale for code, scale in product(codes, scales)])


def expect_layer(
    result: Tensor,
    x: np.ndarray,
    w1: np.ndarray,
    w2: np.ndarray,
    ids: np.ndarray,
    weights: np.ndarray,
    *,
    w1_bias: np.ndarray | None = None,
    w2_bias: np.ndarray | None = None,
    weight_on_input: bool = False,
    scheme: str | None = None,
    hidden_scale: float | None = None,
    **form: object,
) -> None:
    """All arrays hold real values. `scheme` is that by which the hidden values are quantised."""
    dtype, fp8 = as_numpy(result).dtype, (scheme or "").startswith("fp8")
    total, bound = np.zeros_like(x), np.zeros_like(x)
    for expert in range(len(w1)):
        tokens, slots = np.nonzero(ids == expert)
        router = weights[tokens, slots][:, None]
        inputs = x[tokens] * (router if weight_on_input else 1)
        sums = _linear((inputs, 0 * inputs), w1[expert], 0 if w1_bias is None else w1_bias[expert], fp8)
        hidden = _perhaps_rounded(_activated(sums, **form), dtype)
        if scheme is not None:
            hidden = _quantized(hidden, scheme, hidden_scale)
        own = _linear(hidden, w2[expert], 0 if w2_bias is None else w2_bias[expert], fp8)
        values, radius = _perhaps_rounded(own, dtype)
        factor = 1 if weight_on_input else router
        np.add.at(total, tokens, factor * values)
        np.add.at(bound, tokens, abs(factor) * (radius + (ids.shape[1] + 1) * UNIT * (abs(values) + radius)))
    # A bound as wide as the values would let anything pass.
    assert bound.sum() <= abs(total).sum() / 2
    expect_close(result, total, bound)
