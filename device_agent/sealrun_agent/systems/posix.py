"""What Linux and macOS share: accounts, pipes and starting a shell."""

import asyncio
import functools
import os
import pwd
import subprocess
import sys
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sealrun_agent.systems import sweep
from sealrun_agent.systems.base import Account, Child, Ids, Leftover, Pipe, System, Trace
from sealrun_shared.errors import Refused
from sealrun_shared.text import quoted
from sealrun_shared.tool import Role, Shell

assert sys.platform != "win32"


class PosixPipe(Pipe):
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        os.set_blocking(descriptor, False)

    def read(self) -> bytes | None:
        try:
            return os.read(self._descriptor, 65536) or None
        except BlockingIOError:
            return b""

    def watch(self, callback: Callable[[], None]) -> None:
        asyncio.get_running_loop().add_reader(self._descriptor, callback)

    def unwatch(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)

    def abandon(self) -> None:
        try:
            if self.read() is not None and self.read() is not None:
                # Without a reader the program would die of SIGPIPE. This one outlives the device agent.
                os.set_blocking(self._descriptor, True)
                subprocess.run(
                    ["/bin/sh", "-c", "exec 3<&0; cat <&3 3<&- &"],
                    stdin=self._descriptor,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env={"PATH": os.defpath},
                    start_new_session=True,
                    check=False,
                )
        finally:
            os.close(self._descriptor)


class Posix(System):
    table: sweep.ProcessTable
    powershell_folders: tuple[str, ...] = ()

    @abstractmethod
    def logins(self) -> dict[str, str]:
        """The people at this device, root aside, each with something that identifies this sign-in."""

    @abstractmethod
    def environment_for(self, uid: int) -> dict[str, str]:
        """PATH, LANG and whatever else this system gives an account."""

    def is_privileged(self) -> bool:
        return os.geteuid() == 0

    def signed_in_user(self) -> str:
        if not self.is_privileged():
            return self.own_account().name
        people = list(self.logins())
        return people[0] if len(people) == 1 else ""

    def find_shell(self, shell: Shell) -> str | None:
        folders = []
        if shell in (Shell.BASH, Shell.ZSH):
            folders = os.get_exec_path(self.own_account().environment)
        elif shell is Shell.PWSH:
            folders = [*os.get_exec_path(), *self.powershell_folders]
        return self.find_program(shell, folders)

    def roles(self) -> frozenset[Role]:
        return frozenset(Role) if self.is_privileged() else frozenset({Role.USER})

    def own_account(self) -> Account:
        name, home = _name_and_home(os.geteuid())
        return Account(name, self._environment(name, home, os.geteuid()))

    def user_account(self, fallback: str | None) -> Account:
        logins = self.logins()
        if len(logins) > 1:
            raise Refused(
                "This tool runs as the signed-in user, but several people are signed in. "
                "Try again when only one is."
            )
        name = next(iter(logins), fallback)
        if name is None:
            raise Refused(
                "This tool runs as the signed-in user, but nobody other than root is signed in. "
                "Try again when someone is, or enrol the device with --user-account."
            )
        try:
            entry = pwd.getpwnam(name)
        except (KeyError, ValueError):
            raise Refused(
                f"This tool would run as {quoted(name)}, but the device has no such account. "
                "Create it, or enrol the device with another --user-account."
            ) from None
        if entry.pw_uid == 0:
            raise Refused(
                f"This tool has the user role, but the account {quoted(name)} is root. "
                "Enrol the device with an ordinary account as --user-account."
            )
        ids = Ids(entry.pw_uid, entry.pw_gid, frozenset(os.getgrouplist(name, entry.pw_gid)))
        return Account(name, self._environment(name, entry.pw_dir, ids.user), ids, logins.get(name, ""))

    def scripts_folder(self, state_dir: Path) -> Path:
        if not self.is_privileged():
            return state_dir
        # Root's state folder is closed to other accounts. /var/run also has room when /tmp is full.
        return Path("/var/run" if os.access("/var/run", os.W_OK) else "/tmp").resolve()

    def write_for(self, account: Account, path: Path, content: bytes) -> None:
        with open(path, "xb", opener=functools.partial(os.open, mode=0o500)) as file:
            file.write(content)
            if account.ids:
                os.fchown(file.fileno(), account.ids.user, account.ids.group)

    def end_tree(self, trace: Trace) -> None:
        sweep.kill(self.table, sweep.freeze(self.table, trace))

    def left_behind(self, trace: Trace) -> list[Leftover]:
        everyone = filter(None, map(self.table.process, self.table.pids()))
        left = [each for each in everyone if each.session == trace.pid and not each.is_zombie]
        readers = self.table.pipe_readers([each.pid for each in left]) if left else ()
        return [Leftover(each.pid in readers, each.is_busy) for each in left]

    def release(self, trace: Trace) -> bool:
        return True

    def _environment(self, name: str, home: str, uid: int) -> dict[str, str]:
        # Without a terminal's name, tput and clear fail. The codes that they print are removed from the output.
        return {
            "HOME": home,
            "USER": name,
            "LOGNAME": name,
            "TERM": "xterm-256color",
            **self.environment_for(uid),
        }

    def _spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        mark: str,
        pipe_owner: Ids | None = None,
        cgroup: str | None = None,
        **options: Any,
    ) -> Child:
        with ExitStack() as writing_ends, ExitStack() as undo:
            pipes = []
            for _ in range(2):
                reading, writing = os.pipe()
                undo.callback(os.close, reading)
                writing_ends.callback(os.close, writing)
                if pipe_owner:
                    os.fchown(writing, pipe_owner.user, pipe_owner.group)
                pipes.append((PosixPipe(reading), writing))
            (stdout, stdout_end), (stderr, stderr_end) = pipes
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=stdout_end,
                stderr=stderr_end,
                cwd="/",
                env={**environment, sweep.MARK_VARIABLE: mark},
                start_new_session=True,
                umask=0o022,
                **options,
            )
            undo.pop_all()
        shell = self.table.process(process.pid)
        return Child(process, stdout, stderr, Trace(mark, process.pid, shell.birth if shell else "", cgroup))


@functools.cache
def _name_and_home(uid: int) -> tuple[str, str]:
    try:
        entry = pwd.getpwuid(uid)
    except KeyError:
        # Containers often run under a number that has no account.
        return str(uid), "/"
    return entry.pw_name, entry.pw_dir
