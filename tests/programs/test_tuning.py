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

    def test_merge_names_missing_shards_and_adds_to_its_output(self) -> None:
        shapes = self.write_shapes(6)
        for index in (0, 2):
            self.gemmsmith("tune", shapes, "-o", f"part{index}", "--shard", f"{index}/3", *QUICK)
        merged = self.gemmsmith("merge", "part0/table.json", "part2", "-o", "merged.json")
        self.assertRegex(merged.stderr, "missing shards .*: 1/3\n")
        self.assertEqual(len(self.table("merged.json")), 4)
        self.gemmsmith("tune", shapes, "-o", "part1", "--shard", "1/3", *QUICK)
        self.assertEqual(self.gemmsmith("merge", "part1", "-o", "merged.json").stderr, "")
        self.assertEqual(len(self.table("merged.json")), 6)

    def test_merged_rows_outlast_the_next_run(self) -> None:
        self.gemmsmith("tune", self.write_shapes(1), "-o", "out", *QUICK)
        self.gemmsmith("tune", "shapes.csv", "-o", "other", "--dtype", "fp8", *QUICK)
        self.gemmsmith("merge", "out", "other", "-o", "out/table.json")
        merged = self.table("out/table.json")
        self.assertEqual(len(merged), 2)
        self.gemmsmith("tune", "shapes.csv", "-o", "out", *QUICK)
        self.assertEqual(self.table("out/table.json"), merged)

    def test_other_threads_or_settings_are_measured_again(self) -> None:
        command = (GEMMSMITH, "tune", self.write_shapes(1), "-o", "out", *QUICK)
        self.execute(*command)
        self.assertIn("1 already done", self.execute(*command, CUDA_VISIBLE_DEVICES="3").stderr)
        for change in ({"OMP_NUM_THREADS": "2"}, {"OMP_WAIT_POLICY": "passive"}):
            self.assertIn("tuning 1 problems", self.execute(*command, **change).stderr)

    def test_a_budget_in_which_nothing_is_measured_is_a_failure(self) -> None:
        done = self.gemmsmith(
            "tune", self.write_shapes(1), "-o", "out", "--budget", "0.001", *QUICK, status=1
        )
        self.assertIn("nothing was measured", done.stderr)
        self.assertNotIn("your_program", done.stderr + (self.folder / "out" / "report.html").read_text())
        for index in (0, 1):
            self.gemmsmith("tune", "shapes.csv", "-o", f"part{index}", "--shard", f"{index}/2", *QUICK)

    def test_every_speedup_says_what_it_leaves_out(self) -> None:
        call = "hipblaslt-bench -m 96 -n 8 -k 32 -r bf16_r"
        (self.folder / "in.log").write_text(f"{call}\n" * 2 + f"{call} --grouped_gemm\n" * 5)
        reason = "files for hipBLASLt cannot hold it: a BLAS call has no groups of rows and no experts"
        remark = f"This covers 2 of 7 calls. Left out: 5 ({reason})."
        quicktune = ("analyze", "--input_log", "in.log", "--input_csv", "out/tuning_result.csv")
        for command in (
            ("tune", "--input_file", "in.log", "-o", "out", *QUICK),
            ("analyze", "out"),
            (*quicktune, "--output_csv", "analysis.csv"),
            ("bench", "out/result.csv", "--device", "cpu", "--brief", "--no-peers", "--top", "1"),
        ):
            with self.subTest(command):
                self.assertIn(remark, self.gemmsmith(*command).stdout)
                self.assertEqual([each["calls"] for each in self.report(*command)["left_out"]], [5])
        self.assertIn(remark, (self.folder / "out" / "report.html").read_text())
        self.assertIn(",5,left out,", (self.folder / "out" / "result.csv").read_text())
        self.assertIn(",5,left_out,", (self.folder / "analysis.csv").read_text())

    def test_bad_files_get_their_cause_and_leave_no_output(self) -> None:
        log = (SOURCE / "examples" / "demo.log").read_bytes()
        files = {
            "no such file": None,
            "is empty": b"",
            "truncated": log[:-100],
            "known format": b"Dear diary,\n",
            "not UTF-8 text": b"\x7fELF\2\1\1\0\0",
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
