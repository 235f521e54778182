"""matmul: shapes, strides, epilogues and refusals."""

import threading
from collections.abc import Callable

import numpy as np
import pytest

import gemmsmith
from gemmsmith import InputError, matmul
from gemmsmith._launch.types import Tensor
from support import BF16, Arrays, as_numpy, exact, expect_product


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.float16, BF16])
def test_types(arrays: Arrays, dtype: type) -> None:
    a, b = arrays.normal(33, 70, dtype=dtype), arrays.normal(70, 45, dtype=dtype)
    result = matmul(a, b)
    assert type(result) is type(a) and result.dtype == a.dtype
    expect_product(result, exact(a), exact(b))


def test_integers_are_exact(arrays: Arrays) -> None:
    a, b = arrays.integers(5, 300), arrays.integers(300, 7)
    result = as_numpy(matmul(a, b))
    assert result.dtype == np.int32 and (result == exact(a) @ exact(b)).all()


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((6,), (6,)),
        ((6,), (6, 5)),
        ((4, 6), (6,)),
        ((6,), (3, 6, 5)),
        ((2, 3, 4, 6), (6, 5)),
        ((4, 6), (3, 6, 5)),
        ((2, 3, 4, 6), (2, 3, 6, 5)),
        ((2, 1, 4, 6), (3, 6, 5)),
        ((0, 6), (6, 5)),
        ((4, 0), (0, 5)),
        ((4, 6), (6, 0)),
        ((0, 4, 6), (0, 6, 5)),
    ],
)
def test_shapes_follow_numpy(arrays: Arrays, left: tuple[int, ...], right: tuple[int, ...]) -> None:
    a, b = arrays.normal(*left), arrays.normal(*right)
    expect_product(matmul(a, b), exact(a), exact(b))


def random_view(arrays: Arrays, make: Callable[..., Tensor], shape: list[int]) -> tuple[Tensor, Tensor]:
    """A buffer, and a view inside it whose axes are stored in any order, with gaps and perhaps backwards."""
    random = arrays.random
    steps = random.choice([1, 1, 1, 2, -1 if arrays.name == "numpy" else 1], len(shape))
    first, second = random.integers(len(shape), size=2)
    stored = [2 + size * abs(step) for size, step in zip(shape, steps, strict=True)]
    stored[first], stored[second] = stored[second], stored[first]
    buffer = make(*stored)
    inner = buffer.swapaxes(first, second)[(slice(1, -1),) * len(shape)]
    return buffer, inner[tuple(slice(None, None, step) for step in steps)]


def test_any_strides(arrays: Arrays) -> None:
    for _ in range(150):
        m, n, k, count = (int(size) for size in arrays.random.choice([1, 2, 3, 17], 4))
        a_batch, b_batch = ([[], [count], [2, count], [1, 1]][i] for i in arrays.random.integers(4, size=2))
        shape = [*np.broadcast_shapes(a_batch, b_batch), m, n]
        a, b, c, bias = (
            random_view(arrays, arrays.normal, each)[1]
            for each in ([*a_batch, m, k], [*b_batch, k, n], shape, [n])
        )
        buffer, out = random_view(arrays, arrays.poisoned, shape)
        assert matmul(a, b, out, bias=bias, alpha=0.5, beta=-2, c=c) is out
        expect_product(out, 0.5 * exact(a), exact(b), exact(bias), -2 * exact(c))
        assert np.count_nonzero(~np.isnan(exact(buffer))) == np.prod(shape)


@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "sigmoid", "swiglu"])
def test_activations(arrays: Arrays, activation: str) -> None:
    a, b, bias = (arrays.normal(*shape, dtype=BF16) for shape in [(9, 64), (64, 48), (48,)])
    result = matmul(a, b, bias=bias, activation=activation, alpha=0.125, out_dtype="float32")
    expect_product(result, exact(a) / 8, exact(b), exact(bias), activation=activation)


