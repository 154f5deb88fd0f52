"""Reviewing what an AI proposed. A decision changes the reviewer's draft, and nothing else."""

import asyncio
from datetime import datetime
from enum import StrEnum
from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, or_, select, update

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import drafts
from sealrun_server.catalog.definition import to_definition
from sealrun_server.catalog.proposal_warnings import examine_behaviour
from sealrun_server.catalog.proposals import BEHAVIOUR, Definition, Part, Status, applied, base_of, parts_of
from sealrun_server.catalog.review.report import Touch
from sealrun_server.catalog.tools import revision_content, tool_or_none
from sealrun_server.operations.base import BAD_CURSOR, Caller, Input, Name, moment, operation
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import clients, people, proposals
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict, Invalid, NotFound
from sealrun_shared.text import quoted
from sealrun_shared.tool import digest_of, ids_named

_PER_PAGE = 50
_REVIEWERS = people.alias("reviewers")
_SUMMARIES = select(
    *proposals.c["id", "tool_id", "note", "status", "created_at", "accepted"],
    people.c.name.label("person"),
    clients.c.name.label("client"),
    _REVIEWERS.c.name.label("reviewer"),
).select_from(
    proposals.join(people, people.c.id == proposals.c.person_id)
    .outerjoin(clients, clients.c.id == proposals.c.client_id)
    .outerjoin(_REVIEWERS, _REVIEWERS.c.id == proposals.c.reviewer_id)
)


class Stale(Conflict):
    code = "stale_proposal"


class Choice(StrEnum):
    ACCEPT = "accept"
    REJECT = "reject"
    KEEP_MINE = "keep_mine"
    TAKE_PROPOSED = "take_proposed"


class ProposalQuery(Input):
    tool: Name | None = None
    cursor: Name | None = Field(None, description="next_cursor of the previous page")


class Acceptance(Input):
    choices: dict[Name, Choice] = Field(
        max_length=50,
        description="By part. One left out is rejected; a stale one needs keep_mine or take_proposed",
    )
    seen: Name | None = Field(None, description="From the review that you read. Needed if a part is stale")


class ProposalSummary(BaseModel):
    id: str
    tool: str
    note: str
    status: Status
    person: str
    client: str | None = Field(description="Null for the person's own assistant")
    created_at: datetime
    reviewer: str | None
    accepted: list[str]


class Proposals(BaseModel):
    proposals: list[ProposalSummary]
    next_cursor: str | None


class FieldChange(BaseModel):
    name: str
    base: Any
    current: Any
    proposed: Any


class ProposedPart(BaseModel):
    name: str
    stale: bool
    fields: list[FieldChange]


class ProposalReview(ProposalSummary):
    parts: list[ProposedPart]
    seen: str
    warnings: list[str]
    touches: list[Touch] = Field([])


@operation(Permission.BUILD)
def list_proposals(tx: Transaction, principal: Principal, query: ProposalQuery) -> Proposals:
    """The open ones, newest first."""
    found = _SUMMARIES.where(proposals.c.status == Status.OPEN, _shown_to(principal))
    if query.tool:
        found = found.where(proposals.c.tool_id.in_(ids_named(name_key(query.tool))))
    if query.cursor:
        if not tx.first(_SUMMARIES.where(proposals.c.id == name_key(query.cursor), _shown_to(principal))):
            raise Invalid(BAD_CURSOR)
        found = found.where(proposals.c.id < name_key(query.cursor))
    rows = tx.all(found.order_by(proposals.c.id.desc()).limit(_PER_PAGE + 1))
    page = [_summary(row) for row in rows[:_PER_PAGE]]
    return Proposals(proposals=page, next_cursor=page[-1].id if len(rows) > len(page) else None)


async def review_proposal(caller: Caller, proposal_id: str) -> ProposalReview:
    review, parts = await _review_proposal(caller, proposal_id)
    for part in parts:
        if part.name == BEHAVIOUR:
            max_timeout = caller.service.home.settings.max_timeout
            warnings, review.touches = await asyncio.to_thread(examine_behaviour, part, max_timeout)
            review.warnings += warnings
    return review


@operation(Permission.BUILD, writes=True, harmless=True)
def accept_proposal(
    tx: Transaction, principal: Principal, proposal_id: str, acceptance: Acceptance
) -> ProposalSummary:
    proposal = _find_open(tx, principal, proposal_id)
    current, revision = _working_copy(tx, principal, proposal)
    taken = _chosen(parts_of(proposal, current), acceptance)
    if taken:
        drafts.keep_draft(tx, principal.person_id, proposal.tool_id, revision, applied(current, taken))
    return _decide(tx, principal, proposal, taken)


@operation(Permission.BUILD, writes=True, harmless=True)
def reject_proposal(tx: Transaction, principal: Principal, proposal_id: str) -> ProposalSummary:
    return _decide(tx, principal, _find_open(tx, principal, proposal_id), [])


