"""What a layer is for, and how GPUs share it."""

import re
from typing import Any

from torch.nn import Module

from .._decoder import DecoderLayer
from .._families import fused_form
from .._fusion import Attention, GatedMLP

# The first that matches the layer's name, or the class of a module around it, decides.
_KINDS = {
    "vision": r"vision|visual|image|multi_modal_projector|vqmodel",
    "audio": r"audio|speech",
    "router": r"router|\.(\w+_expert_)?gate$|Router|Gating$",
    "recurrent": r"[Mm]amba|Delta|LinearAttention|Lightning|RecurrentBlock|ShortConv|LSTMLayer|RwkvSelf",
    "attention": r"attn|Attention",
    "mlp": r"mlp|ffn|feed_forward|\.fc\d$|MLP|FeedForward|LayerFF|Intermediate|Output",
}
# Serving engines split these, which some of transformers' plans leave whole or gather at once.
_USUAL_SPLITS = {
    "outputs": r"(q|k|v|qkv|q_b|kv_b|gate|up|gate_up)_proj|query_key_value|fc1|dense_h_to_4h",
    "inputs": r"(o|out|down)_proj|fc2|dense_4h_to_h",
}


def kind_of(model: Any, name: str) -> str:  # noqa: ANN401
    module = model.get_submodule(name)
    if module is model.get_output_embeddings():
        return "head"
    parts = name.split(".")
    around = [model.get_submodule(".".join(parts[: count + 1])) for count in range(len(parts))]
    # A whole model's class has the family's name, and a decoder layer's that of its mixer, as in Jamba.
    classes = [type(each).__name__ for each in around if not hasattr(each, "base_model_prefix")]
    words = [name, *(each for each in classes if not each.endswith("DecoderLayer"))]
    return next(
        (kind for kind, signs in _KINDS.items() if any(re.search(signs, each) for each in words)), "other"
    )


def split_of(model: Any, name: str, kind: str) -> str | None:  # noqa: ANN401
    """Whether tensor parallelism divides the layer's outputs or its inputs."""
    if kind == "head":
        return "outputs"
    last = name.rpartition(".")[2]
    if kind in ("attention", "mlp", "recurrent", "vision", "audio"):
        for split, names in _USUAL_SPLITS.items():
            if re.fullmatch(names, last):
                return split
    style = (model.tp_plan or {}).get(re.sub(r"(?<=\.)\d+(?=\.|$)", "*", name), "")
    return "outputs" if "colwise" in style else "inputs" if "rowwise" in style else None


def has_silu(block: Module) -> bool:
    return any(type(each).__name__ in ("SiLU", "SiLUActivation") for each in block.children())


def is_fused(model: Module, name: str) -> bool:
    """Whether the layer is a part of one of the four calls that `optimize` makes of a decoder layer."""
    block_name = name.rpartition(".")[0]
    block, layer = model.get_submodule(block_name), model.get_submodule(block_name.rpartition(".")[0])
    form = fused_form(block)
    is_known = form is Attention or (form is GatedMLP and has_silu(block))
    return is_known and fused_form(layer) is DecoderLayer
