"""Finding and reading the data that a restore replaces, which may know of revocations that the backup does not."""

import bisect
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, inspect, select
from sqlalchemy.exc import SQLAlchemyError

from sealrun_server.access.people import secret_fits
from sealrun_server.audit.log import head
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.operations.installation.baseline import DECIDING, Baseline, Row, baselines_among
from sealrun_server.store import engine
from sealrun_server.store.copying import copy_what_is_readable
from sealrun_server.store.tables import audit_entries, people
from sealrun_server.store.transaction import Transaction

# Begins the name of a folder or a schema that a restore set aside. The time follows.
ASIDE_PREFIX = "replaced_"


@dataclass
class NewerData:
    place: str
    # In today's schema. A table that could not be read is left out.
    rows: dict[Table, list[Row]]
    # Set where it does not continue the backup: the time of the last audit entry that both have.
    parted_at: int | None
    newest_hash: str
    baselines: list[Baseline]


@dataclass
class Found:
    data: list[NewerData] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # The newest audit hash of each database that was read whole.
    sources: set[str] = field(default_factory=set)

    def baseline_of(self, newer: NewerData) -> Baseline:
        """What its restore carried over is no decision, as long as the data that it came from can speak for itself."""
        return next((each for each in newer.baselines if each.sources <= self.sources), Baseline())

    def warn_of_damage(self, place: str, tables: Iterable[str]) -> None:
        self.warnings.append(
            f"These tables in {place} are damaged, so what was revoked or disabled in them may be back: "
            f"{', '.join(sorted(tables))}."
        )


def earlier_folders(folder: Folder) -> list[Folder]:
    """The data folder, then what earlier restores set aside there, newest first."""
    return [folder, *map(Folder, sorted(folder.path.glob(f"{ASIDE_PREFIX}*"), reverse=True))]


def find_newer_data(folder: Folder, home: Home, backup: Connection, tables: list[Table]) -> Found:
    """Those tables of the present data. Where that came from another restore, also of what it replaced."""
    found = Found()
    for place, url, schema in _places(folder, home):
        try:
            with engine.opened(url) as source:
                if schema:
                    name = source.dialect.identifier_preparer.quote(schema)
                    source.exec_driver_sql(f"SET search_path TO {name}")
                if data := _read(place, source, backup, home, tables, found):
                    found.data.append(data)
                    if data.parted_at is None and len(data.rows) == len(tables):
                        return found
        except (SQLAlchemyError, ValueError) as error:
            cause = getattr(error, "orig", error)
            found.warnings.append(f"Nothing was carried over from {place}, which cannot be read: {cause}.")
    if all(data.parted_at is not None for data in found.data):
        found.warnings.append(
            "No data that continues this backup was found. Whatever was revoked or disabled since may be back."
        )
    return found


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


def _read(
    place: str, source: Connection, backup: Connection, home: Home, tables: list[Table], found: Found
) -> NewerData | None:
    """None for what is empty, another installation's, or no newer than the backup."""
    if not inspect(source).get_table_names():
        return None
    parted_at, shared, newest = None, 0, ""
    # Without its audit log, the data is taken to be newer.
    with suppress(SQLAlchemyError):
        shared, at = _last_shared_entry(source, backup, home)
        last, newest, _ = head(Transaction(source, home))
        if shared < head(Transaction(backup, home))[0]:
            parted_at = at
            if shared and shared == last:
                found.sources.add(newest)
                return None
    with engine.opened("sqlite://") as copy:
        # A table may be missing, and its rows must not take those of others with them.
        copy.exec_driver_sql("PRAGMA foreign_keys=OFF")
        unreadable = copy_what_is_readable(source, copy, {table.name for table in tables})
        engine.upgrade(copy, vault=home.vault)
        rows = {
            table: [row._asdict() for row in copy.execute(select(table))]
            for table in tables
            if table.name not in unreadable
        }
        if rows.get(people) and not secret_fits(Transaction(copy, home)):
            found.warnings.append(f"Nothing was carried over from {place}, which is another installation's.")
            return None
    if unreadable:
        found.warn_of_damage(place, unreadable)
    elif newest:
        found.sources.add(newest)
    baselines = []
    if parted_at is not None:
        entry = audit_entries.c
        since = select(*entry["action", "tool", "details"]).where(
            entry.number > shared, entry.action.in_(DECIDING)
        )
        with suppress(SQLAlchemyError):
            baselines = baselines_among(rows, shared, source.execute(since).all())
    return NewerData(place, rows, parted_at, newest, baselines)


def _last_shared_entry(source: Connection, backup: Connection, home: Home) -> tuple[int, int]:
    """Its number and time. Each hash covers all before it, so the logs agree up to one entry and never after."""

    def entry(connection: Connection, number: int) -> Any:
        return connection.execute(select(*audit_entries.c["hash", "at"]).filter_by(number=number)).first()

    numbers = range(1, head(Transaction(backup, home))[0] + 1)
    shared = bisect.bisect_left(numbers, True, key=lambda each: entry(source, each) != entry(backup, each))
    return shared, entry(backup, shared).at if shared else 0
