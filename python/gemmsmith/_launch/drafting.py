"""What all kinds of product share on their way from the tensors' layouts to a Problem."""

from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Matrices, Shape, common_device, readable
from .library import Library
from .schemes import check_scalar, encoding_of
from .types import TYPES, DType, promoted, result_type, type_of

# With `quantize_x`, these give the scale that is otherwise measured.
_STATIC_SCALES = {"x_scale": "static_scale", "x_global_scale": "static_scale"}


class Draft(NamedTuple):
    problem: _core.Problem
    scalars: _core.Scalars
    operands: list[str]  # The members of the C++ `Operands` that the inputs are, then the result's.
    result: Layout
    writes_out: bool
    copies: list[tuple[str, Shape]]
    stream_k: bool | None = None
    leaves_rows: bool = False
    starts_at_zero: bool = False


def activation_named(name: str | None) -> str:
    return str(name).lower().replace("silu", "swish")


class Drafter:
    def __init__(self, layouts: dict[str, Layout], shown: dict[str, str]) -> None:
        """`shown` has the names of those arguments that the caller knows by another."""
        self.layouts = layouts
        self.copies: list[tuple[str, Shape]] = []
        common_device({shown.get(name, name): each for name, each in layouts.items()})
        for name, layout in layouts.items():
            if layout.type == "i64" and name != "topk_ids":
                raise TypeError(f"{shown.get(name, name)} is int64, which only topk_ids may be")

    def _read(
        self, name: str, batch: Shape, rows: Shape, columns: Shape, *, by_rows: bool = False
    ) -> Matrices:
        matrices, copy = readable(self.layouts[name], batch, rows, columns, by_rows=by_rows)
        if copy is not None:
            self.copies.append((name, copy))
        return matrices

    def _has_static_scale(self, scheme: str) -> bool:
        own = "x_global_scale" if encoding_of(scheme, False).has_global_scale else "x_scale"
        for name in _STATIC_SCALES.keys() & self.layouts.keys():
            if name != own or prod(self.layouts[name].shape) != 1:
                raise InputError(
                    f"{name} is given, but quantize_x would make the scales; "
                    f"{scheme} takes at most a static {own} of one float32"
                )
            check_scalar(name, self.layouts[name])
            encoding_of(scheme, False, is_static=True)
        return own in self.layouts

    def _operands(self, members: dict[str, str], static_scale: bool) -> list[str]:
        members = members | _STATIC_SCALES if static_scale else members
        return [*(members[name] for name in self.layouts if name != "out"), "d"]

    def _result_type(self, library: Library, weights: str, wanted: DType | None, scheme: str | None) -> str:
        if wanted is not None:
            return type_of(wanted)
        if "out" in self.layouts:
            return self.layouts["out"].type
        tokens = self.layouts["x"].type
        first = promoted(tokens, weights) if library.promotes and not scheme else tokens
        scaled = any(name.endswith("_scale") for name in self.layouts)
        return result_type(first, scaled, library.quantized_result)

    def _result(self, batch: Shape, rows: Shape, columns: Shape, type: str) -> tuple[Layout, Matrices, bool]:
        """A new result's layout, what the kernels write, and whether that is `out` as it lies."""
        out, result = self.layouts.get("out"), self.layouts["x"].dense(batch + rows + columns, type)
        if out and (out.shape != result.shape or out.type != result.type):
            raise InputError(
                f"out is {TYPES[out.type].name} {list(out.shape)}, but the result is "
                f"{TYPES[result.type].name} {list(result.shape)}"
            )
        own = out.matrices(batch, rows, columns, by_rows=True) if out else None
        if own and (prod(batch) <= 1 or own.batch_stride >= prod(rows) * own.ld):
            return result, own, True
        return result, readable(result, batch, rows, columns)[0], False
