"""Storing what devices answer. The signatures were checked by the link."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from sqlalchemy import bindparam, select

from sealrun_server.runs.recheck import stopped
from sealrun_server.runs.records import EXECUTIONS, Move, move
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import devices, executions, runs
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.messages import Report, Result
from sealrun_shared.text import visible

# Whatever follows this in a message is untrusted.
DEVICE_SAYS = " The device says: "
LOST = "It may or may not have run, and it will not be retried. Check the device before you run it again."

_waiting = executions.alias("waiting")
# Not EXISTS, for which PostgreSQL gathers the queues of all devices, from an index of every execution.
_HAS_QUEUE = (
    select(_waiting.c.id)
    .where(_waiting.c.device_id == executions.c.device_id, _waiting.c.status == Status.QUEUED)
    .limit(1)
    .scalar_subquery()
    .is_not(None)
)
_ANSWERED = EXECUTIONS.add_columns(_HAS_QUEUE.label("has_queue"), devices.c.link).where(
    executions.c.id.in_(bindparam("ids", expanding=True)), executions.c.signed_result.is_(None)
)


@dataclass(frozen=True)
class Answer:
    device_id: str
    link: str
    instance: str
    result: Result
    report: Report


def record_answers(tx: Transaction, answers: Sequence[Answer]) -> list[None]:
    """An answer that repeats an earlier one, or is about another device's work, changes nothing."""
    known = {row.id: row for row in tx.all_of(_ANSWERED, [answer.result.execution for answer in answers])}
    moves = []
    for answer in answers:
        execution = known.get(answer.result.execution)
        if execution is None or execution.device_id != answer.device_id:
            continue
        never_came = answer.result.ending == "not_started"
        # A newer link is asked again, and may since have been sent the order.
        if never_came and execution.link != answer.link:
            continue
        del known[execution.id]
        if execution.status in (Status.RUNNING, Status.UNKNOWN):
            moves.append(_not_started(tx, execution, answer) if never_came else _ended(execution, answer))
            if execution.has_queue:
                tx.wake("device", execution.device_id)
    move(tx, moves)
    return [None] * len(answers)


def _not_started(tx: Transaction, execution: Record, answer: Answer) -> Move:
    if execution.instance != answer.instance:
        message = f"The device agent restarted, and has no record of this run. {LOST}"
        return Move(execution, Status.UNKNOWN, message, {"instance": None})
    if execution.cancel_reason:
        return stopped(execution, execution.cancel_reason)
    if execution.status == Status.UNKNOWN:
        return Move(
            execution, Status.EXPIRED, "The order never reached the device, so nothing ran. Ask again."
        )
    # A rollout may have stopped meanwhile, so it must hand out this turn again.
    held = tx.scalar(select(runs.c.rollout).filter_by(id=execution.run_id)) is not None
    return Move(execution, Status.QUEUED, columns={"deadline": max(tx.now, execution.start_by), "held": held})


def _ended(execution: Record, answer: Answer) -> Move:
    result, status = answer.result, Status(answer.result.ending)
    columns = {
        "exit_code": result.exit_code,
        "duration_ms": result.duration_ms,
        "truncated": result.truncated,
        "output_digest": result.output_digest,
        "signed_result": msgspec.json.encode(answer.report.result),
        "stdout": answer.report.stdout,
        "stderr": answer.report.stderr,
    }
    return Move(execution, status, _explain(execution, status, result), columns)


def _explain(execution: Record, status: Status, result: Result) -> str | None:
    said = f"{DEVICE_SAYS}{visible(result.message)}" if result.message else ""
    # Only the device knows whether output was lost behind a script's own logger.
    on_output = said if result.truncated else ""
    match status:
        case Status.SUCCEEDED:
            return f"The script succeeded, but its output may not be whole.{said}" if on_output else None
        case Status.FAILED:
            code = "" if result.exit_code is None else f" with exit code {result.exit_code}"
            return f"The script failed{code}. Read its stderr and output for the cause.{on_output}"
        case Status.TIMED_OUT:
            return (
                "The script passed its timeout and was stopped. "
                f"The output so far shows where it stalled.{on_output}"
            )
        case Status.CANCELLED:
            why = f", because {execution.cancel_reason}" if execution.cancel_reason else ""
            return (
                f"The script was stopped{why}. Check for work left half done before you run it again.{said}"
            )
        case Status.REFUSED:
            return f"The device refused, and nothing ran.{said}"
        case _:
            return f"The device lost the end of this run. {LOST}{said}"
