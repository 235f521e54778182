"""Makes our calls of a graph's products, and joins those that share an input."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, TypeGuard

import torch
from torch.fx import Graph, Node

from .._launch.packing import Packing
from ..torch import _joining as _joining
from .nodes import (
    FLOATS,
    RESHAPES,
    are_equal,
    arguments,
    as_matrix,
    aten,
    calls,
    insert,
    ours,
    replace,
    rows_of,
    shaped_as,
    value,
)

_PLAIN = {"x", "weight", "bias", "constant_weights"}


def is_product(node: object) -> TypeGuard[Node]:
    """Whether it is a call of ours that may take on more, which `optimize`'s packed ones cannot."""
    if calls(node, ours.joined_linear.default):
        given = arguments(node)
        return given["scheme"] is None and given["layout"] is None
    return calls(node, ours.linear.default)


def products_in(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if is_product(node)]


def changed(before: Node, product: Node, **changes: object) -> Node:
    """A copy of the call with other arguments. Its tokens and its result are matrices."""
    given = arguments(product) | changes
    for name in ("x", "residual"):
        if given.get(name) is not None:
            given[name] = as_matrix(before, given[name])
    return insert(before, product.target, **given)


def packing_of(given: dict[str, Any]) -> Packing | None:
    return Packing.parse(given["packing"]) if given.get("packing") else None


def _transposed(node: Node, weights: Collection[Node]) -> Node | None:
    is_transposed = calls(node, aten.permute.default) and list(node.args[1]) == [1, 0]
    return node.args[0] if is_transposed and node.args[0] in weights else None


def _plain(node: Node, weights: Collection[Node]) -> dict[str, Any] | None:
    *biases, x, transposed = node.args
    weight = _transposed(transposed, weights)
    if node.kwargs or weight is None or any(value(bias).shape != value(weight).shape[:1] for bias in biases):
        return None
    return {"x": x, "weight": weight, "bias": biases[0] if biases else None}


def _scaled(node: Node, weights: Collection[Node]) -> dict[str, Any] | None:
    """FP8 with a scale for the tensor or for each line."""
    given = arguments(node)
    x, weight, scales = (
        given["self"],
        _transposed(given["mat2"], weights),
        (given["scale_a"], given["scale_b"]),
    )
    m, n = value(node).shape
    are_lines = all(
        value(scale).dtype == torch.float32
        and (are_equal(value(scale).numel(), 1) or are_equal(value(scale).shape, lines))
        for scale, lines in zip(scales, ((m, 1), (1, n)), strict=True)
    )
    if (
        weight is None
        or not are_lines
        or given["scale_result"] is not None
        or value(node).dtype not in FLOATS
    ):
        return None
    return {
        "x": x,
        "weight": weight,
        "bias": given["bias"],
        "x_scale": scales[0],
        "w_scale": scales[1],
        "out_dtype": value(node).dtype,
        "fast_accum": given["use_fast_accum"],
    }


_READERS = {aten.mm.default: _plain, aten.addmm.default: _plain, aten._scaled_mm.default: _scaled}


def their_products_in(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if calls(node, *_READERS)]


def take_products(graph: Graph, weights: Collection[Node], constants: Collection[Node] = ()) -> None:
    """Those of the form x @ weight.T + bias, for these `weights`. Scales may load early if `constants`."""
    for node in their_products_in(graph):
        if given := _READERS[node.target](node, weights):
            scale = given.get("w_scale")
            stored = scale.args[0] if calls(scale, aten.permute.default, *RESHAPES) else scale
            is_constant = scale is None or stored in constants
            replace(node, insert(node, ours.linear.default, **given, constant_weights=is_constant))


def _is_joinable(product: Node) -> bool:
    given = arguments(product)
    formals = product.target._schema.arguments
    are_inputs = all(given[name] is None or given[name].op == "placeholder" for name in ("weight", "bias"))
    is_plain = all(given[each.name] == each.default_value for each in formals if each.name not in _PLAIN)
    has_one_type = value(given["weight"]).dtype == value(product).dtype
    return are_inputs and is_plain and has_one_type and given["constant_weights"]


def join_products(graph: Graph) -> int:
    """Returns how many became a part of a joined one."""
    groups = defaultdict(list)
    for node in graph.nodes:
        if calls(node, ours.linear.default) and _is_joinable(node):
            given = arguments(node)
            groups[rows_of(given["x"]), given["bias"] is None].append(node)
    shared = [group for group in groups.values() if len(group) > 1]
    for group in shared:
        parts = [arguments(each) for each in group]
        joined = insert(
            group[0],
            ours.joined_linear.default,
            x=as_matrix(group[0], parts[0]["x"]),
            weights=[part["weight"] for part in parts],
            biases=[part["bias"] for part in parts if part["bias"] is not None],
            norm_eps=0.0,
            constant_weights=True,
        )
        stop = 0
        for product in group:
            start, stop = stop, stop + value(product).shape[-1]
            columns = insert(product, aten.slice.Tensor, joined, 1, start, stop)
            # Later nodes may count on dense rows. Inductor makes this copy only for those that do.
            # Without the format, the copy of one row would keep its strides, and Inductor would drop it.
            dense = insert(product, aten.clone.default, columns, memory_format=torch.contiguous_format)
            replace(product, shaped_as(product, dense))
    return sum(map(len, shared))
