"""Reviewing, testing and publishing a revision."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import delete, func, select

from sealrun_server.access.organization import read_choices
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import acceptance, drafts
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import load_revision, outline
from sealrun_server.catalog.definition import parse_definition, publish_blockers
from sealrun_server.catalog.flows.pinning import flows_using, pinned
from sealrun_server.catalog.review.report import Review, Touch
from sealrun_server.connectors.register import connector_blockers
from sealrun_server.operations.base import Caller, Input, Name, Note, RevisionNumber, operation
from sealrun_server.operations.catalog.reviewing import reviews_of, unread_authors
from sealrun_server.operations.catalog.tools import flow_advice, summary_of
from sealrun_server.operations.changes import Change
from sealrun_server.operations.runs import AnyResult, follow_run
from sealrun_server.runs import trials
from sealrun_server.runs.outcome import Page
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.recheck import of_tools, stop_disallowed
from sealrun_server.runs.records import UNFINISHED_ONLY
from sealrun_server.runs.requests import Accepted, Request
from sealrun_server.runs.rules import end_rules
from sealrun_server.runs.status import UNSTARTED
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import (
    allow_rules,
    client_policies,
    clients,
    executions,
    risk_reasons,
    secret_bindings,
)
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Conflict, Forbidden, Invalid
from sealrun_shared.tool import Flow, Revision, Risk, Role, digest_of, encode_revision

_LATEST = "Refuse unless this is still the latest revision"


class Blocked(Invalid):
    code = "publish_blocked"


class NeedsConfirmation(Conflict):
    code = "needs_confirmation"


class Readiness(BaseModel):
    id: str
    revision: int
    blockers: list[str]
    concerns: list[str] = Field(description="Findings that block it unless an admin records a reason")
    unchecked: list[str]
    touches: list[Touch]
    risk_reason: str | None = Field(description="Why an admin accepts what the review found")
    tested: bool = Field(description="Whether exactly this content has passed a test")
    needs_acceptance: bool = Field(description="Whether, published by you, it asks until an admin accepts it")
    unchanged: bool = Field(description="Whether this content is published and enabled already")
    keeps_ai_access: bool = Field(description="Whether AI access is on, and stays on as nothing has changed")
    accepts_work_of: list[str] = Field(
        description="The builders whose work you, as an admin, would accept by publishing it"
    )
    accepted: int = Field(description="The last revision that an admin accepted, or 0")
    warnings: list[str] = Field(description="Those of `dependents` that let it run more freely than now")
    dependents: list[str]
    seen: dict[str, Any] = Field(
        description="To send with the publication, so that it is of what was reviewed"
    )


class Reviewed(Input):
    revision: RevisionNumber | None = Field(None, description=_LATEST)


class Publish(Reviewed, Change):
    notes: Note | None = None
    publication: dict[str, Any] | None = Field(None, description="A DSSE envelope signed with an offline key")
    accept: bool = Field(
        True,
        description="With false, or without `revision`, it is refused if it would accept a builder's work",
    )


class Justification(Change):
    reason: Note = Field(min_length=1)
    revision: RevisionNumber | None = Field(None, description=_LATEST)


class Trial(Input):
    """Tests `definition` if given, else your draft if `draft`, else `revision` or the latest."""

    tool: Name | None = None
    revision: RevisionNumber | None = None
    draft: bool = False
    definition: dict[str, Any] | None = None
    device: Name | None = Field(None, description="Not needed if only one test device fits")
    arguments: dict[str, Any] = Field({})
    confirmed: bool = Field(False, description="Needed for a tool that may change the device")


@dataclass(frozen=True)
class _Candidate:
    number: int | None
    revision: Revision


async def review_tool(caller: Caller, tool_id: str) -> Readiness:
    candidate, review = await _examined(caller, Trial(tool=tool_id))
    return await _review(caller, candidate, review)


async def publish_tool(caller: Caller, tool_id: str, publish: Publish) -> Readiness:
    if name_key(tool_id).startswith("flow."):
        publish = await _pin_to_publish(caller, tool_id, publish)
    candidate, review = await _examined(caller, Trial(tool=tool_id))
    return await _publish(caller, candidate, review, publish)


async def test_tool(caller: Caller, trial: Trial, wait_seconds: float) -> AnyResult:
    candidate, review = await _examined(caller, trial)
    if not trial.confirmed and may_change(candidate.revision, review):
        raise NeedsConfirmation(f"{candidate.revision.id} may change the test device. Confirm to run it.")
    accepted = await _start_test(caller, candidate, trial)
    return await follow_run(caller, accepted.run_id, Page(), wait_seconds, unfinished=True)


@operation(Permission.BUILD, writes=True, harmless=True)
def pin_again(tx: Transaction, principal: Principal, tool_id: str, expected: int | None) -> int:
    """The latest revision's number. If a flow's tools have changed, it is a new one, still by the same author."""
    tool = catalog.find_tool(tx, tool_id)
    _check_latest(tool, expected)
    return _pin(tx, principal, tool)


@operation(Permission.BUILD, writes=True, harmless=True)
def _pin_to_publish(tx: Transaction, principal: Principal, tool_id: str, publish: Publish) -> Publish:
    """What was reviewed, moved on to the revision that pinning makes of it."""
    tool = catalog.find_tool(tx, tool_id)
    _check_reviewed(tx, tool, publish)
    number = _pin(tx, principal, tool)
    seen = _basis(catalog.find_tool(tx, tool_id))
    return publish.model_copy(update={"revision": publish.revision and number, "seen": seen})


def _pin(tx: Transaction, principal: Principal, tool: Record) -> int:
    author_id, notes = (
        catalog.find_revision(tx, tool, tool.latest).author_id,
        "Pinned to the tools as published now",
    )
    number, changed = catalog.save_revision(tx, catalog.revision_content(tx, tool), author_id, notes)
    if changed:
        log.record(tx, principal, "tool.saved", tool=tool.id, revision=number, notes=notes)
    return number


@operation(Permission.ADMINISTER, writes=True)
def justify_risk(tx: Transaction, principal: Principal, tool_id: str, given: Justification) -> Justification:
    """The reason holds for this exact content, and for no later edit."""
    tool = catalog.find_tool(tx, tool_id)
    _check_reviewed(tx, tool, given)
    if not given.reason:
        raise Invalid("Give the reason why the declared risk is right.")
    tx.upsert(
        risk_reasons,
        [{"digest": tool.latest_digest, "reason": given.reason, "admin_id": principal.person_id}],
    )
    log.record(tx, principal, "tool.risk_justified", tool=tool.id, revision=tool.latest, reason=given.reason)
    return Justification(reason=given.reason, revision=tool.latest)


def may_change(revision: Revision, review: Review) -> bool:
    """A flow's test stops before each change by itself."""
    return not isinstance(revision.body, Flow) and (revision.risk is not Risk.READ_ONLY or review.changes)


