"""The C++ sources include only their own layer and those before it, and no folders include each other."""

import os
import re
import tempfile
import unittest
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from harness import SOURCE

LAYERS = [
    "include/gemmsmith",
    "src/core",
    "src/model",
    "src/reference",
    "src/backends",
    "src/runtime",
    "src/io",
    "src/workload",
    "src/intercept",
    "src/measure",
    "src/conformance",
    "src/calibrate",
    "src/bench",
    "src/explain",
    "src/report",
    "src/tune",
    "src/compat",
    "apps/gemmsmith",
    "apps/hipblaslt_bench",
    "apps/preload",
]
ROOTS = ("include", "src", "apps")
SUFFIXES = {".h", ".hpp", ".cpp", ".cuh", ".cu", ".hip"}
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<(gemmsmith/[^>]+)>)', re.MULTILINE)


def includes(tree: Path) -> Iterator[tuple[Path, Path]]:
    """Yields each file with each that it includes. Generated and foreign headers are not in the tree."""
    for path in sorted(path for root in ROOTS for path in (tree / root).rglob("*")):
        if path.suffix not in SUFFIXES:
            continue
        for quoted, angled in INCLUDE.findall(path.read_text()):
            folders = [path.parent] if quoted else []
            places = (folder / (quoted or angled) for folder in [*folders, tree / "include", tree / "src"])
            if found := next((place for place in places if place.is_file()), None):
                yield path.relative_to(tree), Path(os.path.relpath(found, tree))


def layer_of(path: Path) -> str:
    return "/".join(path.parts[:2])


def unlisted(tree: Path) -> list[str]:
    entries = [path for root in ROOTS for path in (tree / root).glob("*")]
    layers = {
        layer_of(path.relative_to(tree)) for path in entries if path.is_dir() or path.suffix in SUFFIXES
    }
    return sorted(layers - set(LAYERS))


def upward_includes(tree: Path) -> list[str]:
    rank = {layer: index for index, layer in enumerate(LAYERS)}
    return [
        f"{path} includes {header}"
        for path, header in includes(tree)
        if rank.get(layer_of(header), len(LAYERS)) > rank.get(layer_of(path), len(LAYERS))
    ]


def cycles(tree: Path) -> list[str]:
    """Names one include for each pair of folders that lies on a cycle."""
    examples = {
        (path.parent, header.parent): f"{path} includes {header}"
        for path, header in includes(tree)
        if path.parent != header.parent
    }
    used = defaultdict(set)
    for user, folder in examples:
        used[user].add(folder)

    def reached_from(start: Path) -> set[Path]:
        reached: set[Path] = set()
        while new := set().union(*(used[folder] for folder in reached | {start})) - reached:
            reached |= new
        return reached

    return [example for (user, folder), example in examples.items() if user in reached_from(folder)]


class Layers(unittest.TestCase):
    maxDiff = None

    def test_every_folder_has_its_place_in_the_order(self) -> None:
        self.assertEqual(unlisted(SOURCE), [])
        self.assertEqual([layer for layer in LAYERS if not (SOURCE / layer).is_dir()], [])

    def test_a_layer_uses_only_those_before_it(self) -> None:
        self.assertEqual(upward_includes(SOURCE), [])

    def test_no_folders_include_each_other(self) -> None:
        self.assertEqual(cycles(SOURCE), [])

    def test_each_kind_of_fault_is_found(self) -> None:
        files = {
            "include/gemmsmith/a.hpp": '#include "core/b.hpp"',
            "src/core/b.hpp": "#include <gemmsmith/a.hpp>",
            "src/io/c.hpp": '#include "inner/d.hpp"\n#include "core/b.hpp"',
            "src/io/inner/d.hpp": '#include "io/other/e.hpp"',
            "src/io/other/e.hpp": '#include "../c.hpp"',
            "src/stray/f.cpp": "",
        }
        with tempfile.TemporaryDirectory() as name:
            tree = Path(name)
            for path, text in files.items():
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).write_text(text)
            self.assertEqual(unlisted(tree), ["src/stray"])
            self.assertEqual(upward_includes(tree), ["include/gemmsmith/a.hpp includes src/core/b.hpp"])
            self.assertEqual([line.split()[0] for line in cycles(tree)], list(files)[:5])
