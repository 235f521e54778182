"""Finds the quantised tensors in a checkpoint's files, and the modules that they belong to."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers.conversion_mapping import get_model_conversion_mapping
from transformers.core_model_loading import WeightConverter, WeightRenaming, rename_source_key

from .._core import InputError, Unsupported
from ._adoption import Source, adopt_experts, adopt_layer, sources_in_stack, takes_codes
from ._families import experts_form
from ._formats.layers import FLOATS, Layer
from ._formats.words import Settings
from ._routed import is_transposed, weight_names_of

_PLAIN = ("F16", "BF16", "F32", "F64")
_STACK = re.compile(r"(.*\.(?:gate_up|up|down)_proj)(_\w+)?")
_EXPERT = re.compile(r"(.*experts)\.(\d+)\.(\w+)")
_FIRST_EXPERT = ".0.down_proj.weight"
_PARTS = {"gate_proj": 0, "w1": 0, "up_proj": 1, "w3": 1, "down_proj": 2, "w2": 2}


class Files:
    """A checkpoint's tensors. One is read only when it is asked for."""

    def __init__(self, paths: Sequence[str], closing: ExitStack) -> None:
        self._files: dict[str, Any] = {}
        for path in paths:
            if not path.endswith(".safetensors"):
                raise Unsupported(f"quantised weights must be in safetensors files, but are in {path}")
            try:
                file = closing.enter_context(safe_open(path, "pt"))
            except SafetensorError as error:
                raise InputError(f"{path} is damaged: {error}") from None
            self._files |= dict.fromkeys(file.keys(), file)

    def __contains__(self, key: str) -> bool:
        return key in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def read(self, keys: dict[str, str], device: torch.device | str) -> dict[str, Tensor]:
        return {entry: self._files[key].get_tensor(key).to(device) for entry, key in keys.items()}

    def quantized(self) -> dict[str, dict[str, str]]:
        """For each layer or stack of experts that holds codes, its keys by the names of its entries."""
        groups: dict[str, dict[str, str]] = defaultdict(dict)
        for key in self._files:
            if stack := _STACK.fullmatch(key):
                groups[stack[1]]["weight" + (stack[2] or "")] = key
            else:
                name, _, entry = key.rpartition(".")
                groups[name][entry] = key
        found = {name: keys for name, keys in groups.items() if self._holds_codes(keys)}
        for name, keys in groups.items():
            parent, _, child = name.rpartition(".")
            if parent in found:
                found[parent] |= {f"{child}.{entry}": key for entry, key in keys.items()}
        # The experts' biases are parameters of their own, which transformers loads.
        return {
            name: {e: key for e, key in keys.items() if e != "weight_bias"} for name, keys in found.items()
        }

    def _holds_codes(self, keys: dict[str, str]) -> bool:
        if (
            "weight" in keys
            and self._files[keys["weight"]].get_slice(keys["weight"]).get_dtype() not in _PLAIN
        ):
            return True
        return bool(
            keys.keys() & {"qweight", "weight_packed", "weight_blocks", "weight_scale", "weight_scale_inv"}
        )


