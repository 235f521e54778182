"""The package's functions. Each launches at once, or goes through an operator if PyTorch has to see it."""

from ._core import InputError
from ._launch.activation import swiglu_directly
from ._launch.dense import Options
from ._launch.norm import NormOptions, normalize_directly
from ._launch.products import multiply
from ._launch.quantization import Int4Options, quantize_directly
from ._launch.types import DType, Tensor
from ._packing import Packed
from ._watching import needs_operator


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
    tensors = {"x": a, "weight": b}
    if bias is not None:
        tensors["bias"] = bias
    if beta != 0:
        if c is None and out is None:
            raise InputError(f"beta is {beta}, but neither c nor out is given")
        tensors["c"] = out if c is None else c
    if out is not None:
        tensors["out"] = out
    options = Options(
        is_matmul=True,
        activation=activation,
        out_dtype=out_dtype,
        batch_invariant=batch_invariant,
        stream_k=enable_streamk,
    )
    if needs_operator(a, tensors.values(), or_autocast=True):
        from ._operators import calls

        return calls.product(tensors, options, alpha, beta)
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
    norm: Tensor | None = None,
    norm_eps: float = 1e-6,
    norm_offset: float = 0.0,
    residual: Tensor | None = None,
    w_zero: Tensor | None = None,
    group_size: int | None = None,
) -> Tensor:
    """activation(alpha * x @ weight.T + bias) + residual, for x [..., K] and weights [N, K] or packed.

    The scaling follows from the scales' shapes and types. With a gain `norm`, `x` first goes through
    `rms_norm`. `quantize_x` names a scheme by which it is then quantised, and `x_scale` may give that a
    static scale. `residual` may be `out`. `constant_weights` promises that no kernel which may still be
    running writes the weights or their scales.

    INT4 weights may have a zero point for each scale, `w_zero`. `group_size` is checked against the scales.
    """
    data: Tensor = weight
    packing = None
    if type(weight) is Packed:
        data, own_scale, packing = weight
        if w_scale is None:
            w_scale, constant_weights = own_scale, constant_weights or own_scale is not None
        elif own_scale is not None:
            raise InputError("w_scale is given, but the packed weights have scales of their own")
    tensors = {"x": x, "weight": data}
    if bias is not None:
        tensors["bias"] = bias
    if x_scale is not None:
        tensors["x_scale"] = x_scale
    if w_scale is not None:
        tensors["w_scale"] = w_scale
    if x_global_scale is not None:
        tensors["x_global_scale"] = x_global_scale
    if w_global_scale is not None:
        tensors["w_global_scale"] = w_global_scale
    if w_zero is not None:
        tensors["w_zero"] = w_zero
    if norm is not None:
        tensors["norm"] = norm
    beta = 0.0
    if residual is not None:
        tensors["residual"], beta = residual, 1.0
    if out is not None:
        tensors["out"] = out
    # With keywords, this would cost every call another third of a microsecond.
    options = Options(
        False,
        activation,
        out_dtype,
        batch_invariant,
        enable_streamk,
        fast_accum,
        constant_weights,
        packing,
        quantize_x,
        norm_eps,
        norm_offset,
        group_size,
    )
    if needs_operator(x, tensors.values(), or_autocast=True):
        from ._operators import calls

        return calls.product(tensors, options, alpha, beta)
    return multiply(tensors, options, alpha, beta)


def _one_scale(global_scale: Tensor | None, static_scale: Tensor | None) -> Tensor | None:
    if global_scale is not None and static_scale is not None:
        raise InputError(
            "global_scale and static_scale are both given, but the scale is either written or read"
        )
    return global_scale if static_scale is None else static_scale


def quantize(
    tensor: Tensor,
    scheme: str,
    *,
    weight: bool = False,
    gated: bool | None = None,
    global_scale: Tensor | None = None,
    static_scale: Tensor | None = None,
    group_size: int | None = None,
    zero_points: bool = False,
) -> tuple[Tensor, ...]:
    """The codes and scales of tokens [..., K], or of weights [N, K] or [E, N, K].

    Each expert is quantised by itself. `gated` says that its rows are the gate's and then the up
    projection's, which share no block of scales.

    With "nvfp4", `global_scale` is one float32 that receives the tensor's scale. Without it, values that
    the block scales alone cannot carry are refused. `static_scale` is one float32 that is taken as the
    tensor's scale, and values beyond its range saturate. Experts have one global scale each.

    With "int4_weight", `group_size` is 32, 64, 128 (the default) or -1 for a whole channel, and with
    `zero_points` those are a third result.
    """
    scalar, is_static = _one_scale(global_scale, static_scale), static_scale is not None
    int4 = Int4Options(group_size, zero_points)
    if needs_operator(tensor, (tensor, scalar)):
        from ._operators import calls

        return calls.quantize(tensor, scheme, weight, global_scale, static_scale, gated, int4)
    return quantize_directly(tensor, scheme, weight, scalar, is_static, gated, int4)


def rms_norm(
    x: Tensor,
    gain: Tensor,
    *,
    eps: float = 1e-6,
    offset: float = 0.0,
    residual: Tensor | None = None,
    quantize: str | None = None,
    global_scale: Tensor | None = None,
    static_scale: Tensor | None = None,
) -> Tensor | tuple[Tensor, ...]:
    """x / sqrt(mean(x**2) + eps) * (gain + offset) along the last axis, computed in float32.

    With a scheme to `quantize` by, the codes and the scales take the result's place. With a `residual`,
    x + residual is normalised, and that sum is returned last.
    """
    tensors = {"x": x, "gain": gain}
    if residual is not None:
        tensors["residual"] = residual
    if (scalar := _one_scale(global_scale, static_scale)) is not None:
        tensors["global_scale" if static_scale is None else "static_scale"] = scalar
    options = NormOptions(eps=eps, offset=offset, quantize=quantize)
    if needs_operator(x, tensors.values()):
        from ._operators import calls

        made = calls.rms_norm(tensors, options)
    else:
        made = normalize_directly(tensors, options)
    results = [made["data"]]
    if quantize is not None:
        results.append(made.get("scales", static_scale))
    if residual is not None:
        results.append(made["sum"])
    return tuple(results) if len(results) > 1 else results[0]


def swiglu(input: Tensor, out: Tensor | None = None) -> Tensor:
    """silu(input[..., :d]) * input[..., d:], computed in float32."""
    if needs_operator(input, (input, out)):
        from ._operators import calls

        return calls.swiglu(input, out)
    return swiglu_directly(input, out)
