"""Deleting old runs. A flow goes together with its steps, and what a guarantee rests on stays.

Calls wait for each write, and a run can have thousands of executions or steps. So one small write takes the run out
of sight, and its rows follow a few at a time. Nobody sees half of its results.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Column, ColumnElement, bindparam, delete, select, tuple_, update

from sealrun_server.audit import log
from sealrun_server.runs.records import DELETED, NOT_DELETED
from sealrun_server.runs.retention import cutoff_for
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import executions, flow_steps, metadata, runs, spent_requests
from sealrun_server.store.transaction import Record, Transaction, lowest_id

_LOOKED_AT = 100
ROWS_AT_ONCE = 250
_RUNS = select(
    *runs.c["id", "parent_id", "tool", "status", "is_test", "finished_at", "arguments_removed_at"]
).where(NOT_DELETED)
_OLD = (
    _RUNS.where(runs.c.id > bindparam("after"), runs.c.id < bindparam("first_recent"))
    .order_by(runs.c.id)
    .limit(_LOOKED_AT)
)
_STEPS = _RUNS.where(runs.c.parent_id.in_(bindparam("ids", expanding=True)))
_step = runs.alias("step")
# A flow waits until those of its steps that are being deleted have gone.
_NEXT_TO_CLEAR = (
    select(runs.c.id)
    .where(runs.c.fingerprint == DELETED)
    .where(
        select(_step.c.id)
        .where(_step.c.parent_id == runs.c.id, _step.c.fingerprint == DELETED)
        .limit(1)
        .scalar_subquery()
        .is_(None)
    )
    .limit(_LOOKED_AT)
)
_REFERENCES = [
    key.parent
    for table in reversed(metadata.sorted_tables)
    for key in table.foreign_keys
    if key.column is runs.c.id and table not in (runs, executions, flow_steps)
]


@dataclass(frozen=True)
class OldRuns:
    ids: list[str]
    # The id to go on from, or '' at the end.
    reached: str


def find_old_runs(tx: Transaction, days: int, after: str) -> OldRuns:
    """Among the next few after that id. Nothing can change a run that may go, so a read is enough."""
    cutoff = cutoff_for(tx, days)
    old = tx.all(_OLD, after=after, first_recent=lowest_id("run", cutoff))
    ids = [run.id for run in old if not run.parent_id and _may_all_go(tx, [run], cutoff)]
    return OldRuns(ids, old[-1].id if old else "")


def delete_runs(tx: Transaction, ids: Sequence[str], days: int) -> None:
    """From here on they do not exist for any caller. `clear_some` removes their rows."""
    # Another replica may have been first.
    doomed = tx.all(select(*runs.c["id", "requester", "request_id"]).where(runs.c.id.in_(ids), NOT_DELETED))
    spent = (each for each in doomed if each.request_id)
    tx.upsert(
        spent_requests,
        [{"requester": each.requester, "request_id": each.request_id, "run_id": each.id} for each in spent],
    )
    if _hide(tx, runs.c.id.in_(ids)):
        log.record(tx, None, "retention.runs_deleted", runs=sorted(each.id for each in doomed), days=days)


def has_rows_to_clear(tx: Transaction) -> bool:
    return tx.first(_NEXT_TO_CLEAR) is not None


def clear_some(tx: Transaction) -> None:
    """One piece of the work, in the order that the references between the tables allow."""
    ids = [row.id for row in tx.all(_NEXT_TO_CLEAR)]
    steps = select(runs.c.id).where(runs.c.parent_id.in_(ids)).limit(ROWS_AT_ONCE)
    if _delete_some(tx, flow_steps.c.run_id, ids) or _hide(tx, runs.c.id.in_(steps.correlate(None))):
        return
    if _delete_some(tx, executions.c.run_id, ids) < ROWS_AT_ONCE:
        for column in (*_REFERENCES, runs.c.id):
            tx.execute(delete(column.table).where(column.in_(ids)))


def _hide(tx: Transaction, which: ColumnElement[bool]) -> int:
    """Without its fingerprint and request id, no repeated request finds it either."""
    return tx.execute(update(runs).where(which, NOT_DELETED).values(fingerprint=DELETED, request_id=None))


def _delete_some(tx: Transaction, run_id: Column[str], ids: Sequence[str]) -> int:
    key = run_id.table.primary_key.columns
    some = select(*key).where(run_id.in_(ids)).limit(ROWS_AT_ONCE).correlate(None)
    return tx.execute(delete(run_id.table).where(tuple_(*key).in_(some)))


def _may_all_go(tx: Transaction, level: Sequence[Record], cutoff: int) -> bool:
    """These runs, and their steps at any depth."""
    if any(_must_stay(each, cutoff) for each in level):
        return False
    flows = [each.id for each in level if each.tool.startswith("flow.")]
    return not flows or _may_all_go(tx, tx.all_of(_STEPS, flows), cutoff)


def _must_stay(run: Record, cutoff: int) -> bool:
    return (
        run.finished_at is None
        or run.finished_at >= cutoff
        # They go first, from the audit log too. An always-allow rule keeps them, and so keeps its run.
        or run.arguments_removed_at is None
        # Its device may yet answer, and an identical request must still find it.
        or run.status == Status.UNKNOWN
        # The record that a revision passed a test.
        or (run.is_test and run.status == Status.SUCCEEDED)
    )
