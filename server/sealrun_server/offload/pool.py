"""The helper processes. They start when first needed, and end with the server, whose pipe they read."""

import atexit
import os
import pickle
import re
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sealrun_server.offload import helper
from sealrun_shared.errors import Invalid, SealrunError

_PROCESSES = 2
# What Python needs to start. The rest of the server's environment holds passwords and keys.
_INHERITED = re.compile(r"(PYTHON|DYLD_|LC_).*|LD_LIBRARY_PATH|SYSTEMROOT|HOME|APPDATA|LANG")
# The result or the error, and the seconds of CPU.
Outcome = tuple[Any, Exception | None, float]

# Its queue gives the turns.
_threads = ThreadPoolExecutor(_PROCESSES, thread_name_prefix="offload")
_idle: list[subprocess.Popen[bytes]] = []


class TooCostly(Invalid):
    pass


def submit(work: Callable[[], Any], seconds: float) -> Future[Outcome]:
    """`work` is pickled, so it is a `partial` of a module's function. That module should be quick to import."""
    return _threads.submit(_perform, work, seconds)


def _perform(work: Callable[[], Any], seconds: float) -> Outcome:
    request, process = pickle.dumps((work, seconds)), _take()
    assert process.stdin and process.stdout
    try:
        process.stdin.write(request)
        process.stdin.flush()
        result, error, spent = pickle.load(process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        if _end(process) == helper.OUT_OF_TIME:
            return None, TooCostly(f"It takes more than {seconds:g} seconds of CPU. Simplify it."), seconds
        return None, SealrunError("The server's helper process ended early. Try again."), 0
    _idle.append(process)
    if isinstance(error, MemoryError):
        error = TooCostly("It takes more than 1 GiB of memory. Simplify it.")
    return result, error, spent


def _take() -> subprocess.Popen[bytes]:
    with suppress(IndexError):
        while (process := _idle.pop()).poll() is not None:
            _end(process)
        return process
    command = [sys.executable, "-P", "-m", helper.__name__]
    environment = {name: value for name, value in os.environ.items() if _INHERITED.fullmatch(name)}
    # In a session of its own, Ctrl-C at the server's terminal fails no step.
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, start_new_session=True
    )


def _end(process: subprocess.Popen[bytes]) -> int:
    with suppress(OSError), process:
        pass
    return process.wait()


@atexit.register
def _end_all() -> None:
    while _idle:
        _end(_idle.pop())
