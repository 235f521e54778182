"""`capture` and `run` around a program that calls cuBLAS: stand-ins for it, and on a GPU the real one."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import unittest
from pathlib import Path
from typing import Any

from harness import BIN, ENVIRONMENT, GEMMSMITH, QUICK, ProgramTest

HERE = Path(__file__).resolve().parent
LIB = BIN.parent / "lib"
SERVABLE, VENDORS = 20, 16
# All but the case with GELU, whose default is never timed.
SERVED = SERVABLE - 1


def devices() -> list[dict[str, Any]]:
    return json.loads(subprocess.check_output([GEMMSMITH, "devices", "--json"], env=ENVIRONMENT))["devices"]


def verdicts(output: str) -> list[str]:
    return re.findall(r"^\w+: (status .*)$", output, re.MULTILINE)


def vendor_calls(output: str) -> list[str]:
    return re.findall(r"^vendor (.*)$", output, re.MULTILINE)


def claim_gains(path: Path) -> None:
    """Tests judge no timings, and `run` serves only rows that beat the vendor."""
    table = json.loads(path.read_text())
    table["rows"] = [row | {"us": 1, "baseline_us": 2} for row in table["rows"]]
    path.write_text(json.dumps(table))


def require_gpu() -> None:
    if not devices()[0]["id"].startswith("cuda"):
        kind = AssertionError if "GEMMSMITH_REQUIRE_GPU" in os.environ else unittest.SkipTest
        raise kind("there is no NVIDIA GPU")


class PreloadTest(ProgramTest):
    """Captures and tunes the servable cases once, with our own kernels only."""

    variables: dict[str, str]
    tuning: tuple[str, ...]
    major = 13

    @classmethod
    def setUpClass(cls) -> None:
        if not (LIB / "libcublas-program-13.so").exists():
            raise unittest.SkipTest("the build found no cuBLAS headers")
        shared = tempfile.TemporaryDirectory()
        cls.addClassCleanup(shared.cleanup)
        cls.log, cls.tuned = Path(shared.name, "calls.log"), Path(shared.name, "tuned")
        test = cls()
        test.folder = Path(shared.name)
        cls.captured = test.watch("capture", "-o", cls.log, "--", *cls.program("servable"))
        test.execute(GEMMSMITH, "tune", cls.log, "-o", cls.tuned, *cls.tuning, GEMMSMITH_VENDOR="0")
        claim_gains(cls.tuned / "table.json")

    @classmethod
    def program(cls, *arguments: str | Path) -> list[str | Path]:
        library = LIB / f"libcublas-program-{cls.major}.so"
        return [sys.executable, "-S", HERE / "cublas_program.py", "--library", library, *arguments]

    def watch(self, *arguments: str | Path, status: int = 0, **more: str) -> subprocess.CompletedProcess[str]:
        return self.execute(GEMMSMITH, *arguments, status=status, **(self.variables | more))

    def served(self, *arguments: str | Path, **more: str) -> subprocess.CompletedProcess[str]:
        return self.watch(
            "run", "--table", self.tuned, "--log", "run.log", "--", *self.program(*arguments), **more
        )

    def alone(self, *arguments: str | Path) -> str:
        return self.execute(*self.program(*arguments), **self.variables).stdout

    def assert_all_right(self, done: subprocess.CompletedProcess[str], products: int) -> None:
        output = done.stdout
        if products == SERVED:
            output = re.sub(r"^(vendor .*\n)*gelu: .*\n", "", output, flags=re.MULTILINE)
        self.assertEqual(verdicts(output), ["status 0, right"] * products, done.stdout + done.stderr)
        self.assertEqual(vendor_calls(output), [])


class Anywhere:
    """What holds on stand-ins and on a GPU alike."""

    def test_capture_changes_nothing_and_records_every_call(self: Any) -> None:
        self.assertEqual(self.captured.stdout, self.alone("servable"))
        self.assertIn(f"{SERVABLE} calls of cuBLAS in 1 process\n", self.captured.stderr)
        shapes = self.report("shapes", self.log)
        self.assertEqual((shapes["calls"], shapes["skipped"]), (SERVABLE, 0))
        sizes = sorted((p["m"], p["n"], p["k"]) for p in shapes["problems"])
        # The rows of a row-major product are its tokens.
        self.assertEqual(sizes, [(16, 256, 384)] * (SERVABLE - 1) + [(256, 16, 384)])

    def test_every_tuned_call_hits_and_is_right(self: Any) -> None:
        done = self.served("servable")
        self.assert_all_right(done, SERVED)
        self.assertIn(f"{SERVED} hits ({SERVED} on tuned kernels), 1 miss ", done.stderr)
        verified = self.report("verify", "--table", self.tuned / "table.json", "run.log")
        self.assertEqual((verified["applied"], verified["calls"]), (SERVED, SERVABLE))

    def test_gelu_stays_with_the_vendor_whatever_its_row_says(self: Any) -> None:
        done = self.served("gelu")
        self.assertEqual(done.stdout, self.alone("gelu"))
        self.assertIn("GELU may round twice", done.stderr)

    def test_what_only_the_vendor_can_run_reaches_it_untouched(self: Any) -> None:
        done = self.served("vendors")
        self.assertEqual(done.stdout, self.alone("vendors"))
        self.assertIn(f"0 hits, {VENDORS} misses ({VENDORS} that only the vendor can run)", done.stderr)
        self.assertEqual(
            done.stderr.count("left to the vendor: calls with alpha or beta in device memory"), 1
        )
        self.assertEqual(
            [each["calls"] for each in self.report("shapes", "run.log")["unsupported"]], [VENDORS]
        )

    def test_calls_in_a_graph_are_marked_and_weighed_by_its_replays(self: Any) -> None:
        done = self.served("servable", "--replays", "5")
        self.assert_all_right(done, SERVED)
        self.assertIn(
            f"{2 * SERVABLE} recorded into graphs, and counted again at {5 * SERVABLE} replays", done.stderr
        )
        self.assertIn(f"{12 * SERVED} hits", done.stderr)
        self.assertEqual((self.folder / "run.log").read_text().count("graph=recorded"), 2 * SERVABLE)
        self.assertEqual([p["count"] for p in self.report("shapes", "run.log")["problems"]], [12] * SERVABLE)

    def test_threads_and_killed_processes_are_all_counted(self: Any) -> None:
        program = self.program("linear", "--processes", "3", "--threads", "2", "--killed")
        done = self.watch("run", "--table", self.tuned, "--log", "logs/", "--", *program)
        self.assert_all_right(done, 6)
        self.assertIn("6 calls of cuBLAS in 3 processes\ngemmsmith: 6 hits", done.stderr)
        self.assertEqual(len(list((self.folder / "logs").iterdir())), 3)
        self.assertEqual(self.report("shapes", "logs")["calls"], 6)


class StandInTest(PreloadTest, Anywhere):
    tuning = QUICK

    @classmethod
    def setUpClass(cls) -> None:
        cls.variables = {"LD_LIBRARY_PATH": str(LIB / "stand-ins"), "STAND_IN_GPU": devices()[-1]["name"]}
        super().setUpClass()

    def run_with_rows(self, **changes: str | float) -> tuple[str, str]:
        """Returns what `run` says of a call that must reach the vendor, and `verify`'s reason."""
        table = json.loads((self.tuned / "table.json").read_text())
        table["rows"] = [row | changes for row in table["rows"]]
        (self.folder / "changed.json").write_text(json.dumps(table))
        (self.folder / "run.log").unlink(missing_ok=True)
        done = self.watch("run", "--table", "changed.json", "-o", "run.log", "--", *self.program("linear"))
        self.assertEqual(done.stdout, self.alone("linear"))
        status = 0 if "1 hit " in done.stderr else 1
        verified = self.report("verify", "--table", "changed.json", "run.log", status=status)
        return done.stderr, verified["problems"][0]["reason"]

    def test_the_stand_ins_compute_nothing(self) -> None:
        self.assertEqual(verdicts(self.captured.stdout), ["status 0, unwritten"] * SERVABLE)
        self.assertEqual(len(vendor_calls(self.captured.stdout)), SERVABLE)

    def test_a_row_without_a_gain_leaves_the_call_to_the_vendor(self) -> None:
        for row in ({"solution": "cublaslt.algo66", "us": 5, "baseline_us": 5}, {"us": 6, "baseline_us": 5}):
            said, reason = self.run_with_rows(**row)
            self.assertIn("1 hit (1 where the vendor's choice is best), 0 misses", said)
            self.assertEqual(reason, "")

    def test_a_row_that_does_not_apply_is_explained(self) -> None:
        for row, cause in (
            ({"device": "Other"}, "was tuned on 'Other'"),
            ({"solution": "cpu.gone"}, "'cpu.gone' does not apply"),
            ({"baseline_us": 0}, "not timed against the vendor"),
            ({"us": 5, "baseline_us": 5}, "not timed against the vendor"),
        ):
            said, reason = self.run_with_rows(**row)
            self.assertIn("0 hits, 1 miss (1 whose row could not be used)", said)
            self.assertIn(cause, said)
            self.assertIn(cause, reason)

    def test_a_call_without_a_row_is_not_guessed_at(self) -> None:
        self.gemmsmith("tune", self.write_shapes(1), "-o", "other", *QUICK)
        done = self.watch("run", "--table", "other", "--", *self.program("linear"))
        self.assertEqual(done.stdout, self.alone("linear"))
        self.assertIn("0 hits, 1 miss (1 not in the table)", done.stderr)

    def test_another_context_is_left_alone(self) -> None:
        done = self.served("linear", STAND_IN_OTHER_CONTEXT="1")
        self.assertEqual(done.stdout, self.alone("linear"))
        self.assertIn("outside a GPU's primary context", done.stderr)

    def test_a_stream_of_a_green_context_is_left_alone(self) -> None:
        done = self.served("linear", STAND_IN_GREEN_CONTEXT="1")
        self.assertEqual(done.stdout, self.alone("linear"))
        self.assertIn("may use only some multiprocessors", done.stderr)

    def test_the_programs_workspace_is_used_until_cublas_would_drop_it(self) -> None:
        given = verdicts(self.served("servable", PROGRAM_WORKSPACE="given").stdout)
        # The call with GELU is passed on.
        self.assertEqual(given.count("status 0, right, in its workspace"), SERVABLE - 1, given)
        self.assert_all_right(self.served("linear", PROGRAM_WORKSPACE="dropped"), 1)

    def test_a_driver_that_is_too_old_is_named(self) -> None:
        done = self.watch("bench", "-m1", "-n1", "-k1", "--device", "cuda", status=2, STAND_IN_DRIVER="11080")
        if "built without CUDA" in done.stderr:
            self.skipTest("the build has no CUDA")
        self.assertRegex(done.stderr, r"no CUDA device: .* supports CUDA 11\.8, but this build needs 1\d\.\d")

    def test_two_versions_of_cublas_each_get_their_own_calls(self) -> None:
        for scope in ([], ["--globally"]):
            program = self.program("linear", "--library", LIB / "libcublas-program-12.so", *scope)
            done = self.watch("capture", "--", *program)
            self.assertEqual(
                [call.split()[0] for call in vendor_calls(done.stdout)],
                ["libcublas.so.13", "libcublas.so.12"],
            )
        self.assertEqual(self.report("shapes", "gemmsmith-calls")["calls"], 4)

    def test_a_copy_of_cublas_under_another_name_is_found(self) -> None:
        """As auditwheel renames it: in the names of files, and not in those of versions."""
        library = shutil.copy(LIB / "libcublas-program-13.so", self.folder / "program.so")
        copy = shutil.copy(LIB / "stand-ins" / "libcublas.so.13", self.folder / "libcublas-1a2b.so.13")
        if shutil.which("patchelf") is None:
            self.skipTest("patchelf is not installed")
        self.execute("patchelf", "--set-soname", copy.name, copy)
        self.execute("patchelf", "--replace-needed", "libcublas.so.13", copy.name, library)
        self.execute("patchelf", "--set-rpath", "$ORIGIN", library)
        done = self.watch(
            "capture", "--", sys.executable, HERE / "cublas_program.py", "linear", "--library", library
        )
        self.assertEqual([call.split()[0] for call in vendor_calls(done.stdout)], [copy.name])
        self.assertIn("1 call of cuBLAS", done.stderr)

    def test_a_graph_that_is_not_seen_to_run_counts_once(self) -> None:
        done = self.watch("capture", "-o", "calls.log", "--", *self.program("linear", "--replays", "0"))
        self.assertIn("2 recorded into graphs, of which no replay was seen", done.stderr)
        self.assertEqual(self.report("shapes", "calls.log")["calls"], 2)

    def test_the_library_works_without_the_commands(self) -> None:
        variables = self.variables | {"LD_PRELOAD": str(LIB / "libgemmsmith-preload.so")}
        done = self.execute(
            *self.program("bias"), GEMMSMITH_TABLE=str(self.tuned / "table.json"), **variables
        )
        self.assert_all_right(done, 1)
        self.assertIn("1 hit (1 on tuned kernels), 0 misses", done.stderr)

        done = self.execute(*self.program("bias"), GEMMSMITH_TABLE="gone.json", **variables)
        self.assertEqual(done.stdout, self.alone("bias"))
        self.assertRegex(done.stderr, "gone.json.*every call goes to the vendor")

    def test_an_installation_works_wherever_it_is_moved(self) -> None:
        self.execute("cmake", "--install", BIN.parent, "--prefix", "first")
        moved = (self.folder / "first").rename(self.folder / "with blanks")
        command = [moved / "bin" / "gemmsmith", "run", "--table", self.tuned, "--", *self.program("bias")]
        self.assert_all_right(self.execute(*command, **self.variables), 1)

        for library in moved.glob("lib*/**/libgemmsmith.so*"):
            library.unlink()
        done = self.execute(*command, **self.variables)
        self.assertEqual(done.stdout, self.alone("bias"))
        self.assertRegex(done.stderr, "libgemmsmith.so.*every call goes to the vendor")


