"""Ending executions whose deadline has passed."""

import time
from contextlib import suppress

from sqlalchemy import bindparam

from sealrun_server.catalog.contents import outline
from sealrun_server.runs import deadlines
from sealrun_server.runs.recheck import cancel_steps
from sealrun_server.runs.records import EXECUTIONS, UPDATE_EXECUTION, Move, move
from sealrun_server.runs.results import LOST
from sealrun_server.runs.server_claims import INTERRUPTED
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import devices, executions, runs
from sealrun_server.store.transaction import Record, Transaction, now_ms
from sealrun_shared.errors import Untrusted

_AT_ONCE = 250
_RECONNECT_SECONDS = 60
_JUMP_MS = 10_000
_DUE = (
    EXECUTIONS.add_columns(devices.c.link, devices.c.link_changed_at, runs.c.rollout)
    .add_columns(runs.c.created_at.label("asked_at"))
    .join(runs, runs.c.id == executions.c.run_id)
    .where(executions.c.deadline <= bindparam("now"))
    .order_by(executions.c.deadline)
    .limit(_AT_ONCE)
)


class Sweeper:
    def __init__(self) -> None:
        self._started = time.monotonic()
        self._clock_lead = now_ms() - self._started * 1000

    def sweep(self, tx: Transaction) -> bool:
        """True if more are due. Just after a start, devices get time to come back with their results."""
        steady = time.monotonic()
        before, self._clock_lead = self._clock_lead, tx.now - steady * 1000
        if self._clock_lead - before > _JUMP_MS:
            _wait_anew(tx)
        return _sweep(tx, spare_offline=steady - self._started < _RECONNECT_SECONDS)


def _wait_anew(tx: Transaction) -> None:
    """The clock has jumped forward, which makes nothing that is running late."""
    later = []
    for execution in tx.all(EXECUTIONS.where(executions.c.status == Status.RUNNING)):
        with suppress(Untrusted):
            deadline = deadlines.server_deadline(tx.now, outline(tx, execution.digest))
            later.append({"execution": execution.id, "deadline": max(deadline, execution.deadline)})
    tx.execute_many(UPDATE_EXECUTION, later)


def _sweep(tx: Transaction, *, spare_offline: bool) -> bool:
    answerable = (
        (executions.c.status != Status.RUNNING) | devices.c.link.is_not(None) | devices.c.id.is_(None)
    )
    due = tx.all(_DUE.where(answerable) if spare_offline else _DUE, now=tx.now)
    moves, extended = [], []
    for execution in due:
        if execution.status == Status.AWAITING_APPROVAL:
            message = "Nobody approved it in time, so nothing ran. Ask again if it is still needed."
            moves.append(Move(execution, Status.EXPIRED, message))
            continue
        tx.wake("device", execution.device_id)
        if execution.device_id is None:
            moves.append(_overdue_in_server(execution))
        elif execution.status == Status.RUNNING:
            moves.append(Move(execution, Status.UNKNOWN, f"The device has not answered. {LOST}"))
        elif (deadline := _new_deadline(tx.now, execution)) > tx.now:
            extended.append({"execution": execution.id, "deadline": deadline})
        else:
            message = "The device stayed away or busy, so nothing ran. Ask again when it is back."
            moves.append(Move(execution, Status.EXPIRED, message))
    tx.execute_many(UPDATE_EXECUTION, extended)
    move(tx, moves)
    for execution in due:
        if execution.device_id is None:
            cancel_steps(tx, execution.run_id, "its flow ran out of time")
    return len(due) == _AT_ONCE


def _overdue_in_server(execution: Record) -> Move:
    if execution.status == Status.RUNNING:
        return Move(execution, Status.UNKNOWN, f"It did not end in time. {INTERRUPTED}")
    return Move(execution, Status.EXPIRED, "The server stayed stopped or busy, so nothing ran. Ask again.")


def _new_deadline(now: int, execution: Record) -> int:
    """A device that came in time, and is only busy or waiting for its turn, keeps its place."""
    changed_at = execution.link_changed_at or 0
    # A rollout outlasts reconnections and restarts of the server.
    took_part = execution.rollout and changed_at > execution.asked_at
    if not (took_part or (execution.link and changed_at <= execution.deadline)):
        return now
    return int(min((now if execution.link else changed_at) + deadlines.AWAY_MS, execution.start_by))
