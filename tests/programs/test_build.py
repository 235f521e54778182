"""The build, configured again for another Python."""

import re
import shutil

from harness import BIN, SOURCE, ProgramTest

TAG = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"


class Build(ProgramTest):
    def test_naming_another_python_builds_the_package_for_it(self) -> None:
        cache = (BIN.parent / "CMakeCache.txt").read_text()
        named = re.search(r"^Python_EXECUTABLE:\w+=(.*)$", cache, re.MULTILINE)
        system = shutil.which("python3", path="/usr/bin")
        if not named or not system or not re.search("^nanobind_DIR:PATH=/", cache, re.MULTILINE):
            self.skipTest("this build names no Python with nanobind")
        first, second = (self.execute(python, "-c", TAG).stdout.strip() for python in (system, named[1]))
        if first == second:
            self.skipTest("the system's Python has the same version")
        quick = [f"-DGEMMSMITH_{part}=OFF" for part in ("CUDA", "HIP", "TESTS")]
        for python in (system, named[1]):
            self.execute(
                "cmake", "-S", SOURCE, "-B", ".", "-G", "Ninja", *quick, f"-DPython_EXECUTABLE={python}"
            )
        self.assertIn(f"_core.{second}.so", (self.folder / "build.ninja").read_text())
