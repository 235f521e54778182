#!/usr/bin/env python3
"""Prints the speed of `gemmsmith.linear` in bf16 over that of PyTorch's on the CPU, as a Markdown table.

Both run with their default settings. Each cell has the figure for plain weights, then the one for packed
weights, and then PyTorch's time. The cores should be otherwise idle.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch

import gemmsmith

TOKENS = [16, 32, 64, 128, 256, 512, 1024]
WEIGHTS = [(4096, 4096), (14336, 4096), (4096, 14336), (1536, 2048)]

Calls = Sequence[Callable[[], object]]


def median_times(contenders: Sequence[Calls], rounds: int) -> list[float]:
    """In seconds a call. The contenders take turns, and the first round only warms up."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(1 + rounds):
        for calls, own in zip(contenders, times, strict=True):
            start = time.perf_counter()
            for call in calls:
                call()
            own.append((time.perf_counter() - start) / len(calls))
    return [statistics.median(own[1:]) for own in times]


def cells_for(n: int, k: int, options: argparse.Namespace) -> list[str]:
    weight = (torch.randn(n, k) / k**0.5).bfloat16()
    plain = [weight.clone() for _ in range(1 + options.rotate * 2**20 // weight.nbytes)]
    packed = [gemmsmith.pack(copy) for copy in plain]
    cells = []
    for m in options.tokens:
        x = torch.randn(m, k).bfloat16()
        theirs = [partial(torch.nn.functional.linear, x, copy) for copy in plain]
        ours = [[partial(gemmsmith.linear, x, copy) for copy in copies] for copies in (plain, packed)]
        for calls in ours:
            torch.testing.assert_close(calls[0](), theirs[0](), atol=2**-7, rtol=2**-6)
        base, *times = median_times([theirs, *ours], options.rounds)
        cells.append(f"{' / '.join(f'{base / own:.2f}' for own in times)} ({base * 1e6:.0f} us)")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=TOKENS, metavar="M")
    parser.add_argument("--weight", type=int, nargs=2, action="append", metavar=("N", "K"))
    parser.add_argument("--rounds", type=int, default=5, help="behind each median")
    parser.add_argument(
        "--rotate",
        type=int,
        default=512,
        metavar="MIB",
        help="of copies, to keep the weights out of the caches",
    )
    options = parser.parse_args()
    if min(options.rounds, *options.tokens) < 1 or options.rotate < 0:
        parser.error("--rounds and --tokens must be positive, and --rotate not negative")

    cpu = gemmsmith.find_device("cpu")
    print(f"{cpu.name}, {cpu.compute_units} threads, PyTorch {torch.__version__}\n")
    print("| N x K |", " | ".join(f"M = {m}" for m in options.tokens), "|")
    print("|---" * (1 + len(options.tokens)) + "|")
    for n, k in options.weight or WEIGHTS:
        print(f"| {n}x{k} | {' | '.join(cells_for(n, k, options))} |", flush=True)


if __name__ == "__main__":
    main()
