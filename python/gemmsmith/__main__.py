"""The commands of a pip installation."""

import os
import signal
import sys

from ._programs import environment, path_of


def main(program: str = "gemmsmith") -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execve(path_of(program), [program, *sys.argv[1:]], environment())


def bench() -> None:
    main("gemmsmith-bench")


if __name__ == "__main__":
    main()
