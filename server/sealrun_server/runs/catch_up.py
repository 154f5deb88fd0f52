"""What a replica looks for by itself, in case a wake-up or one of its own writes was lost."""

from functools import partial

from sqlalchemy import bindparam, func, select

from sealrun_server.catalog.trust_chain import trusts
from sealrun_server.runs import presence
from sealrun_server.runs.hub import Hub
from sealrun_server.runs.status import Status
from sealrun_server.store.replicas import Membership, alive
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Transaction

_HOLDER = func.split_part(devices.c.link, ".", 1)
_HOLDERS = select(_HOLDER).where(devices.c.link.is_not(None)).distinct()
_LINKS = select(devices.c.id, devices.c.link).where(bindparam("replica") == _HOLDER)
_WITH_WORK = (
    select(executions.c.device_id)
    .where(
        executions.c.deadline.is_not(None),
        (executions.c.status == Status.QUEUED)
        | ((executions.c.status == Status.RUNNING) & executions.c.cancel_reason.is_not(None)),
    )
    .distinct()
)


class CatchUp:
    def __init__(self, hub: Hub, membership: Membership) -> None:
        self._hub, self._membership, self._database = hub, membership, hub.database
        self._strays: set[tuple[str, str]] = set()

    async def forget_dead_replicas(self) -> None:
        holders = await self._database.read(lambda tx: {row[0] for row in tx.all(_HOLDERS)})
        if missing := holders - self._membership.recently_alive() - {self._database.process}:
            await self._database.write(partial(_forget_links_of, missing=missing))

    async def check_own_links(self) -> None:
        held = self._hub.links()
        recorded, due, trust_version = await self._database.read(self._look)
        for link in held:
            if recorded.pop(link.state.id, None) is None or link.trust_version < trust_version:
                due.add(link.device_id)
        self._database.wakeups.announce(("device", device_id) for device_id in due)
        # A link is recorded a moment before it is held, so only one that is missed twice has really gone.
        strays = {(device_id, link) for link, device_id in recorded.items()}
        gone, self._strays = list(strays & self._strays), strays
        if gone:
            await self._database.write(partial(presence.record_departures, departures=gone))

    def _look(self, tx: Transaction) -> tuple[dict[str, str], set[str], int]:
        links = {row.link: row.id for row in tx.all(_LINKS, replica=self._database.process)}
        return links, {row.device_id for row in tx.all(_WITH_WORK)}, trusts(tx)[-1].document.version


def _forget_links_of(tx: Transaction, missing: set[str]) -> None:
    presence.forget_links(tx, _HOLDER.in_(missing - alive(tx.connection)))
