"""What a flow's steps came to. Each is stored before anything can follow from it, so a restart repeats none."""

from dataclasses import asdict, dataclass

from sqlalchemy import bindparam, select

from sealrun_server.runs.status import Status
from sealrun_server.store.tables import flow_steps
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Untrusted

# In the message of a flow that went on after a failure.
SKIPPED = "Not all of it was done."
_OF_RUN = select(flow_steps).where(flow_steps.c.run_id == bindparam("run")).order_by(flow_steps.c.number)


@dataclass(frozen=True)
class StepRecord:
    # Its key, after those of the loops around it: each[3].check
    path: str
    number: int
    started_at: int
    status: str = Status.RUNNING.value
    child_id: str | None = None
    # JSON.
    output: bytes | None = None
    message: str | None = None
    duration_ms: int | None = None
    untrusted: bool = False


def recall(tx: Transaction, run_id: str) -> dict[str, StepRecord]:
    records = {}
    for row in tx.all(_OF_RUN, run=run_id):
        record = StepRecord(**{name: getattr(row, name) for name in StepRecord.__dataclass_fields__})
        if row.proof != _proof(tx, run_id, record):
            raise Untrusted("A step's record was changed inside the database. Find out who did.")
        records[record.path] = record
    return records


def remember(tx: Transaction, run_id: str, records: list[StepRecord]) -> None:
    tx.upsert(
        flow_steps,
        [{**asdict(each), "run_id": run_id, "proof": _proof(tx, run_id, each)} for each in records],
    )


def _proof(tx: Transaction, run_id: str, record: StepRecord) -> str:
    return tx.home.vault.mac("step", run_id, record)
