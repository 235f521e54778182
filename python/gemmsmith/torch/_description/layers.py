"""The description of a model that the `gemmsmith` program reads. docs/configs.md has its fields."""

import re
from collections import Counter, defaultdict
from typing import Any

import torch
from torch.nn import Module, Parameter
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightRenaming, rename_source_key

from ..._core import Unsupported
from .._families import experts_form
from .._formats.words import Settings
from .._mixtures import Experts
from .._routed import gating_in, is_transposed, weight_names_of
from .quantization import Quantization
from .roles import has_silu, is_fused, kind_of, split_of
from .tracing import Pass, Product, holds_experts, products_of_layers, trace

_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32"}
_TOWERS = ("vision", "audio")
_MOST_NAMES = 4


class Description:
    def __init__(self, model: Any, settings: Settings | None, notes: list[str]) -> None:  # noqa: ANN401
        self.model = model
        self.quantization = Quantization(settings, model.dtype) if settings else None
        self.layers: dict[str, dict[str, Any]] = {}
        self.notes = notes
        self.counted: set[Parameter] = set()
        self.owners = Counter(id(each) for _, each in model.named_parameters(remove_duplicate=False))
        conversions = get_model_conversion_mapping(model, add_legacy=False) if settings else []
        self.renamings = [
            each.reverse_transform() for each in reversed(conversions) if isinstance(each, WeightRenaming)
        ]
        gatings = {each: gating_in(each) for each in model.modules() if holds_experts(each)}
        found = self._run()
        slots = found.slots
        for product, calls in found.products.items():
            self._add_product(product, calls, found)
        for name, module in model.named_modules():
            if slots.get(module):
                self._add_experts(name, module, gatings[module], slots[module])
        if not self.layers:
            raise Unsupported(f"{type(model).__name__} has no linear layer")
        self._note_the_rest()

    def as_json(self) -> dict[str, Any]:
        places = {name: place for place, (name, _) in enumerate(self.model.named_modules())}
        names = sorted(self.layers, key=lambda name: places.get(name, len(places)))
        return {
            "format": "gemmsmith-model",
            "version": 1,
            "dtype": _TYPES[self.model.dtype],
            "notes": self.notes,
            "layers": {
                name: {key: each for key, each in self.layers[name].items() if each} for name in names
            },
        }

    def _run(self) -> Pass:
        """Towers take no part in a pass over text, so their layers count once each."""
        model, layers = self.model, products_of_layers(self.model)
        experts = [each for each in model.modules() if holds_experts(each)]
        try:
            found = trace(model)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0][:120]
            self.notes.append(
                f"the model does not run on the meta device, so each layer counts once ({cause})"
            )
            top = getattr(model.config.get_text_config(decoder=True), "num_experts_per_tok", None)
            return Pass(Counter(layers), {each: [top] for each in experts if top}, {}, set())
        called = {each.parameter for each in found.products}
        found.products.update(
            each
            for each in layers
            if each.parameter not in called and kind_of(model, each.parameter.rpartition(".")[0]) in _TOWERS
        )
        return found

    def _add_product(self, product: Product, calls: int, found: Pass) -> None:
        model = self.model
        name, _, key = product.parameter.rpartition(".")
        module, kind = model.get_submodule(name), kind_of(model, name)
        parent, last = model.get_submodule(name.rpartition(".")[0]), name.rpartition(".")[2]
        head = getattr(parent, "head_dim", None)
        is_linear = type(module) is torch.nn.Linear
        has_heads = last in ("q_proj", "k_proj", "v_proj") and isinstance(head, int) and product.n % head == 0
        layer = {
            "kind": kind,
            "n": product.n,
            "k": product.k,
            "bias": product.bias,
            "transposed": product.transposed,
            "f32": product.dtype == torch.float32 != model.dtype,
            "split": split_of(model, name, kind),
            "heads": product.n // head if has_heads and head else None,
            "fused": is_fused(model, name),
            "foreign": not is_linear,
            "tied": self.owners[id(model.get_parameter(product.parameter))] > 1,
        }
        layer |= {key: each for key, each in (("rows", product.rows), ("batch", product.batch)) if each > 1}
        # Servers run shared experts beside the routed ones, and the head outside their graphs.
        if kind in ("attention", "recurrent", "mlp") and "shared_" not in name:
            # A norm beside the layer lies within the block, and not on the residual stream.
            readers = (each for norm, each in found.readers.items() if norm not in parent.children())
            layer |= {
                "norm_readers": next((len(each) for each in readers if product.parameter in each), 0),
                "swiglu": last in ("gate_proj", "gate_up_proj", "w1") and has_silu(parent),
                "residual": product.parameter in found.added,
            }
        if is_linear or kind in ("attention", "mlp"):
            layer |= self._storage_of(name, kind, product.k)
        # One weight may take part in products of several shapes.
        label = name if key == "weight" else product.parameter
        self.layers[f"{label}.{len(self.layers)}" if label in self.layers else label] = layer | {
            "calls": calls
        }
        self.counted.add(model.get_parameter(product.parameter))

    def _add_experts(self, name: str, module: Any, gating: Any, slots: list[int]) -> None:  # noqa: ANN401
        up, _ = weight_names_of(module)
        form = experts_form(module)
        count, k, n = (module.down_proj.mT if form and is_transposed(module) else module.down_proj).shape
        usual = "swiglu" if up == "gate_up_proj" else "swish"
        self.layers[name] = {
            "kind": "experts",
            "n": n,
            "k": k,
            "bias": getattr(module, "has_bias", False),
            "split": "outputs",
            "foreign": form is None or gating is None,
            "experts": count,
            "top": slots[0],
            "activation": gating.activation if gating else usual,
            "interleaved": gating and gating.interleaved,
            "weight_on_input": form is Experts,
            "calls": len(slots),
            **self._storage_of(name, "experts", k),
        }
        self.counted.update(module.parameters(recurse=False))
        if (
            gating is None
            and (note := f"the experts' activation is none of ours; {usual} stands in") not in self.notes
        ):
            self.notes.append(note)

    def _storage_of(self, name: str, kind: str, k: int) -> dict[str, Any]:
        if self.quantization is None:
            return {}
        # DeepSeek-V4 says this beside a quantization_config that names only FP8.
        expert_type = getattr(self.model.config.get_text_config(decoder=True), "expert_dtype", None)
        if kind == "experts" and self.quantization.method == "fp8" and expert_type == "fp4":
            return {"precision": "mxfp4_weight"}
        stored = rename_source_key(f"{name}.weight", self.renamings, [], reverse=True)[0].removesuffix(
            ".weight"
        )
        # Most checkpoints keep each expert's layers apart.
        ends = (".0.down_proj", ".0.w2") if kind == "experts" else ("",)
        return self.quantization.of(
            [each + end for each in dict.fromkeys((stored, name)) for end in ends], kind, k
        )

    def _note_the_rest(self) -> None:
        weights: dict[str, int] = defaultdict(int)
        for key, parameter in self.model.named_parameters():
            module = self.model.get_submodule(key.rpartition(".")[0])
            if parameter not in self.counted and _may_multiply(module, key, parameter):
                weights[re.sub(r"(?<=\.)\d+(?=\.)", "*", key).removesuffix(".weight")] += parameter.numel()
        if not weights:
            return
        share = sum(weights.values()) / sum(each.numel() for each in self.model.parameters())
        names = sorted(weights, key=lambda name: -weights[name])
        more = f" and {len(names) - _MOST_NAMES} more" * (len(names) > _MOST_NAMES)
        self.notes.append(
            f"not counted, with {share:.1%} of the weights: {', '.join(names[:_MOST_NAMES])}{more}"
        )


def _may_multiply(module: Module, name: str, parameter: torch.Tensor) -> bool:
    is_table = isinstance(module, torch.nn.Embedding) or re.search("position|pos_emb|A_log", name)
    return sum(size > 1 for size in parameter.shape) > 1 and not is_table
