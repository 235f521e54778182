"""The operators `torch.ops.gemmsmith.*`, with their results' shapes for tracing."""

import torch
from torch import Tensor

from .._core import InputError, Unsupported
from .._launch.activation import swiglu_directly
from .._launch.dense import Options
from .._launch.norm import NormOptions, normalize_directly, result_layouts
from .._launch.packing import Packing
from .._launch.products import multiply
from .._launch.pytorch import DTYPES, PyTorch
from .._launch.quantization import Int4Options, chosen_encoding, quantize_directly, quantized_shapes
from .._launch.types import DType, result_type, type_of
from .._packing import Packed, unpack_all
from .dequantize import dequantize, dequantize_matrix, parts_of


def given(**tensors: Tensor | None) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in tensors.items() if tensor is not None}


def _refuse_tangents() -> None:
    if torch.autograd.forward_ad._current_level >= 0:
        raise Unsupported(
            "torch.ops.gemmsmith has no forward-mode gradients; the functions of gemmsmith itself have"
        )


@torch.library.custom_op("gemmsmith::matmul", mutates_args=())
def matmul(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    stream_k: bool | None = None,
    batch_invariant: bool = False,
) -> Tensor:
    _refuse_tangents()
    options = Options(
        is_matmul=True,
        activation=activation,
        out_dtype=out_dtype,
        batch_invariant=batch_invariant,
        stream_k=stream_k,
    )
    return multiply(given(x=a, weight=b, bias=bias, c=c), options, alpha, beta)


@torch.library.custom_op("gemmsmith::linear", mutates_args=())
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    x_global_scale: Tensor | None = None,
    w_global_scale: Tensor | None = None,
    packing: str | None = None,
    quantize_x: str | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    alpha: float = 1.0,
    stream_k: bool | None = None,
    fast_accum: bool = False,
    batch_invariant: bool = False,
    constant_weights: bool = False,
    norm: Tensor | None = None,
    residual: Tensor | None = None,
    norm_eps: float = 1e-6,
    norm_offset: float = 0.0,
    w_zero: Tensor | None = None,
    group_size: int | None = None,
) -> Tensor:
    _refuse_tangents()
    options = Options(
        activation=activation,
        out_dtype=out_dtype,
        batch_invariant=batch_invariant,
        stream_k=stream_k,
        fast_accum=fast_accum,
        constant_weights=constant_weights,
        packing=packing,
        quantize_x=quantize_x,
        norm_eps=norm_eps,
        norm_offset=norm_offset,
        group_size=group_size,
    )
    tensors = given(
        x=x,
        weight=weight,
        bias=bias,
        x_scale=x_scale,
        w_scale=w_scale,
        x_global_scale=x_global_scale,
        w_global_scale=w_global_scale,
        w_zero=w_zero,
        norm=norm,
        residual=residual,
    )
    return multiply(tensors, options, alpha, float(residual is not None))


@torch.library.custom_op("gemmsmith::quantize", mutates_args=())
def quantize(
    tensor: Tensor,
    scheme: str,
    weight: bool,
    with_global_scale: bool,
    static_scale: Tensor | None = None,
    gated: bool | None = None,
    group_size: int | None = None,
    zero_points: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    """The third result has the global scales or the zero points, and is empty unless one is asked for."""
    scalar = _new_global_scales(tensor, weight, with_global_scale)
    of_tensor = scalar if with_global_scale else static_scale
    codes, scales, *zeros = quantize_directly(
        tensor,
        scheme,
        weight,
        of_tensor,
        static_scale is not None,
        gated,
        Int4Options(group_size, zero_points),
    )
    # A result may not be an input.
    return (
        codes,
        scales.reshape(1).clone() if scales is static_scale else scales,
        zeros[0] if zeros else scalar,
    )


def _new_global_scales(tensor: Tensor, weight: bool, wanted: bool) -> Tensor:
    count = tensor.shape[0] if weight and tensor.dim() == 3 else 1
    return tensor.new_empty(count if wanted else 0, dtype=torch.float32)


@torch.library.custom_op("gemmsmith::rms_norm", mutates_args=())
def rms_norm(
    x: Tensor,
    gain: Tensor,
    residual: Tensor | None = None,
    static_scale: Tensor | None = None,
    eps: float = 1e-6,
    offset: float = 0.0,
    quantize: str | None = None,
    with_global_scale: bool = False,
) -> list[Tensor]:
    """The results are those that exist of the values or codes, the scales, the sum and the global scale."""
    _refuse_tangents()
    written = given(global_scale=x.new_empty(1, dtype=torch.float32) if with_global_scale else None)
    tensors = given(x=x, gain=gain, residual=residual, static_scale=static_scale) | written
    made = normalize_directly(tensors, NormOptions(eps=eps, offset=offset, quantize=quantize))
    return [*made.values(), *written.values()]


@torch.library.custom_op("gemmsmith::swiglu", mutates_args=())
def swiglu(input: Tensor) -> Tensor:
    _refuse_tangents()
    return swiglu_directly(input, None)


@torch.library.custom_op("gemmsmith::real_values", mutates_args=())
def real_values(
    data: Tensor,
    scale: Tensor | None,
    global_scale: Tensor | None,
    packing: str | None,
    dtype: torch.dtype,
    gated: bool = False,
    zero: Tensor | None = None,
) -> Tensor:
    """The numbers that a packed or quantised input stands for."""
    if packing is not None:
        data, _, own_global_scale, own_zero = unpack_all(Packed(data, None, packing))
        global_scale = global_scale if own_global_scale is None else own_global_scale
        zero = zero if own_zero is None else own_zero
    if data.dim() == 3 and scale is not None and scale.dim() > 1 and len(scale) == len(data) > 0:
        # Decoding all experts at once would take several times the memory of their values.
        parts = parts_of(data, scale, global_scale, zero)
        return torch.stack([dequantize_matrix(*part, gated=gated).to(dtype) for part in parts])
    if data.itemsize == 1:
        data = dequantize(data, scale, global_scale, zero=zero)
    return data.to(dtype).contiguous()


# Shapes of the results. The sizes may be symbols.


def check_devices(first: Tensor, *others: Tensor | None) -> None:
    """One input on `meta` brings a call here, even if the others are real."""
    for other in others:
        if other is not None and other.device != first.device:
            raise InputError(f"an input is on {other.device}, but the first is on {first.device}")


def new_result(first: Tensor, shape: list[int], scaled: bool, activation: str | None, dtype: DType) -> Tensor:
    if activation is not None and activation.lower() == "swiglu":
        shape[-1] //= 2
    usual = DTYPES[result_type(type_of(first.dtype), scaled, PyTorch.quantized_result)]
    return first.new_empty(shape, dtype=dtype or usual)


@matmul.register_fake
def _(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    *_: object,
) -> Tensor:
    check_devices(a, b, bias, c)
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])  # type: ignore[no-untyped-call]
    shape = [*batch, *a.shape[-2:-1], *b.shape[1:][-1:]]
    return new_result(a, shape, False, activation, out_dtype)