class Placement:
    """Made while the model has no values yet."""

    def __init__(self, model: Any, files: Files, settings: Settings) -> None:  # noqa: ANN401
        self.model, self.files, self.settings = model, files, settings
        self.layers: dict[str, tuple[str, dict[str, str]]] = {}
        self.stacks: dict[str, dict[str, tuple[str, dict[str, str]]]] = defaultdict(dict)
        self.experts: dict[str, dict[tuple[int, int], tuple[str, dict[str, str]]]] = defaultdict(dict)
        self._state = model.state_dict()
        conversions = get_model_conversion_mapping(model)
        self._renamings = [each for each in conversions if isinstance(each, WeightRenaming)]
        self._converters = [each for each in conversions if isinstance(each, WeightConverter)]
        for name, keys in files.quantized().items():
            self._place(name, keys)
        self.plain_experts = self._plain_experts_apart()

    def _target(self, key: str, converters: Sequence[object] = ()) -> tuple[str, str | None]:
        """The model's name for a key, and the pattern of the conversion that transformers would apply."""
        renamed, pattern = rename_source_key(
            key, self._renamings, converters, self.model.base_model_prefix, self._state
        )
        return (key, None) if renamed not in self._state and key in self._state else (renamed, pattern)

    def _experts_at(self, key: str) -> str | None:
        """The name of the module that has this weight, if the model has one."""
        target = self._target(key)[0]
        if target not in self._state:
            return None
        name = target.rpartition(".")[0]
        if experts_form(module := self.model.get_submodule(name)) is None:
            raise Unsupported(f"{name} is quantised, but {type(module).__name__} is no known kind of experts")
        return name

    def _place(self, name: str, keys: dict[str, str]) -> None:
        """What belongs to no module, such as a layer for speculative decoding, is left out."""
        expert = _EXPERT.fullmatch(name)
        if expert and (owner := self._experts_at(expert[1] + ".down_proj")):
            if expert[3] not in _PARTS or "bias" in keys:
                raise Unsupported(
                    f"{name} has a bias or an unknown name, which gemmsmith's experts cannot take"
                )
            self.experts[owner][int(expert[2]), _PARTS[expert[3]]] = name, keys
            return
        if not any(key.startswith(name + ".") for key in keys.values()):
            if owner := self._experts_at(name):
                if is_transposed(self.model.get_submodule(owner)) and "weight_blocks" not in keys:
                    raise Unsupported(
                        f"{name} holds transposed codes of all experts, which gemmsmith cannot read"
                    )
                self.stacks[owner][name.rpartition(".")[2]] = name, keys
            return
        target, pattern = self._target(name + ".weight", self._converters)
        if target not in self._state:
            return
        owner = target.rpartition(".")[0]
        module = self.model.get_submodule(owner)
        if pattern is not None:
            raise Unsupported(f"{name} is quantised, but transformers rearranges it into {target}")
        if not takes_codes(module):
            raise Unsupported(
                f"{name} is quantised, but its {type(module).__name__} is no plain torch.nn.Linear"
            )
        # GPTQ's writers add a bias of zeros.
        is_spare = "bias" in keys and getattr(module, "bias", None) is None
        if is_spare and self.files.read({"bias": keys["bias"]}, "cpu")["bias"].any():
            raise InputError(f"{name} has a bias, but the model's layer has none")
        self.layers[owner] = name, keys

    def _plain_experts_apart(self) -> dict[str, str]:
        """Beside a quantization_config, Llama 4's experts are linear layers, even those without codes.

        Returns the checkpoint's names for the modules that hold them.
        """
        found = {}
        for stem in (key.removesuffix(_FIRST_EXPERT) for key in self.files if key.endswith(_FIRST_EXPERT)):
            target = self._target(stem + ".down_proj")[0]
            owner = target.rpartition(".")[0]
            is_plain = target in self._state and owner not in self.experts
            if is_plain and type(self.model.get_submodule(owner)).__name__ == "Llama4TextExperts":
                found[owner] = stem
        return found

    def _stack_plain_experts(self, name: str, device: torch.device) -> None:
        module = self.model.get_submodule(name)
        for key, layers in (("gate_up_proj", ("gate_proj", "up_proj")), ("down_proj", ("down_proj",))):
            whole = torch.empty(getattr(module, key).mT.shape, dtype=module.down_proj.dtype, device=device)
            for index, expert in enumerate(whole):
                for layer, part in zip(layers, expert.chunk(len(layers)), strict=True):
                    origin = f"{self.plain_experts[name]}.{index}.{layer}"
                    keys = {"weight": origin + ".weight"} if origin + ".weight" in self.files else {}
                    n, k = part.shape
                    part.copy_(
                        Layer(origin, n, k, self.files.read(keys, "cpu")).take("weight", FLOATS, (n, k))
                    )
            setattr(module, key, torch.nn.Parameter(whole.mT))

    def weights(self) -> dict[str, tuple[str, ...]]:
        """The names of the modules that `fill` takes, with those of the parameters that it gives them."""
        owners = (*self.stacks, *self.experts, *self.plain_experts)
        of_experts = {name: weight_names_of(self.model.get_submodule(name)) for name in owners}
        return {**dict.fromkeys(self.layers, ("weight",)), **of_experts}

    def fill(self, name: str, device: torch.device) -> None:
        module = self.model.get_submodule(name)

        def source(origin: str, keys: dict[str, str]) -> Source:
            return origin, functools.partial(self.files.read, keys, device)

        if name in self.layers:
            adopt_layer(self.settings, module, name, source(*self.layers[name]), module.weight.dtype)
            return
        if name in self.plain_experts:
            self._stack_plain_experts(name, device)
            return
        (up, down), count = weight_names_of(module), len(module.down_proj)
        sources = {}
        for key, stack in self.stacks.get(name, {}).items():
            fetch: Callable[[], Any] = functools.cache(source(*stack)[1])
            sources[key] = sources_in_stack(stack[0], fetch, count)
        apart = self.experts.get(name, {})
        for key, parts in ((up, (0, 1) if up == "gate_up_proj" else (1,)), (down, (2,))):
            whole = [index for index in range(count) if all((index, part) in apart for part in parts)]
            sources.setdefault(key, [[source(*apart[index, part]) for part in parts] for index in whole])
        adopt_experts(self.settings, module, name, sources)
