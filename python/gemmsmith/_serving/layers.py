"""A server's layers on our kernels. Their tensors stay parameters of the server's modules, in one copy."""

from collections.abc import Sequence
from typing import Any, NoReturn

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
# As vLLM reloads a layer, the shape may still arrive after the rest has been processed.
_KEPT = ("bias", "weight_shape")


def _tokens_scheme(scheme: str) -> str | None:
    return scheme if scheme != UNQUANTIZED and SCHEMES[scheme].tokens else None


def _sums_fast(scheme: str | None) -> bool:
    """As the CUTLASS kernels that servers run for these weights do."""
    return scheme == "fp8_rowwise"


def _tensors_of(module: Module, prefix: str = "") -> dict[str, Tensor]:
    named = module.named_parameters(recurse=False)
    own = {name.removeprefix(prefix): tensor for name, tensor in named if name.startswith(prefix)}
    return {name: tensor for name, tensor in own.items() if name not in _KEPT}


def _refuse_to_load(*_: object, **__: object) -> NoReturn:
    raise Unsupported(
        "gemmsmith has packed this layer, so a checkpoint's tensors cannot be loaded into it as it is; "
        "use vLLM's reload_weights, or start the server again"
    )


def _store(module: Module, prefix: str, **tensors: Tensor | None) -> None:
    """In place of those that the server loaded."""
    for name in _tensors_of(module, prefix):
        delattr(module, prefix + name)
    for name, tensor in tensors.items():
        if tensor is not None:
            parameter = Parameter(tensor, requires_grad=False)
            vars(parameter)["weight_loader"] = _refuse_to_load
            module.register_parameter(prefix + name, parameter)


def _scale_in_place(module: Module, prefix: str, weights: Weights) -> str | None:
    """The name of the scales' parameter, if our kernels can read the layer's tensors as they were loaded."""
    scale = weights.encoded.scale
    if _tokens_scheme(weights.scheme) is None or scale is None:
        return None
    for name, tensor in _tensors_of(module, prefix).items():
        if (tensor.data_ptr(), tensor.shape, tensor.dtype) == (scale.data_ptr(), scale.shape, scale.dtype):
            return prefix + name
    return None


def _packed(encoded: Encoded, gated: bool = False) -> Packed:
    codes, scale, global_scale, zero, _ = encoded
    return pack(codes, scale, gated=gated, w_zero=zero, w_global_scale=global_scale)


class Dense:
    """A linear layer or a head. Without a `source` its weights are unquantised.

    Unless it `packs`, the tensors stay as they were loaded wherever our kernels can read them so.
    """

    def __init__(self, source: Source | None, k: int, *, packs: bool, batch_invariant: bool) -> None:
        self.source, self.k, self.packs, self.batch_invariant = source, k, packs, batch_invariant
        self.packing: str | None = None
        self.scale_name: str | None = None
        self.quantize_x: str | None = None
        self.fast_accum = False

    def read(self, module: Module) -> Weights:
        """Changes nothing, and raises our Error if the layer cannot be served."""
        if self.source is None:
            return Weights(UNQUANTIZED, Encoded(module.get_parameter("weight").data, None))
        return read_dense(self.source, self.k, _tensors_of(module))

    def load(self, module: Module) -> None:
        """Takes a checkpoint's tensors. Reloading gives parameters of the same names and sizes."""
        weights = self.read(module)
        self.quantize_x, self.fast_accum = _tokens_scheme(weights.scheme), _sums_fast(weights.scheme)
        self.scale_name = _scale_in_place(module, "", weights)
        if self.packs or (self.source is not None and self.scale_name is None):
            data, scale, self.packing = _packed(weights.encoded)
            self.scale_name = None if scale is None else "weight_scale"
            # Some models would silently pass over a checkpoint's weights if no parameter had their name.
            empty = weights.encoded.codes.new_empty(0)
            _store(module, "", weight=empty, weight_packed=data, weight_scale=scale)

    def apply(self, module: Any, x: Tensor, bias: Tensor | None) -> Tensor:  # noqa: ANN401
        weight = module.weight if self.packing is None else module.weight_packed
        scale = None if self.scale_name is None else getattr(module, self.scale_name)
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
        # A server's own class of parameter would lead through the operator, which costs the host more.
        return linear(
            x,
            weight.data if self.packing is None else Packed(weight, None, self.packing),
            bias,
            w_scale=None if scale is None else scale.data,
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
        self.packings: dict[str, str] = {}
        self.scale_names: dict[str, str] = {}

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
        for prefix in ("w13_", "w2_"):
            weights = self._read(module, prefix)
            scheme, encoded, _ = weights
            in_place, (data, scale) = _scale_in_place(module, prefix, weights), encoded[:2]
            self.scale_names[prefix] = in_place or prefix + "weight_scale"
            # Beside quantised tokens, the experts' kernels read plain rows as quickly.
            if _tokens_scheme(scheme) is None:
                has_halves = prefix == "w13_" and self.is_gated and not self.options.get("interleaved")
                data, scale, self.packings[prefix] = _packed(encoded, has_halves)
            if not in_place:
                _store(module, prefix, weight=data, weight_scale=scale)
        self.options |= {"quantize_x": _tokens_scheme(scheme), "fast_accum": _sums_fast(scheme)}

    def _operands(self, module: Module, prefix: str) -> tuple[Tensor | Packed, Tensor | None]:
        weight = getattr(module, prefix + "weight").data
        scale = getattr(module, self.scale_names[prefix]).data if self.scale_names else None
        return Packed(weight, None, self.packings[prefix]) if self.packings else weight, scale

    def apply(
        self,
        module: Any,  # noqa: ANN401
        x: Tensor,
        ids: Tensor,
        router_weights: Tensor,
        expert_map: Tensor | None,
    ) -> Tensor:
        (w1, w1_scale), (w2, w2_scale) = self._operands(module, "w13_"), self._operands(module, "w2_")
        return experts(
            x,
            w1,
            w2,
            ids,
            router_weights,
            w1_scale=w1_scale,
            w2_scale=w2_scale,
            w1_bias=getattr(module, "w13_bias", None),
            w2_bias=getattr(module, "w2_bias", None),
            expert_map=expert_map,
            constant_weights=True,
            **self.options,
        )
