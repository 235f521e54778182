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
from ._encoding import scheme_of
from ._families import experts_form, fused_form, router_form
from ._fusion import Joining
from ._holder import DTYPES, Holder
from ._linear import Linear
from ._mixtures import Experts, RoutedExperts
from ._report import Entry, Report
from ._routed import KERNEL_DTYPES, has_plain_activation, weight_names_of, what_kernels_lack
from ._takeover import take_over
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
    """Puts a model's linear layers and experts on our kernels, in place. Returns the model.

    In Llama, Mistral and Qwen models it also fuses q, k and v; gate, up and SiLU; and, with `fuse_norms`,
    the norms and residuals around them. `quantization` is that of `Linear`, and spares the output head.
    Codes that transformers has loaded from a quantised checkpoint are taken over.
    Modules whose names match a pattern of `skip` are left as they are, with all that is inside them.
    `force_kernels` runs unquantised products on our kernels even where PyTorch's are likely to be faster.

    What was converted, what was left and why is printed unless `quiet`, and kept as `model.gemmsmith_report`.
    """
    scheme_of(quantization)
    patterns = [skip] if isinstance(skip, str) else list(skip)
    reasons: dict[Module, str | None] = {**take_over(model, _skipped(model, patterns)[0])}
    survey = _Survey(model, patterns)
    for name, module in model.named_modules():
        if module in reasons:
            continue
        if isinstance(module, torch.nn.Linear):
            reasons[module] = survey.reason_to_leave(module)
            if reasons[module] is None:
                reasons[module] = _convert(module, name, quantization, force_kernels, survey)
        elif form := experts_form(module):
            reasons[module] = survey.reason_to_leave_experts(module, form)
            if reasons[module] is None:
                reasons[module] = _convert_experts(module, form, name, quantization, force_kernels, survey)
    for module in model.modules():
        if (of_router := router_form(module)) and isinstance(module.experts, Experts):
            mix_in(module, of_router)
    mixed = [(name, module) for name, module in model.named_modules() if _fuse(module, fuse_norms, survey)]
    fused = [name for name, module in mixed if _runs_fused(module)]
    for module in model.modules():
        if is_pretrained(module) and any(
            isinstance(each, Holder) and each.packed_weights() for each in module.modules()
        ):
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
        self.skipped, self.unmatched = _skipped(model, patterns)
        # peft's layers list the children that hold their adapters.
        self.adapters = _within(
            module._modules.get(name)
            for _, module in named
            for name in getattr(type(module), "adapter_layer_names", ())
        )
        self.heads = _within(_head_of(module) for _, module in named)
        self.told_the_routing = _within(
            module._modules.get("experts") for _, module in named if router_form(module)
        )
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
        return _reason_in_weights(layer, weight, DTYPES)

    def reason_to_leave_experts(self, module: Module, form: type[Experts]) -> str | None:
        if module in self.skipped:
            return "skipped"
        for weight in (module._parameters.get(name) for name in weight_names_of(module)):
            if weight is not None and weight.itemsize == 1:
                return "quantised by another library"
            if reason := _reason_in_weights(module, weight, KERNEL_DTYPES):
                return reason
        if form is not RoutedExperts and module not in self.told_the_routing:
            return "the module that routes tokens to these experts is not a known one"
        if not has_plain_activation(module):
            return "their activation is hooked, patched or has parameters"
        return what_kernels_lack(module)

    def reason_not_to_quantize(self, layer: Holder) -> str | None:
        if layer in self.heads:
            return "the output head"
        if layer in self.tied:
            return "tied weights"
        return "the model has another library's quantization_config" if self.has_quantizer else None


def _reason_in_weights(module: Module, weight: Tensor | None, dtypes: tuple[torch.dtype, ...]) -> str | None:
    if "forward" in vars(module):
        return "another library has replaced their forward"
    if weight is None or type(weight) not in (Parameter, PackedWeight) or weight.dtype not in DTYPES:
        return "their weights are no plain floating-point parameters"
    if weight.dtype not in dtypes:
        return f"their weights are {weight.dtype}"
    return None if weight.device.type in ("cpu", "cuda") else f"their weights are on {weight.device.type}"


def _skipped(model: Module, patterns: list[str]) -> tuple[set[Module], tuple[str, ...]]:
    """The modules that the patterns stand for, and the patterns that match nothing."""
    named = list(model.named_modules(remove_duplicate=False))
    matches = {pattern: _matching(named, pattern) for pattern in patterns}
    skipped = _within(module for modules in matches.values() for module in modules)
    return skipped, tuple(pattern for pattern in patterns if not matches[pattern])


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


def _convert_experts(
    module: Module,
    form: type[Experts],
    name: str,
    quantization: str | None,
    force_kernels: bool,
    survey: _Survey,
) -> str | None:
    mix_in(module, form)
    assert isinstance(module, Experts)
    reason = _set_up(module, name, quantization, force_kernels, survey)
    if module not in survey.tied and not module.defers:
        module.store_along_k()
    return reason


def _convert(
    layer: Module, name: str, quantization: str | None, force_kernels: bool, survey: _Survey
) -> str | None:
    # In place, so that the layer's hooks stay, and every reference to it sees the change.
    layer.__class__ = Linear
    assert isinstance(layer, Linear)
    return _set_up(layer, name, quantization, force_kernels, survey)


def _set_up(
    layer: Linear | Experts, name: str, quantization: str | None, force_kernels: bool, survey: _Survey
) -> str | None:
    """Returns why the layer is not what was asked for, if it is not."""
    layer.may_defer = not force_kernels
    layer.choose_kernels()
    if scheme_of(quantization) in (None, layer.scheme):
        return layer.remark
    if layer.scheme is not None:
        return "quantised already"
    reason = survey.reason_not_to_quantize(layer)
    if reason is None and quantization is not None:
        layer.pack(quantization, name=name)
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


def _entries(model: Module, reasons: dict[Module, str | None]) -> Iterable[Entry]:
    seen: set[int] = set()
    for name, module in model.named_modules():
        own = {key: each for key, each in module.named_parameters(recurse=False) if id(each) not in seen}
        seen.update(map(id, own.values()))
        if isinstance(module, torch.nn.Linear):
            yield _layer_entry(name, module, sum(each.numel() for each in own.values()), reasons[module])
            continue
        if module in reasons and (hasattr(module, "qweight") or hasattr(module, "in_features")):
            # AWQ's and GPTQ's layers keep their codes in words, and often in buffers.
            count = getattr(module, "in_features", 0) * getattr(module, "out_features", 0)
            yield Entry(name, count, False, None, reasons[module])
            continue
        for key, parameter in own.items():
            full = f"{name}.{key}" if name else key
            if module in reasons:
                yield _experts_entry(full, module, parameter, reasons[module])
            else:
                yield Entry(full, parameter.numel(), False, None, _kind_of(module, full, parameter))


def _experts_entry(name: str, module: Module, parameter: Tensor, reason: str | None) -> Entry:
    """A bias counts with its weights, as it does in a linear layer."""
    if not isinstance(module, Experts):
        return Entry(name, parameter.numel(), False, None, reason)
    if module.defers and not module.scheme:
        return Entry(name, parameter.numel(), False, None, f"PyTorch multiplies, since {module.defers}")
    return Entry(name, parameter.numel(), True, module.scheme, reason)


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
        return "experts that do not use transformers' interface"
    return f"{type(module).__name__} is no torch.nn.Linear"
