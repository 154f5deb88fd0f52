"""A shell's record on disk: a line with its trace, and once it is given a script, a line with the deadline."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from sealrun_agent.systems.base import Trace

RUNNING = ".running"
FINISHED = ".finished"


class Record(NamedTuple):
    trace: Trace
    # On the clock of `System.uptime`.
    deadline: float | None


def add_to_record(path: Path, entry: Trace | float) -> None:
    # Appending, because ext4 flushes a file to disk after it is truncated and rewritten.
    with path.open("ab") as file:
        file.write(msgspec.json.encode(entry) + b"\n")


def read_record(path: Path) -> Record | None:
    """None for one that is gone or half written, whose shell was never given a script."""
    try:
        trace, _, deadline = path.read_bytes().partition(b"\n")
        return Record(msgspec.json.decode(trace, type=Trace), float(deadline) if deadline else None)
    except (FileNotFoundError, ValueError, msgspec.DecodeError):
        return None