class GpuTest(PreloadTest, Anywhere):
    tuning = ("--top", "2", "--rounds", "1", "--round-us", "10")

    @classmethod
    def setUpClass(cls) -> None:
        require_gpu()
        wheels = Path(sysconfig.get_path("purelib"), "nvidia")
        folders = [
            *ENVIRONMENT.get("LD_LIBRARY_PATH", "").split(":"),
            "/usr/local/cuda/lib64",
            wheels / "cu13" / "lib",
        ]
        cls.variables = {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}
        cls.major = 13 if any(Path(folder, "libcublas.so.13").exists() for folder in folders) else 12
        super().setUpClass()

    def test_the_vendor_means_what_the_program_expects(self) -> None:
        self.assert_all_right(self.captured, SERVABLE)

    def test_the_vendors_other_kernels_serve_too(self) -> None:
        self.gemmsmith("tune", self.log, "-o", "out", *self.tuning)
        claim_gains(self.folder / "out" / "table.json")
        self.assertTrue(any(row["solution"].startswith("cublaslt.") for row in self.table("out/table.json")))
        done = self.watch("run", "--table", "out", "--", *self.program("servable", "--replays", "2"))
        self.assert_all_right(done, SERVED)
        self.assertIn(f"{6 * SERVED} on tuned kernels", done.stderr)


class TorchGpuTest(ProgramTest):
    def test_pytorchs_products_hit_and_agree_with_fp64(self) -> None:
        require_gpu()
        if importlib.util.find_spec("torch") is None:
            self.skipTest("PyTorch is not installed")
        program = ("--", sys.executable, HERE / "torch_program.py")
        self.gemmsmith("capture", "-o", "calls.log", *program)
        self.execute(GEMMSMITH, "tune", "calls.log", "-o", "out", *GpuTest.tuning, GEMMSMITH_VENDOR="0")
        claim_gains(self.folder / "out" / "table.json")
        done = self.gemmsmith("run", "--table", "out", "--log", "run.log", *program)
        # Eight products: once eagerly, once recorded, and at three replays.
        self.assertIn("40 hits (40 on tuned kernels), 0 misses", done.stderr)
        self.assertEqual(self.report("verify", "--table", "out/table.json", "run.log")["applied"], 40)
