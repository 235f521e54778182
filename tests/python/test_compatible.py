"""The names of tritonBLAS and aiter."""

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
from gemmsmith import InputError, aiter, tritonblas
from gemmsmith._launch.types import Tensor
from support import (
    BF16,
    E4M3,
    Arrays,
    as_numpy,
    decoded,
    exact,
    expect_close,
    expect_product,
    swish,
    torch_on,
)


def mxfp4(arrays: Arrays, rows: int, k: int) -> tuple[Tensor, Tensor]:
    data = arrays.integers(rows, k // 2, low=0, high=256, dtype=np.uint8)
    return data, arrays.integers(rows, k // 32, low=124, high=130, dtype=np.uint8)


def test_tritonblas_products(arrays: Arrays) -> None:
    a, b, bias = (arrays.normal(*shape, dtype=np.float16) for shape in [(20, 64), (64, 24), (24,)])
    old = gemmsmith.MatmulHeuristicResult(20, 24, 64, a.dtype, b.dtype, a.dtype)
    new = tritonblas.OrigamiMatmulSelector(20, 24, 64, a.dtype, b.dtype, a.dtype, getattr(a, "device", "cpu"))
    config = tritonblas.matmul_preamble(new)
    config.reset(streamk=True)
    assert len(old.get_config()) == 4 and min(old.get_config()) > 0 and old.get_grid() > 0
    assert new.even_k == (64 % new.block_k == 0)
    for call in (
        lambda c: gemmsmith.matmul(a, b, c, enable_streamk=True),
        lambda c: tritonblas.matmul(a, b, c, True, 304, False),
        lambda c: tritonblas.matmul(a, b, c=c),
        lambda c: gemmsmith.matmul_lt(a, b, c, old),
        lambda c: tritonblas.matmul_lt(a, b, c, old, True),
        lambda c: tritonblas.matmul_lt(a, b, c, new, config, enable_streamk=False),
    ):
        c = arrays.poisoned(20, 24, dtype=np.float16)
        assert call(c) is c
        expect_product(c, exact(a), exact(b))
    expect_product(gemmsmith.addmm(bias, a, b), exact(a), exact(b), exact(bias))
    with pytest.raises(InputError, match=r"selector is for \[20, 64\]"):
        tritonblas.matmul_lt(a[:3], b, c[:3], new)


@pytest.mark.parametrize("dtype", [np.int8, E4M3])
def test_a8w8(arrays: Arrays, dtype: type) -> None:
    x, weight = arrays.integers(7, 64, dtype=dtype), arrays.integers(32, 64, dtype=dtype)
    x_scale, w_scale, bias = arrays.scales(7), arrays.scales(32), arrays.normal(32, dtype=BF16)
    a, b, fp8 = exact(x) * exact(x_scale)[:, None], exact(weight).T * exact(w_scale), dtype is E4M3
    selector = tritonblas.MatmulHeuristicResult(7, 32, 64, x.dtype, x.dtype, bias.dtype)
    for call in (
        lambda c: gemmsmith.matmul_a8w8(x, weight.T, x_scale, w_scale, c),
        lambda c: gemmsmith.matmul_a8w8(x, arrays.of(as_numpy(weight).T), x_scale, w_scale, c, True),
        lambda c: gemmsmith.matmul_a8w8_lt(x, weight.T, x_scale, w_scale, c, selector),
        lambda c: aiter.gemm_a8w8(x, weight, x_scale, w_scale, None, c.dtype, c),
    ):
        c = arrays.poisoned(7, 32, dtype=BF16)
        call(c)
        expect_product(c, a, b, fp8=fp8)
    result = gemmsmith.gemm_a8w8(x, weight, x_scale[:, None], w_scale[None], bias, splitK=1)
    assert result.dtype == bias.dtype
    expect_product(result, a, b, exact(bias), fp8=fp8)
    narrow = arrays.of(as_numpy(w_scale).astype(BF16))
    result = aiter.gemm_a8w8_bpreshuffle(x, aiter.shuffle_weight(weight), x_scale, narrow)
    expect_product(result, a, exact(weight).T * exact(narrow), fp8=fp8)


def test_a8w8_cuts_scaled_sums_to_int32(arrays: Arrays) -> None:
    x, w = (arrays.of(np.array(each, np.int8)) for each in ([[3, 4], [-3, -4]], [[1, 1], [5, 0]]))
    scales = [arrays.of(np.array(each, np.float32)) for each in ([[0.5], [0.25]], [[1, 0.5]])]
    y = arrays.of(np.full((2, 2), 99, np.int32))
    assert aiter.gemm_a8w8(x, w, *scales, y=y) is y
    for result in y, aiter.gemm_a8w8(x, w, *scales, dtype="int32"):
        assert as_numpy(result).tolist() == [[3, 3], [-1, -1]]


def test_blockscale(arrays: Arrays) -> None:
    x, padded = arrays.normal(5, 320, dtype=E4M3), arrays.normal(144, 320 + 256, dtype=E4M3)
    weight, x_scale, w_scale = padded[:, :320], arrays.scales(5, 3), arrays.scales(2, 3)
    shuffled, by_columns = aiter.shuffle_weight(weight), arrays.of(as_numpy(x_scale).T)
    for result in (
        gemmsmith.gemm_a8w8_blockscale(x, weight, x_scale, w_scale),
        aiter.gemm_a8w8_blockscale(x, gemmsmith.pack(weight), x_scale, w_scale),
        aiter.gemm_a8w8_blockscale(x, shuffled, x_scale, w_scale, isBpreshuffled=True),
        aiter.gemm_a8w8_blockscale_bpreshuffle(x, shuffled, by_columns.reshape(5, 3), w_scale),
        aiter.gemm_a8w8_blockscale_bpreshuffle(x, shuffled, by_columns.T, w_scale),
    ):
        assert as_numpy(result).dtype == BF16
        expect_product(
            result, decoded(x, x_scale, "fp8_block"), decoded(weight, w_scale, "fp8_block").T, fp8=True
        )


def test_the_triton_forms_keywords(arrays: Arrays) -> None:
    x, weight = arrays.normal(5, 256, dtype=E4M3), arrays.normal(32, 256, dtype=E4M3)
    rowwise = {"x_scale": arrays.scales(5, 1), "w_scale": arrays.scales(1, 32)}
    result = aiter.gemm_a8w8(x=x, w=weight, **rowwise, skip_reduce=True)
    assert (exact(result) == exact(aiter.gemm_a8w8(x, weight, **rowwise))).all()
    blocks = {"x_scale": arrays.scales(5, 2), "w_scale": arrays.scales(1, 2)}
    result = aiter.gemm_a8w8_blockscale(x, w=weight, **blocks, skip_reduce=True, backend="triton")
    assert (exact(result) == exact(aiter.gemm_a8w8_blockscale(x, weight, **blocks))).all()
    with pytest.raises(TypeError, match="multiple values"):
        aiter.gemm_a8w8(x, weight, x=x, **rowwise)


def test_weights_that_are_padded_along_k(arrays: Arrays) -> None:
    x, weight = arrays.normal(5, 200, dtype=E4M3), arrays.normal(32, 200, dtype=E4M3)
    x_scale, w_scale = arrays.scales(5, 1), arrays.scales(32, 1)
    shuffled = aiter.shuffle_weight(weight, pad_k_to=128)
    assert (exact(aiter.unshuffle_weight(shuffled)) == np.pad(exact(weight), ((0, 0), (0, 56)))).all()
    if arrays.name != "numpy":
        assert (shuffled.is_shuffled, shuffled.aiter_original_k, shuffled.aiter_padded_k) == (True, 200, 256)
    result = aiter.gemm_a8w8_bpreshuffle(x, shuffled, x_scale, w_scale, check=True)
    expect_product(result, exact(x) * exact(x_scale), (exact(weight) * exact(w_scale)).T, fp8=True)
    with pytest.raises(InputError, match="288"):
        aiter.gemm_a8w8_bpreshuffle(arrays.normal(5, 288, dtype=E4M3), shuffled, x_scale, w_scale)


@pytest.mark.parametrize("fp8", [E4M3, ml_dtypes.float8_e4m3fnuz])
def test_blockscale_takes_bytes_and_e8m0_scales(arrays: Arrays, fp8: type) -> None:
    x, weight = arrays.normal(5, 256, dtype=fp8), arrays.normal(144, 256, dtype=fp8)
    powers = [(2.0 ** arrays.random.integers(-3, 4, shape)).astype(np.float32) for shape in [(5, 2), (2, 2)]]
    a, b = decoded(x, powers[0], "fp8_block"), decoded(weight, powers[1], "fp8_block").T
    x_scale, w_scale = (arrays.of(each.astype(ml_dtypes.float8_e8m0fnu)) for each in powers)
    x_bytes, w_bytes = (arrays.of(as_numpy(each).view(np.uint8)) for each in (x, weight))
    pairs = [(x_bytes, weight), (x, w_bytes)] + ([(x_bytes, w_bytes)] if fp8 is E4M3 else [])
    for pair in pairs:
        expect_product(aiter.gemm_a8w8_blockscale(*pair, x_scale, w_scale), a, b, fp8=True)
    by_columns = arrays.of(as_numpy(x_scale).T).reshape(5, 2)
    result = aiter.gemm_a8w8_blockscale_bpreshuffle(x, aiter.shuffle_weight(w_bytes), by_columns, w_scale)
    expect_product(result, a, b, fp8=True)


def test_dtypes() -> None:
    torch, _ = torch_on("cpu")
    assert (aiter.dtypes.fp8, aiter.dtypes.bf16) == (torch.float8_e4m3fn, torch.bfloat16)
    assert not hasattr(aiter, "fp8")


def test_int4_weights_are_shuffled_in_runs_of_32(arrays: Arrays) -> None:
    weight = arrays.integers(32, 96, low=-8, high=8)
    shuffled = aiter.shuffle_weight(weight, (16, 16), use_int4=True)
    n, k = np.indices((32, 96))
    offsets = n // 16 * 16 * 96 + k // 32 * 16 * 32 + n % 16 * 32 + k % 32
    assert (exact(shuffled).ravel()[offsets] == exact(weight)).all()
    assert (exact(aiter.unshuffle_weight(shuffled, use_int4=True)) == exact(weight)).all()


@pytest.mark.parametrize(("dtype", "rows"), [(np.uint8, 16), (np.float16, 16), (np.int8, 32)])
def test_shuffled_weights_lie_where_aiter_puts_them(arrays: Arrays, dtype: type, rows: int) -> None:
    weight = arrays.integers(64, 96, low=0, high=127, dtype=dtype)
    shuffled = gemmsmith.shuffle_weight(weight, layout=(rows, 16))
    (n, k), run = np.indices((64, 96)), 16 // weight.itemsize
    offsets = n // rows * rows * 96 + k // run * rows * run + n % rows * run + k % run
    assert shuffled.shape == weight.shape and shuffled.dtype == weight.dtype
    assert (exact(shuffled).ravel()[offsets] == exact(weight)).all()
    assert (exact(aiter.unshuffle_weight(shuffled, (rows, 16))) == exact(weight)).all()


def test_shuffled_scales_lie_where_aiter_puts_them(arrays: Arrays) -> None:
    scale = arrays.integers(300, 11, low=0, high=255, dtype=np.uint8)
    shuffled = gemmsmith.shuffle_scale(scale)
    r, c = np.indices((300, 11))
    offsets = r // 32 * 32 * 16 + c // 8 * 256 + c % 4 * 64 + r % 16 * 4 + c % 8 // 4 * 2 + r % 32 // 16
    assert tuple(shuffled.shape) == (512, 16)
    assert (exact(shuffled).ravel()[offsets] == exact(scale)).all()


def test_fp4(arrays: Arrays) -> None:
    (x, x_scale), (weight, w_scale), bias = (
        mxfp4(arrays, 37, 320),
        mxfp4(arrays, 48, 320),
        arrays.normal(1, 48),
    )
    a, b = decoded(x, x_scale, "mxfp4"), decoded(weight, w_scale, "mxfp4").T
    expect_product(gemmsmith.matmul_fp4(x, weight, arrays.poisoned(37, 48), x_scale, w_scale), a, b)
    expect_product(aiter.gemm_afp4wfp4(x, weight, x_scale, w_scale), a, b)
    with pytest.raises(InputError, match=r"shuffled ones for \[37, 10\] are bytes \[256, 16\]"):
        aiter.gemm_a4w4(x, weight, x_scale, w_scale)

    if arrays.name != "numpy":
        x, weight = (each.view(arrays.torch.float4_e2m1fn_x2) for each in (x, weight))
        x_scale, w_scale = (each.view(arrays.torch.float8_e8m0fnu) for each in (x_scale, w_scale))
    scales = aiter.shuffle_scale(x_scale), aiter.shuffle_scale(w_scale)
    expect_product(gemmsmith.gemm_a4w4(x, aiter.shuffle_weight(weight), *scales), a, b)
    expect_product(
        aiter.gemm_a4w4(x, weight, *scales, bias, alpha=2, bpreshuffle=False), 2 * a, b, exact(bias)
    )
    with pytest.raises(gemmsmith.Unsupported, match="gfx1250"):
        aiter.gemm_a4w4(x, weight, *scales, apreshuffle=True)


@pytest.mark.parametrize("dtype", [BF16, np.float32])
@pytest.mark.parametrize("limit", [0, 0.7])
def test_silu_and_mul(arrays: Arrays, limit: float, dtype: type) -> None:
    x, out = arrays.normal(2, 5, 24, dtype=dtype), arrays.poisoned(2, 5, 12, dtype=BF16)
    before = exact(x)
    gemmsmith.silu_and_mul(out, x, limit)
    most = limit or np.inf
    expected = swish(before[..., :12].clip(None, most)) * before[..., 12:].clip(-most, most)
    expect_close(out, expected, 2.0**-19 * abs(expected))
    assert (exact(x) == before).all()
    if not limit and dtype is BF16:
        assert (exact(aiter.fused_silu_mul(x)) == exact(out)).all()
