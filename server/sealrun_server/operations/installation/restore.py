"""Restoring a backup. All of it is unpacked and checked in a scratch folder before anything is replaced."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import tomlkit
from sqlalchemy import Connection, delete, inspect, select, true, update
from sqlalchemy.exc import DBAPIError, StatementError

from sealrun_server.access import people
from sealrun_server.access.credentials import FOLDER_TOKEN, issue_token, token_digest
from sealrun_server.access.oauth_grants import end_connections
from sealrun_server.access.principal import PersonRole
from sealrun_server.audit import checkpoints, log
from sealrun_server.home import archive, locks
from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.home import Home
from sealrun_server.home.scratch import remove_leftovers, scratch_folder
from sealrun_server.home.settings import load_settings
from sealrun_server.operations.base import moment
from sealrun_server.operations.installation.backup import private_files, public_files, read_files
from sealrun_server.operations.installation.baseline import take_baseline
from sealrun_server.operations.installation.carry_keys import carry_keys
from sealrun_server.operations.installation.carry_over import RULES, carry_over
from sealrun_server.operations.installation.carry_settings import carry_authority, carry_settings
from sealrun_server.operations.installation.memory import Memory, remember
from sealrun_server.operations.installation.newer_data import ASIDE_PREFIX, Found, find_newer_data
from sealrun_server.operations.installation.resuming import Outcome, Review, review
from sealrun_server.runs import presence
from sealrun_server.runs.records import EXECUTIONS, UNFINISHED_ONLY, Move, move
from sealrun_server.runs.results import LOST
from sealrun_server.runs.status import Status
from sealrun_server.store import engine, replicas
from sealrun_server.store.copying import copy_database, move_tables
from sealrun_server.store.tables import (
    allow_rules,
    challenges,
    credentials,
    executions,
    lost_trust_documents,
    restore_holds,
    trust_documents,
)
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.text import quoted


class Restored(Review):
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
        if not replace and set(_replaced(folder, with_keys=header.has_keys)) - {folder.admin_token}:
            raise Conflict(f"{folder.path} holds an installation. Add --replace to set it aside and restore.")
        staged, carrier = Folder(scratch), scratch / "carrier.db"
        _unpack(folder, staged, backup.unpack(key, carrier), header)
        warnings = carry_settings(folder, staged)
        home = _open(folder, staged)
        warnings += carry_authority(folder, home)
        aside = folder.path / f"{ASIDE_PREFIX}{datetime.now(UTC):%Y%m%d_%H%M%S_%f}"
        try:
            with ExitStack() as undo:
                with _migrated(carrier, home) as source, engine.opened(home.database_url) as target:
                    compared = [*RULES, trust_documents, lost_trust_documents]
                    found = find_newer_data(folder, Transaction(source, home), compared)
                    found.warnings += warnings
                    in_folder = target.dialect.name == "sqlite"
                    with engine.transaction(source, writes=False), engine.transaction(target, writes=True):
                        had_tables = _make_room(target, aside.name, replace=replace)
                        copy_database(source, target)
                        restored = _make_safe(Transaction(target, home), folder, header, found)
                        with_keys = header.has_keys or _key_files(staged) != _key_files(folder)
                        old = _replaced(folder, with_keys=with_keys)
                        # A failure here must still be able to roll PostgreSQL back.
                        if not in_folder:
                            _swap(folder, old, aside, _replaced(staged, with_keys=with_keys), undo)
                # And a SQLite file must be closed before it moves.
                if in_folder:
                    _swap(folder, old, aside, _replaced(staged, with_keys=with_keys), undo)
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


def _replaced(folder: Folder, *, with_keys: bool) -> list[Path]:
    """The database goes with its write-ahead log, which would corrupt another. Settings come last."""
    database = folder.path.glob(f"{folder.database.name}*")
    paths = [
        *database,
        *public_files(folder),
        *reversed(private_files(folder) if with_keys else [folder.admin_token]),
    ]
    return list(filter(Path.exists, paths))


def _key_files(folder: Folder) -> dict[str, bytes]:
    return read_files(folder, [folder.keys])


def _unpack(folder: Folder, staged: Folder, files: dict[str, bytes], header: archive.Header) -> None:
    allowed = public_files(staged) + (private_files(staged) if header.has_keys else [])
    for name, content in files.items():
        if staged.path / name.partition("/")[0] not in allowed:
            raise archive.damaged(f"it holds the stray file {quoted(name)}")
        write_private(staged.path / name, content)
    if not header.has_keys:
        load_settings(folder)
        for name, content in read_files(folder, private_files(folder)).items():
            write_private(staged.path / name, content)


def _open(folder: Folder, staged: Folder) -> Home:
    """The installation that the backup makes, opened as a server would open it."""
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


def _make_safe(tx: Transaction, folder: Folder, header: archive.Header, found: Found) -> Restored:
    """Since the backup, any unfinished run may have run and any credential may have been revoked."""
    unknown = _lose_unfinished(tx)
    presence.forget_links(tx)
    # Each may have been revoked or used since.
    tx.execute(delete(allow_rules))
    tx.execute(delete(challenges))
    end_connections(tx, true())
    holder_ids = _end_folder_tokens(tx)
    carried = carry_over(tx, found) + carry_keys(tx, folder, found)
    remember(tx, Memory(list(found.periods.values()), take_baseline(tx, RULES)))
    outcome = Outcome(
        backup_made_at=moment(header.created_at),
        unknown_executions=unknown,
        carried_over=carried,
        warnings=found.warnings,
    )
    _hold(tx, outcome, holder_ids)
    tx.add_up()
    log.append_recorded(tx)
    checkpoints.write_checkpoints(tx.home, checkpoints.advance(tx, checkpoints.read_checkpoints(tx.home)))
    return Restored(**dict(review(tx, outcome)))


def _lose_unfinished(tx: Transaction) -> int:
    message, unknown = f"The server was restored from a backup made before this run ended. {LOST}", 0
    while unfinished := tx.all(EXECUTIONS.where(UNFINISHED_ONLY).limit(1000)):
        move(tx, [Move(each, Status.UNKNOWN, message) for each in unfinished])
        unknown += len(unfinished)
    # A device forgets what it has reported, so its word that an order never came no longer counts.
    tx.execute(update(executions).where(executions.c.status == Status.UNKNOWN).values(instance=None))
    return unknown


def _end_folder_tokens(tx: Transaction) -> set[str]:
    """Gives whose they were. They stay listed as expired, so that what they made can still be revoked."""
    of_folder = {"client_id": None, "name": FOLDER_TOKEN, "expires_at": None}
    holder_ids = {row.person_id for row in tx.all(select(credentials).filter_by(**of_folder))}
    tx.execute(update(credentials).filter_by(**of_folder).values(expires_at=tx.now, proof=""))
    return holder_ids


def _hold(tx: Transaction, outcome: Outcome, holder_ids: set[str]) -> None:
    """The new token is for whoever held the old one, if they are still an admin."""
    admin_ids = [each.id for each in people.admins(tx) if people.is_genuine(tx, each)]
    if not admin_ids:
        name = f"recovery-{moment(tx.now):%Y%m%d-%H%M%S}"
        admin_ids = [people.add_person(tx, name, [PersonRole.ADMIN])]
        log.record(tx, None, "person.added", name=name, roles=[PersonRole.ADMIN], by="a restore")
    token_id, token = issue_token(tx, max(admin_ids, key=holder_ids.__contains__), FOLDER_TOKEN)
    write_private(tx.home.folder.admin_token, token.encode())
    kept = outcome.model_dump(mode="json")
    tx.upsert(restore_holds, [{"id": 1, "token_hash": token_digest(tx, token), "outcome": kept}])
    log.record(tx, None, "server.restored", token_id=token_id, **kept)


def _swap(folder: Folder, old: list[Path], aside: Path, new: list[Path], undo: ExitStack) -> None:
    """Settings leave first and arrive last, so that no server starts from a half-restored folder."""
    if old:
        aside.mkdir(mode=0o700)
        undo.callback(aside.rmdir)
    for paths, destination in ((old[::-1], aside), (new, folder.path)):
        for path in filter(Path.exists, paths):
            undo.callback(path.rename(destination / path.name).rename, path)
