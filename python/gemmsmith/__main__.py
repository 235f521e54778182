"""The `gemmsmith` command of a pip installation."""

import os
import signal
import sys

from ._programs import path_of


def main() -> None:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(path_of(), ["gemmsmith", *sys.argv[1:]])


if __name__ == "__main__":
    main()
