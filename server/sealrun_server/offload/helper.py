"""A program that calls the functions which the server sends it, and ends itself if one takes too long.

A thread could not be stopped, and would hold the server's GIL meanwhile.
"""

import os
import pickle
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from typing import NoReturn

OUT_OF_TIME = 3
_MEMORY_BYTES = 2**30
_NICENESS = 5
_LOOK_SECONDS = 0.05


def main() -> NoReturn:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    if sys.platform != "win32":
        os.nice(_NICENESS)
    # A service manager signals every process at once, which would fail a step that should resume.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    thread = ThreadPoolExecutor(1)
    while True:
        try:
            _serve(thread)
        except (EOFError, BrokenPipeError):
            os._exit(0)


def _serve(thread: ThreadPoolExecutor) -> None:
    work, seconds = pickle.load(sys.stdin.buffer)
    # Processor time, so that a busy machine changes no answer.
    began, outcome = time.process_time(), thread.submit(work)
    while wait([outcome], _LOOK_SECONDS).not_done:
        if time.process_time() - began > seconds:
            os._exit(OUT_OF_TIME)
    error = outcome.exception()
    pickle.dump((None if error else outcome.result(), error, time.process_time() - began), sys.stdout.buffer)
    sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
