"""The device agent's folder. Whoever can write there decides what this device trusts."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

import filelock

from sealrun_agent.systems import system
from sealrun_shared.errors import Conflict, Forbidden
from sealrun_shared.tool import Platform

# `status` holds the lock for an instant, which must not keep `run` from starting.
_LOCK_WAIT_SECONDS = 1


class Home:
    # How the folders of earlier enrolments begin.
    REPLACED = "replaced-"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.identity = path / "identity.json"
        self.enrolling_key = path / "enrolling.key"
        self.journal = path / "journal.sqlite3"
        self.cache = path / "cache"
        self.link_state = path / "link.json"
        self.log = path / "agent.log"
        self.shells = path / "shells"
        self._lock = path / "agent.lock"

    @classmethod
    def locate(cls) -> Self:
        chosen = os.environ.get("SEALRUN_AGENT_HOME")
        return cls(
            Path(chosen).expanduser().absolute() if chosen else _default_folder(system.is_privileged())
        )

    @classmethod
    def of_service(cls) -> Self:
        return cls(_default_folder(privileged=True))

    @property
    def journal_files(self) -> list[Path]:
        return [self.journal.with_name(self.journal.name + suffix) for suffix in ("", "-wal", "-shm")]

    def check_owner(self) -> None:
        written = (self.cache, self.shells, self.link_state, self.log, self._lock, *self.journal_files)
        for path in (self.path, self.identity, self.enrolling_key, *written):
            if _is_anothers(path):
                raise Forbidden(
                    f"{path} belongs to another account or is a link, so others could change what this device trusts. "
                    "Run the command as that account, remove it, or set SEALRUN_AGENT_HOME to a new folder."
                )

    def secure(self) -> None:
        """Create the folder if need be, and make it private."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            _create_private(self.path)
        self.check_owner()
        if not _is_private(self.path):
            # Closing a folder such as /tmp would lock every other program out of it.
            if any(self.path.iterdir()) and not (self.identity.exists() or self.enrolling_key.exists()):
                raise Conflict(
                    f"{self.path} holds other files and is open to other accounts. "
                    "Set SEALRUN_AGENT_HOME to a folder of its own."
                )
            _make_private(self.path)
            self.check_owner()
        # On Windows a file's own access list counts, however closed its folder is.
        for file in (self.identity, self.enrolling_key):
            if file.exists() and not is_protected(file):
                raise Forbidden(
                    f"Other accounts can change {file}, and so could have chosen what this device trusts. "
                    "Remove it, and enrol the device again."
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Make the folder private, and keep every other device agent out of it."""
        self.secure()
        lock = self._new_lock(_LOCK_WAIT_SECONDS)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Conflict(f"A device agent is already running in {self.path}. Stop it first.") from None
        try:
            yield
        finally:
            lock.release()

    def is_private(self) -> bool:
        return _is_private(self.path)

    def is_claimed(self) -> bool:
        try:
            with self._new_lock(0):
                return False
        except filelock.Timeout:
            return True

    def _new_lock(self, wait_seconds: float) -> filelock.BaseFileLock:
        # Python opens the lock file as not inheritable, so no script can keep holding it.
        # The file stays, since Windows will not name the owner of one that is being deleted.
        return filelock.FileLock(self._lock, timeout=wait_seconds, mode=0o600, preserve_lock_file=True)


def _is_anothers(path: Path) -> bool:
    try:
        return os.path.lexists(path) and not _is_ours(path)
    except FileNotFoundError:
        # The journal's side files come and go while a device agent starts or stops.
        return path.is_symlink()


def is_protected(file: Path) -> bool:
    """Whether no ordinary account, other than this one, owns the file or may change it."""
    if sys.platform == "win32":
        return not windows_security.others_can_change(file)
    return _is_ours(file) and not file.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def write_durably(path: Path, content: bytes) -> None:
    """After a crash or a power cut, the file holds either all of the old content or all of the new."""
    partial = path.with_name(path.name + ".partial")
    partial.unlink(missing_ok=True)
    with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
    if sys.platform != "win32":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _default_folder(privileged: bool) -> Path:
    if privileged and system.platform is Platform.LINUX:
        return Path("/var/lib/sealrun-agent")
    if privileged and system.platform is Platform.MACOS:
        return Path("/Library/Application Support/sealrun-agent")

    import platformdirs

    folders = platformdirs.PlatformDirs("sealrun-agent", appauthor=False)
    return folders.site_data_path if privileged else folders.user_state_path


if sys.platform == "win32":
    from sealrun_agent.systems import windows_security

    _create_private = windows_security.create_folder
    _is_ours = windows_security.is_ours
    _is_private = windows_security.is_private
    _make_private = windows_security.make_private

else:

    def _create_private(path: Path) -> None:
        path.mkdir(mode=0o700)

    def _is_ours(path: Path) -> bool:
        # The owner of a symbolic link can point it elsewhere.
        return path.lstat().st_uid == path.stat().st_uid == os.geteuid()

    def _is_private(path: Path) -> bool:
        return not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)

    def _make_private(path: Path) -> None:
        path.chmod(0o700)
