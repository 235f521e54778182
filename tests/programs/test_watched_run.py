"""How `capture` and `run` treat any program: its arguments, status, signals and environment."""

import json
import signal
import subprocess
import sys
from pathlib import Path

from harness import BIN, ENVIRONMENT, GEMMSMITH, QUICK, ProgramTest

BENCH_LINE = "hipblaslt-bench -m 64 -n 8 -k 32 --transA T --transB N --a_type bf16_r --b_type bf16_r"
BENCH_LINE += " --c_type bf16_r --d_type bf16_r --compute_type f32_r"
# Logs as hipBLASLt does, and is cut off within a line.
ROCM_PROGRAM = f"""
[ "$HIPBLASLT_LOG_MASK" = 32 ] && [ -z "$HIPBLASLT_LOG_LEVEL" ] || exit 1
for rank in 1 2; do
  printf '%s\\n%s' '{BENCH_LINE}' 'hipblaslt-bench -m 6' \\
    > "$(echo "$HIPBLASLT_LOG_FILE" | sed "s/%i/$rank/")"
done
"""


class WatchedRunTest(ProgramTest):
    def start_sleeper(self) -> subprocess.Popen[str]:
        script = "from signal import *; signal(SIGTERM, lambda *_: exit(7)); print(flush=True); pause()"
        command = [GEMMSMITH, "capture", "--", sys.executable, "-c", script]
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.kill)
        process.stdout.readline()
        return process

    def test_arguments_and_status_pass_through(self) -> None:
        words = ["-o", "--help", "--", "", "a b", "[x,y]", "$HOME", "run", "'q'", "++"]
        script = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(5)"
        done = self.gemmsmith("capture", "--", sys.executable, "-c", script, *words, status=5)
        self.assertEqual(json.loads(done.stdout), words)
        self.assertIn("no product was recorded", done.stderr)
        self.gemmsmith("capture", "--", "sh", "-c", "kill -9 $$", status=128 + 9)

    def test_signals_reach_the_program(self) -> None:
        process = self.start_sleeper()
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)
        self.assertEqual(process.returncode, 7)

    def test_the_program_does_not_outlive_the_command(self) -> None:
        process = self.start_sleeper()
        process.kill()
        # The pipe ends only when the program has.
        self.assertEqual(process.communicate(timeout=60)[0], "")

    def test_the_preload_library_is_unobtrusive(self) -> None:
        script = (
            "import ctypes; print(hasattr(ctypes.CDLL(None), 'cublasGemmEx'), open('/proc/self/maps').read())"
        )
        before = self.execute(sys.executable, "-c", script, LD_PRELOAD="libm.so.6").stdout
        after = self.execute(
            GEMMSMITH, "capture", "--", sys.executable, "-c", script, LD_PRELOAD="libm.so.6"
        ).stdout
        added = {Path(word).name for word in set(after.split()) - set(before.split()) if ".so" in word}
        self.assertEqual(added, {"libgemmsmith-preload.so"})
        self.assertTrue(after.startswith("False"))
        kept = self.execute(GEMMSMITH, "capture", "--", "printenv", "LD_PRELOAD", LD_PRELOAD="libm.so.6")
        self.assertTrue(kept.stdout.endswith("libgemmsmith-preload.so:libm.so.6\n"))

    def test_gemmsmiths_own_api_is_captured_and_served_too(self) -> None:
        for _ in range(2):
            done = self.gemmsmith("capture", "-o", "calls.log", "--", BIN / "example-linear")
        self.assertIn("calls.log is not empty, and is added to", done.stderr)
        self.assertEqual(self.report("shapes", "calls.log")["calls"], 2)
        self.gemmsmith("tune", "calls.log", "-o", "out", *QUICK[2:])
        self.gemmsmith("run", "--table", "out", "--log", "run.log", "--", BIN / "example-linear")
        self.assertEqual(self.report("verify", "--table", "out/table.json", "run.log")["applied"], 1)

    def test_hipblaslts_logs_end_up_where_they_were_asked_for(self) -> None:
        for output, files in (
            ("calls.log", ["calls.log"]),
            ("p%i.log", ["p1.log", "p2.log"]),
            ("all/", ["all"]),
        ):
            before = set(self.folder.iterdir())
            self.execute(
                GEMMSMITH, "capture", "-o", output, "--", "sh", "-c", ROCM_PROGRAM, HIPBLASLT_LOG_LEVEL="1"
            )
            self.assertEqual(sorted(path.name for path in set(self.folder.iterdir()) - before), files)
            shapes = self.report("shapes", *files)
            self.assertEqual((shapes["calls"], shapes["skipped"]), (2, 0))

    def test_hipblaslt_is_given_its_own_tuning_file(self) -> None:
        self.gemmsmith("tune", self.write_shapes(1), "-o", "out", *QUICK)
        table, tuning = self.folder / "out" / "table.json", self.folder.resolve() / "out" / "tuning.txt"
        table.write_text(
            table.read_text().replace(self.table("out/table.json")[0]["solution"], "hipblaslt.7")
        )
        show = ("--", "printenv", "HIPBLASLT_TUNING_OVERRIDE_FILE")
        self.assertIn(
            "tuning.txt; that is missing", self.gemmsmith("run", "--table", "out", *show, status=2).stderr
        )
        tuning.write_text("Git Version: fa9cdd18\n")
        for given in ("out", "out/table.json", "out/tuning.txt"):
            self.assertEqual(self.gemmsmith("run", "--table", given, *show).stdout, f"{tuning}\n")

    def test_bad_usage_is_refused_before_the_program_starts(self) -> None:
        (self.folder / "broken.json").write_text("{")
        touch = ("--", "touch", "ran")
        for arguments, message in (
            (("capture",), "-- PROGRAM"),
            (("capture", "--", "./absent"), "cannot run './absent': No such file"),
            (("capture", "-o", "absent/calls.log", *touch), "absent"),
            (("capture", "-o", "%i/calls.log", *touch), "only the file's name may hold %i"),
            (("run", *touch), "--table is required"),
            (("run", "--table", "absent.json", *touch), "absent.json"),
            (("run", "--table", "broken.json", *touch), "broken.json"),
        ):
            self.assertIn(message, self.gemmsmith(*arguments, status=2).stderr)
        self.assertFalse((self.folder / "ran").exists())
