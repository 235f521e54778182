"""Groups of rows and layers of experts, from a workload to a table that applies."""

from harness import GEMMSMITH, QUICK, ProgramTest

FMOE = (
    "token,model_dim,inter_dim,expert,topk,act_type,dtype,q_dtype_a,q_dtype_w,q_type,use_g1u1,doweight_stage1\n"
    "5,128,64,16,2,ActivationType.Silu,torch.bfloat16,torch.int8,torch.int8,QuantType.per_Token,1,0\n"
)
GROUPED = "hipblaslt-bench --grouped_gemm -m 96 -n 8 -k 32 -m 96 -n 3 -k 32 --transA T -r bf16_r\n"
LAYER = ("-m", "5", "-n", "128", "-k", "128", "--experts", "16", "--top-k", "2", "--dtype", "int8")


class Experts(ProgramTest):
    def setUp(self) -> None:
        super().setUp()
        (self.folder / "untuned_fmoe.csv").write_text(FMOE)
        (self.folder / "grouped.log").write_text(GROUPED)

    def test_a_tuned_layer_serves_the_same_layer_from_flags(self) -> None:
        inputs = ("untuned_fmoe.csv", "grouped.log")
        shown = self.gemmsmith("tune", *inputs, "-o", "out", *QUICK).stdout
        self.assertRegex(shown, r"5 +128 +128 +top 2 of 16 +int8 .*\n11 +96 +32 +in 2 groups +bf16 ")
        self.assertEqual(sorted(row["m"] for row in self.table("out/table.json")), [5, 11])
        choice = self.report("explain", *LAYER, "--device", "cpu", "--table", "out/table.json")["problems"][0]
        self.assertEqual(choice["source"], "table")
        problems = [
            sorted(each["problem"] for each in self.report("shapes", *files)["problems"])
            for files in (inputs, ("out/result.csv",))
        ]
        self.assertEqual(problems[0], problems[1])

    def test_bench_checks_a_layer_on_either_routing(self) -> None:
        for routing in ("even", "skewed"):
            flags = (
                "-m",
                "8",
                "-n",
                "64",
                "-k",
                "64",
                "--experts",
                "128",
                "--top-k",
                "8",
                "--routing",
                routing,
            )
            result = self.report("bench", *flags, "--device", "cpu", "--top", "1", "--rounds", "1")[
                "problems"
            ][0]
            self.assertTrue(result["verified"])
            self.assertEqual(result["routing"], routing)

    def test_the_suite_has_four_models(self) -> None:
        problems = self.report("explain", "--suite", "experts", "--device", "h100", "-m", "1")["problems"]
        self.assertEqual([each["k"] for each in problems], [2048, 2880, 7168, 4096])
        self.assertIn("interleaved=1", problems[1]["details"])
        # Eight of Qwen's experts hold 75 MB, and all of them 1.2 GB.
        self.assertAlmostEqual(problems[0]["limit_us"], 25, delta=5)

    def test_flags_that_do_not_make_a_layer_are_refused(self) -> None:
        for flags, cause in (
            (("--experts", "4"), "both --experts and --top-k"),
            (("--experts", "4", "--top-k", "2", "--batch", "3"), "takes no --batch"),
            (("--batch", "3", "--grouping", "offsets", "--routing", "odd"), "even or skewed"),
        ):
            done = self.gemmsmith("bench", "-m", "4", "-n", "8", "-k", "8", *flags, status=2)
            self.assertIn(cause, done.stderr)

    def test_a_result_without_its_problem_is_no_dense_product(self) -> None:
        (self.folder / "cut.csv").write_text(
            "m,n,k,dtype,details\n5,128,128,bf16,batch=16 grouping=routed top=2\n"
        )
        self.assertIn("cut.csv:2: groups and experts", self.gemmsmith("shapes", "cut.csv", status=2).stderr)

    def test_verify_shows_the_form_of_a_call_that_misses(self) -> None:
        self.gemmsmith("tune", self.write_shapes(1), "-o", "out", *QUICK)
        groups = (
            "-m",
            "1",
            "-n",
            "96",
            "-k",
            "64",
            "--batch",
            "2",
            "--grouping",
            "offsets",
            "--device",
            "cpu",
        )
        self.execute(GEMMSMITH, "bench", *groups, "--top", "1", "--rounds", "1", GEMMSMITH_LOG="calls.log")
        shown = self.gemmsmith("verify", "--table", "out", "calls.log", status=1).stdout
        self.assertIn("has no row for this problem  batch=2 grouping=offsets", shown)

    def test_aiters_dense_tables_get_no_groups(self) -> None:
        dense = self.write_shapes(1)
        self.gemmsmith("export", "--format", "aiter-untuned", dense, "grouped.log", "-o", "untuned.csv")
        self.assertEqual(len((self.folder / "untuned.csv").read_text().splitlines()), 2)
