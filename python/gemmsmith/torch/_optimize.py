"""optimize: a whole model on our kernels."""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from ._checkpoint import Saving, is_pretrained
from ._classes import mix_in
from ._decoder import DecoderLayer
from ._families import fused_form
from ._fusion import Joining
from ._linear import DTYPES, Linear
from ._report import Entry, Report
from ._stack import scheme_of
from ._weights import PackedWeight, packed_weight

Model = TypeVar("Model", bound=Module)


def optimize(
    model: Model,
    quantization: str | None = None,
    *,
    skip: Iterable[str] = (),
    fuse_norms: bool = True,
    force_kernels: bool = False,
    quiet: bool = False,
) -> Model:
    """Puts a model's linear layers on our kernels, in place. Returns the model.

    In Llama, Mistral and Qwen models it also fuses q, k and v; gate, up and SiLU; and, with `fuse_norms`,
    the norms and residuals around them. `quantization` is that of `Linear`, and spares the output head.
    Modules whose names match a pattern of `skip` are left as they are, with all that is inside them.
    `force_kernels` runs unquantised products on our kernels even where PyTorch's are likely to be faster.

    What was converted, what was left and why is printed unless `quiet`, and kept as `model.gemmsmith_report`.
    """
    scheme = scheme_of(quantization)
    survey = _Survey(model, [skip] if isinstance(skip, str) else list(skip))
    reasons = {}
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.Linear):
            reasons[module] = survey.reason_to_leave(module)
            if reasons[module] is None:
                reasons[module] = _convert(module, name, scheme, force_kernels, survey)
    mixed = [(name, module) for name, module in model.named_modules() if _fuse(module, fuse_norms, survey)]
    fused = [name for name, module in mixed if _runs_fused(module)]
    for module in model.modules():
        if is_pretrained(module) and any(packed_weight(each) is not None for each in module.modules()):
            mix_in(module, Saving)
    report = Report(tuple(_entries(model, reasons)), tuple(fused), survey.unmatched)
    vars(model)["gemmsmith_report"] = report
    if not quiet:
        print(report, file=sys.stderr)
    return model


class _Survey:
    """What has to be known about the whole model before any layer changes."""

    def __init__(self, model: Module, patterns: list[str]) -> None:
        named = list(model.named_modules(remove_duplicate=False))
        matches = {pattern: _matching(named, pattern) for pattern in patterns}
        self.unmatched = tuple(pattern for pattern in patterns if not matches[pattern])
        self.skipped = _within(module for modules in matches.values() for module in modules)
        # peft's layers list the children that hold their adapters.
        self.adapters = _within(
            module._modules.get(name)
            for _, module in named
            for name in getattr(type(module), "adapter_layer_names", ())
        )
        self.heads = _within(_head_of(module) for _, module in named)
        owned = [
            (module, _memory_of(each)) for _, module in named for each in module.parameters(recurse=False)
        ]
        owners = Counter(memory for _, memory in owned)
        self.tied = {module for module, memory in owned if owners[memory] > 1}
        self.has_quantizer = any(
            is_pretrained(module) and getattr(module.config, "quantization_config", None)
            for _, module in named
        )

    def reason_to_leave(self, layer: torch.nn.Linear) -> str | None:
        weight = layer._parameters.get("weight")
        if layer in self.skipped:
            return "skipped"
        if layer in self.adapters:
            return "adapters"
        if hasattr(layer, "quantization_scheme") or (weight is not None and weight.itemsize == 1):
            return "quantised by another library"
        if type(layer) not in (torch.nn.Linear, Linear):
            return f"{type(layer).__name__} is a subclass, which may compute something else"
        if "forward" in vars(layer):
            return "another library has replaced their forward"
        if weight is None or type(weight) not in (Parameter, PackedWeight) or weight.dtype not in DTYPES:
            return "their weights are no plain floating-point parameters"
        if weight.device.type not in ("cpu", "cuda"):
            return f"their weights are on {weight.device.type}"
        return None

    def reason_not_to_quantize(self, layer: Linear) -> str | None:
        if layer in self.heads:
            return "the output head"
        if layer in self.tied:
            return "tied weights"
        return "the model has another library's quantization_config" if self.has_quantizer else None


