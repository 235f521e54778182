"""Runs the built programs as a user does. GEMMSMITH_BIN names their folder."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("GEMMSMITH_BIN", SOURCE / "build" / "bin")).resolve()
GEMMSMITH = BIN / "gemmsmith"
# Tests judge no timings, so the shortest ones do.
QUICK = ("--device", "cpu", "--top", "2", "--rounds", "1", "--round-us", "10")
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if not name.startswith(("GEMMSMITH_", "SLURM_"))
} | {"OMP_NUM_THREADS": "1"}


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def execute(
        self, *command: str | Path, status: int = 0, **variables: str
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=ENVIRONMENT | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done

    def gemmsmith(self, *arguments: str | Path, status: int = 0) -> subprocess.CompletedProcess[str]:
        return self.execute(GEMMSMITH, *arguments, status=status)

    def report(self, *arguments: str | Path, status: int = 0) -> dict[str, Any]:
        return json.loads(self.gemmsmith(*arguments, "--json", status=status).stdout)

    def write_shapes(self, problems: int) -> str:
        rows = "".join(f"{m},96,64,{m}\n" for m in range(1, problems + 1))
        (self.folder / "shapes.csv").write_text("M,N,K,count\n" + rows)
        return "shapes.csv"

    def table(self, path: str) -> list[dict[str, Any]]:
        return json.loads((self.folder / path).read_text())["rows"]
