"""Gives a new model's layers our methods. SGLang may load into it at any time, so we pack little."""

from typing import Any

from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.layers.moe.token_dispatcher.standard import StandardCombineInput, StandardDispatcher
from sglang.srt.runtime_context import get_exec, get_lora
from torch import Tensor
from torch.nn import Module

from ...torch._devices import reason_to_leave
from ...torch._formats.layers import Weights
from ..formats import Source
from ..layers import Dense, Experts
from ..methods import DenseMethod, overridden
from ..survey import Survey, names_read_directly, refuse_if

_FP8 = ("Fp8LinearMethod", "Fp8MoEMethod", "CompressedTensorsW8A8Fp8", "CompressedTensorsW8A8Fp8MoE")
# Models hand some of their other layers tokens that they have quantised themselves.
_DECODER_LAYERS = ("qkv_proj", "o_proj", "gate_up_proj", "down_proj")
_ACTIVATIONS = {
    ("silu", True): "swiglu",
    ("gelu", True): "geglu_erf",
    ("gelu_tanh", True): "geglu",
    ("relu2", False): "relu2",
}


class _Fp8Method(DenseMethod):
    """It derives from none of SGLang's methods, for which the layer before may quantise the tokens."""

    def __init__(self, method: object, served: Dense) -> None:
        self.served = served
        for name in "quant_config", "block_quant", "weight_block_size":
            if hasattr(method, name):
                setattr(self, name, getattr(method, name))


class _ExpertsMethod:
    """SGLang keeps the routing, and has turned each id into a local one or -1."""

    served: Experts

    def process_weights_after_loading(self, layer: Module) -> None:
        self.served.load(layer)

    def apply(self, layer: Any, dispatch_output: Any) -> object:  # noqa: ANN401
        routing, factor = dispatch_output.topk_output, layer.moe_runner_config.routed_scaling_factor
        weights: Tensor = routing.topk_weights
        result = self.served.apply(layer, dispatch_output.hidden_states, routing.topk_ids, weights, None)
        return StandardCombineInput(result if factor in (None, 1) else result.mul_(factor))


def _source_of(layer: Any) -> object | None:  # noqa: ANN401
    """What made the layer's FP8 tensors, or None if they are unquantised."""
    settings, method = get_exec(), getattr(layer, "scheme", None) or layer.quant_method
    name = type(method).__name__
    quantized = name not in ("UnquantizedLinearMethod", "UnquantizedFusedMoEMethod")
    refuse_if(quantized and name not in _FP8, f"gemmsmith does not read the tensors of {name}")
    reason = reason_to_leave(next(layer.parameters()).device, layer.params_dtype, quantized=quantized)
    refuse_if(reason, reason)
    offload = settings.offload
    refuse_if(offload.cpu_offload_gb > 0 or offload.offload_group_size > 0, "weights are offloaded")
    refuse_if(settings.deterministic.rl_on_policy_target, "the bits must be those of the trainer")
    return method if quantized else None


def _is_deterministic() -> bool:
    return bool(get_exec().deterministic.enable_deterministic_inference)


def _take_dense(layer: Any, *, is_plain: bool) -> Weights:  # noqa: ANN401
    method = _source_of(layer)
    refuse_if(layer.weight.dim() != 2, "the weights are no matrix")
    refuse_if(method and not is_plain, "the model may read their tensors, or quantise their tokens, itself")
    source = None if method is None else Source(method, layer.logical_widths)
    served = Dense(source, layer.weight.shape[1], packs=False, batch_invariant=_is_deterministic())
    weights, theirs = served.read(layer), layer.quant_method
    layer.quant_method = _Fp8Method(theirs, served) if source else overridden(theirs, DenseMethod, served)
    return weights


def _take_experts(_: str, layer: Any) -> Weights:  # noqa: ANN401
    config = layer.moe_runner_config
    method = _source_of(layer)
    is_standard = type(layer) is FusedMoE and type(layer.dispatcher) is StandardDispatcher
    refuse_if(
        not is_standard or config.no_combine, "ranks exchange their tokens, or the model sums the experts"
    )
    refuse_if(
        not (layer.runner_backend and layer.runner_backend.is_triton()),
        "another back end than Triton's runs them",
    )
    refuse_if(get_lora().enable_lora, "LoRA's adapters run inside SGLang's kernels for experts")
    refuse_if(get_exec().moe.enable_eplb, "the load balancer moves experts")
    activation = _ACTIVATIONS.get((config.activation, config.is_gated))
    constants = config.gemm1_alpha, config.gemm1_beta, config.gemm1_clamp_limit, config.swiglu_limit
    refuse_if(
        activation is None or any(constants), f"the activation {config.activation} has a form that we lack"
    )
    served = Experts(
        method,
        (layer.num_local_experts, layer.hidden_size, layer.intermediate_size_per_partition),
        config.is_gated,
        activation=activation,
        weight_on_input=config.apply_router_weight_on_input,
        batch_invariant=_is_deterministic(),
    )
    weights = served.read(layer)
    layer.quant_method = overridden(layer.quant_method, _ExpertsMethod, served)
    return weights


def take_over(model: Module) -> Survey:
    survey, plain_names = Survey("SGLang"), set(_DECODER_LAYERS) - names_read_directly(model)

    def take_dense(name: str, layer: Module) -> Weights:
        return _take_dense(layer, is_plain=name.rpartition(".")[2] in plain_names)

    for name, layer in list(model.named_modules()):
        if isinstance(layer, LinearBase | FusedMoE):
            survey.offer(name, layer, _take_experts if isinstance(layer, FusedMoE) else take_dense)
    return survey
