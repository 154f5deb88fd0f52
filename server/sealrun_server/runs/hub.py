"""The devices linked to this process, and the loop that hands them their work."""

import asyncio
import sys
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from sealrun_server.catalog import lost_trust
from sealrun_server.catalog.trust_chain import later_than, served, trusts
from sealrun_server.runs import dispatch, presence, results
from sealrun_server.store.batcher import LARGEST_BATCH, Batcher
from sealrun_server.store.database import Database
from sealrun_server.store.engine import MaybeCommitted, Unavailable
from sealrun_server.store.loops import Loop
from sealrun_server.store.transaction import Transaction
from sealrun_server.store.waiting import Turn
from sealrun_shared.envelope import seal
from sealrun_shared.keys import SigningKey
from sealrun_shared.messages import Cancel, Cancellation, Dispatch, Goodbye, Order, ToDevice, TrustUpdate
from sealrun_shared.trust import Trust

T = TypeVar("T")
_Claimed = tuple[dispatch.Work, Sequence[Trust], SigningKey]

# More devices than this, woken at once, are bulk work.
_FEW = 32
# Longer than a device agent waits before it connects again.
_RETURN_SECONDS = 30
_ASK_AGAIN_SECONDS = 30
_RETRY_SECONDS = 2
_CONFIRM_TRUST = "The trust document has changed. Connect again to confirm that you have it."


@dataclass(slots=True)
class Link:
    device_id: str
    state: dispatch.LinkState
    # Queues a message without waiting, so a device that stops reading holds up no other.
    send: Callable[[ToDevice], None]
    nonce: str
    nonce_received: float = field(default_factory=time.monotonic)
    # The device has been sent at least this version. It ignores documents that it has already.
    trust_version: int = 1
    # Unanswered orders that were for this device alone. While there are any, its answers go ahead of a fleet's.
    single_calls: tuple[str, ...] = ()
    # The server ended it only to be greeted again.
    asked_back: bool = False


class _Devices:
    """A queue of device ids that holds each only once."""

    def __init__(self) -> None:
        self._ids: OrderedDict[str, None] = OrderedDict()
        self.filled = asyncio.Event()

    def __bool__(self) -> bool:
        return bool(self._ids)

    def add(self, ids: Iterable[str]) -> None:
        self._ids.update(dict.fromkeys(ids))
        self.filled.set()

    def take(self, most: int = sys.maxsize) -> list[str]:
        return [self._ids.popitem(last=False)[0] for _ in range(min(len(self._ids), most))]


