"""The one way to repeat work in the background. A round that fails or hangs is reported, and begun again."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import structlog

from sealrun_server.store import waiting
from sealrun_server.store.engine import Unavailable
from sealrun_server.store.faults import Fault, NotDone
from sealrun_server.store.wakeups import woken

_RETRY_SECONDS = 0.5
_HUNG_SECONDS = 1
_LATE_SECONDS = 15
# Longer than the store lets a transaction take, so that a round is not ended while it waits for one.
_STUCK_SECONDS = 90
log = structlog.get_logger()


@dataclass(eq=False)
class Loop:
    # What it does, to follow "The server's loop for". Anyone may read it.
    name: str
    # One bounded piece of work. True if there is more to do at once.
    round: Callable[[], Awaitable[bool | None]]
    # Calls are not served without it. Its round may wait only for the database, or for a `Turn`.
    vital: bool = False
    # The rest between rounds, which the event cuts short. With None, only the event ends it.
    seconds: float | None = 1
    wake: asyncio.Event = field(default_factory=asyncio.Event)
    # For a round that waits on something other than the database, and has a timeout of its own.
    allowed_seconds: float = 0


@dataclass
class _State:
    task: asyncio.Task[None]
    began: float | None = None
    failures: int = 0
    was_stuck: bool = False


class Supervisor:
    def __init__(self) -> None:
        self._states: dict[Loop, _State] = {}

    def start(self, *loops: Loop) -> None:
        for loop in loops:
            self._states[loop] = _State(asyncio.create_task(self._repeat(loop)))

    async def stop(self) -> None:
        tasks = [state.task for state in self._states.values()]
        self._states.clear()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def trouble(self, *, vital: bool, database_is_busy: bool) -> str | None:
        """A slow round is no fault while it may be waiting for its turn at a busy database."""
        for loop, state in self._states.items():
            if loop.vital != vital:
                continue
            seconds = 0 if state.began is None else time.monotonic() - state.began - loop.allowed_seconds
            is_hung = vital and min(seconds, waiting.seconds_out_of_line(state.task)) > _HUNG_SECONDS
            if is_hung or state.was_stuck or (seconds > _LATE_SECONDS and not database_is_busy):
                return f"The server's loop for {loop.name} is stuck."
            if state.failures > 1 or state.task.done():
                return f"The server's loop for {loop.name} keeps failing."
        return None

    async def _repeat(self, loop: Loop) -> None:
        state = self._states[loop]
        while True:
            try:
                has_more = await self._one_round(loop, state)
            except Unavailable as error:
                # The store has logged that. The health check meets any other fault itself, but this one may
                # strike only the loop's own statements.
                if isinstance(error, NotDone) and error.fault is Fault.BROKEN and not error.is_cut_off:
                    state.failures += 1
                await asyncio.sleep(2 * _RETRY_SECONDS)
            except (Exception, asyncio.CancelledError):
                # A round may also end in the cancellation of something that it awaited.
                if state.task.cancelling():
                    raise
                log.exception("a background task failed", task=loop.name)
                state.failures += 1
                await asyncio.sleep(_RETRY_SECONDS * min(state.failures, 4))
            else:
                state.failures = 0
                await (asyncio.sleep(0) if has_more else woken(loop.wake, loop.seconds))

    async def _one_round(self, loop: Loop, state: _State) -> bool | None:
        limit, state.began = asyncio.timeout(_STUCK_SECONDS + loop.allowed_seconds), time.monotonic()
        waiting.follow(state.task)
        try:
            async with limit:
                return await loop.round()
        finally:
            state.began, state.was_stuck = None, limit.expired()
