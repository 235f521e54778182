"""`torch.compile(model, backend="gemmsmith")`: our pass, and then Inductor."""

import logging
import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._guards import TracingContext
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch.fx import Graph, GraphModule
from torch.fx.experimental.symbolic_shapes import guard_float
from torch.nn import Parameter

from ..torch._devices import reason_to_leave
from ..torch._joining import can_join, join
from .fusion import fingerprint, fuse
from .nodes import aten, calls, value
from .products import take_products, their_products_in

log = logging.getLogger("gemmsmith.compile")
_HOOK = "post_grad_custom_pre_pass"
_Kind = tuple[torch.device, torch.dtype]


@dataclass(frozen=True)
class _Pass(CustomGraphPass):  # type: ignore[misc]
    kinds: frozenset[_Kind]
    """Of the weights whose products become ours."""

    def __call__(self, graph: Graph) -> None:
        inputs = graph.find_nodes(op="placeholder")
        # Inductor also brings inner graphs, as of flex attention, and backward ones. They have other inputs.
        origins = [node.meta.get("desc") for node in inputs]
        if not origins or any(origin is None or origin.is_tangent() for origin in origins):
            if left := their_products_in(graph):
                log.info("products in an inner or backward graph, left to Inductor: %d", len(left))
            return
        parameters = [inputs[index] for index in TracingContext.get().fw_metadata.static_input_indices]
        constants = {
            node
            for node in parameters
            if isinstance(value(node), Tensor)
            and all(isinstance(size, int) for size in value(node).shape)
            and not any(calls(user, aten.copy_.default) for user in node.users)
        }
        weights = {node for node in constants if (value(node).device, value(node).dtype) in self.kinds}
        take_products(graph, weights, constants)
        log.info("%s", fuse(graph))

    def uuid(self) -> str | None:
        """None turns Inductor's cache off, without which there would be nothing to log."""
        return None if log.isEnabledFor(logging.INFO) else f"{fingerprint()} {sorted(map(str, self.kinds))}"


def _kinds_to_take(tensors: Sequence[Tensor]) -> frozenset[_Kind]:
    kinds = set()
    for device, dtype in {
        (each.device, each.dtype) for each in tensors if each.dim() == 2 and each.is_floating_point()
    }:
        is_fp8 = dtype == torch.float8_e4m3fn
        if reason := reason_to_leave(device, torch.bfloat16 if is_fp8 else dtype, quantized=is_fp8):
            log.info("products in %s on %s are left to Inductor: %s", dtype, device, reason)
        else:
            kinds.add((device, dtype))
    return frozenset(kinds)


def _can_move(part: object) -> bool:
    """Whether it is a parameter with a storage of its own, so that no view of it would be left behind."""
    if type(part) is not Parameter or not part.is_contiguous() or part.nbytes % 16:
        return False
    storage = part.untyped_storage()
    # The two owners are the parameter and `storage`.
    return torch._C._storage_Use_Count(storage._cdata) <= 2


def _sharing_an_input(
    module: GraphModule, inputs: Sequence[object], kinds: frozenset[_Kind]
) -> list[list[Any]]:
    """The weights, and the biases, that one product can read once they lie end to end."""
    given = dict(zip(module.graph.find_nodes(op="placeholder"), inputs, strict=True))
    layers = defaultdict(list)
    for node in module.graph.find_nodes(op="call_function", target=torch.nn.functional.linear):
        x, weight, bias = (*node.args, None, None, None)[:3]
        weight = given.get(weight)
        if type(weight) is Parameter and (weight.device, weight.dtype) in kinds:
            layers[x, weight.dtype, bias is None].append((weight, given.get(bias)))
    groups = [list(parts) for each in layers.values() for parts in zip(*each, strict=True)]
    return [parts for parts in groups if len(parts) > 1 and all(map(_can_move, parts)) and can_join(parts)]


def _fix_epsilons(module: GraphModule) -> None:
    """`dynamic=True` makes an input of every float attribute, but our norms take epsilon as a number."""
    for node in module.graph.find_nodes(op="call_function", target=operator.add):
        terms = node.all_input_nodes
        if any(term.target in ("mean", torch.mean) for term in terms):
            for number in (term.meta.get("example_value") for term in terms if term.target == "item"):
                if isinstance(number, torch.SymFloat) and number.node.has_hint():
                    guard_float(number)


def compile_graph(
    module: GraphModule,
    inputs: Sequence[object],
    *,
    mode: str | None = None,
    options: dict[str, Any] | None = None,
) -> Callable[..., Any]:
    """`mode` and `options` are Inductor's."""
    options, groups = dict(options or {}), []
    tensors = [each for each in inputs if isinstance(each, Tensor)]
    if torch.__version__ < "2.9":
        log.warning("gemmsmith's pass needs PyTorch 2.9, so the graph is left to Inductor")
    elif torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
        log.info("the graph records gradients, so it is left to Inductor")
    elif options.get(_HOOK) or getattr(torch._inductor.config, _HOOK):
        log.warning("Inductor's %s is taken, so gemmsmith leaves the graph to it", _HOOK)
    else:
        kinds = _kinds_to_take(tensors)
        options[_HOOK] = _Pass(kinds)
        groups = _sharing_an_input(module, inputs, kinds)
        _fix_epsilons(module)
    compiled = torch._TorchCompileInductorWrapper(mode, options, None)(module, inputs)  # type: ignore[no-untyped-call]
    # Only now, since the compiler expects the parameters where they lay while they were traced.
    for parts in groups:
        join(parts)
        # Kernels read constant weights ahead of stream order.
        if parts[0].is_cuda:
            torch.cuda.synchronize(parts[0].device)
    return compiled
