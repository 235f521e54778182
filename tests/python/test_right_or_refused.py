"""Calls at the edge of the API, which could give a wrong value in silence."""

from pathlib import Path

import numpy as np
import pytest

from gemmsmith import InputError, linear, matmul, pack, quantize
from support import BF16, E4M3, Arrays, decoded, exact, expect_product, four_bit, run_python


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


@pytest.mark.parametrize("size", [1e-4, 1.0, 1e4])
def test_nvfp4_tokens_of_any_size(arrays: Arrays, size: float) -> None:
    x = arrays.normal(5, 64) * size
    weight, w_scale = quantize(arrays.normal(9, 64), "nvfp4", weight=True)
    weights, measured = decoded(weight, w_scale, "nvfp4").T, arrays.poisoned(1)
    tokens = decoded(*quantize(x, "nvfp4", global_scale=measured), "nvfp4") * exact(measured)
    assert relative_error(tokens, exact(x)) < 0.12
    # Twice the scale halves the block scales, and leaves the same values.
    for given in (None, measured, 2 * measured):
        before = None if given is None else exact(given)
        expect_product(
            linear(x, weight, w_scale=w_scale, quantize_x="nvfp4", x_global_scale=given), tokens, weights
        )
        assert given is None or exact(given) == before


def test_nvfp4_without_a_global_scale_is_close_or_refused(arrays: Arrays) -> None:
    refused = []
    for deviation in (1e-6, 2e-4, 0.002, 0.005, 0.008, 0.012, 0.02, 1, 500, 1000, 1500, 1e4):
        weight = arrays.normal(64, 256) * deviation
        try:
            values = decoded(*quantize(weight, "nvfp4", weight=True), "nvfp4")
        except InputError as error:
            assert "pass a global scale" in str(error)
            refused.append(deviation)
        else:
            assert relative_error(values, exact(weight)) < 0.14, deviation
    assert {1e-6, 0.002, 1e4} <= {*refused} and not {0.02, 1, 500} & {*refused}


def test_int8_sums_cannot_overflow(arrays: Arrays) -> None:
    longest = arrays.of(np.full((1, 131_071), -128, np.int8))
    assert exact(linear(longest, longest)) == 131_071 * 128 * 128
    longer = arrays.of(np.full((1, 133_200), 127, np.int8))
    with pytest.raises(InputError, match="k is 133200, but must be at most 131071"):
        linear(longer, longer, out_dtype="f32")


def test_numpy_promotes_mixed_types() -> None:
    result = matmul(np.ones((1, 2), np.float16), np.full((2, 1), 1e5, np.float32))
    assert result.dtype == np.float32 and result == 200_000
    assert linear(np.ones((1, 2), np.float16), np.full((1, 2), 2.0**17, BF16)) == 2.0**18


def test_a_masked_array_is_refused() -> None:
    with pytest.raises(TypeError, match="mask"):
        matmul(np.ma.array([[1.0, 2.0]], mask=[[False, True]]), np.ones((2, 1)))


def test_scales_of_the_right_count_along_the_wrong_axes(arrays: Arrays) -> None:
    square, batched = arrays.normal(8, 8, dtype=E4M3), arrays.normal(2, 3, 8, dtype=E4M3)
    with pytest.raises(InputError, match=r"A's scales are f32 \[1, 8\]"):
        linear(square, square, x_scale=arrays.scales(1, 8))
    with pytest.raises(InputError, match=r"first axes must be \[2, 3\]"):
        linear(batched, square, x_scale=arrays.scales(3, 2, 1))


@pytest.mark.parametrize("scheme", ["fp8_tensor", "nvfp4"])
def test_a_scale_from_all_tokens_is_not_batch_invariant(arrays: Arrays, scheme: str) -> None:
    x = arrays.normal(4, 64)
    with pytest.raises(InputError, match="one scale from all tokens"):
        linear(x, pack(*quantize(x, scheme, weight=True)), quantize_x=scheme, batch_invariant=True)


@pytest.mark.parametrize("tokens", [3, 24, 130])
def test_mxfp4_with_f16_tokens_and_scales_beyond_f16(arrays: Arrays, tokens: int) -> None:
    x, codes = (
        arrays.normal(tokens, 384, dtype=np.float16),
        arrays.integers(200, 192, low=0, high=256, dtype=np.uint8),
    )
    for low, high in [
        (20, 21),
        (103, 104),
        (104, 105),
        (104, 128),
        (128, 129),
        (127, 128),
        (90, 140),
        (200, 201),
    ]:
        scale = arrays.integers(200, 12, low=low, high=high, dtype=np.uint8)
        result = linear(x, pack(codes), w_scale=scale, out_dtype="f32")
        expect_product(result, exact(x), (four_bit(codes) * 2 ** (exact(scale) - 127).repeat(32, -1)).T)


class Copier:
    """Exports a copy unless told not to, which DLPack allows."""

    def __init__(self, array: np.ndarray, *, can_share: bool) -> None:
        self.array, self.can_share = array, can_share

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, copy: bool | None = None) -> object:
        if copy is False and not self.can_share:
            raise BufferError("it must be copied")
        return (self.array if copy is False else self.array.copy()).__dlpack__(max_version=max_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.array.__dlpack_device__()


def test_an_out_that_would_export_a_copy() -> None:
    a, out = np.ones((2, 3), np.float32), np.full((2, 2), np.nan, np.float32)
    linear(a, Copier(a, can_share=False), out=Copier(out, can_share=True))
    assert (out == 3).all()
    with pytest.raises(InputError, match="exports a copy"):
        linear(a, a, out=Copier(out, can_share=False))


def test_products_in_forked_children(tmp_path: Path) -> None:
    """Conda's OpenMP would hide the hang, so the system's is loaded in its place where there is one."""
    program = """
import multiprocessing, os, numpy as np, gemmsmith
a = np.ones((256, 512), np.float32)
def products(_):
    codes, scale = gemmsmith.quantize(a, "int8", weight=True)
    return float(gemmsmith.linear(a, gemmsmith.pack(codes, scale), quantize_x="int8").round().mean())
def with_a_grandchild(_):
    products(0)
    if (child := os.fork()) == 0:
        os._exit(int(products(0) != 512))
    return products(0) + os.waitpid(child, 0)[1]
products(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(*pool.map_async(with_a_grandchild, range(2)).get(60), products(0))
"""
    gnu = ":".join(map(str, Path("/usr/lib").glob("*-linux-gnu/libgomp.so.1")))
    done = run_python("-c", program, folder=tmp_path, OMP_NUM_THREADS="2", LD_PRELOAD=gnu)
    assert done.stdout == "512.0 512.0 512.0\n"