def test_c_is_out_by_default_and_broadcasts(arrays: Arrays) -> None:
    a, b, out, column = arrays.normal(4, 6), arrays.normal(6, 5), arrays.normal(4, 5), arrays.normal(4, 1)
    before = exact(out)
    expect_product(matmul(a, b, out, beta=3), exact(a), exact(b), 3 * before)
    expect_product(matmul(a, b, c=column, beta=1), exact(a), exact(b), exact(column))
    expect_product(matmul(a, b, c=arrays.poisoned(4, 5)), exact(a), exact(b))


def test_out_may_be_an_input(arrays: Arrays) -> None:
    a, b = arrays.normal(200, 200), arrays.normal(200, 200)
    left, right = exact(a), exact(b)
    expect_product(matmul(a, b, b), left, right)


@pytest.mark.parametrize("stream_k", [False, True])
def test_stream_k_and_batch_invariance(arrays: Arrays, stream_k: bool) -> None:
    a, b = arrays.normal(300, 1024, dtype=BF16), arrays.normal(1024, 200, dtype=BF16)
    expect_product(matmul(a, b, enable_streamk=stream_k), exact(a), exact(b))
    whole, part = (matmul(rows, b, batch_invariant=True, out_dtype="f32") for rows in (a, a[:3]))
    assert (exact(whole)[:3] == exact(part)).all()


def test_threads(arrays: Arrays) -> None:
    b = arrays.normal(512, 96, dtype=BF16)
    inputs = [arrays.normal(m, 512, dtype=BF16) for m in (1, 2, 40, 41)]
    results: list[list[Tensor]] = [[] for _ in inputs]
    threads = [
        threading.Thread(target=lambda a=a, found=found: found.extend(matmul(a, b) for _ in range(10)))
        for a, found in zip(inputs, results, strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for a, found in zip(inputs, results, strict=True):
        assert len(found) == 10
        for result in found:
            expect_product(result, exact(a), exact(b))


def test_numpy_arrays_that_are_misaligned_or_read_only() -> None:
    records = np.zeros((5, 6), [("value", "f4"), ("flag", "u1")])
    records["value"] = np.arange(30).reshape(5, 6)
    b = np.broadcast_to(np.arange(4, dtype=np.float32), (6, 4))
    expect_product(matmul(records["value"], b), exact(records["value"]), exact(b))
    with pytest.raises(InputError, match="read-only"):
        matmul(records["value"], b, np.broadcast_to(np.float32(0), (5, 4)))
    with pytest.raises(TypeError, match=">f4"):
        matmul(b.T.astype(">f4"), b)


def test_refusals_name_their_cause(arrays: Arrays) -> None:
    a, b = arrays.normal(4, 6), arrays.normal(6, 5)
    for message, call in {
        r"\[4, 6\].*\[4, 6\].*agree in K": lambda: matmul(a, a),
        "batches must broadcast": lambda: matmul(arrays.normal(2, 4, 6), arrays.normal(3, 6, 5)),
        r"out is float32 \[5, 4\]": lambda: matmul(a, b, arrays.normal(5, 4)),
        "result is float16": lambda: matmul(a, b, arrays.normal(4, 5), out_dtype=np.float16),
        r"bias has shape \[4\], but must be \[5\]": lambda: matmul(a, b, bias=arrays.normal(4)),
        r"c has shape \[4, 6\]": lambda: matmul(a, b, c=a, beta=1),
        "neither c nor out": lambda: matmul(a, b, beta=1),
        "unknown activation 'tanh'": lambda: matmul(a, b, activation="tanh"),
        "swiglu needs an even n": lambda: matmul(a, b, activation="swiglu"),
        "b.type is f64": lambda: matmul(a, arrays.normal(6, 5, dtype=np.float64)),
    }.items():
        with pytest.raises(ValueError, match=message) as caught:
            call()
        assert isinstance(caught.value, gemmsmith.Error)
    for wrong in ([[1.0]], None, arrays.integers(6, 5, dtype=np.int64)):
        with pytest.raises(TypeError):
            matmul(a, wrong)
