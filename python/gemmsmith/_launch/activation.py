"""SwiGLU's activation, for a product that was not fused with it."""

import functools
from math import prod

from .. import _core
from .._core import InputError
from .layouts import Layout, Matrices, RawLayout, Shape, common_device, readable
from .libraries import LIBRARIES, describe_all, device_of
from .types import TYPES, Tensor


@functools.lru_cache(maxsize=8192)
def _plan(
    raw: RawLayout, raw_out: RawLayout | None = None
) -> tuple[Layout, Layout, Matrices, Shape | None, int | None]:
    """Both layouts, how to read the input, and the result's `ld` if the kernel can write it as it lies."""
    source = Layout.of(raw)
    if not source.shape or source.shape[-1] % 2:
        raise InputError(f"input has shape {list(source.shape)}, but must be [..., 2d]")
    rows, half = source.shape[:-1], source.shape[-1] // 2
    result = source.dense((*rows, half))
    target = result if raw_out is None else Layout.of(raw_out)
    common_device({"input": source, "out": target})
    if (target.shape, target.type) != (result.shape, result.type):
        raise InputError(
            f"out is {TYPES[target.type].name} {list(target.shape)}, but the result is "
            f"{TYPES[result.type].name} {list(result.shape)}"
        )
    written = target.matrices((), rows, (half,), by_rows=True)
    return (
        source,
        target,
        *readable(source, (), rows, (2 * half,), by_rows=True),
        written.ld if written else None,
    )


def swiglu_directly(input: Tensor, out: Tensor | None) -> Tensor:
    library = LIBRARIES[type(input)]
    addresses, layouts = describe_all(
        library, {"input": input} if out is None else {"input": input, "out": out}
    )
    start, out_start = addresses[0], addresses[-1]
    source, target, matrices, copy, out_ld = _plan(*layouts)
    made = None
    if out is None:
        made = library.empty(input, target.shape, target.type)
        out_start = library.address(made)
    else:
        LIBRARIES[type(out)].will_write(out)
        (low, high), (out_low, out_high) = source.span(), target.span()
        if out_ld is None or (start + low < out_start + out_high and out_start + out_low < start + high):
            LIBRARIES[type(out)].assign(out, swiglu_directly(input, None))
            return out
    if copy is not None:
        input = library.dense_copy(input, copy)
        start = library.address(input)
    rows, columns, device = (
        prod(target.shape[:-1]),
        target.shape[-1],
        device_of(source.device, library.threads()),
    )
    stream = library.stream(input)
    _core.silu_and_mul(source.type, rows, columns, start, matrices.ld, out_start, out_ld or 0, device, stream)
    made = library.finish(input, made)
    return made if out is None else out
