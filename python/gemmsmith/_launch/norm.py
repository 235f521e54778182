"""RMSNorm as a step of its own, with a residual before it and a quantiser after it."""

import functools
from math import prod
from typing import Any, NamedTuple

from .. import _core
from .._core import InputError
from .layouts import Layout, Shape, common_device, readable
from .libraries import LIBRARIES, describe_all, device_of
from .quantization import check_tensor_scale
from .schemes import encoding_of
from .types import TYPES, Tensor, Tensors


class NormOptions(NamedTuple):
    eps: float
    offset: float
    quantize: str | None


def result_layouts(
    shape: Shape, type: str, scheme: str | None, is_static: bool
) -> dict[str, tuple[Shape, str]]:
    """Returns the shapes and types of the values or codes, and of their scales unless those are given."""
    if scheme is None:
        return {"data": (shape, type)}
    encoding = encoding_of(scheme, False, is_static)
    codes, scales = encoding.shapes(shape)
    results = {"data": (codes, encoding.code_storage)}
    if encoding.has_global_scale or not is_static:
        results["scales"] = (scales, encoding.scale_storage)
    return results


class _Job(NamedTuple):
    norm: _core.RmsNorm
    device: _core.Device
    copies: list[tuple[str, Shape]]
    results: dict[str, tuple[Shape, str]]


def _check(layouts: dict[str, Layout], scheme: str | None) -> None:
    x, gain = layouts["x"], layouts["gain"]
    if not x.shape or gain.shape != x.shape[-1:]:
        raise InputError(
            f"x has shape {list(x.shape)} and gain has shape {list(gain.shape)}, "
            "but they must be [..., K] and [K]"
        )
    for name in ("x", "gain"):
        if layouts[name].type not in ("f32", "f16", "bf16"):
            raise InputError(
                f"{name} is {TYPES[layouts[name].type].name}, but must be float32, float16 or bfloat16"
            )
    residual = layouts.get("residual", x)
    if (residual.shape, residual.type) != (x.shape, x.type):
        raise InputError(
            f"residual is {TYPES[residual.type].name} {list(residual.shape)}, "
            f"but x is {TYPES[x.type].name} {list(x.shape)}"
        )
    scalar = layouts.get("static_scale") or layouts.get("global_scale")
    if scheme is None:
        if scalar is not None:
            raise InputError("a scale is given, but quantize is None")
    elif scalar is not None:
        check_tensor_scale(encoding_of(scheme, False), scalar, "static_scale" in layouts)
    elif encoding_of(scheme, False).has_global_scale:
        raise InputError(f"{scheme} needs a global_scale to write, or a static_scale to read")


@functools.lru_cache(maxsize=8192)
def _plan(options: NormOptions, threads: int, *described: Any) -> _Job:  # noqa: ANN401
    count = len(described) // 2
    layouts = dict(zip(described[:count], map(Layout.of, described[count:]), strict=True))
    device = device_of(common_device(layouts), threads)
    _check(layouts, options.quantize)
    x, is_static = layouts["x"], "static_scale" in layouts
    copies, strides = [], {}
    for name in layouts.keys() & {"x", "gain", "residual"}:
        shape = layouts[name].shape
        matrices, copy = readable(layouts[name], (), shape[:-1], shape[-1:], by_rows=True)
        strides[name] = matrices.ld
        if copy is not None:
            copies.append((name, copy))
    results = result_layouts(x.shape, x.type, options.quantize, is_static)
    if "residual" in layouts:
        results["sum"] = (x.shape, x.type)
    norm = _core.RmsNorm(
        rows=prod(x.shape[:-1]),
        columns=x.shape[-1],
        type=x.type,
        x_ld=strides["x"],
        residual_ld=strides.get("residual", 0),
        gain_type=layouts["gain"].type,
        eps=options.eps,
        gain_offset=options.offset,
        quantize=options.quantize,
        static_scale=is_static,
    )
    return _Job(norm, device, copies, results)


def normalize_directly(tensors: Tensors, options: NormOptions) -> dict[str, Tensor]:
    """Returns the new tensors by name: "data", and "scales" and "sum" where there are any."""
    x = tensors["x"]
    library = LIBRARIES[type(x)]
    addresses, layouts = describe_all(library, tensors)
    job = _plan(options, library.threads(), *tensors, *layouts)
    at = dict(zip(tensors, addresses, strict=True))
    if "global_scale" in tensors:
        LIBRARIES[type(tensors["global_scale"])].will_write(tensors["global_scale"])
    temporaries = []
    for name, shape in job.copies:
        own = LIBRARIES[type(tensors[name])]
        temporaries.append(own.dense_copy(tensors[name], shape))
        at[name] = own.address(temporaries[-1])
    made = {}
    for name, (shape, result_type) in job.results.items():
        made[name] = library.empty(x, shape, result_type)
        at[name] = library.address(made[name])
    scalar = at.get("static_scale") or at.get("global_scale", 0)
    job.norm.run(
        at["x"],
        at["gain"],
        at.get("residual", 0),
        at.get("sum", 0),
        at["data"],
        at.get("scales", scalar),
        scalar,
        "static_scale" in at,
        job.device,
        library.stream(x),
    )
    return {name: library.finish(x, tensor) for name, tensor in made.items()}
