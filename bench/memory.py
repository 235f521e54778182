#!/usr/bin/env python3
"""Measures the GPU memory that a product with a 34 MB pre-pass keeps, after many graphs, streams and threads.

PyTorch's workspaces come from its allocator. CuPy's are lent by the library, as are those of C and C++.
"""

import argparse
import threading
from collections.abc import Callable
from typing import Any

import torch

import gemmsmith

GRAPHS, STREAMS, THREADS = 500, 64, 32
# Rows of an odd length must be copied before the fast kernels can read them.
M, N, K = 256, 4096, 4095


class OnPyTorch:
    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()
        self.stream: Callable[[], Any] = torch.cuda.Stream

    def tensor(self, values: torch.Tensor) -> torch.Tensor:
        return values

    def captured(self, stream: torch.cuda.Stream, work: Callable[[], object]) -> object:
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self.pool)
        work()
        graph.capture_end()
        graph.replay()
        return graph


class OnCuPy:
    def __init__(self) -> None:
        import cupy  # type: ignore[import-not-found]

        self.tensor = cupy.from_dlpack
        self.stream = lambda: cupy.cuda.Stream(non_blocking=True)

    def captured(self, stream: Any, work: Callable[[], object]) -> object:  # noqa: ANN401
        stream.begin_capture()
        work()
        graph = stream.end_capture()
        graph.launch(stream)
        return graph


def used_mb() -> float:
    torch.cuda.synchronize()
    free, total = torch.cuda.mem_get_info()
    return (total - free) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", choices=["torch", "cupy"])
    library = OnPyTorch() if parser.parse_args().library == "torch" else OnCuPy()
    values = [torch.randn(shape, device="cuda").half() for shape in [(M, K), (N, K), (M, N)]]
    expected = gemmsmith.linear(*values[:2])
    x, weight, out = map(library.tensor, values)
    streams = [library.stream() for _ in range(STREAMS)]

    def product() -> None:
        gemmsmith.linear(x, weight, out=out)

    def on_stream(stream: Any) -> None:  # noqa: ANN401
        with stream:
            product()

    def report(what: str) -> None:
        cached = used_mb() - before
        torch.cuda.empty_cache()
        print(f"{what}: {used_mb() - before:.0f} MB kept; {cached:.0f} MB before PyTorch's cache is emptied")
        if not torch.equal(values[2], expected):
            raise SystemExit("the result is wrong")
        values[2].zero_()
        torch.cuda.synchronize()

    used_mb()
    torch.cuda.empty_cache()
    before = used_mb()
    with streams[0]:
        bare = [
            library.captured(streams[0], lambda: gemmsmith.swiglu(out[:1, :2], out[:1, 2:3]))
            for _ in range(GRAPHS)
        ]
    print(f"CUDA itself keeps {used_mb() - before:.0f} MB for {len(bare)} graphs without a workspace")
    before = used_mb()
    with streams[0]:
        graphs = [library.captured(streams[0], product) for _ in range(GRAPHS)]
    report(f"{len(graphs)} graphs")
    for stream in streams:
        on_stream(stream)
    report(f"and {STREAMS} streams")
    threads = [threading.Thread(target=on_stream, args=(stream,)) for stream in streams[:THREADS]]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    report(f"and {THREADS} threads")


if __name__ == "__main__":
    main()
