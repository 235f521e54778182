"""matmul and linear."""

from ._core import InputError
from ._layouts import RawLayout
from ._libraries import LIBRARIES, describe_all, needs_operator
from ._packing import Packed
from ._planning import C_INDEX, Call, Options, plan_call
from ._quantization import quantize_directly
from ._types import DType, Tensor


def matmul(
    a: Tensor,
    b: Tensor,
    out: Tensor | None = None,
    *,
    bias: Tensor | None = None,
    activation: str | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    c: Tensor | None = None,
    out_dtype: DType | None = None,
    enable_streamk: bool | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    """activation(alpha * a @ b + beta * c + bias), with the shapes and broadcasting of `numpy.matmul`.

    `c` defaults to `out`, and is not read if `beta` is 0.
    """
    if beta == 0:
        c = None
    elif c is None:
        if out is None:
            raise InputError(f"beta is {beta}, but neither c nor out is given")
        c = out
    options = Options(True, activation, out_dtype, batch_invariant, enable_streamk)
    tensors = (a, b, bias, c, None, None, None, None, out)
    if needs_operator(tensors, or_autocast=True):
        from .torch import _calls

        return _calls.call_matmul(tensors, options, alpha, beta)
    return multiply(tensors, options, alpha, beta)


def linear(
    x: Tensor,
    weight: Tensor | Packed,
    bias: Tensor | None = None,
    *,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    activation: str | None = None,
    out: Tensor | None = None,
    out_dtype: DType | None = None,
    fast_accum: bool = False,
    batch_invariant: bool = False,
    constant_weights: bool = False,
    alpha: float = 1.0,
    enable_streamk: bool | None = None,
    quantize_x: str | None = None,
    x_global_scale: Tensor | None = None,
    w_global_scale: Tensor | None = None,
) -> Tensor:
    """activation(alpha * x @ weight.T + bias), for x [..., K] and weights that are [N, K] or packed.

    The scaling follows from the scales' shapes and types. `quantize_x` names a scheme by which `x` is
    quantised first. `constant_weights` promises that no kernel which may still be running writes the weights
    or their scales.
    """
    data: Tensor = weight
    packing = None
    if type(weight) is Packed:
        data, own_scale, packing = weight
        if w_scale is None:
            w_scale, constant_weights = own_scale, constant_weights or own_scale is not None
        elif own_scale is not None:
            raise InputError("w_scale is given, but the packed weights have scales of their own")
    if quantize_x is not None and x_scale is not None:
        raise InputError("x_scale is given, but quantize_x would make the scales")
    options = Options(
        False, activation, out_dtype, batch_invariant, enable_streamk, fast_accum, constant_weights, packing
    )
    tensors = (x, data, bias, None, x_scale, w_scale, x_global_scale, w_global_scale, out)
    if needs_operator(tensors, or_autocast=True):
        from .torch import _calls

        return _calls.call_linear(tensors, options, alpha, quantize_x)
    if quantize_x is not None:
        return quantize_and_multiply(tensors, options, alpha, quantize_x)
    return multiply(tensors, options, alpha)


def quantize_and_multiply(
    tensors: tuple[Tensor | None, ...], options: Options, alpha: float, scheme: str
) -> Tensor:
    x, weight, bias, _, _, w_scale, x_global_scale, w_global_scale, out = tensors
    library, is_given = LIBRARIES[type(x)], x_global_scale is not None
    if options.batch_invariant and scheme in ("fp8_tensor", "nvfp4") and not is_given:
        raise InputError(
            f"batch_invariant is set, but quantize_x={scheme!r} would take one scale from all tokens; "
            "use a scheme with scales for each token, or give the tensor's scale"
        )
    if options.out_dtype is None and out is None:
        options = options._replace(out_dtype=library.describe(x)[1][2])
    if scheme == "nvfp4" and not is_given:
        x_global_scale = library.empty(x, (1,), "f32")
    codes, x_scale = quantize_directly(x, scheme, False, x_global_scale, is_given=is_given)
    scales = (x_scale, w_scale, x_global_scale, w_global_scale)
    return multiply((codes, weight, bias, None, *scales, out), options, alpha)


def multiply(
    tensors: tuple[Tensor | None, ...], options: Options, alpha: float = 1.0, beta: float = 0.0
) -> Tensor:
    """`tensors` are the inputs in the order of `Plan.launch`, then `out`."""
    first, out = tensors[0], tensors[-1]
    library = LIBRARIES[type(first)]
    addresses, layouts = describe_all(tensors)
    _, _, first_type, place, _ = layouts[0]  # type: ignore[misc]
    if place == "cpu":
        call = plan_call(options, library, library.threads(), False, *layouts)
    else:
        call = plan_call(options, library, 0, first_type == "f32" and library.allows_tf32(), *layouts)
    made = None
    if out is None:
        made = library.empty(first, call.shape, call.type)
        addresses[-1] = library.address(made)
    else:
        LIBRARIES[type(out)].will_write(out)
        if not call.writes_out or _overlaps_an_input(call, addresses, layouts):
            result = multiply((*tensors[:-1], None), options._replace(out_dtype=call.type), alpha, beta)
            LIBRARIES[type(out)].assign(out, result)
            return out
    copies = []
    for index, shape in call.copies:
        own = LIBRARIES[type(tensors[index])]
        copies.append(own.dense_copy(tensors[index], shape))
        addresses[index] = own.address(copies[-1])
    d = addresses.pop()
    scratch = library.scratch(first, call.workspace_bytes) if call.workspace_bytes else None
    room = 0 if scratch is None else library.address(scratch)
    call.plan.launch(addresses, d, alpha, beta, room, library.stream(first))
    made = library.finish(first, made)
    return made if out is None else out


def _overlaps_an_input(call: Call, addresses: list[int], layouts: list[RawLayout | None]) -> bool:
    first, last = (addresses[-1] + offset for offset in call.spans[-1])
    for index, (low, high) in enumerate(call.spans[:-1]):
        address = addresses[index]
        is_in_place = index == C_INDEX and address == addresses[-1] and layouts[index] == layouts[-1]
        if address + low < last and first < address + high and not is_in_place:
            return True
    return False
