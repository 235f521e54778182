"""compressed-tensors."""

import re

import torch
from torch import Tensor

from ..._core import InputError, Unsupported
from ..._launch.schemes import WHOLE_CHANNEL
from . import layers
from .layers import FLOATS, Layer, Tokens, Weights, parts, unpacked
from .words import Settings

_FORMATS = ("pack", "int", "float", "naive", "nvfp4-pack", "mxfp4-pack")


def check(settings: Settings) -> None:
    if (settings.get("sparsity_config") or {}).get("format", "dense") != "dense":
        raise Unsupported(
            f"the weights are sparse ({settings['sparsity_config']['format']}), which gemmsmith cannot run"
        )
    if settings.get("transform_config"):
        raise Unsupported("a transform_config has to run beside the products, which gemmsmith cannot")
    if (status := settings.get("quantization_status", "compressed")) not in ("compressed", "frozen"):
        raise Unsupported(f"the quantization_status is {status}, but gemmsmith reads only compressed weights")


def _group_of(settings: Settings, layer: Layer) -> Settings:
    """A name goes before an expression, and that before a class."""
    groups = {target: group for group in settings["config_groups"].values() for target in group["targets"]}
    matches = [each for each in sorted(groups) if each.startswith("re:") and re.match(each[3:], layer.name)]
    for target in (layer.name, *matches, "Linear"):
        if target in groups:
            return groups[target]
    raise InputError(f"{layer.name} holds codes, but is a target of none of the config_groups")


def _tokens_of(inputs: Settings | None) -> Tokens | None:
    if not inputs:
        return None
    type = f"{'fp' if inputs['type'] == 'float' else 'int'}{inputs['num_bits']}"
    return Tokens(type if inputs.get("symmetric", True) else "asymmetric " + type, not inputs.get("dynamic"))


def read(settings: Settings, layer: Layer) -> Weights:
    group = _group_of(settings, layer)
    form = group.get("format") or settings["format"]
    if form.removesuffix("-quantized") not in _FORMATS:
        raise layer.refusal(f"compressed-tensors' format {form}")
    weights, tokens = group["weights"], _tokens_of(group.get("input_activations"))
    type, bits, strategy = weights["type"], weights["num_bits"], weights["strategy"]
    size = weights.get("group_size") if strategy in ("group", "tensor_group") else WHOLE_CHANNEL
    if "weight_shape" in layer:
        shape = layer.take("weight_shape", (torch.int64, torch.int32), (2,)).tolist()
        if shape != [layer.n, layer.k]:
            raise InputError(f"{layer.name}.weight_shape is {shape}, but the layer is {[layer.n, layer.k]}")
    # Some writers keep a symmetric layer's zero points, which are all 0.
    zero = layer.tensors.get("weight_zero_point")
    if weights.get("symmetric", True) and zero is not None and zero.itemsize == 1 and not zero.float().any():
        del layer.tensors["weight_zero_point"]
    match type, bits, strategy:
        case "float", 8, "tensor" | "channel" | "block":
            block = weights["block_structure"] if strategy == "block" else None
            return layers.fp8(layer, "weight_scale", block, tokens)
        case "float", 8, "group" if size == 32:
            return layers.widened_mxfp4(layer, tokens)
        case "float", 4, "group" if size == 32:
            return layers.mxfp4(layer, "weight_packed", tokens)
        case "float", 4, "tensor_group" if size == 16:
            return layers.nvfp4(layer, "weight_packed", 1 / layer.scalar("weight_global_scale"), tokens)
        case "int", 8, "tensor" | "channel" if weights.get("symmetric", True):
            scale = layers.row_scales(layer, "weight_scale")
            return layers.int8(layer, _unsigned(layer, 8), scale, None, WHOLE_CHANNEL, tokens)
        case "int", 4 | 8, "group" | "channel" if isinstance(size, int) and size:
            size, order = layers.in_groups(layer, "weight_g_idx") if "weight_g_idx" in layer else (size, None)
            groups = parts(layer.k, size)
            zero = None if weights.get("symmetric", True) else _zero_points(layer, bits, groups)
            scale = layer.take("weight_scale", FLOATS, (layer.n, groups))
            integers = layers.int8 if bits == 8 else layers.int4
            return integers(layer, _unsigned(layer, bits), scale, zero, size, tokens, order)
    kind = "symmetric" if weights.get("symmetric", True) else "asymmetric"
    spread = f"groups of {size}" if size != WHOLE_CHANNEL else f"the strategy {strategy}"
    raise layer.refusal(f"{kind} {type}{bits} weights with {spread}")


def _zero_points(layer: Layer, bits: int, groups: int) -> Tensor:
    """With half of their range added, like the codes."""
    if layer.peek("weight_zero_point").dtype == torch.int8:
        return layer.take("weight_zero_point", (torch.int8,), (layer.n, groups)).view(torch.uint8) + (
            1 << bits - 1
        )
    return unpacked(layer.words("weight_zero_point", parts(layer.n, 32 // bits), groups).T, bits, layer.n).T


def _unsigned(layer: Layer, bits: int) -> Tensor:
    """The codes, with half of their range added."""
    if "weight_packed" in layer:
        return unpacked(layer.words("weight_packed", layer.n, parts(layer.k, 32 // bits)), bits, layer.k)
    return layer.take("weight", (torch.int8,), (layer.n, layer.k)).view(torch.uint8) + (1 << bits - 1)
