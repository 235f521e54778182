"""Folds what follows a product into it: SwiGLU, and the sum with a residual."""

import operator
from typing import NamedTuple

from torch.fx import Graph, Node

from .._launch.schemes import SCHEMES
from .nodes import (
    FLOATS,
    are_alike,
    arguments,
    aten,
    calls,
    leads_only_to,
    lies_in_rows,
    operands,
    ours,
    replace,
    rows_of,
    shaped_as,
    uncast,
    value,
)
from .products import changed, is_product, packing_of

_BLOCK = SCHEMES["fp8_block"].weights.block_rows


class _Columns(NamedTuple):
    whole: Node
    start: int
    stop: int


def _columns(node: Node) -> _Columns | None:
    """Of a product's result."""
    node = rows_of(node)
    if is_product(node):
        return _Columns(node, 0, value(node).shape[-1])
    if calls(node, aten.slice.Tensor):
        given = arguments(node)
        start = (given["start"] or 0) if given["step"] == 1 else None
    elif calls(node, operator.getitem) and calls(
        node.args[0], aten.split.Tensor, aten.split_with_sizes.default
    ):
        given = arguments(node.args[0])
        start = sum(part.shape[-1] for part in value(node.args[0])[: node.args[1]])
    else:
        return None
    source, width = given["self"], value(node).shape[-1]
    outer = _columns(source) if given["dim"] in (-1, value(source).dim() - 1) else None
    if outer is None or not isinstance(start, int) or not isinstance(width, int):
        return None
    start += outer.start if start >= 0 else outer.stop
    return _Columns(outer.whole, start, start + width)


def _input_of_silu(node: object) -> Node | None:
    """PyTorch spells it x * sigmoid(x), or x / (1 + exp(-x))."""
    for x, other in operands(node, aten.mul.Tensor):
        if calls(other, aten.sigmoid.default) and uncast(other.args[0]) is x:
            return x
    if calls(node, aten.div.Tensor):
        x, divisor = map(uncast, node.args)
        for power, one in operands(divisor, aten.add.Tensor):
            exponent = power.args[0] if one == 1 and calls(power, aten.exp.default) else None
            if calls(exponent, aten.neg.default) and uncast(exponent.args[0]) is x:
                return x
    return None


def _gated_product(node: Node) -> Node | None:
    """The product whose halves give the node as silu(gate) * up."""
    if calls(node, ours.swiglu.default):
        return whole if is_product(whole := rows_of(node.args[0])) else None
    for activated, up in operands(node, aten.mul.Tensor):
        gate = _input_of_silu(activated)
        if gate is None or not isinstance(up, Node) or not are_alike(gate, up):
            continue
        if first := _columns(gate):
            whole, width = first.whole, value(first.whole).shape[-1]
            if (first, _columns(up)) == ((whole, 0, width / 2), (whole, width / 2, width)):
                return whole
    return None


def _ends_in_sums(product: Node) -> bool:
    given = arguments(product)
    return given["activation"] is None and given.get("residual") is None and value(product).dtype in FLOATS


def fold_gates(graph: Graph) -> int:
    count = 0
    for node in list(graph.nodes):
        product = None if node._erased else _gated_product(node)
        if product is None or not _ends_in_sums(product) or value(node).dtype != value(product).dtype:
            continue
        given, half = arguments(product), value(node).shape[-1]
        has_blocks = given.get("w_scale") is not None and value(given["w_scale"]).numel() % (2 * half) != 0
        if (has_blocks and half % _BLOCK) or not leads_only_to(product, node) or not lies_in_rows(node):
            continue
        # Both forms have the same bytes.
        packing = packing_of(given)
        layout = {} if packing is None else {"packing": str(packing._replace(gated=True))}
        replace(node, shaped_as(node, changed(node, product, activation="swiglu", **layout)))
        count += 1
    return count


def fold_residuals(graph: Graph) -> int:
    count = 0
    for node in list(graph.nodes):
        if node._erased or not calls(node, aten.add.Tensor) or node.kwargs:
            continue
        for term, residual in (node.args, node.args[::-1]):
            product = rows_of(term)
            if (
                not calls(product, ours.linear.default)
                or not isinstance(residual, Node)
                or not _ends_in_sums(product)
            ):
                continue
            if (
                are_alike(term, node)
                and are_alike(residual, node)
                and lies_in_rows(node)
                and _feeds_only(product, term, node, residual)
            ):
                replace(node, shaped_as(node, changed(node, product, residual=residual)))
                count += 1
                break
    return count


def _feeds_only(product: Node, term: Node, total: Node, residual: Node) -> bool:
    chain = [term]
    while chain[-1] is not product:
        chain.append(chain[-1].args[0])
    return residual is not term and total in term.users and all(len(each.users) == 1 for each in chain)