def _matching(named: list[tuple[str, Module]], pattern: str) -> list[Module]:
    """A pattern that matches no whole name may match the end of one."""
    whole = [module for name, module in named if fnmatchcase(name, pattern)]
    return whole or [module for name, module in named if fnmatchcase(name, "*." + pattern)]


def _within(modules: Iterable[object]) -> set[Module]:
    return {inner for module in modules if isinstance(module, Module) for inner in module.modules()}


def _head_of(module: Any) -> object:  # noqa: ANN401
    return module.get_output_embeddings() if hasattr(type(module), "get_output_embeddings") else None


def _memory_of(parameter: Tensor) -> Hashable:
    """Two parameters are also tied if they only share their memory."""
    has_address = type(parameter) is Parameter and parameter.layout == torch.strided and parameter.data_ptr()
    return (parameter.device, parameter.data_ptr()) if has_address else id(parameter)


def _convert(layer: Any, name: str, scheme: str | None, force_kernels: bool, survey: _Survey) -> str | None:  # noqa: ANN401
    """Returns why the layer is not what was asked for, if it is not."""
    # In place, so that the layer's hooks stay, and every reference to it sees the change.
    layer.__class__ = Linear
    layer.may_defer = not force_kernels
    layer.choose_kernels()
    if scheme in (None, layer.scheme):
        return None
    if layer.scheme is not None:
        return "quantised already"
    reason = survey.reason_not_to_quantize(layer)
    if reason is None:
        layer.pack(scheme, name=name)
    return reason


def _fuse(module: Module, fuse_norms: bool, survey: _Survey) -> bool:
    """Returns whether the module now has a fused form."""
    form = fused_form(module)
    if form is None or module in survey.skipped:
        return False
    if issubclass(form, Joining):
        members = [module._modules.get(name) for name in form.members]
        if any(member in survey.skipped or member in survey.tied for member in members):
            return False
    elif not fuse_norms:
        return isinstance(module, form)
    mix_in(module, form)
    if isinstance(module, Joining):
        module.join()
    return True


def _runs_fused(module: Module) -> bool:
    """Whether a fused form has what it needs from the modules inside it."""
    if isinstance(module, DecoderLayer):
        return module.folds_a_norm()
    return not isinstance(module, Joining) or module.is_joined()


def _entries(model: Module, reasons: dict[torch.nn.Linear, str | None]) -> Iterable[Entry]:
    seen: set[int] = set()
    for name, module in model.named_modules():
        own = {key: each for key, each in module.named_parameters(recurse=False) if id(each) not in seen}
        seen.update(map(id, own.values()))
        if isinstance(module, torch.nn.Linear):
            yield _layer_entry(name, module, sum(each.numel() for each in own.values()), reasons[module])
            continue
        for key, parameter in own.items():
            full = f"{name}.{key}" if name else key
            yield Entry(full, parameter.numel(), False, None, _kind_of(module, full, parameter))


def _layer_entry(name: str, layer: torch.nn.Linear, count: int, reason: str | None) -> Entry:
    if "weight_packed" in layer._parameters:
        count = layer.in_features * layer.out_features
    weight = packed_weight(layer)
    if weight is not None:
        return Entry(name, count, True, weight.scheme, reason)
    if isinstance(layer, Linear) and layer.defers:
        return Entry(name, count, False, None, f"PyTorch multiplies, since {layer.defers}")
    return Entry(name, count, type(layer) is Linear, None, reason)


def _kind_of(module: Module, name: str, parameter: Tensor) -> str:
    if isinstance(module, torch.nn.Embedding):
        return "embeddings"
    if parameter.dim() < 2:
        return "norms and other vectors"
    if "experts" in name:
        return "experts, which are no linear layers"
    return f"{type(module).__name__} is no torch.nn.Linear"
