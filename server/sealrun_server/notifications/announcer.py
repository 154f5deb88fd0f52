"""Announcing each new request at each destination. No run ever waits for anything here."""

import asyncio
import time
from collections import Counter, deque
from functools import partial

import structlog

from sealrun_server.notifications import outbox
from sealrun_server.notifications.destination import SEND_SECONDS, Destination
from sealrun_server.store.database import Database
from sealrun_server.store.loops import Loop

_LOOK_SECONDS = 5
_BURST, _BURST_SECONDS = 5, 30
_GRACE_SECONDS = 2
log = structlog.get_logger()


class Announcer:
    def __init__(self, database: Database) -> None:
        urls = [url.get_secret_value() for url in database.home.settings.notify_urls]
        self.destinations = [Destination(position, url) for position, url in enumerate(urls, 1)]
        self._database = database
        # Known in the database by a keyed digest, which outlasts a change in the order of the URLs.
        keys = [database.home.vault.mac("notify_url", url.strip()) for url in urls]
        self._couriers = {
            key: _Courier(database, key, each) for key, each in zip(keys, self.destinations, strict=True)
        }

    def loops(self) -> list[Loop]:
        if not self._couriers:
            return []
        requested = self._database.wakeups.event("approval")
        sorting = Loop("notifications", self._sort, seconds=_LOOK_SECONDS, wake=requested)
        return [sorting, *(courier.loop() for courier in self._couriers.values())]

    async def close(self) -> None:
        """A message on its way gets a moment to arrive, or the next server sends it again."""
        if attempts := [courier.attempt for courier in self._couriers.values() if courier.attempt]:
            await asyncio.wait(attempts, timeout=_GRACE_SECONDS)
            for attempt in attempts:
                attempt.cancel()
            await asyncio.gather(*attempts, return_exceptions=True)

    async def _sort(self) -> bool:
        if not await self._database.read(outbox.needs_sorting):
            return False
        await self._database.write(partial(outbox.add_new, destinations=list(self._couriers)))
        for key, count in Counter(await self._database.write(outbox.drop_outdated)).items():
            courier = self._couriers.get(key)
            log.warning(
                "notifications were given up, as their requests no longer wait",
                notify_url=courier.destination.position if courier else "removed",
                count=count,
            )
        return True


class _Courier:
    """One for each destination, so that a slow one holds up no other."""

    def __init__(self, database: Database, key: str, destination: Destination) -> None:
        self._database, self._key, self.destination = database, key, destination
        self._sent_at: deque[float] = deque(maxlen=_BURST)
        self.attempt: asyncio.Task[None] | None = None

    def loop(self) -> Loop:
        due = self._database.wakeups.event("notification", self._key)
        return Loop("notifications", self._send_next, wake=due, allowed_seconds=SEND_SECONDS)

    async def _send_next(self) -> bool:
        room = _BURST - sum(time.monotonic() - at < _BURST_SECONDS for at in self._sent_at)
        process = self._database.process
        if not (room and await self._database.read(lambda tx: outbox.is_due(tx, self._key, process))):
            return False
        if parcel := await self._database.write(lambda tx: outbox.claim(tx, self._key, process, room)):
            self._sent_at.append(time.monotonic())
            self.attempt = asyncio.create_task(self._deliver(parcel))
            await asyncio.shield(self.attempt)
        return True

    async def _deliver(self, parcel: outbox.Parcel) -> None:
        destination = self.destination
        if not (delivered := await destination.send(parcel.notice)):
            log.warning("a notification failed", notify_url=destination.position, service=destination.service)
        await self._database.write_patiently(partial(outbox.settle, parcel=parcel, delivered=delivered))
