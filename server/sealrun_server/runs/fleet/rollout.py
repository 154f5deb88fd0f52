"""A change reaches one online device first, then growing batches, and stops when too many fail."""

import math
from dataclasses import asdict, dataclass, replace

from sqlalchemy import bindparam, select, update

from sealrun_server.audit import log
from sealrun_server.runs.recheck import stopped
from sealrun_server.runs.records import UPDATE_EXECUTION, executions_of, move, run_or_none
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import devices, executions, runs
from sealrun_server.store.transaction import Transaction

_FAILURES = (Status.FAILED, Status.TIMED_OUT, Status.UNKNOWN)
_SMALLEST_FULL_BATCH = 5
_OPEN = select(runs.c.id).where(
    runs.c.status.in_([Status.QUEUED, Status.RUNNING]), runs.c.rollout.is_not(None)
)
_QUEUED = (
    select(*executions.c["id", "device_id", "held"], devices.c.link)
    .join_from(executions, devices)
    .where(executions.c.run_id == bindparam("run_id"), executions.c.status == Status.QUEUED)
    .where(~executions.c.held | devices.c.link.is_not(None))
    .order_by(devices.c.name_key)
)


@dataclass(frozen=True)
class Rollout:
    batch_size: int | None = None
    max_failures: int | None = None

    def stored(self) -> dict[str, int | None]:
        return asdict(self)

    def next_batch(self, succeeded: int, total: int) -> int:
        if not succeeded:
            return 1
        return self.batch_size or min(2 * succeeded, max(_SMALLEST_FULL_BATCH, math.ceil(total / 10)))

    def must_stop(self, succeeded: int, failed: int) -> bool:
        return failed > ((succeeded + failed) // 10 if self.max_failures is None else self.max_failures)


def open_rollouts(tx: Transaction) -> list[str]:
    return [row.id for row in tx.all(_OPEN)]


def advance(tx: Transaction, run_id: str) -> None:
    """Safe to repeat, on any replica: all that it goes by is in the database."""
    run = run_or_none(tx, run_id)
    if run is None or not run.counts.get(Status.QUEUED):
        return
    rollout, succeeded = Rollout(**run.rollout), run.counts.get(Status.SUCCEEDED, 0)
    failed = sum(run.counts.get(status, 0) for status in _FAILURES)
    if rollout.must_stop(succeeded, failed):
        why = f"the rollout stopped when {failed} of the first {succeeded + failed} devices had not succeeded"
        log.record(
            tx, run, "run.rollout_stopped", tool=run.tool, run_id=run.id, failed=failed, succeeded=succeeded
        )
        move(tx, [stopped(each, why) for each in executions_of(tx, run.id, Status.QUEUED)])
        # From here on any failure count is too many, however many late successes dilute it.
        halted = replace(rollout, max_failures=-1).stored()
        if halted != run.rollout:
            note = f"{run.note or ''} The rest were cancelled: {why}.".strip()
            tx.execute(update(runs).filter_by(id=run.id).values(rollout=halted, note=note))
        return
    if run.counts.get(Status.RUNNING):
        return
    queued = tx.all(_QUEUED, run_id=run.id)
    if any(each.link and not each.held for each in queued):
        return
    # One that left before its turn must neither hold the rest up nor start out of turn when it is back.
    gone = [{"execution": each.id, "held": True} for each in queued if not each.link]
    batch = [each for each in queued if each.link][: rollout.next_batch(succeeded, sum(run.counts.values()))]
    tx.execute_many(UPDATE_EXECUTION, [*gone, *({"execution": each.id, "held": False} for each in batch)])
    for each in batch:
        tx.wake("device", each.device_id)
