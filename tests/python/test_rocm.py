"""ROCm tensors reach the HIP back end, here on the stand-in for its runtime."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gemmsmith

STAND_IN = Path(gemmsmith.__file__).parents[2] / "tests" / "hip" / "stand-in"

PROGRAM = """
import numpy as np
import gemmsmith

class OnRocm:
    '''The stand-in's device memory is the host's.'''
    def __init__(self, array):
        self.array = array
    def __dlpack_device__(self):
        return 10, 1
    def __dlpack__(self, stream, **options):
        assert stream == 0
        return self.array.__dlpack__(**options)

# Small integers, whose sums are exact in any order.
random = np.random.default_rng(1)
x, weight = (random.integers(-3, 4, shape).astype(np.float16) for shape in [(5, 200), (72, 200)])
for operand in (OnRocm(weight), gemmsmith.pack(OnRocm(weight))):
    out = np.full((5, 72), np.nan, np.float16)
    gemmsmith.linear(OnRocm(x), operand, out=OnRocm(out))
    np.testing.assert_array_equal(out, x.astype(np.float64) @ weight.T)
"""


@pytest.mark.skipif(not STAND_IN.exists(), reason="the stand-in for the HIP runtime was not built")
def test_dlpack_tensors_run_on_their_own_card() -> None:
    variables = {
        "LD_LIBRARY_PATH": str(STAND_IN),
        "STAND_IN_GPUS": "gfx942,gfx1201",
        "GEMMSMITH_VERBOSE": "1",
    }
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    calls = [line for line in done.stderr.splitlines() if "hip.tiled_" in line and "gfx1201" in line]
    assert len(calls) == 2, done.stderr


def test_pytorch_for_rocm_calls_its_cards_cuda(monkeypatch: pytest.MonkeyPatch) -> None:
    torch = pytest.importorskip("torch")
    from gemmsmith._launch.pytorch import _Devices

    monkeypatch.setattr(torch.version, "hip", "7.0")
    assert _Devices()[torch.device("cuda", 1)] == "hip:1"
