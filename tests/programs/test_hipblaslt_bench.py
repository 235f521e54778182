"""gemmsmith-bench, read as the scripts written for hipblaslt-bench read it."""

import subprocess

from harness import BIN, GEMMSMITH, ProgramTest

BENCH = BIN / "gemmsmith-bench"
SMALL = "-m 96 -n 8 -k 64 -r bf16_r --transA T -i 2 -j 1"
LOGGED = (
    "--api_method c -m 96 -n 5 -k 64 --lda 64 --ldb 64 --ldc 96 --ldd 96 --stride_a 0 --stride_b 0 "
    "--stride_c 0 --stride_d 0 --alpha 1.000000 --beta 0.000000 --transA T --transB N --batch_count 1 "
    "--scaleA 1 --scaleB 1 --scaleC --scaleD --a_type f8_r --b_type f8_r --c_type bf16_r --d_type bf16_r "
    "--scale_type f32_r --bias_type f32_r --compute_type f32_r --algo_method index --solution_index 441281 "
    "--activation_type none --any_stride --rotating 0 --cold_iters 0 --iters 0"
)


def blocks(output: str) -> list[dict[str, str]]:
    lines = output.splitlines()
    return [
        dict(zip(line.split(":")[1].split(","), lines[at + 1].strip().split(","), strict=True))
        for at, line in enumerate(lines)
        if line.startswith("[")
    ]


def tails(output: str, label: str) -> list[str]:
    return [line.split(":")[1].strip() for line in output.splitlines() if f"--Solution {label}" in line]


