"""Turns the layouts of a call's tensors into a Plan. It runs once for each kind of call."""

import functools
import os
from typing import Any, NamedTuple, TypeAlias

from .. import _core
from .._core import Table
from .dense import Options
from .groups import ExpertOptions, GroupOptions
from .layouts import Layout, Shape
from .libraries import device_of
from .library import Library

AnyOptions: TypeAlias = Options | GroupOptions | ExpertOptions

_table: Table | None = None


class Call(NamedTuple):
    launch: _core.Launch  # It takes the addresses of the inputs, then that of the result.
    workspace_bytes: int
    shape: Shape  # Of the result.
    type: str
    copies: list[tuple[str, Shape]]  # The inputs that the kernels cannot read as they lie.
    writes_out: bool  # If the kernels cannot write `out` as it lies, the plan is for a new tensor.
    spans: list[tuple[int, int]]  # Of the inputs, then of `out`.
    leaves_rows: bool  # The kernels leave the result's rows that are in no group.
    starts_at_zero: bool  # In a new result, those rows are zero.


def use_table(table: Table | str | os.PathLike[str] | None) -> None:
    """Applies a table to later calls, in place of GEMMSMITH_TABLE and the shipped tables. None undoes it."""
    global _table
    _table = None if table is None else Table(table) if isinstance(table, Table) else Table.load(table)
    plan_call.cache_clear()


def table_in_use() -> Table | None:
    return _table


def make_plan(problem: _core.Problem, device: _core.Device, stream_k: bool | None) -> _core.Plan:
    return _core.Plan(problem, device, _table, stream_k)


@functools.lru_cache(maxsize=8192)
def plan_call(options: AnyOptions, library: Library, threads: int, tf32: bool, *described: Any) -> Call:  # noqa: ANN401
    """`described` holds the tensors' names, then their raw layouts: a flat key is the quickest to look up."""
    count = len(described) // 2
    layouts = dict(zip(described[:count], map(Layout.of, described[count:]), strict=True))
    draft = options.draft(layouts, library, tf32)
    plan = make_plan(draft.problem, device_of(layouts["x"].device, threads), draft.stream_k)
    return Call(
        _core.Launch(plan, draft.operands, draft.scalars, draft.tails),
        plan.workspace_bytes,
        draft.result.shape,
        draft.result.type,
        draft.copies,
        draft.writes_out,
        [layout.span() for layout in layouts.values()],
        draft.leaves_rows,
        draft.starts_at_zero,
    )