def risk_reason(tx: Transaction, digest: str) -> str | None:
    reason: str | None = tx.scalar(select(risk_reasons.c.reason).filter_by(digest=digest))
    return reason


def content_blockers(tx: Transaction, revision: Revision, review: Review, reason: str | None) -> list[str]:
    return [
        *publish_blockers(revision),
        *review.blockers,
        *connector_blockers(tx, revision),
        *([] if reason else review.concerns),
    ]


async def _examined(caller: Caller, wanted: Trial) -> tuple[_Candidate, Review]:
    candidate = await _candidate(caller, wanted)
    [review] = await reviews_of(caller.service.database, [candidate.revision])
    return candidate, review


@operation(Permission.BUILD)
def _candidate(tx: Transaction, principal: Principal, wanted: Trial) -> _Candidate:
    definition = wanted.definition
    if definition is None and wanted.tool is None:
        raise Invalid("Give a `tool` or a `definition` to test.")
    if definition is None and wanted.draft:
        definition = drafts.definition_of(drafts.find_draft(tx, principal.person_id, wanted.tool or ""))
    if definition is not None:
        return _Candidate(None, parse_definition(definition, max_timeout=tx.home.settings.max_timeout))
    tool = catalog.find_tool(tx, wanted.tool or "")
    return _Candidate(wanted.revision or tool.latest, catalog.revision_content(tx, tool, wanted.revision))


