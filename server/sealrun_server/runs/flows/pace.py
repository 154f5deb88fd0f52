"""Where the steps of one person's flows wait for room in this process."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sealrun_server.runs.admission import NoRoom

T = TypeVar("T")
U = TypeVar("U")

MODEL_STEPS_AT_ONCE = 16
_ASK_AGAIN_SECONDS = 0.5


class Pace:
    def __init__(self) -> None:
        self.model_steps = asyncio.Semaphore(MODEL_STEPS_AT_ONCE)
        self._lines: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def when_there_is_room(self, start: Callable[[], Awaitable[tuple[T, U | NoRoom]]]) -> tuple[T, U]:
        """Only the first in each line asks again, so any number of waiting steps cost the database the same."""
        record, outcome = await start()
        while isinstance(outcome, NoRoom):
            line = outcome.reason
            async with self._lines[line]:
                record, outcome = await start()
                while isinstance(outcome, NoRoom) and outcome.reason == line:
                    await asyncio.sleep(_ASK_AGAIN_SECONDS)
                    record, outcome = await start()
        return record, outcome
