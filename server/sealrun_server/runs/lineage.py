"""Where a run stands among flows."""

from typing import Any, Self

import msgspec
from sqlalchemy import bindparam, select

from sealrun_server.runs.status import Status
from sealrun_server.store.tables import runs
from sealrun_server.store.transaction import Record, Transaction

_WAITING_STEPS = (
    select(runs)
    .where(runs.c.status == Status.AWAITING_APPROVAL, runs.c.parent_id.is_not(None))
    .order_by(runs.c.id)
)
_THEIR_WAITING_STEPS = _WAITING_STEPS.where(
    runs.c.person_id == bindparam("person"), runs.c.finished_at.is_(None)
)


class Lineage(msgspec.Struct, frozen=True, omit_defaults=True):
    # The runs of the flows around it, outermost first.
    runs: tuple[str, ...] = ()
    # Those flows' ids and digests, but for a draft that is being tested.
    flows: tuple[tuple[str, str], ...] = ()
    is_test: bool = False
    # The device of a flow's call.
    device_id: str | None = None
    device_name: str | None = None

    @classmethod
    def of(cls, run: Record) -> Self:
        return msgspec.convert(run.lineage or {}, cls)

    @classmethod
    def level_of(cls, stored: Any) -> int:
        """How many flows are around the run."""
        return len(msgspec.convert(stored or {}, cls).runs)

    def stored(self) -> Any:
        return msgspec.to_builtins(self) or None

    def on(self, device: Record | None) -> Self:
        return msgspec.structs.replace(
            self, device_id=device and device.id, device_name=device and device.name
        )

    def inside(self, run_id: str, tool_id: str, digest: str) -> Self:
        is_draft = self.is_test and not self.runs
        flows = self.flows if is_draft else (*self.flows, (tool_id, digest))
        return msgspec.structs.replace(self, runs=(*self.runs, run_id), flows=flows)


ALONE = Lineage()


def waiting_steps(tx: Transaction, person_id: str | None = None) -> dict[str, list[Record]]:
    """For each flow's run, the runs of its steps, at any depth, that wait for approval.

    With a person, only theirs, which their limit bounds.
    """
    found: dict[str, list[Record]] = {}
    for step in tx.all(_THEIR_WAITING_STEPS, person=person_id) if person_id else tx.all(_WAITING_STEPS):
        for run_id in Lineage.of(step).runs:
            found.setdefault(run_id, []).append(step)
    return found
