"""One layer of a checkpoint: its tensors, and the ways in which all formats turn them into our schemes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from ..._core import InputError, Unsupported
from ..._launch.schemes import INT4_ENCODINGS, SCHEMES, WHOLE_CHANNEL
from ..._operators.dequantize import DEFAULT_ZERO, E2M1
from .._encoding import BLOCK, Encoded, has_scales_of

FLOATS = (torch.float16, torch.bfloat16, torch.float32)
_INT8_ZERO = 128
# Our layers measure their tokens' scales at each call, and leave the KV cache as it is.
_STATIC_SCALES = ("input_scale", "input_zero_point", "input_global_scale", "activation_scale")
_CACHE_SCALES = ("output_scale", "output_zero_point", "k_scale", "v_scale")


class Weights(NamedTuple):
    scheme: str
    encoded: Encoded
    remark: str | None = None
    """How the layer departs from what the checkpoint asks for."""


class Tokens(NamedTuple):
    """How a checkpoint wants a layer's inputs quantised."""

    type: str  # Such as fp8, int8 or fp4.
    is_static: bool = False


class Layer:
    """Hands out a layer's tensors, and notices those that nobody asked for."""

    def __init__(self, name: str, n: int, k: int, tensors: Mapping[str, Tensor]) -> None:
        self.name, self.n, self.k, self.tensors = name, n, k, dict(tensors)

    def __contains__(self, entry: str) -> bool:
        return entry in self.tensors

    def peek(self, entry: str) -> Tensor:
        if entry not in self.tensors:
            raise InputError(f"{self.name}.{entry} is missing")
        return self.tensors[entry]

    def take(self, entry: str, dtypes: tuple[torch.dtype, ...], *shapes: tuple[int, ...]) -> Tensor:
        tensor = self.peek(entry)
        if tensor.dtype not in dtypes or tuple(tensor.shape) not in shapes:
            raise InputError(
                f"{self.name}.{entry} is {tensor.dtype} {list(tensor.shape)}, but must be "
                f"{' or '.join(map(str, dtypes))} {' or '.join(str(list(shape)) for shape in shapes)}"
            )
        return self.tensors.pop(entry)

    def words(self, entry: str, rows: int, columns: int) -> Tensor:
        return self.take(entry, (torch.int32,), (rows, columns))

    def scalar(self, entry: str) -> Tensor:
        return self.take(entry, FLOATS, (), (1,), (1, 1)).float().reshape(1)

    def refusal(self, variant: str) -> Unsupported:
        return Unsupported(f"{self.name} has {variant}, which gemmsmith cannot run")

    def check_all_are_taken(self) -> None:
        for entry in self.tensors:
            if entry not in ("bias", *_STATIC_SCALES, *_CACHE_SCALES):
                raise self.refusal(f"a tensor {entry}")


