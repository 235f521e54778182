"""The Problem of a call of `matmul` or `linear`."""

from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .drafting import Draft, Drafter, activation_named
from .layouts import Layout, Shape, broadcast
from .library import Library
from .packing import Packing
from .schemes import check_global_scales
from .types import FOUR_BIT, DType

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
    "w_zero": "b_zero_points",
}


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
    group_size: int | None = None

    def draft(self, layouts: dict[str, Layout], library: Library, tf32: bool) -> Draft:
        return _Product(self, layouts).draft(library, tf32)


def _squeezed(shape: Shape) -> Shape:
    return tuple(count for count in shape if count != 1)


class _Product(Drafter):
    def __init__(self, options: Options, layouts: dict[str, Layout]) -> None:
        self.options = options
        self.names = {"x": "a", "weight": "b"} if options.is_matmul else {"x": "x", "weight": "weight"}
        super().__init__(layouts, self.names)
        self.activation = activation_named(options.activation)
        self.gated = self.activation == "swiglu"
        self.x, self.w = layouts["x"], layouts["weight"]
        self.packing = None if options.packing is None else Packing.parse(options.packing)
        if self.packing is not None:
            self.w = self._plain_weights(self.packing)
        self._find_axes()

    def _plain_weights(self, packing: Packing) -> Layout:
        packing.check(self.w)
        if packing.gated != self.gated:
            raise InputError(
                f"the weights were packed with gated={packing.gated}, but the activation is "
                f"{self.options.activation}; gated weights go with swiglu, and only they do"
            )
        return self.w.dense(packing.shape, packing.type)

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

    def _weights(self) -> _core.Matrix:
        int4 = self._holds_int4("w", self.w, self.packing)
        if self.packing is not None:
            return self.packing.matrix()
        if self.options.is_matmul:
            return self._read("weight", self.batch, (self.k,), self.channels).native()
        return self._read("weight", (), self.channels, self.w.shape[1:]).native(transposed=True, int4=int4)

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

    def draft(self, library: Library, tf32: bool) -> Draft:
        scheme = self.options.quantize_x
        static_scale = scheme is not None and self._has_static_scale(scheme)
        if scheme is None and (whole := self.layouts.get("x_global_scale")):
            check_global_scales("x_global_scale", whole, self.layouts.get("x_scale"), 1)
            self._make_dense("x_global_scale")
        has_zero_points = self._take_companions("w", "b", self.w, self.packing, self.options.group_size)
        columns = tuple(n // 2 for n in self.channels) if self.gated else self.channels
        result_type = self._result_type(library, self.w.type, self.options.out_dtype, scheme)
        result, d, writes_out = self._result(self.batch, self.tokens, columns, result_type)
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
            has_zero_points=has_zero_points,
        )
        scalars = _core.Scalars(norm_eps=self.options.norm_eps, gain_offset=self.options.norm_offset)
        operands = self._operands(_OPERANDS, static_scale)
        return Draft(
            problem,
            scalars,
            operands,
            result,
            writes_out,
            self.copies,
            self.options.stream_k,
            tails=self.tails,
        )
