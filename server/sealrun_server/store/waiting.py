"""Which tasks are waiting their turn at the database, so that they are not taken for hung."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal
from weakref import WeakKeyDictionary

# When each task's last wait ended, or None during one.
_served_at: WeakKeyDictionary[asyncio.Task[Any], float | None] = WeakKeyDictionary()


def follow(task: asyncio.Task[Any]) -> None:
    _served_at[task] = time.monotonic()


def seconds_out_of_line(task: asyncio.Task[Any]) -> float:
    """For a task that is followed."""
    at = _served_at.get(task)
    return 0 if at is None else time.monotonic() - at


@contextmanager
def in_line() -> Iterator[None]:
    task = asyncio.current_task()
    if task is None or task not in _served_at:
        yield
        return
    _served_at[task] = None
    try:
        yield
    finally:
        follow(task)


class Turn(asyncio.Lock):
    """A lock whose holder waits only for the database."""

    async def acquire(self) -> Literal[True]:
        with in_line():
            return await super().acquire()
