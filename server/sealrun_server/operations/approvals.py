"""The requests that wait for a person, and that person's answer."""

import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import exists, func, select

from sealrun_server.access import passkeys
from sealrun_server.access.credentials import current_principal
from sealrun_server.access.groups import groups_of
from sealrun_server.access.organization import read_choices
from sealrun_server.access.principal import Permission, PersonRole, Principal, caller_label
from sealrun_server.audit import log
from sealrun_server.catalog import yaml_text
from sealrun_server.catalog.contents import load_revision, outline
from sealrun_server.catalog.definition import to_definition
from sealrun_server.operations.base import (
    DAY_SECONDS,
    Input,
    Name,
    Note,
    PasskeyAnswer,
    moment,
    operation,
    require_console,
)
from sealrun_server.operations.runs import AnyResult, find_run, no_such_run, result_of
from sealrun_server.runs import approvals
from sealrun_server.runs.confirmers import Confirmer
from sealrun_server.runs.lineage import Lineage, waiting_steps
from sealrun_server.runs.old_secrets import shown_reason
from sealrun_server.runs.outcome import Page, approval_url
from sealrun_server.runs.proofs import Proofs
from sealrun_server.runs.recheck import Recheck
from sealrun_server.runs.records import executions_of, run_or_none
from sealrun_server.runs.rules import add_rule, may_become_rule
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.status import Status
from sealrun_server.store import tables
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import devices, executions, runs, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict, Forbidden
from sealrun_shared.text import visible
from sealrun_shared.tool import Risk, Role

_READ_AT_ONCE = 200
_DEVICES_LISTED = 10


class Pending(BaseModel):
    run_id: str
    tool: str
    revision: int | None
    risk: Risk
    role: Role | None
    devices: list[str] = Field(description="In a list of requests, only the first few")
    device_count: int
    arguments: dict[str, Any] = Field(
        description="All that the script gets, with invisible characters spelt out. A secret reads '(hidden)', "
        "and a fixed value that you may not see '(fixed)'"
    )
    requested_by: str
    step_of: list[str] = Field(description="The flows that this is a step of, outermost first")
    reason: str | None
    rule: str = Field(description="The rule that makes it ask, as `policy explain` names it")
    asks_because: str
    may_always_allow: bool
    expires_at: datetime
    approval_url: str


class PendingPage(Input):
    after: Name | None = Field(None, description="Only requests newer than the one with this run id")
    limit: int = Field(200, ge=1, le=1000)


class Script(BaseModel):
    tool: str
    title: str
    changes: str | None = Field(description="A diff from what was last approved; null if nothing ever was")
    revision: int | None
    role: Role | None
    arguments: dict[str, Any]
    source: str = Field(description="With invisible characters spelt out")


class PendingDetail(Pending):
    scripts: list[Script] = Field(description="One for each platform among the devices")


class Answer(Input):
    reason: Note | None = Field(None, description="Recorded, and on a rejection passed to whoever asked")


class Approval(Answer):
    always_seconds: int | None = Field(
        None,
        ge=1,
        le=90 * DAY_SECONDS,
        description="Also allow exactly this call from this client, for this long",
    )
    passkey: PasskeyAnswer | None = None


@operation(Permission.VIEW)
def list_approvals(tx: Transaction, principal: Principal, wanted: PendingPage) -> list[Pending]:
    """The oldest requests that this person may answer."""
    sight = Sight(tx, principal)
    page = itertools.islice(_answerable(tx, principal, name_key(wanted.after or "")), wanted.limit)
    asked = ((run, executions_of(tx, run.id, Status.AWAITING_APPROVAL)) for run in page)
    return [_pending(tx, sight.answering(run, waiting), run, waiting) for run, waiting in asked]


@operation(Permission.VIEW)
def count_approvals(tx: Transaction, principal: Principal) -> int:
    if principal.holds(PersonRole.ADMIN):
        return int(tx.scalar(select(func.count()).where(runs.c.status == Status.AWAITING_APPROVAL)))
    return sum(1 for _ in _answerable(tx, principal))


@operation(Permission.USE_TOOLS)
def owner_may_approve(tx: Transaction, principal: Principal, run_id: str) -> bool:
    """Whether the person behind this AI client could approve its request."""
    run, owner = find_run(tx, principal, run_id), current_principal(tx, principal.person_id, None)
    run = _paused_step(tx, run) or run
    waiting = executions_of(tx, run.id, Status.AWAITING_APPROVAL)
    confirmer = owner and Confirmer(tx, owner)
    return bool(confirmer and confirmer.may_answer(run, waiting) and not confirmer.needs_second_person(run))


