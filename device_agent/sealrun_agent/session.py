"""One conversation with the server, whatever carries it: frames go in, and an outbox fills."""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field

from sealrun_agent.gate import Gate
from sealrun_agent.journal import Journal
from sealrun_agent.outbox import Outbox
from sealrun_agent.runner import Runner
from sealrun_agent.systems import system
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.errors import Invalid, SealrunError, Untrusted
from sealrun_shared.keys import SigningKey

log = logging.getLogger(__name__)

REFRESH_SECONDS = 5 * 60
FACTS_SECONDS = 30


class Dismissed(SealrunError):
    """The server said goodbye."""


@dataclass(frozen=True)
class Device:
    """What lasts from one link to the next."""

    id: str
    instance: str
    key: SigningKey
    gate: Gate
    journal: Journal
    runner: Runner
    facts: Callable[[], messages.Facts]
    # Set when the server should hear of the facts at once.
    facts_changed: asyncio.Event = field(default_factory=asyncio.Event)


def new_id() -> str:
    return secrets.token_urlsafe(18)


class Session:
    def __init__(self, device: Device, facts: messages.Facts) -> None:
        self._device = device
        self._facts = facts
        self._hello_nonce = new_id()
        # When each valid nonce was made, oldest first.
        self._nonces: dict[str, float] = {}
        self.outbox = Outbox(lambda execution: device.runner.answer(execution, self._hello_nonce))
        self.welcomed = asyncio.Event()
        # Why no work will run on this link, and set whenever that may have changed.
        self.trust_problem: str | None = None
        self.trust_compared = asyncio.Event()

    def receive(self, frame: bytes | str) -> None:
        """Raises a SealrunError where the link cannot go on."""
        match message := messages.decode_to_device(frame):
            case messages.Goodbye(reason):
                raise Dismissed(f"The server closed the link: {reason[: messages.MESSAGE_CHARACTERS]}")
            case messages.Challenge(challenge) if not self._nonces:
                self._greet(challenge)
            case messages.Welcome() if self._nonces and not self.welcomed.is_set():
                self._resume(message)
            case _ if self.welcomed.is_set():
                self.outbox.check_room()
                try:
                    self._handle(message)
                except Untrusted as error:
                    log.warning("A message from the server is ignored: %s", error.message)
            case _:
                raise _out_of_turn(message)

    def close(self) -> None:
        self._device.runner.detach()

    async def keep_fresh(self) -> None:
        await self.welcomed.wait()
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FACTS_SECONDS):
                    await self._device.facts_changed.wait()
            self._device.facts_changed.clear()
            self.refresh_if_due(await asyncio.to_thread(self._device.facts), system.uptime())

    def refresh_if_due(self, facts: messages.Facts, now: float) -> None:
        current, made = next(reversed(self._nonces.items()))
        if facts != self._facts or now - made >= REFRESH_SECONDS:
            nonce = new_id()
            # Orders that name the current nonce may be on their way.
            self._nonces = {current: made, nonce: now}
            self._facts = facts
            self.outbox.send(messages.Refresh(nonce, facts))

    def _greet(self, challenge: str) -> None:
        device, held = self._device, self._device.gate.keyring.held
        self._nonces = {self._hello_nonce: system.uptime()}
        hello = messages.Hello(
            protocol=messages.PROTOCOL,
            device=device.id,
            challenge=challenge,
            nonce=self._hello_nonce,
            instance=device.instance,
            trust_version=held.version,
            facts=self._facts,
            trust_digest=held.digest,
            trust_objects=held.objects,
        )
        self.outbox.send(messages.Greeting(seal(hello, device.key)))

    def _resume(self, welcome: messages.Welcome) -> None:
        self._follow_trust(welcome.trust, welcome.served, welcome.wants_documents)
        self._device.runner.attach(self.outbox)
        self.outbox.check_room(len(welcome.awaited))
        for execution in welcome.awaited:
            self.outbox.owe(execution)
        self.welcomed.set()

    def _handle(self, message: messages.ToDevice) -> None:
        device = self._device
        match message:
            case messages.Dispatch():
                device.runner.order(message, self._nonces)
            # One for a result that has not left yet is for an earlier answer, such as `not_started`.
            case messages.Acknowledgement(execution) if not self.outbox.owes(execution):
                device.journal.acknowledge(execution)
            case messages.Content():
                device.runner.pulled(message)
            case messages.Cancel(cancellation):
                device.runner.cancel(device.gate.cancelled_execution(cancellation))
            case messages.TrustUpdate(chain, served):
                self._follow_trust(chain, served)

    def _follow_trust(
        self, chain: tuple[Envelope, ...], served: messages.TrustVersion | None, wants_documents: bool = False
    ) -> None:
        keyring = self._device.gate.keyring
        before = keyring.documents
        keyring.follow(chain)
        self.trust_problem = keyring.problem(served)
        self.trust_compared.set()
        # Where the greeting was right, a fleet that connects at once says no more.
        if served and (chain or wants_documents or self.trust_problem):
            shown = before if wants_documents or self.trust_problem else ()
            self.outbox.send(messages.TrustReport(keyring.held, served, shown))


def _out_of_turn(message: messages.ToDevice) -> Invalid:
    return Invalid(
        f"The server sent {type(message).__name__} out of turn. Check that both sides are current."
    )
