"""The time by which things are deleted. A clock can be wrong for any length of time, and a deletion is final.

Only time that a running server has seen go by counts: a night switched off looks just like a clock that jumped.
The database has the sum of that time, and a history of the clock's offset from it.
The sum never steps, so it also gives the order and age of the requests that may be sent again.

Whatever only refuses something, such as the end of a token, goes by `tx.now` instead.
"""

import math
from itertools import pairwise

from sqlalchemy import bindparam, select, update

from sealrun_server.store.tables import clock
from sealrun_server.store.transaction import Transaction

# From which witnessed time on, and what the clock showed more than that. Both are milliseconds.
Stretch = tuple[int, int]

# A clock that gains less than this keeps its stretch.
_TOLERANCE_MS = 60_000
# The sum is written once a minute, and replicas' clocks differ a little.
_MARGIN_MS = 300_000
_MOST_STRETCHES = 500
_ROW = select((clock.c.witnessed // 1000).label("witnessed"), clock.c.offsets)
_SUM = select(clock.c.witnessed)
_SET_SUM = update(clock).values(witnessed=bindparam("sum"))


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


def witnessed_sum(tx: Transaction) -> int:
    """In microseconds, up to this moment."""
    return tx.stopwatch.read(tx.scalar(_SUM) or 0)


def stamp(tx: Transaction) -> int:
    """Store the sum, and return it. Writers take turns, so it is later than every earlier stamp of any replica."""
    later = witnessed_sum(tx) + 1
    tx.execute(_SET_SUM, sum=later)
    return later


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
