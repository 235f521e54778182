"""Gives a module of another library new methods, while it stays an instance of its class."""

from typing import Any, ClassVar, SupportsIndex

import torch

_CLASSES: dict[tuple[type, type], type[torch.nn.Module]] = {}


class Mixin(torch.nn.Module):
    plain_class: ClassVar[type[torch.nn.Module]]
    plain_forward: ClassVar[object]

    def is_unpatched(self) -> bool:
        """Whether the plain class still has the `forward` that it had."""
        return self.plain_class.forward is type(self).plain_forward

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Pickle cannot find the class by its name."""
        if "plain_class" not in vars(type(self)):
            return super().__reduce_ex__(protocol)
        return _new, type(self).__bases__, self.__getstate__()  # type: ignore[no-untyped-call]


def mix_in(module: torch.nn.Module, mixin: type[Mixin]) -> None:
    """In place, so that hooks and references hold."""
    if not isinstance(module, mixin):
        module.__class__ = _mixed(mixin, type(module))


def _mixed(mixin: type[Mixin], plain: type[torch.nn.Module]) -> type[torch.nn.Module]:
    if (mixin, plain) not in _CLASSES:
        # transformers looks classes up by their names, and writes those into checkpoints.
        names = {"__module__": plain.__module__, "__qualname__": plain.__qualname__, "__doc__": plain.__doc__}
        origin = {"plain_class": plain, "plain_forward": plain.forward}
        _CLASSES[mixin, plain] = type(plain.__name__, (mixin, plain), names | origin)
    return _CLASSES[mixin, plain]


def _new(mixin: type[Mixin], plain: type[torch.nn.Module]) -> torch.nn.Module:
    return object.__new__(_mixed(mixin, plain))
