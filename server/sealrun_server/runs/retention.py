"""Erasing the output and the arguments of old runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Text, bindparam, case, exists, func, select, update

from sealrun_server.audit import erasure
from sealrun_server.runs.usage import DAY_MS
from sealrun_server.store.tables import allow_rules, executions, flow_steps, runs
from sealrun_server.store.transaction import Transaction, lowest_id
from sealrun_server.store.witnessed import witnessed_now

# A row can hold 2 MiB, and calls wait while a batch is written.
_AT_ONCE = 50
_LONGEST_RULE_MS = 90 * DAY_MS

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
_HAD_OUTPUT = (func.length(executions.c.stdout) + func.length(executions.c.stderr) > 0) | exists().where(
    flow_steps.c.run_id == executions.c.run_id, flow_steps.c.output.is_not(None)
)
# The notice comes first, because the end of a message may be the device's own words.
_WITH_NOTICE = bindparam("notice", type_=Text) + func.coalesce(" " + executions.c.message, "")
_ERASE = (
    update(executions)
    .where(executions.c.id.in_(bindparam("ids", expanding=True)), executions.c.stdout.is_not(None))
    .values(stdout=None, stderr=None, message=case((_HAD_OUTPUT, _WITH_NOTICE), else_=executions.c.message))
)


# A rule that still stands shows the arguments that it allows.
_UNDER_A_RULE = select(allow_rules.c.run_id).where(allow_rules.c.expires_at > bindparam("past"))
OVERDUE_ARGUMENTS = (
    select(runs.c.id)
    .where(runs.c.arguments_removed_at.is_(None), runs.c.id < bindparam("first_recent"))
    .where(runs.c.finished_at < bindparam("cutoff"), runs.c.id.not_in(_UNDER_A_RULE))
    .order_by(runs.c.id)
    .limit(_AT_ONCE)
)


@dataclass(frozen=True)
class OldArguments:
    run_ids: list[str]
    audit_entries: list[int]
    # The id of any run that is too young to lose its arguments sorts after this.
    first_recent: str


def cutoff_for(tx: Transaction, days: int) -> int:
    return witnessed_now(tx, days * DAY_MS) - days * DAY_MS


def overdue(tx: Transaction) -> list[str]:
    """The next few executions whose output is past its time."""
    cutoff = cutoff_for(tx, _output_days(tx))
    return [row.id for row in tx.all(OVERDUE, cutoff=cutoff, first_recent=lowest_id("run", cutoff))]


def erase_output(tx: Transaction, ids: Sequence[str]) -> None:
    days = _output_days(tx)
    tx.execute(_ERASE, ids=ids, notice=f"The output was removed after {days} day{'s' if days > 1 else ''}.")
    of_them = select(executions.c.run_id).where(executions.c.id.in_(ids))
    tx.execute(update(flow_steps).where(flow_steps.c.run_id.in_(of_them)).values(output=None))


def overdue_arguments(tx: Transaction) -> OldArguments | None:
    """The next few. Nothing of a run is kept for longer than the run."""
    settings = tx.home.settings
    days = min(filter(None, (settings.argument_retention_days, settings.run_retention_days)), default=None)
    if days is None:
        return None
    cutoff = cutoff_for(tx, days)
    first_recent = lowest_id("run", cutoff)
    past = witnessed_now(tx, _LONGEST_RULE_MS)
    found = tx.all(OVERDUE_ARGUMENTS, cutoff=cutoff, first_recent=first_recent, past=past)
    run_ids = [row.id for row in found]
    return OldArguments(run_ids, erasure.requests_of(tx, run_ids), first_recent) if run_ids else None


def erase_arguments(tx: Transaction, due: OldArguments) -> None:
    tx.execute(
        update(runs).where(runs.c.id.in_(due.run_ids)).values(arguments={}, arguments_removed_at=tx.now)
    )
    erasure.erase_arguments(tx, due.audit_entries, due.first_recent)


def _output_days(tx: Transaction) -> int:
    settings = tx.home.settings
    return min(settings.output_retention_days, settings.run_retention_days or settings.output_retention_days)
