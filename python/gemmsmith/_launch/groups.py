"""The Problem of a call of `grouped_linear` or `experts`."""

from math import inf, prod
from numbers import Real
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .drafting import Draft, Drafter, activation_named
from .layouts import Layout, Shape
from .library import Library
from .packing import Packing
from .scalings import Reading, readings
from .schemes import check_scalar, encoding_of
from .types import FOUR_BIT, TYPES, DType

GROUPINGS = ("offsets", "row_ids", "counts")

# The members of the C++ `Operands`, by the names of the arguments.
_OPERANDS = dict.fromkeys((*GROUPINGS, "topk_ids"), "groups") | {
    "x": "a",
    "x_scale": "a_scales",
    "weight": "b",
    "w_scale": "b_scales",
    "w_zero": "b_zero_points",
    "w_global_scale": "b_global_scale",
    "bias": "bias",
    "w1": "b",
    "w1_scale": "b_scales",
    "w1_zero": "b_zero_points",
    "w1_global_scale": "b_global_scale",
    "w1_bias": "bias",
    "w2": "down",
    "w2_scale": "down_scales",
    "w2_zero": "down_zero_points",
    "w2_global_scale": "down_global_scale",
    "w2_bias": "down_bias",
    "topk_weights": "router_weights",
    "expert_map": "expert_map",
    "hidden_scale": "hidden_scale",
}


class GroupOptions(NamedTuple):
    activation: str | None = None
    out_dtype: DType | None = None
    batch_invariant: bool = False
    fast_accum: bool = False
    constant_weights: bool = False
    quantize_x: str | None = None
    packing: str | None = None
    group_size: int | None = None

    def draft(self, layouts: dict[str, Layout], library: Library, tf32: bool) -> Draft:
        return _Groups(self, layouts).draft(library, tf32)


class ExpertOptions(NamedTuple):
    activation: str = "swiglu"
    out_dtype: DType | None = None
    batch_invariant: bool = False
    fast_accum: bool = False
    constant_weights: bool = False
    quantize_x: str | None = None
    w1_packing: str | None = None
    w2_packing: str | None = None
    interleaved: bool = False
    weight_on_input: bool = False
    gate_slope: float = 1.0
    gate_limit: float | None = None
    up_offset: float = 0.0
    group_size: int | None = None

    def draft(self, layouts: dict[str, Layout], library: Library, tf32: bool) -> Draft:
        return _Experts(self, layouts).draft(library, tf32)


class _Weights(NamedTuple):
    name: str
    scale: str  # The name of their scales.
    plain: Layout
    matrix: _core.Matrix
    has_zero_points: bool