def _answerable(tx: Transaction, principal: Principal, after: str = "") -> Iterator[Record]:
    """Oldest first, read as they are needed."""
    candidates = select(runs).where(runs.c.status == Status.AWAITING_APPROVAL).order_by(runs.c.id)
    if not principal.holds(PersonRole.APPROVER):
        group_ids = [group.id for group in groups_of(tx, principal.person_id)]
        concerned = (devices.c.owner_id == principal.person_id) | tools.c.confirmer.in_(group_ids)
        concerned |= runs.c.parent_id.is_not(None)
        of_run = executions.outerjoin(devices).join(tools, tools.c.id == executions.c.tool_id)
        candidates = candidates.where(
            exists().select_from(of_run).where(executions.c.run_id == runs.c.id, concerned)
        )
    confirmer, is_admin = Confirmer(tx, principal), principal.holds(PersonRole.ADMIN)
    while some := tx.all(candidates.where(runs.c.id > after).limit(_READ_AT_ONCE)):
        after = some[-1].id
        for run in some:
            if is_admin or confirmer.may_answer(run, executions_of(tx, run.id, Status.AWAITING_APPROVAL)):
                yield run


@operation(Permission.VIEW)
def show_approval(tx: Transaction, principal: Principal, run_id: str) -> PendingDetail:
    run, waiting = _to_answer(tx, principal, run_id)
    proofs = Proofs(tx, run._mapping)
    for execution in waiting:
        proofs.check(execution)
    sight = Sight(tx, principal).answering(run, waiting)
    scripts = [_script(tx, sight, run, each) for each in {each.digest: each for each in waiting}.values()]
    everywhere = {"devices": sorted(_device_names(run, waiting))}
    return PendingDetail.model_validate(
        {**dict(_pending(tx, sight, run, waiting)), **everywhere, "scripts": scripts}
    )


@operation(Permission.VIEW, writes=True, harmless=True)
def approve(tx: Transaction, principal: Principal, run_id: str, approval: Approval) -> AnyResult:
    run, waiting = _to_answer(tx, principal, run_id)
    if run.id != name_key(run_id) and not _is_only_question(tx, name_key(run_id), run):
        raise Conflict(
            f"This flow asks more than once, so name the step that you approve. Now it is {run.id}."
        )
    if Confirmer(tx, principal).needs_second_person(run):
        raise Forbidden("A high-risk request needs a second person. Ask another approver.")
    if read_choices(tx).passkey_approvals:
        require_console(principal)
        if approval.passkey is None:
            raise Forbidden("An approval needs your passkey. Reload the page and approve again.")
        purpose = _approving(run, waiting, approval)
        passkey = passkeys.check_assertion(tx, principal.person_id, purpose, approval.passkey)
        log.record(tx, principal, "passkey.used", tool=run.tool, run_id=run.id, passkey_id=passkey.id)
    recheck = Recheck(tx, waiting)
    if all(objections := [recheck.objection(each) for each in waiting]):
        raise Conflict(
            f"This request can no longer run, because {objections[0]}. Reject it, or mend that first."
        )
    approvals.approve(tx, principal, run, waiting, approval.reason)
    if approval.always_seconds:
        add_rule(tx, principal, run, waiting, approval.always_seconds)
    return result_of(tx, principal, run_or_none(tx, run.id) or run, Page())


@operation(Permission.VIEW, writes=True, harmless=True)
def reject(tx: Transaction, principal: Principal, run_id: str, answer: Answer) -> AnyResult:
    run, waiting = _to_answer(tx, principal, run_id)
    approvals.reject(tx, principal, run, waiting, answer.reason)
    return result_of(tx, principal, run_or_none(tx, run.id) or run, Page())


@operation(Permission.VIEW, writes=True, harmless=True)
def passkey_options(
    tx: Transaction, principal: Principal, run_id: str, approval: Approval
) -> passkeys.Options:
    run, waiting = _to_answer(tx, principal, run_id)
    return passkeys.request_options(tx, principal.person_id, _approving(run, waiting, approval))


def _approving(run: Record, waiting: Sequence[Record], approval: Approval) -> passkeys.Purpose:
    """A proof covers who asked, the script, its arguments and the device."""
    return ["approve", run.id, sorted(execution.proof for execution in waiting), approval.always_seconds]


