#!/usr/bin/env python3
"""Times `gemmsmith.linear` on packed INT4 weights, without tables, beside vLLM 0.26's kernels for Hopper.

All take the same codes, in groups of 128, and bf16 tokens; in W4A8, quantising those is inside each time.
Speed is over the faster peer of each case. Only vLLM's library of kernels is loaded, which is much quicker
than importing the package.
"""

import argparse
import importlib.util
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from graphs import COLD_BYTES, captured, times_us, worst_error
from torch import Tensor

import gemmsmith

GROUP, COPIES, ROUNDS = 128, 10, 7
SHAPES = ["6144x4096", "4096x4096", "28672x4096", "4096x14336", "10240x5120"]
SHAPES += ["5120x8192", "51200x5120", "5120x25600", "7168x2048", "2048x7168"]
TOKENS = [1, 8, 32, 64, 128, 256, 512, 1024, 4096]
E4M3, E4M3_MAX = torch.float8_e4m3fn, 448
# These are vLLM's numbers for its types uint4 and uint4b8.
UINT4, UINT4B8 = 1 << 50 | 4 << 8, 1 << 50 | 8 << 17 | 4 << 8
vllm = torch.ops._C


class Weights(NamedTuple):
    codes: Tensor
    scales: Tensor
    zeros: Tensor | None = None

    def values(self) -> Tensor:
        nibbles = torch.stack([self.codes & 15, self.codes >> 4], -1).view(*self.scales.shape, GROUP)
        steps = nibbles.bfloat16() - (8 if self.zeros is None else self.zeros[..., None])
        return (steps * self.scales[..., None]).flatten(1)


class Product(NamedTuple):
    """A function of the tokens and of these tensors, which are the weights as its kernels read them."""

    function: Callable[..., Tensor]
    tensors: list[Tensor]

    def __call__(self, x: Tensor) -> Tensor:
        return self.function(x, *self.tensors)

    def copy(self) -> "Product":
        return Product(self.function, [each.clone() for each in self.tensors])


def ours(weights: Weights, quantize_x: str | None = None) -> Product:
    data, scale, layout = gemmsmith.pack(weights.codes, weights.scales, w_zero=weights.zeros)
    assert scale is not None

    def product(x: Tensor, data: Tensor, scale: Tensor) -> Tensor:
        return gemmsmith.linear(x, gemmsmith.Packed(data, scale, layout), quantize_x=quantize_x)

    return Product(product, [data, scale])


def words(codes: Tensor) -> Tensor:
    """[K / 8, N], with K fastest in memory."""
    return codes.view(torch.int32).t()


def marlin_order(by_channel: Tensor) -> Tensor:
    """[K / 128, N], with each 64 channels transposed as a square."""
    return by_channel.t().reshape(-1, 8, 8).mT.reshape(by_channel.shape[1], -1)


def marlin_zeros(zeros: Tensor) -> Tensor:
    """A word holds eight channels, the even ones first."""
    pairs = marlin_order(zeros).reshape(-1, 4, 2).mT.reshape(zeros.shape[1], -1, 2)
    return (pairs[..., 0] | pairs[..., 1] << 4).view(torch.int32)


def marlin(weights: Weights) -> Product:
    n, k = len(weights.codes), 2 * weights.codes.shape[1]
    kind = UINT4B8 if weights.zeros is None else UINT4
    nothing = torch.empty(0, dtype=torch.int32, device="cuda")
    locks = nothing.new_zeros(torch.cuda.get_device_properties("cuda").multi_processor_count)

    def product(x: Tensor, data: Tensor, scales: Tensor, zeros: Tensor) -> Tensor:
        operands = x, None, data, None, scales, None, None, zeros, nothing, nothing, locks
        # The flags are vLLM's defaults: all of K is here, no atomics, FP32 partial sums, integer zero points.
        return vllm.marlin_gemm(*operands, kind, len(x), n, k, True, False, True, False)

    data = vllm.gptq_marlin_repack(words(weights.codes).contiguous(), nothing, k, n, 4, False)
    zeros = nothing if weights.zeros is None else marlin_zeros(weights.zeros)
    return Product(product, [data, marlin_order(weights.scales), zeros])


def machete(weights: Weights) -> Product:
    kind = UINT4B8 if weights.zeros is None else UINT4

    def product(x: Tensor, data: Tensor, scales: Tensor, offsets: Tensor | None = None) -> Tensor:
        return vllm.machete_mm(x, data, kind, None, scales, offsets, GROUP, None, None, None)

    data = vllm.machete_prepack_B(words(weights.codes), torch.bfloat16, kind, torch.bfloat16)
    offsets = [] if weights.zeros is None else [-weights.scales * weights.zeros]
    return Product(product, [data, *(each.t().contiguous() for each in (weights.scales, *offsets))])


def cutlass(weights: Weights) -> Product:
    def product(x: Tensor, data: Tensor, group_scales: Tensor, channel_scales: Tensor) -> Tensor:
        codes, token_scales = torch.empty_like(x, dtype=E4M3), x.new_empty(len(x), 1, dtype=torch.float32)
        vllm.dynamic_per_token_scaled_fp8_quant(codes, x, token_scales, None)
        return vllm.cutlass_w4a8_mm(
            codes, data, group_scales, GROUP, channel_scales, token_scales, None, None
        )

    # Its codes are signed, and the product of any code and its group's scale must fit FP8.
    data = vllm.cutlass_encode_and_reorder_int4b(words(weights.codes ^ 0x88))
    channel_scales = weights.scales.float().amax(1, keepdim=True) * (8 / E4M3_MAX)
    group_scales = (weights.scales / channel_scales).t().contiguous().to(E4M3)
    return Product(product, [data, vllm.cutlass_pack_scale_fp8(group_scales), channel_scales])


