"""What the device agent asks of an operating system."""

import shutil
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import Popen
from typing import IO, NamedTuple, Protocol

from msgspec import Struct

from sealrun_agent.systems import exposure
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Platform, Role, Shell


@dataclass(frozen=True)
class Account:
    """Who a script runs as. A shell that was started ahead is used only for an equal account."""

    name: str
    environment: Mapping[str, str]
    # None means the device agent's own identity.
    ids: "Ids | None" = None
    # Tells one sign-in of this account from the next.
    login: str = ""


@dataclass(frozen=True)
class Ids:
    user: int
    group: int
    groups: frozenset[int]


class Trace(Struct, frozen=True):
    """Enough to find a script's processes again, even for a device agent that starts later."""

    mark: str
    pid: int
    # Tells the process from a later one with the same pid.
    birth: str = ""
    cgroup: str | None = None


class Leftover(NamedTuple):
    """A process that is still there after its script has ended."""

    reads_pipe: bool
    is_busy: bool


class Pipe(ABC):
    """The reading end of a script's output."""

    @abstractmethod
    def read(self) -> bytes | None:
        """What is waiting, without blocking. None once every writer has gone."""

    @abstractmethod
    def watch(self, callback: Callable[[], None]) -> None:
        """Have the event loop call back whenever there may be something to read."""

    @abstractmethod
    def unwatch(self) -> None: ...

    @abstractmethod
    def abandon(self) -> None:
        """Close it. A program that still holds the other end can go on writing, into nothing."""


if sys.platform == "win32":

    class Process(Protocol):
        """What a host needs of Popen, which cannot start a process with another user's token."""

        @property
        def stdin(self) -> IO[bytes] | None: ...

        @property
        def returncode(self) -> int | None: ...

        def wait(self) -> int: ...

        def kill(self) -> None: ...


else:
    Process = Popen[bytes]


@dataclass(frozen=True)
class Child:
    """A started shell, contained from before it is given a script."""

    process: Process
    stdout: Pipe
    stderr: Pipe
    trace: Trace


class System(ABC):
    """Any of these methods may block briefly."""

    platform: Platform

    @abstractmethod
    def is_privileged(self) -> bool: ...

    @abstractmethod
    def signed_in_user(self) -> str:
        """The name of the person at this device, or "" where there is not exactly one."""

    @abstractmethod
    def serial(self) -> str:
        """The hardware's serial number, or "" where it cannot be read."""

    @abstractmethod
    def os_version(self) -> str: ...

    @abstractmethod
    def uptime(self) -> float:
        """Seconds on a clock that nobody can set and that keeps counting during sleep."""

    @abstractmethod
    def find_shell(self, shell: Shell) -> str | None: ...

    def find_program(self, name: str, folders: Iterable[str]) -> str | None:
        found = (Path(path).absolute() for folder in folders if (path := shutil.which(name, path=folder)))
        # Homebrew's folders are a user's, and so is an archive that tar unpacked with its owners.
        program = exposure.first_closed(found) if self.is_privileged() else next(found, None)
        return str(program) if program else None

    @abstractmethod
    def roles(self) -> frozenset[Role]: ...

    @abstractmethod
    def own_account(self) -> Account: ...

    @abstractmethod
    def user_account(self, fallback: str | None) -> Account:
        """Who a privileged device agent runs a `user` tool as, or Refused."""

    def account_for(self, role: Role, fallback: str | None) -> Account:
        if self.is_privileged():
            return self.own_account() if role is Role.ADMINISTRATOR else self.user_account(fallback)
        if role is Role.ADMINISTRATOR:
            raise Refused(
                "This tool needs the administrator role, but the device agent runs as an ordinary user. "
                "Start the device agent as root or as an administrator."
            )
        return self.own_account()

    def scripts_folder(self, state_dir: Path) -> Path:
        """Where each run gets a folder for its files. Every account that runs scripts can reach it."""
        return state_dir

    def environments_folder(self, state_dir: Path) -> Path:
        """Where Python tools' packages are kept. Every account that runs scripts can reach it."""
        return state_dir.absolute() / "python"

    def create_run_folder(self, path: Path) -> None:
        """It stays the device agent's, so no other account can plant or swap a file in it."""
        path.mkdir(mode=0o755)
        path.chmod(0o755)

    def protect(self, secret: bytes) -> bytes:
        """The form in which a key is stored in the state folder."""
        return secret

    def unprotect(self, stored: bytes) -> bytes:
        """Raises ValueError for what `protect` did not make on this device."""
        return stored

    @abstractmethod
    def write_for(self, account: Account, path: Path, content: bytes) -> None:
        """Create a file that this account can read, and no other ordinary one."""

    @abstractmethod
    def start(
        self, command: Sequence[str], environment: Mapping[str, str], account: Account, mark: str
    ) -> Child:
        """Start a shell whose standard input is a pipe. `mark` is unique to it."""

    @abstractmethod
    def end_tree(self, trace: Trace) -> None:
        """End the shell and everything that it started."""

    def left_behind(self, trace: Trace) -> list[Leftover]:
        """What remains of the shell's own session."""
        return []

    @abstractmethod
    def release(self, trace: Trace) -> bool:
        """Stop containing what is left of the tree. False means to try again later."""