@operation(Permission.BUILD, writes=True, harmless=True)
def _start_test(tx: Transaction, principal: Principal, candidate: _Candidate, trial: Trial) -> Accepted:
    tool = catalog.tool_or_none(tx, candidate.revision.id)
    if tool and tool.approval == Policy.DENY:
        raise Forbidden(
            f"The approval policy of {tool.id} is deny, so it cannot be tested either. Ask an admin."
        )
    request = Request(candidate.revision.id, trial.device, trial.arguments)
    return trials.start_test(tx, principal, pinned(tx, candidate.revision), candidate.number, request)


@operation(Permission.BUILD)
def _review(tx: Transaction, principal: Principal, candidate: _Candidate, review: Review) -> Readiness:
    return readiness(tx, principal, candidate.revision, review)


def _still_asks(tx: Transaction, candidate: _Candidate, _: Review, publish: Publish) -> bool:
    """Publishing a script that runs without asking would be a way around every approval."""
    tool, risk = catalog.find_tool(tx, candidate.revision.id), candidate.revision.assumed_risk
    if publish.publication:
        # Signed with an offline key, which a token does not bring with it.
        return True
    if tool.published:
        old_risk = outline(tx, tool.published_digest).assumed_risk
        # From an admin, publishing the same content again is an acceptance.
        accepts = tool.published_digest == tool.latest_digest and acceptance.awaits_acceptance(tx, tool)
        if not tool.enabled or old_risk.exceeds(risk) or accepts:
            return False
    return risk is not Risk.READ_ONLY and not _has_auto(tx, tool)


@operation(Permission.BUILD, writes=True, harmless=_still_asks)
def _publish(
    tx: Transaction, principal: Principal, candidate: _Candidate, review: Review, publish: Publish
) -> Readiness:
    tool = catalog.find_tool(tx, candidate.revision.id)
    _check_reviewed(tx, tool, publish)
    ready = readiness(tx, principal, candidate.revision, review)
    if reserved := _reserved_for_admins(tx, principal, tool, candidate.revision):
        raise Forbidden(" ".join([f"You may not publish {tool.id}.", *reserved]))
    if ready.blockers:
        raise Blocked("\n- ".join([f"{tool.id} cannot be published yet:", *ready.blockers]))
    if ready.accepts_work_of and not (publish.accept and publish.revision):
        raise NeedsConfirmation(
            f"It was not published. {_would_accept(tool, ready.accepts_work_of)} "
            f"Then run `sealrun tool publish {tool.id} --revision {tool.latest}`."
        )
    if publish.revision is None and read_choices(tx).separate_publisher:
        raise Conflict(
            f"Name the revision that you reviewed, as in --revision {tool.latest}: there may be more."
        )
    signed = messages.convert(publish.publication, Envelope) if publish.publication else None
    by_admin, cleared = principal.holds(PersonRole.ADMIN), not ready.needs_acceptance
    # Even what is unchanged is signed anew: after a restore, only a newer stamp outranks one that devices have seen.
    catalog.publish_latest(
        tx, tool, signed, principal.person_id, publish.notes, by_admin=by_admin, cleared=cleared
    )
    log.record(
        tx,
        principal,
        "tool.published",
        tool=tool.id,
        revision=tool.latest,
        digest=tool.latest_digest,
        notes=publish.notes,
        tested=ready.tested,
        risk_reason=ready.risk_reason,
        awaits_acceptance=ready.needs_acceptance,
        accepts_work_of=ready.accepts_work_of or None,
    )
    if not ready.unchanged:
        end_rules(tx, principal, allow_rules.c.tool_id == tool.id)
    if why := _why_auto_ends(tx, principal, tool, candidate.revision):
        _end_auto(tx, principal, tool, why)
    stop_disallowed(tx, of_tools(tool.id))
    return ready


