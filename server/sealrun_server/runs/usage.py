"""How each tool is used, counted by day and in total."""

from collections import Counter
from collections.abc import Mapping

from sealrun_server.store.tables import usage
from sealrun_server.store.transaction import Transaction

TOTAL = 0
# In place of a tool's id: the runs that the list of runs shows, so a flow or a fleet run counts once.
LISTED_RUNS = "(runs)"
DAY_MS = 86_400_000


def count_usage(tx: Transaction, by_tool: Mapping[str, Counter[str]]) -> None:
    for tool_id, counts in by_tool.items():
        for day in (TOTAL, tx.now // DAY_MS):
            tx.tallies[usage, (tool_id, day)].update(counts)
