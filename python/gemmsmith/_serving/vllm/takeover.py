"""Gives a loaded model's layers our methods, unless we would be slower or lose a feature."""

import hashlib
import importlib.util
from typing import Any

import torch
from vllm import envs
from vllm.config import get_current_vllm_config
from vllm.model_executor.layers.fused_moe.routed_experts import RoutedExperts
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.vocab_parallel_embedding import ParallelLMHead, VocabParallelEmbedding
from vllm.model_executor.models.interfaces import supports_multimodal
from vllm.platforms import current_platform

from ..._graph.fusion import fingerprint
from ...torch._devices import reason_to_leave
from ...torch._formats.layers import Weights
from ..formats import Source
from ..layers import Dense, Experts
from ..methods import DenseMethod, overridden
from ..survey import Survey, names_read_directly, refuse_if
from .methods import ExpertsMethod, OwnMethod, RoutingExpertsMethod

_UNQUANTIZED = ("UnquantizedLinearMethod", "UnquantizedEmbeddingMethod", "UnquantizedFusedMoEMethod")
_DECODER_LAYERS = ("QKVParallelLinear", "MergedColumnParallelLinear", "RowParallelLinear")
_PLAIN_LAYERS = (*_DECODER_LAYERS, "ColumnParallelLinear", "ReplicatedLinear")
_GPT_OSS = {
    "activation": "swiglu",
    "interleaved": True,
    "gate_slope": 1.702,
    "gate_limit": 7.0,
    "up_offset": 1.0,
}
_ACTIVATIONS: dict[str, dict[str, Any]] = {
    "silu": {"activation": "swiglu"},
    "gelu": {"activation": "geglu_erf"},
    "gelu_tanh": {"activation": "geglu"},
    "swigluoai": _GPT_OSS,
    "silu_no_mul": {"activation": "silu"},
    "gelu_no_mul": {"activation": "gelu_erf"},
    "gelu_tanh_no_mul": {"activation": "gelu"},
    "relu2_no_mul": {"activation": "relu2"},
}
# With these, a model wants more of vLLM 0.36's kernels than the layer's result.
_SPECIAL_EXPERTS = (
    "require_partial_expert_execution",
    "_defer_moe_finalize",
    "qat_activation_key",
    "shared_expert_online_loader",
)
_LOADING = {"weight_loader", "load_weights", "get_expert_mapping"}
_ROUTER_KERNELS = ("allow_dsv3_router_gemm", "allow_fp32_router_gemm", "allow_cublas_router_gemm")
_CPU_ROUTING = "vllm.model_executor.layers.fused_moe.cpu_fused_moe"
_choices = hashlib.sha256(fingerprint().encode())


def cache_key() -> str:
    """A compiled graph holds what we chose for each layer."""
    return _choices.hexdigest()


