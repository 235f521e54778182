"""The commands of a pip installation."""

import os
import signal
import sys

from ._programs import path_of


def main(program: str = "gemmsmith") -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(path_of(program), [program, *sys.argv[1:]])


def bench() -> None:
    main("gemmsmith-bench")


if __name__ == "__main__":
    main()