@linear.register_fake
def _(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    x_scale: Tensor | None = None,
    w_scale: Tensor | None = None,
    x_global_scale: Tensor | None = None,
    w_global_scale: Tensor | None = None,
    packing: str | None = None,
    quantize_x: str | None = None,
    activation: str | None = None,
    out_dtype: torch.dtype | None = None,
    *rest: object,
) -> Tensor:
    check_devices(x, weight, bias, x_scale, w_scale, x_global_scale, w_global_scale)
    check_devices(x, *(each for each in rest if isinstance(each, Tensor)))
    n = weight.shape[0] if packing is None else Packing.parse(packing).shape[0]
    return new_result(
        x, [*x.shape[:-1], n], x_scale is not None or w_scale is not None, activation, out_dtype
    )


@quantize.register_fake
def _(
    tensor: Tensor,
    scheme: str,
    weight: bool,
    with_global_scale: bool,
    static_scale: Tensor | None = None,
    gated: bool | None = None,
    group_size: int | None = None,
    zero_points: bool = False,
) -> tuple[Tensor, Tensor, Tensor]:
    int4 = Int4Options(group_size, zero_points)
    encoding = chosen_encoding(scheme, weight, static_scale is not None, type_of(tensor.dtype), int4)
    data_shape, scale_shape = quantized_shapes(tuple(tensor.shape), scheme, encoding, weight, gated)
    return (
        tensor.new_empty(data_shape, dtype=DTYPES[encoding.code_storage]),
        tensor.new_empty(scale_shape, dtype=DTYPES[encoding.scale_storage]),
        tensor.new_empty(scale_shape, dtype=torch.uint8)
        if zero_points
        else _new_global_scales(tensor, weight, with_global_scale),
    )


@rms_norm.register_fake
def _(
    x: Tensor,
    gain: Tensor,
    residual: Tensor | None = None,
    static_scale: Tensor | None = None,
    eps: float = 1e-6,
    offset: float = 0.0,
    quantize: str | None = None,
    with_global_scale: bool = False,
) -> list[Tensor]:
    check_devices(x, gain, residual, static_scale)
    layouts = result_layouts(tuple(x.shape), type_of(x.dtype), quantize, static_scale is not None)
    results = [x.new_empty(shape, dtype=DTYPES[type]) for shape, type in layouts.values()]
    if residual is not None:
        results.append(x.new_empty(x.shape))
    return [*results, x.new_empty(1, dtype=torch.float32)] if with_global_scale else results


@swiglu.register_fake
def _(input: Tensor) -> Tensor:
    return input.new_empty([*input.shape[:-1], input.shape[-1] // 2])


@real_values.register_fake
def _(
    data: Tensor,
    scale: Tensor | None,
    global_scale: Tensor | None,
    packing: str | None,
    dtype: torch.dtype,
    gated: bool = False,
    zero: Tensor | None = None,
) -> Tensor:
    check_devices(data, scale, global_scale, zero)
    shape, type = list(data.shape), type_of(data.dtype)
    if packing is not None:
        plain = Packing.parse(packing)
        shape, type = list(plain.shape), plain.type
    shape[-1] *= 2 if type in ("u8", "e2m1") else 1
    return data.new_empty(shape, dtype=dtype)
