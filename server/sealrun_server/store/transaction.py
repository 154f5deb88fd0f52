"""What a transaction function is given."""

import functools
import importlib
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from sqlalchemy import Connection, Executable, Row, Table

from sealrun_server.home.home import Home
from sealrun_server.store.prepared import prepared
from sealrun_server.store.stopwatch import Stopwatch

Record = Row[*tuple[Any, ...]]
# What changed, and which one: ("run", id) or ("device", id). Without an id, "device" is the server itself.
Topic = tuple[str, str]

T = TypeVar("T")


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def new_id(kind: str) -> str:
    """Unguessable, and sorted by age, so that indexes grow at one end."""
    return f"{kind}_{time.time_ns() // 1000:014x}{secrets.token_hex(8)}"


def lowest_id(kind: str, milliseconds: int) -> str:
    """Sorts after the ids made before that time, and before the rest."""
    return f"{kind}_{max(milliseconds, 0) * 1000:014x}"


def chunks(values: Sequence[T], size: int = 2000) -> Iterator[Sequence[T]]:
    """Pieces small enough for the databases' limits on bound values."""
    for start in range(0, len(values), size):
        yield values[start : start + size]


@dataclass
class Transaction:
    connection: Connection
    home: Home
    now: int = field(default_factory=now_ms)
    # A server has one for all its transactions: see store/witnessed.py.
    stopwatch: Stopwatch = field(default_factory=Stopwatch)
    # Chained into the audit log before the commit.
    audit_entries: list[dict[str, Any]] = field(default_factory=list)
    # Amounts for `add_up` to add to a table's row with that key.
    tallies: defaultdict[tuple[Table, tuple[Any, ...]], Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )
    # Announced after the commit.
    wakeups: set[Topic] = field(default_factory=set)

    def execute(self, statement: Executable, **values: Any) -> int:
        """The number of rows changed."""
        if quick := prepared(self.connection.dialect, statement, values):
            return quick.change(self.connection, [values])
        return self.connection.execute(statement, values).rowcount

    def execute_many(self, statement: Executable, rows: Sequence[Mapping[str, Any]]) -> None:
        """Each row has the same names."""
        if rows and (quick := prepared(self.connection.dialect, statement, rows[0])):
            quick.change(self.connection, rows)
        elif rows:
            self.connection.execute(statement, rows)

    def insert_plain(self, table: Table, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
        """For rows of text, numbers and flags that need no defaults or conversion.

        Many go in one statement: row by row, the driver must win back the interpreter's lock for each.
        """
        names, is_sqlite = ", ".join(columns), self.connection.dialect.name == "sqlite"
        into = f"INSERT INTO {table.name} ({names})"
        if is_sqlite or len(rows) == 1:
            marks, values = (
                f"({', '.join(['?' if is_sqlite else '%s'] * len(columns))})",
                itemgetter(*columns),
            )
            for some in chunks(rows, 500):
                flat = tuple(value for row in some for value in values(row))
                self.connection.exec_driver_sql(f"{into} VALUES {', '.join([marks] * len(some))}", flat)
        else:
            given = f"json_populate_recordset(CAST(NULL AS {table.name}), CAST(%s AS json))"
            self.connection.exec_driver_sql(
                f"{into} SELECT {names} FROM {given}", (msgspec.json.encode(rows).decode(),)
            )

    def upsert(self, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
        """Where the key exists, replace that row's other columns."""
        self.execute_many(_upsert(self.connection.dialect.name, table, adding=False), rows)

    def all(self, statement: Executable, **values: Any) -> Sequence[Record]:
        if quick := prepared(self.connection.dialect, statement, values):
            return quick.fetch(self.connection, values)
        return self.connection.execute(statement, values).all()

    def all_of(self, statement: Executable, ids: Sequence[Any]) -> list[Record]:
        """For a statement with an expanding `ids` parameter, however many there are."""
        return [row for chunk in chunks(ids) for row in self.all(statement, ids=chunk)]

    def first(self, statement: Executable, **values: Any) -> Record | None:
        if quick := prepared(self.connection.dialect, statement, values):
            return next(iter(quick.fetch(self.connection, values, 1)), None)
        return self.connection.execute(statement, values).first()

    def scalar(self, statement: Executable, **values: Any) -> Any:
        row = self.first(statement, **values)
        return row[0] if row else None

    def absorb(self, later: "Transaction") -> None:
        self.now = later.now
        self.audit_entries += later.audit_entries
        self.wakeups |= later.wakeups
        for row, amounts in later.tallies.items():
            self.tallies[row].update(amounts)

    def add_up(self) -> None:
        by_table = defaultdict(list)
        for (table, key), amounts in self.tallies.items():
            row = {column.name: amounts[column.name] for column in table.c}
            by_table[table].append(row | dict(zip(table.primary_key.columns.keys(), key, strict=True)))
        for table, rows in by_table.items():
            self.execute_many(_upsert(self.connection.dialect.name, table, adding=True), rows)

    def wake(self, kind: str, key: str | None = None) -> None:
        self.wakeups.add((kind, key or ""))


@functools.cache
def _upsert(dialect: str, table: Table, *, adding: bool) -> Executable:
    statement = importlib.import_module(f"sqlalchemy.dialects.{dialect}").insert(table)
    values = {
        c.name: c + statement.excluded[c.name] if adding else statement.excluded[c.name] for c in table.c
    }
    changed = {name: value for name, value in values.items() if name not in table.primary_key.columns}
    upsert: Executable = statement.on_conflict_do_update(
        index_elements=table.primary_key.columns, set_=changed
    )
    return upsert
