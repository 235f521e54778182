"""Real files from other projects, which GEMMSMITH_CORPUS names, give the counts recorded beside them."""

import csv
import os
import unittest
from pathlib import Path

from harness import ProgramTest

CORPUS = Path(os.environ.get("GEMMSMITH_CORPUS", "")).resolve()


def sources(project: str) -> list[dict[str, str]]:
    with (CORPUS / project / "SOURCES.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


@unittest.skipUnless(os.environ.get("GEMMSMITH_CORPUS"), "GEMMSMITH_CORPUS is not set")
class Corpus(ProgramTest):
    def counts(self, path: Path) -> tuple[int, int]:
        shapes = self.report("shapes", path)
        return shapes["calls"], len(shapes["problems"])

    def test_rocm(self) -> None:
        for source in sources("hipblaslt"):
            with self.subTest(source["file"]):
                calls = source["records" if source["total_calls"] == "-" else "total_calls"]
                expected = int(calls), int(source["unique_problems"])
                self.assertEqual(self.counts(CORPUS / "hipblaslt" / source["file"]), expected)

    def test_aiter(self) -> None:
        for source in sources("aiter"):
            if source["file"].endswith((".csv", ".yaml")) and source["row_count"] != "0":
                with self.subTest(source["file"]):
                    calls, _ = self.counts(CORPUS / "aiter" / source["file"])
                    self.assertEqual(calls, int(source["row_count"]))

    def test_cublaslt(self) -> None:
        self.assertEqual(self.counts(CORPUS / "cublaslt" / "cublaslt_level2.log"), (102, 33))
        self.assertEqual(self.counts(CORPUS / "cublaslt" / "cublaslt_level5.log"), (102, 33))
        self.assertEqual(self.counts(CORPUS / "cublaslt" / "tunableop_untuned0.csv"), (29, 29))
