"""Turns the layouts of a call's tensors into a Plan. It runs once for each kind of call."""

import functools
import os
from math import prod
from typing import Any, NamedTuple

from .. import _core
from .._core import InputError, Table
from .layouts import Layout, Matrices, Shape, broadcast, common_device, readable
from .libraries import device_of
from .library import Library
from .packing import Packing
from .schemes import check_scalar, encoding_of
from .types import FOUR_BIT, TYPES, DType, promoted, result_type, type_of

# The members of the C++ `Operands`, by the names of the arguments.
_OPERANDS = {
    "x": "a",
    "weight": "b",
    "bias": "bias",
    "c": "c",
    "residual": "c",
    "norm": "gain",
    "x_scale": "a_scales",
    "w_scale": "b_scales",
    "x_global_scale": "a_global_scale",
    "w_global_scale": "b_global_scale",
}

# With `quantize_x`, these give the scale that is otherwise measured.
_STATIC_SCALES = {"x_scale": "static_scale", "x_global_scale": "static_scale"}

_table: Table | None = None


class Options(NamedTuple):
    is_matmul: bool = False  # The weights are [..., K, N], and not [N, K].
    activation: str | None = None
    out_dtype: DType | None = None
    batch_invariant: bool = False
    stream_k: bool | None = None
    fast_accum: bool = False
    constant_weights: bool = False
    packing: str | None = None
    quantize_x: str | None = None
    norm_eps: float = 1e-6
    norm_offset: float = 0.0


class Call(NamedTuple):
    launch: _core.Launch  # It takes the addresses of the inputs, then that of the result.
    workspace_bytes: int
    shape: Shape  # Of the result.
    type: str
    copies: list[tuple[str, Shape]]  # The inputs that the kernels cannot read as they lie.
    writes_out: bool  # If the kernels cannot write `out` as it lies, the plan is for a new tensor.
    spans: list[tuple[int, int]]  # Of the inputs, then of `out`.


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
def plan_call(options: Options, library: Library, threads: int, tf32: bool, *described: Any) -> Call:  # noqa: ANN401
    """`described` holds the tensors' names, then their raw layouts: a flat key is the quickest to look up."""
    count = len(described) // 2
    layouts = dict(zip(described[:count], map(Layout.of, described[count:]), strict=True))
    return _Planner(options, layouts, threads).plan(library, tf32)


def _squeezed(shape: Shape) -> Shape:
    return tuple(count for count in shape if count != 1)


