"""Folds the RMSNorm before a product into it."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from torch import Tensor
from torch.fx import Graph, Node

from .nodes import (
    FLOATS,
    are_alike,
    arguments,
    as_matrix,
    aten,
    calls,
    insert,
    is_stored,
    lies_in_rows,
    operands,
    ours,
    replace,
    rows_of,
    shaped_as,
    uncast,
    value,
)
from .products import changed, is_product
from .quantizers import ROW_SCHEMES


class Norm(NamedTuple):
    x: Node
    gain: Node
    eps: float
    offset: float


NormReader = Callable[[Node], Norm | None]


def norm_with(x: Node, gain: Any, eps: object) -> Norm | None:  # noqa: ANN401
    """`gain` may be a sum with a number, as in Gemma."""
    gain, offset = uncast(gain), 0.0
    for own, number in operands(gain, aten.add.Tensor):
        if isinstance(number, int | float):
            gain, offset = own, number
    if not isinstance(gain, Node) or not isinstance(value(gain), Tensor) or not value(x).dim():
        return None
    if not isinstance(eps, int | float) or eps < 0:
        return None
    width = value(x).shape[-1]
    fits = isinstance(width, int) and value(gain).shape == (width,) and value(gain).device == value(x).device
    are_floats = value(gain).dtype in FLOATS and value(x).dtype in FLOATS
    return Norm(x, gain, float(eps), float(offset)) if fits and are_floats else None


def _eps_of_mean_square(node: object, x: Node) -> float | None:
    """For mean(x², -1) + eps."""
    for mean, eps in operands(node, aten.add.Tensor, aten.add.Scalar):
        if not calls(mean, aten.mean.dim) or not isinstance(eps, int | float):
            continue
        given = arguments(mean)
        square = uncast(given["self"])
        is_power = calls(square, aten.pow.Tensor_Scalar) and (uncast(square.args[0]), square.args[1]) == (
            x,
            2,
        )
        is_square = is_power or (x, x) in operands(square, aten.mul.Tensor)
        if is_square and given["keepdim"] and list(given["dim"] or ()) in ([-1], [value(x).dim() - 1]):
            return eps
    return None


def _normalized(node: object) -> tuple[Node, float] | None:
    """The x and eps of a norm without its gain."""
    roots = [
        (x, factor)
        for x, factor in operands(node, aten.mul.Tensor)
        if calls(factor, aten.rsqrt.default)
        or (calls(factor, aten.pow.Tensor_Scalar) and factor.args[1] == -0.5)
    ]
    if calls(node, aten.div.Tensor) and calls(root := uncast(node.args[1]), aten.sqrt.default):
        roots.append((uncast(node.args[0]), root))
    for x, root in roots:
        if isinstance(x, Node) and (eps := _eps_of_mean_square(uncast(root.args[0]), x)) is not None:
            return x, eps
    return None


def read_norm(node: Node) -> Norm | None:
    """The norm that gives this node, as our operator or as PyTorch's elementwise steps."""
    if calls(node, operator.getitem) and calls(node.args[0], ours.rms_norm.default):
        given = arguments(node.args[0])
        is_alone = given["residual"] is None and given["quantize"] is None
        return Norm(given["x"], given["gain"], given["eps"], given["offset"]) if is_alone else None
    for scaled, gain in operands(uncast(node), aten.mul.Tensor):
        if found := _normalized(scaled):
            return norm_with(found[0], gain, found[1])
    return None


def _only_product_on(node: Node) -> Node | None:
    """The one user of the node's rows, if that is a product which takes them as its tokens."""
    while len(node.users) == 1:
        (user,) = node.users
        if is_product(user):
            given = arguments(user)
            is_only_x = sum(each is node for each in given.values()) == 1 and given["x"] is node
            return user if is_only_x and given["norm"] is None else None
        if rows_of(user) is not rows_of(node):
            break
        node = user
    return None


def _has_folded_residual(x: Node) -> bool:
    return is_product(product := rows_of(x)) and arguments(product).get("residual") is not None


def _is_sum_of_stored(x: Node) -> bool:
    terms = x.args if calls(x, aten.add.Tensor) and not x.kwargs else ()
    are_stored = all(isinstance(each, Node) and is_stored(each) and are_alike(each, x) for each in terms)
    return bool(terms) and are_stored and lies_in_rows(x)


def _fold_sum_and_norm(product: Node, norm: Norm) -> None:
    """As after experts or an all-reduce: one kernel adds, normalises and quantises."""
    total, given = norm.x, arguments(product)
    scheme = given.get("quantize_x")
    scheme = scheme if scheme in ROW_SCHEMES and given["x_scale"] is None else None
    x, residual = (as_matrix(total, each) for each in total.args)
    settings = {"gain": norm.gain, "eps": norm.eps, "offset": norm.offset, "quantize": scheme}
    results = insert(total, ours.rms_norm.default, x=x, residual=residual, **settings)
    tokens, *scales, new_total = (
        insert(total, operator.getitem, results, i) for i in range(len(value(results)))
    )
    changes = {"x_scale": scales[0], "quantize_x": None, "out_dtype": value(product).dtype} if scheme else {}
    replace(total, shaped_as(total, new_total))
    replace(product, shaped_as(product, changed(product, product, x=tokens, **changes)))


def fold_norms(graph: Graph, read: NormReader) -> int:
    """A norm of values that Inductor still has to compute is left to it, since one kernel then does both."""
    count = 0
    # The last cast of a norm comes first.
    for node in reversed(list(graph.nodes)):
        norm = None if node._erased or not node.users else read(node)
        if norm is None or not are_alike(node, norm.x):
            continue
        product, is_ours = _only_product_on(node), calls(node, operator.getitem)
        if product is not None and (is_stored(norm.x) or is_ours):
            settings = {"norm": norm.gain, "norm_eps": norm.eps, "norm_offset": norm.offset}
            replace(product, shaped_as(product, changed(product, product, x=norm.x, **settings)))
        elif product is not None and _is_sum_of_stored(norm.x) and norm.gain.op == "placeholder":
            _fold_sum_and_norm(product, norm)
        elif _has_folded_residual(norm.x) and not is_ours and lies_in_rows(node):
            # Unlike Inductor's, our kernel starts while the product ends.
            results = insert(node, ours.rms_norm.default, **norm._asdict())
            replace(node, insert(node, operator.getitem, results, 0))
        else:
            continue
        count += 1
    return count
