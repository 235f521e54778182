"""The package's modules import only from their own layer and those below, and never in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

from support import SOURCE

PACKAGE = SOURCE / "python" / "gemmsmith"
LAYERS = [
    {"_core"},
    {"_launch", "_programs"},
    {"_packing", "_watching"},
    {"_operators"},
    {"_experts", "_functions", "_tuning"},
    {"aiter", "hipblaslt", "tritonblas", "torch", "transformers"},
    {"_graph"},
    {"_serving"},
    {"__init__", "__main__", "describe"},
]


def imports_of(path: Path) -> set[Path]:
    """Also those inside functions."""
    found = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            home = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            found |= {home / alias.name for alias in node.names} if home.is_dir() else {home}
    return found


def test_imports_lead_only_downward() -> None:
    def layer_of(module: Path) -> int:
        (layer,) = (
            index for index, names in enumerate(LAYERS) if module.relative_to(PACKAGE).parts[0] in names
        )
        return layer

    graph = {path.with_suffix(""): imports_of(path) for path in PACKAGE.rglob("*.py")}
    assert PACKAGE / "_operators" / "calls" in graph[PACKAGE / "_functions"]
    for module, imported in graph.items():
        assert all(layer_of(each) <= layer_of(module) for each in imported), module
    TopologicalSorter(graph).prepare()
