"""The time by which things are deleted. A clock can be wrong for any length of time, and a deletion is final.

Only time that a running server has seen go by counts: a night switched off looks just like a clock that jumped.
The database has the sum of that time, and a history of the clock's offset from it.

Whatever only refuses something, such as the end of a token, goes by `tx.now` instead.
"""

import math
import time
from itertools import pairwise

from sqlalchemy import select, update

from sealrun_server.store.tables import clock
from sealrun_server.store.transaction import Transaction

# From which witnessed time on, and what the clock showed more than that. Both are milliseconds.
Stretch = tuple[int, int]

# A clock that gains less than this keeps its stretch.
_TOLERANCE_MS = 60_000
# The sum is written once a minute, and replicas' clocks differ a little.
_MARGIN_MS = 300_000
_MOST_STRETCHES = 500
_ROW = select(clock.c.witnessed, clock.c.offsets)


def witnessed_now(tx: Transaction, span_ms: int) -> int:
    """A time by which nothing seems older than it is, up to that age.

    It is what the clock would show if it had never jumped forward while that span was being witnessed.
    """
    if (row := tx.first(_ROW)) is None:
        return 0
    start = row.witnessed - span_ms - _MARGIN_MS
    stretches = pairwise([*row.offsets, (math.inf, 0)])
    lowest = min(offset for (_, offset), (end, _) in stretches if end >= start)
    return int(min(row.witnessed + lowest, tx.now)) - _MARGIN_MS


class Witness:
    def __init__(self) -> None:
        self._lead: int | None = None

    def add_time(self, tx: Transaction, *, notes_clock: bool) -> None:
        """Replicas see the same time go by, so the furthest count stands and none is added to another."""
        if (row := tx.first(_ROW)) is None:
            return
        steady = time.monotonic_ns() // 1_000_000
        witnessed = row.witnessed if self._lead is None else max(row.witnessed, steady + self._lead)
        self._lead = witnessed - steady
        tx.execute(update(clock).values(witnessed=witnessed))
        if notes_clock:
            note_clock(tx)


def note_clock(tx: Transaction) -> None:
    """Records that things may have been dated by the clock as it is now."""
    row = tx.first(_ROW)
    if row is None or 0 <= tx.now - row.witnessed - row.offsets[-1][1] < _TOLERANCE_MS:
        return
    stretches = [*row.offsets, (row.witnessed, tx.now - row.witnessed)]
    tx.execute(update(clock).values(offsets=_shortened(stretches)))


def _shortened(stretches: list[Stretch]) -> list[Stretch]:
    """The two shortest neighbours become one with the lower offset, which can only keep things longer."""
    if len(stretches) > _MOST_STRETCHES:
        at = min(range(len(stretches) - 2), key=lambda n: stretches[n + 2][0] - stretches[n][0])
        (start, first), (_, second) = stretches[at : at + 2]
        stretches[at : at + 2] = [(start, min(first, second))]
    return stretches
