#!/usr/bin/env python3
"""Reads every causal language model of the installed transformers from its default config.

It prints a line for each, with what was not counted or why it was refused, and then the totals.
"""

import argparse
import json
import subprocess
import tempfile
import warnings
from collections import Counter
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES

from gemmsmith import Error
from gemmsmith.describe import describe


def outcome_of(family: str, program: Path, folder: Path) -> tuple[str, str]:
    try:
        config = transformers.CONFIG_MAPPING[family]()
        config.to_json_file(folder / "config.json")
    except Exception as error:
        return "does not build", str(error)
    try:
        description = describe(folder)
    except Error as refusal:
        try:
            with torch.device("meta"):
                transformers.AutoModelForCausalLM.from_config(config)
        except Exception:
            return "does not build", str(refusal)
        return "refused", str(refusal)
    command = [str(program), "shapes", "-", "--tokens", "8", "--json"]
    done = subprocess.run(command, input=json.dumps(description), capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return "refused", done.stderr
    problems = len(json.loads(done.stdout)["problems"])
    remarks = done.stderr.replace("gemmsmith: standard input: ", "")
    return "shapes, with notes" if remarks else "shapes", f"{problems} problems. {remarks}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="values of model_type (default: all)")
    parser.add_argument("--program", type=Path, default=Path("build/bin/gemmsmith"))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity_error()
    totals: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for family in options.families or MODEL_FOR_CAUSAL_LM_MAPPING_NAMES:
            outcome, remark = outcome_of(family, options.program, Path(folder))
            totals[outcome] += 1
            print(f"{family}: {outcome}: {' '.join(remark.split())[:400]}", flush=True)
    print(f"transformers {transformers.__version__}:", "; ".join(f"{n} {each}" for each, n in totals.items()))


if __name__ == "__main__":
    main()
