"""Every check between an order and the start of its script.

Checks 1 to 4 are made when an order arrives. The rest are made when its turn comes, so that a key revoked
or a revision replaced while it waited still stops it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sealrun_agent.cache import Cache
from sealrun_agent.home import Home
from sealrun_agent.identity import Identity
from sealrun_agent.journal import Journal
from sealrun_agent.keyring import Keyring
from sealrun_agent.local_limits import LimitsInForce
from sealrun_agent.systems import system
from sealrun_shared import limits, messages
from sealrun_shared.arguments import check_arguments, with_defaults
from sealrun_shared.envelope import Envelope, unseal
from sealrun_shared.errors import Refused, Untrusted
from sealrun_shared.local_limits import local_objection
from sealrun_shared.messages import Cancellation, Dispatch, Order
from sealrun_shared.tool import Risk, digest_of
from sealrun_shared.trust import KeyRole, VerifiedTool, unsigned_draft
from sealrun_shared.validity import problems

# The largest arguments in base64, with room for the rest. It bounds what a waiting order holds.
_DISPATCH_BYTES = 2 * limits.ARGUMENT_BYTES
_LONGEST_DEADLINE_MS = 24 * 60 * 60 * 1000
EXPIRED = "The order expired before the device could start it. Ask again."
_CHECK_KEYS = "Check that the server's keys are those in the trust document"


class Repeated(Exception):
    """The journal has this execution already, so its answer stands."""


@dataclass(frozen=True)
class Ticket:
    """An order that has passed checks 1 to 4."""

    order: Order
    publication: Envelope | None
    signed_order: Envelope
    trust_version: int
    # On the clock of `system.uptime`.
    deadline: float


@dataclass(frozen=True)
class Cleared:
    """An order that has passed checks 1 to 11, as of now."""

    tool: VerifiedTool
    values: dict[str, Any]
    needs_consent: bool


class Gate:
    def __init__(self, home: Home, identity: Identity, journal: Journal, cache: Cache) -> None:
        self._home = home
        self._identity = identity
        self._journal = journal
        self._cache = cache
        self.keyring = Keyring(home, identity)

    def cancelled_execution(self, cancellation: Envelope) -> str:
        return unseal(cancellation, Cancellation, self.keyring.trust.keys_for(KeyRole.DISPATCH))[0].execution

    def admit(self, dispatch: Dispatch, nonces: Mapping[str, float]) -> Ticket:
        """`nonces` says when each of the link's valid nonces was made."""
        if len(messages.encode(dispatch)) > _DISPATCH_BYTES:
            raise Refused(
                f"The order is too large: arguments are limited to {limits.ARGUMENT_BYTES // limits.KIB} KiB. "
                "Send less."
            )
        # 1. The device follows the newest trust document that it has seen, whose dispatch key signed the order.
        self.keyring.check_current()
        order = self._authentic(dispatch.order)
        # 2. It is for this device.
        if order.device != self._identity.device:
            raise Refused("The order is for another device. Send it to the device that it names.")
        # 3. It was made for this link, and is still in time.
        if order.nonce not in nonces:
            raise Refused("The order was made for another connection, or too long ago. Ask again.")
        deadline = nonces[order.nonce] + max(0, min(order.deadline_ms, _LONGEST_DEADLINE_MS)) / 1000
        _check_in_time(deadline)
        # 4. It is new.
        if self._journal.knows(order.execution):
            raise Repeated
        return Ticket(
            order, dispatch.publication, dispatch.order, self.keyring.trust.document.version, deadline
        )

    def check_pulled(self, ticket: Ticket, content: bytes | None) -> bytes:
        # 5. The content has the order's digest. `Cache.get` checks a cached copy for the same.
        if content is None:
            raise Refused("The server did not hand over the tool. Check that it is published, and ask again.")
        if len(content) > limits.REVISION_BYTES:
            raise Refused(
                f"The tool is over the limit of {limits.REVISION_BYTES // limits.MIB} MiB. Shorten it."
            )
        if digest_of(content) != ticket.order.digest:
            raise Untrusted(
                "The server sent other content than the order names. Check the server's database."
            )
        return content

    def clear(self, ticket: Ticket, content: bytes) -> Cleared:
        """Holds only until the caller next awaits: after a person's yes, it is asked again."""
        self.keyring.check_current()
        if ticket.trust_version != self.keyring.trust.document.version:
            self._authentic(ticket.signed_order)
        # 6. A publisher signed exactly this content, or this is a device for drafts.
        tool = self._verified(content, ticket.publication)
        revision = tool.revision
        # 7. No newer publication by that key has been seen.
        self._check_stamp(tool)
        if not self._cache.has(ticket.order.digest):
            self._cache.put(content)
        # 8. The revision is one that could have been saved.
        if found := problems(revision):
            raise Refused(f"The tool is not valid. Correct it and publish it again. {' '.join(found)}")
        # 9. It is for this operating system.
        if revision.script.platform is not system.platform:
            raise Refused(
                f"The tool is for {revision.script.platform}, and this device runs {system.platform}. "
                f"Choose a tool for {system.platform}."
            )
        # 10. This device's own limits allow it.
        in_force = LimitsInForce.read(self._home, self._identity.limits)
        if objection := in_force.fault or local_objection(in_force.facts, revision, tool.risk):
            raise Refused(objection)
        # 11. The arguments fit the signed parameters.
        checked = check_arguments(revision.parameters, ticket.order.arguments)
        values = with_defaults(revision.parameters, checked)
        # A draft can be anyone's code, so it is given no stored secret.
        if ticket.order.secrets.keys() != set(revision.stored_parameters) or (
            ticket.order.secrets and tool.signer is None
        ):
            raise Refused(
                "The order's stored secrets do not fit the tool, or the tool is a draft. "
                "Publish it, and bind them with `sealrun secret bind`."
            )
        values |= ticket.order.secrets
        return Cleared(tool, values, in_force.facts.asks_first and tool.risk is not Risk.READ_ONLY)

    def record_start(self, ticket: Ticket, tool: VerifiedTool) -> None:
        """The caller must now run it."""
        # 12. It is still in time, and the start is on disk.
        _check_in_time(ticket.deadline)
        self._journal.record_start(ticket.order, tool)

    def _authentic(self, order: Envelope) -> Order:
        try:
            return unseal(order, Order, self.keyring.trust.keys_for(KeyRole.DISPATCH))[0]
        except Untrusted as error:
            raise Untrusted(
                f"{error.message} {_CHECK_KEYS}, and that the device agent is current."
            ) from error

    def _verified(self, content: bytes, publication: Envelope | None) -> VerifiedTool:
        if publication is None:
            if not self._identity.limits.allow_drafts:
                raise Refused(
                    "The tool is an unsigned draft, and this device runs only published tools. "
                    "Publish it, or test it on a device enrolled with --allow-drafts."
                )
            return unsigned_draft(content)
        try:
            return self.keyring.trust.verify(content, publication)
        except Untrusted as error:
            raise Untrusted(
                f"{error.message} Publish the tool again with a current publisher key."
            ) from error

    def _check_stamp(self, tool: VerifiedTool) -> None:
        if tool.signer is None or tool.stamp is None:
            return
        highest = self._journal.highest_stamp(tool.revision.id, tool.signer)
        if tool.stamp < highest:
            raise Refused(
                "The device has seen a newer publication of this tool, and refuses older ones. "
                "To go back, publish the older revision again."
            )
        if tool.stamp > highest:
            self._journal.raise_stamp(tool.revision.id, tool.signer, tool.stamp)


def _check_in_time(deadline: float) -> None:
    if system.uptime() >= deadline:
        raise Refused(EXPIRED)
