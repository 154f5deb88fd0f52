"""Refusing a filter whose name is unknown, since its empty answer would read as "nothing happened"."""

import difflib
from collections.abc import Iterable, Mapping

from sqlalchemy import select

from sealrun_server.audit import mentions
from sealrun_server.audit.actions import ACTIONS
from sealrun_server.audit.search import NAMED_IN, stored_values
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import audit_entries, audit_mentions, runs, tools
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import NotFound
from sealrun_shared.text import quoted
from sealrun_shared.tool import Platform

_NEIGHBOURS = 500


def check_names(tx: Transaction, typed: Mapping[str, str]) -> None:
    """For an admin, who may see every name."""
    for column, text in typed.items():
        values = stored_values(tx, column, text)
        if not (_is_recorded(tx, column, values) or _exists(tx, column, values)):
            raise unknown_name(column.removesuffix("_id"), text, _candidates(tx, column, text))


def unknown_name(what: str, typed: str, known: Iterable[str]) -> NotFound:
    by_key = {name_key(name): name for name in known}
    near = [quoted(by_key[each]) for each in difflib.get_close_matches(name_key(typed), by_key)]
    remedy = f"Did you mean {' or '.join(near)}?" if near else "Check the spelling."
    return NotFound(f"No {what} {quoted(typed)} is known, now or in the record that you may see. {remedy}")


def tool_names(ids: Iterable[str], typed: str) -> set[str]:
    """With their platforms only if what was typed has one."""
    platforms = tuple(f"{each}." for each in Platform)
    keeps = name_key(typed).startswith(platforms)
    return {each.partition(".")[2] if each.startswith(platforms) and not keeps else each for each in ids}


def _is_recorded(tx: Transaction, column: str, values: list[str]) -> bool:
    places = [select(audit_entries.c.number).where(audit_entries.c[column].in_(values))]
    if column in mentions.FIELDS:
        places.append(select(audit_mentions).filter_by(field=column).where(audit_mentions.c.name.in_(values)))
    return any(tx.scalar(select(each.exists())) for each in places)


def _exists(tx: Transaction, column: str, values: list[str]) -> bool:
    if column == "action":
        return any(action.startswith(values[0]) for action in ACTIONS)
    name = NAMED_IN[column].c.name if column in NAMED_IN else (tools if column == "tool" else runs).c.id
    return bool(tx.scalar(select(select(name).where(name.in_(values)).exists())))


def _candidates(tx: Transaction, column: str, typed: str) -> Iterable[str]:
    if column == "action":
        return {*ACTIONS, *(action.partition(".")[0] for action in ACTIONS)}
    if column == "tool":
        return tool_names((each.id for each in tx.all(select(tools.c.id))), typed)
    if (table := NAMED_IN.get(column)) is None:
        return ()
    # Only the neighbours in name order are compared, so a misspelling costs the same in any fleet.
    names, key = select(table.c.name).limit(_NEIGHBOURS), table.c.name_key
    after = names.where(key >= name_key(typed)).order_by(key)
    before = names.where(key < name_key(typed)).order_by(key.desc())
    return [row.name for side in (after, before, names.where(key.is_(None))) for row in tx.all(side)]
