"""Executions that have no device: taking them up, and recording their end. As for a device, the commit comes first."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import bindparam, select

from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.rotation import valid_publication
from sealrun_server.catalog.templates import as_text
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.runs import deadlines
from sealrun_server.runs.flows import memory
from sealrun_server.runs.proofs import ALTERED, Proofs
from sealrun_server.runs.recheck import Recheck, cancel_steps, stopped
from sealrun_server.runs.records import (
    CALLER_COLUMNS,
    EXECUTIONS,
    UPDATE_EXECUTION,
    Move,
    executions_of,
    move,
    runs_of,
)
from sealrun_server.runs.secrets import hidden_values, real_arguments
from sealrun_server.runs.status import Status
from sealrun_server.runs.turns import Parties, Turns
from sealrun_server.store.names import name_key
from sealrun_server.store.replicas import alive
from sealrun_server.store.tables import executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import limits
from sealrun_shared.arguments import with_defaults
from sealrun_shared.errors import Untrusted
from sealrun_shared.messages import output_digest
from sealrun_shared.secrets import MASK, masked, spellings
from sealrun_shared.tool import Flow, HttpRequest, McpCall, Revision

CALLS_AT_ONCE, CALLS_OF_A_PERSON, CALLS_TO_A_CONNECTOR = 256, 128, 64
# Nothing that has started is interrupted, so room for the next person must be kept free.
CALLS_OF_A_PERSON_TO_A_CONNECTOR = 48
INTERRUPTED = "It may or may not have been done, and it will not be retried. Check before you run it again."
_HERE = EXECUTIONS.where(executions.c.device_id.is_(None)).order_by(executions.c.run_id)
_QUEUED = _HERE.add_columns(*CALLER_COLUMNS).where(executions.c.status == Status.QUEUED)
_ANY_QUEUED = _QUEUED.limit(1)
_RUNNING = _HERE.where(executions.c.status == Status.RUNNING)
_BY_ID = EXECUTIONS.where(executions.c.id == bindparam("id"))
_STATE = select(*executions.c["status", "instance", "cancel_reason"]).where(
    executions.c.id == bindparam("id")
)


@dataclass(frozen=True)
class Job:
    execution: str
    process: str
    run: Record
    digest: str
    revision: Revision
    values: dict[str, Any]
    is_resumed: bool = False

    @property
    def is_flow(self) -> bool:
        return isinstance(self.revision.body, Flow)

    @property
    def parties(self) -> Parties:
        return _parties(self.run, self.revision)

    @property
    def secrets(self) -> list[Any]:
        return list(hidden_values(self.run.arguments, self.values))


@dataclass(frozen=True)
class Ending:
    status: Status
    output: Any = ""
    stderr: str = ""
    message: str | None = None
    truncated: bool = False
    # Those of a flow's that are not stored yet.
    steps: list[memory.StepRecord] = field(default_factory=list)


class Withdrawn(Exception):
    """The job was cancelled, has run out of time, or is another replica's now."""


def claim(tx: Transaction, process: str, turns: Turns, calls: Sequence[Parties]) -> tuple[list[Job], bool]:
    """Mark as running here what fits beside these calls. Also says whether any calls are left waiting.

    A flow needs no room, because it mostly waits for its steps.
    """
    flows, waiting, moves, jobs = [], [], [], []
    for execution in (each for each in tx.all(_QUEUED) if each.deadline > tx.now):
        try:
            revision = outline(tx, execution.digest)
        except Untrusted:
            move(tx, [stopped(execution, ALTERED)])
            continue
        if isinstance(revision.body, Flow):
            flows.append(execution)
        else:
            waiting.append((_parties(execution, revision), execution))
    most_each = (CALLS_OF_A_PERSON, CALLS_TO_A_CONNECTOR, CALLS_OF_A_PERSON_TO_A_CONNECTOR)
    chosen = turns.choose(waiting, calls, CALLS_AT_ONCE - len(calls), most_each)
    recheck = Recheck(tx, flows + chosen)
    for execution in flows + chosen:
        try:
            objection = recheck.objection(execution) or _unsigned(tx, recheck, execution)
            job = None if objection else _job(tx, process, execution, recheck.runs[execution.run_id])
        except Untrusted:
            objection, job = ALTERED, None
        if objection:
            moves.append(stopped(execution, objection))
            # Its turn is free for another.
            tx.wake("device")
        elif job and not _is_another_replicas(tx, job):
            columns = {"deadline": deadlines.server_deadline(tx.now, job.revision), "instance": process}
            moves.append(Move(execution, Status.RUNNING, columns=columns))
            jobs.append(job)
    move(tx, moves, recheck.runs)
    return jobs, len(chosen) < len(waiting)


