#!/usr/bin/env python3
"""Times a whole layer of experts: `gemmsmith.experts` without tables, and vLLM 0.26's Triton kernels.

One graph holds eight routings over four copies of the weights. Ours are plain and carry no promise, except
that MXFP4 is packed. Where vLLM does not take a case, ours is checked against PyTorch and timed alone.
"""

import argparse
import importlib
import os
import statistics
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from graphs import captured, times_us, worst_error
from torch import Tensor
from torch.nn import functional

import gemmsmith
from gemmsmith.torch import dequantize

COPIES, ROUTINGS, ROUNDS, HOT_EXPERTS, BLOCK = 4, 8, 7, 4, 128
SLOPE, LIMIT = 1.702, 7.0


class Model(NamedTuple):
    experts: int
    top: int
    hidden: int
    intermediate: int
    is_gpt_oss: bool = False  # It has biases, interleaved rows and a clamped activation.


SUITE = {
    "qwen3-30b-a3b": Model(128, 8, 2048, 768),
    "gpt-oss-20b": Model(32, 4, 2880, 2880, is_gpt_oss=True),
    "deepseek-v3-tp8": Model(256, 8, 7168, 256),
    "mixtral-tp2": Model(8, 2, 4096, 7168),
}
MODELS = SUITE | {
    "qwen3-next": Model(512, 10, 2048, 512),
    "llama-4-scout-tp4": Model(16, 1, 5120, 2048),
    "deepseek-v2-lite": Model(64, 6, 2048, 1408),
    "qwen3-235b-tp8": Model(128, 8, 4096, 192),
}


class Weights(NamedTuple):
    w1: Tensor
    w2: Tensor
    extras: dict[str, Tensor]  # The scales and biases, whose names are the same in both libraries.


class Routing(NamedTuple):
    x: Tensor
    ids: Tensor
    router: Tensor


Layer = Callable[[Routing], Tensor]


def normal(*shape: int, deviation: float = 1) -> Tensor:
    return torch.empty(shape, device="cuda", dtype=torch.bfloat16).normal_(0, deviation)


def make_weights(model: Model, dtype: str) -> list[Weights]:
    experts, _, hidden, inner, is_gpt_oss = model
    w1 = normal(experts, 2 * inner, hidden, deviation=hidden**-0.5)
    w2 = normal(experts, hidden, inner, deviation=inner**-0.5)
    extras = {}
    if dtype != "bf16":
        w1, extras["w1_scale"] = gemmsmith.quantize(w1, dtype, weight=True, gated=not is_gpt_oss)
        w2, extras["w2_scale"] = gemmsmith.quantize(w2, dtype, weight=True, gated=False)
    if is_gpt_oss:
        extras["w1_bias"] = normal(experts, 2 * inner, deviation=0.1)
        extras["w2_bias"] = normal(experts, hidden, deviation=0.1)
    return [
        Weights(w1.clone(), w2.clone(), {name: each.clone() for name, each in extras.items()})
        for _ in range(COPIES)
    ]


