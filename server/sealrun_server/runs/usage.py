"""How each tool is used, counted by day, in total and for each person."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from sqlalchemy import bindparam, select

from sealrun_server.store.tables import USAGE_COUNTERS, own_usage, usage
from sealrun_server.store.transaction import Transaction

TOTAL = 0
# In place of a tool's id: the runs that the list of runs shows, so a flow or a fleet run counts once.
LISTED_RUNS = "(runs)"
DAY_MS = 86_400_000
_OF_PERSON = select(own_usage).where(own_usage.c.person_id == bindparam("person"))


def count_usage(tx: Transaction, person_id: str, by_tool: Mapping[str, Counter[str]]) -> None:
    for tool_id, counts in by_tool.items():
        for day in (TOTAL, tx.now // DAY_MS):
            tx.tallies[usage, (tool_id, day)].update(counts)
        if tool_id != LISTED_RUNS:
            tx.tallies[own_usage, (person_id, tool_id)].update(counts)


def usage_of(tx: Transaction, person_id: str) -> defaultdict[str, list[int]]:
    """By tool id, the USAGE_COUNTERS of a person's and their clients' runs."""
    rows = tx.all(_OF_PERSON, person=person_id)
    used = {row.tool_id: [getattr(row, name) for name in USAGE_COUNTERS] for row in rows}
    return defaultdict(lambda: [0] * len(USAGE_COUNTERS), used)
