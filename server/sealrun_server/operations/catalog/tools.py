"""Reading the catalog."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import Select, select

from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.acceptance import awaits_acceptance
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.definition import publish_blockers, to_definition
from sealrun_server.catalog.flows.pinning import closed_to_ai, why_blocked, why_it_asks
from sealrun_server.catalog.flows.shapes import field_warnings
from sealrun_server.operations.base import WHOLE, Span, moment, operation
from sealrun_server.runs.confirmers import describe_confirmer
from sealrun_server.runs.policy import Policy, Situation, decide
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.usage import TOTAL, usage_of
from sealrun_server.store.tables import (
    USAGE_COUNTERS,
    people,
    tools,
    usage,
)
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import Flow, Platform, Revision, Risk, Role

_LISTED_COLUMNS = (
    "id",
    "latest",
    "published",
    "enabled",
    "archived",
    "ai_access",
    "pinned",
    "approval",
    "disabled_by_admin",
    "created_at",
)
_SUMMARIES: Select[*tuple[Any, ...]] = (
    select(
        *tools.c[(*_LISTED_COLUMNS, "latest_digest", "published_digest", "clearance")],
        people.c.name.label("owner"),
        *usage.c[USAGE_COUNTERS],
    )
    .join_from(tools, people)
    .outerjoin(usage, (usage.c.tool_id == tools.c.id) & (usage.c.day == TOTAL))
    .order_by(tools.c.id)
)
_POLICY_IN_EFFECT = {
    (risk, policy, waits): decide(
        Situation(risk or Risk.HIGH, unaccepted="it" if waits else None, tool_policy=policy)
    ).policy
    for risk in (*Risk, None)
    for policy in (*Policy, None)
    for waits in (True, False)
}


class ToolSummary(BaseModel):
    id: str
    created_at: datetime = Field(description="For `seen`: tells it from a deleted tool of the same id")
    title: str
    summary: str
    kind: str
    platform: Platform | None = Field(description="Of a script")
    risk: Risk | None = Field(description="Of the published revision, or else the latest")
    latest: int = Field(description="The newest revision that you may see")
    published: int | None
    awaits_acceptance: bool = Field(
        description="Every run asks until an admin accepts the published revision"
    )
    enabled: bool
    disabled_by_admin: bool = Field(description="Only an admin can enable it again")
    archived: bool
    ai_access: bool
    approval: Policy = Field(description="The policy in effect, before any client's own setting")
    approval_once_accepted: Policy
    blocked: str | None = Field(description="Why a published flow cannot run")
    pinned: bool
    owner: str
    calls: int = Field(description="Builders and admins get everyone's usage, and other people their own")
    success_rate: float | None = Field(description="Of the executions that ran to an end, from 0 to 1")
    mean_duration_ms: int | None
    approvals: int
    rejections: int


class ToolDetail(ToolSummary):
    revision: int
    definition: dict[str, Any] = Field(description="That revision's tool.yaml, with the script in `source`")
    blockers: list[str] = Field(description="Missing fields only; the review has the rest")
    confirmed_by: str
    pins: dict[str, Any] | None = Field(description="What a flow's steps came to")
    advice: list[str] = Field(description="For a flow: why it asks, is closed to AI, or is blocked")
    next_stamp: int = Field(description="The stamp for a publication that is signed elsewhere")
    publication: str | None = Field(description="The last one, as the JSON of a DSSE envelope")


@operation(Permission.VIEW)
def list_tools(tx: Transaction, principal: Principal, span: Span, *, archived: bool) -> list[ToolSummary]:
    return summaries(tx, Sight(tx, principal), span, archived=archived)


@operation(Permission.VIEW)
def show_tool(tx: Transaction, principal: Principal, tool_id: str, number: int | None) -> ToolDetail:
    sight = Sight(tx, principal)
    tool = sight.find(tool_id)
    revision, summary = sight.content(tool, number), seen_summary(tx, sight, tool.id)
    return ToolDetail(
        **dict(summary),
        revision=number or summary.latest,
        definition=to_definition(revision),
        blockers=publish_blockers(revision),
        confirmed_by=describe_confirmer(tx, tool, summary.risk),
        pins=msgspec.to_builtins(revision.body.pins) if isinstance(revision.body, Flow) else None,
        advice=flow_advice(tx, catalog.revision_content(tx, tool, number or summary.latest)),
        next_stamp=catalog.next_stamp(tx, tool),
        publication=tool.publication.decode(errors="replace")
        if sight.sees_all and tool.publication
        else None,
    )


def flow_advice(tx: Transaction, revision: Revision) -> list[str]:
    closed = closed_to_ai(revision)
    lines = (
        why_blocked(tx, revision),
        why_it_asks(revision),
        closed and f"Only people may run it, because {closed}.",
        *field_warnings(tx, revision),
    )
    return [line for line in lines if line]


def may_open_to_ai(tx: Transaction, principal: Principal, tool: Record) -> bool:
    return may_offer(principal, outline(tx, tool.published_digest))


def may_offer(principal: Principal, revision: Revision) -> bool:
    return principal.holds(PersonRole.ADMIN) or (
        revision.risk is Risk.READ_ONLY and revision.platform is not None and revision.role is Role.USER
    )


def summaries(tx: Transaction, sight: Sight, span: Span = WHOLE, *, archived: bool) -> list[ToolSummary]:
    rows = tx.all(_SUMMARIES if archived else _SUMMARIES.where(~tools.c.archived))
    return _as_seen(tx, sight, span.of([row for row in rows if sight.includes(row.id)]))


def seen_summary(tx: Transaction, sight: Sight, tool_id: str) -> ToolSummary:
    return _as_seen(tx, sight, tx.all(_SUMMARIES.where(tools.c.id == tool_id)))[0]


def _as_seen(tx: Transaction, sight: Sight, rows: Sequence[Record]) -> list[ToolSummary]:
    if sight.sees_all:
        return [_summary(tx, row) for row in rows]
    used = usage_of(tx, sight.person_id)
    found = [_summary(tx, row, used[row.id]) for row in rows]
    for summary in found:
        summary.latest = summary.published or summary.latest
    return found


def summary_of(tx: Transaction, tool_id: str) -> ToolSummary:
    return _summary(tx, tx.all(_SUMMARIES.where(tools.c.id == tool_id))[0])


def _summary(tx: Transaction, row: Record, own_counts: Sequence[int] = ()) -> ToolSummary:
    *listed, latest_digest, published_digest, _clearance, owner = row[: -len(USAGE_COUNTERS)]
    calls, finished, succeeded, duration_ms, approved, rejected = own_counts or row[-len(USAGE_COUNTERS) :]
    fields = dict(zip(_LISTED_COLUMNS, listed, strict=True))
    revision = outline(tx, published_digest or latest_digest)
    waits = fields["awaits_acceptance"] = awaits_acceptance(tx, row)
    fields["created_at"] = moment(fields["created_at"])
    fields["approval_once_accepted"] = _POLICY_IN_EFFECT[revision.risk, fields["approval"], False]
    fields["approval"] = _POLICY_IN_EFFECT[revision.risk, fields["approval"], waits]
    return ToolSummary(
        **fields,
        title=revision.guidance.title,
        summary=revision.guidance.summary,
        kind=revision.kind,
        platform=revision.platform,
        risk=revision.risk,
        blocked=why_blocked(tx, revision) if published_digest else None,
        owner=owner,
        calls=calls or 0,
        success_rate=round(succeeded / finished, 3) if finished else None,
        mean_duration_ms=duration_ms // finished if finished else None,
        approvals=approved or 0,
        rejections=rejected or 0,
    )
