"""The server's side of one device's link, on any transport. All that a device sends is hostile input."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from sealrun_server.access.rates import Allowance
from sealrun_server.catalog import lost_trust
from sealrun_server.runs import presence
from sealrun_server.runs.dispatch import LinkState
from sealrun_server.runs.hub import Hub, Link
from sealrun_server.runs.recheck import stop_disallowed
from sealrun_server.runs.results import Answer
from sealrun_server.store.engine import Unavailable
from sealrun_server.store.faults import NotDone
from sealrun_server.store.transaction import Transaction
from sealrun_shared import limits, messages
from sealrun_shared.envelope import peek, unseal
from sealrun_shared.errors import Invalid, Untrusted
from sealrun_shared.messages import (
    Goodbye,
    Hello,
    Pull,
    Refresh,
    Report,
    Result,
    ToDevice,
    ToServer,
    TrustReport,
    TrustUpdate,
)
from sealrun_shared.trust import Trust

T = TypeVar("T")

_GREETING_SECONDS = 30
_GREETING_BYTES = 32 * limits.KIB
# Past this a device is slowed down. Each 64 KiB, and each change of facts or trust, counts for more.
_MESSAGES_PER_SECOND = 1000
_BYTES_PER_MESSAGE = 64 * limits.KIB
_COSTLY = 100
_RETRY_SECONDS = 1
_MOST_FRAMES_AHEAD = 100
_MOST_BYTES_AHEAD = limits.FRAME_BYTES


class Conversation:
    def __init__(
        self, hub: Hub, receive: Callable[[], Awaitable[bytes | str]], send: Callable[[ToDevice], None]
    ) -> None:
        self._hub, self._receive, self._send = hub, receive, send
        # Messages that came while the database was away, with their sizes.
        self._ahead: list[tuple[ToServer, int]] = []

    async def hold(self) -> None:
        """Until the transport raises, or the device breaks the protocol and is told so."""
        try:
            await self._greet()
            try:
                await self._listen()
            finally:
                await self._hub.depart(self._link)
        except (Invalid, Untrusted) as error:
            self._send(Goodbye(error.message))

    async def _greet(self) -> None:
        challenge = secrets.token_urlsafe(24)
        self._send(messages.Challenge(challenge))
        async with asyncio.timeout(_GREETING_SECONDS):
            frame = await self._receive()
        greeting = messages.decode_to_server(frame) if len(frame) <= _GREETING_BYTES else None
        if not isinstance(greeting, messages.Greeting):
            raise Invalid("A link must begin with a greeting.")
        claimed = peek(greeting.hello, Hello).device
        if (public_key := await self._hub.public_keys.submit(claimed)) is None:
            raise Untrusted("This server does not know this device. Enrol it again with a new invite.")
        self._public_key = public_key
        self._hello, _ = unseal(greeting.hello, Hello, [public_key])
        if self._hello.challenge != challenge:
            raise Untrusted("The greeting answers another challenge.")
        if self._hello.protocol != messages.PROTOCOL:
            raise Invalid(f"This server speaks protocol {messages.PROTOCOL}. Upgrade the older of the two.")
        self._link = Link(
            claimed,
            LinkState(presence.new_link(self._hub.database.process), self._hello.instance),
            self._send if self._hello.trust_digest else self._send_and_ask_back,
            self._hello.nonce,
        )
        self._facts = self._hello.facts
        admitted = await self._hub.arrivals.submit(presence.Arrival(self._link.state.id, self._hello))
        if isinstance(admitted, Goodbye):
            raise Untrusted(admitted.reason)
        welcome, self._is_stuck = admitted.welcome, admitted.is_stuck
        self._asked_about = set(welcome.awaited)
        self._link.trust_version = welcome.served.version if welcome.served else 1
        self._link.send(welcome)
        self._hub.attach(self._link)

    def _send_and_ask_back(self, message: ToDevice) -> None:
        """A device agent of release 0.1.0 tells which trust document it accepted only as it greets."""
        self._send(message)
        if isinstance(message, messages.Welcome | TrustUpdate) and message.trust:
            self._hub.ask_back(self._link, at_once=not self._is_stuck or isinstance(message, TrustUpdate))

    async def _listen(self) -> None:
        allowance = Allowance(_MESSAGES_PER_SECOND)
        while True:
            await self._take_message(allowance)

    async def _take_message(self, allowance: Allowance) -> None:
        """A call of its own, so that an idle link does not keep its last result in memory."""
        message, size = self._ahead.pop(0) if self._ahead else await self._read()
        cost = 1 + size / _BYTES_PER_MESSAGE + _COSTLY * isinstance(message, Refresh | TrustReport)
        while pause := allowance.take(cost):
            await asyncio.sleep(pause)
        match message:
            case Report():
                await self._take_report(message)
            case Pull():
                content = await self._patiently(
                    partial(self._hub.contents.submit, (self._link.device_id, message.digest))
                )
                self._send(messages.Content(message.digest, content))
            case Refresh():
                await self._take_facts(message)
            case TrustReport():
                await self._patiently(partial(self._take_trust_report, message))
            case _:
                raise Invalid("A link has only one greeting.")

    async def _read(self) -> tuple[ToServer, int]:
        frame = await self._receive()
        message = messages.decode_to_server(frame)
        if isinstance(message, Refresh):
            # At once: orders' deadlines count from here, and would fall short by any time that it waited.
            self._link.nonce, self._link.nonce_received = message.nonce, time.monotonic()
        return message, len(frame)

    async def _patiently(
        self, attempt: Callable[[], Awaitable[T]], after: type[Unavailable] = Unavailable
    ) -> T:
        """Try until the database is back or the device has gone. A stall is no reason to end a link."""
        while True:
            try:
                return await attempt()
            except after:
                if not await self._read_ahead():
                    # The device keeps what was not acknowledged, and sends it on its next link.
                    raise

    async def _read_ahead(self) -> bool:
        """Read until the next try is due, and say whether there was room for all that came.

        Behind a frame that is left unread, neither pings, a new nonce nor the end of the link would be seen.
        """
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_RETRY_SECONDS):
                while len(self._ahead) <= _MOST_FRAMES_AHEAD and self._bytes_ahead() <= _MOST_BYTES_AHEAD:
                    self._ahead.append(await self._read())
                return False
        return True

    def _bytes_ahead(self) -> int:
        return sum(size for _, size in self._ahead)

    async def _take_report(self, report: Report) -> None:
        result, _ = unseal(report.result, Result, [self._public_key])
        if result.output_digest != messages.output_digest(report.stdout, report.stderr):
            raise Untrusted("A result's output is not what the device signed.")
        link = self._link
        answer = Answer(link.device_id, link.state.id, link.state.instance, result, report)
        if result.ending != "not_started":
            answers = self._hub.urgent_answers if link.single_calls else self._hub.answers
            await self._patiently(partial(answers.submit, answer))
            link.single_calls = tuple(each for each in link.single_calls if each != result.execution)
            self._send(messages.Acknowledgement(result.execution))
        # True only of the moment at which this link began, so it is believed once, and on this link alone.
        elif result.nonce == self._hello.nonce and result.execution in self._asked_about:
            self._asked_about.remove(result.execution)
            # Not after a commit that may have been made: the order may have been sent anew since.
            await self._patiently(partial(self._hub.answers.submit, answer), after=NotDone)

    async def _take_trust_report(self, report: TrustReport) -> None:
        hub, link = self._hub, self._link
        if report.documents and (found := await hub.lost_documents.submit(report.documents)):
            await hub.database.write(partial(_learn, found=found, device_id=link.device_id))
        await hub.trust_reports.submit((link.device_id, link.state.id, report))
        hub.wake(link.device_id)

    async def _take_facts(self, refresh: Refresh) -> None:
        link = self._link
        if refresh.facts != self._facts:
            self._facts = refresh.facts
            record = partial(
                presence.record_facts, device_id=link.device_id, link=link.state.id, facts=refresh.facts
            )
            await self._patiently(partial(self._hub.database.write, record))


def _learn(tx: Transaction, found: Sequence[Trust], device_id: str) -> None:
    if lost_trust.learn(tx, found, device_id):
        stop_disallowed(tx)
