"""tune --device hipblaslt and QuickTune's steps, against gemmsmith-bench and against scripted benches."""

import csv
import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path
from typing import Any

from harness import BIN, ENVIRONMENT, GEMMSMITH, QUICK, ProgramTest

SCRIPTED = Path(__file__).with_name("scripted_bench.py").resolve()
CORPUS = Path(os.environ.get("GEMMSMITH_CORPUS", "")).resolve() / "hipblaslt"
RESULT_HEADER = (
    b"m,n,k,lda,ldb,ldc,ldd,a_type,b_type,c_type,d_type,count,baseline_latency(us),baseline_solution_idx,"
    b"tuned_latency(us),tuned_solution_idx,baseline/tuned,status\r\n"
)


def line(n: int, more: str = "", index: int = 11, trans: str = "T", inputs: str = "bf16_r") -> str:
    return (
        f"hipblaslt-bench --api_method c -m 96 -n {n} -k 32 --alpha 1.0 --beta 0.0 --transA {trans} "
        f"--transB N --batch_count 1 --scaleA 0 --scaleB 0 --a_type {inputs} --b_type {inputs} "
        f"--c_type bf16_r --d_type bf16_r --compute_type f32_r --algo_method index --solution_index {index} "
        f"--activation_type none {more}\n"
    )


