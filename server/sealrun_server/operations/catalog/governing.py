"""Governing a tool: its state, AI access, approval policy and owner."""

from typing import Annotated, Any, Literal

from pydantic import Field
from sqlalchemy import delete, select

from sealrun_server.access.groups import find_group
from sealrun_server.access.people import find_person
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.pinning import closed_to_ai, flows_using
from sealrun_server.catalog.rotation import later_revision, valid_publication
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.operations.base import Input, Name, operation
from sealrun_server.operations.catalog.tools import ToolSummary, may_open_to_ai, summary_of
from sealrun_server.operations.changes import Change, ChangedMeanwhile, replaced
from sealrun_server.runs.confirmers import APPROVERS, OWNER, describe_confirmer
from sealrun_server.runs.policy import Policy, tightens
from sealrun_server.runs.recheck import of_tools, stop_disallowed
from sealrun_server.runs.records import UNFINISHED_ONLY
from sealrun_server.runs.rules import end_rules
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import allow_rules, executions, groups, own_usage, tools, usage
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict, Forbidden

StateChange = Literal["disable", "enable", "archive", "unarchive"]
SeenPublished = Annotated[
    int | None,
    Field(ge=0, lt=2**31, description="Turn it on only if this is the published revision. 0: you saw none"),
]


class Switch(Input):
    on: bool


class AiAccess(Switch, Change):
    revision: SeenPublished = None


class Approval(Change):
    policy: Policy | None = Field(description="Null follows the risk's default")


class Confirmation(Change):
    by: Name | None = Field(
        description="'owner', 'approvers' or a group's name. Null follows the risk's default"
    )
    groups: list[str] | None = Field(None, description="The ids of the groups that you chose among")


class Ownership(Input):
    owner: Name


@operation(Permission.BUILD, writes=True, harmless=lambda _, __, access: not access.on)
def set_ai_access(tx: Transaction, principal: Principal, tool_id: str, access: AiAccess) -> ToolSummary:
    tool = catalog.find_tool(tx, tool_id)
    _check_seen(tx, tool, access)
    if access.on:
        catalog.check_not_archived(tool)
        _check_published(tool)
        if access.revision not in (None, tool.published):
            raise ChangedMeanwhile(
                f"Revision {tool.published} of {tool.id} is published now. Reload, and review it first."
            )
        if why := closed_to_ai(outline(tx, tool.published_digest)):
            raise Conflict(f"Only people may run {tool.id}, because {why}. Simplify it to open it to AI.")
        if not may_open_to_ai(tx, principal, tool):
            raise Forbidden(
                "A builder may turn AI access on only for a read-only `user` script. Ask an admin."
            )
    return _govern(tx, principal, tool, "tool.ai_access", ai_access=access.on)


@operation(
    Permission.BUILD, writes=True, harmless=lambda _, __, change, *___: change in ("disable", "archive")
)
def change_state(
    tx: Transaction, principal: Principal, tool_id: str, change: StateChange, basis: Change | None = None
) -> ToolSummary:
    tool = catalog.find_tool(tx, tool_id)
    if basis:
        _check_seen(tx, tool, basis)
    is_admin = principal.holds(PersonRole.ADMIN)
    # A builder who disables it again does not make the disabling their own.
    off = {"enabled": False, "disabled_by_admin": is_admin or tool.disabled_by_admin}
    match change:
        case "disable":
            return _govern(tx, principal, tool, "tool.disabled", **off)
        case "archive":
            return _govern(tx, principal, tool, "tool.archived", archived=True, ai_access=False, **off)
        case "unarchive":
            # A tool that was never published cannot be enabled, so this is how an admin hands it back.
            held = tool.disabled_by_admin and (bool(tool.published) or not is_admin)
            return _govern(tx, principal, tool, "tool.unarchived", archived=False, disabled_by_admin=held)
    if tool.disabled_by_admin and not is_admin:
        raise Forbidden(f"An admin disabled {tool.id}, so only an admin can enable it. Ask one.")
    catalog.check_not_archived(tool)
    _check_published(tool)
    if valid_publication(tx, tool, current_trust(tx)) is None:
        raise Conflict(
            f"The key that published {tool.id} is no longer trusted. "
            f"Review it, and publish it again with `sealrun tool publish {tool.id}`. {later_revision(tool)}".strip()
        )
    # Enabling must not be a way to hand a tool back to AI that the caller could not open to it.
    ai_access = tool.ai_access and (tool.enabled or may_open_to_ai(tx, principal, tool))
    return _govern(
        tx, principal, tool, "tool.enabled", enabled=True, disabled_by_admin=False, ai_access=ai_access
    )


