"""Reads a layer by its checkpoint's `quantization_config`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from ..._core import InputError, Unsupported
from . import compressed, layers, words
from .layers import Layer, Tokens, Weights, parts
from .words import Settings

_MODELOPT = ("FP8", "FP8_PER_CHANNEL_PER_TOKEN", "NVFP4", "W4A16_NVFP4")


def _fine_grained_fp8(settings: Settings, layer: Layer) -> Weights:
    """Whatever their name, the scales multiply."""
    entry = next((name for name in ("weight_scale", "scale") if name in layer), "weight_scale_inv")
    tokens = Tokens("fp8", settings.get("activation_scheme") == "static")
    return layers.fp8(layer, entry, settings.get("weight_block_size"), tokens)


def _modelopt(settings: Settings, layer: Layer) -> Weights:
    algorithm = settings["quant_algo"]
    if algorithm == "MIXED_PRECISION":
        by_name = settings["quantized_layers"]
        # Experts may be listed as a whole.
        algorithm = (by_name.get(layer.name) or by_name[layer.name.rsplit(".", 2)[0]])["quant_algo"]
    if algorithm not in _MODELOPT:
        raise layer.refusal(f"ModelOpt's {algorithm}")
    if algorithm.startswith("FP8"):
        return layers.fp8(layer, "weight_scale", None, Tokens("fp8", algorithm == "FP8"))
    tokens = Tokens("fp4") if algorithm == "NVFP4" else None
    return layers.nvfp4(layer, "weight", layer.scalar("weight_scale_2"), tokens)


def _gpt_oss(_: Settings, layer: Layer) -> Weights:
    blocks = parts(layer.k, 32)
    layer.tensors["weight"] = layer.take("weight_blocks", (torch.uint8,), (layer.n, blocks, 16)).flatten(1)
    layer.tensors["weight_scale"] = layer.take("weight_scales", (torch.uint8,), (layer.n, blocks))
    return layers.mxfp4(layer, "weight", None)


_READERS: dict[str, Callable[[Settings, Layer], Weights]] = {
    "awq": words.awq,
    "gptq": words.gptq,
    "compressed-tensors": compressed.read,
    "fp8": _fine_grained_fp8,
    "modelopt": _modelopt,
    "quark": words.quark,
    "mxfp4": _gpt_oss,
}
_CHECKS = {
    "awq": words.check_rotation,
    "gptq": words.check_rotation,
    "compressed-tensors": compressed.check,
    "quark": words.check_quark,
}


@contextmanager
def _reading_settings() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"the quantization_config lacks {error}") from None
    except (AttributeError, TypeError) as error:
        raise InputError(f"the quantization_config is malformed: {error}") from error


def check(settings: Settings) -> None:
    """Refuses what no layer's tensors would show."""
    with _reading_settings():
        method = settings["quant_method"].lower()
        if method not in _READERS:
            raise Unsupported(
                f"the quant_method is {method!r}, but gemmsmith reads only {', '.join(_READERS)}"
            )
        if method in _CHECKS:
            _CHECKS[method](settings)


def read(settings: Settings, layer: Layer) -> Weights:
    with _reading_settings():
        weights = _READERS[settings["quant_method"].lower()](settings, layer)
    layer.check_all_are_taken()
    return weights