def _stored(k: int, type: str) -> int:
    return -(-k // 2) if type in FOUR_BIT else k


class _Grouped(Drafter):
    """What both calls have: tokens, and weights [E, N, K] with scales and a bias."""

    def __init__(self, options: GroupOptions | ExpertOptions, layouts: dict[str, Layout]) -> None:
        super().__init__(layouts, {})
        self.shared = options
        self.x = layouts["x"]
        self.k = prod(self.x.shape[-1:]) * (2 if self.x.type in FOUR_BIT else 1)
        self.activation = activation_named(options.activation)
        self.static_scale = options.quantize_x is not None and self._has_static_scale(options.quantize_x)

    def _weights(self, name: str, scale: str, text: str | None, axes: str, gated: bool) -> _Weights:
        layout, packing = self.layouts[name], None if text is None else Packing.parse(text)
        if packing is not None:
            packing.check(layout)
            if packing.gated != gated:
                raise InputError(
                    f"{name} was packed with gated={packing.gated}, but needs gated={gated}; only weights "
                    "with the gate's rows before the up projection's are gated"
                )
            layout = layout.dense(packing.shape, packing.type)
        shape = layout.shape
        if len(shape) != 3:
            raise InputError(f"{name} has shape {list(shape)}, but must be {axes}")
        if self.shared.quantize_x and layout.type in ("f16", "bf16", "f32", "f64"):
            raise InputError(
                f"quantize_x is {self.shared.quantize_x}, but {name} is {TYPES[layout.type].name}; "
                "quantise the weights too"
            )
        side = scale.removesuffix("_scale")
        int4 = self._holds_int4(side, layout, packing)
        has_zero_points = self._take_companions(
            side, _OPERANDS[name], layout, packing, self.shared.group_size
        )
        if packing is not None:
            return _Weights(name, scale, layout, packing.matrix(), has_zero_points)
        matrices = self._read(name, shape[:1], shape[1:2], shape[2:])
        return _Weights(name, scale, layout, matrices.native(transposed=True, int4=int4), has_zero_points)

    def _check_shape(self, name: str, layout: Layout, expected: Shape, axes: str) -> None:
        if layout.shape != expected:
            note = " (uint8 holds two 4-bit numbers)" if layout.type in FOUR_BIT else ""
            raise InputError(
                f"{name} has shape {list(layout.shape)}, but must be {axes} = {list(expected)}{note}"
            )

    def _dense(self, name: str, expected: Shape, axes: str, *types: str) -> str:
        """Sees to an input that has no strides of its own, and returns its type."""
        layout = self.layouts[name]
        if layout.type not in types:
            names = " or ".join(TYPES[each].name for each in types)
            raise InputError(f"{name} is {TYPES[layout.type].name}, but must be {names}")
        self._check_shape(name, layout, expected, axes)
        return self._read(name, (), (), expected, by_rows=True).type

    def _readings(self, weights: _Weights, k: int, halves: bool = False) -> dict[str, Reading]:
        count, n, _ = weights.plain.shape
        if weights.scale in self.layouts:
            scales = self.layouts[weights.scale]
            return readings(weights.scale, scales, weights.plain.type, (count,), (n,), k, halves=halves)
        if weights.plain.type in FOUR_BIT:
            raise InputError(f"{weights.name} holds 4-bit numbers, but {weights.scale} is missing")
        return {}

    def _scalings(self, batch: Shape, *of_weights: dict[str, Reading]) -> tuple[_core.Scales, str]:
        """The tokens' scales, and the weights' scaling. Where shapes coincide, each settles the other."""
        scheme = self.shared.quantize_x
        of_x = {}
        if scheme is None and "x_scale" in self.layouts:
            lines = self.x.shape[len(batch) : -1]
            of_x = readings("x_scale", self.layouts["x_scale"], self.x.type, batch, lines, self.k)
        tokens = [encoding_of(scheme, False).scaling] if scheme else [*of_x] or ["none"]
        first, *others = ([*each] or ["none"] for each in of_weights)
        weights = [kind for kind in first if all(kind in each for each in others)]
        if not weights:
            raise InputError(f"w1 has the scaling {first[0]} and w2 has {others[0][0]}, but they must agree")
        pairs = [
            (own, kind)
            for kind in weights
            for own in tokens
            if own == "none" or (own == "block") == (kind == "block")
        ]
        own, kind = pairs[0] if pairs else (tokens[0], weights[0])
        # One token's scale has the shape of a tensor's. Tables list it with the other values of M.
        if kind == "rowwise" and kind in of_x and "hidden_scale" not in self.layouts:
            own = kind
        return self._scales("x_scale", of_x.get(own)), kind

    def _scales(self, name: str, reading: Reading | None, has_zero_points: bool = False) -> _core.Scales:
        if reading is None:
            return _core.Scales()
        encoding, batch, rows, columns = reading
        matrices = self._read(name, batch, rows, columns, by_rows=not encoding.block_k)
        order = "row_major" if matrices.by_rows else "col_major"
        ld, type = matrices.ld if encoding.block_k else 0, matrices.type.replace("u8", "e8m0")
        return _core.Scales(encoding.scaling, order, ld, matrices.batch_stride, type, has_zero_points)

    def _problem(
        self,
        grouping: str,
        weights: _Weights,
        scales: tuple[_core.Scales, _core.Scales],
        bias: str,
        d: _core.Matrix,
        tf32: bool,
        experts: _core.Experts | None = None,
    ) -> _core.Problem:
        count, n, _ = weights.plain.shape
        batch = (count,) if grouping == "counts" else ()
        tokens = self.x.shape[len(batch) : -1]
        bias_type, bias_stride = self.layouts["w2_bias"].type if "w2_bias" in self.layouts else "f32", 0
        if bias in self.layouts:
            self._check_shape(bias, self.layouts[bias], (count, n), "a row for each expert")
            bias_type, _, _, bias_stride, _ = self._read(bias, (count,), (), (n,), by_rows=True)
        # Kernels read constant weights ahead of stream order, which a copy made just now would not survive.
        is_copied = any(name.startswith("w") and not name.endswith("bias") for name, _ in self.copies)
        return _core.grouped_problem(
            grouping,
            prod(tokens),
            n,
            self.k,
            count,
            a=self._read("x", batch, tokens, self.x.shape[-1:]).native(),
            b=weights.matrix,
            d=d,
            a_scales=scales[0],
            b_scales=scales[1],
            has_bias=bias in self.layouts,
            bias_type=bias_type,
            bias_batch_stride=bias_stride,
            activation="none" if experts else self.activation,
            fast_accum=self.shared.fast_accum,
            tf32=tf32,
            batch_invariant=self.shared.batch_invariant,
            constant_weights=self.shared.constant_weights and not is_copied,
            quantize_x=self.shared.quantize_x,
            static_scale=self.static_scale,
            experts=experts,
        )


class _Groups(_Grouped):
    def __init__(self, options: GroupOptions, layouts: dict[str, Layout]) -> None:
        super().__init__(options, layouts)
        self.options = options
        given = [name for name in GROUPINGS if name in layouts]
        if len(given) != 1:
            raise InputError(f"one of offsets, row_ids and counts must be given, but {len(given)} are")
        self.grouping = given[0]

    def draft(self, library: Library, tf32: bool) -> Draft:
        options, grouping, shape, gated = (
            self.options,
            self.grouping,
            self.x.shape,
            self.activation == "swiglu",
        )
        weights = self._weights("weight", "w_scale", options.packing, "[E, N, K]", gated)
        count, n, _ = weights.plain.shape
        batch = (count,) if grouping == "counts" else ()
        if len(shape) != len(batch) + 2 or shape[:-2] != batch:
            axes = f"[E, M, K] with E = {count}" if batch else "[M, K]"
            raise InputError(f"x has shape {list(shape)}, but must be {axes} when {grouping} is given")
        self._check_shape(
            "weight", weights.plain, (count, n, _stored(self.k, weights.plain.type)), "[E, N, K]"
        )
        self._dense(grouping, *((shape[:1], "[M]") if grouping == "row_ids" else ((count,), "[E]")), "i32")

        of_weights = self._readings(weights, self.k)
        a_scales, kind = self._scalings(batch, of_weights)
        if gated and kind == "block" and n // 2 % (block := of_weights[kind].encoding.block_rows):
            raise InputError(
                f"weight has {n} rows, but with swiglu each half must be whole blocks of {block} rows"
            )
        scales = a_scales, self._scales("w_scale", of_weights.get(kind), weights.has_zero_points)
        type = self._result_type(library, weights.plain.type, options.out_dtype, options.quantize_x)
        result, d, writes_out = self._result(batch, shape[-2:-1], (n // 2 if gated else n,), type)
        return Draft(
            self._problem(grouping, weights, scales, "bias", d.native(), tf32),
            _core.Scalars(),
            self._operands(_OPERANDS, self.static_scale),
            result,
            writes_out,
            self.copies,
            leaves_rows=True,
            # Offsets mostly cover all rows, so a fill would be time lost.
            starts_at_zero=grouping != "offsets",
            tails=self.tails,
        )


class _Experts(_Grouped):
    def __init__(self, options: ExpertOptions, layouts: dict[str, Layout]) -> None:
        super().__init__(options, layouts)
        self.options = options
        self.gated = _core.expert_activation_is_gated(self.activation)
        if options.interleaved and not self.gated:
            raise InputError(f"interleaved is set, but the activation {options.activation} has no gate")
        if (options.w1_packing is None) != (options.w2_packing is None):
            raise InputError("one of w1 and w2 is packed, but both must be, or neither")

    def _scalars(self) -> _core.Scalars:
        slope, limit, offset = self.options.gate_slope, self.options.gate_limit, self.options.up_offset
        limit = inf if limit is None else limit
        # The plan keeps these, and would not see a tensor change.
        if not all(isinstance(each, Real) for each in (slope, limit, offset)):
            raise TypeError("gate_slope, gate_limit and up_offset must be plain numbers")
        if self.activation != "swiglu" and (slope, limit, offset) != (1, inf, 0):
            raise InputError(
                f"gate_slope, gate_limit and up_offset belong to swiglu, not to {self.activation}"
            )
        if not limit > 0:
            raise InputError(f"gate_limit is {limit}, but must be above 0, or None")
        return _core.Scalars(gate_slope=slope, gate_limit=limit, up_offset=offset)

    def _routing(self, down: _Weights, down_scales: _core.Scales) -> _core.Experts:
        layouts = self.layouts
        if len(ids := layouts["topk_ids"].shape) < 2:
            raise InputError(f"topk_ids has shape {list(ids)}, but must be [T, top], also for a top of 1")
        slots = (*self.x.shape[:-1], prod(layouts["topk_ids"].shape[-1:]))
        id_type = self._dense("topk_ids", slots, "[T, top]", "i32", "i64")
        router_type = self._dense("topk_weights", slots, "[T, top]", "f32", "f16", "bf16")
        mapped_ids = 0
        if "expert_map" in layouts:
            mapped_ids = max(prod(layouts["expert_map"].shape), 1)
            self._dense("expert_map", (mapped_ids,), "an entry for each id", "i32")
        if "w2_bias" in layouts:
            types = [layouts["w1_bias"].type] if "w1_bias" in layouts else ["f32", "f16", "bf16"]
            self._dense("w2_bias", down.plain.shape[:2], "[E, H]", *types)
        if "hidden_scale" in layouts:
            check_scalar("hidden_scale", layouts["hidden_scale"])
            if self.options.quantize_x != "fp8_tensor" and "x_scale" not in layouts:
                raise InputError("hidden_scale is given, but it belongs to tokens in fp8_tensor")
        return _core.Experts(
            top=slots[-1],
            mapped_ids=mapped_ids,
            wide_ids=id_type == "i64",
            router_type=router_type,
            weight_on_input=self.options.weight_on_input,
            activation=self.activation,
            interleaved=self.options.interleaved,
            down=down.matrix,
            down_scales=down_scales,
            has_down_bias="w2_bias" in layouts,
            static_scale="hidden_scale" in layouts,
        )

    def draft(self, library: Library, tf32: bool) -> Draft:
        options, halves = self.options, self.gated and not self.options.interleaved
        if len(self.x.shape) < 2:
            raise InputError(f"x has shape {list(self.x.shape)}, but must be [T, H]")
        if self.x.type == "f64":
            raise InputError("x is float64, but a layer of experts takes at most float32")
        axes = "[E, 2I, H]" if self.gated else "[E, I, H]"
        up = self._weights("w1", "w1_scale", options.w1_packing, axes, halves)
        down = self._weights("w2", "w2_scale", options.w2_packing, "[E, H, I]", False)
        (count, n, _), codes = up.plain.shape, up.plain.type
        inner = n // 2 if self.gated else n
        self._check_shape(
            "w1", up.plain, (count, 2 * inner if self.gated else n, _stored(self.k, codes)), axes
        )
        if down.plain.type != codes:
            raise InputError(f"w2 is {TYPES[down.plain.type].name}, but w1 is {TYPES[codes].name}")
        self._check_shape("w2", down.plain, (count, self.k, _stored(inner, codes)), "[E, H, I]")

        if up.has_zero_points != down.has_zero_points:
            raise InputError("one of w1 and w2 has zero points, but both must have them, or neither")
        of_up, of_down = self._readings(up, self.k, halves), self._readings(down, inner)
        a_scales, kind = self._scalings((), of_up, of_down)
        scales = a_scales, self._scales("w1_scale", of_up.get(kind), up.has_zero_points)
        routing = self._routing(down, self._scales("w2_scale", of_down.get(kind), down.has_zero_points))
        type = self._result_type(library, codes, options.out_dtype, options.quantize_x)
        result, d, writes_out = self._result((), self.x.shape[:-1], (self.k,), type)
        problem = self._problem("routed", up, scales, "w1_bias", d.native(), tf32, routing)
        operands = self._operands(_OPERANDS, self.static_scale)
        return Draft(problem, self._scalars(), operands, result, writes_out, self.copies, tails=self.tails)
