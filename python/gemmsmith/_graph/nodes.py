"""Reading and writing the nodes of a functional ATen graph."""

import operator
from collections.abc import Callable
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch._guards import detect_fake_mode
from torch._prims_common import is_contiguous
from torch.fx import Node, map_arg
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq

from .. import _operators as _operators

aten, ours = torch.ops.aten, torch.ops.gemmsmith
FLOATS = (torch.float32, torch.float16, torch.bfloat16)
RESHAPES = (aten.reshape.default, aten.view.default, aten._unsafe_view.default)
_COPIES = (aten.alias.default, aten.detach.default, aten.clone.default)
CAST = torch.ops.prims.convert_element_type.default
_LONGEST_PATTERN = 32


def calls(node: object, *targets: object) -> TypeGuard[Node]:
    return isinstance(node, Node) and node.op == "call_function" and node.target in targets


def value(node: Node) -> Any:  # noqa: ANN401
    """The fake tensor that stands for the node's result."""
    return node.meta.get("val")


def are_equal(first: object, second: object) -> bool:
    """Of sizes or shapes, whatever the number of tokens."""
    return statically_known_true(sym_eq(first, second))


def are_alike(first: Node, second: Node) -> bool:
    """Whether both are tensors of one type and shape. A node may also stand for a size."""
    one, other = value(first), value(second)
    if not isinstance(one, Tensor) or not isinstance(other, Tensor):
        return False
    return (one.dtype, one.device) == (other.dtype, other.device) and are_equal(one.shape, other.shape)


def lies_in_rows(node: Node) -> bool:
    """Our results do. Later nodes and the caller may count on the strides of the one that they replace."""
    return is_contiguous(value(node), false_if_dde=True)


def arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults."""
    formals = node.target._schema.arguments
    defaults = {formal.name: formal.default_value for formal in formals}
    return defaults | dict(zip(defaults, node.args, strict=False)) | node.kwargs


def insert(before: Node, target: Callable[..., Any], *args: object, **named: object) -> Node:
    """A new call. If all arguments are named, they are put in the schema's order."""
    if not args:
        formals = target._schema.arguments  # type: ignore[attr-defined]
        args, named = tuple(named.get(formal.name, formal.default_value) for formal in formals), {}
    with before.graph.inserting_before(before):
        node = before.graph.call_function(target, args, named)
    fakes = map_arg(args, value)
    with detect_fake_mode(fakes):
        node.meta["val"] = target(*fakes, **named)
    return node


def replace(old: Node, new: Node) -> None:
    """Also erases what only `old` needed, so that each node's users are the live ones."""
    old.replace_all_uses_with(new)
    unused = [old]
    while unused:
        node = unused.pop()
        if node.op == "call_function" and not node.users and not node._erased and not node.is_impure():
            unused += node.all_input_nodes
            node.graph.erase_node(node)


def _keeps_rows(node: Node) -> bool:
    if calls(node, *RESHAPES):
        return are_equal(value(node).shape[-1:], value(node.args[0]).shape[-1:])
    return calls(node, *_COPIES)


def rows_of(node: Node) -> Node:
    """The earliest node with the same rows in the same order."""
    while _keeps_rows(node):
        node = node.args[0]
    return node


def uncast(node: Any) -> Any:  # noqa: ANN401
    """The node before its casts between floating-point types, whose roundings fusion may drop."""
    while calls(node, *_COPIES) or (
        calls(node, CAST) and value(node).dtype in FLOATS and value(node.args[0]).dtype in FLOATS
    ):
        node = node.args[0]
    return node


def operands(node: object, *targets: object) -> list[tuple[Any, Any]]:
    """Those of a commutative call without `alpha`, in both orders and before their casts."""
    if not calls(node, *targets) or node.kwargs or len(node.args) != 2:
        return []
    first, second = map(uncast, node.args)
    return [(first, second), (second, first)]


def is_stored(node: Node) -> bool:
    """Whether the values lie in memory anyway. Inductor computes others inside the kernel that reads them."""
    node = rows_of(node)
    while calls(node, operator.getitem):
        node = node.args[0]
    is_foreign = getattr(node.target, "namespace", None) not in ("aten", "prims")
    return is_foreign or calls(node, aten.mm.default, aten.addmm.default)


def leads_only_to(start: Node, end: Node) -> bool:
    """Whether nothing else sees what is computed from `start`."""
    seen, waiting = {end}, [start]
    while waiting:
        node = waiting.pop()
        if node.op == "output" or node.is_impure() or len(seen) > _LONGEST_PATTERN:
            return False
        waiting += [user for user in node.users if user not in seen]
        seen.update(node.users)
    return True


def as_matrix(before: Node, node: Node) -> Node:
    shape = value(node).shape
    return node if len(shape) == 2 else insert(before, aten.reshape.default, node, [-1, shape[-1]])


def shaped_as(model: Node, matrix: Node) -> Node:
    """The matrix in the shape of the node that it is to replace."""
    shape = value(model).shape
    if len(shape) == 2:
        return matrix
    return insert(model, aten.reshape.default, matrix, [_size_before(model, size) for size in shape])


def _size_before(model: Node, size: int | torch.SymInt) -> int | Node:
    """Asking `model` itself would keep it alive."""
    if isinstance(size, int):
        return size
    node = model.prev
    while node.op != "root":
        if isinstance(value(node), torch.SymInt) and are_equal(value(node), size):
            return node
        node = node.prev
    return -1
