"""No command replaces a file that it did not write, and the first release's files open whole."""

import csv
import shutil

from harness import QUICK, SOURCE
from test_exchange import HEADER, TUNED, row
from test_hipblaslt_tuning import RocmTest, line

RELEASED = SOURCE / "tests" / "released"
BENCH = ("bench", "--device", "cpu", "-n", "32", "-k", "32", "--brief", "--no-peers", "--rounds", "1")


class Outputs(RocmTest):
    def assert_spares(self, path: str, *command: str) -> None:
        with self.subTest(command, path=path):
            self.write(path, '{"mine": 1}\n')
            self.assertIn(path, self.gemmsmith(*command, status=2).stderr)
            self.assertEqual(self.read(path), '{"mine": 1}\n')
        (self.folder / path).unlink()

    def test_each_command_spares_a_foreign_file_and_rewrites_its_own(self) -> None:
        self.write("in.log", line(8))
        self.tune("")
        self.write(TUNED, HEADER, row(1))
        self.write("times.csv", "M,N,K,us\n8,4096,4096,20\n")
        self.write("pt.csv", "Validator,GCN_ARCH_NAME,gfx942\nValidator,HIPBLASLT_VERSION,100200-abc123\n")
        for command in (
            ("merge", "out", "-o"),
            ("calibrate", "times.csv", "--device", "mi300x", "-o"),
            (*BENCH, "-m", "1", "-o"),
            (*BENCH, "-m", "1", "--record"),
            ("export", "in.log", "--format", "aiter-untuned", "-o"),
            ("export", TUNED, "--format", "aiter-csv", "-o"),
            ("export", "out", "--format", "tunableop", "--validators", "pt.csv", "-o"),
            ("analyze", "--input_log", "in.log", "--input_csv", "out/tuning_result.csv", "--output_csv"),
        ):
            self.assert_spares("theirs.json", *command, "theirs.json")
            for _ in range(2):
                self.gemmsmith(*command, "ours.json")
            (self.folder / "ours.json").unlink()
        self.assert_spares("unique_in.log", "shapes", "--input_file", "in.log")
        self.assert_spares("theirs.json", "capture", "-o", "theirs.json", "--", "true")

    def test_tune_spares_each_file_of_a_new_folder_and_of_its_own(self) -> None:
        command = ("tune", "--input_file", self.write("in.log", line(8)), "-o", "out", *QUICK)
        self.gemmsmith(*command)
        names = sorted(path.name for path in (self.folder / "out").glob("[!.]*"))
        self.assertEqual(len(names), 10)
        for name in ("journal.jsonl", "table.json", "result.csv", "report.html", "tuning.txt", "jobs.jsonl"):
            self.assert_spares(f"out/{name}", *command)
        for name in names:
            shutil.rmtree(self.folder / "out")
            (self.folder / "out").mkdir()
            self.assert_spares(f"out/{name}", *command)

    def test_a_recorded_sweep_is_added_to(self) -> None:
        for m in ("1", "2", "1"):
            self.gemmsmith(*BENCH, "-m", m, "--record", "all.sweep")
        self.assertEqual(self.read("all.sweep").count("\nproblem "), 2)

    def test_the_first_releases_shapes_and_results_give_the_problems_of_its_table(self) -> None:
        tuned = sorted(f"m={each['m']} {each['key']}" for each in self.table(f"{RELEASED}/tuned/table.json"))
        self.assertEqual(len(tuned), 6)
        for path in (RELEASED / "shapes.csv", RELEASED / "tuned" / "result.csv"):
            with self.subTest(path.name):
                shapes = self.report("shapes", path)
                self.assertEqual((shapes["calls"], shapes["skipped"], shapes["unsupported"]), (9, 0, []))
                self.assertEqual(sorted(each["problem"] for each in shapes["problems"]), tuned)

    def test_the_first_releases_journal_gives_its_results(self) -> None:
        with (RELEASED / "tuned" / "result.csv").open() as file:
            written = [(each["problem"], each["solution"]) for each in csv.DictReader(file)]
        problems = self.report("analyze", RELEASED / "tuned")["problems"]
        self.assertEqual([(each["problem"], each["solution"]) for each in problems], written)

    def test_the_first_releases_files(self) -> None:
        self.assertEqual(self.report("analyze", RELEASED / "tuned")["measured"], 6)
        self.assertEqual(self.report("shapes", RELEASED / "calls.log")["skipped"], 0)
        verified = self.report("verify", "--table", RELEASED / "tuned", RELEASED / "calls.log", status=1)
        self.assertEqual(verified["calls"], (RELEASED / "calls.log").read_text().count("\nm="))
        sizes = ("-m", "8", "-n", "64", "-k", "64")
        self.assertTrue(self.report("explain", *sizes, "--device", RELEASED / "profile.json")["candidates"])

        shutil.copytree(RELEASED / "tuned", self.folder / "out")
        before = self.table("out/table.json")
        self.gemmsmith("tune", self.write_shapes(1), "-o", "out", *QUICK)
        self.assertEqual([each for each in self.table("out/table.json") if each in before], before)
