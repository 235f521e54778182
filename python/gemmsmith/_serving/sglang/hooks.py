"""The place where we enter SGLang: after it has built a model, and before it loads the weights."""

import functools
import logging

from sglang.srt.plugins.hook_registry import HookRegistry, HookType
from sglang.version import __version__
from torch.nn import Module

from ..versions import objection

log = logging.getLogger("sglang.gemmsmith")

OLDEST = NEWEST = (1, 0)
_BUILDER = "sglang.srt.model_loader.loader._initialize_model"
_METHODS = "sglang.srt.layers.quantization.base_config"
_HOOKS = {
    f"{_METHODS}:LinearMethodBase.apply": "self layer x bias",
    f"{_METHODS}:FusedMoEMethodBase.apply": "self layer dispatch_output",
    "sglang.srt.layers.moe.token_dispatcher.standard:StandardCombineInput": "hidden_states route_index",
    "sglang.srt.runtime_context:get_exec": "",
}


def _declines(hooks: dict[str, str]) -> bool:
    reason = objection(__version__, OLDEST, NEWEST, hooks)
    if reason:
        log.warning("gemmsmith changes nothing in SGLang %s: %s", __version__, reason)
    return reason is not None


def _after_building(model: Module, *_: object, **__: object) -> None:
    if not _declines(_HOOKS):
        from .takeover import take_over

        log.info("%s", take_over(model))


@functools.cache
def install() -> None:
    if not _declines({}):
        HookRegistry.register(_BUILDER, _after_building, HookType.AFTER)
