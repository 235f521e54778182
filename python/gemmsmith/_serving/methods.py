"""Both servers give each layer a quantisation method, which prepares its weights and multiplies by them."""

import functools
from typing import Any

from torch import Tensor
from torch.nn import Module

from .layers import Dense, Experts


class DenseMethod:
    served: Dense

    def process_weights_after_loading(self, layer: Module) -> None:
        self.served.load(layer)

    def apply(self, layer: Module, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.served.apply(layer, x, bias)


@functools.cache
def _subclass(ours: type, theirs: type) -> type:
    # The servers' weight loaders go by the name.
    return type(theirs.__name__, (ours, theirs), {"__module__": __name__})


def overridden(method: Any, ours: type, served: Dense | Experts) -> Any:  # noqa: ANN401
    """A copy of the server's method, in which the functions of `ours` come first."""
    theirs: type = type(method)
    result: Any = object.__new__(_subclass(ours, theirs))
    vars(result).update(vars(method), served=served)
    return result