class RocmTest(ProgramTest):
    def write(self, name: str, *lines: str) -> str:
        (self.folder / name).write_text("".join(lines))
        return name

    def read(self, name: str) -> str:
        return (self.folder / name).read_text()

    def rows(self, name: str) -> list[dict[str, str]]:
        return list(csv.DictReader(self.read(name).splitlines()))

    def program(self, name: str, script: str) -> Path:
        path = self.folder / self.write(name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def tune(self, script: str, *flags: str, status: int = 0, **variables: str) -> dict[str, Any]:
        command = ("tune", "in.log", "-o", "out", "--bench", SCRIPTED, "--rounds", "1", "--json", *flags)
        done = self.execute(GEMMSMITH, *command, status=status, SCRIPT=script, **variables)
        self.messages = done.stderr
        return json.loads(done.stdout)

    def winners(self, name: str = "out/tuning.txt") -> list[dict[str, str]]:
        lines = [each.strip().split(",") for each in self.read(name).splitlines()[1:]]
        return [dict(zip(*pair, strict=True)) for pair in zip(lines[::2], lines[1::2], strict=True)]


class Driver(RocmTest):
    def test_the_winner_is_measured_again_and_checked(self) -> None:
        self.write("in.log", line(8))
        for script, winner, us in (
            ("", "12", 80),
            ("extra-columns", "12", 80),
            ("wrong-12", "14", 85),
            ("default-wins", "11", 60),
            ("crash-8-at-14", "12", 80),
        ):
            with self.subTest(script):
                (self.folder / "out" / "journal.jsonl").unlink(missing_ok=True)
                (problem,) = self.tune(script)["problems"]
                self.assertEqual((problem["solution"], problem["tuned_us"]), (f"hipblaslt.{winner}", us))
                self.assertEqual(
                    [(row["solution_index"], row["us"]) for row in self.winners()], [(winner, str(us))]
                )
        self.assertTrue(self.read("out/tuning.txt").startswith("Git Version: abc123\n    transA,"))
        self.assertIn("HIPBLASLT_TUNING_OVERRIDE_FILE=", self.read("out/report.html"))

    def test_0_is_an_index(self) -> None:
        self.write("in.log", line(8))
        self.assertEqual(self.tune("default-is-0 default-wins")["problems"][0]["solution"], "hipblaslt.0")
        self.write("later.log", line(8, index=0), line(8, index=5))
        report = self.report("verify", "--table", "out/tuning.txt", "later.log", status=1)
        self.assertEqual((report["applied"], report["missed"]), (1, 1))
        self.assertIn("from 1 up", report["problems"][1]["reason"])

    def test_the_tuning_file_keeps_the_winners_of_other_workloads_and_libraries(self) -> None:
        for log in (self.write("in.log", line(8)), self.write("other.log", line(9))):
            self.gemmsmith("tune", log, "-o", "out", "--bench", SCRIPTED, "--rounds", "1")
        self.assertEqual([row["n"] for row in self.winners()], ["8", "9"])
        refusal = self.gemmsmith("tune", "--input_file", "in.log", "-o", "out", *QUICK, status=2)
        self.assertIn("tuning.txt holds winners for 'abc123'", refusal.stderr)

    def test_failures_cost_only_their_problem_and_are_resumed(self) -> None:
        self.write("in.log", *(line(n) for n in (1, 2, 3, 4)))
        report = self.tune("none-1 hang-2 crash-3-at-11", "--timeout", "2", status=1)
        for problem, cause in zip(report["problems"], ("no solution", "hung", "crashed", "^$"), strict=True):
            self.assertRegex(problem["reason"], cause)
        self.assertEqual(
            [
                (row["tuned_solution_idx"], row["baseline/tuned"], row["status"])
                for row in self.rows("out/tuning_result.csv")
            ],
            [
                ("NO_SOLUTION", "N/A", "BOTH_FAILED"),
                ("PARSE_ERROR", "N/A", "BOTH_FAILED"),
                ("PARSE_ERROR", "N/A", "TUNING_FAILED"),
                ("12", "125.0%", "SUCCESS"),
            ],
        )
        self.write("calls.log")
        self.assertEqual(self.tune("")["measured"], 4)
        self.assertNotIn(" -n 4 ", self.read("calls.log"))
        self.assertEqual(len(self.winners()), 4)

    def test_neither_a_shell_nor_the_environment_reaches_the_bench(self) -> None:
        self.write("in.log", "      7 ./" + line(8, "; touch ran"), line(9))
        variables = {
            f"HIPBLASLT_{name}": "in.log" for name in ("LOG_FILE", "TUNING_FILE", "TUNING_OVERRIDE_FILE")
        }
        report = self.tune("", "--device", "hipblaslt:0,1", HIP_VISIBLE_DEVICES="5,3", **variables)
        self.assertEqual([problem["count"] for problem in report["problems"]], [7, 1])
        self.assertEqual({call.split()[0] for call in self.read("calls.log").splitlines()}, {"3", "5"})
        self.assertNotRegex(
            self.read("calls.log") + self.read("out/tuning_reproduce_commands.log"), "HIPBLASLT|touch"
        )

    def test_rocm_6_4_gets_37_values_a_row(self) -> None:
        self.write("in.log", line(8))
        self.tune("6.4 extra-columns")
        (row,) = (each.strip().split(",") for each in self.read("out/tuning.txt").splitlines()[1:])
        self.assertEqual(len(row), 37)
        self.assertEqual([row[at] for at in (0, 4, 5, 6, 17, 21, 34)], "T 96 8 32 bf16_r f32_r 12".split())
        self.assertEqual(
            self.report("verify", "--table", "out", self.write("later.log", line(8, index=12)))["applied"], 1
        )

    def test_the_heavier_of_colliding_problems_comes_last(self) -> None:
        self.write("in.log", line(8, "--bias_vector") * 3, line(8))
        self.tune("")
        self.assertIn("collides", self.messages)
        self.assertEqual([row["bias_vector"] for row in self.winners()], ["0", "1"])

    def test_verify_reads_a_later_log(self) -> None:
        self.write("in.log", line(8, inputs="f8_r"), line(9))
        self.tune("")
        self.assertEqual(self.winners()[0]["a_type"], "f8_fnuz_r")
        self.write("later.log", line(8, index=12, inputs="f8_r") * 4, line(9) * 2, line(10))
        for table in ("out/tuning.txt", "out/table.json"):
            report = self.report("verify", "--table", table, "later.log", status=1)
            self.assertEqual((report["applied"], report["missed"], report["untuned"]), (4, 2, 1))

    def test_swizzled_winners_stay_apart(self) -> None:
        self.write("in.log", line(8), line(9, trans="N"))
        report = self.tune("", "--swizzleA")
        self.assertEqual([problem["swizzled_us"] for problem in report["problems"]], [40, 40])
        self.assertIn("needs a layout change from N,N to T,N", report["problems"][1]["note"])
        self.assertEqual(
            [row["tuned_latency(us)"] for row in self.rows("out/tuning_result.csv")], ["40.0", "80.0"]
        )
        self.assertEqual([row["solution_index"] for row in self.winners()], ["12", "12"])
        self.assertEqual(
            [row["solution_index"] for row in self.winners("out/tuning_swizzled.txt")], ["120", "12"]
        )

    def test_clocks_are_released_however_the_run_ends(self) -> None:
        self.write("in.log", line(8))
        self.program("rocm-smi", 'echo "$@" >> smi.log')
        variables = ENVIRONMENT | {"PATH": f"{self.folder}:{os.environ['PATH']}", "SCRIPT": "hang-8"}
        command = (
            GEMMSMITH,
            "tune",
            "--input_file",
            "in.log",
            "--bench",
            SCRIPTED,
            "--gpu_id",
            "2",
            "--stablize_gpu",
        )
        for ending in (signal.SIGINT, signal.SIGKILL):
            self.write("calls.log")
            self.write("smi.log")
            with (
                self.subTest(ending),
                subprocess.Popen(
                    command, cwd=self.folder, env=variables, stderr=subprocess.PIPE, stdout=subprocess.PIPE
                ) as run,
            ):
                while " -n 8 " not in self.read("calls.log") and run.poll() is None:
                    time.sleep(0.01)
                run.send_signal(ending)
                run.communicate(timeout=60)
                self.assertEqual(self.read("smi.log"), "--setperfdeterminism 1900 -d 2\n-r -d 2\n")

    def test_a_missing_or_useless_bench(self) -> None:
        command = ("tune", self.write("in.log", line(8)), "-o", "out", "--device", "hipblaslt")
        self.assertIn("not on PATH", self.execute(GEMMSMITH, *command, status=2, PATH="").stderr)
        broken = self.program("broken", "echo no device >&2; exit 4")
        self.assertIn(
            "exit status 4: 'no device'", self.gemmsmith(*command, "--bench", broken, status=1).stderr
        )

    @unittest.skipUnless(os.environ.get("GEMMSMITH_CORPUS"), "GEMMSMITH_CORPUS is not set")
    def test_real_captures(self) -> None:
        self.write("in.log", line(8))
        for capture in sorted((CORPUS / "bench_stdout").glob("zy00*")):
            with self.subTest(capture.name):
                bench = self.program("replayed", f"cat '{capture}'")
                report = self.report("tune", "in.log", "-o", capture.stem, "--bench", bench, status=1)
                *_, values, index, _, _ = capture.read_text().splitlines()
                (problem,) = report["problems"]
                self.assertEqual(report["device"], "AMD Instinct MI350X")
                self.assertEqual(problem["baseline_us"], float(values.split(",")[-1]))
                self.assertEqual(problem["baseline_solution"], f"hipblaslt.{index.split()[-1]}")
                self.assertIn("printed no norm_error", problem["reason"])
        for file in sorted((CORPUS / "tuning_txt").iterdir()):
            with self.subTest(file.name):
                rows = self.winners(str(file))
                pairs = (", ".join(f"{name}: {value}" for name, value in row.items()) for row in rows)
                self.write("later.yaml", *(f"- {{ function: matmul, {each} }}\n" for each in pairs))
                self.assertEqual(self.report("verify", "--table", file, "later.yaml")["applied"], len(rows))


class QuickTune(RocmTest):
    def test_the_three_steps_on_our_bench_and_on_our_back_end(self) -> None:
        self.write("in.log", line(8), "other output\n", line(8, index=99), line(8, "--bias_vector"), line(3))
        self.gemmsmith("shapes", "--input_file", "in.log", "--output_path", "step1")
        self.assertEqual(
            self.read("step1/unique_in.log").split(), (line(8) + line(8, "--bias_vector") + line(3)).split()
        )

        link = BIN.parent / "libexec/gemmsmith/hipblaslt"
        flags = ("--input_file", "in.log", "--requested_solution", "2", "--cold_iters", "1", "--iters", "2")
        for out, more in (
            ("bench", ("--rounds", "1", "--gpu_id", "0")),
            ("own", ("--device", "cpu", "--rounds", "1")),
        ):
            with self.subTest(out):
                done = self.execute(GEMMSMITH, "tune", *flags, "--output_path", out, *more, PATH=str(link))
                self.assertEqual("driving" in done.stderr, out == "bench")
                self.assertTrue(
                    (self.folder / out / "tuning_result.csv").read_bytes().startswith(RESULT_HEADER)
                )
                results = self.rows(f"{out}/tuning_result.csv")
                self.assertEqual(
                    [(row["count"], row["status"]) for row in results],
                    [(count, "SUCCESS") for count in "211"],
                )
                self.assertEqual(
                    sorted(row["tuned_solution_idx"] for row in results),
                    sorted(row["solution_index"] for row in self.winners(f"{out}/tuning.txt")),
                )
                self.assertEqual(self.report("merge", f"{out}/tuning.txt", "-o", f"{out}.json")["rows"], 3)
                command = self.read(f"{out}/tuning_reproduce_commands.log").splitlines()[0]
                self.assertIn("Winner", self.execute("/bin/sh", "-c", command, PATH=str(BIN)).stdout)

    def test_the_analysis_keeps_problems_of_one_size_apart(self) -> None:
        self.write("in.log", line(8) * 2, line(8, "--bias_vector") * 3, line(8, inputs="f16_r"), line(9))
        row = "96,{},32,32,32,96,96,bf16_r,bf16_r,bf16_r,bf16_r,{}\r\n".format
        self.write(
            "result.csv",
            RESULT_HEADER.decode(),
            row(8, "2,10.0, 5,5.0, 6,200.0%,SUCCESS"),
            row(8, "3,20.0, 5,10.0, 7,200.0%,SUCCESS"),
            row(9, "1,4.0, 5,-1,NO_SOLUTION,N/A,TUNING_FAILED"),
        )
        command = ("analyze", "--input_log", "in.log", "--input_csv", "result.csv", "--output_csv")
        self.assertIn(
            "Gemm Speedup: 2.00x\nTotal baseline time: 80.000 us", self.gemmsmith(*command, "a.csv").stdout
        )
        self.assertEqual(
            self.read("a.csv").splitlines()[1:],
            [
                "96,8,32,3,20.0,5,10.0,7,200.0%,60.000,30.000,75.00,75.00",
                "96,8,32,2,10.0,5,5.0,6,200.0%,20.000,10.000,25.00,25.00",
                "96,8,32,1,no_match,no_match,no_match,no_match,no_match,0.000,0.000,0.00,0.00",
                "96,9,32,1,4.0,5,-1,NO_SOLUTION,N/A,0.000,0.000,0.00,0.00",
                "-,-,-,-,-,-,-,-,-,80.000,40.000,100.00,100.00",
            ],
        )
        self.assertIn("is an input", self.gemmsmith(*command, "result.csv", status=2).stderr)

    def test_our_own_tuning_file_is_read_again_whatever_its_types(self) -> None:
        self.write(
            "in.csv", "M,N,K,dtype,activation\n4,128,128,fp8_block,\n4,64,64,nvfp4,\n4,64,64,int8,swiglu\n"
        )
        for _ in range(2):
            self.gemmsmith("tune", "--input_file", "in.csv", "-o", "out", *QUICK)
        self.assertEqual(len(self.winners()), 3)

    def test_weights_that_no_blas_call_has_are_left_out_before_the_run(self) -> None:
        types = ("bf16", "int4_weight", "int8_weight", "nvfp4_weight", "w4a8")
        (self.folder / "types.csv").write_text(
            "M,N,K,dtype\n" + "".join(f"4,64,128,{each}\n" for each in types)
        )
        self.assertEqual(
            tuple(each["dtype"] for each in self.report("shapes", "types.csv")["problems"]), types
        )
        run = self.report("tune", "--input_file", "types.csv", "--output_path", "out", *QUICK)
        self.assertEqual((run["measured"], sum(each["calls"] for each in run["left_out"])), (2, 3))

    def test_a_folder_of_quicktune_itself_is_left_alone(self) -> None:
        self.write("tuning.txt", "Git Version: abc123\n")
        command = ("tune", "--input_file", self.write("in.log", line(8)), "--output_path", ".", *QUICK)
        self.assertIn("would be replaced", self.gemmsmith(*command, status=2).stderr)
