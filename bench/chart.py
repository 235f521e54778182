#!/usr/bin/env python3
"""Draws the chart of docs/performance.md from the JSON of `gemmsmith bench --suite llm`, one file a line."""

import argparse
import json
import math
import statistics
from collections import defaultdict
from html import escape
from pathlib import Path

WIDTH, HEIGHT = 760, 380
LEFT, RIGHT, TOP, BOTTOM = 56, 610, 40, 330
LOWEST, HIGHEST = 0.85, 3.6
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"]


def speeds_by_tokens(path: Path) -> dict[int, float]:
    ratios: dict[int, list[float]] = defaultdict(list)
    for problem in json.loads(path.read_text())["problems"]:
        ratios[problem["m"]].append(problem["peers"]["cublaslt"] / problem["us"])
    return {m: statistics.geometric_mean(ratios[m]) for m in sorted(ratios)}


def height_of(speed: float) -> float:
    return BOTTOM - (BOTTOM - TOP) * math.log(speed / LOWEST) / math.log(HIGHEST / LOWEST)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def line(points: list[tuple[float, float]], colour: str, width: float) -> str:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="{width}"/>'


def draw(series: dict[str, dict[int, float]]) -> str:
    tokens = sorted({m for speeds in series.values() for m in speeds})
    across = {m: LEFT + (RIGHT - LEFT) * i / max(1, len(tokens) - 1) for i, m in enumerate(tokens)}
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif" '
        'font-size="13"><rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 22, "Speed relative to cuBLASLt's best candidate"),
        text((LEFT + RIGHT) / 2, BOTTOM + 40, "tokens (M)", "middle"),
    ]
    for level in (0.9, 1, 1.25, 1.5, 2, 2.5, 3):
        y = height_of(level)
        parts += [line([(LEFT, y), (RIGHT, y)], "black" if level == 1 else "#ddd", 1)]
        parts += [text(LEFT - 8, y + 4, f"{level:g}", "end")]
    parts += [text(x, BOTTOM + 18, str(m), "middle") for m, x in across.items()]
    for i, (name, speeds) in enumerate(series.items()):
        colour, y = COLOURS[i % len(COLOURS)], TOP + 10 + 22 * i
        parts += [line([(across[m], height_of(speed)) for m, speed in speeds.items()], colour, 2.5)]
        parts += [line([(RIGHT + 16, y), (RIGHT + 36, y)], colour, 2.5), text(RIGHT + 42, y + 4, name)]
    return "\n".join([*parts, "</svg>"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="each file's name labels its line")
    print(draw({path.stem: speeds_by_tokens(path) for path in parser.parse_args().results}))


if __name__ == "__main__":
    main()
