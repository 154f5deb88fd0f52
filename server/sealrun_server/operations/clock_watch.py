"""Following the server's clock, and undoing what a clock that was ahead would otherwise leave behind."""

import math
import time

from sqlalchemy import select, update

from sealrun_server.access import throttle
from sealrun_server.access.redating import redate_credentials
from sealrun_server.audit import log
from sealrun_server.catalog.contents import outline
from sealrun_server.runs import deadlines
from sealrun_server.runs.admission import MODEL_STEPS_OF
from sealrun_server.runs.records import UNFINISHED_ONLY, UPDATE_EXECUTION
from sealrun_server.runs.rules import end_rules
from sealrun_server.runs.status import Status
from sealrun_server.store.clock import SETTLE_MS, may_be_behind, note_alive, take_reading
from sealrun_server.store.database import Database
from sealrun_server.store.tables import (
    allow_rules,
    assistant_turns,
    client_changes,
    clients,
    executions,
    runs,
    sso_accounts,
    throttles,
)
from sealrun_server.store.transaction import Record, Transaction, lowest_id, now_ms
from sealrun_server.store.witnessed import note_clock, stamp

# Replicas' clocks may differ by this much without one undoing the other's work.
_LEEWAY_MS = 120_000
_ALIVE_SECONDS = 60
# A replica that starts counts on from the stored time, and must agree with the others on a run's age.
_SHARED_SECONDS = 2
_UNFINISHED = (
    select(
        *executions.c["id", "status", "digest", "deadline", "start_by"], *runs.c["wait_seconds", "rollout"]
    )
    .add_columns(runs.c.created_at.label("asked_at"))
    .join(runs)
    .where(UNFINISHED_ONLY)
)


class ClockWatch:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._highest, self._looked_at, self._noted_at = 0, -math.inf, time.monotonic()

    async def follow_clock(self) -> None:
        """Acts at the start, every hour, and when the clock is set back."""
        now, rest = now_ms(), _SHARED_SECONDS if self._database.is_shared else _ALIVE_SECONDS
        is_due = time.monotonic() - self._looked_at > SETTLE_MS / 1000
        if is_due or now < self._highest - _LEEWAY_MS:
            await self._database.write(look_at_clock)
            self._highest, self._looked_at = now, time.monotonic()
        elif time.monotonic() - self._noted_at > rest:
            await self._database.write(_note_time)
            self._noted_at = time.monotonic()
        self._highest = max(self._highest, now)


def look_at_clock(tx: Transaction) -> None:
    take_reading(tx)
    _note_time(tx)
    # To a clock that is behind, everything began in the future, and all would be over once it is put right.
    if not may_be_behind(tx):
        _pull_back(tx)


def _note_time(tx: Transaction) -> None:
    note_alive(tx)
    stamp(tx)
    # A clock that is behind the audit log has dated nothing yet, so it need not hold retention up.
    if tx.now >= log.head(tx)[2]:
        note_clock(tx)


def _pull_back(tx: Transaction) -> None:
    """Whatever began in the future counts as begun now, so that no wait lasts longer than it was meant to."""
    future = tx.now + _LEEWAY_MS
    for began in (clients.c.untrusted_read_at, client_changes.c.at):
        tx.execute(update(began.table).where(began > future).values({began: tx.now}))
    unchecked = sso_accounts.c.check_at > future + tx.home.settings.sso_recheck_seconds * 1000
    tx.execute(update(sso_accounts).where(unchecked).values(check_at=tx.now))
    locked_out = throttles.c.attempts > 0, throttles.c.expires_at > future + throttle.WINDOW_MS
    # The hour of model steps is longer, and looks after itself.
    signing_in = update(throttles).where(~throttles.c.key.startswith(MODEL_STEPS_OF))
    tx.execute(signing_in.where(*locked_out).values(expires_at=tx.now + throttle.WINDOW_MS))
    turn_ms = tx.home.settings.assistant_seconds * 1000
    late_turns = update(assistant_turns).where(assistant_turns.c.deadline > future + turn_ms)
    tx.execute(late_turns.values(deadline=tx.now + turn_ms))
    redate_credentials(tx, future)
    # A rule does not record its length, and asking again costs little.
    end_rules(tx, None, allow_rules.c.id >= lowest_id("rule", future))
    shortened = ((each, _fair_deadline(tx, each)) for each in tx.all(_UNFINISHED))
    tx.execute_many(
        UPDATE_EXECUTION,
        [
            {"execution": each.id, "deadline": fair}
            for each, fair in shortened
            if fair and fair < each.deadline
        ],
    )


def _fair_deadline(tx: Transaction, execution: Record) -> int | None:
    """The deadline that it would get now, if its own can only have come from the future."""
    if execution.status == Status.RUNNING:
        # With an hour for what precedes a script on its device.
        return deadlines.server_deadline(tx.now, outline(tx, execution.digest)) + SETTLE_MS
    if execution.status == Status.AWAITING_APPROVAL:
        is_early = execution.asked_at > tx.now + _LEEWAY_MS
        return tx.now + tx.home.settings.approval_seconds * 1000 if is_early else None
    anew = deadlines.queue_columns(tx.now, execution.wait_seconds, rolls_out=bool(execution.rollout))
    return anew["deadline"] if execution.start_by > anew["start_by"] + _LEEWAY_MS else None
