"""Has each format's own package write a tiny random model, and then say which weights that holds.

    python make.py [NAME...]

Each folder gets `config.json`, `model.safetensors` and, with the decoded weights, `reference.safetensors`.
The files were made with torch 2.10, transformers 5.17, autoawq 0.2.9, gptqmodel 7.7.0, compressed-tensors
0.21.0, nvidia-modelopt 0.49.0, amd-quark 0.13 and gpt-oss 0.0.9. Their pins conflict, so install them with
`--no-deps`, in an environment that serves nothing else. `ct-act-order` needs compressed-tensors 0.17.0, since
later releases have dropped that variant.
"""

import json
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

State = dict[str, Tensor]
GROUP = 32
SIZES = {
    "hidden_size": 64,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "vocab_size": 16,
    "eos_token_id": None,
    "bos_token_id": None,
}
FAMILIES = {
    "Qwen2": {},
    "Llama": {},
    "Mixtral": {"num_local_experts": 2, "num_experts_per_tok": 2},
    "Qwen3Moe": {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32},
    "GptOss": {"num_local_experts": 3, "num_experts_per_tok": 2},
}


def model_of(family: str, dtype: torch.dtype = torch.bfloat16, **changes: int) -> nn.Module:
    config = getattr(transformers, family + "Config")(**SIZES | FAMILIES[family] | changes)
    config.architectures = [family + "ForCausalLM"]
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval().requires_grad_(False)
    for name, parameter in model.named_parameters():
        # Rows of different sizes show a scale that went to the wrong one.
        sizes = torch.rand(*parameter.shape[:-1], 1) + 0.5
        parameter.copy_(0.1 * torch.randn(parameter.shape) * sizes + ("norm" in name))
    return model


def calibrate(model: nn.Module) -> None:
    model(torch.arange(16)[None])


def layer_by_layer(
    folder: Path, model: nn.Module, pack: Callable[[nn.Linear], tuple[State, Tensor]], **description: object
) -> State:
    """For packages whose pipelines for whole models need a GPU or a data set."""
    model.config.quantization_config = description
    with tempfile.TemporaryDirectory() as plain:
        model.config.save_pretrained(folder)
        model.save_pretrained(plain)
        state, reference = load_file(Path(plain, "model.safetensors")), {}
    for key in [key for key in state if re.search(r"(_proj|\.w\d)\.weight$", key)]:
        weight = state.pop(key)
        layer = nn.Linear(*weight.shape[::-1], bias=False, dtype=weight.dtype).requires_grad_(False)
        layer.weight.copy_(weight)
        # These get the zero points 0 and 15.
        layer.weight[1], layer.weight[4] = weight[1].abs(), -weight[4].abs()
        entries, reference[key] = pack(layer)
        state |= {key.removesuffix("weight") + name: each.contiguous() for name, each in entries.items()}
    save_file(state, folder / "model.safetensors", {"format": "pt"})
    return reference


def awq(family: str, folder: Path) -> State:
    from awq.models._config import AwqConfig
    from awq.modules.linear.gemm import WQLinear_GEMM
    from awq.quantize.quantizer import AwqQuantizer
    from awq.utils.packing_utils import dequantize_gemm

    def pack(layer: nn.Linear) -> tuple[State, Tensor]:
        settings = SimpleNamespace(group_size=GROUP, zero_point=True, w_bit=4)
        layer.weight.data, scales, zeros = AwqQuantizer.pseudo_quantize_tensor(settings, layer.weight.data)
        packed = WQLinear_GEMM.from_linear(layer, 4, GROUP, scales=scales.T, zeros=zeros.T)
        return packed.state_dict(), dequantize_gemm(packed.qweight, packed.qzeros, packed.scales, 4, GROUP).T

    description = AwqConfig(q_group_size=GROUP).to_transformers_dict()
    # The package packs only layers of 32 outputs or more.
    return layer_by_layer(folder, model_of(family, torch.float16, num_key_value_heads=2), pack, **description)


