"""macOS: the console user, and a sweep of the process table, since there are no cgroups."""

import os
import platform
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Collection, Iterable, Mapping, Sequence

import psutil

from sealrun_agent.systems import sweep
from sealrun_agent.systems.base import Account, Child
from sealrun_shared.errors import Refused
from sealrun_shared.tool import Platform

assert sys.platform != "win32"

from sealrun_agent.systems.posix import Posix  # noqa: E402

_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"
# Users can write to Homebrew's folders, so they stay off root's PATH.
_USER_PATH = f"{_PATH}:/usr/local/bin:/opt/homebrew/bin"
_NOT_PEOPLE = ("root", "loginwindow", "_mbsetupuser")


class PsutilTable:
    def pids(self) -> Iterable[int]:
        return psutil.pids()

    def process(self, pid: int) -> sweep.Process | None:
        try:
            process = psutil.Process(pid)
            with process.oneshot():
                is_zombie = process.status() == psutil.STATUS_ZOMBIE
                # psutil hashes the pid and the kernel's start time. create_time() shifts when the clock is set.
                birth = str(hash(process))
                # macOS calls every live process running, so none is known to be busy.
                return sweep.Process(pid, process.ppid(), os.getsid(pid), birth, is_zombie, is_busy=False)
        except (psutil.Error, OSError):
            return None

    def has_mark(self, pid: int, mark: str) -> bool:
        try:
            return psutil.Process(pid).environ().get(sweep.MARK_VARIABLE) == mark
        except (psutil.Error, OSError):
            return False

    def pipe_readers(self, pids: Collection[int]) -> set[int]:
        # psutil lists no pipes. lsof fails when one of the processes has gone, but still lists the others.
        command = [shutil.which("lsof", path=_PATH) or "lsof", "-nPw", "-Fpt", "-a", "-d0"]
        listing = _ask([*command, "-p", ",".join(map(str, pids))], check=False) or ""
        inputs = re.findall(r"^p(\d+)\n(?:f.*\n)?t(.*)", listing, re.MULTILINE)
        return set(pids) - {int(pid) for pid, kind in inputs if kind in ("CHR", "REG")}


class MacOS(Posix):
    platform = Platform.MACOS
    table = PsutilTable()
    # Its own folder, since its link is in /usr/local/bin, which Homebrew hands to a user.
    powershell_folders = ("/usr/local/microsoft/powershell/7",)

    def serial(self) -> str:
        listing = _ask(["/usr/sbin/ioreg", "-rd1", "-c", "IOPlatformExpertDevice"]) or ""
        found = re.search(r'"IOPlatformSerialNumber" = "([^"]*)"', listing)
        return found[1] if found else ""

    def os_version(self) -> str:
        return f"macOS {platform.mac_ver()[0]}"

    def uptime(self) -> float:
        # Unlike time.monotonic, this clock counts sleep on macOS.
        return time.clock_gettime(time.CLOCK_MONOTONIC)

    def signed_in_user(self) -> str:
        try:
            return super().signed_in_user()
        except Refused:
            return ""

    def logins(self) -> dict[str, str]:
        state = _ask(["/usr/sbin/scutil"], "show State:/Users/ConsoleUser\n")
        if state is None:
            raise Refused("The device could not tell who is signed in, because scutil failed. Try again.")
        return console_login(state)

    def environment_for(self, uid: int) -> dict[str, str]:
        return {"PATH": _USER_PATH if uid else _PATH, "LANG": "en_US.UTF-8"}

    def start(
        self, command: Sequence[str], environment: Mapping[str, str], account: Account, mark: str
    ) -> Child:
        if account.ids is None:
            return self._spawn(command, environment, mark)
        marked = {**environment, sweep.MARK_VARIABLE: mark}
        return self._spawn(command_as_user(command, marked, account.ids.user), {"PATH": _PATH}, mark)


def console_login(state: str) -> dict[str, str]:
    """From scutil's rendering of the key that SCDynamicStoreCopyConsoleUser reads."""
    name = re.search(r"^\s*Name : (.+)$", state, re.MULTILINE)
    if name is None or name[1] in _NOT_PEOPLE:
        return {}
    return {name[1]: ",".join(re.findall(r"Session\w*ID(?:Key)? : (\S+)", state))}


def command_as_user(command: Sequence[str], environment: Mapping[str, str], uid: int) -> list[str]:
    """launchctl joins the user's session. sudo takes on the groups, which setgroups cannot beyond 16."""
    return [
        *("/bin/launchctl", "asuser", str(uid)),
        *("/usr/bin/sudo", "-n", "-u", f"#{uid}", "--"),
        *("/usr/bin/env", "-i", *(f"{name}={value}" for name, value in environment.items())),
        *command,
    ]


def _ask(command: Sequence[str], request: str = "", check: bool = True) -> str | None:
    try:
        return subprocess.run(
            command, input=request, capture_output=True, errors="replace", timeout=10, check=check
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
