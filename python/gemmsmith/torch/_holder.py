"""What a module needs to hold packed or quantised weights: moving, saving and loading them."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.nn import Parameter

from .._core import InputError
from ._devices import reason_to_defer
from ._joining import apart
from ._state import check_values, encode_entries, entries_of, entry_names
from ._weights import PackedWeight

DTYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Holder(torch.nn.Module):
    may_defer = False
    """Whether it leaves unquantised products to PyTorch on devices where that is likely to be faster."""
    defers: str | None = None
    """Why it does so where it is now."""
    remark: str | None = None
    """How it departs from the checkpoint that its codes came from."""

    @property
    def weight_names(self) -> tuple[str, ...]:
        return ("weight",)

    def packed_weights(self) -> dict[str, PackedWeight]:
        weights: dict[str, object] = {name: self._parameters.get(name) for name in self.weight_names}
        return {name: weight for name, weight in weights.items() if type(weight) is PackedWeight}

    def choose_kernels(self) -> None:
        """Decides again whether to defer, after the weights may have moved or changed their type."""
        weight = self._parameters.get(self.weight_names[0])
        if weight is not None:
            self.defers = reason_to_defer(weight.device, weight.dtype) if self.may_defer else None

    def _set_weight(self, weight: Tensor, name: str = "weight") -> None:
        self._parameters[name] = weight  # type: ignore[assignment]

    def _unpack_weights(self) -> None:
        for name, weight in self.packed_weights().items():
            self._set_weight(Parameter(weight.decoded(), requires_grad=False), name)
        self.remark = None
        self.choose_kernels()

    @contextmanager
    def _without(self, names: Iterable[str]) -> Iterator[None]:
        """Lets PyTorch see to everything else that the module holds."""
        weights = {name: self._parameters[name] for name in names}
        self._parameters.update(dict.fromkeys(weights))
        try:
            yield
        finally:
            self._parameters.update(weights)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> "Holder":
        """Serves `to`, `cuda`, `half` and the like."""
        weights = self.packed_weights()
        with self._without(weights):
            super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        for name, weight in weights.items():
            probe = fn(torch.empty(1, dtype=weight.dtype, device=weight.device))
            self._set_weight(weight.converted(probe.device, probe.dtype), name)
            if probe.is_cpu and probe.is_shared():  # type: ignore[no-untyped-call]
                weight.share_memory_()
        self.choose_kernels()
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self.choose_kernels()

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        own: dict[str, Any] = {}
        super()._save_to_state_dict(own, "", keep_vars)
        for name, value in own.items():
            entries = (
                entries_of(value, name) if type(value) is PackedWeight and not keep_vars else {name: value}
            )
            for key, each in entries.items():
                destination[prefix + key] = apart(each) if type(each) is Tensor and not keep_vars else each

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        rest = (prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs)
        # Hooks may rename or convert the entries, so they run before those are read, and only then.
        hooks, self._load_state_dict_pre_hooks = self._load_state_dict_pre_hooks, {}
        try:
            for hook in hooks.values():
                hook(state_dict, *rest)
            self._load(state_dict, *rest)
        except InputError as error:
            error_msgs.append(str(error))
        finally:
            self._load_state_dict_pre_hooks = hooks
        self.choose_kernels()

    def _load(
        self, state: dict[str, Any], prefix: str, metadata: dict[str, Any], strict: bool, *faults: list[str]
    ) -> None:
        others = {key.removeprefix(prefix): each for key, each in state.items() if key.startswith(prefix)}
        weights = self.packed_weights()
        given = {
            name: {key: others.pop(key) for key in entry_names(name) if key in others} for name in weights
        }
        check_values(others, prefix, self._parameters | self._buffers, self.weight_names)
        for name, weight in weights.items():
            like = given[name].get(name, given[name].get(name + "_packed"))
            if like is not None and metadata.get("assign_to_params_buffers"):
                weight = weight.converted(like.device, like.dtype if like.dtype in DTYPES else weight.dtype)
                self._set_weight(weight, name)
            encoded = encode_entries(weight, given[name], prefix, name)
            if encoded is None:
                faults[0].append(prefix + name)
            else:
                weight.rows.write(encoded)
        with self._without(weights):
            plain = {prefix + name: each for name, each in others.items()}
            super()._load_from_state_dict(plain, prefix, metadata, strict, *faults)
