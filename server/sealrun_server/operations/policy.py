"""Policy across tools: the organization's choices, always-allow rules, and why a call would be decided so."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import Select, or_, select

from sealrun_server.access.credentials import current_principal
from sealrun_server.access.organization import Choices, only_tightens, read_choices, write_choices
from sealrun_server.access.passkeys import passkeys_of
from sealrun_server.access.people import find_person
from sealrun_server.access.principal import Permission, PersonRole, Principal, caller_label
from sealrun_server.access.sessions import end_everyones_sessions
from sealrun_server.audit import log
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.tools import find_tool
from sealrun_server.devices.register import find_device
from sealrun_server.operations.access.clients import own_client
from sealrun_server.operations.base import Input, Name, moment, operation
from sealrun_server.operations.changes import Change
from sealrun_server.runs import recheck
from sealrun_server.runs.confirmers import describe_confirmer
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.records import EXECUTIONS, UNFINISHED_ONLY, runs_of
from sealrun_server.runs.repeats import fingerprint_of, without_defaults
from sealrun_server.runs.rules import end_rules, standing_approver
from sealrun_server.runs.sight import Sight
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import allow_rules, clients, devices, executions, people, runs
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Conflict, Forbidden, NotFound
from sealrun_shared.text import quoted
from sealrun_shared.tool import Flow

_STEPS_MAY_ASK = "; each step is decided when the flow reaches it, and may still ask"


class ChoicesChange(Choices, Change):
    """Only the fields that are given change."""


class Question(Input):
    tool: Name
    device: Name | None = None
    client: Name | None = Field(None, description="Ask for this AI client")
    person: Name | None = Field(None, description="Ask for this person; by default, yourself")
    arguments: dict[str, Any] | None = Field(None, description="Needed to match an always-allow rule")


class Explanation(BaseModel):
    tool: str
    caller: str
    policy: Policy
    rule: str
    why: str
    confirmed_by: str | None


class AllowRule(BaseModel):
    id: str
    client: str
    client_id: str
    tool: str
    revision: int
    device: str | None
    arguments: dict[str, Any]
    approver: str
    in_force: bool = Field(description="False while its approver could not approve the same request")
    expires_at: datetime


@operation(Permission.VIEW)
def show_choices(tx: Transaction, _: Principal) -> Choices:
    return read_choices(tx)


@operation(Permission.ADMINISTER, writes=True, harmless=only_tightens)
def change_choices(tx: Transaction, principal: Principal, change: ChoicesChange) -> Choices:
    change.check_seen("the organization's policy", read_choices(tx))
    changes = change.model_dump(exclude_unset=True)
    if changes.get("passkey_approvals") and not read_choices(tx).passkey_approvals:
        if not passkeys_of(tx, principal.person_id):
            raise Conflict(
                "You have no passkey, so that would lock you out. Add one on your Account page first."
            )
        # A token may have made these links and sessions, and they could add a first passkey.
        end_everyones_sessions(tx, keep=principal.credential_id)
    log.record(tx, principal, "policy.changed", **changes)
    if changes.get("ai_paused"):
        of_clients = EXECUTIONS.join(runs, runs.c.id == executions.c.run_id).where(
            runs.c.client_id.is_not(None)
        )
        recheck.cancel(tx, tx.all(of_clients.where(UNFINISHED_ONLY)), "all AI access was paused")
    tx.wake("catalog")
    return write_choices(tx, **changes)


@operation(Permission.VIEW)
def explain(tx: Transaction, principal: Principal, question: Question) -> Explanation:
    subject = _subject(tx, principal, question)
    if subject is None:
        why, name = "their access has expired or is disabled", question.client or question.person or ""
        return Explanation(
            tool=question.tool, caller=name, policy=Policy.DENY, rule="scope", why=why, confirmed_by=None
        )
    judge, sight, device = Judge(tx, subject), Sight(tx, principal), None
    if question.device:
        is_admin = principal.holds(PersonRole.ADMIN)
        device = (
            find_device(tx, question.device) if is_admin else Judge(tx, principal).device(question.device)
        )
    fitting = [
        each.id
        for each in judge.named(question.tool)
        if (each.published or sight.sees_all)
        and (not device or each.id.startswith((device.platform, "flow.")))
    ]
    # As with a refused run, a person who names a published tool is told why they may not run it.
    tool = find_tool(tx, min(fitting)) if fitting else sight.find(question.tool)
    revision = outline(tx, tool.published_digest or tool.latest_digest)
    device_ids, fingerprint = [device.id] if device else [], None
    is_whole_call = question.arguments is not None or not any(each.required for each in revision.parameters)
    if is_whole_call and sight.sees(tool):
        arguments = check_arguments(revision.parameters, question.arguments or {})
        fingerprint = fingerprint_of(
            tx, subject, tool.id, device_ids, without_defaults(revision.parameters, arguments)
        )
    contained = judge.containment(revision.risk, device_ids)
    decision = judge.decide(tool, device, fingerprint=fingerprint, contained=contained)
    asks = decision.policy is Policy.CONFIRM
    is_open_flow = isinstance(revision.body, Flow) and decision.policy is Policy.AUTO
    return Explanation(
        tool=tool.id,
        caller=caller_label(subject),
        policy=decision.policy,
        rule=decision.rule,
        why=f"{decision.why}{_STEPS_MAY_ASK if is_open_flow else ''}",
        confirmed_by=describe_confirmer(tx, tool, revision.risk) if asks else None,
    )


@operation(Permission.VIEW)
def list_rules(tx: Transaction, principal: Principal) -> list[AllowRule]:
    sight = Sight(tx, principal)
    return [_rule(tx, sight, row) for row in tx.all(_rules(tx, principal))]


@operation(Permission.VIEW, writes=True, harmless=True)
def revoke_rule(tx: Transaction, principal: Principal, rule_id: str) -> AllowRule:
    row = tx.first(_rules(tx, principal).where(allow_rules.c.id == name_key(rule_id)))
    if row is None:
        raise NotFound(f"There is no rule {quoted(rule_id)} of yours. See `sealrun policy rules`.")
    end_rules(tx, principal, allow_rules.c.id == row.id)
    recheck.stop_disallowed(tx, executions.c.tool_id == row.tool)
    return _rule(tx, Sight(tx, principal), row)


def _subject(tx: Transaction, principal: Principal, question: Question) -> Principal | None:
    if question.client:
        client = own_client(tx, principal, question.client)
        return current_principal(tx, client.owner_id, client.id)
    if question.person is None or name_key(question.person) == name_key(principal.person_name):
        return principal
    if not principal.holds(PersonRole.ADMIN):
        raise Forbidden("Only an admin can ask about someone else.")
    return current_principal(tx, find_person(tx, question.person).id, None)


def _rules(tx: Transaction, principal: Principal) -> Select[*tuple[Any, ...]]:
    """The live rules that the caller made or whose client they own, or all for an approver."""
    live = (
        select(
            *allow_rules.c["id", "expires_at", "run_id", "approver_id"],
            allow_rules.c.tool_id.label("tool"),
            runs.c.client_name.label("client"),
            runs.c.client_id,
            *executions.c["revision", "digest"],
            devices.c.name.label("device"),
            people.c.name.label("approver"),
        )
        .select_from(allow_rules.join(runs).join(executions).outerjoin(devices))
        .join(people, people.c.id == allow_rules.c.approver_id)
        .join(clients, clients.c.id == runs.c.client_id)
        # A revoked client's or device's rule allows nothing, and its name may be another's by now.
        .where(
            allow_rules.c.expires_at > tx.now, clients.c.revoked_at.is_(None), devices.c.revoked_at.is_(None)
        )
        .order_by(allow_rules.c.id)
    )
    theirs = or_(allow_rules.c.approver_id == principal.person_id, runs.c.person_id == principal.person_id)
    return live if principal.holds(PersonRole.APPROVER) else live.where(theirs)


def _rule(tx: Transaction, sight: Sight, row: Record) -> AllowRule:
    [run] = runs_of(tx, [row]).values()
    derived = {
        "expires_at": moment(row.expires_at),
        "in_force": standing_approver(tx, row) is not None,
        "arguments": sight.arguments(run, outline(tx, row.digest)),
    }
    return AllowRule.model_validate(row._asdict() | derived)
