"""Reading runs and executions, and the only code that changes their status."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, select, update

from sealrun_server.audit import log
from sealrun_server.runs.status import NEXT, UNFINISHED, Status, overall
from sealrun_server.runs.usage import count_run, count_usage
from sealrun_server.store.tables import devices, executions, runs
from sealrun_server.store.transaction import Record, Transaction
from sealrun_server.store.witnessed import stamp

RAN_TO_AN_END = (Status.SUCCEEDED, Status.FAILED, Status.TIMED_OUT)
_BULKY = ("stdout", "stderr", "signed_result")
EXECUTION_COLUMNS = (*(c for c in executions.c if c.name not in _BULKY), devices.c.name.label("device_name"))
EXECUTIONS = select(*EXECUTION_COLUMNS).join_from(executions, devices, isouter=True)
# Exactly the unfinished executions have a deadline, and that index stays small.
UNFINISHED_ONLY = executions.c.deadline.between(0, 2**62)
# Whose an execution is. Not a join, for which PostgreSQL may read every run there is.
CALLER_COLUMNS = tuple(
    select(column).where(runs.c.id == executions.c.run_id).scalar_subquery().label(column.name)
    for column in (runs.c.person_id, runs.c.requester)
)
# In place of the fingerprint of a run whose rows are being removed: see runs/deletion.py.
DELETED = "deleted"
NOT_DELETED = runs.c.fingerprint != DELETED
UPDATE_EXECUTION = update(executions).where(executions.c.id == bindparam("execution"))

_OF_RUN = EXECUTIONS.where(
    executions.c.run_id == bindparam("run"), executions.c.status.in_(bindparam("statuses", expanding=True))
)
_RUN = select(runs).where(runs.c.id == bindparam("id"))
_RUNS = select(runs).where(runs.c.id.in_(bindparam("ids", expanding=True)))
_UPDATE_RUN = update(runs).where(runs.c.id == bindparam("run"))


@dataclass(frozen=True)
class Move:
    execution: Record
    to: Status
    message: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)


def run_or_none(tx: Transaction, run_id: str) -> Record | None:
    run = tx.first(_RUN, id=run_id)
    return run if run and run.fingerprint != DELETED else None


def runs_of(tx: Transaction, owned: Iterable[Record]) -> dict[str, Record]:
    ids = list({execution.run_id for execution in owned})
    found = tx.all(_RUN, id=ids[0]) if len(ids) == 1 else tx.all_of(_RUNS, ids)
    return {run.id: run for run in found}


def executions_of(tx: Transaction, run_id: str, *statuses: Status) -> Sequence[Record]:
    return tx.all(_OF_RUN, run=run_id, statuses=statuses)


def move(tx: Transaction, moves: Sequence[Move], owners: Mapping[str, Record] | None = None) -> None:
    """Apply legal moves, with their audit entries, and bring their runs up to date."""
    owners = owners or runs_of(tx, (each.execution for each in moves))
    counts = {run.id: Counter(run.counts) for run in owners.values()}
    updates: defaultdict[tuple[str, ...], list[dict[str, Any]]] = defaultdict(list)
    # By person, then by tool.
    used: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for each in moves:
        execution = each.execution
        if each.to not in NEXT.get(execution.status, ()):
            raise AssertionError(f"an execution cannot go from {execution.status} to {each.to}")
        row = {"execution": execution.id, "status": each.to.value, "message": each.message, "deadline": None}
        # Retention finds the output of a flow's steps by the flow's own, so one that is cut off has an empty one.
        is_flows_end = execution.status == Status.RUNNING and execution.tool_id.startswith("flow.")
        columns = {"stdout": b"", "stderr": b"", **each.columns} if is_flows_end else each.columns
        updates[tuple(columns)].append(row | columns)
        counts[execution.run_id].update({execution.status: -1})
        counts[execution.run_id].update({each.to.value: 1})
        _audit(tx, owners[execution.run_id], each)
        if each.to in RAN_TO_AN_END and not owners[execution.run_id].is_test:
            duration_ms, succeeded = each.columns.get("duration_ms") or 0, int(each.to is Status.SUCCEEDED)
            of_tool = used[owners[execution.run_id].person_id][execution.tool_id]
            of_tool.update(finished=1, succeeded=succeeded, duration_ms=duration_ms)
        if execution.status == Status.AWAITING_APPROVAL:
            tx.wake("approval")
        if each.to is Status.QUEUED and not execution.held:
            wake_for(tx, execution.device_id, is_fleet=owners[execution.run_id].is_fleet)
    settled = [_settled(tx, run, +counts[run.id]) for run in owners.values()]
    ended = None
    for run, now in zip(owners.values(), settled, strict=True):
        if run.asked_stamp is not None and now["status"] not in UNFINISHED:
            # Which of those that are stored together really ended first is not known.
            now["ended_stamp"] = ended = ended or stamp(tx)
        if not run.parent_id:
            count_run(tx, run.created_at, run.status, now["status"])
        # Late answers can change how it ended, which is then recorded again.
        if run.is_fleet and now["status"] not in (run.status, *UNFINISHED):
            record_fleets_end(tx, run, run.tool, run.id, now["counts"])
    for person_id, by_tool in used.items():
        count_usage(tx, person_id, by_tool)
    for rows in updates.values():
        tx.execute_many(UPDATE_EXECUTION, rows)
    tx.execute_many(_UPDATE_RUN, settled)


def record_fleets_end(
    tx: Transaction, caller: log.Actor, tool: str, run_id: str, counts: Mapping[str, int]
) -> None:
    log.record(tx, caller, "run.fleet_ended", tool=tool, run_id=run_id, status=overall(counts), counts=counts)


def wake_for(tx: Transaction, device_id: str | None, *, is_fleet: bool) -> None:
    """A single call has a wake-up of its own kind, so that it is never lost among a fleet's."""
    tx.wake("call" if device_id and not is_fleet else "device", device_id)


def _settled(tx: Transaction, run: Record, counts: Counter[str]) -> dict[str, Any]:
    status = overall(counts)
    ended = status not in UNFINISHED
    if ended:
        tx.wake("run", run.id)
    elif run.rollout:
        tx.wake("rollout")
    return {
        "run": run.id,
        "status": status.value,
        "counts": dict(counts),
        "finished_at": tx.now if ended else None,
        "ended_stamp": None,
        "secrets": None if ended else run.secrets,
    }


def _audit(tx: Transaction, run: Record, change: Move) -> None:
    execution = change.execution
    log.record(
        tx,
        run,
        f"run.{change.to}",
        tool=execution.tool_id,
        device=execution.device_name,
        run_id=run.id,
        device_id=execution.device_id,
        revision=execution.revision,
        rule=run.rule,
        approver=change.columns.get("approved_by", execution.approved_by),
        exit_code=change.columns.get("exit_code"),
        message=change.message,
    )
