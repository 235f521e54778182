"""What can go wrong around a tuning run. Each fault gets a clear error, and what was measured stays."""

import contextlib
import json
import os
import random
import subprocess

from harness import BIN, ENVIRONMENT, GEMMSMITH, QUICK, ProgramTest


class Faults(ProgramTest):
    def measured(self) -> dict[int, float]:
        problems = self.report("analyze", "out")["problems"]
        return {p["m"]: p["tuned_us"] for p in problems if p["status"] == "ok"}

    def assert_resumes(self, command: tuple[str, ...], problems: int) -> None:
        before = self.measured()
        self.gemmsmith(*command)
        after = self.measured()
        self.assertEqual(len(after), problems)
        self.assertLessEqual(before.items(), after.items())
        self.assertEqual(len(self.table("out/table.json")), problems)

    def test_kill_at_random_moments(self) -> None:
        command = ("tune", self.write_shapes(60), "-o", "out", *QUICK[:-1], "2000")
        moments = random.Random(0)
        kept = {}
        for _ in range(12):
            with contextlib.suppress(subprocess.TimeoutExpired):
                subprocess.run(
                    (GEMMSMITH, *command),
                    cwd=self.folder,
                    env=ENVIRONMENT,
                    capture_output=True,
                    timeout=moments.uniform(0, 0.3),
                    check=False,
                )
            if (self.folder / "out" / "jobs.jsonl").exists():
                self.assertLessEqual(kept.items(), self.measured().items())
                kept = self.measured()
        self.gemmsmith(*command)
        self.assertLessEqual(kept.items(), self.measured().items())
        self.assertEqual(len(self.table("out/table.json")), 60)

    def test_a_journal_torn_anywhere(self) -> None:
        command = ("tune", self.write_shapes(4), "-o", "out", *QUICK)
        self.gemmsmith(*command)
        journal = self.folder / "out" / "journal.jsonl"
        whole = journal.read_bytes()
        for length in (0, 9, *random.Random(0).sample(range(len(whole)), 6)):
            with self.subTest(length):
                journal.write_bytes(whole[:length])
                self.assertEqual(len(self.measured()), max(0, whole[:length].count(b"\n") - 1))
                self.assert_resumes(command, 4)

    def test_a_disk_that_fills_up(self) -> None:
        """A limit on the size of files makes writes fail part of the way, as a full disk does."""
        command = ("tune", self.write_shapes(12), "-o", "out", *QUICK)
        message = self.execute("prlimit", "--fsize=3000", GEMMSMITH, *command, status=1).stderr
        self.assertRegex(message, "journal.jsonl: cannot be written: File too large")
        self.assertTrue(0 < len(self.measured()) < 12)
        self.assert_resumes(command, 12)

        files = {path: path.read_bytes() for path in (self.folder / "out").iterdir()}
        message = self.execute("prlimit", "--fsize=1500", GEMMSMITH, *command, status=1).stderr
        self.assertIn("cannot be written", message)
        self.assertEqual({path: path.read_bytes() for path in (self.folder / "out").iterdir()}, files)
        self.assertIn("No space left", self.gemmsmith("merge", "out", "-o", "/dev/full", status=1).stderr)

    def test_a_folder_that_cannot_be_written(self) -> None:
        as_user = ("setpriv", "--bounding-set=-dac_override", "--inh-caps=-all") if os.geteuid() == 0 else ()
        shapes = self.write_shapes(1)
        (self.folder / "locked").mkdir(mode=0o555)
        for output, status in (("locked", 1), ("locked/out", 2)):
            done = self.execute(*as_user, GEMMSMITH, "tune", shapes, "-o", output, *QUICK, status=status)
            self.assertRegex(done.stderr, f"gemmsmith: {output}.*Permission denied\n$")

    def test_files_of_a_newer_version_are_refused_and_left_alone(self) -> None:
        command = ("tune", self.write_shapes(1), "-o", "out", *QUICK)
        self.gemmsmith(*command)
        table = json.loads((self.folder / "out" / "table.json").read_text())
        (self.folder / "newer.json").write_text(json.dumps(table | {"version": 99}))
        for arguments in (
            ("run", "--table", "newer.json", "--", "true"),
            ("merge", "newer.json", "-o", "merged.json"),
            ("explain", "--table", "newer.json", "shapes.csv"),
        ):
            self.assertRegex(self.gemmsmith(*arguments, status=2).stderr, r"newer\.json.*version.* 99")
        failure = self.execute(BIN / "example-linear", status=1, GEMMSMITH_TABLE="newer.json")
        self.assertRegex(failure.stderr, r"newer\.json.*version.* 99")

        journal = self.folder / "out" / "journal.jsonl"
        header, rest = journal.read_text().split("\n", 1)
        newer = json.dumps(json.loads(header) | {"version": 99}) + "\n" + rest + "a line of a new kind"
        journal.write_text(newer)
        self.assertRegex(self.gemmsmith(*command, status=2).stderr, r"journal\.jsonl:1: the version is 99")
        self.assertEqual(journal.read_text(), newer)

    def test_a_problem_too_large_for_memory_costs_only_itself(self) -> None:
        (self.folder / "shapes.csv").write_text("M,N,K\n1,96,64\n2,4000000,4000000\n3,96,64\n")
        problems = self.report("tune", "shapes.csv", "-o", "out", *QUICK, status=1)["problems"]
        self.assertEqual([p["status"] for p in problems], ["ok", "failed", "ok"])
        self.assertRegex(problems[1]["reason"], "need .* GB, but .* GB are free")
        message = self.gemmsmith(
            "bench", "--device", "cpu", "-m", "2", "-n", "4000000", "-k", "4000000", status=1
        )
        self.assertRegex(message.stdout, "out of memory|GB are free")

    def test_a_device_that_runs_out_of_memory(self) -> None:
        (self.folder / "shapes.csv").write_text("M,N,K\n1,96,64\n2,32768,16384\n")
        command = ("tune", "shapes.csv", "-o", "out", *QUICK, "--json")
        done = self.execute("prlimit", f"--as={800 << 20}", GEMMSMITH, *command, status=1)
        problems = json.loads(done.stdout)["problems"]
        self.assertEqual([p["status"] for p in problems], ["ok", "failed"])
        self.assertRegex(problems[1]["reason"], "out of memory|GB are free")
