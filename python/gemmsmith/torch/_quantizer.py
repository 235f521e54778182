"""The hook by which transformers loads all of a checkpoint but its codes, which go to our layers."""

import re
from contextlib import ExitStack
from typing import Any

import torch
from transformers.quantizers import HfQuantizer, register_quantization_config, register_quantizer
from transformers.utils import logging
from transformers.utils.quantization_config import QuantizationConfigMixin

from .._core import InputError, Unsupported
from ._adoption import forget_quantizer
from ._formats.words import Settings
from ._placement import Files, Placement

_METHOD = "gemmsmith"


@register_quantization_config(_METHOD)
class Request(QuantizationConfigMixin):  # type: ignore[misc]
    def __init__(self, settings: Settings, quiet: bool) -> None:
        self.quant_method, self.settings, self.quiet = _METHOD, settings, quiet


@register_quantizer(_METHOD)
class _Quantizer(HfQuantizer):  # type: ignore[misc]
    is_trainable = True

    def is_serializable(self) -> bool:
        return True

    def validate_environment(self, *_: object, device_map: object = None, **__: object) -> None:
        if isinstance(device_map, dict):
            places = {str(each) for each in device_map.values()}
            if len(places) > 1 or places & {"disk", "meta"}:
                raise Unsupported(
                    f"the device_map has {', '.join(sorted(places))}, but quantised weights load onto one "
                    "CPU or GPU"
                )

    def _process_model_before_weight_loading(
        self,
        model: Any,  # noqa: ANN401
        checkpoint_files: list[str],
        **_: object,
    ) -> None:
        """Takes the quantised weights out of the model, or transformers would make them in 16 bits."""
        self.closing = ExitStack()
        self.placement = Placement(
            model, Files(checkpoint_files, self.closing), self.quantization_config.settings
        )
        self.weights, self.parameters = self.placement.weights(), {}
        ignored = {r"\.([qkv]|prob_output)_(scale|zero_point)$"}
        for name, keys in self.weights.items():
            module = model.get_submodule(name)
            self.parameters[name] = dict(module._parameters)
            ignored.add(f"^{re.escape(name)}\\.")
            for key in keys:
                weight = module._parameters.pop(key)
                model.all_tied_weights_keys.pop(f"{name}.{key}", None)
                # Initialisers find a tensor, and transformers moves it to the layer's device.
                module.register_buffer(key, weight.new_empty([1] * weight.dim()), persistent=False)
        model._keys_to_ignore_on_load_unexpected = {
            *(model._keys_to_ignore_on_load_unexpected or ()),
            *ignored,
        }
        self.shapes = {key: each.shape for key, each in model.state_dict().items()}

    def _process_model_after_weight_loading(self, model: Any, **_: object) -> torch.nn.Module:  # noqa: ANN401
        # Beside a quantizer, transformers takes tensors of any shape.
        for key, tensor in model.state_dict().items():
            if tensor.shape != self.shapes.get(key, tensor.shape):
                raise InputError(
                    f"{key} has shape {list(tensor.shape)}, but must be {list(self.shapes[key])}"
                )
        steps = self.weights.items()
        with self.closing:
            for name, keys in (
                steps if self.quantization_config.quiet else logging.tqdm(steps, desc="Loading codes")
            ):
                module = model.get_submodule(name)
                devices = [module._buffers.pop(key).device for key in keys]
                module._parameters = self.parameters[name] | module._parameters
                self.placement.fill(name, devices[0])
        forget_quantizer(model)
        return model
