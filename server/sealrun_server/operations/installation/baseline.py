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
    # A checksum for each value, by table, column and row.
    checksums: dict[str, dict[str, dict[str, int]]] = {}

    def changes(self, table: Table, row: Row) -> Row:
        """The values that are not as they were restored. Of a row that was not restored, that is all."""
        known, key = self.checksums.get(table.name, {}), _key(table, row)
        changed = {name for name, value in row.items() if known.get(name, {}).get(key) != _checksum(value)}
        if not changed.isdisjoint(together := _TOGETHER.get(table, set())):
            changed |= together
        return {name: row[name] for name in changed}


def record_baseline(tx: Transaction, of: Iterable[Table]) -> None:
    baseline = Baseline(head(tx)[0])
    for table in of:
        rows = {_key(table, row._asdict()): row for row in tx.all(select(table))}
        baseline.checksums[table.name] = {
            column.name: {key: _checksum(row[place]) for key, row in rows.items()}
            for place, column in enumerate(table.c)
        }
    tx.upsert(
        tables.restore_baselines, [{"id": 1, "packed": zlib.compress(msgspec.msgpack.encode(baseline))}]
    )


def baseline_among(rows: Iterable[Row], last_shared: int) -> Baseline:
    """It says nothing about a backup unless that descends from the one which was restored."""
    # Without one, every value counts as a decision, which can only carry over too much.
    with suppress(zlib.error, msgspec.DecodeError, TypeError):
        found = (msgspec.msgpack.decode(zlib.decompress(row["packed"]), type=Baseline) for row in rows)
        return next((each for each in found if each.audit_number <= last_shared), Baseline())
    return Baseline()


def _key(table: Table, row: Row) -> str:
    return "/".join(str(row[column.name]) for column in table.primary_key)


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value, order="deterministic"))
