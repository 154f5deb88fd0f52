"""Who may answer a request for approval."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial

from sqlalchemy import select

from sealrun_server.access.groups import groups_of
from sealrun_server.access.organization import read_choices
from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.catalog.acceptance import awaits_acceptance, makers
from sealrun_server.catalog.tools import tool_or_none
from sealrun_server.devices.register import devices_by_id
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.policy import TESTER_DECIDES
from sealrun_server.store.tables import groups
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import Risk

OWNER = "owner"
APPROVERS = "approvers"


class Confirmer:
    """One person, as policy stands now. Good for one transaction: it remembers what it has read."""

    def __init__(self, tx: Transaction, principal: Principal) -> None:
        self._tx, self._principal = tx, principal
        self._tool = cache(partial(tool_or_none, tx))
        self._unaccepted_makers = cache(self._read_unaccepted_makers)

    def may_answer(
        self, run: Record, waiting: Sequence[Record], devices: Mapping[str, Record] | None = None
    ) -> bool:
        """`devices` are those of the executions, by id, where the caller has read them already."""
        if self._principal.holds(PersonRole.ADMIN):
            return True
        if run.rule == TESTER_DECIDES.rule and run.requester == self._principal.id:
            return True
        if self.made_unaccepted(run, waiting):
            return False
        if devices is None:
            devices = devices_by_id(self._tx, [each.device_id for each in waiting if each.device_id])
        flows = (self._tool(tool_id) for tool_id, _ in Lineage.of(run).flows)
        of_flow = next((flow.confirmer for flow in flows if flow and flow.confirmer), None)
        return all(
            (tool := self._tool(each.tool_id))
            and self._confirms(tool, tool.confirmer or of_flow, run.risk, devices.get(each.device_id))
            for each in waiting
        )

    def made_unaccepted(self, run: Record, waiting: Sequence[Record]) -> bool:
        """Whether this run would carry out this person's own work, which no admin has accepted."""
        involved = {each.tool_id for each in waiting} | {tool_id for tool_id, _ in Lineage.of(run).flows}
        return any(self._principal.person_id in (self._unaccepted_makers(each) or ()) for each in involved)

    def is_named_by(self, tool: Record) -> bool:
        """Whether requests for this tool can come to them other than as a device's owner."""
        if tool.confirmer in (None, OWNER, APPROVERS):
            return self._principal.holds(PersonRole.APPROVER)
        return tool.confirmer in self._groups

    def needs_second_person(self, run: Record) -> bool:
        is_own_high = run.risk == Risk.HIGH and run.person_id == self._principal.person_id
        return is_own_high and read_choices(self._tx).second_person_for_high

    def _confirms(self, tool: Record, confirmer: str | None, risk: str, device: Record | None) -> bool:
        is_approver = self._principal.holds(PersonRole.APPROVER)
        owner_id = device and device.owner_id
        is_owner = owner_id == self._principal.person_id
        if confirmer is None:
            # Until an admin accepts it, `low` is only a builder's word.
            is_low = risk == Risk.LOW and self._unaccepted_makers(tool.id) is None
            return is_approver or (is_owner and is_low)
        if confirmer == OWNER:
            return is_owner if owner_id else is_approver
        return is_approver if confirmer == APPROVERS else confirmer in self._groups

    def _read_unaccepted_makers(self, tool_id: str) -> set[str] | None:
        """None where the tool awaits no acceptance."""
        tool = self._tool(tool_id)
        return makers(self._tx, tool) if tool and awaits_acceptance(self._tx, tool) else None

    @cached_property
    def _groups(self) -> set[str]:
        return {group.id for group in groups_of(self._tx, self._principal.person_id)}


def describe_confirmer(tx: Transaction, tool: Record, risk: Risk | None) -> str:
    """Admins can always answer, so they go unsaid."""
    is_unaccepted = awaits_acceptance(tx, tool)
    default = "the device's owner or an approver" if risk is Risk.LOW and not is_unaccepted else "an approver"
    known = {None: default, OWNER: "the device's owner", APPROVERS: "an approver"}
    group_name = select(groups.c.name).where(groups.c.id == tool.confirmer)
    who = known.get(tool.confirmer) or f"group {tx.scalar(group_name)}"
    return f"{who}, but nobody who wrote or published it" if is_unaccepted else who
