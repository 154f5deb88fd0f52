"""What a restore began with, so that a later one can tell a decision made since from an old backup's value."""

import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import Table, select

from sealrun_server.audit.log import head
from sealrun_server.devices.trust import TRUST_COLUMNS
from sealrun_server.store import tables
from sealrun_server.store.transaction import Transaction

Row = dict[str, Any]

# Columns that make sense only as a set, such as those under one proof.
_TOGETHER: dict[Table, set[str]] = {
    tables.people: {"name", "roles", "disabled", "confirmed_until", "proof"},
    tables.sso_accounts: set(tables.sso_accounts.c.keys()),
    tables.credentials: {"expires_at", "proof"},
    tables.devices: set(TRUST_COLUMNS),
    tables.tools: {"published", "published_digest", "publication", "stamp"},
}


class Baseline(msgspec.Struct):
    # The newest entry of the backup that was restored.
    audit_number: int = 0
    # The newest audit hash of each database whose restrictions had been carried over by then.
    sources: set[str] = set()
    # A checksum for each value, by table, column and row.
    checksums: dict[str, dict[str, dict[str, int]]] = {}

    def has(self, table: Table, row: Row) -> bool:
        return any(_key(table, row) in column for column in self.checksums[table.name].values())

    def changes(self, table: Table, row: Row) -> Row:
        """The values that are not as they were restored. Of a row that was not restored, that is all."""
        known, key = self.checksums.get(table.name, {}), _key(table, row)
        changed = {name for name, value in row.items() if known.get(name, {}).get(key) != _checksum(value)}
        if not changed.isdisjoint(together := _TOGETHER.get(table, set())):
            changed |= together
        return {name: row[name] for name in changed}


def record_baseline(tx: Transaction, of: Iterable[Table], carried_from: set[str] | None = None) -> None:
    """One is kept from before the carrying over, and one from after it."""
    baseline = Baseline(head(tx)[0], carried_from or set())
    for table in of:
        rows = {_key(table, row._asdict()): row for row in tx.all(select(table))}
        baseline.checksums[table.name] = {
            column.name: {key: _checksum(row[place]) for key, row in rows.items()}
            for place, column in enumerate(table.c)
        }
    packed = zlib.compress(msgspec.msgpack.encode(baseline))
    tx.upsert(tables.restore_baselines, [{"id": 1 if carried_from is None else 2, "packed": packed}])


def baselines_among(rows: Iterable[Row], last_shared: int) -> list[Baseline]:
    """The later one first. They say nothing about a backup unless that went on from the one which was restored."""
    # Without one, every value counts as a decision, which can only carry over too much.
    with suppress(zlib.error, msgspec.DecodeError, TypeError):
        packed = (row["packed"] for row in sorted(rows, key=lambda row: -row["id"]))
        found = (msgspec.msgpack.decode(zlib.decompress(each), type=Baseline) for each in packed)
        return [each for each in found if each.audit_number == last_shared]
    return []


def _key(table: Table, row: Row) -> str:
    return "/".join(str(row[column.name]) for column in table.primary_key)


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value, order="deterministic"))
