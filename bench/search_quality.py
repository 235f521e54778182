#!/usr/bin/env python3
"""Compares the tuner's usual search with an exhaustive one, on a random sample of a workload.

Both runs are journalled in the output folder, so the same command resumes.
"""

import argparse
import csv
import json
import random
import statistics
import subprocess
from pathlib import Path
from typing import Any


def run(program: Path, *arguments: str | Path) -> dict[str, Any]:
    done = subprocess.run([program, *arguments, "--json"], stdout=subprocess.PIPE, check=False)
    if not done.stdout:
        raise SystemExit(done.returncode)
    return dict(json.loads(done.stdout))


def write_sample(problems: list[dict[str, Any]], size: int, path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["m", "n", "k", "count", "problem"], extrasaction="ignore")
        writer.writeheader()
        writer.writerows(random.Random(0).sample(problems, min(size, len(problems))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--sample", type=int, default=300, help="problems to tune (default 300)")
    parser.add_argument("--program", type=Path, default=Path("build/bin/gemmsmith"))
    options = parser.parse_args()

    problems = run(options.program, "shapes", options.workload)["problems"]
    options.output.mkdir(parents=True, exist_ok=True)
    sample = options.output / "sample.csv"
    write_sample(problems, options.sample, sample)
    usual = run(options.program, "tune", sample, "-o", options.output / "usual")
    each = usual["tuning_seconds"] / len(usual["problems"])
    print(f"{usual['device']}: {each:.3f} s a problem, so {each * len(problems):.0f} s", end=" ")
    print(f"projected for all {len(problems)}", flush=True)

    full = run(options.program, "tune", sample, "-o", options.output / "exhaustive", "--exhaustive")
    both = zip(usual["problems"], full["problems"], strict=True)
    pairs = [(ours, best) for ours, best in both if ours["status"] == best["status"] == "ok"]
    print(f"exhaustive: {full['tuning_seconds'] / len(full['problems']):.3f} s a problem")
    print(f"both measured {len(pairs)} of {len(usual['problems'])} problems")
    timed = statistics.fmean(ours["timed"] for ours, _ in pairs)
    print(f"timed {timed:.1f} of {statistics.fmean(b['timed'] for _, b in pairs):.1f} candidates")
    # The baseline is the same kernel in both runs, so its ratio shows the drift between them.
    for column in ("tuned_us", "baseline_us"):
        ratios = [ours[column] / best[column] for ours, best in pairs]
        print(f"{column}, usual over exhaustive: mean {statistics.fmean(ratios):.4f}", end=", ")
        print(f"median {statistics.median(ratios):.4f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    main()
