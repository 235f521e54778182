"""Floating-point tensors as the codes and scales that `linear` takes."""

import functools
from math import prod
from typing import NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, RawLayout, Shape, common_device, readable
from .libraries import LIBRARIES, describe_all, device_of
from .schemes import Encoding, check_scalar, encoding_of, int4_encoding
from .types import TYPES, Tensor


class Int4Options(NamedTuple):
    group_size: int | None = None
    zero_points: bool = False


def chosen_encoding(scheme: str, weight: bool, is_static: bool, type: str, options: Int4Options) -> Encoding:
    """INT4's scales are f16 for values of that type, and otherwise bf16."""
    encoding = encoding_of(scheme, weight, is_static)
    if encoding.code_type != "u4":
        if options.group_size is not None or options.zero_points:
            raise InputError(f"group_size and zero_points belong to INT4 weights, not to {scheme}")
        return encoding
    encoding = int4_encoding(encoding.block_k if options.group_size is None else options.group_size)
    return encoding._replace(scale_type="f16") if type == "f16" else encoding


def quantized_shapes(
    shape: Shape, scheme: str, encoding: Encoding, weight: bool, gated: bool | None
) -> tuple[Shape, Shape]:
    """Returns those of the codes and of the scales."""
    if not shape or (weight and len(shape) not in (2, 3)):
        expected = "[N, K] or [E, N, K]" if weight else "[..., K]"
        raise InputError(f"the tensor has shape {list(shape)}, but must be {expected}")
    are_experts = weight and len(shape) == 3
    if gated and (not are_experts or shape[1] % 2):
        raise InputError(
            f"the tensor has shape {list(shape)} and weight is {weight}, but gated is for weights [E, 2I, H]"
        )
    if not are_experts:
        return encoding.shapes(shape)
    codes, scales = encoding.shapes(shape[1:], bool(gated))
    if gated is None and _halves_go_unnoticed(encoding, shape[1:]):
        raise InputError(
            f"the weights have shape {list(shape)}, whose {scheme} scales have the same shape with and "
            "without halves; pass gated=True for the gate's rows before the up projection's, or gated=False"
        )
    return (shape[0], *codes), (shape[0], *scales)


def _halves_go_unnoticed(encoding: Encoding, shape: Shape) -> bool:
    """Whether `experts` could not tell that the scales were made for other blocks than it reads."""
    splits_a_block = (
        encoding.block_rows > 1 and shape[0] % 2 == 0 and shape[0] // 2 % encoding.block_rows != 0
    )
    return splits_a_block and encoding.shapes(shape, True) == encoding.shapes(shape, False)


def check_tensor_scale(encoding: Encoding, layout: Layout, is_static: bool) -> None:
    if not is_static and not encoding.has_global_scale:
        raise InputError("global_scale belongs to nvfp4")
    check_scalar("static_scale" if is_static else "global_scale", layout)


class _Job(NamedTuple):
    problem: _core.Problem
    values: _core.Matrix
    device: _core.Device
    copy: Shape | None
    data_shape: Shape
    scale_shape: Shape
    data_type: str
    scale_type: str
    scalar_is_scale: bool  # A static scale is the only one, and no global scale beside others.
    parts: list[
        tuple[int, int, int]
    ]  # The bytes before each matrix's values and codes, and the scales before it.


