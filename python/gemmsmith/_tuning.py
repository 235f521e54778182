"""tune and explain. They run the `gemmsmith` program, so a kernel that crashes cannot harm Python."""

import operator
import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

from ._core import InputError, Table
from ._launch import planning
from ._programs import flags_of, report

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True)
class Tuning:
    speedup: float | None
    """Over the baseline, weighted by calls. None if nothing was measured."""
    problems: list[dict[str, Any]] = field(repr=False)
    """The rows of `gemmsmith analyze --json`. `status` says whether each was measured and checked."""
    table: Table = field(repr=False)
    left_out: dict[str, int]
    """The calls that `speedup` does not cover, by reason."""


def tune(
    workload: PathLike | Iterable[PathLike | Sequence[int]],
    output: PathLike | None = None,
    *,
    dtype: str | None = None,
    device: str = "auto",
    budget: float | None = None,
    quiet: bool = False,
    **flags: object,
) -> Tuning:
    """Finds the fastest kernel for each problem of some files, or of shapes (M, N, K) or (M, N, K, count).

    `output` is the folder for the table and the report; without it, none is kept. Further keywords are
    the flags of `gemmsmith tune`, such as `buckets=True`, `tokens=[1, 8]` or `for_="optimize"`.
    """
    items: list[PathLike | Sequence[int]]
    items = [workload] if isinstance(workload, str | os.PathLike) else list(workload)
    paths = [os.fspath(item) for item in items if isinstance(item, str | os.PathLike)]
    inputs = [os.path.abspath(path) if path.startswith("-") else path for path in paths]
    shapes = "".join(_csv_row(item) for item in items if not isinstance(item, str | os.PathLike))
    if not items:
        raise InputError("the workload is empty")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch if output is None else output)
        arguments = inputs + ["-"] * bool(shapes)
        arguments += flags_of({"output": folder, "dtype": dtype, "device": device, "budget": budget} | flags)
        analysis = report("tune", arguments, stdin="M,N,K,count\n" + shapes, quiet=quiet)
        left_out = {each["reason"]: each["calls"] for each in analysis["left_out"]}
        return Tuning(analysis["speedup"], analysis["problems"], Table.load(folder / "table.json"), left_out)


def _csv_row(shape: Sequence[int]) -> str:
    if not isinstance(shape, Iterable) or len(shape) not in (3, 4):
        raise InputError(f"the workload holds {shape!r}, but takes paths, (M, N, K) and (M, N, K, count)")
    return ",".join(str(operator.index(size)) for size in [*shape, 1][:4]) + "\n"


def explain(
    m: int,
    n: int,
    k: int,
    dtype: str = "bf16",
    *,
    device: str = "auto",
    table: Table | PathLike | None = None,
    top: int = 5,
    **flags: object,
) -> dict[str, Any]:
    """The solution that a problem gets, its `source` and `predicted_us`, and the model's `candidates`.

    `device` may also be a profile such as "h100". `table` defaults to that of `use_table`. Further keywords
    are the flags of `gemmsmith explain`, such as `packed=True`.
    """
    table = planning.table_in_use() if table is None else table
    with tempfile.TemporaryDirectory() as scratch:
        if isinstance(table, Table):
            table.save(Path(scratch, "table.json"))
            table = Path(scratch, "table.json")
        arguments = ["-m", str(m), "-n", str(n), "-k", str(k)]
        arguments += flags_of({"dtype": dtype, "device": device, "table": table, "top": top} | flags)
        found = report("explain", arguments, quiet=True)
    return {"device": found["device"], **found["problems"][0], "candidates": found["candidates"]}
