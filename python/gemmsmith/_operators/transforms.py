"""The products in PyTorch's own operations, for forward-mode gradients and the transforms of `torch.func`.

PyTorch would take the tangent of a custom operator for zero.
"""

import torch
from torch import Tensor

from .._core import Unsupported
from .activations import activate


def refuse_quantized(is_quantized: bool) -> None:
    if is_quantized:
        raise Unsupported("forward-mode gradients and torch.func do not take packed or quantised inputs")


def _widened(tensor: Tensor) -> Tensor:
    return tensor.to(torch.promote_types(tensor.dtype, torch.float32))


def product(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None,
    c: Tensor | None,
    alpha: float,
    beta: float,
    activation: str | None,
    dtype: torch.dtype | None,
) -> Tensor:
    refuse_quantized(1 in (a.itemsize, b.itemsize))
    sums = alpha * (_widened(a) @ _widened(b))
    if c is not None:
        sums = sums + beta * _widened(c)
    if bias is not None:
        sums = sums + bias.flatten()
    return activate(sums, activation and activation.lower()).to(dtype or a.dtype)


def swiglu(input: Tensor) -> Tensor:
    return activate(_widened(input), "swiglu").to(input.dtype)
