"""Our layers as vLLM's quantisation methods."""

from typing import Any

from torch import Tensor
from torch.nn import Module
from vllm.model_executor.layers.linear import LinearMethodBase

from ..layers import Dense, Experts
from ..methods import DenseMethod


class OwnMethod(DenseMethod, LinearMethodBase):  # type: ignore[misc]
    """It derives from none of vLLM's methods, since code that sees one of those may read its tensors."""

    def __init__(self, served: Dense) -> None:
        self.served = served

    def create_weights(self, *_: object, **__: object) -> None:
        raise NotImplementedError("vLLM's own method has made the weights")


class ExpertsMethod:
    """vLLM keeps the routing, the shared experts and the sum over the ranks."""

    served: Experts
    is_monolithic = skip_forward_padding = has_unpadded_output = supports_eplb = False
    accepts_quantized_input = supports_pre_processed_weights = False

    def process_weights_after_loading(self, layer: Module) -> None:
        self.served.load(layer)

    def get_fused_moe_quant_config(self, layer: Module) -> None:
        return None

    def maybe_make_prepare_finalize(self, routing_tables: object = None) -> None:
        return None

    def apply(self, layer: Any, x: Tensor, topk_weights: Tensor, topk_ids: Tensor, **_: object) -> Tensor:  # noqa: ANN401
        return self.served.apply(layer, x, topk_ids, topk_weights, layer.expert_map)


class RoutingExpertsMethod(ExpertsMethod):
    """On a CPU, vLLM 0.26 leaves the routing to the method."""

    is_monolithic = True

    def apply_monolithic(self, layer: Any, x: Tensor, router_logits: Tensor, **_: object) -> Tensor:  # noqa: ANN401
        from vllm.model_executor.layers.fused_moe.cpu_fused_moe import select_experts

        weights, ids = select_experts(
            x,
            router_logits,
            layer.top_k,
            layer.use_grouped_topk,
            layer.renormalize,
            layer.topk_group,
            layer.num_expert_group,
            layer.custom_routing_function,
            layer.scoring_func,
            layer.routed_scaling_factor,
            layer.e_score_correction_bias,
        )
        return self.apply(layer, x, weights, ids)