class _Takeover:
    def __init__(self, model: Any, dtype: torch.dtype, device: torch.device) -> None:  # noqa: ANN401
        self.config, self.dtype, self.device = get_current_vllm_config(), dtype, device
        self.read_directly = names_read_directly(model)
        parallel = self.config.parallel_config
        # Training loops often call `load_weights` on the live model, which needs the checkpoint's shapes.
        self.may_be_trained = bool(
            self.config.model_config.enable_sleep_mode
            or self.config.weight_transfer_config
            or parallel.worker_extension_cls
            or parallel.distributed_executor_backend == "external_launcher"
        )
        self.reloads_in_place = getattr(envs, "VLLM_RELOAD_MODE", None) == "direct"

    def _check_setup(self, dtype: torch.dtype, *, quantized: bool) -> None:
        offload = self.config.offload_config
        reason = reason_to_leave(self.device, dtype, quantized=quantized)
        refuse_if(reason, reason)
        refuse_if(offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size, "weights are offloaded")
        refuse_if(quantized and self.reloads_in_place, "VLLM_RELOAD_MODE is direct")

    def dense(self, name: str, layer: Any) -> Weights:  # noqa: ANN401
        method, kind = layer.quant_method, type(layer).__name__
        is_read = name.rpartition(".")[2] in self.read_directly
        overlaps = getattr(self.config.compilation_config.pass_config, "fuse_gemm_comms", False)
        refuse_if(overlaps and kind in _DECODER_LAYERS, "vLLM overlaps its products with the collectives")
        has_kernels = any(getattr(layer, switch, False) for switch in _ROUTER_KERNELS)
        refuse_if(has_kernels, "vLLM multiplies this router without its method")
        if type(method).__name__ in _UNQUANTIZED:
            refuse_if(layer.weight.dim() != 2, "the weights are no matrix")
            self._check_setup(layer.weight.dtype, quantized=False)
            source, k = None, layer.weight.shape[1]
            packs = kind in _DECODER_LAYERS and not (is_read or self.may_be_trained or self.reloads_in_place)
        else:
            self._check_setup(self.dtype, quantized=True)
            refuse_if(is_read, "the model reads their quantised tensors itself")
            refuse_if(kind not in _PLAIN_LAYERS, f"a quantised {kind} may read its tensors itself")
            has_scheme = type(method).__name__ == "CompressedTensorsLinearMethod"
            source = Source(layer.scheme if has_scheme else method, layer.output_partition_sizes)
            k, packs = getattr(layer, "input_size_per_partition", layer.input_size), not self.may_be_trained
        served = Dense(source, k, packs=packs, batch_invariant=bool(envs.VLLM_BATCH_INVARIANT))
        weights = served.read(layer)
        layer.quant_method = OwnMethod(served) if packs or source else overridden(method, DenseMethod, served)
        # With these, a layer asks the one before it for quantised tokens.
        for key in ("input_quant_key", "_input_quant_key"):
            vars(layer).pop(key, None)
        _choices.update(f"{name} {packs}".encode())
        return weights

    def experts(self, name: str, layer: Any) -> Weights:  # noqa: ANN401
        method, parallel = layer.quant_method, layer.moe_config.moe_parallel_config
        quantized = type(method).__name__ not in _UNQUANTIZED
        self._check_setup(self.dtype, quantized=quantized)
        refuse_if(_computes_otherwise(layer), "the model has its own kind of experts")
        refuse_if(self.config.lora_config, "LoRA's adapters run inside vLLM's kernels for experts")
        refuse_if(parallel.enable_eplb, "the load balancer moves experts")
        refuse_if(parallel.dp_size > 1 or parallel.use_all2all_kernels, "ranks exchange their tokens")
        for setting in _SPECIAL_EXPERTS:
            refuse_if(
                getattr(layer.moe_config, setting, None) or getattr(layer, setting, None), f"{setting} is set"
            )
        served = Experts(
            method if quantized else None,
            (layer.local_num_experts, layer.hidden_size, layer.intermediate_size_per_partition),
            layer.activation.is_gated,
            weight_on_input=layer.apply_router_weight_on_input,
            batch_invariant=bool(envs.VLLM_BATCH_INVARIANT),
            **_activation_of(layer),
        )
        weights = served.read(layer)
        routes = current_platform.is_cpu() and importlib.util.find_spec(_CPU_ROUTING)
        layer._replace_quant_method(
            overridden(method, RoutingExpertsMethod if routes else ExpertsMethod, served)
        )
        return weights


def _computes_otherwise(layer: RoutedExperts) -> bool:
    """Whether its class overrides more of vLLM's than the loading, which is all that gpt-oss's does."""
    classes = [each for each in type(layer).__mro__ if each not in RoutedExperts.__mro__]
    methods = {name for each in classes for name, member in vars(each).items() if callable(member)}
    return any(hasattr(RoutedExperts, name) for name in methods - _LOADING)


def _activation_of(layer: Any) -> dict[str, Any]:  # noqa: ANN401
    name = layer.activation.value
    refuse_if(name not in _ACTIVATIONS, f"our experts lack the activation {name}")
    options = _ACTIVATIONS[name]
    if name == "silu" and layer.swiglu_limit:
        options = options | {"gate_limit": float(layer.swiglu_limit)}
    own = {"gate_slope": layer.swiglu_alpha, "up_offset": layer.swiglu_beta, "gate_limit": layer.swiglu_limit}
    agrees = all(not number or number == options.get(key) for key, number in own.items())
    refuse_if(not agrees, f"the activation {name} has unusual constants")
    return options


def take_over(model: Any, model_config: Any, device: torch.device) -> Survey:  # noqa: ANN401
    """Runs after the weights are loaded, and before vLLM's methods would rearrange them."""
    survey, takeover = Survey("vLLM"), _Takeover(model, model_config.dtype, device)
    of_text = set((model.get_language_model() if supports_multimodal(model) else model).modules())
    heads = {
        module for name, module in model.named_modules(remove_duplicate=False) if name.endswith("lm_head")
    }
    for name, layer in model.named_modules():
        is_head = isinstance(layer, ParallelLMHead) or (
            isinstance(layer, VocabParallelEmbedding) and layer in heads
        )
        if not is_head and not isinstance(layer, LinearBase | RoutedExperts):
            continue
        if layer not in of_text and not is_head:
            survey.left["they lie outside the language model"].append(name)
        elif weights := survey.offer(
            name, layer, takeover.experts if isinstance(layer, RoutedExperts) else takeover.dense
        ):
            shapes = [None if each is None else each.shape for each in weights.encoded]
            _choices.update(f"{name} {weights.scheme} {shapes}".encode())
    return survey
