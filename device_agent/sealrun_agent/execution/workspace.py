"""Each shell's files, and the records from which a later device agent ends what this one left running."""

import secrets
import shutil
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from sealrun_agent.execution.records import FINISHED, RUNNING, add_to_record, read_record
from sealrun_agent.execution.watchdog import Watchdog
from sealrun_agent.systems.base import Account, Child, System, Trace


class Workspaces:
    """Records need no fsync: whatever loses them has ended their processes too."""

    def __init__(self, system: System, state_dir: Path) -> None:
        self.system = system
        self.records = state_dir.absolute() / "shells"
        self.scripts = system.scripts_folder(self.records)
        # Those in which a program that a script left behind still lives.
        self._occupied: list[Workspace] = []
        self._in_use: set[Workspace] = set()
        self._watchdog = Watchdog(self.records)
        self._lock = threading.Lock()

    def recover(self) -> None:
        self.records.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.records.mkdir(mode=0o700, exist_ok=True)
        for record in [*self.records.glob(f"*{RUNNING}"), *self.records.glob(f"*{FINISHED}")]:
            workspace = Workspace(self, record)
            if saved := read_record(record):
                workspace.trace = saved.trace
            if workspace.trace and record.suffix == RUNNING:
                self.system.end_tree(workspace.trace)
                # If the script started this device agent, the old one's watchdog would end that too.
                workspace.mark_finished()
            self.remove(workspace)

    def create(self) -> "Workspace":
        workspace = Workspace(self, self.records / f"{secrets.token_hex(12)}{RUNNING}")
        workspace.record.touch(mode=0o600, exist_ok=False)
        try:
            self.system.create_run_folder(workspace.folder)
            with self._lock:
                self._watchdog.post()
                self._in_use.add(workspace)
        except OSError:
            self.remove(workspace)
            raise
        return workspace

    def remove(self, workspace: "Workspace") -> None:
        shutil.rmtree(workspace.folder, ignore_errors=True)
        with self._lock:
            self._in_use.discard(workspace)
            self._occupied.append(workspace)
        self.tidy()

    def rest(self) -> None:
        """An idle device agent keeps no process besides its own."""
        with self._lock:
            if not self._in_use:
                self._watchdog.dismiss()

    def tidy(self) -> None:
        with self._lock:
            self._occupied = [workspace for workspace in self._occupied if not workspace.release()]


class Workspace:
    def __init__(self, workspaces: Workspaces, record: Path) -> None:
        self._system = workspaces.system
        self.record = record
        self.folder = workspaces.scripts / f"sealrun-{record.stem}"
        self.trace: Trace | None = None

    def write(self, account: Account, name: str, content: bytes) -> str:
        self._system.write_for(account, self.folder / name, content)
        return str(self.folder / name)

    def start(self, command: Sequence[str], environment: Mapping[str, str], account: Account) -> Child:
        child = self._system.start(command, {**account.environment, **environment}, account, self.record.stem)
        self.trace = child.trace
        return child

    def save_trace(self) -> None:
        assert self.trace
        add_to_record(self.record, self.trace)

    def save_deadline(self, deadline: float) -> None:
        add_to_record(self.record, deadline)

    def mark_finished(self) -> None:
        """The script ended by itself: from here on, nobody ends what it left behind."""
        try:
            self.record = self.record.rename(self.record.with_suffix(FINISHED))
        except OSError:
            with suppress(OSError):
                self.record.unlink()

    def release(self) -> bool:
        if self.trace and not self._system.release(self.trace):
            return False
        with suppress(OSError):
            self.record.unlink()
        return True
