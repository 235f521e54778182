"""Runs a module of transformers that holds a layer's experts, if our kernels compute what it does."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter

from .._experts import experts
from .._packing import Packed
from .._watching import is_transformed
from ._gating import Gating, gating_of, has_halves
from ._stack import quantizes_tokens
from ._touches import has_global_hooks, is_untouched
from ._weights import PackedWeight, is_exporting

ExpertsModule = Any
"""One that uses transformers' interface for experts, or else Llama 4's, which has none of its flags."""

KERNEL_DTYPES = (torch.float16, torch.bfloat16, torch.float32)


def weight_names_of(module: ExpertsModule) -> tuple[str, str]:
    return "gate_up_proj" if getattr(module, "has_gate", True) else "up_proj", "down_proj"


def is_transposed(module: ExpertsModule) -> bool:
    return getattr(module, "is_transposed", True)


def has_plain_activation(module: ExpertsModule) -> bool:
    """Whether nobody could tell that the activation is not called."""
    curve = module._modules.get("act_fn")
    if "_apply_gate" in module.__dict__:
        return False
    return curve is None or (is_untouched(curve) and not curve._parameters and not curve._buffers)


def _further_steps(module: ExpertsModule) -> list[str]:
    """The flags and modules that we do not know, such as those of a norm after each expert."""
    flags = [name for name, value in vars(module).items() if name.startswith("has_") and value is True]
    return [name for name in (*module._modules, *flags) if name not in ("act_fn", "has_gate", "has_bias")]


def what_kernels_lack(module: ExpertsModule) -> str | None:
    """None if they compute what the module does."""
    if gating_in(module) is not None:
        return None
    steps = _further_steps(module)
    return f"our kernels lack their {steps[0]}" if steps else "their activation is none that our kernels have"


class _Trial(NamedTuple):
    """What an activation computed, and all on which that depended."""

    gating: Gating | None
    gate: object
    curve: object
    settings: dict[str, float | None]


def gating_in(module: ExpertsModule) -> Gating | None:
    """What the activation computes now, if we can run the module. It is tried again after a change."""
    trial = getattr(module, "gemmsmith_trial", None)
    if trial is None or not _still_holds(trial, module):
        trial = _try_the_activation(module)
    return trial.gating


def _still_holds(trial: _Trial, module: ExpertsModule) -> bool:
    for name, value in trial.settings.items():
        if getattr(module, name, None) != value:
            return False
    return (
        getattr(type(module), "_apply_gate", None) is trial.gate
        and getattr(module, "act_fn", None) is trial.curve
    )


# Unlike the public decorator, this one does not import the compiler at once.
@torch._disable_dynamo  # type: ignore[attr-defined, misc]
def _try_the_activation(module: ExpertsModule) -> _Trial:
    def of_llama_4(sums: Tensor) -> Tensor:
        gate, up = sums.chunk(2, -1)
        return module.act_fn(gate) * up

    has_gate = getattr(module, "has_gate", True)
    function = getattr(module, "_apply_gate", of_llama_4) if has_gate else module.act_fn
    width = getattr(module, weight_names_of(module)[0]).shape[2 if is_transposed(module) else 1]
    own = {name: each for name, each in vars(module).items() if not name.startswith("_") and name != "defers"}
    trial = module.gemmsmith_trial = _Trial(
        None if _further_steps(module) else gating_of(function, width, has_gate),
        getattr(type(module), "_apply_gate", None),
        getattr(module, "act_fn", None),
        {name: each for name, each in own.items() if type(each) in (float, int, type(None))},
    )
    return trial


def run_experts(
    module: ExpertsModule, x: Tensor, ids: Tensor, router: Tensor, *, weight_on_input: bool = False
) -> Tensor | None:
    """The layer's result, or None if PyTorch has to see its steps."""
    names = weight_names_of(module)
    w1, w2 = getattr(module, names[0]), getattr(module, names[1])
    biases = {}
    if getattr(module, "has_bias", False):
        biases = {"w1_bias": getattr(module, names[0] + "_bias"), "w2_bias": module.down_proj_bias}
    others = (x, router, *biases.values())
    if not _suit_the_kernels(w1, w2, others) or has_global_hooks() or not has_plain_activation(module):
        return None
    gating = gating_in(module)
    if gating is None:
        return None
    options: dict[str, Any] = {
        "activation": gating.activation,
        "interleaved": gating.interleaved,
        "gate_slope": gating.gate_slope,
        "gate_limit": gating.gate_limit,
        "up_offset": gating.up_offset,
        "weight_on_input": weight_on_input,
        **biases,
    }
    if type(w1) is not PackedWeight:
        weights = (w1.mT, w2.mT) if is_transposed(module) else (w1, w2)
        return experts(x.to(w1.dtype), *weights, ids, router, **options).to(x.dtype)
    up, down = w1.rows.stack, w2.rows.stack
    if up.gated != has_halves(gating):
        return None
    if up.layout is None:
        scales = {"w1_scale": up.scale, "w2_scale": down.scale}
        return experts(
            x,
            up.data,
            down.data,
            ids,
            router,
            **scales,
            quantize_x=up.scheme,
            constant_weights=True,
            **options,
        )
    packed = Packed(up.data, up.scale, up.layout), Packed(down.data, down.scale, down.layout)
    if quantizes_tokens(up.scheme):
        return experts(x, *packed, ids, router, quantize_x=up.scheme, **options)
    tokens = x.bfloat16() if x.dtype == torch.float32 else x
    return experts(tokens, *packed, ids, router, **options).to(x.dtype)


def _suit_the_kernels(w1: Any, w2: Any, others: tuple[Tensor, ...]) -> bool:  # noqa: ANN401
    plain = others
    if type(w1) is PackedWeight and type(w2) is PackedWeight:
        if w1.scheme != w2.scheme or is_exporting():
            return False
    elif w1.dtype == w2.dtype:
        plain = (*others, w1, w2)
    else:
        return False
    if not all(type(each) in (Tensor, Parameter) and each.dtype in KERNEL_DTYPES for each in plain):
        return False
    if torch.is_grad_enabled() and any(each.requires_grad for each in (w1, w2, *others)):
        return False
    return (w1.is_cuda or w1.is_cpu) and not is_transformed(torch)
