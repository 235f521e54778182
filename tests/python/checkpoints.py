"""The checkpoints that each format's own package wrote, and comparisons with its decoded weights."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace

import pytest

from models import decoder, torch, transformers

safetensors = pytest.importorskip("safetensors.torch")
load_file, save_file = safetensors.load_file, safetensors.save_file

Module, State = torch.nn.Module, dict[str, torch.Tensor]
DATA = Path(__file__).parent / "data" / "checkpoints"
SCHEMES = {
    "int4_weight": "awq awq-experts gptq-v1 gptq-v2-act-order gptq-channel-experts ct-w4a16 "
    "ct-w4a16-asym-experts quark-int4 quark-uint4 ct-act-order gptq-int8-groups ct-w8a16-groups "
    "ct-w8a16-asym",
    "int8_weight": "gptq-int8 ct-w8a16",
    "int8": "ct-w8a8",
    "fp8_rowwise": "ct-fp8-experts ct-fp8-dynamic modelopt-fp8 quark-fp8 quark-ptpc-fp8",
    "fp8_block": "ct-fp8-block",
    "nvfp4_weight": "ct-nvfp4-experts modelopt-nvfp4-experts",
    "mxfp4_weight": "ct-mxfp4 quark-mxfp4 gpt-oss",
}
FIXTURES = {name: scheme for scheme, names in SCHEMES.items() for name in names.split()}
UP = "model.layers.0.mlp.up_proj"


def weight_at(model: Module, key: str) -> torch.Tensor:
    """Also for the name that an expert's layer has in a checkpoint."""
    found = re.fullmatch(r"(.*)\.\w+\.experts\.(\d+)\.(\w+)\.weight", key)
    if found is None:
        return model.get_parameter(key).clone()
    experts, index = model.get_submodule(found[1]).mlp.experts, int(found[2])
    if found[3] in ("down_proj", "w2"):
        return experts.down_proj[index].clone()
    return experts.gate_up_proj[index].clone().chunk(2)[found[3] in ("up_proj", "w3")]


def expect_weights(model: Module, reference: State, *, roundings: int = 0) -> None:
    for key, expected in reference.items():
        tolerance = roundings * torch.finfo(expected.dtype).eps
        torch.testing.assert_close(weight_at(model, key).cpu(), expected, rtol=tolerance, atol=0, msg=key)


def plain_twin(folder: Path, reference: State, scratch: Path) -> Module:
    """The checkpoint with its maker's decoded weights, as transformers alone runs it."""
    codes = tuple(key.removesuffix("weight") for key in reference)
    state = load_file(folder / "model.safetensors")
    state = {key: each for key, each in state.items() if key.endswith("bias") or not key.startswith(codes)}
    save_file(state | reference, scratch / "model.safetensors", {"format": "pt"})
    config = transformers.AutoConfig.from_pretrained(folder)
    del config.quantization_config
    config.save_pretrained(scratch)
    return transformers.AutoModelForCausalLM.from_pretrained(scratch, dtype=torch.float32)


def changed(name: str | Path, scratch: Path, edit: Callable[[dict, State], object]) -> Path:
    """A copy of a fixture, after `edit` has had its quantization_config and its tensors."""
    folder = Path(shutil.copytree(DATA / name, scratch / "changed"))
    config, state = (
        json.loads((folder / "config.json").read_text()),
        load_file(DATA / name / "model.safetensors"),
    )
    edit(config["quantization_config"], state)
    (folder / "config.json").write_text(json.dumps(config))
    save_file(state, folder / "model.safetensors", {"format": "pt"})
    return folder


def schemes_in(model: Module) -> set[str | None]:
    return {entry.quantization for entry in model.gemmsmith_report.entries} - {None}


def write_fine_grained_fp8(folder: Path, scale_fmt: str) -> State:
    """transformers' own quantiser writes DeepSeek's and Qwen's format. Returns its decoded weights."""
    from transformers.integrations.finegrained_fp8 import Fp8Dequantize, Fp8Quantize

    model = decoder(
        "cpu", torch.bfloat16, "Qwen3Moe", num_experts=2, num_experts_per_tok=2, moe_intermediate_size=256
    )
    settings = transformers.FineGrainedFP8Config(scale_fmt=scale_fmt)
    model.config.quantization_config = settings.to_dict()
    model.save_pretrained(folder)
    quantizer = SimpleNamespace(quantization_config=settings)
    state, reference = load_file(folder / "model.safetensors"), {}
    for key in [key for key in state if key.endswith("proj.weight")]:
        state |= Fp8Quantize(quantizer).convert(
            {key: state[key] * torch.linspace(0.2, 3, len(state[key]))[:, None]}
        )
        reference[key] = (
            Fp8Dequantize(quantizer)._dequantize_one(state[key], state[key + "_scale_inv"]).bfloat16()
        )
    save_file({key: each.clone() for key, each in state.items()}, folder / "new", {"format": "pt"})
    (folder / "new").replace(folder / "model.safetensors")
    return reference
