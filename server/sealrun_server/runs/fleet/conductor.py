"""The loop that moves rollouts on."""

import asyncio
from functools import partial

from sealrun_server.runs.fleet import rollout
from sealrun_server.store.database import Database
from sealrun_server.store.loops import Loop

# Also how soon a device that comes online gets its turn.
_LOOK_SECONDS = 1


class Conductor:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._changed = asyncio.Event()
        database.wakeups.listen("rollout", lambda _: self._changed.set())

    def loop(self) -> Loop:
        return Loop("rollouts", self._conduct, vital=True, seconds=_LOOK_SECONDS, wake=self._changed)

    async def _conduct(self) -> None:
        for run_id in await self._database.read(rollout.open_rollouts):
            await self._database.write(partial(rollout.advance, run_id=run_id))
