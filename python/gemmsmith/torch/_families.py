"""The modules of transformers whose `forward`s are known, and their fused forms."""

import re

from torch import Tensor
from torch.nn import Module

from ._classes import Mixin
from ._decoder import DecoderLayer
from ._fusion import Attention, GatedMLP, RMSNorm
from ._mixtures import Experts, Llama4Mixture, RoutedExperts

# Matching names saves importing transformers.
_NAME = re.compile("(?:Llama|Mistral|Mixtral|Qwen2|Qwen3|Qwen3Moe)(Attention|MLP|RMSNorm|DecoderLayer)")
_FORMS: dict[str, type[Mixin]] = {
    "Attention": Attention,
    "MLP": GatedMLP,
    "RMSNorm": RMSNorm,
    "DecoderLayer": DecoderLayer,
}


def _plain_class(module: Module) -> type[Module]:
    return module.plain_class if isinstance(module, Mixin) else type(module)


def _is_stock(kind: type[Module]) -> bool:
    home = getattr(kind.forward, "__module__", None)
    return home == kind.__module__ and kind.__module__.startswith("transformers.")


def experts_form(module: Module) -> type[Experts] | None:
    """The mixin for a module that holds experts in a way that is known."""
    kind = _plain_class(module)
    # The interface's decorator defines `forward`, under the name of the one that it wraps.
    if getattr(kind.forward, "__globals__", {}).get("__name__") == "transformers.integrations.moe":
        return RoutedExperts
    return Experts if kind.__name__ == "Llama4TextExperts" and _is_stock(kind) else None


def router_form(module: Module) -> type[Mixin] | None:
    """The mixin for a module that does not tell its experts the routing."""
    kind = _plain_class(module)
    is_known = kind.__name__ == "Llama4TextMoe" and _is_stock(kind) and "forward" not in vars(module)
    return Llama4Mixture if is_known else None


def fused_form(module: Module) -> type[Mixin] | None:
    """The mixin for a module of a known class, unless another library has replaced its `forward`."""
    kind = _plain_class(module)
    found = _NAME.fullmatch(kind.__name__)
    if not found or not _is_stock(kind) or "forward" in vars(module):
        return None
    form = _FORMS[found[1]]
    # The layers of older versions return tuples.
    if form is DecoderLayer and kind.forward.__annotations__.get("return") is not Tensor:
        return None
    return form
