"""The package as a whole: its stubs, its independence, the GIL, DLPack, and tuning."""

import ast
import json
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import gemmsmith
from gemmsmith import InputError, Table, _core
from support import BF16, HAS_GPU, SOURCE, Arrays, exact, expect_product, run_python

QUICK = {"device": "cpu", "top": 2, "rounds": 1, "round_us": 10}


def test_the_stub_lists_what_the_module_has() -> None:
    def listed(body: list[ast.stmt]) -> set[str]:
        names = {node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)}
        names |= {ast.unparse(node.target) for node in body if isinstance(node, ast.AnnAssign)}
        return {name for name in names if not name.startswith("_")}

    def present(owner: object) -> set[str]:
        return {name for name in vars(owner) if not name.startswith("_")}

    stub = ast.parse(Path(gemmsmith.__file__).with_name("_core.pyi").read_text())
    assert listed(stub.body) == present(_core)
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert listed(node.body) == present(getattr(_core, node.name))


def test_a_program_without_pytorch_is_logged_and_tuned(tmp_path: Path) -> None:
    program = (
        "import sys; sys.modules['torch'] = None; import gemmsmith, numpy; "
        "x, s = gemmsmith.quantize(numpy.ones((2, 64), 'f4'), 'int8'); "
        "print(gemmsmith.linear(x[:1], x, x_scale=s[:1], w_scale=s).round().tolist())"
    )
    assert run_python("-c", program, folder=tmp_path, GEMMSMITH_LOG="calls.log").stdout == "[[64.0, 64.0]]\n"
    shapes = run_python("-m", "gemmsmith", "shapes", "calls.log", "--json", folder=tmp_path)
    assert [(each["m"], each["n"], each["dtype"]) for each in json.loads(shapes.stdout)["problems"]] == [
        (1, 2, "int8")
    ]
    gemmsmith.tune(tmp_path / "calls.log", tmp_path / "out", quiet=True, **QUICK)
    counting = program + "; print(gemmsmith.table_counts().hits)"
    assert run_python("-c", counting, folder=tmp_path, GEMMSMITH_TABLE="out/table.json").stdout.endswith(
        "\n1\n"
    )


def test_pytorch_can_be_imported_afterwards(tmp_path: Path) -> None:
    pytest.importorskip("torch")
    program = "import gemmsmith, torch; print(gemmsmith.linear(torch.ones(3), torch.ones(2, 3)).tolist())"
    assert run_python("-c", program, folder=tmp_path).stdout == "[3.0, 3.0]\n"


def test_the_gil_is_released() -> None:
    """With so long a switch interval, the other thread runs only if this one lets go of the GIL."""
    a, out = np.ones((256, 256), np.float32), np.empty((256, 256), np.float32)
    gemmsmith.matmul(a, a, out)
    gate, ran = threading.Event(), []
    thread = threading.Thread(target=lambda: ran.append(gate.wait()))
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread.start()
        gate.set()
        for _ in range(5000):
            if not ran:
                gemmsmith.matmul(a, a, out)
        assert ran
    finally:
        sys.setswitchinterval(usual)
        thread.join()


class Foreign:
    """A tensor that speaks DLPack and nothing else."""

    def __init__(self, tensor: object) -> None:
        self.__dlpack_device__ = tensor.__dlpack_device__
        self.tensor = tensor

    def __dlpack__(self, **arguments: object) -> object:
        return self.tensor.__dlpack__(**arguments)


def test_dlpack(arrays: Arrays) -> None:
    dtype = np.float32 if arrays.name == "numpy" else BF16
    x, weight, out = (arrays.normal(*shape, dtype=dtype) for shape in [(5, 64), (64, 24), (5, 24)])
    take = np.from_dlpack if arrays.name == "numpy" else arrays.torch.from_dlpack
    expect_product(take(gemmsmith.matmul(Foreign(x), Foreign(weight))), exact(x), exact(weight))
    gemmsmith.linear(Foreign(x), gemmsmith.pack(Foreign(weight.T)), out=Foreign(out))
    expect_product(out, exact(x), exact(weight))
    with pytest.raises(InputError, match="pass a contiguous one"):
        gemmsmith.matmul(Foreign(x[:, ::2]), Foreign(weight[::2]))


