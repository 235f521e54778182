"""From a log to an applied table, with interruptions and bad input on the way."""

import csv
import signal
import subprocess

from harness import BIN, ENVIRONMENT, GEMMSMITH, QUICK, SOURCE, ProgramTest


class Tuning(ProgramTest):
    def test_a_programs_log_is_tuned_and_the_table_applied(self) -> None:
        program = BIN / "example-linear"
        self.execute(program, GEMMSMITH_LOG="before.log", GEMMSMITH_TABLE="none")
        log = (self.folder / "before.log").read_text()
        self.execute(GEMMSMITH, "tune", "before.log", "-o", "out", GEMMSMITH_LOG="before.log")
        self.assertEqual((self.folder / "before.log").read_text(), log)
        self.execute(program, GEMMSMITH_LOG="after.log", GEMMSMITH_TABLE="out/table.json")

        before = self.report("verify", "--table", "out/table.json", "before.log", status=1)
        self.assertIn("not loaded", before["problems"][0]["reason"])
        after = self.report("verify", "--table", "out", "after.log")
        self.assertEqual((after["calls"], after["applied"]), (1, 1))
        self.assertEqual(after["problems"][0]["solution"], self.table("out/table.json")[0]["solution"])

    def test_analysis_csv_and_table_agree(self) -> None:
        self.gemmsmith("tune", self.write_shapes(3), "-o", "out", "--swizzle", "--constant-weights", *QUICK)
        analysis = self.report("analyze", "out")
        problems = analysis["problems"]
        before, after = (sum(p["count"] * p[time] for p in problems) for time in ("baseline_us", "tuned_us"))
        self.assertAlmostEqual(analysis["speedup"], before / after)
        self.assertEqual([(p["m"], p["status"]) for p in problems], [(1, "ok"), (2, "ok"), (3, "ok")])
        self.assertTrue(all(0 < p["tuned_us"] <= p["baseline_us"] and p["swizzled_us"] for p in problems))

        rows = self.table("out/table.json")
        with (self.folder / "out" / "result.csv").open() as file:
            sheet = list(csv.DictReader(file))
        for column, is_packed in (("solution", False), ("swizzled_solution", True)):
            in_table = [row["solution"] for row in rows if ("packed" in row["key"]) == is_packed]
            self.assertEqual([row[column] for row in sheet], in_table)
        again = self.report("shapes", "out/result.csv")["problems"]
        self.assertEqual([p["problem"] for p in again], [p["problem"] for p in problems])

    def test_buckets_answer_for_tokens_that_were_never_tuned(self) -> None:
        self.gemmsmith("tune", self.write_shapes(1), "-o", "out", "--buckets", "--max-tokens", "32", *QUICK)
        ranges = [(row["m_min"], row["m_max"]) for row in self.table("out/table.json")]
        self.assertEqual(ranges, [(1, 1), (2, 2), (3, 4), (5, 8), (9, 16), (17, 48)])

    def test_the_same_command_resumes(self) -> None:
        for ending in (signal.SIGINT, signal.SIGKILL):
            with self.subTest(ending.name):
                # Long rounds leave time for the signal to arrive.
                command = ("tune", self.write_shapes(24), "-o", ending.name, *QUICK[:-1], "4000")
                with subprocess.Popen(
                    (GEMMSMITH, *command),
                    cwd=self.folder,
                    env=ENVIRONMENT,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    text=True,
                ) as first:
                    assert first.stderr
                    next(line for line in first.stderr if "[2/24" in line)
                    first.send_signal(signal.SIGSTOP)
                    refusal = self.execute(GEMMSMITH, *command, status=2).stderr
                    first.send_signal(ending)
                    first.send_signal(signal.SIGCONT)
                    first.stderr.read()  # Ends only when the worker has gone too.
                self.assertIn("already running", refusal)
                done = [p for p in self.report("analyze", ending.name)["problems"] if p["status"] == "ok"]
                self.assertTrue(2 <= len(done) < 24)

                self.assertIn(f"with {len(done)} already done", self.gemmsmith(*command).stderr)
                resumed = self.report("analyze", ending.name)["problems"]
                self.assertEqual([p["status"] for p in resumed], ["ok"] * 24)
                self.assertEqual([p["tuned_us"] for p in resumed[: len(done)]], [p["tuned_us"] for p in done])

    def test_merge_names_missing_shards_and_spares_its_inputs(self) -> None:
        shapes = self.write_shapes(6)
        for index in (0, 2):
            self.gemmsmith("tune", shapes, "-o", f"part{index}", "--shard", f"{index}/3", *QUICK)
        merged = self.gemmsmith("merge", "part0/table.json", "part2", "-o", "merged.json")
        self.assertRegex(merged.stderr, "missing shards .*: 1/3\n")
        self.assertEqual(len(self.table("merged.json")), 4)
        refused = self.gemmsmith("merge", "part0", "merged.json", "-o", "merged.json", status=2)
        self.assertIn("is an input", refused.stderr)

    def test_bad_files_get_their_cause_and_leave_no_output(self) -> None:
        log = (SOURCE / "examples" / "demo.log").read_bytes()
        files = {
            "no such file": None,
            "is empty": b"",
            "truncated": log[:-100],
            "known format": b"Dear diary,\n",
            "binary data": b"\x7fELF\2\1\1\0\0",
        }
        for index, (cause, contents) in enumerate(files.items()):
            with self.subTest(cause):
                if contents is not None:
                    (self.folder / f"file{index}").write_bytes(contents)
                message = self.gemmsmith("tune", f"file{index}", "-o", "out", status=2).stderr
                self.assertRegex(message, f"file{index}.*{cause}")
                self.assertFalse((self.folder / "out").exists())
        self.assertIn("holds no tuning run", self.gemmsmith("analyze", ".", status=2).stderr)

    def test_bad_flags_are_named(self) -> None:
        shapes = self.write_shapes(1)
        for flags in (
            ("--budget", "0"),
            ("--top", "2", "--exhaustive"),
            ("--device", "cpu,cpu"),
            ("--tp", "2"),
        ):
            with self.subTest(flags):
                self.assertIn(flags[0], self.gemmsmith("tune", shapes, "-o", "out", *flags, status=2).stderr)
                self.assertFalse((self.folder / "out").exists())
