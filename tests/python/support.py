"""Test data in any library, and the FP64 oracle."""

import os
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import gemmsmith
from gemmsmith._launch.types import Tensor

SOURCE = Path(__file__).resolve().parents[2]
BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
HAS_GPU = gemmsmith.find_device().id != "cpu"


def torch_on(place: str) -> tuple[Tensor, str]:
    """PyTorch and its name for "cpu" or "gpu". Skips the test if one is missing."""
    torch = pytest.importorskip("torch")
    if place == "gpu" and not (HAS_GPU and torch.cuda.is_available()):
        pytest.skip("no GPU")
    return torch, "cuda" if place == "gpu" else "cpu"


class Arrays:
    """Makes tensors of one library on one device."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.random = np.random.default_rng(7)
        if name != "numpy":
            self.torch, self.device = torch_on(name.removeprefix("torch_"))

    def of(self, array: np.ndarray) -> Tensor:
        array = array.copy()
        if self.name == "numpy":
            return array
        bits = self.torch.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.to(self.device).view(getattr(self.torch, array.dtype.name))

    def normal(self, *shape: int, dtype: type = np.float32) -> Tensor:
        return self.of(self.random.standard_normal(shape).astype(dtype))

    def integers(self, *shape: int, low: int = -127, high: int = 128, dtype: type = np.int8) -> Tensor:
        return self.of(self.random.integers(low, high, shape).astype(dtype))

    def scales(self, *shape: int) -> Tensor:
        return self.of(self.random.uniform(0.5, 2, shape).astype(np.float32))

    def poisoned(self, *shape: int, dtype: type = np.float32) -> Tensor:
        return self.of(np.full(shape, np.nan, dtype))


def as_numpy(tensor: Tensor) -> np.ndarray:
    if isinstance(tensor, np.ndarray):
        return tensor
    torch = sys.modules["torch"]
    bits = tensor.detach().view(getattr(torch, f"int{8 * tensor.itemsize}")).cpu().numpy()
    return bits.view(str(tensor.dtype).removeprefix("torch."))


def exact(tensor: Tensor) -> np.ndarray:
    return as_numpy(tensor).astype(np.float64)


def four_bit(data: Tensor) -> np.ndarray:
    codes = as_numpy(data)
    return E2M1[np.stack([codes & 15, codes >> 4], -1).reshape(*codes.shape[:-1], -1)]


def decoded(data: Tensor, scale: Tensor, scheme: str) -> np.ndarray:
    """What codes and scales stand for, by the rules of docs/numerics.md."""
    values = four_bit(data) if "fp4" in scheme else exact(data)
    factors = 2 ** (exact(scale) - 127) if scheme.startswith("mx") else exact(scale)
    block = {"fp8_block": 128, "mxfp4": 32, "mxfp4_weight": 32, "nvfp4": 16}.get(scheme)
    if block:
        factors = factors.repeat(block, -1)[..., : values.shape[-1]]
        if len(factors) != len(values):
            factors = factors.repeat(128, 0)[: len(values)]
    return values * factors


def swish(x: np.ndarray) -> np.ndarray:
    return x * (1 + np.tanh(x / 2)) / 2


def expect_close(result: Tensor, value: np.ndarray, bound: np.ndarray | float) -> None:
    """Element by element, within `bound` and one rounding to the result's type."""
    found = as_numpy(result)
    assert found.shape == value.shape
    kind = None if found.dtype.kind == "i" else ml_dtypes.finfo(found.dtype)
    rounding = (abs(value) + bound) * float(kind.eps) / 2 + float(kind.smallest_subnormal) if kind else 0
    wrong = ~(abs(found.astype(np.float64) - value) <= bound + rounding)
    assert (
        not wrong.any()
    ), f"{wrong.sum()} of {wrong.size} are wrong: {found[wrong][:4]} for {value[wrong][:4]}"


def expect_product(
    result: Tensor,
    a: np.ndarray,
    b: np.ndarray,
    *addends: np.ndarray,
    activation: str | None = None,
    fp8: bool = False,
) -> None:
    """result = activation(a @ b + addends). Each of K + 8 steps errs by at most 2^-23 of the terms' sizes."""
    unit = 2.0**-52 if as_numpy(result).dtype == np.float64 else 2.0**-23
    # A GPU's FP8 unit keeps 13 bits, and their errors mostly cancel.
    narrow = 2.0**-10 if fp8 and HAS_GPU else 0
    sums = a @ b + sum(addends)
    bound = ((a.shape[-1] + 8) * unit + narrow) * (abs(a) @ abs(b) + sum(map(abs, addends)))
    if activation == "swiglu":
        (gate, up), (gate_bound, up_bound) = np.split(sums, 2, -1), np.split(bound, 2, -1)
        gate_bound = 1.1 * gate_bound + 2.0**-19 * abs(gate)
        sums, bound = swish(gate) * up, gate_bound * (abs(up) + up_bound) + abs(swish(gate)) * up_bound
    elif activation is not None:
        bound = 1.13 * bound + (2.0**-11 if activation == "gelu" else 2.0**-20) * (abs(sums) + 1)
        sums = {
            "relu": np.maximum(sums, 0),
            "gelu": sums * (1 + np.tanh(np.sqrt(2 / np.pi) * (sums + 0.044715 * sums**3))) / 2,
            "silu": swish(sums),
            "sigmoid": (1 + np.tanh(sums / 2)) / 2,
        }[activation]
    expect_close(result, np.asarray(sums), bound)


def run_python(*arguments: str | Path, folder: Path, **variables: str) -> subprocess.CompletedProcess[str]:
    """A new interpreter that finds the package where this one did."""
    path = str(Path(gemmsmith.__file__).parents[1])
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path} | variables,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
