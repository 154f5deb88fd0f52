"""Finding and ending a script's processes from the process table alone."""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple, Protocol

from sealrun_agent.systems.base import Trace

assert sys.platform != "win32"

# Inherited by everything that a script starts, so it finds processes whose parents have gone.
MARK_VARIABLE = "SCRIPT_RUN_MARK"
_PATIENCE_SECONDS = 3


class Process(NamedTuple):
    pid: int
    parent: int
    session: int
    birth: str
    is_zombie: bool
    is_busy: bool


class ProcessTable(Protocol):
    def pids(self) -> Iterable[int]: ...

    def process(self, pid: int) -> Process | None: ...

    def has_mark(self, pid: int, mark: str) -> bool: ...

    def pipe_readers(self, pids: Collection[int]) -> set[int]:
        """Those whose standard input is a pipe, or cannot be seen. zsh's own `tee` closes it."""


def freeze(table: ProcessTable, trace: Trace) -> list[Process]:
    """Stop the whole tree where it stands, so that nothing forks or changes parent while it is ended."""
    shell = table.process(trace.pid)
    # The pid names the script's session only while the shell still holds it.
    session = trace.pid if shell and shell.birth == trace.birth else None
    if session:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(session, signal.SIGSTOP)
    frozen: dict[tuple[int, str], Process] = {}

    def belongs(process: Process) -> bool:
        return (
            (process.pid, process.birth) in frozen
            or process.session == session
            or table.has_mark(process.pid, trace.mark)
        )

    def found_no_more() -> bool:
        found = [each for each in _with_descendants(table, belongs) if (each.pid, each.birth) not in frozen]
        _send(table, found, signal.SIGSTOP)
        frozen.update({(each.pid, each.birth): each for each in found})
        return not found

    wait_until(found_no_more)
    return list(frozen.values())


def kill(table: ProcessTable, processes: list[Process]) -> None:
    # Children first: when a parent dies, the kernel may wake the stopped group that it leaves.
    signalled = _send(table, reversed(processes), signal.SIGKILL)
    wait_until(lambda: not any(_is_running(table, process) for process in signalled))


def wait_until(condition: Callable[[], bool]) -> None:
    """Gives up after a while: a process stuck in the kernel must not hold back the result."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.001)


def _with_descendants(table: ProcessTable, belongs: Callable[[Process], bool]) -> list[Process]:
    found = []
    others_by_parent = defaultdict(list)
    for process in filter(None, map(table.process, table.pids())):
        # A device agent that a script restarted is that script's descendant.
        if process.pid == os.getpid():
            continue
        if belongs(process):
            found.append(process)
        else:
            others_by_parent[process.parent].append(process)
    for process in found:
        found.extend(others_by_parent.pop(process.pid, ()))
    return found


def _is_running(table: ProcessTable, process: Process) -> bool:
    now = table.process(process.pid)
    return now is not None and now.birth == process.birth and not now.is_zombie


def _send(table: ProcessTable, processes: Iterable[Process], number: int) -> list[Process]:
    signalled = []
    for process in processes:
        now = table.process(process.pid)
        if now and now.birth == process.birth:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, number)
                signalled.append(process)
    return signalled
