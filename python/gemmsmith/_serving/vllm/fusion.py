"""Our graph pass among vLLM's. Its own operators for norms and SwiGLU are put in the pass's terms first."""

import logging
import operator

import torch
from torch.fx import Graph, Node
from vllm.compilation.passes.inductor_pass import InductorPass

from ..._graph.fusion import fingerprint, fuse
from ..._graph.nodes import are_alike, arguments, aten, calls, insert, ours, replace, rows_of
from ..._graph.norms import Norm, norm_with, read_norm
from ..._graph.products import is_product, products_in

_IR = torch.ops.vllm_ir


def _read_norm(node: Node) -> Norm | None:
    if not calls(node, _IR.rms_norm.default):
        return read_norm(node)
    given = arguments(node)
    return None if given["variance_size"] else norm_with(given["x"], given["weight"], given["epsilon"])


def _part_sums_from_norms(graph: Graph) -> None:
    """Only beside our products. Elsewhere vLLM may have a kernel of its own for the pair."""
    tokens = {rows_of(product.args[0]) for product in products_in(graph)}
    for node in graph.find_nodes(op="call_function", target=_IR.fused_add_rms_norm.default):
        given, results = arguments(node), list(node.users)
        x, residual = given.pop("x"), given.pop("x_residual")
        is_beside = is_product(rows_of(x)) or not tokens.isdisjoint(results)
        if is_beside and are_alike(x, residual) and all(calls(each, operator.getitem) for each in results):
            total = insert(node, aten.add.Tensor, x, residual)
            parts = insert(node, _IR.rms_norm.default, x=total, **given), total
            for result in results:
                replace(result, parts[result.args[1]])


def _take_swiglus(graph: Graph) -> None:
    """Those of `custom_ops=["+silu_and_mul"]`."""
    for node in graph.find_nodes(op="call_function", target=torch.ops.higher_order.auto_functionalized):
        if str(node.args[0]) == "_C.silu_and_mul.default" and is_product(rows_of(node.kwargs["input"])):
            for result in [each for each in node.users if each.args[1] == 1]:
                replace(result, insert(node, ours.swiglu.default, node.kwargs["input"]))


class LayerFusion(InductorPass):  # type: ignore[misc]
    def __init__(self, log_name: str) -> None:
        self.log_name = log_name

    def __call__(self, graph: Graph) -> None:
        if products_in(graph):
            _part_sums_from_norms(graph)
            _take_swiglus(graph)
            logging.getLogger(self.log_name).info("gemmsmith in a graph: %s", fuse(graph, _read_norm))

    def uuid(self) -> str:
        return fingerprint()
