"""What one person may see of the catalog. Every read that is open to all people goes through here."""

from collections.abc import Iterable
from copy import copy
from functools import cached_property
from typing import Any, Self

from msgspec.structs import replace
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import fixed_values
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.acceptance import awaits_acceptance
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.diff import unified_diff
from sealrun_server.runs.confirmers import Confirmer
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.old_secrets import shown_arguments
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.secrecy import secrecy_of
from sealrun_server.runs.secrets import without_secrets
from sealrun_server.store.tables import publications, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.arguments import with_defaults
from sealrun_shared.errors import NotFound
from sealrun_shared.tool import Flow, Revision

_ENABLED = select(*(column for column in tools.c if column is not tools.c.publication)).where(tools.c.enabled)


class Sight:
    """Builders and admins see everything. Others see what was published of the tools that they may run or
    approve, without fixed values. Good for one transaction: it remembers what it has read.
    """

    def __init__(self, tx: Transaction, principal: Principal) -> None:
        self._tx, self._judge, self._confirmer = tx, Judge(tx, principal), Confirmer(tx, principal)
        self.person_id = principal.person_id
        self.sees_all = self._sees_fixed = principal.may(Permission.BUILD)

    def answering(self, run: Record, waiting: Iterable[Record]) -> Self:
        """For a request that is theirs to answer.

        A fixed value can decide what a script does, so one that no admin has accepted is shown to the approver.
        """
        involved = {each.tool_id for each in waiting} | {tool_id for tool_id, _ in Lineage.of(run).flows}
        found = (catalog.tool_or_none(self._tx, tool_id) for tool_id in involved)
        sight = copy(self)
        sight._sees_fixed = self.sees_all or any(tool and awaits_acceptance(self._tx, tool) for tool in found)
        return sight

    def sees(self, tool: Record) -> bool:
        return self.sees_all or (tool.enabled and (self._may_approve(tool) or self._may_run(tool)))

    def includes(self, tool_id: str) -> bool:
        """For lists: it judges the whole catalog once."""
        return self.sees_all or tool_id in self._ids

    def find(self, tool_id: str) -> Record:
        """One that is out of sight reads like one that does not exist."""
        tool = catalog.tool_or_none(self._tx, tool_id)
        if tool and self.sees(tool):
            return tool
        if self.sees_all:
            return catalog.find_tool(self._tx, tool_id)
        raise catalog.no_such_tool(tool_id, sorted(self._ids))

    def latest(self, tool: Record) -> int:
        return int(tool.latest if self.sees_all else tool.published)

    def numbers(self, tool: Record) -> list[int]:
        """Of its revisions, oldest first."""
        if self.sees_all:
            return list(range(1, tool.latest + 1))
        published = select(publications.c.revision).where(publications.c.tool_id == tool.id)
        return sorted({number for (number,) in self._tx.all(published)})

    def content(self, tool: Record, number: int | None = None) -> Revision:
        return self.shown(self._whole(tool, number or self.latest(tool)))

    def shown(self, revision: Revision, since: Revision | None = None) -> Revision:
        if self._sees_fixed:
            return revision
        if isinstance(flow := revision.body, Flow) and flow.pins:
            pinned = {tool_id: self.digest(each) for tool_id, each in flow.pins.tools.items()}
            revision = replace(revision, body=replace(flow, pins=replace(flow.pins, tools=pinned)))
        return fixed_values.withheld(revision, since=since)

    def digest(self, digest: str) -> str:
        """With the rest of the content in view, the real one would confirm a guess at a fixed value."""
        return digest if self._sees_fixed else self._tx.home.vault.mac("shown digest", digest)

    def difference(self, old: Revision | None, new: Revision) -> str:
        """It says that a fixed value has changed, even to someone who may not see either value."""
        return unified_diff(old and self.shown(old), self.shown(new, since=old))

    def difference_between(self, tool: Record, old: int | None, new: int) -> str:
        return self.difference(self._whole(tool, old) if old else None, self._whole(tool, new))

    def arguments(self, run: Record, revision: Revision) -> dict[str, Any]:
        """As they were asked for. A step's can hold the fixed values of the flows around it."""
        flows = [] if self._sees_fixed else [outline(self._tx, digest) for _, digest in Lineage.of(run).flows]
        if shown := shown_arguments(self._tx, run):
            return fixed_values.withheld_from(shown, flows)
        # For a run of release 0.1.0 whose audit entry has lost its arguments, or was tampered with.
        return without_secrets(
            fixed_values.withheld_from(run.arguments, flows), secrecy_of(self._tx, [revision])
        )

    def values(self, run: Record, revision: Revision) -> dict[str, Any]:
        """All that the tool gets."""
        return with_defaults(self.shown(revision).parameters, self.arguments(run, revision))

    def _whole(self, tool: Record, number: int) -> Revision:
        if not self.sees_all and number not in self.numbers(tool):
            raise NotFound(
                f"{tool.id} has no published revision {number}. See `sealrun tool history {tool.id}`."
            )
        return catalog.revision_content(self._tx, tool, number)

    def _may_run(self, tool: Record) -> bool:
        is_open = self._judge.decide(tool).policy is not Policy.DENY
        return is_open and self._judge.has_device_for(outline(self._tx, tool.published_digest))

    def _may_approve(self, tool: Record) -> bool:
        is_theirs = self._confirmer.is_named_by(tool) or (
            not tool.confirmer and tool.id in self._steps_to_confirm
        )
        return is_theirs and tool.approval != Policy.DENY

    @cached_property
    def _ids(self) -> set[str]:
        return {tool.id for tool in self._tx.all(_ENABLED) if self.sees(tool)}

    @cached_property
    def _steps_to_confirm(self) -> set[str]:
        """A step whose tool names no confirmer has that of its flow."""
        flows = self._tx.all(_ENABLED.where(tools.c.id.startswith("flow."), tools.c.confirmer.is_not(None)))
        theirs = (outline(self._tx, flow.published_digest).body for flow in flows if self._may_approve(flow))
        return {each for body in theirs if isinstance(body, Flow) and body.pins for each in body.pins.tools}