class Hub:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.public_keys = Batcher(database.read, presence.public_keys)
        self.contents = Batcher(database.read, presence.contents_for)
        self.arrivals = Batcher(self._write_in_turn, presence.record_arrivals)
        self.departures = Batcher(self._write_in_turn, presence.record_departures)
        self.trust_reports = Batcher(self._write_in_turn, presence.record_trust)
        self.lost_documents = Batcher(database.read, lost_trust.news_among)
        self.answers = Batcher(self._write_in_turn, results.record_answers)
        self.urgent_answers = Batcher(database.write, results.record_answers)
        self._turn = Turn()
        self._links: dict[str, Link] = {}
        self._late_departures: set[asyncio.Task[None]] = set()
        self._woken, self._backlog = _Devices(), _Devices()
        # Those of the woken devices for which a single call waits.
        self._called: set[str] = set()
        # The dispatch key, and the version of the trust document for which it was read.
        self._signer: tuple[SigningKey, int] | None = None
        database.wakeups.listen("device", self.wake)
        database.wakeups.listen("call", self._wake_for_call)
        database.wakeups.listen("trust", self._wake_all)

    def attach(self, link: Link) -> None:
        if older := self._links.get(link.device_id):
            older.send(Goodbye("This device has connected again from elsewhere."))
        self._links[link.device_id] = link
        self.wake(link.device_id)

    async def depart(self, link: Link) -> None:
        if self._links.get(link.device_id) is link:
            del self._links[link.device_id]
        if link.asked_back:
            # It stays online meanwhile, so that a call waits for it. A new link makes this a no-op.
            self._depart_later(link, _RETURN_SECONDS)
        else:
            await self._record_departure(link)

    def ask_back(self, link: Link, *, at_once: bool) -> None:
        def dismiss() -> None:
            link.asked_back = True
            link.send(Goodbye(_CONFIRM_TRUST))

        asyncio.get_running_loop().call_later(0 if at_once else _ASK_AGAIN_SECONDS, dismiss)

    def _depart_later(self, link: Link, seconds: float) -> None:
        task = asyncio.create_task(self._record_departure(link, after=seconds))
        self._late_departures.add(task)
        task.add_done_callback(self._late_departures.discard)

    async def _record_departure(self, link: Link, after: float = 0) -> None:
        if after:
            await asyncio.sleep(after)
        try:
            await self.departures.submit((link.device_id, link.state.id))
        except Unavailable:
            # Or it would show as online until it links again. Apart from the link, which must be free to end.
            self._depart_later(link, _RETRY_SECONDS)

    def links(self) -> list[Link]:
        return list(self._links.values())

    def loops(self) -> list[Loop]:
        return [
            Loop("dispatching", self._dispatch_woken, vital=True, seconds=None, wake=self._woken.filled),
            Loop("dispatching", self._dispatch_backlog, vital=True, seconds=None, wake=self._backlog.filled),
        ]

    async def _dispatch_woken(self) -> None:
        woken, called, self._called = self._woken.take(), self._called, set()
        if len(woken) > _FEW:
            self._backlog.add(each for each in woken if each not in called)
            woken = list(called)
        if woken:
            await self._dispatch(woken, self.database.write)

    async def _dispatch_backlog(self) -> bool:
        if self._backlog:
            await self._dispatch(self._backlog.take(LARGEST_BATCH), self._write_in_turn)
        return bool(self._backlog)

    async def _write_in_turn(self, function: Callable[[Transaction], T]) -> T:
        """Bulk work reaches the writer one batch at a time, so any other write waits for one batch at most."""
        async with self._turn:
            return await self.database.write(function)

    def wake(self, device_id: str) -> None:
        if device_id in self._links:
            self._woken.add([device_id])

    def _wake_for_call(self, device_id: str) -> None:
        if device_id in self._links:
            self._called.add(device_id)
            self.wake(device_id)

    def _wake_all(self, _: str) -> None:
        for device_id in self._links:
            self.wake(device_id)

    def _claim(self, tx: Transaction, links: Mapping[str, dispatch.LinkState]) -> _Claimed:
        """One transaction, so that the publications, the trust documents and the key belong together."""
        chain = trusts(tx)
        version = chain[-1].document.version
        if self._signer is None or self._signer[1] != version:
            self._signer = tx.home.dispatch_key(chain[-1]), version
        return dispatch.claim(tx, links, version), chain, self._signer[0]

    async def _dispatch(
        self, device_ids: list[str], write: Callable[[Callable[[Transaction], _Claimed]], Awaitable[_Claimed]]
    ) -> None:
        links = {device_id: self._links[device_id] for device_id in device_ids if device_id in self._links}
        states = {device_id: link.state for device_id, link in links.items()}
        began, in_doubt = time.monotonic(), set(links)

        def claim_work(tx: Transaction) -> _Claimed:
            claimed = self._claim(tx, states)
            in_doubt.intersection_update(each.device for each in claimed[0].claims)
            return claimed

        try:
            work, chain, key = await write(claim_work)
        except (MaybeCommitted, asyncio.CancelledError):
            # Executions may be `running` with no order sent. On a new link the device says that none came.
            for link in links.values():
                if link.device_id in in_doubt:
                    link.asked_back = True
                    link.send(Goodbye("The server lost its database for a moment."))
            self._backlog.add(each for each in links if each not in in_doubt)
            raise
        except BaseException:
            self._backlog.add(links)
            raise
        # A link that was mid-greeting at a rotation gets here too: attaching wakes it.
        for link in links.values():
            if link.trust_version < chain[-1].document.version:
                link.send(TrustUpdate(later_than(chain, link.trust_version), served(chain)))
                link.trust_version = chain[-1].document.version
        for claim in work.claims:
            link = links[claim.device]
            if not claim.is_fleet:
                link.single_calls += (claim.execution,)
            # Less time has passed here than on the device since it made the nonce: this errs on the early side.
            deadline_ms = int((began - link.nonce_received) * 1000) + claim.valid_ms
            order = Order(
                execution=claim.execution,
                device=claim.device,
                digest=claim.digest,
                arguments=claim.arguments,
                requested_by=claim.requested_by,
                approved_by=claim.approved_by,
                nonce=link.nonce,
                deadline_ms=deadline_ms,
                secrets=claim.secrets,
            )
            link.send(Dispatch(seal(order, key), claim.publication))
        for device_id, execution in work.cancellations:
            links[device_id].send(Cancel(seal(Cancellation(execution), key)))
        for device_id in work.superseded:
            links[device_id].send(Goodbye("This device was revoked, or has connected again from elsewhere."))
