"""The three places where we enter vLLM: its model loader, its list of graph passes, and its cache's key."""

import functools
import logging
import os

import torch
import vllm
from vllm import envs

from ..versions import objection

# vLLM gives its handlers only to loggers below its own.
log = logging.getLogger("vllm.gemmsmith")

OLDEST, NEWEST = (0, 26), (0, 36)
_LAYERS = "vllm.model_executor.layers"
_LOADER = {
    "vllm.model_executor.model_loader.base_loader:process_weights_after_loading": (
        "model model_config target_device"
    )
}
_IN_A_WORKER = {
    f"{_LAYERS}.linear:LinearMethodBase.apply": "self layer x bias",
    f"{_LAYERS}.vocab_parallel_embedding:UnquantizedEmbeddingMethod.apply": "self layer x bias",
    f"{_LAYERS}.fused_moe.fused_moe_method_base:FusedMoEMethodBase.apply": (
        "self layer x topk_weights topk_ids shared_experts shared_experts_input"
    ),
    f"{_LAYERS}.fused_moe.routed_experts:RoutedExperts._replace_quant_method": "self quant_method",
    "vllm.compilation.passes.pass_manager:PostGradPassManager.configure": "self config",
    "vllm.compilation.passes.pass_manager:PostGradPassManager.add": "self pass_",
    "vllm.envs:compile_factors": "",
}


def _declines(hooks: dict[str, str]) -> bool:
    reason = objection(vllm.__version__, OLDEST, NEWEST, hooks)
    if reason:
        log.warning("gemmsmith changes nothing in vLLM %s: %s", vllm.__version__, reason)
    return reason is not None


@functools.cache
def _enter_the_compiler() -> None:
    from vllm.compilation.passes.pass_manager import PostGradPassManager

    from .fusion import LayerFusion
    from .takeover import cache_key

    configure = PostGradPassManager.configure

    def configure_with_our_pass(self: PostGradPassManager, config: object) -> None:
        configure(self, config)
        # It comes after vLLM's passes, which so keep the norms that they fuse with an all-reduce.
        self.add(LayerFusion(log.name))

    PostGradPassManager.configure = configure_with_our_pass
    envs.environment_variables["GEMMSMITH_VLLM"] = cache_key


@functools.cache
def install() -> None:
    """The rest waits until a model is loaded, since most of vLLM's processes load none."""
    if _declines(_LOADER):
        return
    from vllm.model_executor.model_loader import base_loader

    process = base_loader.process_weights_after_loading

    def take_over_and_process(model: object, model_config: object, target_device: torch.device) -> None:
        if not _declines(_IN_A_WORKER):
            from .takeover import take_over

            _enter_the_compiler()
            log.info("%s", take_over(model, model_config, target_device))
        process(model, model_config, target_device)

    base_loader.process_weights_after_loading = take_over_and_process
    # With this, Ray's workers are given the variable too.
    envs.environment_variables["GEMMSMITH_VLLM"] = lambda: True
    if getattr(envs, "VLLM_RELOAD_MODE", None) == "auto":
        # The other mode writes a checkpoint over the kernels' tensors, whose sizes packing changes.
        os.environ["VLLM_RELOAD_MODE"] = "layerwise"
