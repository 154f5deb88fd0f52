"""Keeps a link to the server open, on the better transport that works, with one session on each."""

import asyncio
import contextlib
import logging
import random
import sqlite3
import ssl
from typing import NoReturn

from websockets.exceptions import WebSocketException

from sealrun_agent.cancelling import end_task
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity
from sealrun_agent.network import unreachable
from sealrun_agent.route import Route
from sealrun_agent.session import Device, Dismissed, Session
from sealrun_agent.sleep import woken
from sealrun_agent.status import LinkState
from sealrun_agent.systems import system
from sealrun_agent.transports import CLOSE_SECONDS, Polling, Socket, Transport
from sealrun_shared.errors import SealrunError

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS = 0.5
LONGEST_RETRY_SECONDS = 20.0
_WELCOME_SECONDS = 30
_STEADY_SECONDS = 60
# How often a polling link tries whether WebSockets work again.
_FIRST_PROBE_SECONDS = 5.0
_LONGEST_PROBE_SECONDS = 300.0


class _SocketWorks(Exception):
    pass


class Link:
    def __init__(self, home: Home, identity: Identity, device: Device) -> None:
        self._home = home
        self._device = device
        self._url = identity.url
        self._route = Route.of(identity)
        self._transport: Transport | None = None
        self._polls_first = False
        self._probe_wait = _FIRST_PROBE_SECONDS
        self._session: Session | None = None
        self._state: LinkState | None = None

    async def maintain(self) -> NoReturn:
        self._publish(LinkState())
        try:
            while True:
                async with asyncio.TaskGroup() as tasks:
                    linking = tasks.create_task(self._keep_linking())
                    try:
                        await woken()
                    finally:
                        # The group would cancel it only once, which a link that is failing just then can miss.
                        await end_task(linking)
                log.info("The device has slept, so it connects again.")
                self._publish(LinkState())
                # It may have woken on another network.
                self._probe_wait = _FIRST_PROBE_SECONDS
                self._drop()
        finally:
            await self._hang_up()

    async def _keep_linking(self) -> NoReturn:
        longest_wait = FIRST_RETRY_SECONDS
        while True:
            began = system.uptime()
            self._session = session = Session(self._device, await asyncio.to_thread(self._device.facts))
            cause = await self._converse(session)
            if isinstance(cause, _SocketWorks):
                # Without taking leave: the device stays online until the new link replaces this one.
                self._drop()
                self._polls_first, self._state = False, None
                continue
            self._publish(LinkState(problem=self._describe(cause)))
            await self._hang_up()
            dismissed, welcomed = isinstance(cause, Dismissed), session.welcomed.is_set()
            # Two copies of one device dismiss each other in turn, and must slow down.
            if welcomed and (not dismissed or system.uptime() - began > _STEADY_SECONDS):
                longest_wait = FIRST_RETRY_SECONDS
            elif dismissed and not welcomed:
                longest_wait = LONGEST_RETRY_SECONDS
            await asyncio.sleep(random.uniform(longest_wait / 2, longest_wait))
            longest_wait = min(2 * longest_wait, LONGEST_RETRY_SECONDS)

    async def flush(self) -> None:
        """Give the last results a moment to leave. Those that do not are in the journal."""
        if self._session and self._state and self._state.connected:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await self._session.outbox.emptied.wait()

    async def _converse(self, session: Session) -> Exception:
        """Returns what ended the link."""
        try:
            self._transport = transport = await self._connect()
        except Exception as error:  # Proxy settings alone can fail in many ways, and none may end the agent.
            return error
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_read(transport, session))
                tasks.create_task(_write(transport, session))
                tasks.create_task(session.keep_fresh())
                async with asyncio.timeout(_WELCOME_SECONDS):
                    await session.welcomed.wait()
                tasks.create_task(self._publish_while_linked(transport, session))
                if isinstance(transport, Polling):
                    tasks.create_task(self._probe())
                else:
                    self._probe_wait = _FIRST_PROBE_SECONDS
        except ExceptionGroup as group:
            # What carried a link is tried first next time, and what opened but carried nothing is not.
            carried = session.welcomed.is_set() or group.subgroup(SealrunError) is not None
            self._polls_first = isinstance(transport, Polling) == carried
            return next(
                (error for error in group.exceptions if isinstance(error, Dismissed)), group.exceptions[0]
            )
        finally:
            session.close()
        raise AssertionError("a link's tasks end only by failing")

    async def _publish_while_linked(self, transport: Transport, session: Session) -> NoReturn:
        while True:
            await session.trust_compared.wait()
            session.trust_compared.clear()
            self._publish(LinkState(True, transport=transport.name, trust_problem=session.trust_problem))

    async def _connect(self) -> Transport:
        if not self._polls_first:
            try:
                return await Socket.open(self._route)
            except (ssl.SSLCertVerificationError, SealrunError):
                raise
            except Exception as error:
                log.debug("No WebSocket: %s", error)
        try:
            return await Polling.open(self._route)
        except Exception:
            self._polls_first = False
            raise

    async def _probe(self) -> NoReturn:
        while True:
            await asyncio.sleep(random.uniform(self._probe_wait / 2, self._probe_wait))
            self._probe_wait = min(2 * self._probe_wait, _LONGEST_PROBE_SECONDS)
            with contextlib.suppress(OSError, WebSocketException):
                (await Socket.open(self._route)).drop()
                raise _SocketWorks

    async def _hang_up(self) -> None:
        try:
            with contextlib.suppress(OSError, SealrunError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    if self._transport:
                        await self._transport.take_leave()
        finally:
            self._drop()

    def _drop(self) -> None:
        if self._transport:
            self._transport.drop()
            self._transport = None

    def _describe(self, cause: Exception) -> str:
        if isinstance(cause, SealrunError):
            return cause.message
        if isinstance(cause, sqlite3.Error):
            return f"The journal cannot be read ({cause}). Check the device's disk."
        if not isinstance(cause, OSError | WebSocketException):
            log.error("The link failed unexpectedly.", exc_info=cause)
        return unreachable(self._url, cause)

    def _publish(self, state: LinkState) -> None:
        if state == self._state:
            return
        self._state = state
        state.save(self._home)
        if state.connected:
            log.info("Connected to %s by %s.", self._url, state.transport)
            if state.trust_problem:
                log.warning("%s", state.trust_problem)
        elif state.problem:
            log.warning("%s (The device agent keeps trying.)", state.problem)


async def _read(transport: Transport, session: Session) -> NoReturn:
    while True:
        session.receive(await transport.receive())


async def _write(transport: Transport, session: Session) -> NoReturn:
    while True:
        await transport.send(await session.outbox.next_frame())