def _to_answer(tx: Transaction, principal: Principal, run_id: str) -> tuple[Record, Sequence[Record]]:
    run = run_or_none(tx, name_key(run_id))
    if run is None:
        raise no_such_run(run_id)
    run = _paused_step(tx, run) or run
    waiting = executions_of(tx, run.id, Status.AWAITING_APPROVAL)
    confirmer, asked = Confirmer(tx, principal), waiting or executions_of(tx, run.id, *Status)
    may_answer = confirmer.may_answer(run, asked)
    if not waiting and not (may_answer and _may_have_asked(tx, run)):
        # Only someone who came too late to answer may learn of a run that they cannot see.
        find_run(tx, principal, run_id)
    if not may_answer:
        if confirmer.made_unaccepted(run, asked):
            raise Forbidden(
                "You wrote or published what this would run, and no admin has accepted it yet. "
                "Ask another approver or an admin."
            )
        raise Forbidden("This request is not yours to answer. `sealrun policy explain` says who confirms it.")
    approvals.check_still_waiting(tx, run, waiting)
    return run, waiting


def _may_have_asked(tx: Transaction, run: Record) -> bool:
    """A flow's id stands for its steps."""
    family = (runs.c.id == run.id) | (runs.c.parent_id == run.id)
    answered = select(tables.approvals.c.id).join(runs).where(family)
    return run.status in (Status.EXPIRED, Status.CANCELLED) or tx.first(answered) is not None


def _paused_step(tx: Transaction, run: Record) -> Record | None:
    """A flow's id stands for the step at which it has paused."""
    paused = waiting_steps(tx, run.person_id) if run.status == Status.RUNNING else {}
    return next(iter(paused.get(run.id, ())), None)


def _is_only_question(tx: Transaction, flow_run_id: str, step: Record) -> bool:
    """Otherwise an approver who read one step could, a moment later, approve the next."""
    family = (runs.c.id == flow_run_id) | (runs.c.parent_id == flow_run_id)
    answered = exists().where(tables.approvals.c.run_id == runs.c.id)
    is_other = runs.c.status.in_([Status.AWAITING_APPROVAL, Status.EXPIRED, Status.CANCELLED]) | answered
    is_sub_flow = (runs.c.id != flow_run_id) & runs.c.tool.startswith("flow.")
    others = select(runs.c.id).where(family, runs.c.id != step.id, is_other | is_sub_flow)
    return tx.first(others.limit(1)) is None


def _script(tx: Transaction, sight: Sight, run: Record, execution: Record) -> Script:
    revision = load_revision(tx, execution.digest)
    approved = tx.scalar(select(tools.c.approved_digest).filter_by(id=execution.tool_id))
    source = (
        revision.script.source if revision.platform else yaml_text.dump(to_definition(sight.shown(revision)))
    )
    if revision.platform and revision.script.dependencies:
        source = f"{source.rstrip()}\n\n# Dependencies: {', '.join(revision.script.dependencies)}"
    return Script(
        title=visible(revision.guidance.title),
        changes=approved and sight.difference(load_revision(tx, approved), revision),
        tool=execution.tool_id,
        revision=execution.revision,
        role=revision.role,
        arguments=_spelt_out(sight.values(run, revision)),
        source=visible(source, keep="\n\t", exact=True),
    )


def _pending(tx: Transaction, sight: Sight, run: Record, waiting: Sequence[Record]) -> Pending:
    revision = outline(tx, waiting[0].digest)
    roles = {outline(tx, digest).role for digest in {execution.digest for execution in waiting}}
    lineage, names = Lineage.of(run), _device_names(run, waiting)
    return Pending(
        run_id=run.id,
        tool=run.tool,
        revision=waiting[0].revision,
        risk=run.risk,
        role=Role.ADMINISTRATOR if Role.ADMINISTRATOR in roles else revision.role,
        step_of=[tool_id for tool_id, _ in lineage.flows],
        devices=names[:_DEVICES_LISTED],
        device_count=len(names),
        arguments=_spelt_out(sight.values(run, revision)),
        requested_by=caller_label(run),
        reason=shown_reason(tx, run),
        rule=run.rule,
        asks_because=run.why,
        may_always_allow=may_become_rule(run),
        expires_at=moment(waiting[0].deadline),
        approval_url=approval_url(tx, run),
    )


def _device_names(run: Record, waiting: Sequence[Record]) -> list[str]:
    of_flow = Lineage.of(run).device_name if run.tool.startswith("flow.") else None
    return [name for execution in waiting if (name := execution.device_name or of_flow)]


def _spelt_out(value: Any) -> Any:
    if isinstance(value, dict):
        # Escaping "<" in keys keeps two of them from becoming one, which would hide a value.
        return {
            visible(key.replace("<", "<U+003C>"), exact=True): _spelt_out(each) for key, each in value.items()
        }
    if isinstance(value, list):
        return [_spelt_out(each) for each in value]
    return visible(value, exact=True) if isinstance(value, str) else value
