"""AWQ, GPTQ and Quark, which store integers transposed, in words of 32 bits."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor

from ..._core import InputError, Unsupported
from ..._launch.schemes import WHOLE_CHANNEL
from . import layers
from .layers import FLOATS, Layer, Tokens, Weights, parts, unpacked

Settings = Mapping[str, Any]
# The nibble of a word that holds each of its eight outputs.
_AWQ_PLACES = [0, 4, 1, 5, 2, 6, 3, 7]
_ONES = {4: 0x11111111, 8: 0x01010101}


def _along_n(layer: Layer, entry: str, rows: int, *, reordered: bool) -> Tensor:
    """[N, rows] from nibbles that are packed along N."""
    words = layer.words(entry, rows, parts(layer.n, 8))
    numbers = unpacked(words, 4, 8 * words.shape[1])
    if reordered:
        numbers = numbers.view(rows, -1, 8)[..., _AWQ_PLACES].flatten(1)
    return numbers[:, : layer.n].T


def _group_size(layer: Layer, size: object) -> int:
    if type(size) is not int or not (size > 0 or size == WHOLE_CHANNEL):
        raise InputError(f"the group_size of {layer.name} is {size!r}, but must be above 0, or -1")
    return size


def awq(settings: Settings, layer: Layer) -> Weights:
    version = settings.get("version") or settings.get("format") or "gemm"
    bits = settings.get("bits", settings.get("w_bit", 4))
    if str(version).lower() != "gemm" or settings.get("backend") == "llm-awq":
        raise layer.refusal(f"AWQ's layout {version} of {settings.get('backend', 'autoawq')}")
    if bits != 4:
        raise layer.refusal(f"AWQ with {bits} bits")
    size = _group_size(layer, settings.get("group_size", settings.get("q_group_size", 128)))
    groups = parts(layer.k, size)
    codes = _along_n(layer, "qweight", layer.k, reordered=True)
    zero = _along_n(layer, "qzeros", groups, reordered=True)
    return layers.int4(layer, codes, layer.take("scales", FLOATS, (groups, layer.n)).T, zero, size)


def gptq(settings: Settings, layer: Layer) -> Weights:
    """The bits and groups are told from the tensors, since `dynamic` may give each layer its own."""
    version = settings.get("checkpoint_format") or settings.get("format") or "gptq"
    if version not in ("gptq", "gptq_v2") or settings.get("is_marlin_format"):
        raise layer.refusal(f"GPTQ's layout {'marlin' if settings.get('is_marlin_format') else version}")
    words = layer.peek("qweight")
    if words.dtype != torch.int32:
        raise layer.refusal(f"GPTQ in words of {words.dtype}")
    bits = 32 * (words.numel() // layer.n) // layer.k if settings.get("dynamic") else settings.get("bits", 4)
    if bits not in _ONES:
        raise layer.refusal(f"GPTQ with {bits} bits")
    size, order = _group_size(layer, settings.get("group_size", 128)), None
    if "g_idx" in layer or settings.get("desc_act"):
        size, order = layers.in_groups(layer, "g_idx")
    groups, in_a_word = parts(layer.k, size), 32 // bits
    codes = unpacked(layer.words("qweight", parts(layer.k, in_a_word), layer.n).T, bits, layer.k)
    zeros = layer.words("qzeros", groups, parts(layer.n, in_a_word))
    # Version 1 subtracts 1 from each zero point in the word as a whole, so one of 0 borrows from the next.
    zero = unpacked(zeros + _ONES[bits] if version == "gptq" else zeros, bits, layer.n).T
    scale = layer.take("scales", FLOATS, (groups, layer.n)).T
    return (layers.int8 if bits == 8 else layers.int4)(layer, codes, scale, zero, size, order=order)


def check_rotation(settings: Settings) -> None:
    """gptqmodel turns the inputs of some layers as they run, and no tensor shows that."""
    if rotation := settings.get("rotation"):
        raise Unsupported(f"the rotation {rotation} has to run beside the products, which gemmsmith cannot")


def check_quark(settings: Settings) -> None:
    if (form := (settings.get("export") or {}).get("weight_format", "real_quantized")) != "real_quantized":
        raise Unsupported(f"Quark's weight_format is {form}, but gemmsmith reads only real_quantized")
    for step in settings.get("algo_config") or ():
        if any(step.get(name) for name in ("online_r1_rotation", "r3", "r4")):
            raise Unsupported(
                "Quark's online rotations have to run beside the products, which gemmsmith cannot"
            )


def quark(settings: Settings, layer: Layer) -> Weights:
    by_name = settings.get("layer_quant_config") or {}
    own = (
        next((each for pattern, each in by_name.items() if fnmatchcase(layer.name, pattern)), None)
        or (settings.get("layer_type_quant_config") or {}).get("Linear")
        or settings["global_quant_config"]
    )
    weights, inputs = own["weight"], own.get("input_tensors")
    if isinstance(weights, list) or isinstance(inputs, list):
        raise layer.refusal("Quark's quantisation in two stages")
    tokens = None
    if inputs:
        type = inputs["dtype"].replace("fp8_e4m3", "fp8")
        is_asymmetric = type == "int8" and not inputs.get("symmetric")
        tokens = Tokens("asymmetric " * is_asymmetric + type, not inputs.get("is_dynamic"))
    type, spread = weights["dtype"], weights["qscheme"]
    # Another axis would go unnoticed in a square layer.
    axes = {"per_channel": (0, -2), "per_group": (1, -1)}
    if spread in axes and weights.get("ch_axis") not in axes[spread]:
        raise layer.refusal(f"Quark's {spread} scales along axis {weights.get('ch_axis')}")
    match type, spread:
        case "fp8_e4m3", "per_tensor" | "per_channel":
            return layers.fp8(layer, "weight_scale", None, tokens)
        case "fp4", "per_group" if (weights["group_size"], weights.get("scale_format")) == (32, "e8m0"):
            return layers.mxfp4(layer, "weight", tokens)
        case "int4" | "uint4", "per_group":
            size = _group_size(layer, weights["group_size"])
            groups = parts(layer.k, size)
            reordered = (settings.get("export") or {}).get("pack_method", "reorder") == "reorder"
            # Flipping the top bit turns two's complement into a number with 8 added.
            sign = 8 * (type == "int4")
            codes = _along_n(layer, "weight", layer.k, reordered=reordered) ^ sign
            zero = _along_n(layer, "weight_zero_point", groups, reordered=reordered) ^ sign
            scale = layer.take("weight_scale", FLOATS, (groups, layer.n)).T
            return layers.int4(layer, codes, scale, zero, size, tokens)
    raise layer.refusal(f"Quark's {type} weights with {spread} scales")
