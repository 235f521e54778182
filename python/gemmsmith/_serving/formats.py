"""Reads the tensors that a server has loaded for a layer, before it rearranges them for its own kernels.

They are a checkpoint's, cut for one rank and with q, k and v joined. Their method's class tells the format.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._core import Unsupported
from .._launch.schemes import WHOLE_CHANNEL
from ..torch._encoding import Encoded
from ..torch._formats import layers, words
from ..torch._formats.layers import FLOATS, Layer, Tokens, Weights, parts, unpacked

# Servers allocate these whether or not the checkpoint has them.
_UNUSED = ("g_idx", "weight_g_idx", "g_idx_sort_indices")


class Source(NamedTuple):
    """What a server knows about the tensors."""

    method: Any
    """The quantisation method or scheme that made them."""
    widths: Sequence[int]
    """The rows of each joined part."""
    matrices: int = 1

    def setting(self, name: str) -> Any:  # noqa: ANN401
        return getattr(self.method, name, getattr(getattr(self.method, "quant_config", None), name, None))


def _filled(scales: Tensor) -> Tensor:
    """A checkpoint with joined parts has one scale for all, and leaves the others at the lowest float."""
    return torch.where(scales > torch.finfo(torch.float32).min, scales, scales.max())


def _spread_over_rows(source: Source, layer: Layer) -> None:
    """Each part keeps its own scale, where the server would round the codes again to share one."""
    scale = layer.peek("weight_scale")
    if scale.shape == (len(source.widths),):
        widths = torch.tensor(source.widths, device=scale.device)
        layer.tensors["weight_scale"] = _filled(scale).repeat_interleave(widths)


def _fp8(source: Source, layer: Layer, *, has_tokens: bool = True) -> Weights:
    block = source.setting("weight_block_size")
    if block is None:
        _spread_over_rows(source, layer)
    entry = "weight_scale_inv" if "weight_scale_inv" in layer else "weight_scale"
    return layers.fp8(layer, entry, block, Tokens("fp8", "input_scale" in layer) if has_tokens else None)


def _int8(source: Source, layer: Layer) -> Weights:
    if source.setting("input_symmetric") is False:
        raise layer.refusal("asymmetric INT8 tokens")
    _spread_over_rows(source, layer)
    codes = layer.take("weight", (torch.int8,), (layer.n, layer.k)).view(torch.uint8) ^ 128
    tokens = Tokens("int8", "input_scale" in layer)
    return layers.int8(layer, codes, layers.row_scales(layer, "weight_scale"), None, WHOLE_CHANNEL, tokens)


def _integers(source: Source, layer: Layer, bits: int, codes: Tensor, scale: Tensor) -> Weights:
    """Codes in words along K, and any zero points in words along N."""
    size = source.setting("group_size") or WHOLE_CHANNEL
    groups = parts(layer.k, size)
    if source.setting("has_g_idx") or source.setting("desc_act") or source.setting("actorder") == "group":
        raise layer.refusal("act-order")
    if codes.shape != (layer.n, parts(layer.k * bits, 32)) or scale.shape != (layer.n, groups):
        raise layer.refusal(f"codes {list(codes.shape)} with scales {list(scale.shape)}")
    has_zeros = "weight_zero_point" in layer
    if bits == 8 and groups == 1 and not has_zeros:
        return layers.int8(layer, unpacked(codes, 8, layer.k), scale, None, WHOLE_CHANNEL)
    if bits != 4:
        raise layer.refusal(f"INT{bits} with groups or zero points")
    zero = None
    if has_zeros:
        zero = unpacked(layer.words("weight_zero_point", parts(layer.n, 8), groups).T, 4, layer.n).T
    return layers.int4(layer, unpacked(codes, 4, layer.k), scale, zero, size)


def _compressed_integers(source: Source, layer: Layer) -> Weights:
    codes, scale = layer.tensors.pop("weight_packed"), layer.tensors.pop("weight_scale")
    return _integers(source, layer, source.setting("num_bits"), codes, scale)


def _gptq(source: Source, layer: Layer) -> Weights:
    if not source.setting("is_sym"):
        raise layer.refusal("asymmetric GPTQ")
    layer.tensors.pop("qzeros", None)
    codes, scale = layer.tensors.pop("qweight"), layer.tensors.pop("scales")
    return _integers(source, layer, source.setting("weight_bits"), codes.T, scale.T)


def _awq(source: Source, layer: Layer) -> Weights:
    if not source.setting("zero_point"):
        raise layer.refusal("AWQ without zero points")
    return words.awq(
        {"bits": source.setting("weight_bits"), "group_size": source.setting("group_size")}, layer
    )


def _codes_entry(layer: Layer) -> str:
    return "weight_packed" if "weight_packed" in layer else "weight"


def _mxfp4(_: Source, layer: Layer) -> Weights:
    return layers.mxfp4(layer, _codes_entry(layer), None)


def _nvfp4(source: Source, layer: Layer) -> Weights:
    """compressed-tensors' global scale divides, and ModelOpt's multiplies."""
    divides = "weight_global_scale" in layer
    entry = "weight_global_scale" if divides else "weight_scale_2"
    wholes = layer.take(entry, FLOATS, (len(source.widths),)).float().view(source.matrices, -1)
    if not bool((wholes == wholes[:, :1]).all()):
        raise layer.refusal("joined parts with different global scales")
    whole = wholes[:, 0].contiguous()
    return layers.nvfp4(layer, _codes_entry(layer), 1 / whole if divides else whole, None)


def _modelopt(source: Source, layer: Layer) -> Weights:
    """In vLLM 0.36 one class has all of ModelOpt's formats, and holds a scheme for each operand."""
    scheme = type(source.method.wkey).__name__
    if scheme == "KNvfp4Static":
        return _nvfp4(source, layer)
    if scheme in ("KFp8StaticTensor", "KFp8StaticChannel"):
        return _fp8(source, layer, has_tokens=source.method.akey is not None)
    raise Unsupported(f"gemmsmith does not read the tensors of ModelOpt's {scheme}")


