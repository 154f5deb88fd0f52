"""What each destination has yet to be told. A row stays until it is delivered, or its request no longer waits."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, bindparam, delete, exists, insert, or_, select, update

from sealrun_server.access.principal import caller_label
from sealrun_server.notifications import notice
from sealrun_server.runs.old_secrets import shown_reason
from sealrun_server.runs.outcome import approval_url
from sealrun_server.runs.status import Status
from sealrun_server.store import replicas
from sealrun_server.store.tables import announcements, devices, executions, runs, undelivered
from sealrun_server.store.transaction import Record, Transaction

_AT_ONCE = 2000
# Longer than an attempt, so that no second replica sends the same message.
_CLAIM_MS = 60_000
# They grow, as an attempt that counts as failed may have reached some of its recipients.
_PAUSES_MS = (2_000, 15_000, 60_000, 300_000, 900_000)
# For the difference between replicas' clocks.
_LEEWAY_MS = 120_000

_row = undelivered.c
_IS_WAITING = runs.c.status == Status.AWAITING_APPROVAL
_UNANNOUNCED = (
    select(runs.c.id).where(_IS_WAITING, ~exists().where(announcements.c.run_id == runs.c.id)).limit(_AT_ONCE)
)
_IS_SETTLED = exists().where(runs.c.id == _row.run_id, ~_IS_WAITING)
# One that is being sent is left to its sender, which knows whether it arrived.
_OUTDATED = (
    select(_row.run_id, _row.destination)
    .where(_IS_SETTLED, _row.sender.is_(None) | (_row.due_at <= bindparam("now")))
    .limit(_AT_ONCE)
)
_ONE = (_row.run_id == bindparam("run")) & (_row.destination == bindparam("place"))
_UPDATE = update(undelivered).where(_ONE)
_HURRY = update(undelivered).where(
    _row.destination == bindparam("place"), _row.sender.is_(None), _row.due_at > bindparam("now")
)
_DELETE = delete(undelivered).where(_ONE)


@dataclass(frozen=True)
class Parcel:
    notice: notice.Notice
    destination: str
    # Of each run, counting this one.
    attempts: dict[str, int]


def needs_sorting(tx: Transaction) -> bool:
    return bool(tx.first(_UNANNOUNCED) or tx.first(_OUTDATED, now=tx.now))


def add_new(tx: Transaction, destinations: Sequence[str]) -> None:
    """Writers take turns, so of several servers only one adds each request."""
    new = [{"run_id": run.id} for run in tx.all(_UNANNOUNCED)]
    tx.execute_many(insert(announcements), new)
    unsent = {"attempts": 0, "due_at": tx.now}
    tx.execute_many(
        insert(undelivered), [run | unsent | {"destination": each} for run in new for each in destinations]
    )
    for each in destinations:
        tx.wake("notification", each)


def drop_outdated(tx: Transaction) -> list[str]:
    """The destination of each."""
    rows = tx.all(_OUTDATED, now=tx.now)
    tx.execute_many(_DELETE, [{"run": row.run_id, "place": row.destination} for row in rows])
    return [row.destination for row in rows]


def is_due(tx: Transaction, destination: str, process: str) -> bool:
    return tx.first(_due(tx, destination, process).limit(1)) is not None


def claim(tx: Transaction, destination: str, process: str, room: int) -> Parcel | None:
    """The next message. Where more are due than there is room for, they share one."""
    if not (due := tx.all(_due(tx, destination, process).limit(_AT_ONCE))):
        return None
    if len(due) > room:
        told = notice.of_many([_request(tx, run) for run in due])
    else:
        due = [run := due[0]]
        told = notice.of_request(_request(tx, run), _devices(tx, run), run.counts[Status.AWAITING_APPROVAL])
    attempts = {run.id: run.attempts + 1 for run in due}
    claimed = {"place": destination, "sender": process, "due_at": tx.now + _CLAIM_MS}
    tx.execute_many(_UPDATE, [claimed | {"run": run, "attempts": count} for run, count in attempts.items()])
    return Parcel(told, destination, attempts)


def settle(tx: Transaction, parcel: Parcel, *, delivered: bool) -> None:
    rows = [{"run": run, "place": parcel.destination} for run in parcel.attempts]
    if delivered:
        tx.execute_many(_DELETE, rows)
        # The service is back, so those that failed earlier need wait no longer.
        tx.execute(_HURRY, place=parcel.destination, now=tx.now, due_at=tx.now)
    else:
        pause = _PAUSES_MS[min(*parcel.attempts.values(), len(_PAUSES_MS)) - 1]
        tx.execute_many(_UPDATE, [row | {"sender": None, "due_at": tx.now + pause} for row in rows])


def _due(tx: Transaction, destination: str, process: str) -> Select[*tuple[object, ...]]:
    """Also those whose sender has stopped, and those that a clock which was ahead has put off."""
    latest = tx.now + _PAUSES_MS[-1] + _LEEWAY_MS
    is_abandoned = _row.sender.not_in([process, *replicas.alive(tx.connection)])
    return (
        select(*runs.c["id", "person_name", "client_name", "tool", "risk", "reason", "counts"], _row.attempts)
        .join_from(undelivered, runs)
        .where(_row.destination == destination, _IS_WAITING)
        .where(or_(_row.due_at <= tx.now, _row.due_at > latest, is_abandoned))
        .order_by(_row.run_id)
    )


def _request(tx: Transaction, run: Record) -> notice.Request:
    return notice.Request(caller_label(run), run.tool, run.risk, shown_reason(tx, run), approval_url(tx, run))


def _devices(tx: Transaction, run: Record) -> list[str]:
    waiting = (executions.c.run_id == run.id) & (executions.c.status == Status.AWAITING_APPROVAL)
    names = select(devices.c.name).join_from(executions, devices).where(waiting).limit(notice.DEVICES_SHOWN)
    return sorted(row.name for row in tx.all(names))
