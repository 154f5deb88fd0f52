"""Moving a stopped installation from SQLite to PostgreSQL. The SQLite database is only read."""

import os
import sys
from pathlib import Path

import tomlkit
from sqlalchemy import Connection, inspect
from sqlalchemy.exc import StatementError

from sealrun_server.audit import log
from sealrun_server.home import locks
from sealrun_server.home.folder import Folder, replacing
from sealrun_server.home.home import Home
from sealrun_server.runs import presence
from sealrun_server.store import engine
from sealrun_server.store.copying import check_copy, copy_database
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Conflict, Invalid, NotFound


def move_to_postgres(folder: Folder, url: str) -> int:
    """The number of rows that were copied."""
    if not url.startswith(("postgresql://", "postgres://")):
        raise Invalid("The URL must look like postgresql://USER@HOST/DATABASE.")
    home = Home(folder)
    if home.settings.database_url:
        raise Conflict(
            "Only the SQLite database in the data folder can be moved, and database_url names another. "
            "Check settings.toml and SEALRUN_DATABASE_URL."
        )
    if not folder.database.exists():
        raise NotFound(f"{folder.database} is missing, so there is nothing to move. Restore a backup.")
    try:
        # The settings are written before the commit and take effect after it,
        # so that no crash leaves them naming an empty database.
        with locks.alone(folder), replacing(folder.settings) as new_settings:
            _write_settings(folder, new_settings, url)
            with (
                engine.opened(home.database_url) as source,
                engine.opened(url) as target,
                engine.transaction(source, writes=False),
                engine.transaction(target, writes=True),
            ):
                return _copy(home, source, target)
    except StatementError as error:
        raise engine.Unavailable(f"The move failed, and SQLite is still in use: {error.orig}") from error


def _write_settings(folder: Folder, path: Path, url: str) -> None:
    settings = tomlkit.parse(folder.settings.read_text(encoding="utf-8-sig"))
    settings["database_url"] = url
    path.write_bytes(tomlkit.dumps(settings).encode())
    if sys.platform != "win32":
        # When root makes the move, the server's own account must still be able to read them.
        os.chown(path, folder.settings.stat().st_uid, -1)


def _copy(home: Home, source: Connection, target: Connection) -> int:
    if inspect(target).get_table_names():
        raise Conflict("That database holds tables already. Give an empty one.")
    if target.exec_driver_sql("SELECT current_setting('server_encoding') = 'UTF8'").scalar() is not True:
        raise Invalid("That database cannot hold all text. Create one with `createdb -E UTF8 -T template0`.")
    copy_database(source, target)
    rows = check_copy(source, target)
    engine.upgrade(target, vault=home.vault)
    tx = Transaction(target, home)
    presence.forget_links(tx)
    log.record(tx, None, "server.moved_to_postgres", rows=rows)
    log.append_recorded(tx)
    return rows