@operation(Permission.BUILD)
def _review_proposal(
    tx: Transaction, principal: Principal, proposal_id: str
) -> tuple[ProposalReview, list[Part]]:
    proposal = _find(tx, principal, proposal_id)
    base, is_open = base_of(proposal), proposal.status == Status.OPEN
    parts = parts_of(proposal, _working_copy(tx, principal, proposal)[0] if is_open else base)
    warnings = []
    # The client could not be told, as that would reveal a tool that is closed to it.
    if is_open and proposal.client and "source" not in base and tool_or_none(tx, proposal.tool_id):
        warnings.append(
            f"It was proposed as a new tool, but {proposal.tool_id} exists. This would change it."
        )
    described = [
        ProposedPart(
            name=part.name,
            stale=part.stale,
            fields=[
                FieldChange(name=name, base=part.base[name], current=part.current[name], proposed=value)
                for name, value in part.proposed.items()
            ],
        )
        for part in parts
    ]
    review = ProposalReview(**dict(_summary(proposal)), parts=described, seen=_seen(parts), warnings=warnings)
    return review, parts


def _chosen(parts: list[Part], acceptance: Acceptance) -> list[Part]:
    choices, names = acceptance.choices, [part.name for part in parts]
    if acceptance.seen not in (None, _seen(parts)):
        raise Stale("Your draft has changed since you read this proposal. Nothing was accepted. Reload it.")
    if unknown := [name for name in choices if name not in names]:
        raise Invalid(f"The proposal has no part {quoted(unknown[0])}. It has: {', '.join(names) or 'none'}.")
    resolutions = (Choice.KEEP_MINE, Choice.TAKE_PROPOSED) if acceptance.seen else ()
    if unresolved := [
        part.name for part in parts if part.stale and choices.get(part.name) not in resolutions
    ]:
        raise Stale(
            f"Edited since this was proposed: {', '.join(unresolved)}. Nothing was accepted. "
            "Reload the proposal, then choose for each whether to keep yours or take the proposal's."
        )
    return [part for part in parts if choices.get(part.name) in (Choice.ACCEPT, Choice.TAKE_PROPOSED)]


def _seen(parts: list[Part]) -> str:
    """Binds a choice to the values that it would overwrite."""
    return digest_of(msgspec.json.encode([part.current for part in parts], order="deterministic"))


def _working_copy(tx: Transaction, principal: Principal, proposal: Record) -> tuple[Definition, int]:
    """What the reviewer's editor would open, and the revision that it started from."""
    if draft := drafts.draft_or_none(tx, principal.person_id, proposal.tool_id):
        return drafts.definition_of(draft), draft.base
    if tool := tool_or_none(tx, proposal.tool_id):
        return to_definition(revision_content(tx, tool)), tool.latest
    return base_of(proposal), 0


def _decide(tx: Transaction, principal: Principal, proposal: Record, taken: list[Part]) -> ProposalSummary:
    status, names = Status.ACCEPTED if taken else Status.REJECTED, [part.name for part in taken]
    decision = {"status": status, "accepted": names, "reviewer_id": principal.person_id, "decided_at": tx.now}
    tx.execute(update(proposals).where(proposals.c.id == proposal.id).values(decision))
    log.record(
        tx,
        principal,
        f"proposal.{status}",
        tool=proposal.tool_id,
        proposal=proposal.id,
        proposed_by=proposal.client or "assistant",
        parts=names or None,
    )
    return _summary(_find(tx, principal, proposal.id))


def _shown_to(principal: Principal) -> ColumnElement[bool]:
    """An assistant's proposal holds its person's draft, which is theirs alone."""
    return or_(proposals.c.client_id.is_not(None), proposals.c.person_id == principal.person_id)


def _find(tx: Transaction, principal: Principal, proposal_id: str) -> Record:
    whole = _SUMMARIES.add_columns(proposals.c.base, proposals.c.proposed)
    proposal = tx.first(whole.where(proposals.c.id == name_key(proposal_id), _shown_to(principal)))
    if proposal is None:
        raise NotFound(f"There is no proposal {quoted(proposal_id)} for you. See the list of open ones.")
    return proposal


def _find_open(tx: Transaction, principal: Principal, proposal_id: str) -> Record:
    proposal = _find(tx, principal, proposal_id)
    if proposal.status != Status.OPEN:
        raise Conflict(
            f"{proposal.reviewer} has already {proposal.status} this proposal. Nothing was changed."
        )
    return proposal


def _summary(row: Record) -> ProposalSummary:
    return ProposalSummary(
        id=row.id,
        tool=row.tool_id,
        note=row.note,
        status=row.status,
        person=row.person,
        client=row.client,
        created_at=moment(row.created_at),
        reviewer=row.reviewer,
        accepted=row.accepted or [],
    )
