#!/usr/bin/env python3
"""Speeds up decode.py without changing it: capture, tune, run, verify, and compare its logits and times.

Arguments after -- go to decode.py. The exit status is 1 if a call missed or the logits disagree.
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parent
PRODUCTS_A_LAYER = 7
BF16_ROUNDING = 2.0**-8


def json_of(*command: str | Path) -> Any:  # noqa: ANN401
    done = subprocess.run([*command, "--json"], stdout=subprocess.PIPE, check=False)
    # verify prints its results even when it fails.
    if not done.stdout:
        sys.exit(f"{' '.join(map(str, command))} failed with status {done.returncode}")
    return json.loads(done.stdout)


def logit_difference(plain: torch.Tensor, tuned: torch.Tensor) -> float:
    """Relative, in the 2-norm, for the token where it is largest."""
    return float(((tuned - plain).norm(dim=-1) / plain.norm(dim=-1)).max())


def round_trip(options: argparse.Namespace) -> dict[str, Any]:
    folder, gemmsmith = options.output, options.gemmsmith
    decode = [sys.executable, HERE / "decode.py", *options.arguments]
    table, run_log = folder / "tuned" / "table.json", folder / "run.log"

    json_of(gemmsmith, "capture", "-o", folder / "calls.log", "--", *decode)
    json_of(gemmsmith, "tune", folder / "calls.log", "-o", table.parent)
    plain, tuned = [], []
    # In turn, so that a drift of the card's speed meets both.
    for _ in range(options.repeats):
        plain.append(json_of(*decode, "--logits", folder / "plain.pt"))
        under_run = [gemmsmith, "run", "--table", table, "--log", run_log, "--", *decode]
        tuned.append(json_of(*under_run, "--logits", folder / "tuned.pt"))
    verified = json_of(gemmsmith, "verify", "--table", table, run_log)

    logits = [torch.load(folder / name) for name in ("plain.pt", "tuned.pt")]
    steps = []
    for index, batch in enumerate(step["batch"] for step in plain[0]["steps"]):
        us, tuned_us = (
            statistics.median(run["steps"][index]["us"] for run in runs) for runs in (plain, tuned)
        )
        difference = logit_difference(logits[0][batch], logits[1][batch])
        steps.append(
            {
                "batch": batch,
                "us": us,
                "tuned_us": tuned_us,
                "speedup": us / tuned_us,
                "logit_difference": difference,
            }
        )
    return {
        "device": plain[0]["device"],
        "calls": verified["calls"],
        "hits": verified["applied"],
        "speedup": statistics.geometric_mean(step["speedup"] for step in steps),
        # Each product on the way may round the other way, and such errors add up like a random walk.
        "logit_limit": BF16_ROUNDING * math.sqrt(PRODUCTS_A_LAYER * plain[0]["layers"] + 1),
        "steps": steps,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, required=True, help="a new folder for logs and the table"
    )
    parser.add_argument("--gemmsmith", type=Path, default=HERE.parent / "build" / "bin" / "gemmsmith")
    parser.add_argument("--repeats", type=int, default=1, choices=range(1, 10), help="of each timed run")
    parser.add_argument("arguments", nargs="*")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists already")
    options.output.mkdir(parents=True)

    results = round_trip(options)
    print(json.dumps(results, indent=1))
    agree = all(step["logit_difference"] <= results["logit_limit"] for step in results["steps"])
    return 0 if agree and results["hits"] == results["calls"] else 1


if __name__ == "__main__":
    sys.exit(main())