def _parties(caller: Record, revision: Revision) -> Parties:
    """Each of the server's own tools counts as a connector."""
    body = revision.body
    connector = name_key(body.connector) if isinstance(body, HttpRequest | McpCall) else revision.id
    return caller.person_id, connector, f"{caller.person_id} {connector}", caller.requester


def _is_another_replicas(tx: Transaction, job: Job) -> bool:
    """A sub-flow runs where its flow does, since they share one budget."""
    around = executions_of(tx, job.run.parent_id, Status.RUNNING) if job.is_flow and job.run.parent_id else ()
    return any(each.instance != job.process for each in around)


def survey(tx: Transaction) -> tuple[bool, list[Record]]:
    """Whether any are queued, and those that are running."""
    return tx.first(_ANY_QUEUED) is not None, list(tx.all(_RUNNING))


def adopt(tx: Transaction, process: str, orphans: Collection[str]) -> list[Job]:
    """Of those whose process has gone, a flow goes on here. Anything else may have been sent, and is not again."""
    others = alive(tx.connection) - {process}
    found = [each for each in tx.all(_RUNNING) if each.id in orphans and each.instance not in others]
    owners, jobs = runs_of(tx, found), []
    for execution in found:
        run = owners[execution.run_id]
        if execution.tool_id.startswith("flow.") and Proofs(tx, run._mapping).holds(execution):
            tx.execute(UPDATE_EXECUTION, execution=execution.id, instance=process)
            jobs.append(_job(tx, process, execution, run, is_resumed=True))
        else:
            move(tx, [Move(execution, Status.UNKNOWN, f"The server stopped during this. {INTERRUPTED}")])
    return jobs


def check_still_ours(tx: Transaction, job: Job) -> None:
    state = tx.first(_STATE, id=job.execution)
    if state is None or tuple(state) != (Status.RUNNING, job.process, None):
        raise Withdrawn


def finish(tx: Transaction, job: Job, ending: Ending, duration_ms: int) -> None:
    execution = tx.first(_BY_ID, id=job.execution)
    if execution is None or execution.instance != job.process or execution.status != Status.RUNNING:
        return
    if job.is_flow:
        memory.remember(tx, job.run.id, ending.steps)
        cancel_steps(tx, job.run.id, "its flow has ended")
    status, message = ending.status, ending.message
    if execution.cancel_reason and status is Status.CANCELLED:
        message = f"It was stopped, because {execution.cancel_reason}. Check for work left half done."
    hidden = spellings(job.secrets)
    stdout, stderr = (
        masked(as_text(each), hidden, MASK).encode(errors="replace")
        for each in (ending.output, ending.stderr)
    )
    is_cut = max(len(stdout), len(stderr)) > limits.OUTPUT_BYTES
    stdout, stderr = stdout[: limits.OUTPUT_BYTES], stderr[: limits.OUTPUT_BYTES]
    columns = {
        "stdout": stdout,
        "stderr": stderr,
        "output_digest": output_digest(stdout, stderr),
        "truncated": ending.truncated or is_cut,
        "duration_ms": duration_ms,
    }
    message = message and masked(message, hidden, MASK).encode(errors="replace").decode()
    move(tx, [Move(execution, status, message, columns)])


def _unsigned(tx: Transaction, recheck: Recheck, execution: Record) -> str | None:
    """The check that a device would make."""
    tool = recheck.tools[execution.tool_id]
    if recheck.runs[execution.run_id].is_test or (tool and valid_publication(tx, tool, current_trust(tx))):
        return None
    return "its publication is not signed by a trusted key"


def _job(tx: Transaction, process: str, execution: Record, run: Record, *, is_resumed: bool = False) -> Job:
    revision = outline(tx, execution.digest)
    values = with_defaults(revision.parameters, real_arguments(tx, run))
    return Job(execution.id, process, run, execution.digest, revision, values, is_resumed)
