"""The fused activations as PyTorch's own operations, for the products that PyTorch runs."""

import torch
from torch import Tensor
from torch.nn import functional

from .._core import InputError


def activate(sums: Tensor, activation: str | None) -> Tensor:
    if activation in (None, "none"):
        return sums
    if activation in ("relu", "clamp"):
        return sums.relu()
    if activation == "gelu":
        return functional.gelu(sums, approximate="tanh")
    if activation in ("silu", "swish"):
        return functional.silu(sums)
    if activation == "sigmoid":
        return sums.sigmoid()
    if activation == "swiglu":
        gate, up = torch.unflatten(sums, -1, (2, -1)).unbind(-2)
        return functional.silu(gate) * up
    raise InputError(f"activation is {activation!r}, but must be relu, gelu, silu, sigmoid or swiglu")
