"""Where each thing lives in the data folder. Light enough for the CLI to import on every call."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

import platformdirs

# Begins the name of a file that is still being written.
UNFINISHED_PREFIX = ".new-"


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.settings = self.path / "settings.toml"
        self.database = self.path / "sealrun.db"
        self.admin_token = self.path / "admin.token"
        self.first_trust = self.path / "trust.json"
        self.checkpoints = self.path / "audit-checkpoints.json"
        self.keys = self.path / "keys"
        self.later_trust = self.keys / "later-trust.json"
        self.authority = self.path / "ca.pem"
        self.certificate = self.keys / "tls.pem"
        self.lock = self.path / "serve.lock"

    @classmethod
    def from_environment(cls) -> Self:
        named = os.environ.get("SEALRUN_HOME")
        return cls(Path(named).expanduser() if named else platformdirs.user_data_path("sealrun", False))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """An empty file to fill, readable only by its owner, which then replaces `path` in one step, durably."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=UNFINISHED_PREFIX)
    new = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield new
            os.fsync(file.fileno())
        new.replace(path)
        sync_folder(path.parent)
    finally:
        new.unlink(missing_ok=True)


def sync_folder(path: Path) -> None:
    """A new name survives a power cut only after this. Windows cannot open a folder."""
    if sys.platform != "win32":
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def write_private(path: Path, data: bytes) -> None:
    with replacing(path) as new:
        new.write_bytes(data)