@functools.lru_cache(maxsize=8192)
def _plan(
    scheme: str,
    weight: bool,
    is_static: bool,
    gated: bool | None,
    int4: Int4Options,
    threads: int,
    raw: RawLayout,
    scalar: RawLayout | None = None,
) -> _Job:
    layout = Layout.of(raw)
    encoding = chosen_encoding(scheme, weight, is_static, layout.type, int4)
    shapes = quantized_shapes(layout.shape, scheme, encoding, weight, gated)
    batch = layout.shape[:-2] if weight else ()
    if layout.type not in ("f32", "f16", "bf16"):
        raise InputError(f"the tensor is {TYPES[layout.type].name}, but must be float32, float16 or bfloat16")
    if scalar is not None:
        if batch and not encoding.has_global_scale:
            raise InputError("a scale for the whole tensor is given, but weights [E, N, K] take none")
        common_device(
            {"the tensor": layout, "static_scale" if is_static else "global_scale": Layout.of(scalar)}
        )
        if not batch:
            check_tensor_scale(encoding, Layout.of(scalar), is_static)
        elif Layout.of(scalar)._replace(offset=scalar[-1] % 4) != layout.dense(batch, "f32"):
            raise InputError(f"the global scales must be {batch[0]} adjacent float32, one for each expert")
    rows, k = layout.shape[len(batch) : -1], layout.shape[-1]
    matrices, copy = readable(layout, batch, rows, (k,))
    halves = 2 if gated and encoding.block_rows > 1 else 1
    lines, count = prod(rows) // halves, prod(batch) * halves
    half_stride = lines * (matrices.ld if matrices.by_rows else 1)
    parts = [
        (
            (part // halves * matrices.batch_stride + part % halves * half_stride) * TYPES[layout.type].size,
            part * prod(shapes[0]) // count,
            part * prod(shapes[1]) // count,
        )
        for part in range(count)
    ]
    scales = None
    if encoding.code_type == "u4":
        ld = shapes[1][-1] if encoding.block_k else 0
        scales = _core.Scales(encoding.scaling, "row_major", ld, 0, encoding.scale_type, int4.zero_points)
    elif is_static and not encoding.has_global_scale:
        scales = _core.Scales("tensor")
    sizes = (1, lines) if weight else (lines, 1)
    problem = _core.make_problem(*sizes, k, scheme, is_static and not weight, scales)
    values, device = matrices.native(transposed=weight), device_of(layout.device, threads)
    return _Job(
        problem,
        values,
        device,
        copy,
        *shapes,
        encoding.code_storage,
        encoding.scale_storage,
        is_static and not encoding.has_global_scale,
        parts,
    )


def quantize_directly(
    tensor: Tensor,
    scheme: str,
    weight: bool,
    tensor_scale: Tensor | None,
    is_static: bool,
    gated: bool | None,
    int4: Int4Options,
) -> tuple[Tensor, ...]:
    """The scale of the whole tensor is read if it `is_static`, and otherwise written."""
    library = LIBRARIES[type(tensor)]
    tensors = {"tensor": tensor} if tensor_scale is None else {"tensor": tensor, "the scale": tensor_scale}
    addresses, layouts = describe_all(library, tensors)
    values, scalar = addresses[0], 0 if tensor_scale is None else addresses[1]
    job = _plan(scheme, weight, is_static, gated, int4, library.threads(), *layouts)
    if tensor_scale is not None and not is_static:
        LIBRARIES[type(tensor_scale)].will_write(tensor_scale)
    if job.copy is not None:
        tensor = library.dense_copy(tensor, job.copy)
        values = library.address(tensor)
    data = library.empty(tensor, job.data_shape, job.data_type)
    scale = None if job.scalar_is_scale else library.empty(tensor, job.scale_shape, job.scale_type)
    codes, scales = library.address(data), scalar if scale is None else library.address(scale)
    zero = library.empty(tensor, job.scale_shape, "u8") if int4.zero_points else None
    zeros, stream = 0 if zero is None else library.address(zero), library.stream(tensor)
    for part, (to_values, to_codes, before) in enumerate(job.parts):
        targets = (
            codes + to_codes,
            scales + before * TYPES[job.scale_type].size,
            zeros and zeros + before,
            scalar and scalar + part * TYPES["f32"].size,
        )
        _core.quantize(
            job.problem, weight, values + to_values, job.values, *targets, is_static, job.device, stream
        )
    results = library.finish(tensor, data), tensor_scale if scale is None else library.finish(tensor, scale)
    return results if zero is None else (*results, library.finish(tensor, zero))
