"""A quantised layer's tensors and description in the format of compressed-tensors."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._launch.schemes import WHOLE_CHANNEL, group_size_of
from .._operators.dequantize import dequantize
from ._encoding import BLOCK, INT4_SCHEMES, Encoded, by_input
from ._weights import PackedWeight

FOUR_BIT_SCHEMES = ("mxfp4_weight", "nvfp4_weight", *INT4_SCHEMES)
_MX_BLOCK, _NV_BLOCK = 32, 16


class _Arguments(NamedTuple):
    """The fields have the format's names."""

    num_bits: int
    type: str
    strategy: str
    group_size: int | None = None
    block_structure: tuple[int, int] | None = None
    scale_dtype: str | None = None
    symmetric: bool = True

    def described(self, dynamic: bool) -> dict[str, object]:
        return {key: each for key, each in self._asdict().items() if each is not None} | {"dynamic": dynamic}


class Form(NamedTuple):
    """How the format describes a scheme."""

    format: str
    weights: _Arguments
    tokens: _Arguments | None = None

    def group(self, targets: list[str]) -> dict[str, object]:
        return {
            "targets": targets,
            "format": self.format,
            "weights": self.weights.described(False),
            "input_activations": self.tokens and self.tokens.described(True),
        }


def _fp8(strategy: str, group_size: int | None = None) -> _Arguments:
    return _Arguments(8, "float", strategy, group_size, (BLOCK, BLOCK) if strategy == "block" else None)


_INT8 = _Arguments(8, "int", "channel")
_FORMS = {
    "fp8_rowwise": Form("float-quantized", _fp8("channel"), _fp8("token")),
    "fp8_tensor": Form("float-quantized", _fp8("tensor"), _fp8("tensor")),
    "fp8_block": Form("float-quantized", _fp8("block"), _fp8("group", BLOCK)),
    "fp8_weight": Form("float-quantized", _fp8("channel")),
    "int8": Form("int-quantized", _INT8, _INT8._replace(strategy="token")),
    "int8_weight": Form("int-quantized", _INT8),
    "mxfp4_weight": Form(
        "mxfp4-pack-quantized", _Arguments(4, "float", "group", _MX_BLOCK, None, "torch.uint8")
    ),
    "nvfp4_weight": Form(
        "nvfp4-pack-quantized", _Arguments(4, "float", "tensor_group", _NV_BLOCK, None, "torch.float8_e4m3fn")
    ),
}


def saved(
    encoded: Encoded, weight: PackedWeight, takes_four_bits: bool
) -> tuple[Form | None, dict[str, Tensor]]:
    """No form stands for plain values. The format has no short last group, and decodes FP4 only to bf16."""
    codes, scale, global_scale, zero, order = encoded
    scheme, (n, k) = weight.scheme, weight.shape
    assert scheme is not None and scale is not None
    takes_fp4 = takes_four_bits and weight.dtype == torch.bfloat16
    if scheme not in FOUR_BIT_SCHEMES:
        keeps_tokens = k % BLOCK if scheme == "fp8_block" else encoded.rows_per_scale() == BLOCK
        form = Form("float-quantized", _fp8("block")) if keeps_tokens else _FORMS[scheme]
        return form, {"weight": codes, "weight_scale": scale}
    if scheme == "mxfp4_weight" and k % _MX_BLOCK == 0:
        if takes_fp4:
            return _FORMS[scheme], {"weight_packed": codes, "weight_scale": scale}
        # FP8 holds every 4-bit number exactly.
        return Form("float-quantized", _fp8("group", _MX_BLOCK)), {
            "weight": dequantize(codes, None).to(torch.float8_e4m3fn),
            "weight_scale": scale.view(torch.float8_e8m0fnu).float(),
        }
    if global_scale is not None and takes_fp4 and k % _NV_BLOCK == 0:
        entries = {
            "weight_packed": codes,
            "weight_scale": scale,
            "weight_global_scale": global_scale.reciprocal(),
        }
        return _FORMS[scheme], entries
    if scheme in INT4_SCHEMES and takes_four_bits and order is None and n % 8 == k % 8 == 0:
        size = group_size_of(k, scale.shape[1])
        if size == WHOLE_CHANNEL or k % size == 0:
            form, entries = _saved_int4(codes, scale, zero, size)
            return form._replace(tokens=_fp8("token") if scheme == "w4a8" else None), entries
    values = by_input(dequantize(codes, scale, global_scale, zero=zero), order, k)
    return None, {"weight": values.to(weight.dtype).contiguous()}


def _saved_int4(
    codes: Tensor, scale: Tensor, zero: Tensor | None, size: int
) -> tuple[Form, dict[str, Tensor]]:
    shape = torch.tensor([len(codes), 2 * codes.shape[1]])
    entries = {"weight_packed": codes.view(torch.int32), "weight_scale": scale, "weight_shape": shape}
    if zero is not None:
        pairs = (zero[::2] | zero[1::2] << 4).T
        words = pairs.flatten().view(torch.int32).view(len(pairs), -1)
        entries["weight_zero_point"] = words.T.contiguous()
    strategy, group_size = ("channel", None) if size == WHOLE_CHANNEL else ("group", size)
    return Form("pack-quantized", _Arguments(4, "int", strategy, group_size, symmetric=zero is None)), entries
