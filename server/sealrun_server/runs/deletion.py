"""Deleting old runs. A flow goes together with its steps, and what a guarantee rests on stays."""

from collections.abc import Sequence

from sqlalchemy import bindparam, delete, select

from sealrun_server.audit import log
from sealrun_server.runs.retention import cutoff_for
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import metadata, runs, spent_requests
from sealrun_server.store.transaction import Record, Transaction, chunks, lowest_id

_LOOKED_AT = 100
# Calls wait while a batch is written. One fleet run or flow is never split, or it would show half its results.
_EXECUTIONS_AT_ONCE = 250
_RUNS = select(
    *runs.c["id", "tool", "status", "counts", "requester", "request_id", "is_test"],
    *runs.c["finished_at", "arguments_removed_at"],
)
_OLD = (
    _RUNS.where(runs.c.id > bindparam("after"), runs.c.id < bindparam("first_recent"))
    .add_columns(runs.c.parent_id)
    .order_by(runs.c.id)
    .limit(_LOOKED_AT)
)
_STEPS = _RUNS.where(runs.c.parent_id.in_(bindparam("ids", expanding=True)))
_REFERENCES = [
    key.parent
    for table in reversed(metadata.sorted_tables)
    for key in table.foreign_keys
    if key.column is runs.c.id and table is not runs
]


def delete_old_runs(tx: Transaction, after: str) -> str:
    """Look at the next few runs after that id. Gives the id to go on from, or '' at the end."""
    days = tx.home.settings.run_retention_days
    if days is None:
        return ""
    cutoff = cutoff_for(tx, days)
    old, deleted, weight, reached = (
        tx.all(_OLD, after=after, first_recent=lowest_id("run", cutoff)),
        [],
        0,
        "",
    )
    for run in old:
        reached = run.id
        if run.parent_id:
            continue
        levels = _with_steps(tx, run)
        weight += sum(sum(each.counts.values()) for level in levels for each in level)
        if not any(_must_stay(each, cutoff) for level in levels for each in level):
            _delete(tx, levels)
            deleted.append(run)
        if weight >= _EXECUTIONS_AT_ONCE:
            break
    spent = (each for each in deleted if each.request_id)
    tx.upsert(
        spent_requests,
        [{"requester": each.requester, "request_id": each.request_id, "run_id": each.id} for each in spent],
    )
    if deleted:
        log.record(tx, None, "retention.runs_deleted", runs=[each.id for each in deleted], days=days)
    return reached


def _with_steps(tx: Transaction, run: Record) -> list[Sequence[Record]]:
    """The run, then its steps, then theirs."""
    levels: list[Sequence[Record]] = [[run]]
    while flows := [each.id for each in levels[-1] if each.tool.startswith("flow.")]:
        levels.append(tx.all_of(_STEPS, flows))
    return levels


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


def _delete(tx: Transaction, levels: Sequence[Sequence[Record]]) -> None:
    for level in reversed(levels):
        for ids in chunks([each.id for each in level]):
            for column in (*_REFERENCES, runs.c.id):
                tx.execute(delete(column.table).where(column.in_(ids)))
