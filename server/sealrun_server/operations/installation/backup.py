"""Backing up an installation from its folder, while it serves."""

from pathlib import Path

from sqlalchemy.exc import DBAPIError

from sealrun_server.audit import log
from sealrun_server.home import archive
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.home.scratch import remove_leftovers, scratch_folder
from sealrun_server.store import engine
from sealrun_server.store.copying import copy_database
from sealrun_server.store.transaction import Transaction, now_ms
from sealrun_shared.errors import Conflict, Invalid, NotFound

_SHORTEST_PASSPHRASE = 12


def public_files(folder: Folder) -> list[Path]:
    return [folder.checkpoints, folder.first_trust, folder.authority]


def private_files(folder: Folder) -> list[Path]:
    """Only in a backup with a passphrase. Settings may hold passwords and tokens."""
    return [folder.settings, folder.admin_token, folder.keys]


def back_up(folder: Folder, path: Path, passphrase: str | None) -> archive.Header:
    home = Home(folder)
    if passphrase is not None and len(passphrase) < _SHORTEST_PASSPHRASE:
        raise Invalid(f"The passphrase guards every key. Use at least {_SHORTEST_PASSPHRASE} characters.")
    if path.exists():
        raise Conflict(f"{path} already exists, and backup overwrites nothing. Choose another name.")
    if not home.settings.database_url and not folder.database.exists():
        raise NotFound(f"{folder.database} is missing, so there is nothing to back up. Restore a backup.")
    header = archive.Header(now_ms(), has_keys=passphrase is not None)
    key = archive.passphrase_key(header, passphrase) if passphrase else archive.server_key(header, folder)
    # Before the snapshot, so that no checkpoint is ahead of it.
    files = read_files(folder, public_files(folder) + (private_files(folder) if passphrase else []))
    remove_leftovers(folder)
    # In the data folder, so that the database is never in clear anywhere else.
    with scratch_folder(folder.path) as scratch:
        snapshot = Folder(scratch).database
        try:
            _take_snapshot(home, snapshot, has_keys=header.has_keys)
        except DBAPIError as error:
            raise engine.Unavailable(f"The database cannot be copied: {error.orig}") from error
        archive.write_archive(path, header, key, files, snapshot)
    return header


def read_files(folder: Folder, paths: list[Path]) -> dict[str, bytes]:
    found = [each for path in paths for each in (path.rglob("[!.]*") if path.is_dir() else [path])]
    return {path.relative_to(folder.path).as_posix(): path.read_bytes() for path in found if path.is_file()}


def _take_snapshot(home: Home, path: Path, *, has_keys: bool) -> None:
    with engine.opened(home.database_url) as source:
        with engine.transaction(source, writes=True):
            tx = Transaction(source, home)
            log.record(tx, None, "server.backup_started", with_keys=has_keys)
            log.append_recorded(tx)
        if source.dialect.name == "sqlite":
            engine.copy_sqlite(source, path)
            return
        with (
            engine.opened(f"sqlite:///{path}") as target,
            engine.transaction(source, writes=False),
            engine.transaction(target, writes=True),
        ):
            copy_database(source, target)
