"""The modules that transformers' loaders leave in a model, read as the checkpoints that they came from."""

import json
from typing import Any

from torch import Tensor
from torch.nn import Linear, Module

from .._core import Unsupported
from ._formats.words import Settings

Tensors = dict[str, Tensor]

_PACKAGES = (
    "transformers.integrations.finegrained_fp8",
    "transformers.integrations.compressed_tensors",
    "transformers.integrations.mxfp4",
    "quark.torch.export.nn.modules.qparamslinear",
)
# The layers of gptqmodel that keep GPTQ's or AWQ's layout, at least until their first call.
_OF_GPTQMODEL = (
    "TorchLinear",
    "TorchAtenLinear",
    "TorchFusedLinear",
    "TorchCpuAvx512Linear",
    "TritonV2Linear",
    "AwqTorchLinear",
    "TorchAtenAwqLinear",
    "TorchFusedAwqLinear",
    "TorchCpuAvx512AwqLinear",
    "AwqGEMMLinear",
    "AwqGEMMTritonLinear",
)
_TOO_LATE = "call optimize before the model's first call"


def is_quantized(module: Module) -> bool:
    return (
        hasattr(module, "quantization_scheme")
        or hasattr(module, "qweight")
        or (type(module).__module__.startswith("gptqmodel.") and hasattr(module, "in_features"))
        or type(module).__module__ in _PACKAGES
    )


def settings_of(model: Any) -> Settings:  # noqa: ANN401
    config = model.hf_quantizer.quantization_config
    if config.quant_method == "quark":
        export = vars(config.json_export_config)
        described = config.quant_config.to_dict() | {"quant_method": "quark", "export": export}
    else:
        described = config.to_dict()
    return json.loads(json.dumps(described, default=str))


def of_layer(settings: Settings, module: Any) -> tuple[Settings, Tensors]:  # noqa: ANN401
    """The settings that describe the layer as it is now, and its tensors."""
    kind = type(module).__name__
    tensors = {key.replace("_quantizer.", "_"): each for key, each in module.state_dict().items()}
    if kind in _OF_GPTQMODEL:
        return _of_gptqmodel(settings, module), tensors
    if type(module) is not Linear and kind not in ("FP8Linear", "QParamsLinear"):
        raise Unsupported(f"{kind} has a layout of its own; use gemmsmith.torch.from_pretrained")
    if "weight" in tensors and tensors["weight"].is_floating_point() and tensors["weight"].itemsize > 1:
        raise Unsupported(f"another library has decoded them; {_TOO_LATE}")
    return settings, tensors


def _of_gptqmodel(settings: Settings, module: Any) -> Settings:  # noqa: ANN401
    kind = type(module).__name__
    if getattr(module, "linear_mode", None) == "inference":
        raise Unsupported(f"{kind} has rearranged their codes; {_TOO_LATE}")
    if module.adapter is not None or module.online_full_had or module.online_partial_had:
        raise Unsupported(f"{kind} applies an adapter or a rotation, which gemmsmith cannot")
    own = {**settings, "bits": module.bits, "group_size": module.requested_group_size}
    # It brings version 1's zero points to version 2 as it loads them.
    if settings["quant_method"] == "gptq" and module.qzero_format() == 2:
        own["checkpoint_format"] = "gptq_v2"
    return own


def of_experts(module: Any, key: str) -> Tensors:  # noqa: ANN401
    """The tensors of one of the two weights, with a leading axis for the experts."""
    if type(module).__name__ != "Mxfp4GptOssExperts":
        state = module.state_dict()
        return {"weight" + entry.removeprefix(key): state[entry] for entry in state if entry.startswith(key)}
    stored = getattr(module, key).storage, getattr(module, key + "_precision_config").weight_scale.storage
    codes, scales = (each.layout.unswizzle_data(each.data).mT for each in stored)
    # Triton's layouts may pad both axes.
    n, k = getattr(module, key + "_bias").shape[1], getattr(module, key).shape[1]
    blocks = codes[:, :n, : k // 2].contiguous().unflatten(-1, (-1, 16))
    return {"weight_blocks": blocks, "weight_scales": scales[:, :n, : k // 32].contiguous()}
