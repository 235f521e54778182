"""Tiny checkpoints in each format, and the plain model with the values that their codes stand for."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
import transformers
from safetensors.torch import save_file
from torch import Tensor

import gemmsmith
from gemmsmith.torch import dequantize

Tensors = dict[str, Tensor]
SIZES = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 128,
    "vocab_size": 128,
    "initializer_range": 0.05,
}
# Each token takes all but the least likely expert, so a near tie costs little.
MIXTURE = {"num_experts": 4, "num_experts_per_tok": 3, "moe_intermediate_size": 256}
IGNORED = ["lm_head", *(f"model.layers.{layer}.mlp.gate" for layer in range(4))]


def words(numbers: Tensor, bits: int = 4) -> Tensor:
    """Along the last axis, from the lowest bits up."""
    pairs = numbers if bits == 8 else numbers[..., ::2] | numbers[..., 1::2] << 4
    return pairs.contiguous().view(torch.int32)


def nibbles(codes: Tensor) -> Tensor:
    return torch.stack((codes & 15, codes >> 4), -1).flatten(1)


def eight_bits(scheme: str, entry: str = "weight_scale", **more: Tensor) -> Callable:
    def write(weight: Tensor) -> tuple[Tensors, Tensor]:
        codes, scale = gemmsmith.quantize(weight, scheme, weight=True)
        extra = {name: tensor.clone() for name, tensor in more.items()}
        return {"weight": codes, entry: scale, **extra}, dequantize(codes, scale)

    return write


def four_bits(layout: str, *, zeros: bool) -> Callable:
    def write(weight: Tensor) -> tuple[Tensors, Tensor]:
        codes, scale, *zero = gemmsmith.quantize(weight, "int4_weight", weight=True, zero_points=zeros)
        values = dequantize(codes, scale, zero=zero[0] if zeros else None)
        numbers = nibbles(codes)
        if layout == "gptq":
            stored = words(torch.full(scale.T.shape, 7, dtype=torch.uint8))
            groups = torch.arange(weight.shape[1], dtype=torch.int32) // 128
            return {"qweight": words(numbers).T, "scales": scale.T, "qzeros": stored, "g_idx": groups}, values
        if layout == "awq":
            order = torch.arange(len(weight)).view(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]].flatten()
            shuffled = {"qweight": words(numbers[order].T), "qzeros": words(zero[0][order].T)}
            return shuffled | {"scales": scale.T}, values
        tensors = {
            "weight_packed": words(numbers),
            "weight_scale": scale,
            "weight_shape": torch.tensor(weight.shape),
        }
        return tensors | ({"weight_zero_point": words(zero[0].T).T} if zeros else {}), values

    return write


def w8a16(weight: Tensor) -> tuple[Tensors, Tensor]:
    codes, scale = gemmsmith.quantize(weight, "int8_weight", weight=True)
    scale = scale.bfloat16()
    tensors = {"weight_packed": words(codes.view(torch.uint8) ^ 128, 8), "weight_scale": scale}
    return tensors | {"weight_shape": torch.tensor(weight.shape)}, codes * scale.float()


def mxfp4(weight: Tensor) -> tuple[Tensors, Tensor]:
    codes, scale = gemmsmith.quantize(weight, "mxfp4_weight", weight=True)
    return {"weight_packed": codes, "weight_scale": scale}, dequantize(codes, scale)


def nvfp4(*, divides: bool) -> Callable:
    def write(weight: Tensor) -> tuple[Tensors, Tensor]:
        whole = torch.tensor([2.0**-11])
        codes, scale = gemmsmith.quantize(weight, "nvfp4_weight", weight=True, static_scale=whole)
        tensors = {"weight": codes, "weight_scale_2": whole[0], "input_scale": torch.tensor(0.01)}
        if divides:
            tensors = {"weight_packed": codes, "weight_global_scale": 1 / whole}
        return tensors | {"weight_scale": scale}, dequantize(codes, scale, whole)

    return write


def compressed(
    layout: str, kind: str, bits: int, strategy: str, tokens: bool = False, **more: object
) -> dict:
    numbers = {"type": kind, "num_bits": bits}
    inputs = numbers | {"strategy": "token", "dynamic": True} if tokens else None
    group = {
        "targets": ["Linear"],
        "weights": numbers | {"strategy": strategy} | more,
        "input_activations": inputs,
    }
    settings = {"quant_method": "compressed-tensors", "format": f"{layout}-quantized", "ignore": IGNORED}
    return settings | {"config_groups": {"all": group}}


class Format(NamedTuple):
    scheme: str
    settings: dict | None
    write: Callable | None
    has_experts: bool = True


FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "ignored_layers": IGNORED}
INT4 = {"bits": 4, "group_size": 128}
FORMATS = {
    "bf16": Format("unquantised", None, None),
    "fp8-block": Format(
        "fp8_block", FP8 | {"weight_block_size": [128, 128]}, eight_bits("fp8_block", "weight_scale_inv")
    ),
    "fp8-tensor": Format(
        "fp8_rowwise",
        FP8 | {"activation_scheme": "static"},
        eight_bits("fp8_tensor", input_scale=torch.tensor([0.02])),
    ),
    "fp8-rowwise": Format(
        "fp8_rowwise", compressed("float", "float", 8, "channel", True), eight_bits("fp8_rowwise")
    ),
    "fp8-weight": Format(
        "fp8_weight", compressed("float", "float", 8, "channel"), eight_bits("fp8_rowwise"), False
    ),
    "int8": Format("int8", compressed("int", "int", 8, "channel", True), eight_bits("int8")),
    "w8a16": Format("int8_weight", compressed("pack", "int", 8, "channel"), w8a16, False),
    "w4a16": Format(
        "int4_weight", compressed("pack", "int", 4, "group", group_size=128), four_bits("", zeros=False)
    ),
    "w4a16-zeros": Format(
        "int4_weight",
        compressed("pack", "int", 4, "group", group_size=128, symmetric=False),
        four_bits("", zeros=True),
    ),
    "gptq": Format(
        "int4_weight",
        INT4 | {"quant_method": "gptq", "sym": True, "desc_act": False},
        four_bits("gptq", zeros=False),
    ),
    "awq": Format(
        "int4_weight",
        INT4
        | {
            "quant_method": "awq",
            "zero_point": True,
            "version": "gemm",
            "modules_to_not_convert": IGNORED[2:],
        },
        four_bits("awq", zeros=True),
    ),
    "mxfp4": Format("mxfp4_weight", compressed("mxfp4-pack", "float", 4, "group", group_size=32), mxfp4),
    "nvfp4": Format(
        "nvfp4_weight",
        compressed("nvfp4-pack", "float", 4, "tensor_group", group_size=16),
        nvfp4(divides=True),
    ),
    "modelopt-fp8": Format(
        "fp8_rowwise",
        {"quant_method": "modelopt", "quant_algo": "FP8", "ignore": ["lm_head", *IGNORED[2:]]},
        eight_bits("fp8_tensor", input_scale=torch.tensor([0.02])),
    ),
    "modelopt-nvfp4": Format(
        "nvfp4_weight",
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["lm_head", *IGNORED[2:]]},
        nvfp4(divides=False),
    ),
}


# Tokens of FP8 have three bits, and those of INT8 seven. The others are only rounded to bf16.
LIMITS = {"fp8_block": 0.12, "fp8_rowwise": 0.12, "int8": 0.05}


def limit_of(name: str) -> float:
    return LIMITS.get(FORMATS[name].scheme, 0.02)


def save(folder: Path, model: torch.nn.Module, state: Tensors, quantization: dict | None) -> None:
    folder.mkdir(exist_ok=True)
    save_file(state, folder / "model.safetensors")
    settings = model.config.to_dict() | {"architectures": [type(model).__name__], "dtype": "bfloat16"}
    settings |= {"quantization_config": quantization} if quantization else {}
    (folder / "config.json").write_text(json.dumps(settings))


def write_checkpoint(folder: Path, name: str, layers: str = "de", seed: int = 0) -> torch.nn.Module:
    """`layers` has a letter for each: d is dense, and e has experts. Returns the plain model, in float32."""
    form = FORMATS[name]
    torch.manual_seed(seed)
    sizes = SIZES | {"num_hidden_layers": len(layers)}
    mixture = MIXTURE | {"mlp_only_layers": [index for index, kind in enumerate(layers) if kind == "d"]}
    has_experts = form.has_experts and "e" in layers
    config = (
        transformers.Qwen3MoeConfig(**mixture | sizes) if has_experts else transformers.Qwen3Config(**sizes)
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    state = {}
    for key, parameter in model.state_dict().items():
        parameter.copy_((parameter if parameter.dim() > 1 else parameter.uniform_(0.5, 1.5)).bfloat16())
        stem, _, last = key.rpartition(".")
        if last == "gate_up_proj":
            halves = [(f"{stem}.{index}", each.chunk(2)) for index, each in enumerate(parameter)]
            matrices = {
                f"{at}.{part}_proj": each[part == "up"] for at, each in halves for part in ("gate", "up")
            }
        elif last == "down_proj":
            matrices = {f"{stem}.{index}.down_proj": each for index, each in enumerate(parameter)}
        else:
            matrices = {stem: parameter}
        for layer, weight in matrices.items():
            tensors = {"weight": weight.bfloat16()}
            if form.write and layer.endswith("_proj"):
                tensors, values = form.write(weight)
                weight.copy_(values)
            state |= {f"{layer}.{entry}": tensor.contiguous() for entry, tensor in tensors.items()}
    save(folder, model, state, form.settings)
    return model


EVERY_EXPERT = {"num_experts_per_tok": 4, "moe_intermediate_size": 160}
FAMILIES = {
    "qwen2_moe": EVERY_EXPERT | {"num_experts": 4, "shared_expert_intermediate_size": 96, "head_dim": 64},
    "glm4_moe": EVERY_EXPERT | {"n_routed_experts": 4},
    "llama4_text": {"num_local_experts": 1, "intermediate_size_mlp": 320},
    "gemma3_text": {},
    "phi": {"head_dim": 64, "num_key_value_heads": 4, "intermediate_size": 1024},
}


def write_family(folder: Path, family: str) -> torch.nn.Module:
    """In bf16, with biases and gains that matter."""
    torch.manual_seed(0)
    sizes = SIZES | {"num_hidden_layers": 2, "pad_token_id": 0} | FAMILIES[family]
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
    for parameter in model.state_dict().values():
        if parameter.dim() == 1:
            parameter += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.float()


def write_gpt_oss(folder: Path) -> torch.nn.Module:
    """Its experts have biases, interleaved rows and clamps, and a width that vLLM pads."""
    torch.manual_seed(0)
    sizes = SIZES | {"hidden_size": 192, "intermediate_size": 96, "head_dim": 64, "num_hidden_layers": 1}
    config = transformers.GptOssConfig(**sizes, num_local_experts=4, num_experts_per_tok=3)
    model, state = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval(), {}
    for key, parameter in model.state_dict().items():
        if key.endswith("proj_bias"):
            # Many sums then reach the clamps.
            parameter.normal_(0, 5 if "gate_up" in key else 1)
        if key.endswith("_proj"):
            codes, scale = gemmsmith.quantize(parameter.mT, "mxfp4_weight", weight=True)
            parameter.copy_(dequantize(codes, scale).mT)
            state |= {f"{key}_blocks": codes.unflatten(-1, (-1, 16)), f"{key}_scales": scale}
        else:
            state[key] = parameter.copy_(parameter.bfloat16()).bfloat16()
    save(folder, model, state, {"quant_method": "mxfp4"})
    return model
