#!/usr/bin/env python3
"""Times calls away from the suite, with default settings, beside the same computation in PyTorch.

Speed is PyTorch's time over ours: replayed from a CUDA graph, and called eagerly, where the host's time
counts too. Each result is checked against float64 first.
"""

import argparse
import json
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

import gemmsmith
from gemmsmith.torch import dequantize

TYPES = {
    "bf16": torch.bfloat16,
    "f16": torch.float16,
    "f32": torch.float32,
    "tf32": torch.float32,
    "f64": torch.float64,
}
ACTIVATIONS: dict[str | None, Callable[[Tensor], Tensor]] = {
    None: lambda sums: sums,
    "relu": functional.relu,
    "gelu": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
    "sigmoid": functional.sigmoid,
    "swiglu": lambda sums: functional.silu(sums.chunk(2, -1)[0]) * sums.chunk(2, -1)[1],
}
COLD_BYTES = 256 << 20
LEAST_COPIES, MOST_COPIES = 10, 100


class Call(NamedTuple):
    type: str
    m: int
    n: int
    k: int
    batch: int = 1  # Each with weights of its own.
    order: str = "nk"  # Of the weights.
    bias: bool = False
    activation: str | None = None

    def __str__(self) -> str:
        shape = f"{self.batch} of " * (self.batch > 1) + f"{self.m}x{self.n}x{self.k}"
        words = [self.type, shape, "[K,N]" * (self.order == "kn"), "bias" * self.bias, self.activation]
        return " ".join(filter(None, words))


def listed_calls() -> Iterator[Call]:
    for type in ("f32", "tf32", "f64"):
        yield from (Call(type, *shape) for shape in [(1, 256, 7168), (16, 4096, 4096), (2048, 2048, 2048)])
        yield Call(type, 512, 3072, 768, bias=True, activation="gelu")
        yield Call(type, 64, 64, 64, batch=96, order="kn")
    yield Call("f32", 8, 8, 8)
    yield Call("f32", 100_000, 16, 64, order="kn")
    yield Call("f32", 128, 128, 65536)
    yield Call("f32", 32, 8192, 2048, activation="swiglu")
    yield Call("tf32", 4096, 4096, 1024, bias=True, activation="silu")
    for type in ("bf16", "f16"):
        yield from (Call(type, *shape) for shape in [(1, 1, 1), (7, 33, 129), (64, 64, 64), (1, 256, 7168)])
        yield from (Call(type, *shape) for shape in [(128, 128, 65536), (262_144, 64, 64), (777, 1111, 333)])
        yield Call(type, 197, 2304, 768, bias=True)
        yield Call(type, 1500, 1536, 384, bias=True, activation="gelu")
        yield Call(type, 512, 512, 64, batch=48)
        yield Call(type, 1, 128, 2048, batch=256, order="kn")
    yield from (Call("bf16", *shape) for shape in [(1, 1, 1 << 20), (16, 16, 262_144), (65536, 1, 1024)])
    yield from (Call("bf16", *shape) for shape in [(8192, 8192, 16), (4, 50257, 768), (32768, 8, 4096)])
    yield Call("bf16", 3000, 3000, 3000, order="kn")
    yield Call("bf16", 1, 4096, 4096, order="kn")
    yield Call("bf16", 16, 16, 16, batch=4096, order="kn")
    yield Call("bf16", 1024, 128, 1024, batch=32, order="kn")
    yield Call("bf16", 3, 5, 7, batch=1000, order="kn")
    yield Call("bf16", 2, 1000, 2048, bias=True)
    yield Call("bf16", 4096, 512, 13, bias=True, activation="relu")
    yield Call("bf16", 256, 1, 4096, bias=True, activation="sigmoid")
    yield Call("bf16", 48, 5120, 1280, bias=True, activation="silu")
    yield Call("bf16", 5, 3072, 576, activation="swiglu")
    yield Call("f16", 300, 1000, 500, activation="swiglu")
    yield Call("f16", 64, 64, 32768, bias=True, activation="gelu")


