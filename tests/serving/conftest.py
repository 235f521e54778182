"""These tests run in the environment of scripts/serving-environment, with build/python on the import path."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
import tomllib

SOURCE = Path(__file__).resolve().parents[2]
WORK = Path(tempfile.mkdtemp(prefix="gemmsmith-serving-"))


def pytest_configure() -> None:
    """Lists the package's entry points as an installation would, so that the servers find the plugins."""
    groups = tomllib.loads((SOURCE / "pyproject.toml").read_text())["project"]["entry-points"]
    (folder := WORK / "gemmsmith-0.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: gemmsmith\nVersion: 0\n")
    lines = [f"[{group}]\ngemmsmith = {entries['gemmsmith']}\n" for group, entries in groups.items()]
    (folder / "entry_points.txt").write_text("".join(lines))
    sys.path.append(str(WORK))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.getenv("PYTHONPATH"), str(WORK)]))
    os.environ.update(VLLM_CACHE_ROOT=str(WORK / "cache"), GEMMSMITH_LOG=str(WORK / "calls-%i.log"))


def pytest_unconfigure() -> None:
    shutil.rmtree(WORK)


@pytest.fixture
def new_calls() -> Callable[[], list[str]]:
    """The lines of GEMMSMITH_LOG since the test began, or since it last asked."""
    path, seen = WORK / f"calls-{os.getpid()}.log", 0

    def read() -> list[str]:
        nonlocal seen
        lines = path.read_text().splitlines() if path.exists() else []
        new, seen = lines[seen:], len(lines)
        return [line for line in new if not line.startswith("#")]

    read()
    return read


@pytest.fixture
def said(caplog: pytest.LogCaptureFixture) -> Iterator[pytest.LogCaptureFixture]:
    """What the plugins log. As a server starts, it resets their handlers, but not their filters."""

    def divert(record: logging.LogRecord) -> bool:
        caplog.handler.handle(record)
        return False

    loggers = [logging.getLogger(name) for name in ("vllm.gemmsmith", "sglang.gemmsmith")]
    for logger in loggers:
        logger.setLevel(logging.INFO)
        logger.addFilter(divert)
    yield caplog
    for logger in loggers:
        logger.removeFilter(divert)


@pytest.fixture(autouse=True)
def _on_any_cpu(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("gemmsmith.torch._devices.cpu_flags", frozenset)