def parts(size: int, part: int) -> int:
    return 1 if part == WHOLE_CHANNEL else -(-size // part)


def unpacked(words: Tensor, bits: int, count: int) -> Tensor:
    """The first unsigned numbers of each row, from the lowest bits up."""
    numbers = words.contiguous().flatten().view(torch.uint8).view(len(words), -1)
    if bits == 4:
        numbers = torch.stack((numbers & 15, numbers >> 4), -1).flatten(1)
    return numbers[:, :count]


def int4(
    layer: Layer,
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    size: int,
    tokens: Tokens | None = None,
    order: Tensor | None = None,
) -> Weights:
    """`codes` is [N, K], with a number from 0 to 15 in each byte. `order` is that of `in_groups`."""
    codes = codes if order is None else codes[:, order]
    if zero is not None and bool((zero == DEFAULT_ZERO).all()):
        zero = None
    if size not in INT4_ENCODINGS:
        own = next((each for each in INT4_ENCODINGS if each > 0 and size % each == 0), None)
        if own is None:
            raise layer.refusal(f"INT4 in groups of {size}")
        scale, zero = (
            _split(layer, scale, size, own),
            None if zero is None else _split(layer, zero, size, own),
        )
    return _weight_only("int4_weight", _nibbles(codes, scale, zero, order), tokens)


def int8(
    layer: Layer,
    codes: Tensor,
    scale: Tensor,
    zero: Tensor | None,
    size: int,
    tokens: Tokens | None = None,
    order: Tensor | None = None,
) -> Weights:
    """As `int4`, with numbers up to 255, and zero points of 128 unless they are given."""
    if parts(layer.k, size) == 1 and (zero is None or bool((zero == _INT8_ZERO).all())):
        encoded = Encoded((codes ^ _INT8_ZERO).view(torch.int8).contiguous(), _for_each_row(layer, scale))
        return _matched("int8", encoded, tokens) or _weight_only("int8_weight", encoded, tokens)
    size = layer.k if size == WHOLE_CHANNEL else size
    own = math.gcd(size, layer.k, max(INT4_ENCODINGS))
    if own not in INT4_ENCODINGS:
        raise layer.refusal(f"INT8 in groups of {size} among {layer.k} inputs")
    zero = torch.full_like(scale, _INT8_ZERO, dtype=torch.uint8) if zero is None else zero
    scale, zero = _split(layer, scale, size, own), _split(layer, zero, size, own)
    order = torch.arange(layer.k, dtype=torch.int32, device=codes.device) if order is None else order
    # Only INT4's kernels take groups. Each input meets the high digit of its weight, and then the low one.
    codes, zero = (torch.cat([each >> 4, each & 15], 1) for each in (codes[:, order], zero))
    encoded = _nibbles(codes, torch.cat([16 * scale, scale], 1), zero, order.repeat(2))
    scheme, _, remark = _weight_only("int4_weight", encoded, tokens)
    return Weights(scheme, encoded, "; ".join(filter(None, ["each INT8 weight is two INT4 digits", remark])))


def in_groups(layer: Layer, entry: str) -> tuple[int, Tensor | None]:
    """From each input's group: their size, and the order that makes a group adjacent, unless it is."""
    groups = layer.take(entry, (torch.int32, torch.int64), (layer.k,))
    in_turn, order = groups.sort(stable=True)
    size = int((groups == 0).sum())
    if size == 0 or not torch.equal(in_turn.long(), torch.arange(layer.k, device=groups.device) // size):
        raise layer.refusal("groups of different sizes")
    return size if size < layer.k else WHOLE_CHANNEL, None if torch.equal(in_turn, groups) else order.int()


def _split(layer: Layer, of_groups: Tensor, size: int, part: int) -> Tensor:
    """The same numbers for groups of `part`, which divides `size`."""
    return of_groups[:, torch.arange(parts(layer.k, part), device=of_groups.device) * part // size]


def _nibbles(codes: Tensor, scale: Tensor, zero: Tensor | None, order: Tensor | None) -> Encoded:
    even = torch.nn.functional.pad(codes, (0, codes.shape[1] % 2))
    return Encoded(even[:, ::2] | even[:, 1::2] << 4, scale, zero=zero, order=order).map(Tensor.contiguous)


def fp8(layer: Layer, entry: str, block: list[int] | None, tokens: Tokens | None) -> Weights:
    """`entry` names the scales."""
    if (dtype := layer.peek("weight").dtype) != torch.float8_e4m3fn and dtype.itemsize == 1:
        raise layer.refusal(f"FP8 weights of type {dtype}")
    codes = layer.take("weight", (torch.float8_e4m3fn,), (layer.n, layer.k))
    if block is None:
        encoded = Encoded(codes, _for_each_row(layer, row_scales(layer, entry)))
        return _matched("fp8_rowwise", encoded, tokens) or _weight_only("fp8_weight", encoded, tokens)
    if list(block) != [BLOCK, BLOCK]:
        raise layer.refusal(f"FP8 in blocks of {list(block)}")
    scale = layer.take(entry, (*FLOATS, torch.float8_e8m0fnu), (parts(layer.n, BLOCK), parts(layer.k, BLOCK)))
    encoded = Encoded(codes, scale.float())
    return _matched("fp8_block", encoded, tokens) or _weight_only("fp8_weight", encoded, tokens)


def mxfp4(layer: Layer, entry: str, tokens: Tokens | None) -> Weights:
    """`entry` names the codes."""
    codes = layer.take(entry, (torch.uint8,), (layer.n, parts(layer.k, 2)))
    scale = layer.take("weight_scale", (torch.uint8, torch.float8_e8m0fnu), (layer.n, parts(layer.k, 32)))
    return _weight_only("mxfp4_weight", Encoded(codes, scale.view(torch.uint8)), tokens)


def widened_mxfp4(layer: Layer, tokens: Tokens | None) -> Weights:
    """`save_pretrained` may write MXFP4's numbers as FP8, and its scales as float32."""
    refusal = layer.refusal("FP8 weights with groups of 32")
    if (layer.peek("weight").dtype, layer.peek("weight_scale").dtype) != (torch.float8_e4m3fn, torch.float32):
        raise refusal
    values = layer.take("weight", (torch.float8_e4m3fn,), (layer.n, layer.k)).half()
    scale = layer.take("weight_scale", (torch.float32,), (layer.n, parts(layer.k, 32)))
    sizes, powers = values.new_tensor(E2M1[:8]), scale.to(torch.float8_e8m0fnu)
    if not torch.isin(values.abs(), sizes).all() or not torch.equal(powers.float(), scale):
        raise refusal
    codes = (torch.bucketize(values.abs(), sizes, out_int32=True) + 8 * values.signbit()).to(torch.uint8)
    return _weight_only("mxfp4_weight", _nibbles(codes, powers.view(torch.uint8), None, None), tokens)


def nvfp4(layer: Layer, entry: str, global_scale: Tensor, tokens: Tokens | None) -> Weights:
    """`entry` names the codes, and `global_scale` multiplies."""
    codes = layer.take(entry, (torch.uint8,), (layer.n, parts(layer.k, 2)))
    scale = layer.take("weight_scale", (torch.float8_e4m3fn,), (layer.n, parts(layer.k, 16)))
    return _weight_only("nvfp4_weight", Encoded(codes, scale, global_scale), tokens)


def row_scales(layer: Layer, entry: str) -> Tensor:
    """One for the tensor, or one for each row."""
    return layer.take(entry, FLOATS, (), (1,), (1, 1), (layer.n,), (layer.n, 1))


def _for_each_row(layer: Layer, scale: Tensor) -> Tensor:
    """So layers with a scale for the tensor can be joined, and so can an expert's gate and up projection."""
    return scale.float().reshape(-1, 1).expand(layer.n, 1).contiguous()


def _matched(scheme: str, encoded: Encoded, tokens: Tokens | None) -> Weights | None:
    """The weights in a scheme that quantises the tokens too, if the checkpoint asks for that type."""
    own = SCHEMES[scheme].tokens
    if tokens is None or own is None or tokens.type != {"e4m3": "fp8", "i8": "int8"}[own.code_type]:
        return None
    remark = "tokens get scales at each call, not the checkpoint's static ones" if tokens.is_static else None
    return Weights(scheme, encoded, remark)


def _weight_only(scheme: str, encoded: Encoded, tokens: Tokens | None) -> Weights:
    return Weights(scheme, encoded, tokens and f"tokens keep 16 bits, where the checkpoint has {tokens.type}")


def for_model_in(dtype: torch.dtype, weights: Weights) -> Weights:
    scheme, encoded, remark = weights
    scale = encoded.scale
    if scale is None or scale.dtype == dtype or not has_scales_of(dtype, scheme):
        return weights
    rounding = f"scales are rounded to {str(dtype).removeprefix('torch.')}"
    remark = "; ".join(filter(None, (remark, rounding)))
    return Weights(scheme, encoded._replace(scale=scale.to(dtype)), remark)
