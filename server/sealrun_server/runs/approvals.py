"""A person's yes or no, bound to exactly what they were asked."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import insert, update

from sealrun_server.access.principal import Principal, caller_label
from sealrun_server.audit import log
from sealrun_server.runs import containment, deadlines
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.proofs import Proofs
from sealrun_server.runs.records import Move, move
from sealrun_server.runs.status import Status
from sealrun_server.runs.usage import count_usage
from sealrun_server.store.tables import approvals, tools
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict
from sealrun_shared.tool import Risk


def check_still_waiting(tx: Transaction, run: Record, waiting: Sequence[Record]) -> None:
    if not waiting or waiting[0].deadline <= tx.now:
        status = Status.EXPIRED if waiting else run.status
        raise Conflict(f"Run {run.id} no longer waits for approval: its status is {status}.")


def approve(
    tx: Transaction, approver: Principal, run: Record, waiting: Sequence[Record], note: str | None
) -> None:
    _record(tx, approver, run, waiting, note, approved=True)
    proofs = Proofs(tx, run._mapping)
    consent = {
        **deadlines.queue_columns(tx.now, run.wait_seconds, rolls_out=bool(run.rollout)),
        "approved_by": approver.person_name,
    }

    def approved(execution: Record) -> Move:
        proofs.check(execution)
        return Move(
            execution, Status.QUEUED, columns=consent | {"proof": proofs.of(execution._asdict() | consent)}
        )

    move(tx, [approved(execution) for execution in waiting])
    if not Lineage.of(run).is_test:
        for tool_id, digest in {(execution.tool_id, execution.digest) for execution in waiting}:
            tx.execute(update(tools).filter_by(id=tool_id).values(approved_digest=digest))
    if run.client_id and run.risk != Risk.READ_ONLY:
        containment.note_changes(tx, run.client_id, [execution.device_id for execution in waiting])


def reject(
    tx: Transaction, approver: Principal, run: Record, waiting: Sequence[Record], note: str | None
) -> None:
    _record(tx, approver, run, waiting, note, approved=False)
    said = f": {note.rstrip('.')}" if note else ""
    message = f"Rejected by {approver.person_name}{said}. Nothing ran. Do not ask again unless told to."
    move(tx, [Move(execution, Status.REJECTED, message) for execution in waiting])


def _record(
    tx: Transaction,
    approver: Principal,
    run: Record,
    waiting: Sequence[Record],
    note: str | None,
    *,
    approved: bool,
) -> None:
    tx.execute(
        insert(approvals),
        id=new_id("apr"),
        run_id=run.id,
        approver_id=approver.person_id,
        approved=approved,
        note=note,
        decided_at=tx.now,
    )
    if not (is_test := Lineage.of(run).is_test):
        counter = "approvals" if approved else "rejections"
        count_usage(tx, run.person_id, {execution.tool_id: Counter({counter: 1}) for execution in waiting})
    action = "approval.granted" if approved else "approval.rejected"
    log.record(
        tx,
        approver,
        action,
        tool=run.tool,
        device=waiting[0].device_name if len(waiting) == 1 else None,
        run_id=run.id,
        revision=waiting[0].revision,
        requested_by=caller_label(run),
        note=note,
        test=is_test or None,
    )
