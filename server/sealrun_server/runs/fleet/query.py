"""Going through a run's executions, with only a little of their output in memory at a time."""

from collections.abc import Iterator, Sequence

from sqlalchemy import bindparam, func, select

from sealrun_server.runs.fleet.answers import Answer
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import limits

_ROWS_AT_ONCE = 500
_BYTES_AT_ONCE = limits.MIB
_ROWS = (
    select(
        *executions.c[
            "id", "device_id", "digest", "status", "exit_code", "message", "output_digest", "truncated"
        ],
        func.coalesce(func.length(executions.c.stdout) + func.length(executions.c.stderr), 0).label("size"),
        devices.c.name.label("device"),
        devices.c.platform,
    )
    .outerjoin_from(executions, devices)
    .where(executions.c.run_id == bindparam("run_id"))
    .order_by(devices.c.name_key)
)
_OUTPUTS = select(*executions.c["output_digest", "stdout", "stderr"]).where(
    executions.c.id.in_(bindparam("ids", expanding=True))
)


def rows_of(tx: Transaction, run_id: str) -> Sequence[Record]:
    return tx.all(_ROWS, run_id=run_id)


def batches(rows: Sequence[Record], *, shared: bool = False) -> Iterator[list[Record]]:
    """With `shared`, neighbours with equal output count as one."""
    batch: list[Record] = []
    size = 0
    for row in rows:
        more = 0 if shared and batch and batch[-1].output_digest == row.output_digest else row.size
        if batch and (len(batch) == _ROWS_AT_ONCE or (more and size + more > _BYTES_AT_ONCE)):
            yield batch
            batch, size, more = [], 0, row.size
        batch.append(row)
        size += more
    if batch:
        yield batch


def answers_of(tx: Transaction, rows: Sequence[Record]) -> list[Answer]:
    """Each different output is read once."""
    # Never read for a row without one: its device may have answered since the row was taken.
    ids = list({row.output_digest: row.id for row in rows if row.output_digest}.values())
    stored = {digest: streams for digest, *streams in tx.all(_OUTPUTS, ids=ids)} if ids else {}
    return [
        Answer(
            row.device,
            row.platform and str(row.platform),
            str(row.status),
            row.exit_code,
            row.message,
            row.truncated,
            row.output_digest,
            *stored.get(row.output_digest, ()),
        )
        for row in rows
    ]
