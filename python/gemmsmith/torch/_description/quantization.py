"""Which layers a `quantization_config` covers, and how they are stored."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from ..._core import InputError, Unsupported
from ..._launch.schemes import WHOLE_CHANNEL, group_size_of, int4_encoding
from .._encoding import BLOCK
from .._formats import compressed, methods
from .._formats.layers import FLOATS, Layer, Weights, for_model_in
from .._formats.words import Settings

_EXCLUSIONS = ("ignore", "exclude", "exclude_modules", "modules_to_not_convert", "ignored_layers")
_SCALE_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16"}
# The stand-in has several blocks and groups of every size, and ends like the real layer's last block.
_N, _K = 2 * BLOCK, 1024


@contextmanager
def _advising() -> Iterator[None]:
    try:
        with methods._reading_settings():
            yield
    except (InputError, Unsupported) as error:
        raise type(error)(f"{error}; --dtype gives the type instead") from None


class _Blank(Layer):
    """Makes up the tensors that a format asks for, so that its reader tells the scheme."""

    def __init__(self, name: str, k: int, settings: Settings, dtype: torch.dtype) -> None:
        super().__init__(name, _N, _K + k % BLOCK, {})
        self.settings = settings
        self.scale_dtype = torch.float16 if settings["quant_method"] in ("awq", "gptq") else dtype

    def peek(self, entry: str) -> Tensor:
        return torch.empty(0, dtype=torch.int32 if entry == "qweight" else torch.float8_e4m3fn)

    def take(self, entry: str, dtypes: tuple[torch.dtype, ...], *shapes: tuple[int, ...]) -> Tensor:
        if entry in self.tensors:
            return self.tensors.pop(entry)
        settings = self.settings
        if entry == "qzeros" and settings["quant_method"] == "gptq" and settings.get("sym", True):
            is_v2 = (settings.get("checkpoint_format") or settings.get("format")) == "gptq_v2"
            middle, ones = (0x88, 0x11) if settings.get("bits", 4) == 4 else (0x80, 0x01)
            byte = middle if is_v2 else middle - ones
            return torch.full((*shapes[0], 4), byte, dtype=torch.uint8).view(torch.int32)[..., 0]
        return torch.zeros(shapes[0], dtype=self.scale_dtype if dtypes == FLOATS else dtypes[0])


class Quantization:
    def __init__(self, settings: Settings, dtype: torch.dtype) -> None:
        with _advising():
            methods.check(settings)
        settings = {**settings, "quant_method": settings["quant_method"].lower()}
        self.settings, self.dtype, self.method = settings, dtype, settings["quant_method"]
        self.excluded = [str(each) for key in _EXCLUSIONS for each in settings.get(key) or ()]

    def of(self, names: Sequence[str], kind: str, k: int) -> dict[str, Any]:
        """The entries of a layer's description. `names` are those that checkpoints may give the layer."""
        with _advising():
            return self._storage_of(names, kind, k)

    def _storage_of(self, names: Sequence[str], kind: str, k: int) -> dict[str, Any]:
        if any(self._matches(each, name) for each in self.excluded for name in names):
            return {}
        name = next((each for each in names if self._covers(each, kind)), None)
        if name is None:
            return {}
        settings = self._of_gptq(name) if self.method == "gptq" else self.settings
        if settings is None:
            return {}
        is_act_order = bool(settings.get("desc_act")) and settings.get("group_size") != WHOLE_CHANNEL
        settings = {**settings, "desc_act": False, "dynamic": None}
        blank = _Blank(name, k, settings, self.dtype)
        weights = for_model_in(self.dtype, methods.read(settings, blank))
        if self.method == "compressed-tensors":
            is_act_order = compressed._group_of(settings, blank)["weights"].get("actorder") in ("group", True)
        has_order = is_act_order or weights.encoded.order is not None
        return _entries_of(weights, blank.k, self.method) | {"act_order": has_order}

    def _matches(self, pattern: str, name: str) -> bool:
        if pattern.startswith("re:"):
            return re.match(pattern[3:], name) is not None
        if self.method == "awq":
            return pattern in name
        # A pattern stands for whole parts of a name, so "mlp.gate" is not "mlp.gate_proj".
        return f".{pattern}." in f".{name}." or (
            "*" in pattern and fnmatchcase(f".{name}.", f"*.{pattern}.*")
        )

    def _covers(self, name: str, kind: str) -> bool:
        settings = self.settings
        match self.method:
            case "mxfp4":
                return kind == "experts"
            case "compressed-tensors":
                targets = (each for group in settings["config_groups"].values() for each in group["targets"])
                return any(each == "Linear" or self._matches(each, name) for each in targets)
            case "modelopt" if settings.get("quant_algo") == "MIXED_PRECISION":
                return bool({name, name.rsplit(".", 2)[0]} & settings["quantized_layers"].keys())
            case "modelopt" if not settings.get("quant_algo"):
                return False
            case "gptq":
                # Its writers go through the decoder's blocks, or through the layers that are listed.
                listed = chain.from_iterable(settings.get("modules_in_block_to_quantize") or [[""]])
                if kind == "head":
                    return bool(settings.get("lm_head"))
                return kind not in ("router", "vision", "audio") and name.endswith(tuple(listed))
        return kind not in ("head", "router") or self.method == "quark"

    def _of_gptq(self, name: str) -> Settings | None:
        """The first expression of `dynamic` that matches decides."""
        for pattern, changes in (self.settings.get("dynamic") or {}).items():
            if re.match(pattern.removeprefix("-:").removeprefix("+:"), name):
                return None if pattern.startswith("-:") else {**self.settings, **changes}
        return self.settings


def _entries_of(weights: Weights, k: int, method: str) -> dict[str, Any]:
    """The precision is the one that the checkpoint asks for, of which our layers may run a relative."""
    scheme, encoded, remark = weights
    assert encoded.scale is not None
    if scheme == "int4_weight":
        width = k if encoded.order is None else len(encoded.order)
        return {
            "precision": scheme,
            "scaling": int4_encoding(group_size_of(width, encoded.scale.shape[-1])).scaling,
            "scale_type": _SCALE_TYPES.get(encoded.scale.dtype, "standard"),
            "zero_points": encoded.zero is not None,
            "two_digits": width > k,
        }
    if scheme == "fp8_weight" and encoded.rows_per_scale() == BLOCK:
        return {"precision": scheme, "scaling": "block"}
    if scheme == "fp8_rowwise" and (remark or method == "fp8"):
        return {"precision": "fp8_tensor"}
    has_4_bit_tokens = scheme in ("mxfp4_weight", "nvfp4_weight") and (remark or "").endswith("fp4")
    return {"precision": scheme.removesuffix("_weight") if has_4_bit_tokens else scheme}
