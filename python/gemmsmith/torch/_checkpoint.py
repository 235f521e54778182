"""`save_pretrained` of a quantised model, in the format of compressed-tensors."""

import copy
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Module

from .._core import Unsupported
from .._operators.dequantize import dequantize
from ._classes import Mixin
from ._saved_experts import with_experts_apart, with_plain_experts
from ._stack import BLOCK
from ._weights import PackedWeight, packed_weight

_MX_BLOCK = 32
_Arguments = dict[str, object]
_FP4: _Arguments = {"num_bits": 4, "type": "float"}
_FP8: _Arguments = {"num_bits": 8, "type": "float"}
_INT8: _Arguments = {"num_bits": 8, "type": "int"}
_BLOCKS: _Arguments = {"strategy": "block", "block_structure": [BLOCK, BLOCK]}
_GROUPS: _Arguments = {"strategy": "group", "group_size": _MX_BLOCK}


class _Form(NamedTuple):
    """How the format describes a scheme."""

    format: str
    weights: _Arguments
    tokens: _Arguments | None


_FORMS = {
    "fp8_rowwise": _Form("float-quantized", _FP8 | {"strategy": "channel"}, _FP8 | {"strategy": "token"}),
    "fp8_tensor": _Form("float-quantized", _FP8 | {"strategy": "tensor"}, _FP8 | {"strategy": "tensor"}),
    "fp8_block": _Form("float-quantized", _FP8 | _BLOCKS, _FP8 | {"strategy": "group", "group_size": BLOCK}),
    "fp8_block_weight": _Form("float-quantized", _FP8 | _BLOCKS, None),
    "int8": _Form("int-quantized", _INT8 | {"strategy": "channel"}, _INT8 | {"strategy": "token"}),
    "mxfp4_weight": _Form("mxfp4-pack-quantized", _FP4 | _GROUPS | {"scale_dtype": "torch.uint8"}, None),
    "fp8_group_weight": _Form("float-quantized", _FP8 | _GROUPS, None),
}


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
) -> tuple[dict[str, Tensor], dict[Module, str]]:
    """The state in the format, and the form of each layer that it holds as codes."""
    four_bit = [name for name, weight in weights.items() if weight.scheme == "mxfp4_weight"]
    takes_four_bits = not four_bit or _loads_without_weights(model, four_bit)
    state, forms, widened = {}, {}, []
    for key, tensor in given.items():
        name, _, entry = key.rpartition(".")
        if name not in weights or name + ".weight_scale" not in given:
            state[key] = tensor.decoded() if type(tensor) is PackedWeight else tensor
        elif entry == "weight":
            weight = weights[name]
            form = _form_of(weight, takes_four_bits)
            entries = _entries(tensor.reshape(len(weight), -1), given[key + "_scale"], weight, form)
            state |= {f"{name}.{entry}": each for entry, each in entries.items()}
            if form is not None:
                forms[model.get_submodule(name)] = form
            if name in four_bit and form != weight.scheme:
                widened.append(name)
        elif entry != "weight_scale":
            state[key] = tensor
    if widened:
        warnings.warn(
            f"{len(widened)} layers, such as {widened[0]}, are saved with the same values in a wider type, "
            "since transformers could not load them as MXFP4",
            stacklevel=3,
        )
    return state, forms


def _loads_without_weights(model: Any, layers: list[str]) -> bool:  # noqa: ANN401
    """MXFP4 layers have no `weight` while they are loaded, on which some families' initialisation fails."""
    try:
        with torch.device("meta"):
            skeleton = model.plain_class(copy.deepcopy(model.config))
            for name in layers:
                del skeleton.get_submodule(name).weight
            skeleton.initialize_weights()
    except (AttributeError, TypeError):
        return False
    return True


def _form_of(weight: PackedWeight, takes_four_bits: bool) -> str | None:
    """None stands for plain values. The format has no short last group, and decodes 4 bits only to bf16."""
    if weight.scheme == "fp8_block" and weight.shape[1] % BLOCK:
        return "fp8_block_weight"
    if weight.scheme != "mxfp4_weight":
        return weight.scheme
    if weight.shape[1] % _MX_BLOCK:
        return None
    return "mxfp4_weight" if takes_four_bits and weight.dtype == torch.bfloat16 else "fp8_group_weight"


def _entries(codes: Tensor, scale: Tensor, weight: PackedWeight, form: str | None) -> dict[str, Tensor]:
    if form is None:
        return {"weight": dequantize(codes, scale)[:, : weight.shape[1]].to(weight.dtype).contiguous()}
    if form == "fp8_group_weight":
        # FP8 holds every 4-bit number exactly.
        codes = dequantize(codes, None).to(torch.float8_e4m3fn)
        scale = scale.view(torch.float8_e8m0fnu).float()
    return {"weight_packed" if form == "mxfp4_weight" else "weight": codes, "weight_scale": scale}


@contextmanager
def _described(model: Module, forms: dict[Module, str]) -> Iterator[None]:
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


def _quantization_config(model: Any, forms: dict[Module, str]) -> dict[str, object]:  # noqa: ANN401
    layers: dict[str | None, list[str]] = defaultdict(list)
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            layers[forms.get(module)].append(name)
    patterns = _patterns(layers, model.base_model_prefix)
    groups = [_group(_FORMS[form], targets) for form, targets in patterns.items() if form is not None]
    formats = {group["format"] for group in groups}
    return {
        "quant_method": "compressed-tensors",
        "format": formats.pop() if len(formats) == 1 else "mixed-precision",
        "quantization_status": "compressed",
        "config_groups": {f"group_{index}": group for index, group in enumerate(groups)},
        "ignore": patterns.get(None, []),
    }


def _group(form: _Form, targets: list[str]) -> dict[str, object]:
    return {
        "targets": targets,
        "format": form.format,
        "weights": form.weights | {"symmetric": True, "dynamic": False},
        "input_activations": form.tokens and form.tokens | {"symmetric": True, "dynamic": True},
    }


def _patterns(layers: dict[str | None, list[str]], prefix: str) -> dict[str | None, list[str]]:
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
