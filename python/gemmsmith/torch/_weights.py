"""PackedWeight: the weights of a packed or quantised layer, or of quantised experts."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter
from torch.utils._pytree import tree_leaves, tree_map_only

from .._core import Unsupported
from ._encoding import Encoded, encode, encode_like, has_scales_of, scheme_of
from ._rounding import can_requantize, requantize
from ._stack import Rows, Stack

aten = torch.ops.aten


class View(NamedTuple):
    """Where a tensor lies among a layer's values."""

    shape: Sequence[int]
    strides: Sequence[int]
    offset: int
    dtype: torch.dtype

    @staticmethod
    def of(tensor: Tensor) -> "View":
        return View(tensor.shape, tensor.stride(), int(tensor.storage_offset()), tensor.dtype)


class PackedWeight(Tensor):
    """Behaves as the floating-point weights that it stands for, or as a view of them.

    Products with it run on our kernels. Any other operation gets the values, and what it writes is encoded
    again.
    """

    # Without this, reading even the dtype would pass through Python.
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, rows: Rows, view: View) -> "PackedWeight":
        device = rows.stack.data.device
        # A view has to be made in the mode of its base.
        with torch.inference_mode(False):
            weight = Tensor._make_wrapper_subclass(cls, *view[:3], dtype=view.dtype, device=device)
        weight.bind(rows)
        return weight

    def bind(self, rows: Rows) -> None:
        """Lets these rows hold the weight. Compilers want their tensors as attributes, and no parameters."""
        self.rows, stack = rows, rows.stack
        self.stack_data, self.stack_scale, self.stack_order = (
            None if each is None else each.detach() for each in (stack.data, stack.scale, stack.order)
        )

    @staticmethod
    def over(rows: Rows, dtype: torch.dtype, transposed: bool = False) -> "PackedWeight":
        """A frozen parameter."""
        return _restore(rows, View(*_geometry(rows, transposed), 0, dtype), False, True)

    @staticmethod
    def of(values: Tensor, quantization: str | None, layer: str) -> "PackedWeight":
        """A copy. That of a weight in the same scheme has the same codes."""
        scheme = scheme_of(quantization)
        if type(values) is not PackedWeight:
            encoded = encode(values, quantization)
        else:
            encoded = (
                values.rows.read() if values.scheme == scheme else encode(values.decoded(), quantization)
            )
        return PackedWeight.over(Rows.of(encoded, scheme, values.shape[1], layer), values.dtype)

    @staticmethod
    def of_experts(
        values: Tensor, quantization: str, layer: str, gated: bool, transposed: bool
    ) -> "PackedWeight":
        """A copy of weights [E, N, K], or of `transposed` ones, whose codes lie along K all the same."""
        plain = values.mT if transposed else values
        rows = Rows.of(
            encode(plain, quantization, gated), scheme_of(quantization), plain.shape[-1], layer, gated
        )
        return PackedWeight.over(rows, values.dtype, transposed)

    @property
    def scheme(self) -> str | None:
        return self.rows.stack.scheme

    def decoded(self) -> Tensor:
        """A plain copy."""
        return self._view_of(self.rows.values(self.dtype))

    def encoded(self, values: Tensor) -> Encoded:
        """What the rows would hold for values of this parameter's shape."""
        stack = self.rows.stack
        return encode_like(
            values if self._is_whole() else values.mT, stack.unpacked(), self.scheme, stack.gated
        )

    def converted(self, device: torch.device, dtype: torch.dtype) -> "PackedWeight":
        """This weight on another device or in another type: the same object, wherever PyTorch allows that."""
        if (device, dtype) == (self.device, self.dtype):
            return self
        rows = self.rows
        casts = self.scheme is None or (dtype != self.dtype and has_scales_of(dtype, self.scheme))
        if device != self.device or casts:
            moved = rows.read().map(
                lambda each: _move(each.to(dtype) if casts and each.is_floating_point() else each, device)
            )
            rows = Rows.of(moved, self.scheme, rows.stack.width, rows.layer, rows.stack.gated)
        other = PackedWeight.over(rows, dtype, not self._is_whole())
        if not torch._has_compatible_shallow_copy_type(self, other):
            return other.requires_grad_(self.requires_grad)  # type: ignore[return-value]
        Tensor.data.__set__(self, other)  # type: ignore[attr-defined]
        self.bind(rows)
        return self

    def _view_of(self, values: Tensor) -> Tensor:
        return values.as_strided(self.shape, self.stride(), self.storage_offset())

    def _is_whole(self, *, transposed: bool = False) -> bool:
        return View.of(self)[:3] == (*_geometry(self.rows, transposed), 0)

    def _is_like_a_parameter(self) -> bool:
        return self._is_whole() or (self.dim() == 3 and self._is_whole(transposed=True))

    def _update(self, values: Tensor, *, replaces: bool) -> None:
        """Takes all of the layer's values, after a write to some."""
        if self.scheme is None:
            self.rows.write(Encoded(values, None))
            return
        old = self.rows.values(torch.float32)
        new, changed = values.float(), values != old.to(values.dtype)
        if not changed.any():
            return
        if not can_requantize(self.scheme, self.rows.stack.unpacked()):
            raise self._refusal("be changed in place")
        # A weight that keeps its value is no change to round. Where it was not written, it stays exact.
        if replaces and self._is_like_a_parameter():
            old = torch.where(changed, old, new)
        else:
            new = torch.where(changed, new, old)
        self.rows.write(requantize(old, new, self.scheme, gated=self.rows.stack.gated, replaces=replaces))

    def _refusal(self, what: str) -> Unsupported:
        kind = "packed" if self.scheme is None else f"quantised ({self.scheme})"
        return Unsupported(
            f"the weights of {self.rows.layer} are {kind}, so they cannot {what}; "
            "the layer's unpack() makes them a plain parameter"
        )

    # What PyTorch does not dispatch.

    @property
    def data(self) -> Tensor:
        return Tensor.data.__get__(self)  # type: ignore[attr-defined]

    @data.setter
    def data(self, values: Tensor) -> None:
        if values.shape != self.shape or not values.is_floating_point() or not self._is_like_a_parameter():
            raise self._refusal(f"become {values.dtype} {list(values.shape)}")
        if (
            type(values) is PackedWeight
            and values.rows == self.rows
            and View.of(values)[:3] == View.of(self)[:3]
        ):
            return
        if self.converted(values.device, values.dtype) is not self:
            raise self._refusal(f"move to {values.device} in place")
        self.detach().copy_(values.detach())

    def share_memory_(self) -> "PackedWeight":
        for tensor in (self.stack_data, self.stack_scale, self.stack_order):
            if tensor is not None:
                tensor.share_memory_()  # type: ignore[no-untyped-call]
        return self

    def data_ptr(self) -> int:
        raise self._refusal("be read through a pointer")

    def __dlpack__(self, *_: object, **__: object) -> object:
        raise self._refusal("be read through a pointer")

    def numpy(self, *, force: bool = False) -> Any:  # noqa: ANN401
        array = self.decoded().numpy(force=force)
        array.flags.writeable = False
        return array

    def tolist(self) -> list[Any]:
        return self.decoded().tolist()

    def __repr__(self) -> str:  # type: ignore[override]
        return f"PackedWeight({list(self.shape)}, {self.dtype}, {self.device}, scheme={self.scheme})"

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return _restore, (self.rows, View.of(self), self.requires_grad, isinstance(self, Parameter))

    def __deepcopy__(self, memo: dict[int, object]) -> "PackedWeight":
        restore, arguments = self.__reduce_ex__(None)
        return restore(*copy.deepcopy(arguments, memo))

    # How torch.compile takes it apart and puts it together.

    def __tensor_flatten__(self) -> tuple[list[str], tuple[Any, ...]]:
        stack, start, stop, _ = self.rows
        names = [
            name for name in ("stack_data", "stack_scale", "stack_order") if getattr(self, name) is not None
        ]
        form = (stack.scheme, stack.layout, stack.height, stack.width, stack.batch, stack.gated)
        return names, (form, start, stop, self.dtype, self.storage_offset())

    @staticmethod
    def __tensor_unflatten__(
        tensors: dict[str, Tensor], context: tuple[Any, ...], shape: Sequence[int], strides: Sequence[int]
    ) -> "PackedWeight":
        form, start, stop, dtype, offset = context
        stack = Stack(tensors["stack_data"], tensors.get("stack_scale"), *form)
        stack.order = tensors.get("stack_order")
        return PackedWeight(Rows(stack, start, stop, "a compiled layer"), View(shape, strides, offset, dtype))

    @classmethod
    def __torch_dispatch__(
        cls, operator: torch._ops.OpOverload, types: object, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> object:
        product = None if kwargs else _as_product(operator, args)
        if product is not None:
            return product
        # Such operators as `reshape` and `to` give a view or a copy, which only their parts tell.
        result = operator.decompose(*args, **kwargs)
        if result is not NotImplemented:
            return result
        if operator.is_view and type(args[0]) is PackedWeight:
            return _view(operator, args, kwargs)
        if operator._schema.is_mutable:
            return _write(operator, args, kwargs)
        args, kwargs = tree_map_only(PackedWeight, PackedWeight.decoded, (args, kwargs))
        return operator(*args, **kwargs)


def packed_weight(module: torch.nn.Module) -> PackedWeight | None:
    weight: object = module._parameters.get("weight")
    return weight if type(weight) is PackedWeight else None


@torch.compiler.assume_constant_result  # type: ignore[misc]
def is_exporting() -> bool:
    """An exported program can hold a weight, but not its stack, whose tensors belong to no module."""
    # Traced by PyTorch 2.10's compiler, this would always say yes.
    return torch.compiler.is_exporting()


def _geometry(rows: Rows, transposed: bool) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The shape and strides of all the rows' values."""
    shape, strides = rows.shape, rows.strides
    return (
        ((*shape[:-2], *shape[:-3:-1]), (*strides[:-2], *strides[:-3:-1])) if transposed else (shape, strides)
    )


def _restore(rows: Rows, view: View, requires_grad: bool, is_parameter: bool) -> PackedWeight:
    weight = PackedWeight(rows, view)
    weight.requires_grad, weight._is_param = requires_grad, is_parameter
    return weight


def _move(tensor: Tensor, device: torch.device) -> Tensor:
    """`to_empty` leads away from the meta device, where there are no values."""
    return torch.zeros_like(tensor, device=device) if tensor.is_meta else tensor.to(device)


def _as_product(operator: torch._ops.OpOverload, args: tuple[Any, ...]) -> Tensor | None:
    """`torch.nn.functional.linear` arrives whole in inference mode, and otherwise as one of its parts."""
    if operator is aten.linear.default or operator is aten.mm.default:
        x, weight, bias = (*args, None)[:3]
    elif operator is aten.addmm.default:
        bias, x, weight = args
    else:
        return None
    if type(weight) is not PackedWeight or PackedWeight in (type(x), type(bias)) or x.dtype != weight.dtype:
        return None
    is_whole = weight._is_whole(transposed=operator is not aten.linear.default)
    if not is_whole or (bias is not None and bias.shape != weight.rows.shape[:1]):
        return None
    # Autograd has recorded the call already.
    with torch.no_grad():
        return weight.rows.multiply(x, bias, None)


def _view(operator: torch._ops.OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    weight = args[0]

    def wrap(view: Tensor) -> PackedWeight:
        if view.dtype != weight.dtype:
            raise weight._refusal(f"be viewed as {view.dtype}")
        return PackedWeight(weight.rows, View.of(view))

    stand_in = weight._view_of(torch.empty(weight.rows.shape, dtype=weight.dtype, device="meta"))
    return tree_map_only(Tensor, wrap, operator(stand_in, *args[1:], **kwargs))


def _write(operator: torch._ops.OpOverload, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
    """Runs the operator on the values of each layer, and encodes those that it wrote."""
    formals = operator._schema.arguments
    given = dict(zip((formal.name for formal in formals), args, strict=False)) | kwargs
    outputs = [
        given.get(formal.name) for formal in formals if formal.alias_info and formal.alias_info.is_write
    ]
    written = {each.rows: each for each in tree_leaves(outputs) if type(each) is PackedWeight}
    if torch.Tag.inplace_view in operator.tags:
        weight = next(each for each in tree_leaves(args) if type(each) is PackedWeight)
        raise weight._refusal(f"take {operator}, which changes where a tensor lies")
    values = {rows: weight.rows.values(weight.dtype) for rows, weight in written.items()}
    views: list[tuple[Tensor, PackedWeight]] = []

    def stand_in(weight: PackedWeight) -> Tensor:
        view = weight._view_of(values[weight.rows]) if weight.rows in values else weight.decoded()
        views.append((view, weight))
        return view

    args, kwargs = tree_map_only(PackedWeight, stand_in, (args, kwargs))
    result = operator(*args, **kwargs)
    for view, weight in views:
        if view.shape != weight.shape:
            raise weight._refusal(f"be resized to {list(view.shape)}")
    for rows, weight in written.items():
        weight._update(values[rows], replaces=operator is aten.copy_.default)
    originals = {id(view): weight for view, weight in views}
    return tree_map_only(Tensor, lambda each: originals.get(id(each), each), result)
