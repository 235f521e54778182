"""The hipBlasLt class: its five documented examples, and what its namesake gets wrong."""

from pathlib import Path

import pytest

import gemmsmith
from gemmsmith import hipBlasLt
from gemmsmith.hipblaslt import BenchError, simpleGemmBenchmark

# name: sizes, bits of A and B, bfloat, bias and ReLU, beta, compute precision, batch, the types that run
EXAMPLES = {
    "f32": ((4096, 8192, 2048), (32, 32), False, False, 0, 32, 1, "f32_r f32_r f32_r f32_r"),
    "mixed": ((4096, 8192, 2048), (32, 16), False, False, 1, 32, 1, "f32_r f16_r f32_r f32_r"),
    "bias": ((2048, 2048, 2048), (32, 16), False, True, 1, 32, 1, "f32_r f16_r f32_r f32_r"),
    "batch": ((8192, 8192, 4096), (16, 16), True, False, 0, 32, 4, "bf16_r bf16_r bf16_r f32_r"),
    "int8": ((2048, 2048, 2048), (8, 8), False, False, 0, 8, 1, "i8_r i8_r i32_r i32_r"),
}


def small() -> hipBlasLt:
    benchmark = hipBlasLt(device="cpu")
    benchmark.specifyMatrix("b", 16, 24, 32, transpose=True)
    benchmark.specifyMatrix("a", 40, 16, 32, transpose=True)
    return benchmark


@pytest.mark.parametrize("where", ["cpu", "gpu"])
@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name: str, where: str) -> None:
    if where == "gpu" and len(gemmsmith.devices()) == 1:
        pytest.skip("there is no GPU")
    sizes, bits, bfloat, fused, beta, compute, batch, types = EXAMPLES[name]
    m, n, k = (size if where == "gpu" else size // 64 for size in sizes)
    benchmark = hipBlasLt("a card", device=0 if where == "gpu" else "cpu")
    benchmark.specifyMatrix("A", m, k, precision=bits[0], bfloat=bfloat)
    benchmark.specifyMatrix("B", k, n, precision=bits[1], bfloat=bfloat)
    if fused:
        benchmark.addBias(precision=32, source="d")
    benchmark.setActivation("relu" if fused else "none")
    benchmark.setComputePrecision(compute)
    benchmark.specifyScalars(alpha=1.0, beta=beta)
    benchmark.run(batchSize=batch, validate=True)
    benchmark.showResults("hipblaslt-Gflops", "us", "norm_error", "atol", "rtol")

    ran = benchmark.getResultData()
    assert [ran[column] for column in ("m", "n", "k", "batch_count", "beta")] == [m, n, k, batch, beta]
    assert [ran[column] for column in ("a_type", "b_type", "d_type", "compute_type")] == types.split()
    assert (ran["activation_type"], ran["bias_vector"]) == (("relu", 1) if fused else ("none", 0))
    assert ran["norm_error"] < (2**-8 if bfloat else 1e-5)


def test_metrics_come_typed_and_in_the_order_asked() -> None:
    benchmark = small()
    benchmark.run(batchSize=2, warmupIterations=1)
    data = benchmark.getResultData("ldb", "alpha", "batchcount", "lda", "transA")
    assert repr(data) == "{'ldb': 24, 'alpha': 1.0, 'batchcount': 2, 'lda': 16, 'transA': 'T'}"
    with pytest.raises(KeyError, match="CPU-us"):
        benchmark.getResultData("CPU-us")


def test_the_summary_shows_what_ran(capsys: pytest.CaptureFixture[str]) -> None:
    benchmark = small()
    benchmark.specifyScalars(2, 0.5)
    benchmark.specifyMatrix("D", 40, 24, 16)
    benchmark.run(batchSize=3)
    benchmark.showResults("us")
    shown = " ".join(capsys.readouterr().out.split())
    assert "f32_r, f32_r, f16_r, f16_r Batch Size : 3 Alpha : 2 Beta : 0.5" in shown
    assert simpleGemmBenchmark(activation="gelu").getResultData("activation_type") == {
        "activation_type": "gelu"
    }


def test_sizes_are_checked_and_can_change() -> None:
    benchmark = hipBlasLt(device="cpu")
    with pytest.raises(KeyError):
        benchmark.specifyMatrix("E", 1, 1, 32)
    with pytest.raises(ValueError, match="rows is 0"):
        benchmark.specifyMatrix("A", 0, 1, 32)
    benchmark.specifyMatrix("A", 4, 8, 32)
    with pytest.raises(ValueError, match="8 columns, but B has 9 rows"):
        benchmark.specifyMatrix("B", 9, 4, 32)
    benchmark.specifyMatrix("B", 8, 4, 32)
    benchmark.specifyMatrix("A", 4, 6, 32)
    with pytest.raises(ValueError, match="6 columns"):
        benchmark.run()
    benchmark.specifyMatrix("B", 6, 4, 32)
    benchmark.run()
    assert benchmark.getResultData("k") == {"k": 6}


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'error: NO solution found!' >&2", "NO solution found"),
        ("printf '[0]:transA,us,norm_error,atol\\n    N,3,0.7,failed\\n'", "norm_error is 0.7"),
        ("exit 3", "exit status 3"),
    ],
)
def test_failures_of_another_bench_are_raised(tmp_path: Path, script: str, cause: str) -> None:
    benchmark = small()
    benchmark.run()
    benchmark.bench = tmp_path / "amd's bench"
    benchmark.bench.write_text(f"#!/bin/sh\n{script}\n")
    benchmark.bench.chmod(0o755)
    with pytest.raises(BenchError, match=cause):
        benchmark.run()
    assert benchmark.results == ""
