"""Which of a model's layers we serve, and why the others stay the server's."""

import ast
import functools
import inspect
import re
import sys
from collections import defaultdict

from torch.nn import Module

_EXAMPLES = 4


@functools.cache
def _read_in(module: str) -> frozenset[str]:
    try:
        source = inspect.getsource(sys.modules[module])
    except (OSError, TypeError):
        return frozenset()
    return frozenset(
        node.value.attr
        for node in (ast.walk(ast.parse(source)) if re.search(r"\.\w+\.weight", source) else ())
        if isinstance(node, ast.Attribute)
        and node.attr.startswith("weight")
        and isinstance(node.value, ast.Attribute)
    )


def names_read_directly(model: Module) -> frozenset[str]:
    """Of the layers whose tensors the model's code reaches for itself, as in `self.kv_b_proj.weight`."""
    parents = {type(module) for module in model.modules() if module._modules}
    files = {base.__module__ for parent in parents for base in parent.__mro__}
    return frozenset().union(
        *(_read_in(name) for name in files if not name.startswith(("torch.", "builtins")))
    )


class Survey:
    def __init__(self, server: str) -> None:
        self.server = server
        self.served: dict[str, list[str]] = defaultdict(list)
        self.left: dict[str, list[str]] = defaultdict(list)

    def __str__(self) -> str:
        served, left = (sum(map(len, each.values())) for each in (self.served, self.left))
        lines = [f"gemmsmith serves {served} of {served + left} layers"]
        for start, groups in ("", self.served), (f"stay {self.server}'s: ", self.left):
            lines += [f"{len(names):6}  {start}{text} ({_kinds(names)})" for text, names in groups.items()]
        return "\n".join(lines)


def _kinds(names: list[str]) -> str:
    kinds = list(dict.fromkeys(name.rpartition(".")[2] for name in names))
    return ", ".join(kinds[:_EXAMPLES]) + (", ..." if len(kinds) > _EXAMPLES else "")
