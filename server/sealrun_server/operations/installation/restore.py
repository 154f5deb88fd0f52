"""Restoring a backup. All of it is unpacked and checked in a scratch folder before anything is replaced."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from pydantic import BaseModel
from sqlalchemy import Connection, Select, case, delete, func, inspect, select, true, update
from sqlalchemy.exc import DBAPIError, StatementError

from sealrun_server.access.credentials import Audience
from sealrun_server.access.oauth_grants import end_connections
from sealrun_server.access.organization import write_choices
from sealrun_server.audit import checkpoints, log
from sealrun_server.home import archive, locks
from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.home import Home
from sealrun_server.home.scratch import remove_leftovers, scratch_folder
from sealrun_server.home.settings import load_settings
from sealrun_server.operations.base import moment
from sealrun_server.operations.installation.backup import private_files, public_files, read_files
from sealrun_server.runs import presence
from sealrun_server.runs.records import EXECUTIONS, UNFINISHED_ONLY, Move, move
from sealrun_server.runs.results import LOST
from sealrun_server.runs.status import Status
from sealrun_server.store import engine, replicas
from sealrun_server.store.copying import copy_database, move_tables
from sealrun_server.store.tables import (
    allow_rules,
    clients,
    credentials,
    devices,
    executions,
    invites,
    people,
)
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.text import quoted


class Restored(BaseModel):
    backup_made_at: datetime
    database: str
    unknown_executions: int
    credentials: list[dict[str, Any]]
    clients: list[dict[str, Any]]
    devices: list[dict[str, Any]]
    open_invites: int
    set_aside: Path | None = None
    set_aside_schema: str | None = None


def restore(folder: Folder, backup: archive.Archive, passphrase: str | None, *, replace: bool) -> Restored:
    header = backup.header
    if not header.has_keys:
        key = archive.server_key(header, folder)
    elif passphrase:
        key = archive.passphrase_key(header, passphrase)
    else:
        raise Invalid(
            "This backup needs its passphrase. Set SEALRUN_BACKUP_PASSPHRASE or give --passphrase-file."
        )
    with _locked(folder), scratch_folder(folder.path) as scratch:
        old = [path for path in _replaced(folder, header) if path.exists()]
        if old and not replace:
            raise Conflict(f"{folder.path} holds an installation. Add --replace to set it aside and restore.")
        staged, carrier = Folder(scratch), scratch / "carrier.db"
        home = _stage(folder, staged, backup.unpack(key, carrier), header)
        aside = folder.path / f"replaced_{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        try:
            with ExitStack() as undo:
                with _migrated(carrier, home) as source, engine.opened(home.database_url) as target:
                    in_folder = target.dialect.name == "sqlite"
                    with engine.transaction(source, writes=False), engine.transaction(target, writes=True):
                        had_tables = _make_room(target, aside.name, replace=replace)
                        copy_database(source, target)
                        restored = _make_safe(Transaction(target, home), header)
                        # A failure here must still be able to roll PostgreSQL back.
                        if not in_folder:
                            _swap(folder, old, aside, _replaced(staged, header), undo)
                # And a SQLite file must be closed before it moves.
                if in_folder:
                    _swap(folder, old, aside, _replaced(staged, header), undo)
                undo.pop_all()
        except (StatementError, msgspec.DecodeError) as error:
            cause = error.orig if isinstance(error, StatementError) else error
            raise engine.Unavailable(
                f"The database cannot be restored, and nothing was changed: {cause}"
            ) from error
    restored.set_aside = aside if old else None
    restored.set_aside_schema = aside.name if had_tables else None
    return restored


@contextmanager
def _locked(folder: Folder) -> Iterator[None]:
    folder.path.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locks.alone(folder):
        remove_leftovers(folder)
        yield
    folder.path.chmod(0o700)


def _replaced(folder: Folder, header: archive.Header) -> list[Path]:
    """The database goes with its write-ahead log, which would corrupt another. Settings come last."""
    database = folder.path.glob(f"{folder.database.name}*")
    return [*database, *public_files(folder), *reversed(private_files(folder) if header.has_keys else [])]


def _stage(folder: Folder, staged: Folder, files: dict[str, bytes], header: archive.Header) -> Home:
    """The installation that the backup makes, opened as a server would open it."""
    allowed = public_files(staged) + (private_files(staged) if header.has_keys else [])
    for name, content in files.items():
        if staged.path / name.partition("/")[0] not in allowed:
            raise archive.damaged(f"it holds the stray file {quoted(name)}")
        write_private(staged.path / name, content)
    if not header.has_keys:
        load_settings(folder)
        for name, content in read_files(folder, private_files(folder)).items():
            write_private(staged.path / name, content)
    # Never the database that the backup names: a rehearsal elsewhere must not reach the live one.
    database_url = load_settings(folder).database_url if folder.settings.exists() else None
    try:
        settings = tomlkit.parse(staged.settings.read_text(encoding="utf-8-sig"))
        settings.pop("database_url", None)
        write_private(staged.settings, tomlkit.dumps(settings).encode())
        if database_url := load_settings(staged).database_url or database_url:
            settings["database_url"] = database_url
            write_private(staged.settings, tomlkit.dumps(settings).encode())
        if database_url and database_url.startswith("sqlite"):
            raise Invalid("Restore keeps SQLite in the data folder. Remove the setting database_url first.")
        return Home(staged)
    except (OSError, ValueError, msgspec.DecodeError) as error:
        raise archive.damaged("a key, the settings or the trust document is missing or unreadable") from error


@contextmanager
def _migrated(carrier: Path, home: Home) -> Iterator[Connection]:
    with ExitStack() as stack:
        try:
            source = stack.enter_context(engine.opened(f"sqlite:///{carrier}"))
            if engine.schema_version(source) is None:
                raise archive.damaged("it holds no Sealrun database")
            engine.migrate(source.engine, home.vault)
        except DBAPIError as error:
            raise archive.damaged(str(error.orig)) from error
        yield source


def _make_room(target: Connection, schema: str, *, replace: bool) -> bool:
    """True if tables were set aside."""
    if replicas.alive(target):
        raise Conflict("A server is running on that database. Stop every replica first.")
    if not inspect(target).get_table_names():
        return False
    if engine.schema_version(target) is None or not inspect(target).has_table(executions.name):
        raise Conflict("That database holds another program's tables. Give an empty one.")
    if not replace:
        raise Conflict("That database holds an installation. Add --replace to set it aside and restore.")
    move_tables(target, schema)
    return True


def _make_safe(tx: Transaction, header: archive.Header) -> Restored:
    """Since the backup, any unfinished run may have run and any credential may have been revoked."""
    message, unknown = f"The server was restored from a backup made before this run ended. {LOST}", 0
    while unfinished := tx.all(EXECUTIONS.where(UNFINISHED_ONLY).limit(1000)):
        move(tx, [Move(each, Status.UNKNOWN, message) for each in unfinished])
        unknown += len(unfinished)
    # A device forgets what it has reported, so its word that an order never came no longer counts.
    tx.execute(update(executions).where(executions.c.status == Status.UNKNOWN).values(instance=None))
    presence.forget_links(tx)
    tx.execute(delete(allow_rules))
    # Their refresh tokens may have been used since.
    end_connections(tx, true())
    write_choices(tx, ai_paused=True)
    made_at = moment(header.created_at)
    log.record(
        tx, None, "server.restored", backup_made_at=made_at, unknown_executions=unknown, ai_paused=True
    )
    log.append_recorded(tx)
    checkpoints.write_checkpoints(tx.home, checkpoints.advance(tx, checkpoints.read_checkpoints(tx.home)))
    return _review(tx, made_at, unknown)


def _review(tx: Transaction, made_at: datetime, unknown: int) -> Restored:
    def listed(query: Select[*tuple[Any, ...]]) -> list[dict[str, Any]]:
        return [row._asdict() for row in tx.all(query.order_by("name"))]

    person = people.c.name.label("person")
    # A link is named after its maker's id, which tells a reader nothing.
    name = case((credentials.c.audience == Audience.LINK, "sign-in link"), else_=credentials.c.name)
    tokens = select(credentials.c.id, name.label("name"), person, people.c.roles).join_from(
        credentials, people
    )
    owned = select(clients.c.id, clients.c.name, person).join_from(clients, people)
    enrolled = select(devices.c.id, devices.c.name, devices.c.platform)
    return Restored(
        backup_made_at=made_at,
        database=tx.connection.dialect.name,
        unknown_executions=unknown,
        credentials=listed(tokens.where(credentials.c.client_id.is_(None))),
        clients=listed(owned.where(clients.c.revoked_at.is_(None))),
        devices=listed(enrolled.where(devices.c.revoked_at.is_(None))),
        open_invites=tx.scalar(
            select(func.count()).where(invites.c.uses_left > 0, invites.c.expires_at > tx.now)
        ),
    )


def _swap(folder: Folder, old: list[Path], aside: Path, new: list[Path], undo: ExitStack) -> None:
    """Settings leave first and arrive last, so that no server starts from a half-restored folder."""
    if old:
        aside.mkdir(mode=0o700)
        undo.callback(aside.rmdir)
    for paths, destination in ((old[::-1], aside), (new, folder.path)):
        for path in filter(Path.exists, paths):
            undo.callback(path.rename(destination / path.name).rename, path)
