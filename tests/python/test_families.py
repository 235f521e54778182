"""optimize on many families of transformers, in every quantisation, and their checkpoints."""

import json
from pathlib import Path

import pytest

from gemmsmith import Unsupported
from models import (
    SCHEMES,
    build,
    decoder,
    distance,
    emulated,
    logits_of,
    optimized,
    tokens_for,
    tolerance,
    torch,
    transformers,
)

compressed_tensors = pytest.importorskip("compressed_tensors")
from safetensors.torch import load_file  # noqa: E402

from gemmsmith.torch import optimize  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:.*in a wider type")

ENCODER = {"hidden_size": 128, "intermediate_size": 160, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = ENCODER | {"vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = TEXT | {"num_key_value_heads": 1, "head_dim": 64}
VISION = ENCODER | {"image_size": 16, "patch_size": 8}
# Every expert takes every token, so that no rounding can change the routing.
EXPERTS = {"num_local_experts": 2, "num_experts_per_tok": 2}
ROUTED = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LATENT = TEXT | {
    "num_hidden_layers": 2,
    "first_k_dense_replace": 1,
    "num_key_value_heads": 2,
    "n_routed_experts": 2,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "moe_intermediate_size": 32,
    "q_lora_rank": 64,
    "kv_lora_rank": 32,
    "qk_rope_head_dim": 16,
    "qk_nope_head_dim": 16,
    "v_head_dim": 32,
}
INDEXED = LATENT | {"index_n_heads": 2, "index_head_dim": 32, "index_topk": 8}
TWO_STACKS = {
    "d_model": 128,
    "vocab_size": 99,
    "pad_token_id": 0,
    **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
    **{f"{side}_attention_heads": 2 for side in ("encoder", "decoder")},
    **{f"{side}_ffn_dim": 160 for side in ("encoder", "decoder")},
}
FAMILIES = {
    "LlamaForCausalLM": DECODER | {"tie_word_embeddings": True},
    "MistralForCausalLM": DECODER,
    "MixtralForCausalLM": DECODER | EXPERTS,
    "Qwen2ForCausalLM": DECODER,
    "Qwen3ForCausalLM": DECODER | {"head_dim": 128, "intermediate_size": 256},
    "Qwen2MoeForCausalLM": DECODER | ROUTED | {"shared_expert_intermediate_size": 64},
    "Qwen3MoeForCausalLM": DECODER | ROUTED | {"num_hidden_layers": 2, "mlp_only_layers": [0]},
    "GptOssForCausalLM": DECODER | EXPERTS,
    "DeepseekV3ForCausalLM": LATENT,
    "DeepseekV32ForCausalLM": INDEXED,
    "GlmMoeDsaForCausalLM": INDEXED,
    "Gemma3ForCausalLM": DECODER,
    "Phi3ForCausalLM": DECODER,
    "Olmo2ForCausalLM": DECODER,
    "GPTNeoXForCausalLM": TEXT,
    "FalconForCausalLM": TEXT,
    "BloomForCausalLM": TEXT,
    "OPTForCausalLM": TEXT | {"ffn_dim": 160, "word_embed_proj_dim": 64},
    "GPT2LMHeadModel": TEXT,
    "MambaForCausalLM": {"hidden_size": 64, "num_hidden_layers": 1, "vocab_size": 99, "state_size": 4},
    "T5ForConditionalGeneration": {
        "d_model": 128,
        "d_ff": 160,
        "num_layers": 1,
        "num_heads": 2,
        "vocab_size": 99,
    },
    "BartForConditionalGeneration": TWO_STACKS,
    "BertForMaskedLM": TEXT,
    "ModernBertModel": TEXT | {"num_hidden_layers": 2, "cls_token_id": 1, "sep_token_id": 2},
    "ViTForImageClassification": VISION | {"num_labels": 64},
    "SiglipVisionModel": VISION,
    "CLIPModel": {"text_config": TEXT, "vision_config": VISION, "projection_dim": 32},
    "LlavaForConditionalGeneration": {
        "text_config": DECODER | {"model_type": "llama"},
        "vision_config": VISION | {"model_type": "clip_vision_model"},
        "image_token_index": 98,
    },
}
# Their layers are a Conv1D, and a subclass of Linear.
WITHOUT_LINEAR = ("GPT2LMHeadModel", "FalconForCausalLM")


def make(name: str, device: str, dtype: torch.dtype = torch.float32) -> torch.nn.Module:
    kind = getattr(transformers, name)
    return build(kind, kind.config_class(**json.loads(json.dumps(FAMILIES[name]))), device, dtype)


def output_of(model: torch.nn.Module) -> torch.Tensor:
    name, tokens = type(model).__name__, tokens_for(model)
    pixels = torch.randn(2, 3, 16, 16, generator=torch.Generator().manual_seed(1)).to(
        model.device, model.dtype
    )
    inputs = {model.main_input_name: pixels if model.main_input_name == "pixel_values" else tokens}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = tokens
    with torch.no_grad():
        if name == "CLIPModel":
            result = model(tokens, pixels)
            return torch.cat((result.text_embeds, result.image_embeds))
        return model(**inputs)[0]


def load(kind: type, folder: Path, device: str) -> torch.nn.Module:
    model, faults = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(faults.values()), faults
    return model.to(device)


def expect_same_weights(found: torch.nn.Module, expected: torch.nn.Module) -> None:
    """compressed-tensors decodes the weights in the first call. In bf16 it also rounds the scales."""
    for name, weight in expected.named_parameters():
        bound = 2**-6 if weight.dtype == torch.bfloat16 else 2**-20
        torch.testing.assert_close(
            found.get_parameter(name).data, weight.data, rtol=bound, atol=0, check_device=False
        )


@pytest.mark.parametrize("quantization", [None, *SCHEMES])
@pytest.mark.parametrize("name", FAMILIES)
def test_family(device: str, name: str, quantization: str | None, tmp_path: Path) -> None:
    # Only in bf16 is MXFP4 saved in four bits.
    dtype = torch.bfloat16 if quantization == "mxfp4" else torch.float32
    plain = make(name, device, dtype)
    model = optimized(plain, quantization)
    report = model.gemmsmith_report
    assert model.num_parameters() == plain.num_parameters() == sum(each.weights for each in report.entries)
    assert (report.quantized_share > 0.1) == (quantization is not None and name not in WITHOUT_LINEAR)
    reference = emulated(plain, model, quantization) if quantization else plain
    bound = 0.03 if dtype == torch.bfloat16 else tolerance(quantization, device)
    assert distance(output_of(model), output_of(reference)) < bound

    model.save_pretrained(tmp_path)
    loaded = load(type(plain), tmp_path, device)
    # The reader rounds INT8 tokens to another grid, and not at all where it has no form for them.
    assert distance(output_of(loaded), output_of(reference)) < (0.08 if quantization else bound)
    expect_same_weights(loaded, reference)
    assert hasattr(loaded.config, "quantization_config") == (report.quantized_share > 0)
    assert not hasattr(model.config, "quantization_config")


@pytest.mark.parametrize("quantization", SCHEMES)
def test_a_sharded_checkpoint_holds_the_codes(quantization: str, tmp_path: Path) -> None:
    plain = decoder(dtype=torch.bfloat16, num_hidden_layers=2)
    model = optimized(plain, quantization, skip=["*.1.mlp.down_proj"])
    # Trainer hands the state over.
    model.save_pretrained(tmp_path, state_dict=model.state_dict(), max_shard_size="100KB")
    index = json.loads((tmp_path / "model.safetensors.index.json").read_text())
    assert (
        index["metadata"]["total_size"] < (0.9 if quantization == "mxfp4" else 1.3) * plain.num_parameters()
    )
    loaded = load(transformers.AutoModelForCausalLM, tmp_path, "cpu")
    assert distance(logits_of(loaded), logits_of(model)) < 0.06
    expect_same_weights(loaded, emulated(plain, model, quantization))

    other = optimized(
        decoder(dtype=torch.bfloat16, num_hidden_layers=2), quantization, skip=["*.1.mlp.down_proj"]
    )
    shards = [load_file(tmp_path / name) for name in set(index["weight_map"].values())]
    other.load_state_dict({key: tensor for shard in shards for key, tensor in shard.items()})
    assert torch.equal(logits_of(other), logits_of(model))


@pytest.mark.parametrize("quantization", ["fp8", "fp8_tensor", "fp8_block"])
def test_the_reader_quantizes_tokens_as_we_do(quantization: str, tmp_path: Path) -> None:
    model, x = optimized(decoder(), quantization), torch.randn(5, 256)
    model.save_pretrained(tmp_path)
    loaded = load(type(model), tmp_path, "cpu")
    logits_of(loaded)
    found, expected = (each.model.layers[0].mlp.down_proj(x) for each in (loaded, model))
    assert distance(found, expected) < 2e-3


def test_layers_in_different_schemes_are_saved(tmp_path: Path) -> None:
    model = optimized(decoder(dtype=torch.bfloat16), "mxfp4", skip=["self_attn"])
    optimize(model, "int8").save_pretrained(tmp_path)
    assert (
        json.loads((tmp_path / "config.json").read_text())["quantization_config"]["format"]
        == "mixed-precision"
    )
    assert distance(logits_of(load(type(model), tmp_path, "cpu")), logits_of(model)) < 0.03


@pytest.mark.parametrize(
    ("dtype", "width"), [(torch.float32, 256), (torch.float16, 256), (torch.bfloat16, 250)]
)
def test_mxfp4_that_the_reader_cannot_take_is_widened(dtype: torch.dtype, width: int, tmp_path: Path) -> None:
    plain = decoder(dtype=dtype, intermediate_size=width)
    model = optimized(plain, "mxfp4")
    with pytest.warns(UserWarning, match="in a wider type"):
        model.save_pretrained(tmp_path)
    loaded = load(type(plain), tmp_path, "cpu")
    assert distance(logits_of(loaded), logits_of(model)) < 0.02
    expect_same_weights(loaded, emulated(plain, model, "mxfp4"))


@pytest.mark.parametrize("saves_base", [False, True])
def test_a_checkpoint_loads_with_another_head(saves_base: bool, tmp_path: Path) -> None:
    plain = decoder(tie_word_embeddings=True)
    model = optimized(plain, "fp8")
    (model.model if saves_base else model).save_pretrained(tmp_path)
    loaded = load(type(plain if saves_base else plain.model), tmp_path, "cpu")
    loaded(tokens_for(loaded))
    expect_same_weights(loaded.base_model, emulated(plain, model, "fp8").model)


@pytest.mark.parametrize("saves_tower", [False, True])
def test_a_tower_loads_alone(saves_tower: bool, tmp_path: Path) -> None:
    plain = make("CLIPModel", "cpu")
    model = optimized(plain, "int8")
    (model.vision_model if saves_tower else model).save_pretrained(tmp_path)
    tower = transformers.CLIPVisionModel.from_pretrained(tmp_path)
    output_of(tower)
    expect_same_weights(tower, emulated(plain, model, "int8").vision_model)


def test_codes_are_saved_in_the_format_or_never_load(tmp_path: Path) -> None:
    model = decoder()
    optimize(model.model.layers[0], "fp8").requires_grad_(False)
    model.save_pretrained(tmp_path)
    with pytest.raises(RuntimeError, match="mismatch"):
        type(model).from_pretrained(tmp_path)
    with pytest.raises(Unsupported, match="q_proj is quantised, so save_original_format"):
        optimize(model).save_pretrained(tmp_path, save_original_format=True)
    model.save_pretrained(tmp_path)
    assert distance(logits_of(load(type(model), tmp_path, "cpu")), logits_of(model)) < 0.015


def test_a_model_with_int8_in_small_groups_is_left_and_said(
    tmp_path: Path, capsys: pytest.CaptureFixture[str]
) -> None:
    from compressed_tensors import quantization

    model = decoder()
    weights = quantization.QuantizationArgs(num_bits=8, strategy="group", group_size=16)
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=weights)
    config = quantization.QuantizationConfig(config_groups={"small": scheme}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for name, parameter in model.named_parameters():
        if name.endswith("weight_scale"):
            parameter.data.fill_(0.01)
    compressor = compressed_tensors.ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)
    untouched, loaded = (type(model).from_pretrained(tmp_path) for _ in range(2))
    report = optimize(loaded, "fp8").gemmsmith_report
    assert report.quantized_share == 0 and "INT8 in groups of 16" in capsys.readouterr().err
    assert distance(logits_of(loaded), logits_of(untouched)) < 1e-5
