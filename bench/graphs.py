"""Checks work on a GPU, and times it as replays of CUDA graphs."""

import statistics
from collections.abc import Callable, Sequence

import torch

COLD_BYTES = 256 << 20


def worst_error(found: torch.Tensor, expected: torch.Tensor) -> float:
    """Each token counts by itself, so that one wrong row among thousands shows."""
    return float(((found.float() - expected).norm(dim=-1) / expected.float().norm(dim=-1)).max())


def captured(work: Callable[[], object]) -> Callable[[], None]:
    """Runs the work once, which compiles and plans it, and returns the replay of a second run."""
    work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def times_us(replays: Sequence[Callable[[], None]], rounds: int = 9) -> list[float]:
    """Returns each one's median. They take turns, since a card's clock drifts under load."""
    samples: list[list[float]] = [[] for _ in replays]
    for _ in range(rounds):
        for replay, times in zip(replays, samples, strict=True):
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            # The first replay keeps the card busy while the host queues the second.
            replay()
            start.record()
            replay()
            end.record()
            end.synchronize()
            times.append(1e3 * start.elapsed_time(end))
    return [statistics.median(times) for times in samples]
