"""Linux: logind says who is signed in, and a cgroup or else a subreaper contains each script."""

import functools
import os
import platform
import re
import stat
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sealrun_agent.systems import cgroups, sweep
from sealrun_agent.systems.base import Account, Child, Trace
from sealrun_shared import limits
from sealrun_shared.tool import Platform, Shell, digest_of

assert sys.platform == "linux"

from sealrun_agent.systems.posix import Posix  # noqa: E402

_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PR_SET_CHILD_SUBREAPER = 36


class ProcTable:
    """Reads /proc itself, since loading psutil would stay in the device agent's memory."""

    def pids(self) -> Iterable[int]:
        return [int(entry.name) for entry in Path("/proc").iterdir() if entry.name.isdigit()]

    def process(self, pid: int) -> sweep.Process | None:
        # The program's name comes first, in brackets, and may hold anything.
        fields = _read(f"/proc/{pid}/stat").rpartition(b") ")[2].split()
        if not fields:
            return None
        birth = f"{_boot_id()}/{int(fields[19])}"
        is_zombie, is_busy = fields[0] == b"Z", fields[0] in (b"R", b"D")
        return sweep.Process(pid, int(fields[1]), int(fields[3]), birth, is_zombie, is_busy)

    def has_mark(self, pid: int, mark: str) -> bool:
        return f"{sweep.MARK_VARIABLE}={mark}".encode() in _read(f"/proc/{pid}/environ").split(b"\0")

    def pipe_readers(self, pids: Collection[int]) -> set[int]:
        readers = set(pids)
        for pid in pids:
            with suppress(OSError):
                if not stat.S_ISFIFO(Path(f"/proc/{pid}/fd/0").stat().st_mode):
                    readers.remove(pid)
        return readers


class Linux(Posix):
    platform = Platform.LINUX
    table = ProcTable()
    # The files that libsystemd's sd-login reads. Asking loginctl would cost more than a whole run.
    sessions = Path("/run/systemd/sessions")
    environments = Path("/var/cache/sealrun-agent")

    def serial(self) -> str:
        serial = _read("/sys/class/dmi/id/product_serial") or _read("/proc/device-tree/serial-number")
        return serial.decode(errors="replace").strip("\0 \n")

    def os_version(self) -> str:
        try:
            return platform.freedesktop_os_release()["PRETTY_NAME"]
        except OSError:
            return f"Linux {platform.release()}"

    def uptime(self) -> float:
        return time.clock_gettime(time.CLOCK_BOOTTIME)

    def find_shell(self, shell: Shell) -> str | None:
        if shell is not Shell.PYTHON:
            return super().find_shell(shell)
        own = Path(sys.executable).resolve()
        if not self.is_privileged() or all(folder.stat().st_mode & stat.S_IXOTH for folder in own.parents):
            return str(own)
        # A `user` tool cannot start a Python in root's home folder.
        other = self.find_program("python3", _PATH.split(":"))
        version = other and re.fullmatch(r"python3\.(\d+)", Path(other).resolve().name)
        return other if version and (3, int(version[1])) >= limits.OLDEST_PYTHON else str(own)

    def environments_folder(self, state_dir: Path) -> Path:
        if not self.is_privileged():
            return super().environments_folder(state_dir)
        # Root's state folder is closed to other accounts, and /run may forbid loading libraries.
        return self.environments / digest_of(os.fsencode(state_dir.absolute()))[:16]

    def logins(self) -> dict[str, str]:
        logins: dict[str, str] = {}
        with suppress(FileNotFoundError):
            for path in sorted(self.sessions.iterdir()):
                # Beside the sessions lie half-written files, and FIFOs that would block a reader.
                if path.name.isalnum():
                    lines = os.fsdecode(_read(path)).splitlines()
                    session = dict(line.split("=", 1) for line in lines if "=" in line)
                    if _is_a_person_at_the_device(session):
                        logins.setdefault(session["USER"], f"{path.name}/{session.get('REALTIME')}")
        return logins

    def environment_for(self, uid: int) -> dict[str, str]:
        environment = {"PATH": _PATH, "LANG": "C.UTF-8"}
        runtime = f"/run/user/{uid}"
        if uid != 0 and os.access(runtime, os.F_OK):
            environment["XDG_RUNTIME_DIR"] = runtime
            environment["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={runtime}/bus"
        return environment

    def start(
        self, command: Sequence[str], environment: Mapping[str, str], account: Account, mark: str
    ) -> Child:
        options: dict[str, Any] = {}
        if ids := account.ids:
            # Linux checks a pipe's owner when a script opens /dev/stdout or /dev/stderr.
            options = {"user": ids.user, "group": ids.group, "extra_groups": ids.groups, "pipe_owner": ids}
        if cgroup := cgroups.create(f"sealrun-{mark}"):
            try:
                child = self._spawn(command, environment, mark, cgroup=str(cgroup), **options)
            except OSError:
                cgroups.remove(cgroup)
                raise
            try:
                # In time, because a shell starts nothing until it is given its script.
                cgroups.add(cgroup, child.process.pid)
            except OSError:
                with child.process:
                    child.process.kill()
                child.stdout.abandon()
                child.stderr.abandon()
                cgroups.remove(cgroup)
            else:
                return child
        # The setting survives exec, so the shell itself adopts every orphan of its script.
        return self._spawn(command, environment, mark, preexec_fn=_subreaper_call(), **options)

    def end_tree(self, trace: Trace) -> None:
        # The sweep also finds what left the cgroup, as `su -` does on joining a login session.
        super().end_tree(trace)
        if trace.cgroup and not cgroups.holds_this_process(cgroup := Path(trace.cgroup)):
            cgroups.kill(cgroup)
            sweep.wait_until(lambda: cgroups.is_empty(cgroup))

    def release(self, trace: Trace) -> bool:
        return trace.cgroup is None or cgroups.remove(Path(trace.cgroup))


def _is_a_person_at_the_device(session: Mapping[str, str]) -> bool:
    """In front on a seat, or on a remote desktop. SSH, cron and the login screen do not count."""
    # A session's owner can set its TYPE, even over SSH.
    kind = session.get("ORIGINAL_TYPE", session.get("TYPE"))
    return (
        session.get("CLASS") in ("user", "user-light")
        and session.get("STATE") == "active"
        and ("SEAT" in session or kind in ("x11", "wayland"))
        and session.get("UID") != "0"
        and "USER" in session
    )


def _read(path: str | Path) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""


@functools.cache
def _boot_id() -> str:
    return _read("/proc/sys/kernel/random/boot_id").decode().strip()


@functools.cache
def _subreaper_call() -> Callable[[], object]:
    """Prepared beforehand: between fork and exec, nothing may import or take a lock."""
    import ctypes

    arguments = map(ctypes.c_ulong, (1, 0, 0, 0))
    return functools.partial(ctypes.CDLL(None).prctl, _PR_SET_CHILD_SUBREAPER, *arguments)
