"""Sharding under a real Slurm. slurm.sh starts the cluster; no other cluster is ever used."""

import os
import shlex
import unittest
from pathlib import Path

from harness import GEMMSMITH, QUICK, ProgramTest

CONFIGURATION = os.environ.get("GEMMSMITH_TEST_SLURM_CONF", "")


@unittest.skipUnless(CONFIGURATION, "tests/programs/slurm.sh runs these")
class Slurm(ProgramTest):
    def slurm(self, *command: str | Path) -> None:
        self.execute(*command, SLURM_CONF=CONFIGURATION)

    def tune(self) -> str:
        """A shell command that still needs its -o."""
        return shlex.join((str(GEMMSMITH), "tune", self.write_shapes(9), *QUICK))

    def journals(self) -> dict[str, int]:
        paths = (self.folder / "out").glob("journal*")
        return {path.name: path.read_text().count('"problem"') for path in paths}

    def test_tasks_of_srun_share_a_folder(self) -> None:
        self.slurm("srun", "--nodes=2", "--ntasks=2", *shlex.split(self.tune()), "-o", "out")
        self.assertEqual(self.journals(), {"journal-0-of-2.jsonl": 4, "journal-1-of-2.jsonl": 5})
        self.assertEqual([row["m"] for row in self.table("out/table.json")], list(range(1, 10)))
        self.assertEqual(self.report("analyze", "out")["measured"], 9)

    def test_tables_of_a_job_array_are_merged(self) -> None:
        self.slurm("sbatch", "--wait", "--array=1-3", "--wrap", self.tune() + " -o part$SLURM_ARRAY_TASK_ID")
        partial = self.gemmsmith("merge", "part1", "part3", "-o", "partial.json")
        self.assertRegex(partial.stderr, "missing shards .*: 1/3\n")
        whole = self.report("merge", "partial.json", "part2", "-o", "whole.json")
        self.assertEqual(whole, {"rows": 9, "conflicts": 0, "missing_shards": []})

    def test_a_batch_script_without_srun_tunes_everything(self) -> None:
        self.slurm("sbatch", "--wait", "--nodes=2", "--ntasks=2", "--wrap", self.tune() + " -o out")
        self.assertEqual(self.journals(), {"journal.jsonl": 9})
