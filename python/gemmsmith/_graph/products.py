"""Makes our calls of a graph's products, and joins those that share an input."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, TypeGuard

from torch.fx import Graph, Node

from .._launch.packing import Packing
from ..torch import _joining as _joining
from .nodes import (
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


def take_products(graph: Graph, weights: Collection[Node]) -> int:
    """Those of the form x @ weight.T + bias, for these `weights`."""
    count = 0
    for node in [node for node in graph.nodes if calls(node, aten.mm.default, aten.addmm.default)]:
        *biases, x, transposed = node.args
        if node.kwargs or not calls(transposed, aten.permute.default):
            continue
        weight, axes = transposed.args
        is_plain = all(value(bias).shape == value(weight).shape[:1] for bias in biases)
        if weight in weights and list(axes) == [1, 0] and is_plain:
            bias = biases[0] if biases else None
            replace(
                node, insert(node, ours.linear.default, x=x, weight=weight, bias=bias, constant_weights=True)
            )
            count += 1
    return count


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
            dense = insert(product, aten.clone.default, columns)
            replace(product, shaped_as(product, dense))
    return sum(map(len, shared))
