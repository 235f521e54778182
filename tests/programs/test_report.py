"""The report, as headless Chromium shows it."""

import html
import json
import re
import shutil
import unittest

from harness import QUICK, ProgramTest

CHROMIUM = shutil.which("chromium")

# Appended to a copy of the page. It clicks as a reader would, and leaves what it saw in the title.
PROBE = """<script>
const column = name => [...document.querySelectorAll("#problems th")].find(th => th.innerText === name);
const sorted = name => {
  column(name).querySelector("button").click();
  const rows = [...document.querySelectorAll("#problems tbody tr")];
  return rows.map(row => row.cells[column(name).cellIndex].innerText);
};
const frame = document.querySelector("svg").getBoundingClientRect();
const isInside = box => box.width > 0 && box.left >= frame.left && box.right <= frame.right &&
                        box.top >= frame.top && box.bottom <= frame.bottom;
const boxes = selector => [...document.querySelectorAll(selector)].map(e => e.getBoundingClientRect());
document.title = JSON.stringify({
  heading: document.querySelector("h1").innerText,
  apply: document.querySelector("#apply pre").innerText,
  failures: document.querySelector("#failures").innerText,
  bars: boxes(".bars i").filter(box => box.width > 0 && box.height > 0).length,
  points: boxes("circle").filter(isInside).length,
  descending: sorted("m"), ascending: sorted("m"), times: sorted("tuned \\u00b5s"),
  references: [...document.querySelectorAll("[src], [href]")].map(e => e.src ?? e.href),
  overflow: document.documentElement.scrollWidth > innerWidth,
});
</script>"""


@unittest.skipUnless(CHROMIUM, "Chromium is not installed")
class Report(ProgramTest):
    def test_page(self) -> None:
        shapes = self.write_shapes(11)
        with (self.folder / shapes).open("a") as file:
            file.write("9000000,9000000,9000000,1\n")
        output = self.folder / "it's <b>out"
        analysis = self.report("tune", shapes, "-o", output, *QUICK, status=1)
        probed = self.folder / "probed.html"
        probed.write_text((output / "report.html").read_text() + PROBE)
        dump = self.execute(
            str(CHROMIUM),
            "--headless",
            "--no-sandbox",  # The sandbox cannot start as root, and the page is our own.
            "--disable-gpu",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND",
            "--window-size=1280,900",
            f"--user-data-dir={self.folder / 'profile'}",
            "--dump-dom",
            probed.as_uri(),
        ).stdout
        seen = json.loads(html.unescape(re.findall("<title>(.*?)</title>", dump)[0]))

        self.assertTrue(seen["heading"].startswith(f"{analysis['speedup']:.3f}"))
        self.assertEqual((seen["bars"], seen["points"]), (22, 22))
        self.assertEqual(seen["ascending"], [*map(str, range(1, 12)), "9000000"])
        self.assertEqual(seen["descending"], seen["ascending"][::-1])
        self.assertEqual(seen["times"], [*sorted(seen["times"][:-1], key=float, reverse=True), "-"])
        self.assertIn("the operands need", seen["failures"])
        self.assertEqual(seen["references"], ["data:,"])
        self.assertFalse(seen["overflow"])
        command = seen["apply"].replace("./your_program", "printenv GEMMSMITH_TABLE")
        self.assertEqual(self.execute("sh", "-c", command).stdout, f"{output / 'table.json'}\n")
