#!/usr/bin/env python3
"""How often the configs that `export --format aiter-json` predicts agree with those that aiter ships.

For every shipped weight shape and seven values of M, it compares what aiter would take from the
two trees. The family's shipped default, which is what an untuned shape gets, is scored beside ours.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

PROFILES = {"gfx942": "mi300x", "gfx950": "mi355x", "gfx1201": "rx9070xt"}
DTYPES = {"A16W16": "bf16", "A8W8": "int8", "A8W8_BLOCKSCALE": "fp8_block", "AFP4WFP4": "mxfp4"}
TOKENS = (1, 8, 32, 128, 512, 2048, 8192)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, help="aiter's ops/triton/configs folder")
    parser.add_argument("--gemmsmith", default="build/bin/gemmsmith")
    arguments = parser.parse_args()

    def run(*words: str | Path) -> Any:  # noqa: ANN401
        command = [arguments.gemmsmith, *words, "--json"]
        return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)

    print("| GPU | cases | configs | same tile | tile within 2x | same split | both the same |")
    print("|---|---|---|---|---|---|---|")
    for arch, profile in PROFILES.items():
        with tempfile.TemporaryDirectory() as scratch:
            shapes, predicted, defaults = (Path(scratch, name) for name in ("shapes.csv", "ours", "defaults"))
            shapes.write_text("M,N,K,dtype\n" + "".join(shipped_shapes(arguments.configs, arch)))
            shutil.copytree(arguments.configs, defaults, ignore=shutil.ignore_patterns("*=*"))
            run("export", shapes, "--format", "aiter-json", "--device", profile, "-o", predicted)
            shipped, *others = (
                run("explain", shapes, "--device", profile, "--table", tree)["problems"]
                for tree in (arguments.configs, predicted, defaults)
            )
        for label, choices in zip(("predicted", "aiter's default"), others, strict=True):
            scores = [compare(*pair) for pair in zip(shipped, choices, strict=True) if pair[0]["tile"]]
            shares = (f"{sum(column) / len(scores):.0%}" for column in zip(*scores, strict=True))
            print(f"| {arch} | {len(scores)} | {label} | {' | '.join(shares)} |")


def shipped_shapes(configs: Path, arch: str) -> list[str]:
    rows = []
    for path in sorted(configs.rglob("*.json")):
        name = re.fullmatch(r"(?:gfx\d+-)?GEMM-(\w+)-N=(\d+)-K=(\d+)", path.stem)
        if name and name[1] in DTYPES and arch in str(path.relative_to(configs)):
            rows += [f"{m},{name[2]},{name[3]},{DTYPES[name[1]]}\n" for m in TOKENS]
    return rows


def compare(shipped: dict[str, Any], other: dict[str, Any]) -> tuple[bool, ...]:
    """A tile is its M and N."""
    sides = zip(shipped["tile"].split("x")[:2], other["tile"].split("x"), strict=False)
    worst = max(max(int(a) / int(b), int(b) / int(a)) for a, b in sides)
    same_split = shipped["k_slices"] == other["k_slices"]
    return worst == 1, worst <= 2, same_split, worst == 1 and same_split


if __name__ == "__main__":
    main()
