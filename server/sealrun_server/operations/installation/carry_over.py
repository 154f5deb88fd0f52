"""Carrying over what has narrowed since a backup. Of two versions of a row, what both allow remains.

Nothing that widens access is carried over, since undoing that may be the reason for the restore.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
from pydantic import BaseModel
from sqlalchemy import Table, delete, insert, select, update

from sealrun_server.access.organization import Choices, stricter_choices, write_choices
from sealrun_server.access.people import person_proof
from sealrun_server.access.principal import PersonRole
from sealrun_server.access.scope import Scope
from sealrun_server.connectors.register import end_acceptances, sealed_form, unsealed
from sealrun_server.devices.trust import TRUST_COLUMNS
from sealrun_server.operations.access.scopes import forget_connector
from sealrun_server.operations.installation.carry_descendants import end_descendants
from sealrun_server.operations.installation.compared import ADDRESSES, DAMAGE, Row, compared, key_of
from sealrun_server.operations.installation.newer_data import Found, NewerData
from sealrun_server.runs.confirmers import APPROVERS
from sealrun_server.runs.policy import Policy
from sealrun_server.store import tables
from sealrun_server.store.transaction import Transaction

# Given the backup's row and the newer one, the values that the restored row takes. None removes it.
Narrow = Callable[[Transaction, Row, Row], Row | None]

DISABLED = {"enabled": False, "disabled_by_admin": True}
_DELETED = DISABLED | {"archived": True, "ai_access": False}
# Among a row's new values: by column, what to tell where the value itself does not say it.
_TOLD = "told"
_STRICTNESS: list[str | None] = [Policy.AUTO, None, Policy.CONFIRM, Policy.DENY]
_TIME_IN_ID = re.compile(r"[a-z]+_([0-9a-f]{14})[0-9a-f]{16}")
_NAMED = (tables.people, tables.groups, tables.clients, tables.devices)
# How a changed column is told. Any other is told by its name, unless it only goes with another.
_WORDS = {
    "revoked_at": "revoked",
    "disabled": "disabled",
    "enabled": "disabled",
    "archived": "archived",
    "ai_access": "AI access off",
    "expires_at": "ended, or ends sooner",
    "suspended": "suspended",
    "made_suspended": "what they made for others is suspended",
    "subject": "newer link kept",
    "mapped_group_ids": "the provider's newer groups kept",
}
_UNTOLD = {
    *("proof", "name_key", "disabled_by_admin", "stamp", "clearance", "sign_count", "untrusted_read_at"),
    *("publication", "confirmed_until", *TRUST_COLUMNS, *(set(tables.sso_accounts.c.keys()) - set(_WORDS))),
}


class Carried(BaseModel):
    kind: str
    name: str
    change: str


@dataclass(frozen=True)
class Rule:
    kind: str
    narrow: Narrow = lambda *_: {}
    # For a row that the newer data lacks: the values that it takes, or None to remove it.
    if_gone: Callable[[Row], Row | None] = lambda _: None
    # Whether a row that only the newer data has is taken.
    takes_new: Callable[[Row], bool] = lambda _: False
    # For rows that hold no time: the audit entry that tells when one was made.
    added_by: str | None = None


def _by_column(**choosers: Callable[[Any, Any], Any]) -> Narrow:
    return lambda _, old, new: {name: choose(old[name], new[name]) for name, choose in choosers.items()}


def _if_same(column: str) -> Narrow:
    return lambda _, old, new: {} if old[column] == new[column] else None


def _stays(_: Row) -> Row:
    return {}


def _either(old: Any, new: Any) -> Any:
    return old or new


def _kept_if_same(old: Any, new: Any) -> Any:
    return old if old == new else None


def _stricter_policy(old: str | None, new: str | None) -> str | None:
    return max(old, new, key=_STRICTNESS.index)


def _common_roles(old: list[str], new: list[str]) -> list[str]:
    if PersonRole.ADMIN in new:
        return old
    return new if PersonRole.ADMIN in old else [role for role in old if role in new] or [PersonRole.MEMBER]


def _common_scope(old: Row, new: Row) -> Any:
    before = msgspec.convert(old, Scope)
    common = before.shared_with(msgspec.convert(new, Scope))
    return old if common == before else msgspec.to_builtins(common, order="deterministic")


def _person(tx: Transaction, old: Row, new: Row) -> Row:
    def proof(row: Row) -> str:
        proven = row["id"], row["name"], row["roles"], row["confirmed_until"]
        return person_proof(tx, *proven, disabled=row["disabled"])

    if old["proof"] != proof(old):
        return {}
    is_genuine = new["proof"] == proof(new)
    values = {
        "roles": _common_roles(old["roles"], new["roles"]),
        "disabled": old["disabled"] or new["disabled"] or not is_genuine,
        "confirmed_until": (new if is_genuine else old)["confirmed_until"],
        "made_suspended": old["made_suspended"] or new["made_suspended"],
    }
    return values | {"proof": proof(old | values)}


def _credential(_: Transaction, old: Row, new: Row) -> Row:
    ends_sooner = new["expires_at"] and new["expires_at"] < (old["expires_at"] or float("inf"))
    # An empty proof has ended it for good.
    if not old["proof"] or not new["proof"]:
        return {"proof": "", "expires_at": new["expires_at"] if ends_sooner else old["expires_at"]}
    return {"expires_at": new["expires_at"], "proof": new["proof"]} if ends_sooner else {}


def _disabled(why: str) -> Row:
    return DISABLED | {_TOLD: {"enabled": f"disabled: {why}"}}


def _tool(tx: Transaction, old: Row, new: Row) -> Row:
    if new["created_at"] != old["created_at"]:
        return _DELETED
    flags = _by_column(enabled=min, ai_access=min, archived=max, disabled_by_admin=max)
    values = (flags(tx, old, new) or {}) | {"approval": _stricter_policy(old["approval"], new["approval"])}
    if old["published"] and new["stamp"] >= old["stamp"]:
        is_same = new["published_digest"] == old["published_digest"]
        # The same content may have a newer signature. Other content may have been replaced for a reason.
        signature = {name: new[name] for name in ("publication", "stamp")}
        values |= (
            signature
            if is_same
            else _disabled(
                "other content was published since. This is the older one, so publish the newer source again"
            )
        )
    # Removing a connector ends the acceptance of its archived tools.
    if new["archived"] and not new["clearance"]:
        values["clearance"] = None
    if new["confirmer"] != old["confirmer"]:
        # The default includes them, and nobody whom it replaced.
        confirmer = new["confirmer"] or APPROVERS
        is_known = confirmer == APPROVERS or tx.first(select(tables.groups).filter_by(id=confirmer))
        values |= (
            {"confirmer": confirmer}
            if is_known
            else _disabled("its confirmer was changed, so set that again")
        )
    return values


def _device(tx: Transaction, old: Row, new: Row) -> Row:
    flags = _by_column(
        revoked_at=_either, name_key=lambda old, new: new and old, owner_id=_kept_if_same, cloned=max
    )
    # A device never goes back to an earlier trust document.
    latest = max(new, old, key=lambda row: row["trust_version"] or 0)
    return (flags(tx, old, new) or {}) | {name: latest[name] for name in TRUST_COLUMNS}


def _common_hosts(table: Table) -> Narrow:
    model, lists = ADDRESSES[table]

    def narrow(tx: Transaction, old: Row, new: Row) -> Row | None:
        # It was removed, and another has its name.
        if old["id"] != new["id"]:
            return None
        before = unsealed(tx, model, old["name"], old["sealed"])
        kept = {name: tuple(each for each in old[name] if each in new[name]) for name in lists}
        narrowed = msgspec.structs.replace(before, **kept)
        removed = dict.fromkeys(each for name in lists for each in old[name] if each not in new[name])
        told = {"sealed": f"addresses removed: {', '.join(removed)}"}
        return {} if narrowed == before else {"sealed": sealed_form(tx, narrowed), _TOLD: told}

    return narrow


def _sso_account(tx: Transaction, old: Row, new: Row) -> Row:
    """The provider takes back only the groups that the account lists, so the others must go now."""
    left = tables.group_members.c.group_id.in_(set(old["mapped_group_ids"]) - set(new["mapped_group_ids"]))
    tx.execute(delete(tables.group_members).filter_by(person_id=old["person_id"]).where(left))
    return new


def _choices(_: Transaction, old: Row, new: Row) -> Row:
    before = Choices.model_validate(old["choices"])
    stricter = stricter_choices(before, Choices.model_validate(new["choices"]))
    return {} if stricter == before else {"choices": stricter.model_dump()}


RULES: Mapping[Table, Rule] = {
    tables.organization: Rule("policy", _choices, _stays),
    tables.people: Rule("person", _person, _stays),
    # A link limits its person to what the provider says, and the backup's refresh token is spent.
    tables.sso_accounts: Rule("single sign-on", _sso_account, takes_new=lambda _: True),
    tables.groups: Rule("group", _by_column(scope=_common_scope)),
    tables.group_members: Rule("group member"),
    tables.credentials: Rule("credential", _credential),
    tables.origins: Rule("credential", _by_column(suspended=max), _stays),
    tables.passwords: Rule("password", _if_same("fingerprint")),
    tables.passkeys: Rule("passkey", _by_column(sign_count=max)),
    tables.clients: Rule(
        "AI client",
        _by_column(
            revoked_at=_either,
            name_key=_kept_if_same,
            scope=_common_scope,
            asks_always=max,
            may_propose=min,
            expires_at=min,
            untrusted_read_at=lambda old, new: new or old,
        ),
        _stays,
    ),
    tables.client_policies: Rule(
        "client's policy",
        _by_column(policy=_stricter_policy),
        if_gone=lambda old: None if old["policy"] == Policy.AUTO else {},
        takes_new=lambda new: new["policy"] != Policy.AUTO,
    ),
    tables.oauth_apps: Rule("OAuth app"),
    tables.devices: Rule("device", _device, _stays),
    tables.device_tags: Rule("device tag"),
    tables.invites: Rule("invite", _by_column(uses_left=min, expires_at=min)),
    tables.tools: Rule("tool", _tool, lambda _: _DELETED),
    tables.token_providers: Rule(
        "token provider", _common_hosts(tables.token_providers), added_by="token_provider.added"
    ),
    tables.connectors: Rule("connector", _common_hosts(tables.connectors), added_by="connector.added"),
    tables.stored_secrets: Rule("secret"),
    tables.secret_bindings: Rule("secret binding", _if_same("proof")),
}


@dataclass
class _Carrying:
    tx: Transaction
    newer: NewerData
    names: dict[str, str]
    carried: list[Carried] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def carry(self, table: Table, rule: Rule) -> None:
        newer_rows, decided = self.newer.period.rows[table.name], self._decided(table)
        restored = (row._asdict() for row in self.tx.all(select(table).order_by(*table.primary_key)))
        old_rows = {key_of(table, row): row | compared(self.tx, table, row) for row in restored}
        for key, old in old_rows.items():
            if key not in newer_rows and (
                self._was_known(rule, table, old) if decided is None else key in decided
            ):
                self._change(table, rule, old, rule.if_gone(old))
        for key, row in newer_rows.items():
            if not (columns := row.keys() if decided is None else decided.get(key)):
                continue
            new = old_rows.get(key, row) | {name: row[name] for name in columns}
            if key in old_rows:
                values = rule.narrow(self.tx, old_rows[key], new)
                self._change(table, rule, old_rows[key], values)
                if values is not None and new.get("fingerprint") != old_rows[key].get("fingerprint"):
                    self.warnings.append(
                        f"The {rule.kind} {new['name']} was changed since the backup, and is back as it was. "
                        "If you had replaced its secret, set that again."
                    )
            elif rule.takes_new(new) and self._fits(table, new):
                self.tx.execute(insert(table).values(new))
                policy = f": {new['policy']}" if "policy" in new else ""
                self._tell(table, rule, new, f"kept from the newer data{policy}")

    def _change(self, table: Table, rule: Rule, old: Row, values: Row | None) -> None:
        this = [column == old[column.name] for column in table.primary_key]
        changed = {
            name: value for name, value in (values or {}).items() if name != _TOLD and value != old[name]
        }
        if values is None or (changed and not self._fits(table, old | changed)):
            self.tx.execute(delete(table).where(*this))
            self._tell(table, rule, old, "removed")
        elif changed:
            self.tx.execute(update(table).where(*this).values(changed))
            given = values.get(_TOLD, {})
            if told := [
                given.get(name) or _words(name, old[name], value, self.names)
                for name, value in changed.items()
                if name not in _UNTOLD
            ]:
                self._tell(table, rule, old, "; ".join(told))

    def _decided(self, table: Table) -> dict[str, set[str]] | None:
        """Data that parted from the backup holds an older backup's values too. None where every value counts."""
        decided = self.newer.period.decided
        return None if decided is None or self.newer.parted_at is None else decided[table.name]

    def _was_known(self, rule: Rule, table: Table, row: Row) -> bool:
        """Data that parted from the backup's history cannot have removed what was made after that."""
        if self.newer.parted_at is None or row.get("id") in self.newer.period.rows.get(
            tables.origins.name, {}
        ):
            return True
        if rule.added_by:
            entry = tables.audit_entries.c
            since = select(entry.details).where(
                entry.action == rule.added_by, entry.at > self.newer.parted_at
            )
            return all(json.loads(each.details)["name"] != row["name"] for each in self.tx.all(since))
        ids = filter(None, (_TIME_IN_ID.fullmatch(str(part)) for part in (*_key(table, row), row.get("id"))))
        made_at = row.get("created_at") or max((int(each[1], 16) // 1000 for each in ids), default=0)
        return made_at <= self.newer.parted_at

    def _fits(self, table: Table, row: Row) -> bool:
        """Whether all that the row refers to is in the backup."""
        return all(
            row[key.parent.name] is None
            or self.tx.first(select(key.column).where(key.column == row[key.parent.name]))
            for key in table.foreign_keys
        )

    def _tell(self, table: Table, rule: Rule, row: Row, change: str) -> None:
        if (row.get("expires_at") or self.tx.now + 1) <= self.tx.now:
            return
        parts = [row["name"], row.get("person_id")] if "name" in row else _key(table, row)
        name = ", ".join(self.names.get(part, part) for part in parts if isinstance(part, str))
        self.carried.append(Carried(kind=rule.kind, name=name or "the organization", change=change))


def carry_over(tx: Transaction, found: Found) -> list[Carried]:
    """A table whose newer rows make no sense is left as the backup has it, with a warning."""
    names = {row.id: row.name for table in _NAMED for row in tx.all(select(table.c.id, table.c.name))}
    carried: list[Carried] = []
    # The defaults have no row until they are written.
    write_choices(tx)
    # Oldest first, so that where a newer value is taken, the newest stays.
    for newer in reversed(found.data):
        for table in (each for each in RULES if each.name in newer.period.rows):
            carrying = _Carrying(tx, newer, names)
            tx.connection.exec_driver_sql("SAVEPOINT carrying")
            try:
                carrying.carry(table, RULES[table])
            except DAMAGE:
                tx.connection.exec_driver_sql("ROLLBACK TO carrying")
                found.warn_of_damage(newer.place, [table.name])
            else:
                carried += carrying.carried
                found.warnings += [each for each in carrying.warnings if each not in found.warnings]
        if newer.parted_at is not None and newer.rows(tables.origins):
            for row in end_descendants(tx, newer, newer.parted_at):
                name = ", ".join(filter(None, (row.name, names.get(row.person_id))))
                carried.append(Carried(kind=row.kind, name=name, change="ended with what made it"))
    for each in carried:
        if (each.kind, each.change) == ("connector", "removed"):
            forget_connector(tx, each.name)
            end_acceptances(tx, each.name)
    return carried


def _key(table: Table, row: Row) -> tuple[Any, ...]:
    return tuple(row[column.name] for column in table.primary_key)


def _words(column: str, old: Any, new: Any, names: Mapping[str, str]) -> str:
    match column:
        case "owner_id":
            return f"owner removed (was {_text(old, names)})"
        case "choices":
            return f"stricter choices kept: {_differences(old, new, names)}"
        case "scope":
            return f"scope narrowed: {_differences(_scope_parts(old), _scope_parts(new), names)}"
    return _WORDS.get(column) or f"{column.replace('_', ' ')}: {_text(new, names)}"


def _scope_parts(stored: Row) -> Row:
    parts: Row = msgspec.to_builtins(msgspec.convert(stored, Scope), order="deterministic")
    parts["devices"] = parts.pop("device_ids")
    return parts if parts["tools"] or parts["tool_tags"] else parts | {"tools": "all"}


def _differences(old: Row, new: Row, names: Mapping[str, str]) -> str:
    texts = ((name, _text(old.get(name), names), _text(value, names)) for name, value in new.items())
    return ", ".join(f"{name.replace('_', ' ')}: {now} (was {was})" for name, was, now in texts if now != was)


def _text(value: Any, names: Mapping[str, str]) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(names.get(each, each) for each in value) or "none"
    text = "default" if value is None else str(value).lower()
    return names.get(text, text)