_Reader = Callable[[Source, Layer], Weights]
_CLASSES: dict[_Reader, str] = {
    _fp8: "Fp8LinearMethod Fp8MoEMethod CompressedTensorsW8A8Fp8 CompressedTensorsW8A8Fp8MoEMethod "
    "CompressedTensorsW8A8Fp8MoE "
    "ModelOptFp8LinearMethod ModelOptFp8PcPtLinearMethod ModelOptFp8MoEMethod",
    lambda source, layer: _fp8(source, layer, has_tokens=False): "CompressedTensorsW8A16Fp8",
    _int8: "CompressedTensorsW8A8Int8 CompressedTensorsW8A8Int8MoEMethod",
    _compressed_integers: "CompressedTensorsWNA16 CompressedTensorsWNA16MoEMethod "
    "CompressedTensorsWNA16MarlinMoEMethod",
    _gptq: "AutoGPTQLinearMethod AutoGPTQMoEMethod",
    _awq: "AutoAWQLinearMethod AutoAWQMarlinLinearMethod AutoAWQMoEMethod",
    _mxfp4: "CompressedTensorsW4A4Mxfp4 CompressedTensorsW4A4Mxfp4MoEMethod GptOssMxfp4MoEMethod "
    "PackedMxfp4MoEMethod",
    _nvfp4: "CompressedTensorsW4A4Fp4 CompressedTensorsW4A4Nvfp4MoEMethod ModelOptNvFp4LinearMethod "
    "ModelOptNvFp4W4A16LinearMethod ModelOptNvFp4FusedMoE",
    _modelopt: "ModelOptLinearMethod",
}
_READERS = {name: reader for reader, names in _CLASSES.items() for name in names.split()}


def _reader_of(method: object) -> _Reader:
    if (name := type(method).__name__) not in _READERS:
        raise Unsupported(f"gemmsmith does not read the tensors of {name}")
    return _READERS[name]


def read_dense(source: Source, k: int, tensors: dict[str, Tensor]) -> Weights:
    reader = _reader_of(source.method)
    used = {name: tensor.data for name, tensor in tensors.items() if name not in _UNUSED}
    layer = Layer("the layer", sum(source.widths), k, used)
    weights = reader(source, layer)
    layer.check_all_are_taken()
    return weights


def read_experts(source: Source, k: int, tensors: dict[str, Tensor]) -> Weights:
    """All experts are read as one tall layer. `source.widths` are those of one of them."""
    count, lies_by_columns = source.matrices, "qweight" in tensors

    def tall(tensor: Tensor) -> Tensor:
        if tensor.dim() < 3:
            return tensor.data.flatten()
        if lies_by_columns:
            return tensor.data.transpose(0, 1).flatten(1)
        return (tensor.data.mT if getattr(tensor, "is_transposed", False) else tensor.data).flatten(0, 1)

    joined = source._replace(widths=[*source.widths] * count)
    weights = read_dense(joined, k, {name: tall(tensor) for name, tensor in tensors.items()})
    apart: Encoded = weights.encoded.map(
        lambda each: each.view(count, -1, each.shape[-1]) if each.dim() == 2 else each
    )
    return weights._replace(encoded=apart)
