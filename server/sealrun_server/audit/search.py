"""Finding audit entries. Each query walks one index in order, whatever the database's statistics say."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, bindparam, func, literal, or_, select, tuple_

from sealrun_server.audit import mentions
from sealrun_server.audit.log import CLOCK_SET_BACK, head
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import audit_entries, audit_mentions, clients, devices, people
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import ids_named

_NUMBER = audit_entries.c.number
NAMED_IN = {"person": people, "client": clients, "device": devices}
_SAMPLE = 500

_earlier = audit_entries.alias("earlier")
_PREVIOUS_HASH = select(_earlier.c.hash).where(_earlier.c.number == _NUMBER - 1).scalar_subquery()
_ENTRIES = (
    select(audit_entries, func.coalesce(_PREVIOUS_HASH, "").label("previous_hash"))
    .where(_NUMBER.in_(bindparam("ids", expanding=True)))
    .order_by(_NUMBER)
)
_TIME_OF = select(audit_entries.c.at).where(bindparam("number") <= _NUMBER).order_by(_NUMBER).limit(1)
_NEXT_ACTION = select(func.min(audit_entries.c.action)).where(audit_entries.c.action > bindparam("after"))


@dataclass(frozen=True)
class Search:
    """Entries numbered between `after` and `before`, from `since` up to `until`, with one of each column's values."""

    values: dict[str, list[str]]
    after: int
    before: int
    since: int | None
    until: int | None


def prepare(
    tx: Transaction,
    typed: dict[str, str],
    *,
    after: int,
    before: int | None,
    since: int | None,
    until: int | None,
) -> Search:
    """The search covers the log as it is now, however long its pages take to read."""
    end = head(tx)[0] + 1
    values = {column: stored_values(tx, column, text) for column, text in typed.items()}
    first, stop = (1, end) if since is None and until is None else _period(tx, since, until, end)
    return Search(values, max(after, first - 1), stop if before is None else min(before, stop), since, until)


def find(tx: Transaction, search: Search, limit: int, *, newest: bool = False) -> Sequence[Record]:
    """The oldest or the newest matches, oldest first."""
    leader = _rarest_column(tx, search, newest)
    others = [_matches(column, values) for column, values in search.values.items() if column != leader]
    if search.since is not None:
        others.append(audit_entries.c.at >= search.since)
    if search.until is not None:
        others.append(audit_entries.c.at < search.until)
    walks = _walks(tx, search, leader, newest)
    numbers = sorted({row[0] for walk in walks for row in tx.all(walk.where(*others).limit(limit))})
    return tx.all_of(_ENTRIES, numbers[-limit:] if newest else numbers[:limit])


def _matches(column: str, values: list[str]) -> ColumnElement[bool]:
    # Joined with '', a column cannot tempt the database to use its index instead of the leader's.
    named = (audit_entries.c[column] + "").in_(values)
    if column not in mentions.FIELDS:
        return named
    other = audit_mentions.alias()
    mentioned = select(other).where(
        other.c.field == column, other.c.name.in_(values), other.c.number == _NUMBER
    )
    return or_(named, mentioned.exists())


def _rarest_column(tx: Transaction, search: Search, newest: bool) -> str | None:
    def reach(column: str) -> int:
        """How far into the log a sample of its matches goes."""
        ends = [tx.scalar(walk.offset(_SAMPLE).limit(1)) for walk in _walks(tx, search, column, newest)]
        start = search.before if newest else search.after
        return min((abs(end - start) for end in ends if end is not None), default=search.before)

    return max(search.values, key=reach) if len(search.values) > 1 else next(iter(search.values), None)


def _walks(tx: Transaction, search: Search, column: str | None, newest: bool) -> list[Select[Any]]:
    if column is None:
        between = select(_NUMBER).where(search.after < _NUMBER, search.before > _NUMBER)
        return [between.order_by(_NUMBER.desc() if newest else _NUMBER)]
    values = search.values[column]
    walks = [_walk(tx, column, value, search.after, search.before, newest) for value in values]
    if column in mentions.FIELDS:
        number = audit_mentions.c.number
        mentioned = (
            select(number)
            .join_from(audit_mentions, audit_entries, number == _NUMBER)
            .where(audit_mentions.c.field == column, search.after < number, search.before > number)
            .order_by(number.desc() if newest else number)
        )
        walks += [mentioned.where(audit_mentions.c.name == value) for value in values]
    return walks


def _walk(tx: Transaction, column: str, value: str, after: int, before: int, newest: bool) -> Select[Any]:
    key = audit_entries.c[column]
    if tx.connection.dialect.name == "sqlite":
        within = [key == value, after < _NUMBER, before > _NUMBER]
    else:
        # Given `=`, PostgreSQL reads the table in order for a common value, even one not seen for a year.
        low, high = (tuple_(literal(value), literal(number, BigInteger)) for number in (after, before))
        within = [key >= value, key <= value, tuple_(key, _NUMBER) > low, tuple_(key, _NUMBER) < high]
    order = (key.desc(), _NUMBER.desc()) if newest else (key, _NUMBER)
    return select(_NUMBER).where(*within).order_by(*order)


def stored_values(tx: Transaction, column: str, typed: str) -> list[str]:
    if column == "action":
        actions = [action := typed.lower()]
        while (action := tx.scalar(_NEXT_ACTION, after=action)) and action.startswith(actions[0]):
            actions.append(action)
        return actions
    if column == "tool":
        return list({typed, *ids_named(typed.lower())})
    if (table := NAMED_IN.get(column)) is None:
        return list({typed, typed.lower()})
    key = name_key(typed)
    # One that was revoked or replaced has given up its key.
    named = tx.all(select(table.c.name).where(or_(table.c.name_key == key, table.c.name_key.is_(None))))
    return list({typed, *(row.name for row in named if name_key(row.name) == key)})


def _period(tx: Transaction, since: int | None, until: int | None, end: int) -> tuple[int, int]:
    """The first number in the period, and the one after its last: bisected wherever the clock ran forwards."""

    def first_at(moment: int, start: int, stop: int) -> int:
        return bisect_left(range(stop), moment, start, key=lambda number: tx.scalar(_TIME_OF, number=number))

    set_back = [row[0] for row in tx.all(_walk(tx, "action", CLOCK_SET_BACK, 0, end, newest=False))]
    spans = [
        (
            start if since is None else first_at(since, start, stop),
            stop if until is None else first_at(until, start, stop),
        )
        for start, stop in pairwise([1, *set_back, end])
    ]
    spans = [(first, stop) for first, stop in spans if first < stop]
    return (spans[0][0], spans[-1][1]) if spans else (end, end)