class _Planner:
    def __init__(self, options: Options, layouts: dict[str, Layout], threads: int) -> None:
        self.options, self.layouts = options, layouts
        self.names = {"x": "a", "weight": "b"} if options.is_matmul else {"x": "x", "weight": "weight"}
        place = common_device({self.names.get(name, name): each for name, each in layouts.items()})
        self.device = device_of(place, threads)
        self.copies: list[tuple[str, Shape]] = []
        self.activation = str(options.activation).lower().replace("silu", "swish")
        self.gated = self.activation == "swiglu"
        self.x, self.w = layouts["x"], layouts["weight"]
        if options.packing is not None:
            self.w = self._plain_weights(Packing.parse(options.packing))
        self._find_axes()

    def _plain_weights(self, packing: Packing) -> Layout:
        packing.check(self.w)
        if packing.gated != self.gated:
            raise InputError(
                f"the weights were packed with gated={packing.gated}, but the activation is "
                f"{self.options.activation}; gated weights go with swiglu, and only they do"
            )
        return self.w.dense((packing.rows, packing.columns), packing.type)

    def _find_axes(self) -> None:
        """Groups the tensors' axes into the batch, the tokens and the output channels."""
        x, w = self.x.shape, self.w.shape
        both = f"{self.names['x']} has shape {list(x)} and {self.names['weight']} has shape {list(w)}"
        if not x or not w or (len(w) != 2 and not self.options.is_matmul):
            expected = "[..., M, K] and [..., K, N]" if self.options.is_matmul else "[..., K] and [N, K]"
            raise InputError(f"{both}, but they must be {expected}")
        self.batch: Shape = ()
        self.tokens = x[:-1]
        if not self.options.is_matmul:
            self.channels, depth = w[:1], w[1]
        elif len(w) == 1:
            self.channels, depth = (), w[0]
        else:
            self.channels, depth = w[-1:], w[-2]
        if len(w) > 2:
            batch = broadcast(x[:-2], w[:-2])
            if batch is None:
                raise InputError(f"{both}, but their batches must broadcast")
            self.batch, self.tokens = batch, x[-2:-1]
        self.k = 2 * x[-1] if self.x.type in FOUR_BIT else x[-1]
        if depth != (-(-self.k // 2) if self.w.type in FOUR_BIT else self.k):
            note = " (uint8 holds two 4-bit numbers)" if self.w.type in FOUR_BIT else ""
            raise InputError(f"{both}, but they must agree in K{note}")
        if self.options.is_matmul and (self.x.type in FOUR_BIT or self.w.type in FOUR_BIT):
            raise InputError(
                "matmul does not take uint8 or 4-bit numbers; linear takes those with their scales"
            )

    def _read(
        self, name: str, batch: Shape, rows: Shape, columns: Shape, *, by_rows: bool = False
    ) -> Matrices:
        matrices, copy = readable(self.layouts[name], batch, rows, columns, by_rows=by_rows)
        if copy is not None:
            self.copies.append((name, copy))
        return matrices

    def _weights(self) -> _core.Matrix:
        if self.options.packing is not None:
            return _core.Matrix("e2m1" if self.w.type in FOUR_BIT else self.w.type, "packed", 0)
        if self.options.is_matmul:
            return self._read("weight", self.batch, (self.k,), self.channels).native()
        return self._read("weight", (), self.channels, self.w.shape[1:]).native(transposed=True)

    def _vector_type(self, name: str, length: int) -> str | None:
        if name not in self.layouts:
            return None
        shape = self.layouts[name].shape
        if shape[-1:] != (length,) or prod(shape[:-1]) != 1:
            raise InputError(f"{name} has shape {list(shape)}, but must be [{length}]")
        return self._read(name, (), shape[:-1], (length,), by_rows=True).type

    def _addend(self, result: Shape) -> _core.Matrix | None:
        if "residual" in self.layouts:
            if (shape := self.layouts["residual"].shape) != result:
                raise InputError(f"residual has shape {list(shape)}, but the result has {list(result)}")
            return self._read("residual", (), result[:-1], result[-1:], by_rows=True).native()
        if "c" not in self.layouts:
            return None
        shape, full = self.layouts["c"].shape, self.batch + self.tokens + self.channels
        if broadcast(shape, full) != full:
            raise InputError(f"c has shape {list(shape)}, but must broadcast to {list(full)}")
        return self._read("c", self.batch, self.tokens, self.channels, by_rows=True).native()

    def _scales(self, name: str, lines: Shape) -> _core.ScaleShape | None:
        if name not in self.layouts:
            return None
        shape = self.layouts[name].shape
        flat = shape == lines or (len(shape) == 1 and lines != ())
        rows, columns = (shape, ()) if flat else (shape[:-1], shape[-1:])
        if len(_squeezed(rows)) > 1 and _squeezed(rows) != _squeezed(lines):
            raise InputError(f"{name} has shape {list(shape)}, but its first axes must be {list(lines)}")
        height, width = prod(rows), prod(columns)
        if min(height, width) == 1:
            matrices = self._read(name, (), (), shape, by_rows=True)._replace(ld=width)
        else:
            matrices = self._read(name, (), rows, columns)
        strides = (matrices.ld, 1) if matrices.by_rows else (1, matrices.ld)
        return _core.ScaleShape("e8m0" if matrices.type == "u8" else matrices.type, height, width, *strides)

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

    def _check_global_scales(self) -> None:
        for side in "w" if self.options.quantize_x else "xw":
            name, blocks = f"{side}_global_scale", self.layouts.get(f"{side}_scale")
            if name not in self.layouts:
                continue
            if self.layouts[name].type != "f32" or prod(self.layouts[name].shape) != 1:
                raise InputError(f"{name} must be one float32")
            if blocks is None or blocks.type != "e4m3":
                raise InputError(f"{name} belongs to NVFP4, whose {side}_scale is float8_e4m3fn")
            self._read(name, (), (), self.layouts[name].shape)

    def _result(self, library: Library) -> tuple[Layout, Matrices, bool]:
        out, wanted = self.layouts.get("out"), self.options.out_dtype
        scaled = "x_scale" in self.layouts or "w_scale" in self.layouts
        first = (
            promoted(self.x.type, self.w.type)
            if library.promotes and not self.options.quantize_x
            else self.x.type
        )
        usual = out.type if out else result_type(first, scaled, library.quantized_result)
        columns = tuple(n // 2 for n in self.channels) if self.gated else self.channels
        result = self.x.dense(
            self.batch + self.tokens + columns, usual if wanted is None else type_of(wanted)
        )
        if out and (out.shape != result.shape or out.type != result.type):
            raise InputError(
                f"out is {TYPES[out.type].name} {list(out.shape)}, but the result is "
                f"{TYPES[result.type].name} {list(result.shape)}"
            )
        own = out.matrices(self.batch, self.tokens, columns, by_rows=True) if out else None
        if own and (prod(self.batch) <= 1 or own.batch_stride >= prod(self.tokens) * own.ld):
            return result, own, True
        return result, readable(result, self.batch, self.tokens, columns)[0], False

    def plan(self, library: Library, tf32: bool) -> Call:
        scheme = self.options.quantize_x
        static_scale = scheme is not None and self._has_static_scale(scheme)
        self._check_global_scales()
        result, d, writes_out = self._result(library)
        b, b_scales = self._weights(), self._scales("w_scale", self.channels)
        # Kernels read constant weights ahead of stream order, which a copy made just now would not survive.
        constant_weights = self.options.constant_weights and not self.copies
        problem = _core.Problem(
            prod(self.tokens),
            prod(self.channels),
            self.k,
            a=self._read("x", self.batch, self.tokens, self.x.shape[-1:]).native(),
            b=b,
            d=d.native(),
            batch=prod(self.batch),
            c=self._addend(result.shape),
            a_scales=None if scheme else self._scales("x_scale", self.tokens),
            b_scales=b_scales,
            bias_type=self._vector_type("bias", prod(self.channels)),
            activation=self.activation,
            fast_accum=self.options.fast_accum,
            tf32=tf32,
            batch_invariant=self.options.batch_invariant,
            constant_weights=constant_weights,
            c_is_residual="residual" in self.layouts and self.activation != "none",
            gain_type=self._vector_type("norm", self.k),
            quantize_x=scheme,
            static_scale=static_scale,
        )
        plan = make_plan(problem, self.device, self.options.stream_k)
        operands = _OPERANDS | _STATIC_SCALES if static_scale else _OPERANDS
        inputs = [operands[name] for name in self.layouts if name != "out"]
        launch = _core.Launch(plan, [*inputs, "d"], self.options.norm_eps, self.options.norm_offset)
        spans = [layout.span() for layout in self.layouts.values()]
        return Call(launch, plan.workspace_bytes, result.shape, result.type, self.copies, writes_out, spans)
