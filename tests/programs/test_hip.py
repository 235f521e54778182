"""The AMD code objects, and the commands on the stand-in for the HIP runtime."""

import json
import re
import unittest
from typing import Any

from harness import BIN, GEMMSMITH, ProgramTest
from hip_assembly import LDS_BYTES, faults_of, kernels_of

KERNELS = BIN.parent / "src" / "backends" / "hip"
STAND_IN = BIN.parent / "tests" / "hip" / "stand-in"
EMULATING = {
    "LD_LIBRARY_PATH": str(STAND_IN),
    "CUDA_VISIBLE_DEVICES": "-1",
    "STAND_IN_GPUS": "gfx1201,gfx950",
}
needs_kernels = unittest.skipUnless((KERNELS / "gfx942.s").exists(), "the HIP kernels were not built")


@needs_kernels
class CodeObjectTest(unittest.TestCase):
    def test_no_kernel_spills_overflows_lds_or_lacks_its_matrix_instruction(self) -> None:
        for target in LDS_BYTES:
            with self.subTest(target):
                assembly = (KERNELS / f"{target}.s").read_text()
                self.assertEqual(set(kernels_of(assembly)), set(re.findall(r"amdhsa_kernel (\w+)", assembly)))
                self.assertIn("gemm_fp8_128x128", kernels_of(assembly))
                self.assertEqual(faults_of(assembly, target), [])

    def test_each_fault_is_found(self) -> None:
        assembly = (KERNELS / "gfx942.s").read_text()
        for old, new, fault in [
            (".vgpr_spill_count: 0", ".vgpr_spill_count: 2", "spills"),
            (".sgpr_spill_count: 0", ".sgpr_spill_count: 2", "spills"),
            (".private_segment_fixed_size: 0", ".private_segment_fixed_size: 16", "uses scratch"),
            (".group_segment_fixed_size: 65536", ".group_segment_fixed_size: 65552", "too much LDS"),
            ("v_mfma_i32_16x16x32_i8", "v_dot4_i32_i8", "gemm_i8_16x64 has no main loop"),
            ("Loop", "Straight", "has no main loop"),
        ]:
            with self.subTest(new):
                self.assertIn(fault, faults_of(assembly.replace(old, new), "gfx942")[0])


@needs_kernels
class CommandTest(ProgramTest):
    def on_stand_in(self, *arguments: str, status: int = 0, **variables: str) -> dict[str, Any]:
        variables |= EMULATING
        return json.loads(self.execute(GEMMSMITH, *arguments, "--json", status=status, **variables).stdout)

    def test_emulation_is_never_offered_as_a_device(self) -> None:
        self.assertNotIn("Emulated", self.gemmsmith("devices").stdout)
        ids = [device["id"] for device in self.on_stand_in("devices")["devices"]]
        self.assertEqual(ids, ["hip:0", "hip:1", "cpu"])

    def test_explain_and_bench_agree_on_a_kernel_that_is_right(self) -> None:
        problem = ("-m", "3", "-n", "64", "-k", "512", "--dtype", "fp8_block", "--device", "hip:1")
        explained = self.on_stand_in("explain", *problem)["problems"][0]
        self.assertRegex(explained["solution"], r"^hip\.tiled_16x64")
        self.assertGreater(explained["predicted_us"], 0)
        only = ("--top", "1", "--brief", "--rounds", "1")
        timed = self.on_stand_in("bench", *problem, *only, "--verify")["problems"][0]
        self.assertEqual((timed["solution"], timed["verified"]), (explained["solution"], True))

    def test_a_tuned_table_applies(self) -> None:
        shapes = self.write_shapes(2)
        quick = ("--top", "2", "--rounds", "1", "--round-us", "10")
        self.on_stand_in("tune", shapes, "--dtype", "bf16", "--device", "hip:1", "-o", "out", *quick)
        explain = ("explain", shapes, "--dtype", "bf16", "--device", "hip:1", "--table", "out/table.json")
        self.assertEqual([each["source"] for each in self.on_stand_in(*explain)["problems"]], ["table"] * 2)

    def test_the_self_test_passes_and_reports_a_wrong_layout(self) -> None:
        self_test = ("devices", "--self-test", "--device", "hip:1", "--suite", "zero_and_one")
        report = self.on_stand_in(*self_test)
        self.assertEqual((report["passed"], report["arch"], report["hip_runtime"]), (True, "gfx950", "7.1"))
        self.assertIn("hip.tiled_128x128", [row["kernel"] for row in report["kernels"]])
        report = self.on_stand_in(*self_test, status=1, STAND_IN_FAULT="lanes")
        self.assertFalse(report["passed"])
        self.assertIn("failed its first check on Emulated gfx950", report["failures"][0]["fault"])

    def test_a_sweep_tells_its_failures_before_the_report(self) -> None:
        sweep = (GEMMSMITH, "devices", "--self-test", "--device", "hip:1", "--sweep", "40")
        done = self.execute(*sweep, status=1, **EMULATING, STAND_IN_FAULT="lanes")
        self.assertRegex(done.stderr, r"hip\.tiled\S+ fails on m=")
        self.assertRegex(done.stderr, r"\d+ checks of \d+ problems, [1-9]\d* failures")


class SelfTestTest(ProgramTest):
    def test_runs_on_the_cpu(self) -> None:
        text = self.gemmsmith("devices", "--self-test", "--device", "cpu", "--suite", "sample").stdout
        self.assertRegex(text, r"sample +18 +\d+ +0 +passed")

    def test_bad_usage_is_named(self) -> None:
        for arguments, message in [
            (("--self-test", "--suite", "all"), "there is no suite 'all'; expected one of sample"),
            (("--suite", "sample"), "belong to --self-test"),
            (("--self-test", "--device", "hip:x"), "unknown device 'hip:x'"),
            (("--self-test", "--device", "hip:99"), "there is no"),
        ]:
            self.assertIn(message, self.gemmsmith("devices", *arguments, status=2).stderr)
