"""The benchmark's models: Qwen3's sizes in several formats, with seeded weights."""

import math
import zlib
from typing import Any, NamedTuple

Json = dict[str, Any]

_DENSE: Json = {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "num_hidden_layers": 36,
    "hidden_size": 4096,
    "intermediate_size": 12288,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "vocab_size": 151936,
    "max_position_embeddings": 40960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000000,
    "hidden_act": "silu",
    # This leaves a step's work as it is, and lets more engines share a GPU.
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
_MIXTURE: Json = _DENSE | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "norm_topk_prob": True,
}
TINY: Json = {
    "num_hidden_layers": 3,
    "hidden_size": 256,
    "intermediate_size": 512,
    "moe_intermediate_size": 128,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_experts": 16,
    "vocab_size": 2048,
}


def _compressed(layout: str, weights: Json, tokens: Json | None) -> Json:
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "ignore": ["lm_head", "re:.*mlp.gate$"],
        "config_groups": {"all": {"targets": ["Linear"], "weights": weights, "input_activations": tokens}},
    }


_FP8, _INT4 = {"num_bits": 8, "type": "float"}, {"num_bits": 4, "type": "int"}
_ROWWISE = _compressed(
    "float-quantized", _FP8 | {"strategy": "channel"}, _FP8 | {"strategy": "token", "dynamic": True}
)
_W4A16 = _compressed("pack-quantized", _INT4 | {"strategy": "group", "group_size": 128}, None)
_BLOCK = {
    "quant_method": "fp8",
    "activation_scheme": "dynamic",
    "weight_block_size": [128, 128],
    "modules_to_not_convert": ["lm_head", *(f"model.layers.{layer}.mlp.gate" for layer in range(48))],
}


class Column(NamedTuple):
    config: Json
    bytes_a_weight: float

    def weight_bytes(self) -> float:
        config = self.config
        hidden, heads = config["hidden_size"], config["num_attention_heads"] + config["num_key_value_heads"]
        inner = config["intermediate_size"]
        if config["model_type"] == "qwen3_moe":
            inner = config["num_experts"] * config["moe_intermediate_size"]
        layer = hidden * (2 * heads * config["head_dim"] + 3 * inner)
        return config["num_hidden_layers"] * layer * self.bytes_a_weight + 2 * config["vocab_size"] * hidden

    def cache_bytes(self, tokens: int) -> int:
        config = self.config
        return 4 * tokens * config["num_hidden_layers"] * config["num_key_value_heads"] * config["head_dim"]


COLUMNS = {
    "bf16": Column(_DENSE, 2),
    "fp8_rowwise": Column(_DENSE | {"quantization_config": _ROWWISE}, 1),
    "fp8_block": Column(_DENSE | {"quantization_config": _BLOCK}, 1),
    "w4a16": Column(_DENSE | {"quantization_config": _W4A16}, 0.52),
    "moe": Column(_MIXTURE | {"quantization_config": _BLOCK}, 1),
    "moe_bf16": Column(_MIXTURE, 2),
}


def fill(model: Any) -> None:  # noqa: ANN401
    """vLLM's dummy weights make every token equally likely, and leave integers unset."""
    import torch

    parameters = dict(model.named_parameters())
    for name, parameter in parameters.items():
        data = parameter.data
        generator = torch.Generator(data.device).manual_seed(zlib.crc32(name.encode()))
        # The layers add little to the embedding, so that tokens stay apart and are routed apart.
        gain = 0.2 if any(part in name for part in (".o_proj", ".down_proj", ".w2_")) else 1.0
        if "_proj.weight_scale" in name or "_weight_scale" in name:
            stem = name[: name.index("_scale")]
            codes = parameters.get(stem + "_packed", parameters.get(stem))
            k, spread = (8 * codes.shape[-1], 4.3) if codes.dtype == torch.int32 else (codes.shape[-1], 64)
            data.uniform_(0.5, 1.5, generator=generator).mul_(gain / spread / math.sqrt(k))
        elif data.dtype == torch.float8_e4m3fn:
            values = torch.empty_like(data, dtype=torch.bfloat16).normal_(0, 64, generator=generator)
            data.copy_(values.clamp_(-448, 448))
        elif data.dtype == torch.int32:
            # The nibbles 1 to 15 have the zero point as their mean.
            low, high = (
                torch.empty_like(data.view(torch.uint8)).random_(1, 16, generator=generator) for _ in "lh"
            )
            data.view(torch.uint8).copy_(low | high << 4)
        elif name == "model.norm.weight":
            # With both signs, the head does not just find the token that went in.
            data.normal_(0, 1 / math.sqrt(len(data)), generator=generator)
        elif "norm" in name:
            data.uniform_(0.75, 1.25, generator=generator)
        elif data.dim() > 1:
            spread = 1 if "embed_tokens" in name else gain / math.sqrt(data.shape[-1])
            data.normal_(0, spread, generator=generator)
