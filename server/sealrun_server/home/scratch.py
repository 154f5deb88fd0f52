"""Temporary copies that do not outlast their command, however that ends."""

import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock

from sealrun_server.home.folder import UNFINISHED_PREFIX, Folder

_PREFIX = ".sealrun-scratch-"
# Release 0.1.0 left these in the data folder.
_EARLIER_PREFIXES = (".backup-", ".restore-")
_LOCK = "in-use.lock"
_ABANDONED_SECONDS = 600
_LOCKING_SECONDS = 60


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder, removed at the end. After a kill or a power cut, the next one there removes it."""
    _remove_unused(parent, _PREFIX)
    with (
        _unwinding_on_signals(),
        tempfile.TemporaryDirectory(dir=parent, prefix=_PREFIX) as name,
        filelock.FileLock(Path(name, _LOCK)),
    ):
        yield Path(name)


def remove_leftovers(folder: Folder) -> None:
    """Remove what killed commands left in the data folder."""
    for prefix in (_PREFIX, *_EARLIER_PREFIXES):
        _remove_unused(folder.path, prefix)
    for parent in (folder.path, folder.keys):
        for path in parent.glob(f"{UNFINISHED_PREFIX}*"):
            with suppress(OSError):
                if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()


def _remove_unused(parent: Path, prefix: str) -> None:
    for path in parent.glob(f"{prefix}????????"):
        with suppress(OSError, filelock.Timeout):
            # A new one that holds nothing may be about to be locked.
            is_old = time.time() - path.stat().st_mtime > _LOCKING_SECONDS
            if not path.is_symlink() and (is_old or any(each.name != _LOCK for each in path.iterdir())):
                with filelock.FileLock(path / _LOCK, timeout=0):
                    pass
                shutil.rmtree(path)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """By default these signals end Python at once, and no `finally` runs."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, lambda number, _: sys.exit(128 + number))
                    undo.callback(signal.signal, number, signal.SIG_DFL)
        yield