class HipblasltBench(ProgramTest):
    def bench(self, flags: str, status: int = 0, **variables: str) -> subprocess.CompletedProcess[str]:
        return self.execute(BENCH, "--device", "cpu", *flags.split(), status=status, **variables)

    def test_defaults_end_with_a_header_and_its_values(self) -> None:
        done = self.bench("")
        self.assertEqual(done.stderr, "")
        header, values = done.stdout.splitlines()[-2:]
        self.assertRegex(header, r"^\[0\]:transA,transB,grouped_gemm,.*,hipblaslt-Gflops,hipblaslt-GB/s,us$")
        self.assertRegex(
            values, "^    N,N,0,1,128,128,128,1,128,16384,0,128,16384,128,16384,128,16384,f16_r,"
        )

    def test_rates_follow_from_the_time(self) -> None:
        (row,) = blocks(self.bench(f"{SMALL} --lda 1 --ldb 80 --beta 2 --activation_type gelu").stdout)
        self.assertEqual((row["lda"], row["ldb"], row["stride_b"]), ("64", "80", "640"))
        us = float(row["us"])
        self.assertAlmostEqual(float(row["hipblaslt-Gflops"]) * us * 1e3 / (96 * 8 * (128 + 9)), 1, 4)
        stored = 2 * (64 * 96 + 80 * 8 + 96 * 8) + 4 * 96 * 8
        self.assertAlmostEqual(float(row["hipblaslt-GB/s"]) * us * 2**30 / 1e6 / stored, 1, 4)

    def test_problems_of_every_kind_verify(self) -> None:
        for flags in (
            "--transA N --transB T --batch_count 3 --beta 0.5 --alpha -2 --c_equal_d --rotating 1",
            "--batch_count 2 --stride_a 0 --any_stride --bias_vector --activation_type swish",
            "--activation_type clamp --activation_arg1 -1 --activation_arg2 2 --swizzleA --rotating 1",
            "--a_type f32_r --b_type f16_r --c_type f32_r --d_type f32_r",
            "-r i32_r --a_type i8_r --b_type i8_r --compute_type i32_r",
            "--a_type f8_fnuz_r --b_type bf8_fnuz_r --scaleA v --scaleB 2",
            "--a_type f4_r --b_type f4_r --scaleA 3 --scaleB 3",
        ):
            with self.subTest(flags):
                (row,) = blocks(self.bench(f"{SMALL} {flags} -v").stdout)
                self.assertEqual(list(row)[-5:], ["CPU-Gflops", "CPU-us", "norm_error", "atol", "rtol"])
                self.assertLess(float(row["norm_error"]), 2**-8)
                self.assertLessEqual(float(row["atol"]), 0.1)

    def test_a_logged_line_replays_without_its_foreign_index(self) -> None:
        done = self.bench(LOGGED)
        self.assertGreater(float(blocks(done.stdout)[0]["us"]), 0)
        self.assertIn("441281 is hipBLASLt's", done.stderr)

    def test_an_index_names_one_solution(self) -> None:
        output = self.bench(f"{SMALL} --requested_solution 3 --print_kernel_info").stdout
        *timed, winner = (float(row["us"]) for row in blocks(output))
        self.assertEqual((len(timed), winner), (3, min(timed)))
        self.assertEqual(output.splitlines()[-6], "Winner: ")
        index, name = tails(output, "index")[1], tails(output, "name")[1]
        self.assertTrue(0 < int(index) < 2**31)
        again = self.bench(f"{SMALL} --algo_method index --solution_index {index} --print_kernel_info")
        self.assertEqual(tails(again.stdout, "name"), [name])
        missing = self.bench(f"{SMALL} --algo_method index --solution_index 7", status=1)
        self.assertIn("NO solution found!", missing.stderr)

    def test_quicktune_finds_the_latency_and_the_index_by_position(self) -> None:
        flags = f"{SMALL} --algo_method heuristic --rotating 512 --flush --print_kernel_info"
        for more, variables, place in (
            ("--requested_solution 1", {}, -1),
            ("--requested_solution 1", {"HIPBLASLT_TUNING_FILE": "t.txt"}, -2),
            ("--requested_solution 4 --skip_slow_solution_ratio 0.8", {"HIPBLASLT_TUNING_FILE": "t.txt"}, -2),
        ):
            output = self.bench(f"{flags} {more}", **variables).stdout
            lines = output.split("\n")
            self.assertEqual(lines[-5].split(",")[place], blocks(output)[-1]["us"])
            self.assertRegex(lines[-4], r"^    --Solution index: \d+$")

    def test_the_tuning_file_is_a_table(self) -> None:
        flags = f"{SMALL} --requested_solution 2 --rotating 1 --print_kernel_info"
        self.bench(f"-n 3 {flags}", HIPBLASLT_TUNING_FILE="t.txt")
        lines = self.bench(flags, HIPBLASLT_TUNING_FILE="t.txt").stdout.split("\n")
        self.assertEqual(lines[-5].split(",")[-1], lines[-4].split(":")[-1].strip())
        text = (self.folder / "t.txt").read_text()
        self.assertEqual((text.splitlines()[0], text.count("\n")), ("Git Version: gemmsmith-tuning-1", 5))

        problem = ("-m", "8", "-n", "96", "-k", "64", "--dtype", "bf16", "--device", "cpu", "--json")
        explained = self.execute(GEMMSMITH, "explain", *problem, GEMMSMITH_TABLE="t.txt").stdout
        self.assertIn(f'"solution": "{lines[-3].split()[-1]}"', explained)
        self.assertIn('"source": "table"', explained)

    def test_a_tuning_file_of_hipblaslt_is_left_alone(self) -> None:
        (self.folder / "t.txt").write_text("Git Version: fa9cdd18\n")
        self.assertIn("not the same", self.bench(SMALL, status=1, HIPBLASLT_TUNING_FILE="t.txt").stderr)
        self.assertEqual((self.folder / "t.txt").read_text(), "Git Version: fa9cdd18\n")
        self.assertIn("only that library", self.gemmsmith("merge", "t.txt", "-o", "t.json", status=2).stderr)

    def test_yaml(self) -> None:
        (self.folder / "p.yaml").write_text(
            "- { function: matmul, M: 32, N: 4, K: 16, : , : , compute_type: c_f32_r, call_count: 7 }\n"
            "- { M: 8, N: 8, K: 8, gradient: true }\n"
            "- M: 48  # one key a line\n  N: 2\n  norm_check: 1\n"
        )
        done = self.bench("--yaml p.yaml", status=1)
        self.assertEqual(
            [(row["m"], "atol" in row) for row in blocks(done.stdout)], [("32", False), ("48", True)]
        )
        self.assertIn("p.yaml:2: --gradient is not supported", done.stderr)

    def test_yaml_with_merge_keys(self) -> None:
        (self.folder / "p.yaml").write_text("- &first {M: 32, N: 4, K: 16}\n- <<: *first\n  M: 48\n")
        rows = blocks(self.bench("--yaml p.yaml").stdout)
        self.assertEqual([(row["m"], row["k"]) for row in rows], [("32", "16"), ("48", "16")])
        (self.folder / "p.yaml").write_text("- M: 32\n  N: [1, 2]\n")
        self.assertIn("p.yaml:2: N must be a single value", self.bench("--yaml p.yaml", status=1).stderr)

    def test_refusals_name_the_option(self) -> None:
        for flags, status, message in (
            ("--nonsense", 255, "Option --nonsense is not defined."),
            ("--flush 1", 255, "Option 1 is not defined."),
            ("-m", 255, "Missing required value for -m"),
            ("-m -4", 255, "Invalid value for --sizem"),
            ("--compute_type c_i32_r", 255, "Invalid value for --compute_type"),
            ("--algo_method best", 1, "algo method"),
            ("--splitk 2", 1, "--splitk"),
            ("--swizzleA", 1, "--swizzleA needs --transA T"),
            ("--grouped_gemm", 1, "--grouped_gemm is not supported"),
            ("--a_type f6_r", 1, "--a_type 'f6_r' is not supported"),
            ("-m 9000000 -n 9000000", 1, "the operands need"),
        ):
            with self.subTest(flags):
                self.assertIn(message, self.bench(flags, status=status).stderr)

    def test_the_link_lies_off_the_path(self) -> None:
        self.assertEqual((BIN.parent / "libexec/gemmsmith/hipblaslt/hipblaslt-bench").resolve(), BENCH)
        self.assertFalse((BIN / "hipblaslt-bench").exists())
