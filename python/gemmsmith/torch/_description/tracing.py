"""Finds a model's products with its weights, by running it on the meta device."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.nn import Module
from torch.utils._python_dispatch import TorchDispatchMode
from transformers.pytorch_utils import Conv1D

from .._families import experts_form

aten = torch.ops.aten

# A prime, so that a product's rows show whether they grow with the tokens.
_TOKENS = 7
# The place of the left factor among the arguments. A bias comes before it.
_PRODUCTS = {aten.mm.default: 0, aten.bmm.default: 0, aten.addmm.default: 1, aten.baddbmm.default: 1}


class Product(NamedTuple):
    parameter: str
    n: int
    k: int
    bias: bool
    dtype: torch.dtype
    transposed: bool = False
    """The weights are stored [K, N]."""
    rows: int = 1
    """For each token."""
    batch: int = 1


class Pass(NamedTuple):
    products: Counter[Product]
    slots: dict[Module, list[int]]
    """For each call of a module of experts, the experts that a token goes to."""
    readers: dict[Module, set[str]]
    """The weights that multiply each RMSNorm's result."""
    added: set[str]
    """The weights whose products are added to another tensor at once."""


def holds_experts(module: Module) -> bool:
    """Through transformers' interface, or at least under its names."""
    weights = [module._parameters.get(name) for name in ("gate_up_proj", "down_proj")]
    return experts_form(module) is not None or all(each is not None and each.dim() == 3 for each in weights)


def products_of_layers(model: Module) -> list[Product]:
    """What each linear layer would compute if it were called."""
    products = []
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear | Conv1D) and module.weight.dim() == 2:
            weight, transposed = module.weight, isinstance(module, Conv1D)
            n, k = (weight.T if transposed else weight).shape
            products.append(
                Product(f"{name}.weight", n, k, module.bias is not None, weight.dtype, transposed)
            )
    return products


def trace(model: Any) -> Pass:  # noqa: ANN401
    """One pass over text. It changes the model for good."""
    found = Pass(Counter(), {}, {}, set())
    for module in model.modules():
        if holds_experts(module):
            _stand_in(module, found.slots.setdefault(module, []), model.config.get_text_config(decoder=True))
    ids = torch.zeros(1, _TOKENS, dtype=torch.long, device="meta")
    others = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    with torch.no_grad(), torch.device("meta"), _Watch(model, found):
        model(input_ids=ids, use_cache=False, **others)
    return found


def _stand_in(module: Any, slots: list[int], config: Any) -> None:  # noqa: ANN401
    def forward(*args: Tensor, **kwargs: Tensor) -> Tensor:
        x, *routing = (*args, *kwargs.values())
        # Llama 4's experts are not told the routing.
        slots.append(routing[0].shape[-1] if routing else config.num_experts_per_tok)
        return torch.empty_like(x)

    module.forward = forward


class _Watch(TorchDispatchMode):  # type: ignore[misc]
    """Counts the products. Where the model asks for a value, it is told 0, and that its checks hold."""

    def __init__(self, model: Module, found: Pass) -> None:
        super().__init__()
        self.found = found
        self.norms: dict[UntypedStorage, Module] = {}
        self.results: dict[UntypedStorage, str] = {}
        # Views share their storage object, and holding it keeps another from taking its identity.
        self.names = {each.untyped_storage(): name for name, each in model.named_parameters()}
        for name, module in model.named_modules():
            # A tied weight multiplies under its layer's name, and not under the embeddings'.
            if isinstance(module, torch.nn.Linear):
                self.names[module.weight.untyped_storage()] = f"{name}.weight"
            if "RMSNorm" in type(module).__name__:
                module.register_forward_hook(self._note_norm)

    def _note_norm(self, norm: Module, _: object, result: object) -> None:
        if isinstance(result, Tensor):
            self.norms[result.untyped_storage()] = norm

    def __torch_dispatch__(
        self,
        operator: Any,  # noqa: ANN401
        _: object,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> object:
        kwargs = kwargs or {}
        if operator is aten._local_scalar_dense.default and args[0].is_meta:
            return 0.0 if args[0].is_floating_point() else False if args[0].dtype == torch.bool else 0
        if operator is aten._is_all_true.default:
            return torch.ones((), dtype=torch.bool, device="cpu")
        if operator is aten.nonzero.default:
            return args[0].new_empty((0, args[0].dim()), dtype=torch.long)
        if operator is aten._to_copy.default and str(kwargs.get("device")) == "cpu" and args[0].is_meta:
            return torch.zeros(args[0].shape, dtype=kwargs.get("dtype") or args[0].dtype, device="cpu")
        result = operator(*args, **kwargs)
        if operator in (aten._to_copy.default, aten.clone.default) and (name := self._name_of(args[0])):
            self.names[result.untyped_storage()] = name
        if (place := _PRODUCTS.get(operator)) is not None:
            self._count(args[place], args[place + 1], result, bias=place == 1)
        if operator is aten.add.Tensor and all(getattr(each, "shape", None) == result.shape for each in args):
            terms = [self.results.get(each.untyped_storage()) for each in args]
            self.found.added.update([each for each in terms if each][-1:])
        return result

    def _name_of(self, tensor: Tensor) -> str | None:
        return self.names.get(tensor.untyped_storage())

    def _count(self, x: Tensor, weight: Tensor, result: Tensor, *, bias: bool) -> None:
        if self._name_of(weight) is None:
            x, weight = weight.mT, x.mT
        name = self._name_of(weight)
        if name is None or self._name_of(x) is not None or x.numel() == 0:
            return
        self.results[result.untyped_storage()] = name
        if norm := self.norms.get(x.untyped_storage()):
            self.found.readers.setdefault(norm, set()).add(name)
        batch = len(weight) if weight.dim() == 3 and weight.stride(0) != 0 else 1
        k, n = weight.shape[-2:]
        rows, rest = divmod(x.numel() // (k * batch), _TOKENS)
        if rows > 0:
            transposed = weight.stride(-2) != 1 and k > 1
            # Some models pad their tokens, or put a prompt before them.
            self.found.products[
                Product(name, n, k, bias, weight.dtype, transposed, 1 if rest else rows, batch)
            ] += 1
