"""Takes over the quantised layers of a model that transformers has loaded."""

import copy
import json
from collections.abc import Container
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .._core import InputError, Unsupported
from ._adoption import adopt_experts, adopt_layer, forget_quantizer, sources_in_stack
from ._checkpoint import is_pretrained
from ._formats import methods
from ._formats.words import Settings
from ._routed import weight_names_of

# The attributes and the hook by which compressed-tensors runs a module.
_MARKS = ("forward", "quantization_scheme", "quantization_status", "quantization_enabled")
_HOOK = "ct_decompress_hook"


def take_over(root: Module, skipped: Container[Module]) -> dict[Module, str]:
    """Returns the quantised modules that were left, with the reasons."""
    left: dict[Module, str] = {}
    for model in list(root.modules()):
        if is_pretrained(model) and "hf_quantizer" in vars(model):
            left |= _take_over(model, skipped)
    return left


def _take_over(model: Any, skipped: Container[Module]) -> dict[Module, str]:  # noqa: ANN401
    settings = json.loads(json.dumps(model.hf_quantizer.quantization_config.to_dict(), default=str))
    left, theirs = {}, [(name, module) for name, module in model.named_modules() if _is_theirs(module)]
    for name, module in theirs:
        try:
            if module in skipped:
                raise Unsupported("skipped")
            methods.check(settings)
            _adopt(settings, model, name, module)
        except (InputError, Unsupported) as error:
            left[module] = str(error).replace(name, "each")
    if theirs and not left:
        if _HOOK in vars(model):
            vars(model).pop(_HOOK).remove()
        forget_quantizer(model)
    return left


def _is_theirs(module: Module) -> bool:
    return (
        hasattr(module, "quantization_scheme")
        or hasattr(module, "qweight")
        or type(module).__module__
        in (
            "transformers.integrations.finegrained_fp8",
            "transformers.integrations.compressed_tensors",
            "transformers.integrations.mxfp4",
        )
    )


def _adopt(settings: Settings, model: Any, name: str, module: Any) -> None:  # noqa: ANN401
    """The other libraries rearrange codes for their kernels, each in its own way."""
    kind = type(module).__name__
    tensors: dict[str, Tensor] = {key: each.detach() for key, each in module.state_dict().items()}
    if hasattr(module, "_hf_hook") or any(each.is_meta for each in tensors.values()):
        raise Unsupported("another library has placed or offloaded them")
    if kind == "FP8Experts":
        _adopt_experts(settings, model, name, tensors)
    elif type(module) is not torch.nn.Linear and kind != "FP8Linear":
        raise Unsupported(f"{kind} has a layout of its own; use gemmsmith.torch.from_pretrained")
    elif "weight" in tensors and tensors["weight"].itemsize > 1:
        raise Unsupported("another library has decoded them; call optimize before the model's first call")
    else:
        adopt_layer(settings, module, name, (name, lambda: tensors), model.dtype)
        for mark in _MARKS:
            vars(module).pop(mark, None)
        if module.bias is not None:
            module.bias.data = module.bias.data.to(model.dtype)


def _adopt_experts(settings: Settings, model: Any, name: str, tensors: dict[str, Tensor]) -> None:  # noqa: ANN401
    """transformers has put a module of its own in the experts' place, so the model's is built again."""
    with torch.device("meta"):
        plain = type(model)(copy.deepcopy(model.config)).get_submodule(name).to(model.dtype)
    keys = weight_names_of(plain)
    if set(plain.state_dict()) != set(keys):
        raise Unsupported("these experts have biases; use gemmsmith.torch.from_pretrained")
    sources = {}
    for key in keys:
        own = {
            "weight" + entry.removeprefix(key): each
            for entry, each in tensors.items()
            if entry.startswith(key)
        }
        sources[key] = sources_in_stack(f"{name}.{key}", partial(dict, own), len(plain.down_proj))
    adopt_experts(settings, plain, name, sources)
    model.set_submodule(name, plain.train(model.training))
