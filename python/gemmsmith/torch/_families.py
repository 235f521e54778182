"""The modules of transformers whose `forward`s are known, and their fused forms."""

import re

from torch import Tensor
from torch.nn import Module

from ._classes import Mixin
from ._decoder import DecoderLayer
from ._fusion import Attention, GatedMLP, RMSNorm

# Matching names saves importing transformers.
_NAME = re.compile("(?:Llama|Mistral|Mixtral|Qwen2|Qwen3|Qwen3Moe)(Attention|MLP|RMSNorm|DecoderLayer)")
_FORMS: dict[str, type[Mixin]] = {
    "Attention": Attention,
    "MLP": GatedMLP,
    "RMSNorm": RMSNorm,
    "DecoderLayer": DecoderLayer,
}


def fused_form(module: Module) -> type[Mixin] | None:
    """The mixin for a module of a known class, unless another library has replaced its `forward`."""
    kind = module.plain_class if isinstance(module, Mixin) else type(module)
    found = _NAME.fullmatch(kind.__name__)
    home = getattr(kind.forward, "__module__", None)
    if not found or home != kind.__module__ or not home.startswith("transformers."):
        return None
    if "forward" in vars(module):
        return None
    form = _FORMS[found[1]]
    # The layers of older versions return tuples.
    if form is DecoderLayer and kind.forward.__annotations__.get("return") is not Tensor:
        return None
    return form