def gptq(family: str, folder: Path, **settings: object) -> State:
    from gptqmodel import QuantizeConfig
    from gptqmodel.nn_modules.qlinear.torch import TorchLinear
    from gptqmodel.quantization.quantizer import Quantizer
    from gptqmodel.utils.model import convert_gptq_v2_to_v1_format_module

    config = QuantizeConfig(**{"bits": 4, "group_size": GROUP, "desc_act": False} | settings)

    def pack(layer: nn.Linear) -> tuple[State, Tensor]:
        n, k = layer.weight.shape
        places = torch.randperm(k) if config.desc_act else torch.arange(k)
        groups = (places // (config.group_size if config.group_size > 0 else k)).int()
        scales, zeros = [], []
        for group in groups.unique():
            quantizer, values = Quantizer(config), layer.weight[:, groups == group].float()
            quantizer.configure(perchannel=True)
            quantizer.find_params(values, weight=True)
            layer.weight[:, groups == group] = quantizer.quantize(values).half()
            scales.append(quantizer.scale)
            zeros.append(quantizer.zero)
        form = {name: getattr(config, name) for name in ("bits", "group_size", "sym", "desc_act")}
        packed = TorchLinear(**form, in_features=k, out_features=n, bias=False, register_buffers=True)
        packed.pack_original(layer, torch.cat(scales, 1), torch.cat(zeros, 1), groups)
        reference = packed.dequantize_weight().T
        if config.format == "gptq":
            convert_gptq_v2_to_v1_format_module(packed, config)
        return packed.state_dict(), reference

    description = {key: each for key, each in config.to_dict().items() if key != "meta"}
    return layer_by_layer(folder, model_of(family, torch.float16), pack, **description)


def compressed_tensors(
    family: str, preset: str, folder: Path, weights: dict | None = None, **changes: int
) -> State:
    from compressed_tensors import quantization
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    model = model_of(family, **changes)
    if family == "Qwen3Moe":
        # The package quantises only linear layers, so its users take the experts apart.
        mlp = transformers.models.qwen3_moe.modeling_qwen3_moe.Qwen3MoeMLP
        model.model.layers[0].mlp.experts = nn.ModuleList(mlp(model.config, 32) for _ in range(2)).bfloat16()
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
    if weights is not None:
        scheme.weights = quantization.QuantizationArgs(type="int", **weights)
    elif scheme.weights.group_size == 128:
        scheme.weights.group_size = GROUP
    config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model.requires_grad_(False), config)
    layers = {name: each for name, each in model.named_modules() if hasattr(each, "quantization_scheme")}
    for name, layer in layers.items():
        weight, whole = layer.weight.data, None
        if hasattr(layer, "weight_global_scale"):
            # The gate and the up projection share this scale, as llm-compressor has them do.
            both = torch.cat([weight, layers[name.replace("gate_proj", "up_proj")].weight])
            both = torch.cat([both, layers[name.replace("up_proj", "gate_proj")].weight])
            layer.weight_global_scale.data = whole = generate_gparam(both.min(), both.max())
        if hasattr(layer, "weight_g_idx"):
            layer.weight_g_idx.data = torch.randperm(weight.shape[1], dtype=torch.int32) // GROUP
            weight = weight[:, layer.weight_g_idx.argsort()]
        (n, k), (rows, columns) = weight.shape, (*layer.weight_scale.shape, 1)[:2]
        height, width = scheme.weights.block_structure or (n // rows, k // columns)
        padded = nn.functional.pad(weight, (0, -k % width, 0, -n % height))
        blocks = padded.view(rows, height, columns, width)
        scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights, whole)
        layer.weight_scale.data.copy_(scale.view_as(layer.weight_scale))
        for key, parameter in layer.named_parameters():
            if key == "weight_zero_point":
                parameter.data.copy_(zero.view_as(parameter))
            elif key.startswith("input_"):
                parameter.data.fill_(0 if "zero" in key else 0.25)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder, save_original_format=False)
    compressor.update_config(folder)
    compressor.decompress_model(model)
    return {name + ".weight": layer.weight.data for name, layer in layers.items()}


def modelopt(family: str, preset: str, folder: Path) -> State:
    from modelopt.torch import quantization
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    model = quantization.quantize(model_of(family), getattr(quantization, preset), calibrate)
    export_hf_checkpoint(model, export_dir=folder)
    state, reference = load_file(folder / "model.safetensors"), {}
    for key, codes in state.items():
        if key + "_scale_2" in state:
            weight = NVFP4QTensor(torch.Size((len(codes), 2 * codes.shape[1])), torch.bfloat16, codes)
            scales = {"scale": state[key + "_scale"], "double_scale": state[key + "_scale_2"]}
            reference[key] = weight.dequantize(**scales, block_sizes={-1: 16})
        elif key + "_scale" in state:
            weight = FP8QTensor(codes.shape, torch.float32, codes)
            reference[key] = weight.dequantize(scale=state[key + "_scale"]).bfloat16()
    return reference


