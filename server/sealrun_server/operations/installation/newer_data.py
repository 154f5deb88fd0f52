"""Finding and reading the data that a restore replaces, which may know of revocations that the backup does not."""

import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import Connection, Table, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from sealrun_server.access.people import secret_fits
from sealrun_server.audit.log import head
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.operations.installation.baseline import DECIDING
from sealrun_server.operations.installation.compared import DAMAGE, Row, compared_rows
from sealrun_server.operations.installation.memory import Mark, Memory, Period, recall
from sealrun_server.store import engine
from sealrun_server.store.copying import copy_what_is_readable
from sealrun_server.store.tables import audit_entries, people, restore_memory
from sealrun_server.store.transaction import Transaction, new_id

# Begins the name of a folder or a schema that a restore set aside. The time follows.
ASIDE_PREFIX = "replaced_"
_ENTRY = audit_entries.c
_MARKS = select(*_ENTRY["number", "hash", "at"]).order_by(_ENTRY.number)


@dataclass
class NewerData:
    place: str
    period: Period
    # Set where it does not continue the backup: the time of the last backup that both descend from.
    parted_at: int | None

    def rows(self, table: Table) -> list[Row]:
        return list(self.period.rows.get(table.name, {}).values())


@dataclass
class Found:
    # What the backup does not know of, newest first.
    data: list[NewerData] = field(default_factory=list)
    # All that is to be remembered, newest first.
    periods: dict[Mark, Period] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def is_complete(self) -> bool:
        """Data that continues the backup has been through every restore before its own."""
        return any(each.parted_at is None and not each.period.damaged for each in self.data)

    def warn_of_damage(self, place: str, tables: Iterable[str]) -> None:
        self.warnings.append(
            f"These tables in {place} are damaged, so what was revoked or disabled in them may be back: "
            f"{', '.join(sorted(tables))}."
        )


def earlier_folders(folder: Folder) -> list[Folder]:
    """The data folder, then what earlier restores set aside there, newest first."""
    return [folder, *map(Folder, sorted(folder.path.glob(f"{ASIDE_PREFIX}*"), reverse=True))]


def find_newer_data(folder: Folder, backup: Transaction, tables: list[Table]) -> Found:
    """The present data, and what it remembers. What was set aside is read only where those leave a gap."""
    found, own = Found(), _read_periods(backup.connection, backup, tables)
    for place, url, schema in _places(folder, backup.home):
        try:
            with engine.opened(url) as source:
                if schema:
                    name = source.dialect.identifier_preparer.quote(schema)
                    source.exec_driver_sql(f"SET search_path TO {name}")
                if not inspect(source).get_table_names():
                    continue
                periods = _read_periods(source, backup, tables)
        except (SQLAlchemyError, ValueError) as error:
            cause = getattr(error, "orig", error)
            found.warnings.append(f"Nothing was carried over from {place}, which cannot be read: {cause}.")
            continue
        if not periods:
            found.warnings.append(f"Nothing was carried over from {place}, which is another installation's.")
        for period in periods:
            if found.periods.setdefault(period.end, period) is period and not found.is_complete:
                where = place if period is periods[0] else "the data that an earlier restore replaced"
                _add_if_newer(found, where, period, backup, own)
        if found.is_complete:
            break
    is_continued = any(data.parted_at is None for data in found.data)
    if not is_continued:
        found.warnings.append(
            "The data of the server that made this backup was not found. "
            "Whatever was revoked or disabled there after the backup may be back."
        )
    # Then the backup is the last that is known of its own period.
    for period in own[1:] if is_continued else own:
        found.periods.setdefault(period.end, period)
    return found


def _add_if_newer(found: Found, place: str, period: Period, backup: Transaction, own: list[Period]) -> None:
    marks = _backup_marks(backup.connection)
    parted_at = None
    if set(marks[-1:]).isdisjoint(period.backups):
        is_known = any(each.end == period.end for each in own)
        if is_known or _mark(backup.connection, period.end.number) == period.end:
            return
        parted_at = max((each.at for each in set(marks).intersection(period.backups)), default=0)
    found.data.append(NewerData(place, period, parted_at))
    if period.damaged:
        found.warn_of_damage(place, period.damaged)


def _places(folder: Folder, home: Home) -> Iterator[tuple[str, str, str | None]]:
    """Newest first: how to name each to the admin, its address and its schema."""
    url = home.settings.database_url
    files: Iterable[Path] = (each.database for each in earlier_folders(folder))
    if url:
        yield "the PostgreSQL database", url, None
        with engine.opened(url) as connection:
            schemas = inspect(connection).get_schema_names()
        for name in sorted((each for each in schemas if each.startswith(ASIDE_PREFIX)), reverse=True):
            yield f"the schema {name}", url, name
    for path in filter(Path.exists, files):
        yield str(path), f"sqlite:///{path}", None


def _read_periods(source: Connection, backup: Transaction, tables: list[Table]) -> list[Period]:
    """A database's own period, then those that it remembers. There are none in another installation's."""
    if source is backup.connection:
        period, memory = _read_rows(backup, tables, set())
    else:
        with engine.opened("sqlite://") as copy:
            # A table may be missing, and its rows must not take those of others with them.
            copy.exec_driver_sql("PRAGMA foreign_keys=OFF")
            unreadable = copy_what_is_readable(
                source, copy, {each.name for each in (*tables, restore_memory)}
            )
            engine.upgrade(copy, vault=backup.home.vault)
            tx = Transaction(copy, backup.home)
            if tx.first(select(people)) and not secret_fits(tx):
                return []
            period, memory = _read_rows(tx, tables, unreadable)
    try:
        period.end, period.backups = Mark(*head(Transaction(source, backup.home))), _backup_marks(source)
        shared = _last_shared_entry(source, backup)
        began = memory.baseline
        # A machine's snapshot can part from the backup after the last restore. The baseline is then too old.
        if began and (shared <= began.audit_number or shared == head(backup)[0]):
            since = select(*_ENTRY["action", "person", "tool", "details"]).where(
                _ENTRY.number > began.audit_number, _ENTRY.action.in_(DECIDING)
            )
            with suppress(KeyError, *DAMAGE):
                period.decided = began.decided_since(period.rows, source.execute(since).all())
    except SQLAlchemyError:
        # Without its audit log, the data is taken to be newer.
        period.backups = _backup_marks(backup.connection)
    return [period, *memory.periods]


def _read_rows(tx: Transaction, tables: list[Table], unreadable: set[str]) -> tuple[Period, Memory]:
    rows, memory = {}, recall(tx)
    for table in (each for each in tables if each.name not in unreadable):
        with suppress(*DAMAGE):
            rows[table.name] = compared_rows(tx, table)
    damaged = unreadable | {each.name for each in tables if each.name not in rows}
    if memory is None:
        damaged.add(restore_memory.name)
    return Period(Mark(0, new_id("end"), tx.now), [], rows, None, sorted(damaged)), memory or Memory()


def _backup_marks(connection: Connection) -> list[Mark]:
    return [Mark(*row) for row in connection.execute(_MARKS.where(_ENTRY.action == "server.backup_started"))]


def _mark(connection: Connection, number: int) -> Mark | None:
    row = connection.execute(_MARKS.where(_ENTRY.number == number)).first()
    return Mark(*row) if row else None


def _last_shared_entry(source: Connection, backup: Transaction) -> int:
    """The logs agree up to one entry, and never after it."""
    numbers = range(1, head(backup)[0] + 1)
    return bisect.bisect_left(
        numbers, True, key=lambda each: _mark(source, each) != _mark(backup.connection, each)
    )
