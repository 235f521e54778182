"""Gives a model's modules the codes of a checkpoint."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from .._core import InputError, Unsupported
from ._checkpoint import is_pretrained
from ._classes import mix_in
from ._encoding import BLOCK, Encoded, concatenated, stacked, with_zero_points
from ._families import experts_form
from ._formats import methods
from ._formats.layers import Layer, Weights, for_model_in
from ._formats.words import Settings
from ._gating import has_halves
from ._linear import Linear
from ._routed import gating_in, is_transposed, weight_names_of, what_kernels_lack
from ._stack import Rows
from ._weights import PackedWeight

Source: TypeAlias = tuple[str, Callable[[], Mapping[str, Tensor]]]
"""The name of a matrix in the checkpoint, and what fetches its tensors."""


def _read(settings: Settings, source: Source, n: int, k: int) -> Weights:
    name, fetch = source
    return methods.read(settings, Layer(name, n, k, fetch()))


def adopt_layer(settings: Settings, module: Any, name: str, source: Source, dtype: torch.dtype) -> None:  # noqa: ANN401
    """The module changes only once its tensors have been read."""
    is_linear = isinstance(module, torch.nn.Linear) or hasattr(module, "qweight")
    n, k = (module.out_features, module.in_features) if is_linear else module.weight.shape
    scheme, encoded, remark = for_model_in(dtype, _read(settings, source, n, k))
    weight = PackedWeight.over(Rows.of(encoded, scheme, k, name), dtype)
    if not is_linear:
        # Routers and embeddings do not multiply as our layers do.
        module.weight = Parameter(weight.decoded(), requires_grad=False)
        return
    bias = module._parameters.get("bias")
    module.__class__ = Linear
    module._buffers.clear()
    module._parameters.clear()
    module._parameters.update(weight=weight, bias=bias)
    module.remark = remark
    module.requires_grad_(False)


def adopt_experts(
    settings: Settings,
    module: Any,  # noqa: ANN401
    name: str,
    sources: Mapping[str, Sequence[Sequence[Source]]],
) -> None:
    """For each of the two weights, `sources` has each expert's matrix, or its gate and up projection."""
    gating, form, transposed = gating_in(module), experts_form(module), is_transposed(module)
    if gating is None or form is None:
        raise Unsupported(
            f"gemmsmith cannot run {name}: {what_kernels_lack(module) or 'their class is unknown'}"
        )
    found = {}
    for key, gated in zip(weight_names_of(module), (has_halves(gating), False), strict=True):
        plain = getattr(module, key)
        count, n, k = (plain.mT if transposed else plain).shape
        if len(sources.get(key, ())) != count:
            raise InputError(
                f"{name}.{key} has {count} experts, but {len(sources.get(key, ()))} are quantised"
            )
        experts = [_expert(settings, parts, n, k, gated) for parts in sources[key]]
        encoded = stacked([each.encoded for each in experts])
        if encoded is None:
            raise Unsupported(f"the experts of {name}.{key} differ in their quantisation")
        whole = for_model_in(plain.dtype, experts[0]._replace(encoded=encoded))
        found[key] = whole, {each.scheme for each in experts}, k, gated
    if len(set.union(*(schemes for _, schemes, _, _ in found.values()))) > 1:
        raise Unsupported(f"the weights of {name} are in several schemes, but gemmsmith's experts take one")
    has_zeros = any(weights.encoded.zero is not None for weights, *_ in found.values())
    mix_in(module, form)
    for key, ((scheme, encoded, module.remark), _, k, gated) in found.items():
        rows = Rows.of(with_zero_points(encoded) if has_zeros else encoded, scheme, k, f"{name}.{key}", gated)
        module._parameters[key] = PackedWeight.over(rows, getattr(module, key).dtype, transposed)
    module.requires_grad_(False)


def _expert(settings: Settings, sources: Sequence[Source], n: int, k: int, gated: bool) -> Weights:
    first, *others = (_read(settings, source, n // len(sources), k) for source in sources)
    if any(each.encoded.order is not None for each in (first, *others)):
        raise Unsupported(
            f"{sources[0][0]} has act-order, or INT8 with groups or zero points, which gemmsmith's "
            "experts cannot run"
        )
    whole: Encoded | None = first.encoded
    if others:
        if not gated or any(each.scheme != first.scheme for each in others):
            raise Unsupported(
                f"{sources[0][0]} and its up projection do not stack into these experts' weights"
            )
        whole = concatenated([each.encoded for each in (first, *others)], as_halves=True)
    elif gated and first.encoded.rows_per_scale() == BLOCK and n // 2 % BLOCK:
        whole = None
    if whole is None:
        raise Unsupported(
            f"{sources[0][0]} has scales that its gate and up projection cannot have in gemmsmith's "
            "experts, such as two global scales or a shared block"
        )
    return first._replace(encoded=whole)


def sources_in_stack(
    name: str, tensors: Callable[[], Mapping[str, Tensor]], count: int
) -> list[list[Source]]:
    """For tensors whose first axis is the experts'. `tensors` is called once for each expert."""

    def part(index: int) -> Source:
        def fetch() -> dict[str, Tensor]:
            whole = tensors()
            for entry, tensor in whole.items():
                if tensor.shape[:1] != (count,):
                    raise InputError(
                        f"{name} has a {entry} of shape {list(tensor.shape)} for {count} experts"
                    )
            return {entry: tensor[index] for entry, tensor in whole.items()}

        return f"{name}[{index}]", fetch

    return [[part(index)] for index in range(count)]


def takes_codes(module: Module) -> bool:
    """Whether `adopt_layer` knows that the module's `weight` is [N, K], and what the module does with it."""
    return (
        type(module) is torch.nn.Linear
        or isinstance(module, torch.nn.Embedding)
        or ("Router" in type(module).__name__ and not isinstance(module, torch.nn.Linear))
    )


def forget_quantizer(model: Any) -> None:  # noqa: ANN401
    """Our layers say themselves how they are quantised, also when they are saved."""
    model.hf_quantizer.remove_quantization_config(model)
    for module in model.modules():
        for name in ("_is_quantized", "quantization_config") if is_pretrained(module) else ():
            vars(module.config).pop(name, None)
