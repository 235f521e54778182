"""Tensor and expert parallelism in vLLM."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

from checkpoints import limit_of


def test_two_ranks_share_the_layers_and_the_experts(tmp_path: Path) -> None:
    command = [sys.executable, Path(__file__).with_name("rank.py"), tmp_path]
    with contextlib.ExitStack() as stack:
        ranks = [
            subprocess.Popen([*command, rank], env=os.environ | {"OMP_NUM_THREADS": "1"}) for rank in "01"
        ]
        for each in ranks:
            stack.callback(each.kill)
        assert [each.wait(600) for each in ranks] == [0, 0]
    for rank in "01":
        results = json.loads((tmp_path / f"{rank}.json").read_text())
        assert [sizes for _, sizes in results.values()] == [[4, 256, 128], [2, 256, 256]]
        assert all(found < limit_of(name) for name, (found, _) in results.items())
