"""Floating-point tensors as the codes and scales that `linear` takes."""

import functools
from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, RawLayout, Shape, common_device, readable
from .libraries import LIBRARIES, describe_all, device_of
from .types import TYPES, Tensor


class Scheme(NamedTuple):
    data_type: str
    scale_type: str
    block: int | None = None  # The elements along K that share a scale, if not all do.


SCHEMES = {
    "fp8_tensor": Scheme("e4m3", "f32"),
    "fp8_rowwise": Scheme("e4m3", "f32"),
    "fp8_block": Scheme("e4m3", "f32", 128),
    "int8": Scheme("i8", "f32"),
    "mxfp4": Scheme("u8", "u8", 32),
    "mxfp4_weight": Scheme("u8", "u8", 32),
    "nvfp4": Scheme("u8", "e4m3", 16),
}


def quantized_shapes(shape: Shape, scheme: str, weight: bool) -> tuple[Shape, Shape]:
    """Of the codes and of the scales."""
    if scheme not in SCHEMES:
        raise InputError(f"unknown scheme {scheme!r}; expected one of {', '.join(SCHEMES)}")
    if not shape or (weight and len(shape) != 2):
        raise InputError(
            f"the tensor has shape {list(shape)}, but must be {'[N, K]' if weight else '[..., K]'}"
        )
    if scheme == "mxfp4_weight" and not weight:
        raise InputError("mxfp4_weight leaves the tokens as they are; pass weight=True for the weights")
    lines, k = shape[:-1], shape[-1]
    data_type, _, block = SCHEMES[scheme]
    data = (*lines, (k + 1) // 2 if data_type == "u8" else k)
    if scheme == "fp8_tensor":
        return data, (1,)
    if scheme == "fp8_block" and weight:
        lines = ((shape[0] + 127) // 128,)
    return data, (*lines, (k + block - 1) // block if block else 1)


class _Job(NamedTuple):
    problem: _core.Problem
    values: _core.Matrix
    device: _core.Device
    copy: Shape | None
    data_shape: Shape
    scale_shape: Shape


@functools.lru_cache(maxsize=8192)
def _plan(
    scheme: str, weight: bool, threads: int, raw: RawLayout, global_scale: RawLayout | None = None
) -> _Job:
    layout = Layout.of(raw)
    shapes = quantized_shapes(layout.shape, scheme, weight)
    if layout.type not in ("f32", "f16", "bf16"):
        raise InputError(f"the tensor is {TYPES[layout.type].name}, but must be float32, float16 or bfloat16")
    if global_scale is not None:
        scalar = Layout.of(global_scale)
        common_device({"the tensor": layout, "global_scale": scalar})
        if scheme != "nvfp4" or scalar.type != "f32" or prod(scalar.shape) != 1 or scalar.offset % 4:
            raise InputError("global_scale belongs to nvfp4, and must be one float32 as it lies in memory")
    matrices, copy = readable(layout, (), layout.shape[:-1], layout.shape[-1:])
    lines, k = prod(layout.shape[:-1]), layout.shape[-1]
    problem = _core.make_problem(1, lines, k, scheme) if weight else _core.make_problem(lines, 1, k, scheme)
    return _Job(problem, matrices.native(transposed=weight), device_of(layout.device, threads), copy, *shapes)


def quantize_directly(
    tensor: Tensor, scheme: str, weight: bool, global_scale: Tensor | None, *, is_given: bool = False
) -> tuple[Tensor, Tensor]:
    """`global_scale` is read if it `is_given`, and otherwise written."""
    library = LIBRARIES[type(tensor)]
    tensors = {"tensor": tensor} if global_scale is None else {"tensor": tensor, "global_scale": global_scale}
    addresses, layouts = describe_all(library, tensors)
    values, scalar = addresses[0], 0 if global_scale is None else addresses[1]
    job = _plan(scheme, weight, library.threads(), *layouts)
    if global_scale is not None and not is_given:
        LIBRARIES[type(global_scale)].will_write(global_scale)
    if job.copy is not None:
        tensor = library.dense_copy(tensor, job.copy)
        values = library.address(tensor)
    data = library.empty(tensor, job.data_shape, SCHEMES[scheme].data_type)
    scale = library.empty(tensor, job.scale_shape, SCHEMES[scheme].scale_type)
    codes, scales, stream = library.address(data), library.address(scale), library.stream(tensor)
    _core.quantize(
        job.problem, weight, values, job.values, codes, scales, scalar, is_given, job.device, stream
    )
    return library.finish(tensor, data), library.finish(tensor, scale)
