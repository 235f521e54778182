"""The package's functions. Each launches at once, or goes through an operator if PyTorch has to see it."""

from ._core import InputError
from ._launch.activation import swiglu_directly
from ._launch.planning import Options
from ._launch.products import multiply
from ._launch.quantization import quantize_directly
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
    if out is not None:
        tensors["out"] = out
    options = Options(
        activation=activation,
        out_dtype=out_dtype,
        batch_invariant=batch_invariant,
        stream_k=enable_streamk,
        fast_accum=fast_accum,
        constant_weights=constant_weights,
        packing=packing,
        quantize_x=quantize_x,
    )
    if needs_operator(x, tensors.values(), or_autocast=True):
        from ._operators import calls

        return calls.product(tensors, options, alpha, 0.0)
    return multiply(tensors, options, alpha, 0.0)


def quantize(
    tensor: Tensor, scheme: str, *, weight: bool = False, global_scale: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The codes and scales of tokens [..., K], or of weights [N, K].

    With "nvfp4", `global_scale` is one float32 that receives the tensor's scale. Without it, values that
    the block scales alone cannot carry are refused.
    """
    if needs_operator(tensor, (tensor, global_scale)):
        from ._operators import calls

        return calls.quantize(tensor, scheme, weight, global_scale)
    return quantize_directly(tensor, scheme, weight, global_scale)


def swiglu(input: Tensor, out: Tensor | None = None) -> Tensor:
    """silu(input[..., :d]) * input[..., d:], computed in float32."""
    if needs_operator(input, (input, out)):
        from ._operators import calls

        return calls.swiglu(input, out)
    return swiglu_directly(input, out)
