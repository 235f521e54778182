"""optimize: a whole model on packed and fused weights."""

import re
import warnings
from collections import Counter
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import TypeGuard

import torch
from torch import Tensor

from ._linear import GatedLinear, Linear, Module, PackedLinear, SharingLinear, become, pack_together
from ._weights import keeps_scales_apart, scheme_of

# transformers' modules whose `forward` is known. Matching names saves importing it.
_FAMILIES = "(Llama|Mistral|Mixtral|Qwen2|Qwen3|Qwen3Moe)"
_DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class GatedMLP(torch.nn.Module):
    """down(silu(gate(x)) * up(x)), with all but the last step in one kernel."""

    gate_proj: GatedLinear
    down_proj: torch.nn.Module

    def forward(self, x: Tensor) -> Tensor:
        return self.down_proj(self.gate_proj.packed.forward(x))


class RMSNorm(torch.nn.Module):
    """transformers' RMSNorm in one kernel of PyTorch's, in place of eight."""

    weight: Tensor
    variance_epsilon: float

    def forward(self, hidden_states: Tensor) -> Tensor:
        weight, dtype = self.weight, hidden_states.dtype
        if weight.dtype != dtype:
            return weight * torch.rms_norm(hidden_states, weight.shape, None, self.variance_epsilon).to(dtype)
        # Under autocast the kernel may give float32.
        return torch.rms_norm(hidden_states, weight.shape, weight, self.variance_epsilon).to(dtype)

    def extra_repr(self) -> str:
        return f"{tuple(self.weight.shape)}, eps={self.variance_epsilon}"


def optimize(
    model: Module, quantization: str | None = None, *, skip: Iterable[str] = (), fuse_norms: bool = True
) -> Module:
    """Packs a model's linear layers in place for inference, and frees their plain weights. Returns the model.

    In Llama, Mistral and Qwen models it also fuses q, k and v; gate, up and SiLU; and the steps of each
    RMSNorm. `quantization` is that of `Linear`, and spares the output head. Modules whose names match a
    pattern of `skip` are left as they are, with all that is inside them.
    """
    scheme = scheme_of(quantization)
    patterns = [each + tail for each in ([skip] if isinstance(skip, str) else skip) for tail in ("", ".*")]
    modules = {
        name: module
        for name, module in model.named_modules()
        if not any(fnmatchcase(name, pattern) for pattern in patterns)
    }
    layers = _layers_to_change(modules)
    owners = Counter(id(each) for module in model.modules() for each in module.parameters(recurse=False))
    # Packing weights that another module uses too would copy them, and cut the tie.
    tied = {layer for layer in layers if any(owners[id(each)] > 1 for each in layer.parameters())}
    for layer in tied:
        become(layer, Linear)
    layers = [layer for layer in layers if layer not in tied]

    for module in modules.values():
        if _is_known(module, "Attention"):
            _fuse(module, ("q_proj", "k_proj", "v_proj"), SharingLinear, layers, scheme)
        elif _is_silu_mlp(module) and _fuse(module, ("gate_proj", "up_proj"), GatedLinear, layers, scheme):
            become(module, GatedMLP)
        elif fuse_norms and _is_known(module, "RMSNorm"):
            become(module, RMSNorm)
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None  # type: ignore[operator]
    for layer in layers:
        pack_together(
            [layer], PackedLinear, None if layer is head else scheme, getattr(layer, "activation", None)
        )
    return model


def _layers_to_change(modules: dict[str, torch.nn.Module]) -> list[torch.nn.Linear]:
    layers, left = [], []
    for name, module in modules.items():
        if not _is_plain_linear(module):
            continue
        weight = module.weight
        is_ordinary = type(weight) is torch.nn.Parameter and "forward" not in vars(module)
        if is_ordinary and weight.dtype in _DTYPES and weight.device.type in ("cpu", "cuda"):
            layers.append(module)
        else:
            left.append(name)
    if left:
        warnings.warn(
            f"gemmsmith left {len(left)} linear layers as they are, such as '{left[0]}': their weights are "
            "no floating-point parameters on a CPU or GPU, or another library has replaced their forward",
            stacklevel=3,
        )
    return layers


def _is_plain_linear(module: torch.nn.Module) -> TypeGuard[torch.nn.Linear]:
    """Other subclasses may compute something else."""
    return type(module) in (torch.nn.Linear, Linear)


def _is_known(module: torch.nn.Module, role: str) -> bool:
    kind = type(module)
    is_listed = kind.__module__.startswith("transformers.") and re.fullmatch(_FAMILIES + role, kind.__name__)
    return bool(is_listed) and "forward" not in vars(module)


def _is_silu_mlp(module: torch.nn.Module) -> bool:
    """Hooks on the inner steps would no longer be called."""
    if not _is_known(module, "MLP") or type(module.act_fn).__name__ not in ("SiLU", "SiLUActivation"):
        return False
    inner = [module.get_submodule(name) for name in ("gate_proj", "up_proj", "act_fn")]
    return not any(step._forward_hooks or step._forward_pre_hooks for step in inner)


def _fuse(
    module: torch.nn.Module,
    names: tuple[str, ...],
    kind: type[PackedLinear],
    layers: list[torch.nn.Linear],
    scheme: str | None,
) -> bool:
    """Takes the fused layers out of `layers`. Returns whether they could be fused."""
    parts = [getattr(module, name) for name in names]
    if not all(part in layers and getattr(part, "activation", None) is None for part in parts):
        return False
    traits = {(part.in_features, part.weight.dtype, part.weight.device, part.bias is None) for part in parts}
    if len(traits) > 1 or not keeps_scales_apart(scheme, [part.out_features for part in parts]):
        return False
    pack_together(parts, kind, scheme, "swiglu" if kind is GatedLinear else None)
    for part in parts:
        layers.remove(part)
    return True