class Contest(NamedTuple):
    contenders: dict[str, Callable[[Weights], Product]]
    zero_points: bool = False
    tolerance: float = 0.02


W4A16: dict[str, Callable[[Weights], Product]] = {"ours": ours, "Marlin": marlin, "Machete": machete}
CONTESTS = {
    "int4": Contest(W4A16),
    "int4_zeros": Contest(W4A16, zero_points=True),
    "w4a8": Contest({"ours": partial(ours, quantize_x="fp8_rowwise"), "CUTLASS": cutlass}, tolerance=0.1),
}

Times = dict[str, float]


@contextmanager
def excused(label: str, failures: list[str]) -> Iterator[None]:
    """One contender's failure leaves the others their times."""
    try:
        yield
    except Exception as error:
        print(f"{label} is skipped: {type(error).__name__}: {error}", flush=True)
        failures.append(label)


def copies_needed(weights: Weights, tokens: int) -> int:
    """Prefill's calls are long and not bound by memory, so there it is enough to overflow the L2 cache."""
    count = COLD_BYTES / weights.codes.numel()
    return max(2, math.ceil(count / 2)) if tokens > 512 else max(COPIES, math.ceil(count))


def run_all(copies: list[Product], x: Tensor) -> None:
    for product in copies:
        product(x)


def measure(contest: Contest, shape: str, tokens: list[int], failures: list[str]) -> dict[int, Times]:
    """Returns microseconds a call, of those contenders whose results were right."""
    n, k = map(int, shape.split("x"))
    plain = torch.randn(n, k, device="cuda", dtype=torch.bfloat16) * k**-0.5
    weights = Weights(*gemmsmith.quantize(plain, "int4_weight", weight=True, zero_points=contest.zero_points))
    values, prepared, cases = weights.values(), {}, {}
    for name, prepare in contest.contenders.items():
        with excused(f"{name} on {shape}", failures):
            first = prepare(weights)
            prepared[name] = [first.copy() for _ in range(copies_needed(weights, min(tokens)))]
    for m in tokens:
        x = torch.randn(m, k, device="cuda", dtype=torch.bfloat16)
        expected, count, graphs = x @ values.t(), copies_needed(weights, m), {}
        for name, copies in prepared.items():
            with excused(f"{name} on {shape} at M = {m}", failures):
                if not (error := worst_error(copies[-1](x), expected)) < contest.tolerance:
                    raise ArithmeticError(f"the result is off by {error:.1%}")
                graphs[name] = captured(partial(run_all, copies[:count], x))
        times = times_us(list(graphs.values()), ROUNDS)
        cases[m] = {name: us / count for name, us in zip(graphs, times, strict=True)}
    return cases


def speeds_of(times: Times) -> dict[str, float]:
    """Ours over each peer, and over the faster one."""
    if "ours" not in times or len(times) == 1:
        return {}
    speeds = {name: us / times["ours"] for name, us in times.items() if name != "ours"}
    return speeds | {"the faster": min(speeds.values())}


def band_of(tokens: int) -> str:
    return "decode" if tokens <= 32 else "middle" if tokens <= 512 else "prefill"


def run(title: str, shapes: list[str], tokens: list[int], failures: list[str]) -> None:
    contest = CONTESTS[title]
    print(f"\n{title:12}{'M':>5}" + "".join(f"{name:>9}" for name in contest.contenders) + f"{'speed':>7}")
    speeds: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for shape in shapes:
        for m, times in measure(contest, shape, tokens, failures).items():
            found = speeds_of(times)
            row = "".join(f"{times.get(name, math.nan):9.1f}" for name in contest.contenders)
            print(f"{shape:12}{m:5}{row}{found.get('the faster', math.nan):7.3f}")
            for peer, speed in found.items():
                speeds[peer][band_of(m)].append(speed)
        for peer, bands in speeds.items():
            means = (
                f"{band} {statistics.geometric_mean(each):.3f} (worst of {len(each)}: {min(each):.3f})"
                for band, each in bands.items()
            )
            print(f"  {title} so far, over {peer}: {', '.join(means)}")
        print(end="", flush=True)


def load_vllm() -> None:
    package = importlib.util.find_spec("vllm")
    if package is None or package.origin is None:
        raise ModuleNotFoundError("vLLM is not installed")
    torch.ops.load_library(str(Path(package.origin).with_name("_C_stable_libtorch.abi3.so")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contests", nargs="+", choices=CONTESTS, default=list(CONTESTS))
    parser.add_argument("--shapes", nargs="+", metavar="NxK", default=SHAPES)
    parser.add_argument("--tokens", nargs="+", type=int, default=TOKENS)
    arguments = parser.parse_args()
    gemmsmith.use_table(gemmsmith.Table())
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}: microseconds a call", flush=True)
    failures: list[str] = []
    with excused("vLLM", failures):
        load_vllm()
    for title in arguments.contests:
        run(title, arguments.shapes, arguments.tokens, failures)
    if failures:
        raise SystemExit(f"{len(failures)} were skipped, the first of them {failures[0]}")


if __name__ == "__main__":
    with torch.no_grad():
        main()
