"""The pass's steps, in their order."""

import functools
import hashlib
from pathlib import Path
from typing import NamedTuple

from torch.fx import Graph

from .. import _core
from .epilogues import fold_gates, fold_residuals
from .norms import NormReader, fold_norms, read_norm
from .products import join_products, products_in, their_products_in
from .quantizers import fold_quantizers


class Fused(NamedTuple):
    """What the pass did with one graph."""

    calls: int
    joined: int
    gates: int
    residuals: int
    quantizers: int
    norms: int
    left: int

    def __str__(self) -> str:
        return (
            f"products on our kernels: {self.calls}, left to Inductor: {self.left}; joined: {self.joined}; "
            f"fused norms: {self.norms}, residuals: {self.residuals}, SwiGLUs: {self.gates}, "
            f"quantisers: {self.quantizers}"
        )


def fuse(graph: Graph, read: NormReader = read_norm) -> Fused:
    """Rewrites a functional ATen graph around our products. What it does not recognise stays as it is."""
    joined = join_products(graph)
    gates, residuals = fold_gates(graph), fold_residuals(graph)
    quantizers = fold_quantizers(graph)
    norms = fold_norms(graph, read)
    graph.lint()
    left = len(their_products_in(graph))
    return Fused(len(products_in(graph)), joined, gates, residuals, quantizers, norms, left)


@functools.cache
def fingerprint() -> str:
    """Of the package, for the keys of caches that hold compiled graphs."""
    digest = hashlib.sha256(_core.VERSION.encode())
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
