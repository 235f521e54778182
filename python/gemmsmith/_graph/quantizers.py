"""Folds the quantiser of a product's tokens into it."""

import operator

import torch
from torch.fx import Graph, Node

from .nodes import CAST, FLOATS, arguments, aten, calls, ours, replace, rows_of, shaped_as, uncast, value
from .products import changed, products_in

# These give each token its own scales, in one pass over it.
ROW_SCHEMES = ("fp8_rowwise", "fp8_block", "int8")
_LARGEST = torch.finfo(torch.float8_e4m3fn).max
# A floor below this only keeps a row of zeros from dividing by zero.
_HARMLESS_FLOOR = 1e-10


def _ours(codes: Node, scale: Node) -> tuple[Node, str] | None:
    quantizer = codes.args[0] if calls(codes, operator.getitem) else None
    if not calls(quantizer, ours.quantize.default) or (codes.args, scale.args) != (
        (quantizer, 0),
        (quantizer, 1),
    ):
        return None
    given = arguments(quantizer)
    is_dynamic = given["scheme"] in ROW_SCHEMES and not given["weight"] and given["static_scale"] is None
    return (given["tensor"], given["scheme"]) if is_dynamic else None


def _without_floor(node: Node) -> Node:
    node = uncast(node)
    has_floor = calls(node, aten.clamp_min.default) and isinstance(node.args[1], float)
    return uncast(node.args[0]) if has_floor and node.args[1] <= _HARMLESS_FLOOR else node


def _spelled_out(codes: Node, scale: Node) -> tuple[Node, str] | None:
    """scale = max(|x|, -1) / 448, and codes = x / scale in FP8, which may be clamped to its range first."""
    codes, scale = rows_of(codes), uncast(rows_of(scale))
    if not calls(codes, CAST) or value(codes).dtype != torch.float8_e4m3fn:
        return None
    quotient = uncast(codes.args[0])
    for clamp, bound in (aten.clamp_max.default, _LARGEST), (aten.clamp_min.default, -_LARGEST):
        quotient = (
            uncast(quotient.args[0]) if calls(quotient, clamp) and quotient.args[1] == bound else quotient
        )
    ratio = _without_floor(scale)
    if not (calls(quotient, aten.div.Tensor) and calls(ratio, aten.div.Tensor) and ratio.args[1] == _LARGEST):
        return None
    x, divisor = map(uncast, quotient.args)
    peak = _without_floor(ratio.args[0])
    if divisor is not scale or not calls(peak, aten.amax.default):
        return None
    given = arguments(peak)
    sizes = uncast(given["self"])
    is_of_rows = given["keepdim"] and list(given["dim"]) in ([-1], [value(x).dim() - 1])
    is_of_x = calls(sizes, aten.abs.default) and uncast(sizes.args[0]) is x
    if not (is_of_rows and is_of_x and value(x).dtype in FLOATS):
        return None
    # Of the casts that lead here, the narrowest is the cheapest to store.
    steps = [quotient.args[0]]
    while steps[-1] is not x:
        steps.append(steps[-1].args[0])
    return min(reversed(steps), key=lambda step: value(step).itemsize), "fp8_rowwise"


def fold_quantizers(graph: Graph) -> int:
    count = 0
    for product in products_in(graph):
        given = arguments(product)
        codes, scale = given["x"], given.get("x_scale")
        if scale is None or given["quantize_x"] or len(codes.users) > 1 or len(rows_of(codes).users) > 1:
            continue
        if found := _ours(codes, scale) or _spelled_out(codes, scale):
            changes = {
                "x": found[0],
                "x_scale": None,
                "quantize_x": found[1],
                "out_dtype": value(product).dtype,
            }
            replace(product, shaped_as(product, changed(product, product, **changes)))
            count += 1
    return count