def drawn_calls(count: int, seed: int, types: list[str]) -> Iterator[Call]:
    """Sizes are even on a logarithmic scale, and three in four are aligned."""
    draw = random.Random(seed)
    while count:
        unit = draw.choice([1, 8, 16, 64])
        m, n, k = (round(2 ** draw.uniform(0, 16)) for _ in range(3))
        n, k = (-(-size // unit) * unit for size in (n, k))
        batch = round(2 ** draw.uniform(1, 10)) if draw.random() < 0.25 else 1
        fused = batch == 1 and draw.random() < 0.3
        activation = draw.choice([*ACTIVATIONS]) if fused and n % 2 == 0 else None
        if batch * max(m * k, n * k, m * n) <= 1 << 26 and batch * m * n * k <= 1 << 36:
            yield Call(draw.choice(types), m, n, k, batch, draw.choice(["nk", "nk", "kn"]), fused, activation)
            count -= 1


def cold_copies(tensor: Tensor) -> list[Tensor]:
    count = min(max(math.ceil(COLD_BYTES / tensor.nbytes), LEAST_COPIES), MOST_COPIES)
    return [tensor.clone() for _ in range(count)]


def median_us(runs: list[Callable[[], object]], calls: int, rounds: int, *, graph: bool) -> list[float]:
    """The contenders take turns, since the card throttles. Each run makes `calls` calls."""
    if graph:
        graphs = [torch.cuda.CUDAGraph() for _ in runs]
        for each, run in zip(graphs, runs, strict=True):
            run()
            each.capture_begin()
            run()
            each.capture_end()
        runs = [each.replay for each in graphs]
    times: list[list[float]] = [[] for _ in runs]
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for _ in range(rounds + 1):
        for run, own in zip(runs, times, strict=True):
            if graph:
                # The timed replay is queued behind this one, so the host's delay is not counted.
                run()
            began = time.perf_counter()
            start.record()
            run()
            stop.record()
            stop.synchronize()
            own.append(start.elapsed_time(stop) * 1e3 if graph else (time.perf_counter() - began) * 1e6)
    return [statistics.median(own[1:]) / calls for own in times]


def check(name: str, result: Tensor, exact: Tensor, unit: float) -> None:
    """A gross check; the tests hold each element to a derived bound."""
    error = float((result.double() - exact).abs().max())
    if not error <= unit * (float(exact.abs().max()) + 1):
        raise SystemExit(f"{name}: the result is wrong by {error}")


def time_call(call: Call, rounds: int) -> dict[str, Any]:
    torch.set_float32_matmul_precision("high" if call.type == "tf32" else "highest")
    normal = partial(torch.randn, device="cuda", dtype=TYPES[call.type])
    batch = (call.batch,) * (call.batch > 1)
    x, bias = normal(*batch, call.m, call.k), normal(call.n) if call.bias else None
    stored = normal(*batch, *((call.n, call.k) if call.order == "nk" else (call.k, call.n))) / call.k**0.5
    weights = [each if call.order == "nk" else each.mT for each in cold_copies(stored)]
    activate = ACTIVATIONS[call.activation]

    def ours(weight: Tensor) -> Tensor:
        if batch:
            return gemmsmith.matmul(x, weight.mT)
        return gemmsmith.linear(x, weight, bias, activation=call.activation)

    def theirs(weight: Tensor) -> Tensor:
        return x @ weight.mT if batch else activate(functional.linear(x, weight, bias))

    def over_all(product: Callable[[Tensor], Tensor]) -> None:
        for weight in weights:
            product(weight)

    exact = activate(x.double() @ weights[0].double().mT + (0 if bias is None else bias.double()))
    check(str(call), ours(weights[0]), exact, {"f32": 1e-4, "f64": 1e-12}.get(call.type, 1e-2))
    runs: list[Callable[[], object]] = [partial(over_all, ours), partial(over_all, theirs)]
    us, torch_us = median_us(runs, len(weights), rounds, graph=True)
    eager_us, torch_eager_us = median_us(runs, len(weights), rounds, graph=False)
    times = {"us": us, "torch_us": torch_us, "eager_us": eager_us}
    return {"call": str(call)} | times | {"speed": torch_us / us, "eager_speed": torch_eager_us / eager_us}


def time_mxfp4(m: int, n: int, k: int, rounds: int) -> dict[str, Any]:
    """Packed MXFP4 weights of a real model's magnitude, with either type of tokens."""
    codes, scale = gemmsmith.quantize(0.02 * torch.randn(n, k, device="cuda"), "mxfp4_weight", weight=True)
    weights = [gemmsmith.pack(each, scale) for each in cold_copies(codes)]
    tokens = [torch.randn(m, k, device="cuda", dtype=dtype) for dtype in (torch.float16, torch.bfloat16)]
    name = f"mxfp4_weight {m}x{n}x{k}"
    for x in tokens:
        exact = x.double() @ dequantize(codes, scale).double().T
        check(name, gemmsmith.linear(x, weights[0]), exact, 1e-2)

    def over_all(x: Tensor) -> None:
        for weight in weights:
            gemmsmith.linear(x, weight)

    f16_us, bf16_us = median_us([partial(over_all, x) for x in tokens], len(weights), rounds, graph=True)
    return {"call": name, "f16_us": f16_us, "bf16_us": bf16_us, "speed": bf16_us / f16_us}


def report(rows: Iterator[dict[str, Any]], as_json: bool) -> None:
    seen: list[dict[str, Any]] = []
    for row in rows:
        name, *figures = row.values()
        if not seen and not as_json:
            print(f"\n{'':42}" + "".join(f"{key:>12}" for key in [*row][1:]))
        line = f"{name:42}" + "".join(f"{figure:12.2f}" for figure in figures)
        print(json.dumps(row) if as_json else line, flush=True)
        seen.append(row)
        torch.cuda.empty_cache()
    for key in ("speed", "eager_speed"):
        if key in seen[0] and not as_json:
            mean, worst = statistics.geometric_mean(row[key] for row in seen), min(seen, key=lambda r: r[key])
            print(f"{key} of {len(seen)} calls: mean {mean:.2f}, worst {worst[key]:.2f} ({worst['call']})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draw", type=int, metavar="COUNT", help="random calls in place of the listed ones")
    parser.add_argument("--seed", type=int, default=1, help="for --draw")
    parser.add_argument("--types", nargs="+", choices=TYPES, default=[*TYPES], help="for --draw")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", action="store_true", help="print one object a line")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")

    torch.manual_seed(options.seed)
    # The default stream cannot be captured.
    torch.cuda.set_stream(torch.cuda.Stream())
    calls = drawn_calls(options.draw, options.seed, options.types) if options.draw else listed_calls()
    if not options.json:
        print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    report((time_call(call, options.rounds) for call in calls), options.json)
    if not options.draw:
        shapes = [
            (m, *weight) for weight in [(8192, 3584), (18944, 3584)] for m in (1, 16, 32, 128, 512, 4096)
        ]
        report((time_mxfp4(*shape, options.rounds) for shape in shapes), options.json)


if __name__ == "__main__":
    main()
