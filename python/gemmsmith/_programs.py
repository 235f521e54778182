"""The programs that come with the package."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ._core import Error, InputError

_BAD_INPUT = 2


def path_of(program: str = "gemmsmith") -> Path:
    path = Path(__file__).parent / "bin" / program
    if not path.is_file():
        raise Error(f"{path} is missing from this installation")
    return path


def environment() -> dict[str, str]:
    """The program asks this interpreter about models that it does not know itself."""
    return {"GEMMSMITH_PYTHON": sys.executable, **os.environ}


def flags_of(options: Mapping[str, object]) -> list[str]:
    """`max_tokens=8` gives `--max-tokens=8`, and `buckets=True` gives `--buckets`. `for_` gives `--for`."""
    flags = []
    for name, value in options.items():
        flag = "--" + name.rstrip("_").replace("_", "-")
        if value is True:
            flags.append(flag)
        elif isinstance(value, list | tuple | range):
            flags.append(f"{flag}={','.join(map(str, value))}")
        elif value is not None and value is not False:
            flags.append(f"{flag}={os.fspath(value) if isinstance(value, os.PathLike) else value}")
    return flags


def report(command: str, arguments: Sequence[str], *, stdin: str = "", quiet: bool = False) -> dict[str, Any]:
    """Runs `gemmsmith COMMAND --json`. Its progress and warnings go to `sys.stderr` as they come."""
    with tempfile.TemporaryFile("w+") as source, tempfile.TemporaryFile("w+", errors="replace") as results:
        source.write(stdin)
        source.seek(0)
        argv = [str(path_of()), command, "--json", *arguments]
        with subprocess.Popen(
            argv,
            stdin=source,
            stdout=results,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=environment(),
        ) as process:
            messages = _relay(process, quiet)
        results.seek(0)
        text = results.read()
    # A run in which some problems failed still reports them.
    if text and process.returncode in (0, 1):
        return dict(json.loads(text))
    cause = (
        messages.rpartition("gemmsmith: ")[2].strip() or f"gemmsmith ended with status {process.returncode}"
    )
    raise (InputError if process.returncode == _BAD_INPUT else Error)(cause)


def _relay(process: "subprocess.Popen[str]", quiet: bool) -> str:
    lines = []
    try:
        for line in process.stderr or ():
            lines.append(line)
            if not quiet:
                sys.stderr.write(line)
    except BaseException:
        # A notebook's interrupt reaches only this process.
        process.terminate()
        raise
    return "".join(lines)