def readiness(tx: Transaction, principal: Principal, revision: Revision, review: Review) -> Readiness:
    """For the tool's latest revision, which is what was reviewed."""
    tool = catalog.find_tool(tx, revision.id)
    if digest_of(encode_revision(revision)) != tool.latest_digest:
        raise Conflict(
            f"{tool.id} was saved again meanwhile. Review revision {tool.latest}, then publish again."
        )
    reason = risk_reason(tx, tool.latest_digest)
    revision = pinned(tx, revision)
    blockers = content_blockers(tx, revision, review, reason)
    blockers += _reserved_for_admins(tx, principal, tool, revision)
    if tool.archived:
        blockers.append("It is archived: unarchive it.")
    is_author = catalog.find_revision(tx, tool, tool.latest).author_id == principal.person_id
    if is_author and not drafts.is_builtin(tool.id) and read_choices(tx).separate_publisher:
        blockers.append(
            "You wrote this revision, and the organization requires that someone else publishes it."
        )
    waits = _why_it_would_wait(tx, principal, tool, revision, review)
    auto_ends = _has_auto(tx, tool) and _why_auto_ends(tx, principal, tool, revision)
    authors = unread_authors(tx, tool, tool.latest) if principal.holds(PersonRole.ADMIN) else []
    builders = [each.name for each in authors]
    warnings = _loosenings(tx, tool, revision, keeps_auto=bool(builders) and not auto_ends)
    effects = [
        _would_accept(tool, builders) if builders else None,
        *warnings,
        waits and f"Every run asks for approval until an admin accepts this revision, because {waits}.",
        auto_ends and f"Its `auto` policies end with this publication, because {auto_ends}.",
    ]
    digest = digest_of(encode_revision(revision))
    unchanged = bool(tool.enabled and tool.published_digest == digest)
    keeps_ai_access = catalog.keeps_ai_access(tool, digest)
    if tool.ai_access and not keeps_ai_access:
        effects.append("AI access is on, and this publication turns it off.")
    return Readiness(
        seen=_basis(tool),
        id=tool.id,
        revision=tool.latest,
        blockers=blockers,
        concerns=review.concerns,
        unchecked=review.unchecked,
        touches=review.touches,
        risk_reason=reason,
        tested=tool.latest_digest in trials.passed_digests(tx, tool.id),
        needs_acceptance=bool(waits),
        unchanged=unchanged,
        keeps_ai_access=keeps_ai_access,
        accepts_work_of=builders,
        accepted=tool.accepted or 0,
        warnings=warnings,
        dependents=[
            *(each for each in effects if each),
            *flow_advice(tx, revision),
            *_dependents(tx, tool, unchanged=unchanged),
        ],
    )


def _loosenings(tx: Transaction, tool: Record, revision: Revision, *, keeps_auto: bool) -> list[str]:
    risk = revision.assumed_risk
    old_risk = outline(tx, tool.published_digest).assumed_risk if tool.published else risk
    was_disabled = not tool.enabled and (tool.disabled_by_admin or tool.published)
    lines = [
        was_disabled and "It was disabled, and a publication enables it again.",
        old_risk.exceeds(risk) and f"This revision lowers the risk from {old_risk} to {risk}.",
        keeps_auto
        and risk is not Risk.HIGH
        and _has_auto(tx, tool)
        and "Its `auto` policies stay, so this revision can run without anyone's approval.",
    ]
    return [line for line in lines if line]


def _would_accept(tool: Record, builders: list[str]) -> str:
    return (
        f"Your publication accepts what {' and '.join(builders)} wrote. "
        f"Read it with `sealrun tool diff {tool.id} {tool.accepted or 0} {tool.latest}`."
    )


def _reserved_for_admins(
    tx: Transaction, principal: Principal, tool: Record, revision: Revision
) -> list[str]:
    """What this publication would do that only an admin may."""
    if principal.holds(PersonRole.ADMIN):
        return []
    reserved = []
    if tool.disabled_by_admin:
        reserved.append("Only an admin may enable it again, as publishing would. Ask an admin to publish it.")
    risk = outline(tx, tool.published_digest).assumed_risk if tool.published else Risk.READ_ONLY
    if risk.exceeds(revision.assumed_risk):
        reserved.append(
            f"Its published risk is {risk}, and only an admin can lower that. "
            "Keep the risk, or ask an admin to publish it."
        )
    return reserved


def _why_it_would_wait(
    tx: Transaction, principal: Principal, tool: Record, revision: Revision, review: Review
) -> str | None:
    """Why this person's publication would await acceptance. Going back to an older revision is no exception."""
    is_unchanged = tool.published_digest == digest_of(encode_revision(revision))
    if principal.holds(PersonRole.ADMIN) or (is_unchanged and not acceptance.awaits_acceptance(tx, tool)):
        return None
    return acceptance.why_needed(revision, review)


