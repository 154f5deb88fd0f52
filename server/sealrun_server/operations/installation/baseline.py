"""What a restore began with, so that a later one can tell a decision made since from an old backup's value."""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import Table, select

from sealrun_server.audit.log import head
from sealrun_server.devices.trust import TRUST_COLUMNS
from sealrun_server.store import tables
from sealrun_server.store.names import name_key
from sealrun_server.store.transaction import Record, Transaction

Row = dict[str, Any]

# Columns that make sense only as a set, such as those under one proof.
_TOGETHER: dict[Table, set[str]] = {
    tables.people: {"name", "roles", "disabled", "confirmed_until", "proof"},
    tables.sso_accounts: set(tables.sso_accounts.c.keys()),
    tables.credentials: {"expires_at", "proof"},
    tables.devices: set(TRUST_COLUMNS),
    tables.tools: {"published", "published_digest", "publication", "stamp"},
}
# Audit actions that can decide on a value which is there already, as disabling a disabled tool does.
DECIDING: dict[str, tuple[Table, set[str]]] = {
    "tool.disabled": (tables.tools, {"enabled", "disabled_by_admin"}),
    "tool.archived": (tables.tools, {"enabled", "disabled_by_admin", "archived", "ai_access"}),
    "tool.ai_access": (tables.tools, {"ai_access"}),
    "tool.approval": (tables.tools, {"approval"}),
    "tool.confirmer": (tables.tools, {"confirmer"}),
    "person.changed": (tables.people, {"roles", "disabled"}),
    "group.changed": (tables.groups, {"scope"}),
    "client.changed": (tables.clients, {"scope", "asks_always", "may_propose", "expires_at"}),
    "client.policy": (tables.client_policies, {"policy"}),
    "policy.changed": (tables.organization, {"choices"}),
}
_NO_CHECKSUM = -1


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

    def count_as_changed(self, entries: Iterable[Record], rows: Mapping[Table, list[Row]]) -> None:
        """The values that these audit entries decided on."""
        for action, about in {(each.action, each.tool or _details(each).get("name")) for each in entries}:
            table, columns = DECIDING[action]
            for row in rows.get(table, ()):
                if about is None or about in (row.get("id"), row.get("tool_id"), row.get("name")):
                    for name in columns:
                        known = self.checksums.get(table.name, {}).get(name, {})
                        if (key := _key(table, row)) in known:
                            known[key] = _NO_CHECKSUM

    def count_as_removed(self, entries: Iterable[Record], rows: Mapping[Table, list[Row]]) -> None:
        """The members and policies that these audit entries removed, which only a later backup may have had."""
        group_ids, person_ids, client_ids = (
            {row["name_key"]: row["id"] for row in rows.get(table, ())}
            for table in (tables.groups, tables.people, tables.clients)
        )

        def removed(table: Table, **key: str | None) -> None:
            for known in self.checksums.get(table.name, {}).values():
                known.setdefault(_key(table, key), _NO_CHECKSUM)

        for entry in entries:
            change = _details(entry)
            if entry.action == "group.changed":
                group_id = group_ids.get(name_key(change["name"]))
                for name in change.get("removed", ()):
                    removed(tables.group_members, group_id=group_id, person_id=person_ids.get(name_key(name)))
            elif entry.action == "client.policy":
                client_id = client_ids.get(name_key(change["name"]))
                removed(tables.client_policies, client_id=client_id, tool_id=entry.tool)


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


def baselines_among(
    rows: Mapping[Table, list[Row]], last_shared: int, since: Sequence[Record]
) -> list[Baseline]:
    """The later one first. They say nothing about a backup unless that went on from the one which was restored."""
    # Without one, every value counts as a decision, which can only carry over too much.
    with suppress(zlib.error, msgspec.DecodeError, TypeError):
        stored = sorted(rows.get(tables.restore_baselines, ()), key=lambda row: -row["id"])
        found = (msgspec.msgpack.decode(zlib.decompress(row["packed"]), type=Baseline) for row in stored)
        fitting = [each for each in found if each.audit_number == last_shared]
        for each in fitting:
            each.count_as_changed(since, rows)
            each.count_as_removed(since, rows)
        return fitting
    return []


def _details(entry: Record) -> Row:
    return msgspec.json.decode(entry.details, type=Row)


def _key(table: Table, row: Row) -> str:
    return "/".join(str(row[column.name]) for column in table.primary_key)


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value, order="deterministic"))
