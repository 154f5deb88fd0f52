"""An admin's acceptance of what a builder published."""

from collections.abc import Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import acceptance
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import load_revision, outline
from sealrun_server.catalog.diff import unified_diff
from sealrun_server.operations.base import Caller, Input, Name, RevisionNumber, moment, operation
from sealrun_server.operations.catalog.publishing import risk_reason
from sealrun_server.operations.catalog.reviewing import reviews_of
from sealrun_server.operations.catalog.tools import ToolSummary, summary_of
from sealrun_server.operations.changes import Change
from sealrun_server.runs.policy import Policy, Situation, decide
from sealrun_server.store.database import Database
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import people, publications, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict
from sealrun_shared.tool import Revision, Risk, Role, ids_named

_PER_PAGE = 20
_PUBLISHED = select(tools).where(tools.c.published.is_not(None), ~tools.c.archived).order_by(tools.c.id)
_PUBLICATIONS = select(publications, people.c.name).join(people).order_by(publications.c.stamp.desc())


class Acceptance(Change):
    revision: RevisionNumber = Field(description="The published revision, which you have read")


class AwaitingQuery(Input):
    tool: Name | None = None
    page: int = Field(1, ge=1)


class Awaiting(BaseModel):
    id: str
    title: str
    revision: int
    digest: str = Field(description="For `seen`: a tool that is deleted and saved anew repeats its numbers")
    risk: Risk | None
    role: Role | None
    publisher: str | None
    published_at: datetime | None
    notes: str | None
    accepted: int | None = Field(description="The last revision that an admin accepted")
    changes: str = Field(description="A diff from that revision, or without one the whole tool")
    approval: Policy = Field(description="The policy that will be in effect once it is accepted")
    risk_reason: str | None
    findings: list[str] = Field([], description="The review's concerns, and what it could not check")


class AwaitingPage(BaseModel):
    tools: list[Awaiting]
    total: int
    page: int
    pages: int


async def list_awaiting(caller: Caller, query: AwaitingQuery) -> AwaitingPage:
    found, revisions = await _list_awaiting(caller, query)
    for tool, review in zip(found.tools, await reviews_of(caller.service.database, revisions), strict=True):
        tool.findings = [*review.blockers, *review.concerns, *review.unchecked]
        if review.needs_trust:
            tool.findings.append(f"Read it closely, because {review.needs_trust}.")
    return found


@operation(Permission.ADMINISTER, writes=True)
def accept_tool(tx: Transaction, principal: Principal, tool_id: str, read: Acceptance) -> ToolSummary:
    tool = catalog.find_tool(tx, tool_id)
    if tool.published != read.revision:
        state = f"revision {tool.published} is" if tool.published else "none is yet"
        raise Conflict(
            f"Revision {read.revision} of {tool.id} is not the published one: {state}. "
            "Nothing was accepted. Read the published revision, and accept that."
        )
    digest = catalog.find_revision(tx, tool, read.revision).digest
    read.check_seen(tool.id, summary_of(tx, tool.id), digest=digest)
    catalog.change_tool(tx, tool.id, accepted=read.revision, clearance=acceptance.clearance(tx, digest))
    log.record(tx, principal, "tool.accepted", tool=tool.id, revision=read.revision, digest=digest)
    return summary_of(tx, tool.id)


async def clear_harmless(database: Database) -> None:
    """Review again the tools that only their review keeps waiting.

    This server may have gained a parser since, or have been upgraded from a release without acceptance.
    """

    def candidates(tx: Transaction) -> dict[str, Revision]:
        return {
            tool.published_digest: load_revision(tx, tool.published_digest)
            for tool in _awaiting(tx)
            if acceptance.awaits_only_review(tx, tool)
            or not acceptance.why_needed_as_declared(outline(tx, tool.published_digest))
        }

    def clear(tx: Transaction) -> None:
        for tool in _awaiting(tx):
            if (digest := tool.published_digest) in clean and (
                acceptance.awaits_only_review(tx, tool)
                or not acceptance.why_needed(found[digest], clean[digest])
            ):
                catalog.change_tool(tx, tool.id, clearance=acceptance.clearance(tx, digest))
                log.record(tx, None, "tool.cleared", tool=tool.id, revision=tool.published, digest=digest)

    found = await database.read(candidates)
    reviews = zip(found, await reviews_of(database, list(found.values())), strict=True)
    if clean := {digest: review for digest, review in reviews if not review.concerns}:
        await database.write(clear)


@operation(Permission.BUILD)
def _list_awaiting(
    tx: Transaction, _: Principal, query: AwaitingQuery
) -> tuple[AwaitingPage, Sequence[Revision]]:
    waiting = _awaiting(tx)
    if query.tool:
        wanted = [each for each in ids_named(name_key(query.tool)) if catalog.tool_or_none(tx, each)]
        wanted = wanted or [catalog.find_tool(tx, query.tool).id]
        waiting = [tool for tool in waiting if tool.id in wanted]
    pages = max(1, -(-len(waiting) // _PER_PAGE))
    page = min(query.page, pages)
    shown = waiting[(page - 1) * _PER_PAGE : page * _PER_PAGE]
    revisions = [catalog.revision_content(tx, tool, tool.published) for tool in shown]
    described = [_describe(tx, tool, revision) for tool, revision in zip(shown, revisions, strict=True)]
    return AwaitingPage(tools=described, total=len(waiting), page=page, pages=pages), revisions


def _awaiting(tx: Transaction) -> list[Record]:
    return [tool for tool in tx.all(_PUBLISHED) if acceptance.awaits_acceptance(tx, tool)]


def _describe(tx: Transaction, tool: Record, revision: Revision) -> Awaiting:
    publication = tx.first(_PUBLICATIONS.where(publications.c.tool_id == tool.id).limit(1))
    # Only tampering or an upgrade makes them equal here, and an empty diff would then hide everything.
    accepted = tool.accepted if tool.accepted != tool.published else None
    policy = Policy(tool.approval) if tool.approval else None
    return Awaiting(
        id=tool.id,
        title=revision.guidance.title,
        revision=tool.published,
        digest=tool.published_digest,
        risk=revision.risk,
        role=revision.role,
        publisher=publication.name if publication else None,
        published_at=moment(publication.created_at) if publication else None,
        notes=publication.notes if publication else None,
        accepted=accepted,
        changes=unified_diff(catalog.revision_content(tx, tool, accepted) if accepted else None, revision),
        approval=decide(Situation(revision.assumed_risk, tool_policy=policy)).policy,
        risk_reason=risk_reason(tx, tool.published_digest),
    )
