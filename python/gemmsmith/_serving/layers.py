"""A server's layers on our kernels. Their tensors stay parameters of the server's modules, in one copy."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from .. import _operators as _operators
from .._core import Unsupported
from .._experts import experts
from .._functions import linear
from .._launch.schemes import SCHEMES
from .._packing import Packed, pack
from ..torch._encoding import Encoded
from ..torch._formats.layers import Weights
from .formats import Source, read_dense, read_experts

UNQUANTIZED = "unquantised"


def _tokens_scheme(scheme: str) -> str | None:
    return scheme if scheme != UNQUANTIZED and SCHEMES[scheme].tokens else None


def _sums_fast(scheme: str | None) -> bool:
    """As the CUTLASS kernels that servers run for these weights do."""
    return scheme == "fp8_rowwise"


def _tensors_of(module: Module, prefix: str = "") -> dict[str, Tensor]:
    named = module.named_parameters(recurse=False)
    own = {name.removeprefix(prefix): tensor for name, tensor in named if name.startswith(prefix)}
    return {name: tensor for name, tensor in own.items() if name != "bias"}


def _store(module: Module, prefix: str, **tensors: Tensor | None) -> None:
    """In place of those that the server loaded."""
    for name in _tensors_of(module, prefix):
        delattr(module, prefix + name)
    for name, tensor in tensors.items():
        module.register_parameter(prefix + name, None if tensor is None else Parameter(tensor, False))


def _packed(encoded: Encoded, gated: bool = False) -> Packed:
    codes, scale, global_scale, zero, _ = encoded
    return pack(codes, scale, gated=gated, w_zero=zero, w_global_scale=global_scale)


class Dense:
    """A linear layer or a head. Without a `source` its weights are unquantised, and need not be packed."""

    def __init__(self, source: Source | None, k: int, *, packs: bool, batch_invariant: bool) -> None:
        self.source, self.k, self.packs, self.batch_invariant = source, k, packs, batch_invariant
        self.packing: str | None = None
        self.quantize_x: str | None = None
        self.fast_accum = False

    def read(self, module: Module) -> Weights:
        """Changes nothing, and raises our Error if the layer cannot be served."""
        if self.source is None:
            return Weights(UNQUANTIZED, Encoded(module.get_parameter("weight").data, None))
        return read_dense(self.source, self.k, _tensors_of(module))

    def load(self, module: Module) -> None:
        """Takes a checkpoint's tensors. Reloading gives parameters of the same names and sizes."""
        if self.packs:
            scheme, encoded, _ = self.read(module)
            data, scale, self.packing = _packed(encoded)
            self.quantize_x, self.fast_accum = _tokens_scheme(scheme), _sums_fast(scheme)
            _store(module, "", weight_packed=data, weight_scale=scale)

    def apply(self, module: Any, x: Tensor, bias: Tensor | None) -> Tensor:  # noqa: ANN401
        weight, scale = (module.weight_packed, module.weight_scale) if self.packs else (module.weight, None)
        if torch.compiler.is_compiling():
            # Tracing `linear` itself would add seconds to the server's start.
            return torch.ops.gemmsmith.linear.default(
                x,
                weight,
                bias,
                w_scale=scale,
                packing=self.packing,
                quantize_x=self.quantize_x,
                fast_accum=self.fast_accum,
                batch_invariant=self.batch_invariant,
                constant_weights=True,
            )
        return linear(
            x,
            # A server's own class of parameter would lead through the operator, which costs the host more.
            weight.data if self.packing is None else Packed(weight, scale, self.packing),
            bias,
            quantize_x=self.quantize_x,
            fast_accum=self.fast_accum,
            batch_invariant=self.batch_invariant,
            constant_weights=True,
        )


class Experts:
    """A layer of experts with parameters `w13_*` and `w2_*`. `options` are those of `experts`."""

    def __init__(self, method: object | None, sizes: Sequence[int], is_gated: bool, **options: Any) -> None:  # noqa: ANN401
        """`sizes` are E, H and I on this rank. Without a `method`, the weights are unquantised."""
        self.method, self.sizes, self.is_gated, self.options = method, sizes, is_gated, options
        self.packings: tuple[str, str] | None = None

    def _read(self, module: Module, prefix: str) -> Weights:
        count, hidden, inner = self.sizes
        widths, k = ([inner] * (1 + self.is_gated), hidden) if prefix == "w13_" else ([hidden], inner)
        tensors = _tensors_of(module, prefix)
        if self.method is not None:
            return read_experts(Source(self.method, widths, count), k, tensors)
        if [(name, tensor.shape) for name, tensor in tensors.items()] != [
            ("weight", (count, sum(widths), k))
        ]:
            raise Unsupported("the experts' weights have another form than [E, N, K]")
        return Weights(UNQUANTIZED, Encoded(tensors["weight"].data, None))

    def read(self, module: Module) -> Weights:
        """Changes nothing, and raises our Error if the layer cannot be served. Returns the first weights."""
        if any(size % 16 for size in self.sizes[1:]):
            raise Unsupported("our fast kernels for experts take sizes that are multiples of 16")
        up, down = self._read(module, "w13_"), self._read(module, "w2_")
        if (up.encoded.zero is None) != (down.encoded.zero is None):
            raise Unsupported("only one of the experts' two weights has zero points")
        if up.scheme == "fp8_block" and any(size % 128 for size in self.sizes[1:]):
            raise Unsupported("the experts' sizes are not whole blocks of scales")
        return up

    def load(self, module: Module) -> None:
        if self.method is None:
            return
        packings = []
        for prefix in ("w13_", "w2_"):
            scheme, encoded, _ = self._read(module, prefix)
            data, scale = encoded[:2]
            # Beside quantised tokens, the experts' kernels read plain rows as quickly.
            if _tokens_scheme(scheme) is None:
                has_halves = prefix == "w13_" and self.is_gated and not self.options.get("interleaved")
                data, scale, packing = _packed(encoded, has_halves)
                packings.append(packing)
            _store(module, prefix, weight=data, weight_scale=scale)
        self.packings = (packings[0], packings[1]) if packings else None
        self.options |= {"quantize_x": _tokens_scheme(scheme), "fast_accum": _sums_fast(scheme)}

    def apply(
        self,
        module: Any,  # noqa: ANN401
        x: Tensor,
        ids: Tensor,
        router_weights: Tensor,
        expert_map: Tensor | None,
    ) -> Tensor:
        w1, w2 = module.w13_weight, module.w2_weight
        if self.packings is not None:
            w1, w2 = Packed(w1, None, self.packings[0]), Packed(w2, None, self.packings[1])
        return experts(
            x,
            w1,
            w2,
            ids,
            router_weights,
            w1_scale=getattr(module, "w13_weight_scale", None),
            w2_scale=getattr(module, "w2_weight_scale", None),
            w1_bias=getattr(module, "w13_bias", None),
            w2_bias=getattr(module, "w2_bias", None),
            expert_map=expert_map,
            constant_weights=True,
            **self.options,
        )
