"""Erasing the output of old runs. Their status, signed result and audit entries stay."""

from collections.abc import Sequence

from sqlalchemy import Text, bindparam, case, func, select, update

from sealrun_server.runs.usage import DAY_MS
from sealrun_server.store.clock import settled_now
from sealrun_server.store.tables import executions, flow_steps, runs
from sealrun_server.store.transaction import Transaction, lowest_id

# A row can hold 2 MiB, and calls wait while a batch is written.
_AT_ONCE = 50

_FINISHED_AT = select(runs.c.finished_at).where(runs.c.id == executions.c.run_id).scalar_subquery()
# An erased row leaves the index ix_executions_output, so it is never looked at again.
OVERDUE = (
    select(executions.c.id)
    .where(
        executions.c.stdout.is_not(None),
        executions.c.run_id < bindparam("first_recent"),
        bindparam("cutoff") > _FINISHED_AT,
    )
    .order_by(executions.c.run_id)
    .limit(_AT_ONCE)
)
_HAD_OUTPUT = func.length(executions.c.stdout) + func.length(executions.c.stderr) > 0
# The notice comes first, because the end of a message may be the device's own words.
_WITH_NOTICE = bindparam("notice", type_=Text) + func.coalesce(" " + executions.c.message, "")
_ERASE = (
    update(executions)
    .where(executions.c.id.in_(bindparam("ids", expanding=True)), executions.c.stdout.is_not(None))
    .values(stdout=None, stderr=None, message=case((_HAD_OUTPUT, _WITH_NOTICE), else_=executions.c.message))
)


def overdue(tx: Transaction) -> list[str]:
    """The next few executions whose output is past its time."""
    cutoff = settled_now(tx) - tx.home.settings.output_retention_days * DAY_MS
    return [row.id for row in tx.all(OVERDUE, cutoff=cutoff, first_recent=lowest_id("run", cutoff))]


def erase_output(tx: Transaction, ids: Sequence[str]) -> None:
    of_them = select(executions.c.run_id).where(executions.c.id.in_(ids))
    tx.execute(update(flow_steps).where(flow_steps.c.run_id.in_(of_them)).values(output=None))
    days = tx.home.settings.output_retention_days
    tx.execute(_ERASE, ids=ids, notice=f"The output was removed after {days} day{'s' if days > 1 else ''}.")
