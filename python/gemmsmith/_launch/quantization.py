"""Floating-point tensors as the codes and scales that `linear` takes."""

import functools
from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, RawLayout, Shape, common_device, readable
from .libraries import LIBRARIES, describe_all, device_of
from .schemes import encoding_of
from .types import TYPES, Tensor


def quantized_shapes(shape: Shape, scheme: str, weight: bool) -> tuple[Shape, Shape]:
    """Returns those of the codes and of the scales."""
    encoding = encoding_of(scheme, weight)
    if not shape or (weight and len(shape) != 2):
        raise InputError(
            f"the tensor has shape {list(shape)}, but must be {'[N, K]' if weight else '[..., K]'}"
        )
    return encoding.shapes(shape)


class _Job(NamedTuple):
    problem: _core.Problem
    values: _core.Matrix
    device: _core.Device
    copy: Shape | None
    data_shape: Shape
    scale_shape: Shape
    data_type: str
    scale_type: str


@functools.lru_cache(maxsize=8192)
def _plan(
    scheme: str, weight: bool, threads: int, raw: RawLayout, global_scale: RawLayout | None = None
) -> _Job:
    layout = Layout.of(raw)
    shapes = quantized_shapes(layout.shape, scheme, weight)
    encoding = encoding_of(scheme, weight)
    if layout.type not in ("f32", "f16", "bf16"):
        raise InputError(f"the tensor is {TYPES[layout.type].name}, but must be float32, float16 or bfloat16")
    if global_scale is not None:
        scalar = Layout.of(global_scale)
        common_device({"the tensor": layout, "global_scale": scalar})
        if (
            not encoding.has_global_scale
            or scalar.type != "f32"
            or prod(scalar.shape) != 1
            or scalar.offset % 4
        ):
            raise InputError("global_scale belongs to nvfp4, and must be one float32 as it lies in memory")
    matrices, copy = readable(layout, (), layout.shape[:-1], layout.shape[-1:])
    lines, k = prod(layout.shape[:-1]), layout.shape[-1]
    problem = _core.make_problem(1, lines, k, scheme) if weight else _core.make_problem(lines, 1, k, scheme)
    values, device = matrices.native(transposed=weight), device_of(layout.device, threads)
    return _Job(problem, values, device, copy, *shapes, encoding.code_storage, encoding.scale_storage)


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
    data = library.empty(tensor, job.data_shape, job.data_type)
    scale = library.empty(tensor, job.scale_shape, job.scale_type)
    codes, scales, stream = library.address(data), library.address(scale), library.stream(tensor)
    _core.quantize(
        job.problem, weight, values, job.values, codes, scales, scalar, is_given, job.device, stream
    )
    return library.finish(tensor, data), library.finish(tensor, scale)