def quark(scheme: str, folder: Path, pack_method: str = "reorder") -> State:
    from quark.torch import LLMTemplate, ModelQuantizer, export_safetensors

    quantizer = ModelQuantizer(LLMTemplate.get("llama").get_config(scheme))
    data = torch.utils.data.DataLoader(torch.arange(16)[None])
    # Freezing puts the values that the codes will stand for in the weights' place.
    model = quantizer.freeze(quantizer.quantize_model(model_of("Llama"), data))
    reference = {key: each.clone() for key, each in model.state_dict().items() if key.endswith("proj.weight")}
    export_safetensors(model, folder, pack_method=pack_method)
    return reference


def gpt_oss(folder: Path) -> State:
    """OpenAI publishes a reader and no writer, so the codes are random bytes."""
    from gpt_oss.torch.weights import Checkpoint

    model = model_of("GptOss")
    model.config.quantization_config = {"quant_method": "mxfp4"}
    model.config.save_pretrained(folder)
    state = model.state_dict()
    keys = [key for key in state if key.endswith("_proj")]
    for key in keys:
        experts, k, n = state.pop(key).shape
        state[key + "_blocks"] = torch.randint(256, (experts, n, k // 32, 16), dtype=torch.uint8)
        state[key + "_scales"] = torch.randint(120, 124, (experts, n, k // 32), dtype=torch.uint8)
    save_file(state, folder / "model.safetensors", {"format": "pt"})
    reader = Checkpoint(str(folder), torch.device("cpu"))
    return {key: reader._get_mxfp4_tensor(key + "_blocks", key + "_scales").mT for key in keys}


MAKERS: dict[str, Callable[[Path], State]] = {
    "awq": partial(awq, "Qwen2"),
    "awq-experts": partial(awq, "Mixtral"),
    "gptq-v1": partial(gptq, "Llama", sym=False),
    "gptq-v2-act-order": partial(gptq, "Llama", sym=False, desc_act=True, format="gptq_v2"),
    "gptq-channel-experts": partial(gptq, "Qwen3Moe", sym=True, group_size=-1),
    "gptq-int8": partial(gptq, "Llama", sym=True, group_size=-1, bits=8),
    "gptq-int8-groups": partial(gptq, "Llama", sym=False, desc_act=True, bits=8),
    "ct-w4a16": partial(compressed_tensors, "Llama", "W4A16"),
    "ct-w4a16-asym-experts": partial(compressed_tensors, "Qwen3Moe", "W4A16_ASYM"),
    "ct-w8a16": partial(compressed_tensors, "Llama", "W8A16", weights={"num_bits": 8, "strategy": "channel"}),
    "ct-w8a16-groups": partial(compressed_tensors, "Llama", "W8A16", intermediate_size=64, head_dim=32),
    "ct-w8a16-asym": partial(
        compressed_tensors,
        "Llama",
        "W8A16",
        weights={"num_bits": 8, "strategy": "channel", "symmetric": False},
    ),
    "ct-act-order": partial(
        compressed_tensors,
        "Llama",
        "W4A16",
        weights={"num_bits": 4, "group_size": GROUP, "actorder": "group"},
    ),
    "ct-w8a8": partial(compressed_tensors, "Llama", "W8A8"),
    "ct-fp8-experts": partial(compressed_tensors, "Qwen3Moe", "FP8"),
    "ct-fp8-dynamic": partial(compressed_tensors, "Llama", "FP8_DYNAMIC"),
    "ct-fp8-block": partial(compressed_tensors, "Llama", "FP8_BLOCK", hidden_size=32, intermediate_size=160),
    "ct-nvfp4-experts": partial(compressed_tensors, "Qwen3Moe", "NVFP4"),
    "ct-mxfp4": partial(compressed_tensors, "Llama", "MXFP4A16"),
    "modelopt-fp8": partial(modelopt, "Llama", "FP8_DEFAULT_CFG"),
    "modelopt-nvfp4-experts": partial(modelopt, "Qwen3Moe", "NVFP4_DEFAULT_CFG"),
    "quark-fp8": partial(quark, "fp8"),
    "quark-ptpc-fp8": partial(quark, "ptpc_fp8"),
    "quark-int4": partial(quark, "int4_wo_32"),
    "quark-uint4": partial(quark, "uint4_wo_32", pack_method="order"),
    "quark-mxfp4": partial(quark, "mxfp4"),
    "gpt-oss": gpt_oss,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or MAKERS:
        folder = Path(__file__).parent / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        torch.manual_seed(0)
        reference = MAKERS[name](folder)
        save_file(
            {key: each.contiguous() for key, each in reference.items()}, folder / "reference.safetensors"
        )
        (folder / "generation_config.json").unlink(missing_ok=True)
        for path in folder.glob("*.json"):
            path.write_text(json.dumps(json.loads(path.read_text())) + "\n")
