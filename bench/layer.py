#!/usr/bin/env python3
"""Times a decoder layer without its attention: our four calls, and PyTorch under Inductor.

Six layers of weights rotate in one graph. FP8 is rowwise, and its tokens are quantised at each product.
"""

import argparse
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from graphs import captured, times_us
from torch import Tensor
from torch.nn import functional

import gemmsmith

LAYERS = 6
# The sizes are those of the hidden state, the attention's output, qkv and the MLP.
MODELS = {"Qwen3-8B": (4096, 4096, 6144, 12288), "Llama-70B/8": (8192, 1024, 1280, 3584)}


class Layer(NamedTuple):
    o: Any
    gate_up: Any
    down: Any
    qkv: Any
    mlp_gain: Tensor
    qkv_gain: Tensor


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def make_layer(sizes: tuple[int, ...], scheme: str | None) -> Layer:
    hidden, attention, qkv, mlp = sizes

    def weights(n: int, k: int) -> tuple[Tensor, ...]:
        values = normal(n, k) / k**0.5
        return (values,) if scheme is None else gemmsmith.quantize(values, scheme, weight=True)

    products = (
        weights(hidden, attention),
        weights(2 * mlp, hidden),
        weights(hidden, mlp),
        weights(qkv, hidden),
    )
    return Layer(*products, normal(hidden), normal(hidden))


def packed(layer: Layer) -> Layer:
    return layer._replace(
        o=gemmsmith.pack(*layer.o),
        gate_up=gemmsmith.pack(*layer.gate_up, gated=True),
        down=gemmsmith.pack(*layer.down),
        qkv=gemmsmith.pack(*layer.qkv),
    )


def ours(scheme: str | None, layer: Layer, attended: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    linear = partial(gemmsmith.linear, quantize_x=scheme)
    hidden = linear(attended, layer.o, residual=hidden)
    inner = linear(hidden, layer.gate_up, norm=layer.mlp_gain, activation="swiglu")
    hidden = linear(inner, layer.down, residual=hidden)
    return linear(hidden, layer.qkv, norm=layer.qkv_gain), hidden


def product(x: Tensor, weights: tuple[Tensor, ...]) -> Tensor:
    if len(weights) == 1:
        return functional.linear(x, weights[0])
    codes, scale = weights
    x_scale = x.float().abs().amax(-1, keepdim=True).clamp_min(1e-12) / 448
    x_codes = (x.float() / x_scale).to(codes.dtype)
    return torch._scaled_mm(x_codes, codes.T, x_scale, scale.T, out_dtype=x.dtype)


def theirs(layer: Layer, attended: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
    norm = partial(functional.rms_norm, normalized_shape=[hidden.shape[-1]], eps=1e-6)
    hidden = hidden + product(attended, layer.o)
    gate, up = product(norm(hidden, weight=layer.mlp_gain), layer.gate_up).chunk(2, -1)
    hidden = hidden + product(functional.silu(gate) * up, layer.down)
    return product(norm(hidden, weight=layer.qkv_gain), layer.qkv), hidden


def run_stack(
    step: Callable[..., tuple[Tensor, Tensor]], layers: list[Layer], attended: Tensor, hidden: Tensor
) -> None:
    for layer in layers:
        _, hidden = step(layer, attended, hidden)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dtype", choices=["bf16", "fp8_rowwise"], default="bf16")
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 8, 32, 128, 2048])
    arguments = parser.parse_args()
    scheme = None if arguments.dtype == "bf16" else arguments.dtype
    gemmsmith.use_table(gemmsmith.Table())
    torch.manual_seed(0)
    speeds: dict[int, list[float]] = {m: [] for m in arguments.tokens}
    print(f"{torch.cuda.get_device_name()}, {arguments.dtype}: microseconds a layer")
    for model, sizes in MODELS.items():
        layers = [make_layer(sizes, scheme) for _ in range(LAYERS)]
        packed_layers = [packed(layer) for layer in layers]
        for m in arguments.tokens:
            torch.compiler.reset()
            compiled = torch.compile(theirs, fullgraph=True, dynamic=False)
            inputs = normal(m, sizes[1]), normal(m, sizes[0])
            found, expected = ours(scheme, packed_layers[0], *inputs)[0], compiled(layers[0], *inputs)[0]
            # The two round at different places, and FP8 has three bits.
            if not (found - expected).norm() < (0.1 if scheme else 0.02) * expected.norm():
                raise SystemExit(f"{model}, M = {m}: the results differ")
            our_graph = captured(partial(run_stack, partial(ours, scheme), packed_layers, *inputs))
            their_graph = captured(partial(run_stack, compiled, layers, *inputs))
            our_us, their_us = times_us([our_graph, their_graph])
            speeds[m].append(their_us / our_us)
            print(
                f"{model:12} M = {m:<5} ours {our_us / LAYERS:7.1f}  Inductor {their_us / LAYERS:7.1f}",
                flush=True,
            )
    for m, each in speeds.items():
        print(f"speed at M = {m}: {statistics.geometric_mean(each):.3f}")


if __name__ == "__main__":
    with torch.no_grad():
        main()
