"""What the clock has shown, to tell one that is behind for a moment from one that was put right."""

from sqlalchemy import select, update

from sealrun_server.store.tables import clock
from sealrun_server.store.transaction import Transaction

# Longer than a time service takes to put a clock right.
SETTLE_MS = 3_600_000
_CLOCK = select(clock)


def take_reading(tx: Transaction) -> None:
    """Keep what the clock shows, and believe the reading before if the clock has run on from there."""
    row = tx.first(_CLOCK)
    if row is None:
        times = dict.fromkeys(("reading", "settled", "alive_at"), tx.now)
        tx.upsert(clock, [{"id": 1, **times, "witnessed": 0, "offsets": [(0, tx.now)]}])
    elif tx.now < row.reading:
        tx.execute(update(clock).values(reading=tx.now))
    elif tx.now - row.reading >= SETTLE_MS:
        # A clock that has caught up with the believed time was behind, and its reading is worth nothing.
        settled = row.reading if tx.now < row.settled else max(row.reading, row.settled)
        tx.execute(update(clock).values(reading=tx.now, settled=settled))


def may_be_behind(tx: Transaction) -> bool:
    """Whether the clock shows less than was believed, and has not yet stood by that for an hour."""
    row = tx.first(_CLOCK)
    return row is not None and tx.now < row.settled


def note_alive(tx: Transaction) -> None:
    tx.execute(update(clock).values(alive_at=tx.now))


def last_alive(tx: Transaction) -> int:
    """When a server was last known to be running."""
    row = tx.first(_CLOCK)
    return min(row.alive_at, tx.now) if row else tx.now
