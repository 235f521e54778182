"""Parameters as views of one buffer, and one product with all of them."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from .._functions import linear
from .._launch.packing import Packing
from .._operators.activations import activate
from .._watching import needs_operator
from ._encoding import concatenated
from ._stack import Norm, Rows, Stack, multiply
from ._weights import PackedWeight


def can_join(parts: Sequence[Any]) -> bool:
    """Whether they are different parameters of one kind."""
    if any(type(part) not in (Parameter, PackedWeight) for part in parts):
        return False
    traits = {(type(part), part.shape[1:], part.dtype, part.device) for part in parts}
    return len(traits) == 1 and len(set(map(id, parts))) == len(parts)


def join(parts: Sequence[Tensor]) -> None:
    """Moves parameters of one kind next to each other. They stay the same objects."""
    first = parts[0]
    if type(first) is PackedWeight:
        _join_packed(parts)  # type: ignore[arg-type]
        return
    # Other processes may be reading and writing shared memory.
    is_shared = first.is_cpu and any(part.is_shared() for part in parts)  # type: ignore[no-untyped-call]
    if is_shared or (are_adjacent(parts) and _stays(first.untyped_storage())):
        return
    with torch.inference_mode(first.is_inference()), torch.no_grad():
        buffer = torch.cat(list(parts))
        if buffer.is_cpu:
            # `share_memory` frees a storage's memory, which the tensors from `apart` would still point into.
            storage = buffer.untyped_storage()[:]
            storage.owner = buffer
            buffer = buffer.new_empty(0).set_(storage, 0, buffer.shape, buffer.stride())
        for part, view in zip(parts, buffer.split([len(part) for part in parts]), strict=True):  # type: ignore[no-untyped-call]
            part.data = view


def _join_packed(parts: Sequence[PackedWeight]) -> None:
    scheme, heights = parts[0].scheme, [len(part) for part in parts]
    if any(part.scheme != scheme for part in parts) or common_stack(parts) is not None:
        return
    whole = concatenated([part.rows.read() for part in parts])
    if whole is None:
        return
    stack, start = Stack.of(whole, scheme, parts[0].shape[1]), 0
    for part, height in zip(parts, heights, strict=True):
        part.bind(Rows(stack, start, start + height, part.rows.layer))
        start += height


def _stays(storage: torch.UntypedStorage) -> bool:
    """Whether the storage's memory lives as long as the storage. A GPU's counts as shared."""
    return storage.is_shared() or hasattr(storage, "owner")


def apart(part: Tensor) -> Tensor:
    """The same memory in a storage of its own, since safetensors refuses a part of one."""
    if part.layout != torch.strided or not part.is_contiguous():
        return part
    storage, start = part.untyped_storage(), part.storage_offset() * part.itemsize
    if storage.nbytes() == part.nbytes or not _stays(storage):
        return part
    own = storage[start : start + part.nbytes]
    with torch.inference_mode(part.is_inference()):
        return part.new_empty(0).set_(own, 0, part.shape, part.stride())


def are_adjacent(parts: Sequence[Tensor]) -> bool:
    """Whether the tensors follow each other in the first one's storage."""
    first = parts[0]
    dtype, start = first.dtype, first.data_ptr()
    end = start
    for part in parts:
        if part.data_ptr() != end or part.dtype is not dtype or not part.is_contiguous():
            return False
        end += part.nbytes
    return end - start + first.storage_offset() * first.itemsize <= first.untyped_storage().nbytes()


def common_stack(parts: Sequence[PackedWeight]) -> Stack | None:
    """The stack that holds just these weights, in this order."""
    stack, end = parts[0].rows.stack, 0
    for part in parts:
        rows = part.rows
        if rows.stack is not stack or rows.start != end:
            return None
        end = rows.stop
    return stack if end == stack.height else None


def are_joined(parts: Sequence[Any]) -> bool:
    return common_stack(parts) is not None if type(parts[0]) is PackedWeight else are_adjacent(parts)


def multiply_joined(
    x: Tensor, weights: list[Tensor], biases: list[Tensor], activation: str | None, norm: Norm
) -> Tensor | None:
    """The product with all the weights, or None if they have parted. It has no gradient."""
    scale = scheme = layout = None
    is_packed = type(weights[0]) is PackedWeight
    if is_packed:
        stack = common_stack(weights)  # type: ignore[arg-type]
        if stack is None:
            return None
        weights, scale, scheme, layout = [stack.data], stack.scale, stack.scheme, stack.layout
    if needs_operator(x, (x,)):
        return torch.ops.gemmsmith.joined_linear(x, weights, biases, scale, scheme, layout, activation, *norm)
    if not (is_packed or are_adjacent(weights)) or (biases and not are_adjacent(biases)):
        return None
    bias = _span(biases) if biases else None
    if is_packed:
        return multiply(x, weights[0], scale, bias, scheme, layout, activation, norm)
    return linear(x, _span(weights), bias, activation=activation, norm=norm.gain, norm_eps=norm.eps)


def _span(parts: Sequence[Tensor]) -> Tensor:
    first, height = parts[0], 0
    for part in parts:
        height += part.shape[0]
    if first.ndim == 1:
        return first.as_strided((height,), (1,))
    width = first.shape[1]
    return first.as_strided((height, width), (width, 1))


# A compiler neither sees addresses nor notices `weight.data = ...`, so this operator looks at each call.
torch.library.define(
    "gemmsmith::joined_linear",
    "(Tensor x, Tensor[] weights, Tensor[] biases, Tensor? scale, str? scheme, str? layout, str? activation,"
    " Tensor? norm, float norm_eps, float norm_offset=0.0, bool constant_weights=False) -> Tensor",
)


def _joined_linear(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    scale: Tensor | None,
    scheme: str | None,
    layout: str | None,
    activation: str | None,
    norm: Tensor | None,
    norm_eps: float,
    norm_offset: float = 0.0,
    constant_weights: bool = False,
) -> Tensor:
    """Only plain weights take the last two."""
    bias = None if not biases else _span(biases) if are_adjacent(biases) else torch.cat(biases)
    if scheme or layout:
        return multiply(x, weights[0], scale, bias, scheme, layout, activation, Norm(norm, norm_eps))
    product = partial(
        linear, x, norm=norm, norm_eps=norm_eps, norm_offset=norm_offset, constant_weights=constant_weights
    )
    if are_adjacent(weights):
        return product(_span(weights), bias, activation=activation)
    products = [product(weight, bias) for weight, bias in zip_longest(weights, biases)]
    return activate(torch.cat(products, dim=-1), activation)


def _new_result(
    x: Tensor,
    weights: list[Tensor],
    biases: list[Tensor],
    scale: Tensor | None,
    scheme: str | None,
    layout: str | None,
    activation: str | None,
    *_: object,
) -> Tensor:
    height = sum(weight.shape[0] for weight in weights) if layout is None else Packing.parse(layout).shape[0]
    return x.new_empty([*x.shape[:-1], height // 2 if activation == "swiglu" else height])


torch.library.impl("gemmsmith::joined_linear", "default", _joined_linear)
torch.library.register_fake("gemmsmith::joined_linear", _new_result)
