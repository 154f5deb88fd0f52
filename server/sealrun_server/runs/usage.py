"""How each tool is used, counted by day, in total and for each person."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlalchemy import bindparam, select

from sealrun_server.runs.status import UNFINISHED
from sealrun_server.store.tables import USAGE_COUNTERS, own_usage, usage
from sealrun_server.store.transaction import Transaction

TOTAL = 0
# Followed by a status, in place of a tool's id: the listed runs that ended so. A flow or a fleet run is one.
LISTED_RUNS = "(runs) "
DAY_MS = 86_400_000
_OF_PERSON = select(own_usage).where(own_usage.c.person_id == bindparam("person"))


def count_usage(tx: Transaction, person_id: str, by_tool: Mapping[str, Counter[str]]) -> None:
    for tool_id, counts in by_tool.items():
        for day in (TOTAL, tx.now // DAY_MS):
            tx.tallies[usage, (tool_id, day)].update(counts)
        tx.tallies[own_usage, (person_id, tool_id)].update(counts)


def count_run(tx: Transaction, created_at: int, was: str | None, status: str) -> None:
    """Under the day on which it was asked for, so that a late answer can take its `unknown` back."""
    for each, amount in ((was, -1), (status, 1)):
        if each and each not in UNFINISHED and was != status:
            tx.tallies[usage, (LISTED_RUNS + each, created_at // DAY_MS)].update(finished=amount)


def usage_of(tx: Transaction, person_id: str) -> defaultdict[str, list[int]]:
    """By tool id, the USAGE_COUNTERS of a person's and their clients' runs."""
    rows = tx.all(_OF_PERSON, person=person_id)
    used = {row.tool_id: [getattr(row, name) for name in USAGE_COUNTERS] for row in rows}
    return defaultdict(lambda: [0] * len(USAGE_COUNTERS), used)
