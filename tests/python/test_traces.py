"""The program reads what the installed PyTorch's profiler writes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from gemmsmith._programs import report

torch = pytest.importorskip("torch")
linear = torch.nn.functional.linear
pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler clears events")
BF16 = "m=8 n=32 k=64 a=bf16 b=bf16 d=bf16"


def shapes_of(program: Callable[[], object], path: Path, **options: object) -> dict[str, Any]:
    with torch.profiler.profile(**{"record_shapes": True} | options) as profiler:
        program()
        if torch.cuda.is_available():
            torch.cuda.synchronize()
    profiler.export_chrome_trace(str(path))
    return report("shapes", [str(path)], quiet=True)


def test_each_product_counts_once_with_its_layout(tmp_path: Path) -> None:
    x, w, bias, c = (torch.ones(size).bfloat16() for size in [(8, 64), (32, 64), (32,), (8, 32)])
    fp8, one = torch.float8_e4m3fn, torch.tensor(1.0)
    calls = {
        BF16: lambda: linear(x.view(2, 4, 64), w),
        f"{BF16} a_ld=128": lambda: linear(torch.cat([x, x], 1)[:, :64], w),
        f"{BF16} a_order=col_major b_order=row_major": lambda: x.T.contiguous().T @ w.T.contiguous(),
        f"{BF16} d_ld=64": lambda: torch.mm(x, w.T, out=x.clone()[:, :32]),
        f"{BF16} has_bias=1 bias=bf16": lambda: linear(x, w, bias),
        f"{BF16} has_bias=1 bias=bf16 activation=gelu": lambda: torch._addmm_activation(
            bias, x, w.T, use_gelu=True
        ),
        f"{BF16} reads_c=1": lambda: c.addmm_(x, w.T, beta=0.5),
        "m=8 n=32 k=64 batch=3 a=f32 b=f32 d=f32 b_batch_stride=0": lambda: torch.baddbmm(
            c.float(), torch.ones(3, 8, 64), w.float().T.expand(3, 64, 32), beta=0
        ),
        "m=8 n=32 k=64 a=i8 b=i8 d=i32": lambda: torch._int_mm(x.char(), w.char().T),
        "m=8 n=32 k=64 a=e4m3 b=e4m3 d=f16 a_scales=tensor b_scales=tensor": lambda: torch._scaled_mm(
            x.to(fp8), w.to(fp8).T, one, one, out_dtype=torch.float16
        ),
    }
    found = shapes_of(lambda: [call() for call in calls.values()], tmp_path / "t.json.gz", with_stack=True)
    assert [(each["problem"], each["count"]) for each in found["problems"]] == [(text, 1) for text in calls]
    assert found["unsupported"] == []


def test_times_are_the_profilers(device: str, tmp_path: Path) -> None:
    x, w, path = torch.ones(8, 64, device=device), torch.ones(32, 64, device=device), tmp_path / "trace.json"
    linear(x, w).cpu()  # The first call sets the library up, and the copy waits for it.
    (problem,) = shapes_of(lambda: [linear(x, w) for _ in range(3)], path)["problems"]
    trace = json.loads(path.read_text())
    if device == "cpu":
        events = [each for each in trace["traceEvents"] if each["name"] == "aten::mm"]
    else:
        events = [each for each in trace["traceEvents"] if each.get("cat") in ("kernel", "gpu_memset")]
    # Beside a GPU, an operator's own time may be just that of a launch.
    is_timed = device != "cpu" or not trace["deviceProperties"]
    mean = pytest.approx(sum(each["dur"] for each in events) / 3) if is_timed else None
    assert (problem["count"], problem["trace_us"]) == (3, mean)


def test_what_is_not_counted_is_named(tmp_path: Path) -> None:
    x, experts = torch.ones(8, 64).bfloat16(), torch.ones(2, 32, 64).bfloat16()

    def program() -> None:
        torch._grouped_mm(x, experts.mT, torch.tensor([4, 8], dtype=torch.int32))
        x.long() @ x.long().T

    found = shapes_of(program, tmp_path / "trace.json")
    assert found["problems"] == []
    assert {each["reason"]: each["calls"] for each in found["unsupported"]} == {
        "grouped GEMMs ('aten::_grouped_mm') are not read from traces": 1,
        "products of the type 'long int' are not supported": 1,
    }
    (left_out,) = shapes_of(lambda: x @ x.T, tmp_path / "bare.json", record_shapes=False)["unsupported"]
    assert "record_shapes=True" in left_out["reason"]
