"""Copying a whole database, between SQLite and PostgreSQL in either direction, in little memory."""

import hashlib
from collections.abc import Container
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import JSON, Connection, MetaData, Select, Table, and_, event, inspect
from sqlalchemy.exc import SQLAlchemyError

from sealrun_server.store.engine import VERSION_TABLE, known_versions, schema_version, upgrade
from sealrun_server.store.tables.columns import Json
from sealrun_shared.errors import Invalid

# A row can hold 2 MiB of output.
_ROWS_AT_ONCE = 100


def copy_database(source: Connection, target: Connection) -> None:
    """Give an empty database the source's schema version and rows. The caller holds a transaction on each.

    The schema comes from the migrations, so nothing but rows crosses over: no trigger, view or stray table.
    """
    version = schema_version(source)
    if version is None:
        raise Invalid("That database holds no Sealrun installation. Check the setting database_url.")
    upgrade(target, version)
    for table in _tables(target):
        for query in _parents_first(table):
            with source.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
                for batch in rows.mappings().partitions(_ROWS_AT_ONCE):
                    target.execute(table.insert(), [dict(row) for row in batch])


def copy_what_is_readable(source: Connection, target: Connection, names: Container[str]) -> set[str]:
    """Copy some small tables out of a database that may be damaged. Gives the names of those that are.

    Neither may be in a transaction. A source of unknown schema is read as if it had today's.
    """
    version = None
    with suppress(SQLAlchemyError):
        version = schema_version(source)
    upgrade(target, version if version in known_versions() else None)
    unreadable = set()
    for table in (each for each in _tables(target) if each.name in names):
        try:
            if rows := source.execute(table.select()).mappings().all():
                target.execute(table.insert(), [dict(row) for row in rows])
        except (SQLAlchemyError, ValueError, TypeError, msgspec.DecodeError):
            target.execute(table.delete())
            unreadable.add(table.name)
    return unreadable


def check_copy(source: Connection, target: Connection) -> int:
    """The number of rows, once every value of each has been read back the same."""
    total = 0
    for table in _tables(target):
        rows, _ = found = _fingerprint(target, table)
        if found != _fingerprint(source, table):
            raise Invalid(
                f"The copy of the table {table.name} differs from the original, so it was discarded."
            )
        total += rows
    return total


def move_tables(connection: Connection, schema: str) -> None:
    """Empty a PostgreSQL database of Sealrun's tables by moving them into a new schema."""
    quote = connection.dialect.identifier_preparer.quote
    connection.exec_driver_sql(f"CREATE SCHEMA {quote(schema)}")
    for name in inspect(connection).get_table_names():
        connection.exec_driver_sql(f"ALTER TABLE {quote(name)} SET SCHEMA {quote(schema)}")


def _fingerprint(connection: Connection, table: Table) -> tuple[int, int]:
    """A count and a sum of hashes, because the two databases sort text differently."""
    count = total = 0
    with connection.execute(table.select().execution_options(yield_per=_ROWS_AT_ONCE)) as rows:
        for row in rows:
            count += 1
            total += int.from_bytes(hashlib.sha256(msgspec.json.encode(tuple(row), order="sorted")).digest())
    return count, total


def _tables(connection: Connection) -> list[Table]:
    """In dependency order, and as they are in this database, which may be older than `tables.py`."""
    found = MetaData()
    event.listen(found, "column_reflect", _keep_nulls)
    found.reflect(connection)
    return [table for table in found.sorted_tables if table.name != VERSION_TABLE]


def _keep_nulls(_inspector: object, _table: Table, column: dict[str, Any]) -> None:
    if isinstance(column["type"], JSON):
        column["type"] = Json


def _parents_first(table: Table) -> list[Select[*tuple[Any, ...]]]:
    parents = [key.parent for key in table.foreign_keys if key.column.table is table]
    if not parents:
        return [table.select()]
    is_root = and_(*(column.is_(None) for column in parents))
    return [table.select().where(is_root), table.select().where(~is_root).order_by(*table.primary_key)]
