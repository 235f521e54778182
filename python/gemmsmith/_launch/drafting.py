"""What all kinds of product share on their way from the tensors' layouts to a Problem."""

from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Matrices, Shape, common_device, readable
from .library import Library
from .packing import Packing
from .schemes import check_global_scales, check_group_size, check_scalar, check_zero_points, encoding_of
from .types import TYPES, DType, is_int4, promoted, result_type, type_of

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
    tails: tuple[tuple[str, str, int], ...] = ()  # The operands that lie in packed weights, and where.


def activation_named(name: str | None) -> str:
    return str(name).lower().replace("silu", "swish")


class Drafter:
    def __init__(self, layouts: dict[str, Layout], shown: dict[str, str]) -> None:
        """`shown` has the names of those arguments that the caller knows by another."""
        self.layouts = layouts
        self.copies: list[tuple[str, Shape]] = []
        self.tails: tuple[tuple[str, str, int], ...] = ()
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

    def _holds_int4(self, side: str, plain: Layout, packing: Packing | None) -> bool:
        """`side` starts the names of the weights' scales and zero points."""
        scales = self.layouts.get(f"{side}_scale")
        int4 = is_int4(plain.type, scales.type if scales else None)
        if packing is not None and int4 != packing.int4:
            raise InputError(
                f"{side}_scale is of another scheme than the packed weights '{packing}'; "
                "INT4 weights are packed together with their scales"
            )
        return int4

    def _take_companions(
        self, side: str, operand: str, plain: Layout, packing: Packing | None, group_size: int | None
    ) -> bool:
        """Sees to the weights' zero points and global scales. Returns whether there are zero points."""
        scale, zero, whole = f"{side}_scale", f"{side}_zero", f"{side}_global_scale"
        scales, zeros, wholes = (self.layouts.get(name) for name in (scale, zero, whole))
        if group_size is not None:
            check_group_size(group_size, scale, scales, plain)
        if packing is not None and (tail := packing.tail()):
            if zeros or wholes:
                raise InputError(
                    f"{zero if zeros else whole} is given, but the packed weights have their own"
                )
            zeros, wholes = (plain.dense(*tail), None) if packing.zeros else (None, plain.dense(*tail))
            member = f"{operand}_zero_points" if zeros else f"{operand}_global_scale"
            self.tails += ((member, operand, packing.extent(plain.device)[0]),)
        if wholes:
            check_global_scales(whole, wholes, scales, prod(plain.shape[:-2]))
            self._make_dense(whole)
        if zeros:
            check_zero_points(zero, zeros, scales, plain)
            # Kernels walk both with one set of strides.
            self._make_dense(zero)
            self._make_dense(scale)
        return zeros is not None

    def _make_dense(self, name: str) -> None:
        layout = self.layouts.get(name)
        if layout is not None and readable(layout, (), (), layout.shape, by_rows=True)[1] is not None:
            self.copies.append((name, layout.shape))
            self.layouts[name] = layout.dense(layout.shape)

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