def test_dlpack_respects_read_only() -> None:
    a, out = np.ones((2, 2), np.float32), np.zeros((2, 2), np.float32)
    a.flags.writeable = out.flags.writeable = False
    with pytest.raises(InputError, match="read-only"):
        gemmsmith.matmul(Foreign(a), Foreign(a), Foreign(out))


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
@pytest.mark.parametrize("library", ["cupy", "jax.numpy"])
def test_other_libraries_on_a_gpu(library: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module, arrays = pytest.importorskip(library), Arrays("numpy")
    a, b = arrays.normal(7, 96, dtype=np.float16), arrays.normal(96, 40, dtype=np.float16)
    result = gemmsmith.matmul(module.asarray(a), module.asarray(b))
    assert type(result) is type(module.asarray(a))
    expect_product(result.get() if library == "cupy" else np.asarray(result), exact(a), exact(b))


def test_tune_and_tables(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    tuning = gemmsmith.tune([(4, 96, 64), (16, 96, 64, 3)], dtype="f32", **QUICK)
    assert "done in" in capsys.readouterr().err
    assert sorted((each["m"], each["count"], each["status"]) for each in tuning.problems) == [
        (4, 1, "ok"),
        (16, 3, "ok"),
    ]
    assert tuning.speedup > 0 and len(tuning.table) == 2
    tuning.table.save(tmp_path / "table.json")
    row = Table.load(tmp_path / "table.json").rows()[0]

    x, weight = np.ones((4, 64), np.float32), np.ones((96, 64), np.float32)
    gemmsmith.linear(x, weight)
    before = gemmsmith.table_counts()
    try:
        gemmsmith.use_table(tmp_path / "table.json")
        gemmsmith.linear(x, weight)
        explanation = gemmsmith.explain(4, 96, 64, "f32", device="cpu")
        assert (explanation["source"], explanation["solution"]) == ("table", row.solution)
        row.solution = "cpu.gone"
        tuning.table.add(row)
        gemmsmith.use_table(tuning.table)
        assert (gemmsmith.linear(x, weight) == 64).all()
    finally:
        gemmsmith.use_table(None)
    gemmsmith.linear(x, weight)
    after = gemmsmith.table_counts()
    assert (after.hits - before.hits, after.passed_over - before.passed_over) == (1, 1)


def test_explain_on_a_profile() -> None:
    explanation = gemmsmith.explain(8, 4096, 4096, "fp8_block", device="h100", top=3, packed=True)
    assert explanation["solution"].startswith("cuda.") and explanation["predicted_us"] > 0
    assert [each["rank"] for each in explanation["candidates"]] == [1, 2, 3]


def test_refusals_name_their_cause(tmp_path: Path) -> None:
    config = SOURCE / "data" / "models" / "qwen3-32b.json"
    for message, call in {
        "missing.log": lambda: gemmsmith.tune(tmp_path / "missing.log"),
        "workload is empty": lambda: gemmsmith.tune([]),
        "workload holds 4": lambda: gemmsmith.tune((4, 96, 64)),
        "--tokens has '0'": lambda: gemmsmith.tune(config, tokens=[1, 0]),
        "--speed": lambda: gemmsmith.explain(1, 1, 1, speed=3),
        "unknown precision": lambda: gemmsmith.explain(1, 1, 1, "f128"),
        "qwen3-32b.json": lambda: gemmsmith.use_table(config),
        "unknown device": lambda: gemmsmith.find_device("abacus"),
    }.items():
        with pytest.raises(InputError, match=message):
            call()
