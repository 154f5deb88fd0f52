"""One person's share of each tool's usage, counted from their own and their clients' runs."""

from collections import Counter, defaultdict

from sqlalchemy import func, select

from sealrun_server.runs.records import RAN_TO_AN_END
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import USAGE_COUNTERS, approvals, executions, runs
from sealrun_server.store.transaction import Transaction

_RUNS = func.count(runs.c.id.distinct())
_ENDED = executions.c.status.in_(RAN_TO_AN_END)
# In the order of USAGE_COUNTERS.
_COUNTED = (
    select(
        executions.c.tool_id,
        _RUNS,
        func.count().filter(_ENDED),
        func.count().filter(executions.c.status == Status.SUCCEEDED),
        func.sum(executions.c.duration_ms).filter(_ENDED),
        _RUNS.filter(approvals.c.approved),
        _RUNS.filter(~approvals.c.approved),
    )
    .select_from(runs.join(executions).outerjoin(approvals))
    .where(~runs.c.is_test)
    .group_by(executions.c.tool_id)
)


def own_usage(tx: Transaction, person_id: str, only: str | None) -> defaultdict[str, Counter[str]]:
    """By tool id, for every tool or `only` one."""
    theirs = _COUNTED.where(runs.c.person_id == person_id)
    used: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for tool_id, *counts in tx.all(theirs.where(executions.c.tool_id == only) if only else theirs):
        used[tool_id].update({name: count or 0 for name, count in zip(USAGE_COUNTERS, counts, strict=True)})
    return used
