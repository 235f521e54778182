"""`save_pretrained` of a quantised model, in the format of compressed-tensors."""

import copy
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from .._core import Unsupported
from ._classes import Mixin
from ._saved_experts import with_experts_apart, with_plain_experts
from ._saved_layers import FOUR_BIT_SCHEMES, Form, saved
from ._state import encoded_in, entry_names
from ._weights import PackedWeight, packed_weight


def is_pretrained(module: Module) -> bool:
    """Whether it is a model of transformers. None can exist unless that has been imported."""
    return isinstance(module, getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ()))


class Saving(Mixin):
    """A model of transformers whose checkpoints say how it is quantised."""

    def save_pretrained(
        self: Any,
        save_directory: object,
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        *args: object,
        **options: object,
    ) -> object:
        save = super().save_pretrained  # type: ignore[misc]
        # With adapters loaded, transformers saves only those.
        if getattr(self, "_hf_peft_config_loaded", False):
            return save(save_directory, is_main_process, state_dict, *args, **options)
        weights = _quantized_weights(self)
        state_dict = with_plain_experts(self, self.state_dict() if state_dict is None else state_dict)
        if not weights:
            return save(save_directory, is_main_process, state_dict, *args, **options)
        if getattr(self.config, "quantization_config", None):
            raise Unsupported(f"{next(iter(weights))} is quantised, but the model has a quantization_config")
        # The conversions to older names and layouts would part codes from their scales.
        if options.setdefault("save_original_format", False):
            raise Unsupported(f"{next(iter(weights))} is quantised, so save_original_format must be False")
        state, forms = _in_format(self, weights, state_dict)
        if forms:
            state = with_experts_apart(self, state)
        with _described(self, forms):
            return save(save_directory, is_main_process, state, *args, **options)


def _quantized_weights(model: Module) -> dict[str, PackedWeight]:
    weights = {name: packed_weight(module) for name, module in model.named_modules()}
    return {name: each for name, each in weights.items() if each is not None and each.scheme}


def _in_format(
    model: Module, weights: dict[str, PackedWeight], given: dict[str, Tensor]
) -> tuple[dict[str, Tensor], dict[Module, Form]]:
    """The state in the format, and the form of each layer that it holds as codes."""
    four_bit = [name for name, weight in weights.items() if weight.scheme in FOUR_BIT_SCHEMES]
    takes_four_bits = not four_bit or _loads_without_weights(model, four_bit)
    state = {key: each.decoded() if type(each) is PackedWeight else each for key, each in given.items()}
    forms, widened = {}, []
    for name, weight in weights.items():
        if f"{name}.weight_scale" not in given:
            continue
        for key in entry_names(f"{name}.weight"):
            state.pop(key, None)
        form, entries = saved(encoded_in(given, f"{name}.weight"), weight, takes_four_bits)
        state |= {f"{name}.{entry}": each for entry, each in entries.items()}
        if form is not None:
            forms[model.get_submodule(name)] = form
        if name in four_bit and (form is None or form.weights.num_bits != 4):
            widened.append(name)
    if widened:
        warnings.warn(
            f"{len(widened)} layers, such as {widened[0]}, are saved with the same values in a wider type, "
            "since transformers could not load them in 4 bits",
            stacklevel=3,
        )
    return state, forms


def _loads_without_weights(model: Any, layers: list[str]) -> bool:  # noqa: ANN401
    """4-bit layers have no `weight` while they are loaded, on which some families' initialisation fails."""
    try:
        with torch.device("meta"):
            skeleton = model.plain_class(copy.deepcopy(model.config))
            for name in layers:
                del skeleton.get_submodule(name).weight
            skeleton.initialize_weights()
    except (AttributeError, TypeError):
        return False
    return True


@contextmanager
def _described(model: Module, forms: dict[Module, Form]) -> Iterator[None]:
    """Only while saving, since other models may share the configs, and a layer may change later.

    A part with a config of its own, such as a vision tower, can be loaded alone. So that is described too.
    """
    configs: dict[int, Any] = {}
    try:
        for part in filter(is_pretrained, model.modules()):
            if id(part.config) not in configs and any(layer in forms for layer in part.modules()):
                configs[id(part.config)] = part.config
                vars(part.config)["quantization_config"] = _quantization_config(part, forms)
        yield
    finally:
        for config in configs.values():
            vars(config).pop("quantization_config", None)


def _quantization_config(model: Any, forms: dict[Module, Form]) -> dict[str, object]:  # noqa: ANN401
    layers: dict[Form | None, list[str]] = defaultdict(list)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            layers[forms.get(module)].append(name)
    patterns = _patterns(layers, model.base_model_prefix)
    groups = [form.group(targets) for form, targets in patterns.items() if form is not None]
    formats = {group["format"] for group in groups}
    return {
        "quant_method": "compressed-tensors",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": {f"group_{index}": group for index, group in enumerate(groups)},
        "ignore": patterns.get(None, []),
    }


def _patterns(layers: dict[Form | None, list[str]], prefix: str) -> dict[Form | None, list[str]]:
    """Expressions that match just each form's layers.

    The base model's prefix is optional, since the checkpoint may be loaded with another head, or none.
    """

    def exact(name: str) -> str:
        inner = re.escape(name.removeprefix(prefix + "."))
        return f"re:({re.escape(prefix)}\\.)?{inner}$" if prefix else f"re:{inner}$"

    def general(name: str) -> str:
        return re.sub(r"(?<=\\\.)\d+(?=\\\.)", r"\\d+", exact(name))

    def shortest(names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(general(n) if len(users[general(n)]) == 1 else exact(n) for n in names))

    users = defaultdict(set)
    for form, names in layers.items():
        for name in names:
            users[general(name)].add(form)
    return {form: shortest(names) for form, names in layers.items()}
