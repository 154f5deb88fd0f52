"""Each caller's share of the helper processes: one piece of work at a time, from a budget of CPU that refills."""

import asyncio
import functools
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from sealrun_server.offload import pool
from sealrun_shared.errors import RateLimited

T = TypeVar("T")

BUDGET_SECONDS = 60
_REFILL_PER_SECOND = 0.5
_MOST_REQUESTS = 16


class Share:
    def __init__(self) -> None:
        self._piece, self._request = asyncio.Lock(), asyncio.Lock()
        self._requests = 0
        # The moment at which all that was spent will have come back.
        self._full_at = 0.0

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Around work that someone is waiting for. It is refused, where a flow's would wait for the budget."""
        if self._requests >= _MOST_REQUESTS:
            raise RateLimited(f"You have {_MOST_REQUESTS} filters under way. Wait for their answers.")
        self._requests += 1
        try:
            async with self._request:
                if pause := self._pause():
                    raise RateLimited(
                        f"Your expressions have used up their {BUDGET_SECONDS} seconds of CPU. "
                        f"Try again in {math.ceil(pause)} seconds, with a simpler one."
                    )
                yield
        finally:
            self._requests -= 1

    async def run(self, work: Callable[[], T], seconds: float) -> tuple[T, float]:
        """Its result and the CPU that it took. Past `seconds` of that, it raises TooCostly."""
        await self._piece.acquire()
        try:
            await asyncio.sleep(self._pause())
            running = asyncio.wrap_future(pool.submit(work, seconds))
        except BaseException:
            self._piece.release()
            raise
        # Hanging up neither frees the caller's turn nor spares their budget.
        running.add_done_callback(self._settle)
        result, error, spent = await asyncio.shield(running)
        if error:
            raise error
        return result, spent

    def _settle(self, running: asyncio.Future[pool.Outcome]) -> None:
        self._piece.release()
        if not running.cancelled() and not running.exception():
            self._full_at = max(self._full_at, time.monotonic()) + running.result()[2] / _REFILL_PER_SECOND

    def _pause(self) -> float:
        return max(0, self._full_at - time.monotonic() - BUDGET_SECONDS / _REFILL_PER_SECOND)


@functools.cache
def share_of(owner: str) -> Share:
    """A person shares one with their AI clients and their flows."""
    return Share()
