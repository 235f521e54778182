"""Which of a model's layers we serve, and why the others stay the server's."""

import ast
import functools
import inspect
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator

from torch.nn import Module

from .._core import Error, Unsupported
from ..torch._formats.layers import Weights

_EXAMPLES = 4
# SGLang's models list some weights for an NPU to prefetch.
_ON_OTHER_DEVICES = re.compile(r"_is_npu( and |$)")


def _reads(node: ast.AST) -> Iterator[str]:
    if (
        isinstance(node, ast.Attribute)
        and node.attr.startswith("weight")
        and isinstance(node.value, ast.Attribute)
    ):
        yield node.value.attr
    is_elsewhere = isinstance(node, ast.IfExp) and _ON_OTHER_DEVICES.match(ast.unparse(node.test))
    for child in [node.orelse] if is_elsewhere else ast.iter_child_nodes(node):  # type: ignore[attr-defined]
        yield from _reads(child)


@functools.cache
def _read_in(module: str) -> frozenset[str]:
    try:
        source = inspect.getsource(sys.modules[module])
    except (OSError, TypeError):
        return frozenset()
    return frozenset(_reads(ast.parse(source)) if re.search(r"\.\w+\.weight", source) else ())


def names_read_directly(model: Module) -> frozenset[str]:
    """Of the layers whose tensors the model's code reaches for itself, as in `self.kv_b_proj.weight`."""
    parents = {type(module) for module in model.modules() if module._modules}
    files = {base.__module__ for parent in parents for base in parent.__mro__}
    return frozenset().union(
        *(_read_in(name) for name in files if not name.startswith(("torch.", "builtins")))
    )


def refuse_if(condition: object, reason: str | None) -> None:
    if condition:
        raise Unsupported(reason)


class Survey:
    def __init__(self, server: str) -> None:
        self.server = server
        self.served: dict[str, list[str]] = defaultdict(list)
        self.left: dict[str, list[str]] = defaultdict(list)

    def offer(self, name: str, layer: Module, take: Callable[[str, Module], Weights]) -> Weights | None:
        """`take` gives the layer our method, or raises our Error before it has changed anything."""
        try:
            weights = take(name, layer)
        except Error as error:
            self.left[str(error)].append(name)
            return None
        self.served["; ".join(filter(None, (weights.scheme, weights.remark)))].append(name)
        return weights

    def __str__(self) -> str:
        served, left = (sum(map(len, each.values())) for each in (self.served, self.left))
        lines = [f"gemmsmith serves {served} of {served + left} layers"]
        for start, groups in ("", self.served), (f"stay {self.server}'s: ", self.left):
            lines += [f"{len(names):6}  {start}{text} ({_kinds(names)})" for text, names in groups.items()]
        return "\n".join(lines)


def _kinds(names: list[str]) -> str:
    kinds = list(dict.fromkeys(name.rpartition(".")[2] for name in names))
    return ", ".join(kinds[:_EXAMPLES]) + (", ..." if len(kinds) > _EXAMPLES else "")