def make_routing(model: Model, tokens: int, skewed: bool) -> Routing:
    """A token's experts differ, so skewed routing gives the hot ones at most four of its slots."""
    scores = torch.rand(tokens, model.experts, device="cuda")
    if skewed:
        hot_slots = (torch.arange(tokens + 1, device="cuda") * model.top // 2).diff()[:, None]
        scores[:, :HOT_EXPERTS] = torch.where(scores[:, :HOT_EXPERTS].argsort(1) < hot_slots, 2.0, -1.0)
    ids = torch.randperm(model.experts, device="cuda")[scores.topk(model.top).indices]
    router = torch.randn(tokens, model.top, device="cuda").softmax(1)
    return Routing(normal(tokens, model.hidden), ids.int(), router)


def ours(model: Model, dtype: str, weights: Weights, packed: bool) -> Layer:
    w1: Any = weights.w1
    w2: Any = weights.w2
    options: dict[str, Any] = dict(weights.extras)
    if packed or dtype == "mxfp4_weight":
        w1 = gemmsmith.pack(w1, options.pop("w1_scale", None), gated=not model.is_gpt_oss)
        w2 = gemmsmith.pack(w2, options.pop("w2_scale", None))
    if dtype not in ("bf16", "mxfp4_weight"):
        options["quantize_x"] = dtype
    if model.is_gpt_oss:
        options |= {"interleaved": True, "gate_slope": SLOPE, "gate_limit": LIMIT, "up_offset": 1.0}
    return lambda routing: gemmsmith.experts(routing.x, w1, w2, routing.ids, routing.router, **options)


def vllm_takes(model: Model, dtype: str) -> bool:
    has_whole_blocks = model.hidden % BLOCK == 0 and model.intermediate % BLOCK == 0
    return dtype == "bf16" or (dtype == "fp8_block" and has_whole_blocks)


def theirs(model: Model, dtype: str, weights: Weights) -> Layer:
    # With DeepGEMM on, vLLM would round the tokens' scales up to powers of two.
    os.environ["VLLM_USE_DEEP_GEMM"] = "0"
    moe = importlib.import_module("vllm.model_executor.layers.fused_moe")
    blocks = {} if dtype == "bf16" else {"quant_dtype": torch.float8_e4m3fn, "block_shape": [BLOCK, BLOCK]}
    call = partial(
        moe.fused_experts,
        activation=moe.MoEActivation.SWIGLUOAI if model.is_gpt_oss else moe.MoEActivation.SILU,
        quant_config=moe.FusedMoEQuantConfig.make(**blocks, **weights.extras),
    )
    return lambda routing: call(routing.x, weights.w1, weights.w2, routing.router, routing.ids)


def by_pytorch(model: Model, weights: Weights, routing: Routing, token: int) -> Tensor:
    def product(x: Tensor, name: str, expert: int) -> Tensor:
        data = getattr(weights, name)[expert : expert + 1]
        scale, bias = (weights.extras.get(f"{name}_{kind}") for kind in ("scale", "bias"))
        scale = None if scale is None else scale[expert : expert + 1]
        values = dequantize(data, scale, gated=name == "w1" and not model.is_gpt_oss)[0]
        return values @ x + (0 if bias is None else bias[expert])

    total = torch.zeros(model.hidden, device="cuda")
    for expert, weight in zip(routing.ids[token].tolist(), routing.router[token], strict=True):
        sums = product(routing.x[token].float(), "w1", expert)
        if model.is_gpt_oss:
            gate, up = sums[::2].clamp(max=LIMIT), sums[1::2].clamp(-LIMIT, LIMIT)
            hidden = gate * (SLOPE * gate).sigmoid() * (up + 1)
        else:
            gate, up = sums.chunk(2)
            hidden = functional.silu(gate) * up
        total += weight * product(hidden, "w2", expert)
    return total


def run_all(layers: list[Layer], routings: list[Routing]) -> None:
    for index, routing in enumerate(routings):
        layers[index % COPIES](routing)


def measure(name: str, dtype: str, arguments: argparse.Namespace, speeds: dict[str, list[float]]) -> bool:
    """Prints a row for each case, and returns whether all results were right."""
    model, are_right = MODELS[name], True
    copies = make_weights(model, dtype)
    contenders = [[ours(model, dtype, each, arguments.packed) for each in copies]]
    if vllm_takes(model, dtype) and not arguments.alone:
        contenders.append([theirs(model, dtype, each) for each in copies])
    for skew in arguments.routing:
        for tokens in arguments.tokens:
            label = f"{name:18}{dtype:13}{skew:7}{tokens:5}"
            routings = [make_routing(model, tokens, skew == "skewed") for _ in range(ROUTINGS)]
            found, *peers = (layers[0](routings[0]) for layers in contenders)
            if peers:
                error = worst_error(found, peers[0])
            else:
                error = worst_error(found[-1], by_pytorch(model, copies[0], routings[0], -1))
            # The two round at different places, and FP8 has three bits.
            if not error < (0.02 if dtype in ("bf16", "mxfp4_weight") else 0.1):
                print(f"{label}  the results differ by {error:.1%}", flush=True)
                are_right = False
                continue
            graphs = [captured(partial(run_all, layers, routings)) for layers in contenders]
            times = [us / ROUTINGS for us in times_us(graphs, ROUNDS)]
            row = label + "".join(f"{us:9.1f}" for us in times)
            if peers:
                regime = "decode" if tokens <= 32 else "middle" if tokens <= 512 else "prefill"
                speeds[f"{dtype}, {skew}, {regime}"].append(times[1] / times[0])
                row += f"{times[1] / times[0]:7.3f}"
            print(row, flush=True)
    return are_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    dtypes = ["bf16", "fp8_block", "fp8_rowwise", "fp8_tensor", "int8", "mxfp4_weight"]
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(SUITE))
    parser.add_argument("--dtype", nargs="+", choices=dtypes, default=dtypes[:2])
    parser.add_argument("--tokens", nargs="+", type=int, default=[1, 8, 32, 128, 512, 4096])
    parser.add_argument("--routing", nargs="+", choices=["even", "skewed"], default=["even"])
    parser.add_argument("--packed", action="store_true", help="pack our weights in every type")
    parser.add_argument("--alone", action="store_true", help="leave vLLM out")
    arguments = parser.parse_args()
    gemmsmith.use_table(gemmsmith.Table())
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}: microseconds a layer")
    print(f"{'model':18}{'type':13}{'routing':7}{'T':>5}{'ours':>9}{'vLLM':>9}{'speed':>7}", flush=True)
    speeds: dict[str, list[float]] = defaultdict(list)
    outcomes = [
        measure(name, dtype, arguments, speeds) for dtype in arguments.dtype for name in arguments.models
    ]
    for cases, each in speeds.items():
        print(f"{cases}: speed {statistics.geometric_mean(each):.3f}, at worst {min(each):.3f}")
    if not all(outcomes):
        raise SystemExit("some results differ, and those cases were not timed")


if __name__ == "__main__":
    with torch.no_grad():
        main()
