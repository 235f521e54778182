"""Loads the program of tests/preload as Python loads PyTorch, and runs its cases."""

import argparse
import ctypes
import os
import signal
import threading

parser = argparse.ArgumentParser()
parser.add_argument("cases")
parser.add_argument("--library", action="append", required=True)
parser.add_argument("--globally", action="store_true")
parser.add_argument("--replays", type=int, default=-1)
parser.add_argument("--threads", type=int, default=1)
parser.add_argument("--processes", type=int, default=1)
parser.add_argument("--killed", action="store_true")
options = parser.parse_args()


def run() -> None:
    mode = ctypes.RTLD_GLOBAL if options.globally else ctypes.RTLD_LOCAL
    for library in [ctypes.CDLL(path, mode) for path in options.library]:
        arguments = (options.cases.encode(), options.replays)
        threads = [threading.Thread(target=library.run_cases, args=arguments) for _ in range(options.threads)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    if options.killed:
        os.kill(os.getpid(), signal.SIGKILL)


if options.processes == 1:
    run()
else:
    for _ in range(options.processes):
        if os.fork() == 0:
            os.chdir("/")
            run()
            os._exit(0)
    for _ in range(options.processes):
        os.wait()
