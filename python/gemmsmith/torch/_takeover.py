"""Takes over the quantised layers of a model that transformers has loaded."""

import copy
import warnings
from collections.abc import Container
from functools import partial
from typing import Any

import torch
from torch.nn import Module, Parameter

from .._core import InputError, Unsupported
from . import _loaders
from ._adoption import adopt_experts, adopt_layer, forget_quantizer, sources_in_stack
from ._checkpoint import is_pretrained
from ._formats import methods
from ._formats.words import Settings
from ._routed import weight_names_of

# The attributes and the hook by which compressed-tensors runs a module.
_MARKS = ("forward", "quantization_scheme", "quantization_status", "quantization_enabled")
_HOOK = "ct_decompress_hook"
# What a plain linear layer has too, of the attributes of another class.
_KEPT = {"in_features", "out_features", "_is_hf_initialized"}


def take_over(root: Module, skipped: Container[Module]) -> dict[Module, str]:
    """Returns the quantised modules that were left, with the reasons."""
    left: dict[Module, str] = {}
    models = list(filter(is_pretrained, root.modules()))
    for model in models:
        if "hf_quantizer" in vars(model):
            left |= _take_over(model, skipped)
    if any(map(_is_from_modelopt, models)):
        warnings.warn(
            "the model's quantization_config is ModelOpt's, whose codes transformers loads as weights, "
            "without their scales; use gemmsmith.torch.from_pretrained",
            stacklevel=3,
        )
    return left


def _is_from_modelopt(model: Any) -> bool:  # noqa: ANN401
    settings = getattr(model.config, "quantization_config", None)
    return isinstance(settings, dict) and "quant_algo" in settings


def _take_over(model: Any, skipped: Container[Module]) -> dict[Module, str]:  # noqa: ANN401
    settings, left = _loaders.settings_of(model), {}
    theirs = [(name, module) for name, module in model.named_modules() if _loaders.is_quantized(module)]
    for name, module in theirs:
        try:
            if module in skipped:
                raise Unsupported("skipped")
            _adopt(settings, model, name, module)
        except (InputError, Unsupported) as error:
            left[module] = str(error).replace(name, "each")
    if theirs and not left:
        if _HOOK in vars(model):
            vars(model).pop(_HOOK).remove()
        vars(model).pop("quantize_config", None)
        forget_quantizer(model)
    return left


def _adopt(settings: Settings, model: Any, name: str, module: Module) -> None:  # noqa: ANN401
    if hasattr(module, "_hf_hook") or any(each.is_meta for each in module.state_dict().values()):
        raise Unsupported("another library has placed or offloaded them")
    is_experts = type(module).__name__ in ("FP8Experts", "Mxfp4GptOssExperts")
    (_adopt_experts if is_experts else _adopt_layer)(settings, model, name, module)


def _adopt_layer(settings: Settings, model: Any, name: str, module: Any) -> None:  # noqa: ANN401
    """In place, so that hooks and adapters keep the layer."""
    settings, tensors = _loaders.of_layer(settings, module)
    methods.check(settings)
    marks = set(_MARKS)
    if type(module) is not torch.nn.Linear:
        marks |= vars(module).keys() - vars(Module()).keys() - _KEPT
    adopt_layer(settings, module, name, (name, lambda: tensors), model.dtype)
    for mark in marks:
        vars(module).pop(mark, None)
    module._modules.clear()
    if "bias" in tensors:
        module.bias = Parameter(tensors["bias"].to(model.dtype), requires_grad=False)


def _adopt_experts(settings: Settings, model: Any, name: str, module: Any) -> None:  # noqa: ANN401
    """transformers has put a module of its own in the experts' place, so the model's is built again."""
    methods.check(settings)
    parent = model.get_submodule(name.rpartition(".")[0])
    # For gpt-oss it has also replaced the code around them.
    caller = getattr(vars(parent).get("forward"), "__module__", None)
    if (
        "forward" in vars(parent)
        and settings["quant_method"] == "mxfp4"
        and caller != type(module).__module__
    ):
        raise Unsupported("another library has replaced the forward around them")
    with torch.device("meta"):
        plain = type(model)(copy.deepcopy(model.config)).get_submodule(name).to(model.dtype)
    keys, sources = weight_names_of(plain), {}
    for key in keys:
        own = _loaders.of_experts(module, key)
        sources[key] = sources_in_stack(f"{name}.{key}", partial(dict, own), len(plain.down_proj))
    for key in plain.state_dict().keys() - keys:
        if getattr(module, key, None) is None:
            raise Unsupported(f"these experts lack their {key}; use gemmsmith.torch.from_pretrained")
        setattr(plain, key, Parameter(getattr(module, key).detach().to(model.dtype), requires_grad=False))
    adopt_experts(settings, plain, name, sources)
    model.set_submodule(name, plain.train(model.training))
    if caller == type(module).__module__:
        del parent.forward
