"""grouped_linear, in its three layouts."""

import numpy as np
import pytest

from expert_oracle import expert_values
from gemmsmith import InputError, grouped_linear, pack, quantize
from gemmsmith._launch.types import Tensor
from support import BF16, Arrays, as_numpy, decoded, exact, expect_product

ROWS = 150
ENDS = [3, 3, 140, 147]
IDS = np.searchsorted(ENDS, np.arange(ROWS), "right")


def groups_of(arrays: Arrays, name: str) -> dict[str, Tensor]:
    """The same groups in either form. The second is empty, and the last three rows are in none."""
    return {name: arrays.of(np.array(ENDS if name == "offsets" else np.where(IDS < 4, IDS, -1), np.int32))}


def expect_groups(
    result: Tensor, x: np.ndarray, weight: np.ndarray, bias: np.ndarray | None = None, **options: object
) -> None:
    for group, own in enumerate(weight):
        rows, addends = np.flatnonzero(group == IDS), () if bias is None else (bias[group],)
        expect_product(as_numpy(result)[rows], x[rows], own.T, *addends, **options)


@pytest.mark.parametrize("name", ["offsets", "row_ids"])
@pytest.mark.parametrize("activation", [None, "gelu", "swiglu"])
def test_plain_and_packed(arrays: Arrays, name: str, activation: str | None) -> None:
    x, weight, bias = (arrays.normal(*shape, dtype=BF16) for shape in [(ROWS, 72), (4, 80, 72), (4, 80)])
    transposed = arrays.of(as_numpy(weight).swapaxes(1, 2)).swapaxes(1, 2)
    for weights in (weight, transposed, pack(weight, gated=activation == "swiglu")):
        result = grouped_linear(
            x, weights, **groups_of(arrays, name), bias=bias, activation=activation, alpha=0.5
        )
        expect_groups(result, exact(x) / 2, exact(weight), exact(bias), activation=activation)


@pytest.mark.parametrize("scheme", ["fp8_tensor", "fp8_rowwise", "fp8_block", "int8", "mxfp4"])
def test_quantized(arrays: Arrays, scheme: str) -> None:
    x, groups = arrays.normal(ROWS, 288, dtype=BF16), groups_of(arrays, "offsets")
    codes, x_scale = quantize(x, scheme)
    w_codes, w_scale = quantize(arrays.normal(4, 136, 288), scheme, weight=True, gated=False)
    values = decoded(codes, x_scale, scheme), expert_values(w_codes, w_scale, scheme)
    static = x_scale if scheme == "fp8_tensor" else None
    for result in (
        grouped_linear(codes, w_codes, **groups, x_scale=x_scale, w_scale=w_scale),
        grouped_linear(x, pack(w_codes, w_scale), **groups, x_scale=static, quantize_x=scheme),
    ):
        expect_groups(result, *values, fp8=scheme.startswith("fp8"))


def test_counts_with_scales_by_columns(arrays: Arrays) -> None:
    counts = [7, 0, 2]
    codes, x_scale = quantize(arrays.normal(3, 7, 256), "fp8_block")
    w_codes, w_scale = quantize(arrays.normal(3, 256, 256), "fp8_block", weight=True)
    x_scale = arrays.of(as_numpy(x_scale).swapaxes(1, 2)).swapaxes(1, 2)
    result = grouped_linear(
        codes, w_codes, counts=arrays.of(np.array(counts, np.int32)), x_scale=x_scale, w_scale=w_scale
    )
    x, weight = decoded(codes, x_scale, "fp8_block"), expert_values(w_codes, w_scale, "fp8_block")
    for group, count in enumerate(counts):
        expect_product(result[group, :count], x[group, :count], weight[group].T, fp8=True)
        assert not exact(result)[group, count:].any()


@pytest.mark.parametrize("name", ["offsets", "row_ids"])
def test_rows_in_no_group(arrays: Arrays, name: str) -> None:
    x, weight, groups = arrays.normal(ROWS, 16), arrays.normal(4, 16, 16), groups_of(arrays, name)
    values = exact(x), exact(weight)
    if name == "row_ids":
        # The allocator is likely to hand this memory out again.
        arrays.poisoned(ROWS, 16)
        assert not exact(grouped_linear(x, weight, **groups))[ENDS[-1] :].any()
    for out in (arrays.normal(ROWS, 16), arrays.normal(16, ROWS).T, x):
        before = exact(out)
        assert grouped_linear(x, weight, **groups, out=out) is out
        expect_groups(out, *values)
        assert np.array_equal(exact(out)[ENDS[-1] :], before[ENDS[-1] :])


def test_refusals_say_what_was_expected(arrays: Arrays) -> None:
    x, weight, ends = (
        arrays.normal(ROWS, 8),
        arrays.normal(4, 200, 8),
        groups_of(arrays, "offsets")["offsets"],
    )
    blocks = pack(*quantize(weight, "fp8_block", weight=True, gated=True), gated=True)
    for message, call in {
        "must be given, but 0 are": lambda: grouped_linear(x, weight),
        "must be given, but 2 are": lambda: grouped_linear(x, weight, ends, counts=ends),
        r"must be \[E, N, K\] = \[4, 8, 8\]": lambda: grouped_linear(x, weight.swapaxes(1, 2), ends),
        r"offsets has shape \[3\], but must be \[E\] = \[4\]": lambda: grouped_linear(x, weight, ends[:3]),
        r"row_ids has shape \[4\], but must be \[M\] = \[150\]": lambda: grouped_linear(
            x, weight, row_ids=ends
        ),
        r"must be \[E, M, K\] with E = 4": lambda: grouped_linear(x, weight, counts=ends),
        "offsets is float32, but must be int32": lambda: grouped_linear(x, weight, x[:4, 0]),
        "whole blocks": lambda: grouped_linear(x, blocks, ends, activation="swiglu", quantize_x="fp8_block"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(TypeError, match="offsets is int64"):
        grouped_linear(x, weight, arrays.of(np.array(ENDS)))
