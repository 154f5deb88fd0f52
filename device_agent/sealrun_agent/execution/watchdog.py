"""Ends scripts at their timeouts after the device agent was killed.

While there are shells, one small `sh` waits on a pipe from the device agent. When that closes, it
becomes this program. Windows needs none: its Job Objects end with the device agent.
"""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from sealrun_agent.execution.records import RUNNING, read_record
from sealrun_agent.systems import system

# No word of the command names Sealrun, so whoever kills the device agent by name does not hit this too.
_WAIT = 'read -r nothing; exec "$PYTHON" -I -m "$MODULE"'
_LOOK_SECONDS = 1


class Watchdog:
    def __init__(self, records: Path) -> None:
        self._records = records
        self._process: subprocess.Popen[bytes] | None = None

    def post(self) -> None:
        if sys.platform == "win32" or (self._process and self._process.poll() is None):
            return
        self.dismiss()
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PYTHON": sys.executable, "MODULE": __name__, "RECORDS": str(self._records)},
            # launchd ends a dead daemon's process group.
            start_new_session=True,
        )

    def dismiss(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:
                process.kill()


def end_scripts_when_due(records: Path) -> None:
    """A device agent that starts meanwhile ends them itself, and removes their records."""
    found = {path: read_record(path) for path in records.glob(f"*{RUNNING}")}
    # A shell without a deadline was given no script, and exits by itself.
    due = [
        (record.deadline, path, record.trace) for path, record in found.items() if record and record.deadline
    ]
    for deadline, path, trace in sorted(due, key=lambda each: each[0]):
        # In steps, because sleep() does not count the time that the device is asleep.
        while path.exists() and (left := deadline - system.uptime()) > 0:
            time.sleep(min(left, _LOOK_SECONDS))
        if path.exists():
            system.end_tree(trace)


if __name__ == "__main__":
    end_scripts_when_due(Path(os.environ["RECORDS"]))