def _tightens(tx: Transaction, tool_id: str, approval: Approval) -> bool:
    return tightens(catalog.find_tool(tx, tool_id).approval, approval.policy)


@operation(Permission.ADMINISTER, writes=True, harmless=_tightens)
def set_approval(tx: Transaction, principal: Principal, tool_id: str, approval: Approval) -> ToolSummary:
    tool = catalog.find_tool(tx, tool_id)
    if tightens(tool.approval, approval.policy):
        approval.check_same(tool.id, summary_of(tx, tool.id))
    else:
        _check_seen(tx, tool, approval)
    if approval.policy is Policy.CONFIRM:
        end_rules(tx, principal, allow_rules.c.tool_id == tool.id)
    return _govern(tx, principal, tool, "tool.approval", approval=approval.policy)


@operation(Permission.ADMINISTER, writes=True)
def set_confirmer(tx: Transaction, principal: Principal, tool_id: str, choice: Confirmation) -> ToolSummary:
    tool = catalog.find_tool(tx, tool_id)
    _check_seen(tx, tool, choice)
    confirmer = name_key(choice.by) if choice.by else None
    if confirmer and confirmer not in (OWNER, APPROVERS):
        group = find_group(tx, confirmer)
        if choice.groups is not None and group.id not in choice.groups:
            raise replaced(f"the group {group.name}")
        confirmer = group.id
    return _govern(tx, principal, tool, "tool.confirmer", confirmer=confirmer)


@operation(Permission.ADMINISTER, writes=True)
def set_pin(tx: Transaction, principal: Principal, tool_id: str, pin: Switch) -> ToolSummary:
    return _govern(tx, principal, catalog.find_tool(tx, tool_id), "tool.pinned", pinned=pin.on)


@operation(Permission.BUILD, writes=True)
def set_owner(tx: Transaction, principal: Principal, tool_id: str, new: Ownership) -> ToolSummary:
    owner_id = find_person(tx, new.owner).id
    return _govern(tx, principal, catalog.find_tool(tx, tool_id), "tool.owner", owner_id=owner_id)


@operation(Permission.BUILD, writes=True)
def delete_tool(tx: Transaction, principal: Principal, tool_id: str) -> ToolSummary:
    """Its runs, their contents and its audit entries stay."""
    tool = catalog.find_tool(tx, tool_id)
    if users := flows_using(tx, tool.id):
        raise Conflict(f"{tool.id} is in use: {', '.join(users)} calls it. Change or delete that first.")
    if tool.enabled:
        raise Conflict(f"{tool.id} is in use: it is published and enabled. Disable or archive it first.")
    if tx.first(select(executions.c.id).where(UNFINISHED_ONLY, executions.c.tool_id == tool.id).limit(1)):
        raise Conflict(f"{tool.id} is in use: a run of it has not ended. Wait for it, or cancel it.")
    if (tool.published or catalog.is_governed(tx, tool)) and not principal.holds(PersonRole.ADMIN):
        raise Forbidden(
            "Only an admin can delete a tool that was published, has a policy or was disabled by an admin. "
            "Archive it instead."
        )
    summary = summary_of(tx, tool.id)
    tx.execute(delete(tools).where(tools.c.id == tool.id))
    for counted in (usage, own_usage):
        tx.execute(delete(counted).filter_by(tool_id=tool.id))
    log.record(tx, principal, "tool.deleted", tool=tool.id, revisions=tool.latest)
    return summary


def _check_seen(tx: Transaction, tool: Record, change: Change) -> None:
    if not change.seen:
        return
    summary = summary_of(tx, tool.id)
    # What was set, as well as its effect: a setting that reads like the default can differ inside a flow.
    group_name = tx.scalar(select(groups.c.name).filter_by(id=tool.confirmer))
    own = {"policy": tool.approval, "confirmer": group_name or tool.confirmer}
    change.check_seen(tool.id, summary, confirmed_by=describe_confirmer(tx, tool, summary.risk), **own)


def _check_published(tool: Record) -> None:
    if not tool.published:
        raise Conflict(f"{tool.id} is not published. Run `sealrun tool publish {tool.id}` first.")


def _govern(tx: Transaction, principal: Principal, tool: Record, action: str, **values: Any) -> ToolSummary:
    catalog.change_tool(tx, tool.id, **values)
    logged = {name: "default" if value is None else value for name, value in values.items()}
    log.record(tx, principal, action, tool=tool.id, revision=tool.published, **logged)
    stop_disallowed(tx, of_tools(tool.id))
    return summary_of(tx, tool.id)
