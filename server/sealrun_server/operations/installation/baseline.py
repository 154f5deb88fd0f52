"""What a restore left, so that the next one can tell a decision made since from an old backup's value."""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any

import msgspec
from sqlalchemy import Table

from sealrun_server.audit.log import head
from sealrun_server.devices.trust import TRUST_COLUMNS
from sealrun_server.operations.installation.compared import ADDRESSES, DAMAGE, Row, compared_rows
from sealrun_server.store import tables
from sealrun_server.store.names import name_key
from sealrun_server.store.transaction import Record, Transaction

# By table and key: the columns that were decided on. A row that is no longer there was removed.
Decided = dict[str, dict[str, set[str]]]
Rows = Mapping[str, Mapping[str, Row]]

# Columns that make sense only as a set, such as those under one proof.
_TOGETHER: dict[str, set[str]] = {
    tables.people.name: {"name", "roles", "disabled", "confirmed_until", "proof"},
    tables.sso_accounts.name: set(tables.sso_accounts.c.keys()),
    tables.credentials.name: {"expires_at", "proof"},
    tables.devices.name: set(TRUST_COLUMNS),
    tables.tools.name: {"published", "published_digest", "publication", "stamp"},
    **{table.name: {"fingerprint", "id", *lists} for table, (_, lists) in ADDRESSES.items()},
}
# Audit actions that can decide without leaving a difference, as disabling a disabled tool does,
# or adding a tag and removing it again.
DECIDING: dict[str, tuple[Table, set[str]]] = {
    "tool.disabled": (tables.tools, {"enabled", "disabled_by_admin"}),
    "tool.archived": (tables.tools, {"enabled", "disabled_by_admin", "archived", "ai_access"}),
    "tool.ai_access": (tables.tools, {"ai_access"}),
    "tool.approval": (tables.tools, {"approval"}),
    "tool.confirmer": (tables.tools, {"confirmer"}),
    "person.changed": (tables.people, {"roles"}),
    "password.removed": (tables.passwords, set()),
    "group.changed": (tables.groups, {"scope"}),
    "client.changed": (tables.clients, {"scope", "asks_always", "may_propose", "expires_at"}),
    "client.policy": (tables.client_policies, {"policy"}),
    "device.owner": (tables.devices, {"owner_id"}),
    "device.tagged": (tables.device_tags, set()),
    "secret.unbound": (tables.secret_bindings, set()),
    "policy.changed": (tables.organization, {"choices"}),
}


class Baseline(msgspec.Struct):
    # The newest entry of the backup that was restored.
    audit_number: int
    # A checksum for each value, by table, key and column.
    checksums: dict[str, dict[str, dict[str, int]]]

    def decided_since(self, rows: Rows, entries: Iterable[Record]) -> Decided:
        """What differs now, and what those audit entries decided on."""
        decided: Decided = {name: {} for name in rows}
        for name, now in rows.items():
            before = self.checksums.get(name, {})
            decided[name] = {key: set() for key in before.keys() - now.keys()}
            for key, row in now.items():
                known = before.get(key, {})
                if changed := {each for each, value in row.items() if known.get(each) != _checksum(value)}:
                    decided[name][key] = changed
        for table, key, columns in _decisions(rows, entries):
            decided.get(table.name, {}).setdefault(key, set()).update(columns)
        for name, together in _TOGETHER.items():
            for columns in decided.get(name, {}).values():
                if columns & together:
                    columns |= together
        return decided


def take_baseline(tx: Transaction, of: Iterable[Table]) -> Baseline:
    baseline = Baseline(head(tx)[0], {})
    for table in of:
        # Without checksums every value counts as a decision, which can only carry over too much.
        with suppress(*DAMAGE):
            baseline.checksums[table.name] = {
                key: {name: _checksum(value) for name, value in row.items()}
                for key, row in compared_rows(tx, table).items()
            }
    return baseline


def _decisions(rows: Rows, entries: Iterable[Record]) -> Iterator[tuple[Table, str, set[str]]]:
    people, groups, clients, devices = (
        {row["name_key"]: key for key, row in rows.get(table.name, {}).items()}
        for table in (tables.people, tables.groups, tables.clients, tables.devices)
    )

    def ids(known: Mapping[str, str], *names: str) -> list[str]:
        return [known[key] for key in map(name_key, names) if key in known]

    for entry in entries:
        details, (table, columns) = msgspec.json.decode(entry.details, type=Row), DECIDING[entry.action]
        name, removed = details.get("name", ""), details.get("removed", ())
        # The choices for each part of the table's key.
        parts: list[Iterable[str]]
        match entry.action:
            # Its key caused that, and a later backup's publication is judged by its own key.
            case "tool.disabled" if "why" in details:
                continue
            case "policy.changed":
                parts = [["1"]]
            case "person.changed":
                parts = [ids(people, name)]
            case "password.removed":
                parts = [ids(people, entry.person)]
            case "group.changed":
                parts = [ids(groups, name)]
                for member in product(ids(groups, name), ids(people, *removed)):
                    yield tables.group_members, "/".join(member), set()
            case "client.changed":
                parts = [[details["client_id"]]]
            case "client.policy":
                parts = [ids(clients, name), [entry.tool]]
            case "device.owner":
                parts = [[details["device_id"]]]
            case "device.tagged":
                parts = [[details["device_id"]], removed]
            case "secret.unbound":
                parts = [[entry.tool], ids(devices, *details["devices"]), details["parameters"]]
            case _:
                parts = [[entry.tool]]
        yield from ((table, "/".join(key), columns) for key in product(*parts))


def _checksum(value: Any) -> int:
    return zlib.crc32(msgspec.json.encode(value, order="deterministic"))
