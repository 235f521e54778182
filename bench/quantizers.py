#!/usr/bin/env python3
"""Times the norm and the quantisers alone, and 8-bit products that quantise their tokens, at K = N = 4096."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from graphs import COLD_BYTES, captured, times_us
from torch import Tensor

import gemmsmith

SIZE = 4096
SCHEMES = ["fp8_rowwise", "fp8_block", "int8", "fp8_tensor"]


def normal(*shape: int) -> Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def over(call: Callable[[Any], object], inputs: Sequence[object]) -> Callable[[], None]:
    """The results are kept, so that each call writes memory of its own."""
    return captured(lambda: [call(each) for each in inputs])


def time_steps(tokens: list[int]) -> None:
    gain, scale = normal(SIZE), torch.full((1,), 0.01, device="cuda")
    norm = partial(gemmsmith.rms_norm, gain=gain)
    # Each has the bytes that it must move for one element.
    steps: dict[str, tuple[Callable[[Tensor], object], float]] = {
        **{scheme: (partial(gemmsmith.quantize, scheme=scheme), 3) for scheme in SCHEMES},
        "fp8_tensor, static": (partial(gemmsmith.quantize, scheme="fp8_tensor", static_scale=scale), 3),
        "mxfp4": (partial(gemmsmith.quantize, scheme="mxfp4"), 2.5 + 1 / 32),
        "nvfp4, static": (partial(gemmsmith.quantize, scheme="nvfp4", static_scale=scale), 2.5 + 1 / 16),
        "norm": (norm, 4),
        "norm, fp8_rowwise": (partial(norm, quantize="fp8_rowwise"), 3),
        "norm, fp8_block": (partial(norm, quantize="fp8_block"), 3),
        "norm, fp8_tensor": (partial(norm, quantize="fp8_tensor"), 3),
    }
    inputs = [
        [normal(m, SIZE) for _ in range(max(10, min(100, COLD_BYTES // (2 * m * SIZE))))] for m in tokens
    ]
    print(f"microseconds at M = {tokens}, and TB/s at the last")
    for name, (step, size) in steps.items():
        totals = times_us([over(step, each) for each in inputs])
        times = [total / len(each) for total, each in zip(totals, inputs, strict=True)]
        print(
            f"{name:20}",
            *(f"{us:7.2f}" for us in times),
            f"{size * tokens[-1] * SIZE / times[-1] / 1e6:6.2f}",
            flush=True,
        )


def time_products(tokens: list[int]) -> None:
    weights = [normal(SIZE, SIZE) for _ in range(COLD_BYTES // SIZE**2)]
    print(f"time over that of PyTorch's bf16 product, at M = {tokens}")
    for scheme in SCHEMES:
        packed = [gemmsmith.pack(*gemmsmith.quantize(each, scheme, weight=True)) for each in weights]
        shares = []
        for m in tokens:
            x = normal(m, SIZE)
            ours = over(partial(gemmsmith.linear, x, quantize_x=scheme), packed)
            our_us, their_us = times_us([ours, over(partial(torch.nn.functional.linear, x), weights)])
            shares.append(our_us / their_us)
        print(f"{scheme:20}", *(f"{share:7.2f}" for share in shares), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, nargs="+", default=[1, 16, 256, 4096])
    arguments = parser.parse_args()
    gemmsmith.use_table(gemmsmith.Table())
    print(torch.cuda.get_device_name())
    time_steps(arguments.tokens)
    time_products(arguments.tokens)
