"""One running server: its database, its device links and its background loops."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, nullcontext, suppress
from functools import partial

import structlog

from sealrun_server.access.credentials import token_digest
from sealrun_server.access.hold import Held, current_hold
from sealrun_server.access.passwords import Hasher
from sealrun_server.access.people import secret_fits
from sealrun_server.access.rates import Allowance
from sealrun_server.audit import checkpoints
from sealrun_server.audit.log import append_recorded
from sealrun_server.catalog.assistant.conversation import interrupt_all
from sealrun_server.catalog.assistant.worker import Assistant
from sealrun_server.catalog.trust_chain import remember_trust
from sealrun_server.home.home import Home
from sealrun_server.home.scratch import remove_leftovers
from sealrun_server.notifications.announcer import Announcer
from sealrun_server.operations.access.sso_watch import CHECK_SECONDS, SsoWatch
from sealrun_server.operations.clock_watch import ClockWatch
from sealrun_server.operations.health import Health
from sealrun_server.operations.pruning import Pruning
from sealrun_server.runs import presence
from sealrun_server.runs.catch_up import CatchUp
from sealrun_server.runs.fleet.conductor import Conductor
from sealrun_server.runs.hub import Hub
from sealrun_server.runs.old_secrets import has_old_secrets, hide_old_secrets
from sealrun_server.runs.server_worker import ServerWorker
from sealrun_server.runs.sweep import Sweeper
from sealrun_server.store.database import Database
from sealrun_server.store.lookout import Lookout
from sealrun_server.store.loops import Loop, Supervisor
from sealrun_server.store.relay import Relay
from sealrun_server.store.replicas import Membership
from sealrun_shared.errors import Conflict, NotFound, SealrunError

_CATCH_UP_SECONDS = 5
log = structlog.get_logger()


class Service:
    def __init__(self, home: Home) -> None:
        self.home = home
        self.database = Database(home, before_commit=append_recorded)
        self.hub = Hub(self.database)
        self.allowances: defaultdict[str, Allowance] = defaultdict(
            lambda: Allowance(home.settings.requests_per_second)
        )
        self.hasher = Hasher()
        self.announcer = Announcer(self.database)
        self.assistant = Assistant(self.database, home.settings)
        self.relay = Relay(self.database)
        self.sso = SsoWatch(self.database)
        self.loops = Supervisor()
        self._lookout = Lookout(self.database)
        self.health = Health(self.database, self._lookout, self.loops)
        self.stopping = False
        # A hold begins only while no server runs, so one that has seen it end need not ask for each call.
        self.is_held = True
        # Why this process must stop serving.
        self.failure: SealrunError | None = None
        self._membership = Membership(self.database, self.relay.receive)
        self.worker = ServerWorker(self.database, self._membership.recently_alive)
        self._catch_up = CatchUp(self.hub, self._membership)
        self._checkpointing = asyncio.Lock()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        with self._membership.joined() if self.database.is_shared else nullcontext():
            async with self._working():
                yield

    @asynccontextmanager
    async def _working(self) -> AsyncIterator[None]:
        await self.database.read(remember_trust)
        await self._follow_hold()
        if self.is_held:
            log.warning("held after a restore; look over what came back, then run `sealrun resume`")
        if self.database.is_shared:
            if not await self.database.read(secret_fits):
                raise Conflict(
                    f"The keys in {self.home.folder.path} are not this database's. "
                    "Check the setting database_url, or use the data folder that was set up with it."
                )
            await self._catch_up.forget_dead_replicas()
        else:
            await self.database.write(presence.forget_links)
            await self.database.write(interrupt_all)
        # Before anyone can read the log.
        while await self.database.read(has_old_secrets):
            await self.database.write(hide_old_secrets)
        await self.health.read_standing()
        self.loops.start(self._lookout.loop(), *self._loops())
        try:
            yield
        finally:
            await self.loops.stop()
            # What follows must not wait for ever on a stalled database either.
            self.loops.start(self._lookout.loop())
            await asyncio.gather(self.worker.close(), self.announcer.close())
            await self.assistant.close()
            await self.relay.close()
            await self.sso.close()
            await attempt(self.checkpoint)
            await self.loops.stop()
            await self._lookout.close_database()

    def _loops(self) -> Iterator[Loop]:
        yield from self.hub.loops()
        yield from self.worker.loops()
        yield from self.announcer.loops()
        yield Conductor(self.database).loop()
        yield Loop("deadlines", partial(self.database.write, Sweeper().sweep), vital=True)
        yield Loop("signing the audit log", self.checkpoint)
        yield Loop("retention", Pruning(self.database).prune)
        yield Loop("removing leftover files", self._remove_leftovers)
        yield Loop("the clock", ClockWatch(self.database).follow_clock)
        yield Loop("single sign-on", self.sso.suspend_unconfirmed)
        if self.home.settings.sso_issuer:
            yield Loop("single sign-on", self._recheck_people, allowed_seconds=CHECK_SECONDS)
        if self.database.is_shared:
            following = partial(Loop, "following the other replicas", vital=True)
            event = self.database.wakeups.event
            yield following(self._catch_up.forget_dead_replicas)
            # For a replica that was cut off from the database while that was restored.
            yield following(self._follow_hold)
            yield following(self._catch_up.check_own_links, seconds=_CATCH_UP_SECONDS, wake=event("missed"))
            yield following(self._follow_trust, seconds=_CATCH_UP_SECONDS, wake=event("trust"))

    async def check_hold(self, token: str = "") -> bool:
        """Refuse during the hold after a restore. True for the one token that works during it."""
        if not self.is_held:
            return False
        hold, digest = await self.database.look_up(lambda tx: (current_hold(tx), token_digest(tx, token)))
        if hold and hold.token_hash != digest:
            raise Held
        self.is_held = hold is not None
        return self.is_held

    async def _follow_hold(self) -> None:
        self.is_held = await self.database.read(current_hold) is not None

    async def _recheck_people(self) -> bool:
        """Not while held. If this is a rehearsal, the refresh tokens are the live server's, and work only once."""
        if self.is_held:
            await self._follow_hold()
        return not self.is_held and await self.sso.recheck()

    async def checkpoint(self) -> None:
        async with self._checkpointing:
            before = checkpoints.read_checkpoints(self.home)
            after = await self.database.read(partial(checkpoints.advance, checkpoints=before))
            if len(after) > len(before):
                log.error("the audit log no longer follows its checkpoint; run `sealrun audit verify`")
            if after != before:
                await asyncio.to_thread(checkpoints.replace_checkpoints, self.home, before, after)

    async def _follow_trust(self) -> None:
        """A replica whose folder lacks a new dispatch key can run nothing, so it makes way for the others."""
        # Twice, as a rotation can destroy the key between a snapshot and the look at the folder.
        for _ in range(2):
            with suppress(NotFound):
                await self.database.read(remember_trust)
                return
        self.failure = NotFound(
            f"Another replica rotated the dispatch key, and {self.home.folder.keys} lacks the new one. "
            "Copy that replica's keys folder here, then start again."
        )

    async def _remove_leftovers(self) -> None:
        await asyncio.to_thread(remove_leftovers, self.home.folder)


async def attempt(chore: Callable[[], Awaitable[None]]) -> None:
    try:
        await chore()
    except Exception:
        log.exception("a background task failed", task=chore.__name__)