def _dependents(tx: Transaction, tool: Record, *, unchanged: bool) -> list[str]:
    """What a new publication affects."""
    counted = select(func.count())
    unstarted = executions.c.tool_id == tool.id, executions.c.status.in_(UNSTARTED)
    waiting = tx.scalar(counted.select_from(executions).where(UNFINISHED_ONLY, *unstarted))
    in_force = allow_rules.c.digest == tool.published_digest, allow_rules.c.expires_at > tx.now
    rules = tx.scalar(counted.select_from(allow_rules).where(*in_force))
    policies = select(clients.c.name, client_policies.c.policy).join_from(client_policies, clients)
    of_clients = tx.all(policies.where(client_policies.c.tool_id == tool.id, clients.c.revoked_at.is_(None)))
    is_current = secret_bindings.c.tool_id == tool.id, secret_bindings.c.revision == tool.published
    bound = tool.published != tool.latest and tx.first(select(secret_bindings).where(*is_current))
    notes = [
        not unchanged and waiting and f"Runs that have not started, which a new revision cancels: {waiting}.",
        not unchanged and rules and f"Always-allow rules, which a publication ends: {rules}.",
        bound and "Stored secrets are bound to the published revision. An admin must bind a new one again.",
        *(_effect_on_flow(tx, tool, flow_id) for flow_id in flows_using(tx, tool.id)),
        *(f"Client {row.name} has its own policy for it: {row.policy}." for row in of_clients),
    ]
    return [note for note in notes if note]


def _effect_on_flow(tx: Transaction, tool: Record, flow_id: str) -> str:
    flow = catalog.find_tool(tx, flow_id)
    body = outline(tx, flow.published_digest).body if flow.published else None
    pins = body.pins.tools if isinstance(body, Flow) and body.pins else {}
    if pins.get(tool.id, tool.latest_digest) == tool.latest_digest:
        return f"The flow {flow_id} calls it."
    return f"The flow {flow_id} calls it, and is blocked until it is published again."


def _basis(tool: Record) -> dict[str, Any]:
    """A tool that is deleted and saved anew repeats its revisions' numbers.

    Publishing undoes a disabling, and a page may offer to give back the AI access that it saw.
    """
    return {"digest": tool.latest_digest, "enabled": tool.enabled, "ai_access": tool.ai_access}


def _check_reviewed(tx: Transaction, tool: Record, given: Publish | Justification) -> None:
    _check_latest(tool, given.revision)
    if given.seen:
        given.check_seen(tool.id, summary_of(tx, tool.id), digest=tool.latest_digest)


def _check_latest(tool: Record, expected: int | None) -> None:
    if expected not in (None, tool.latest):
        raise Conflict(f"The latest revision of {tool.id} is now {tool.latest}. Review it, then try again.")


def _has_auto(tx: Transaction, tool: Record) -> bool:
    for_a_client = select(client_policies).filter_by(tool_id=tool.id, policy=Policy.AUTO)
    return tool.approval == Policy.AUTO or tx.first(for_a_client) is not None


def _why_auto_ends(tx: Transaction, principal: Principal, tool: Record, new: Revision) -> str | None:
    """An admin said `auto` of something other than this. Completes "because …"."""
    old = load_revision(tx, tool.published_digest) if tool.published else None
    if old and _asks_more(old, new):
        return "the risk or role rose"
    if principal.holds(PersonRole.ADMIN) or (old and acceptance.runs_the_same(old, new)):
        return None
    return "a builder changed what it runs"


def _asks_more(old: Revision, new: Revision) -> bool:
    riskier = new.assumed_risk.exceeds(old.assumed_risk)
    return riskier or (new.role is Role.ADMINISTRATOR and old.role is not Role.ADMINISTRATOR)


def _end_auto(tx: Transaction, principal: Principal, tool: Record, why: str) -> None:
    ended = tx.execute(delete(client_policies).filter_by(tool_id=tool.id, policy=Policy.AUTO))
    if tool.approval == Policy.AUTO:
        catalog.change_tool(tx, tool.id, approval=None)
    if ended or tool.approval == Policy.AUTO:
        log.record(tx, principal, "tool.approval", tool=tool.id, approval=f"auto ended: {why}")
