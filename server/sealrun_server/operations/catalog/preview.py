"""What an editor shows: the work in hand, and what would come of it."""

import asyncio
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import acceptance, drafts
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.definition import kind_of, parse_definition, to_definition
from sealrun_server.catalog.diff import unified_diff
from sealrun_server.catalog.flows.pinning import closed_to_ai, pinned, why_blocked
from sealrun_server.catalog.hint import render_hint, stand_ins
from sealrun_server.catalog.review.examine import examine
from sealrun_server.catalog.review.report import Review
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.operations.base import Caller, moment, operation
from sealrun_server.operations.catalog.flow_editing import FlowOutline, flow_outline
from sealrun_server.operations.catalog.publishing import content_blockers, may_change, risk_reason
from sealrun_server.operations.catalog.tools import (
    ToolSummary,
    flow_advice,
    may_offer,
    may_open_to_ai,
    seen_summary,
)
from sealrun_server.operations.devices import in_view
from sealrun_server.operations.discovery import ToolDescription, describe_revision
from sealrun_server.runs import trials
from sealrun_server.runs.confirmers import describe_confirmer
from sealrun_server.runs.policy import Policy, Situation, decide
from sealrun_server.runs.sight import Sight
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import devices, groups
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Revision, digest_of, encode_revision
from sealrun_shared.trust import KeyRole

_DEVICES_SUGGESTED = 200
_BLANK = {"platform": "linux", "shell": "bash", "role": "user", "timeout": 30, "source": ""}


@dataclass(frozen=True)
class Work:
    """The caller's draft, or else the latest revision."""

    key: str
    definition: dict[str, Any]
    base: int
    latest: int
    drafted_at: datetime | None
    builtin: bool
    editable: bool

    @property
    def kind(self) -> str:
        """A draft's unknown kind is among its problems, and meanwhile it is shown as a script."""
        try:
            return kind_of(self.definition)
        except Invalid:
            return "script"


@dataclass(frozen=True)
class Governance:
    tool: ToolSummary
    # The next two are None where the risk's default holds.
    policy: Policy | None
    confirmer: str | None
    confirmed_by: str
    # By id.
    groups: dict[str, str]
    may_open_to_ai: bool
    may_open_latest_to_ai: bool
    keys_are_offline: bool
    # For a flow: why its publication cannot run, and why only people may run that or the latest revision.
    blocked: str | None
    closed_to_ai: str | None
    latest_closed_to_ai: str | None
    # Whether the tools that its latest revision calls have changed since that was saved.
    pins_are_stale: bool


@dataclass
class Preview:
    work: Work
    # What others have saved since this draft began.
    missed: str = ""
    # The fields that they and the draft both changed, each in its own way.
    clashes: list[str] = field(default_factory=list)
    # Faults that keep it from being saved. With any, the rest is empty.
    problems: list[str] = field(default_factory=list)
    revision: Revision | None = None
    described: ToolDescription | None = None
    unsaved: bool = True
    tested: bool = False
    risk_reason: str | None = None
    hint: str | None = None
    flow: FlowOutline | None = None
    advice: list[str] = field(default_factory=list)
    # The rest is for builders.
    review: Review | None = None
    blockers: list[str] = field(default_factory=list)
    may_change: bool = True
    test_devices: list[str] = field(default_factory=list)


@operation(Permission.VIEW)
def open_work(tx: Transaction, principal: Principal, key: str) -> Work:
    return _work(tx, principal, name_key(key))


@operation(Permission.VIEW)
def governance(tx: Transaction, principal: Principal, tool_id: str) -> Governance:
    sight = Sight(tx, principal)
    tool = sight.find(tool_id)
    summary, governs = seen_summary(tx, sight, tool.id), principal.may(Permission.ADMINISTER)
    listed = select(groups.c.id, groups.c.name).order_by(groups.c.name_key)
    names = {group.id: group.name for group in tx.all(listed)} if governs else {}
    published = outline(tx, tool.published_digest) if tool.published else None
    saved = outline(tx, tool.latest_digest if sight.sees_all else tool.published_digest)
    latest = pinned(tx, saved)
    return Governance(
        tool=summary,
        policy=_own_policy(tool),
        confirmer=names.get(tool.confirmer, tool.confirmer),
        confirmed_by=describe_confirmer(tx, tool, summary.risk),
        groups=names,
        may_open_to_ai=bool(tool.published) and may_open_to_ai(tx, principal, tool),
        may_open_latest_to_ai=may_offer(principal, latest),
        keys_are_offline=tx.home.held_key(KeyRole.PUBLISHER, current_trust(tx)) is None,
        blocked=why_blocked(tx, published) if published else None,
        closed_to_ai=closed_to_ai(published) if published else None,
        latest_closed_to_ai=closed_to_ai(latest),
        pins_are_stale=latest != saved,
    )


async def preview_work(caller: Caller, key: str, output: Any = None) -> Preview:
    """The hint is filled from `output`, or without one with the names of its fields."""
    preview = await _preview(caller, name_key(key))
    if (revision := preview.revision) is None:
        return preview
    hint = revision.guidance.output_hint
    preview.hint = render_hint(hint, stand_ins(hint) if output is None else output)
    if caller.principal.may(Permission.BUILD):
        [review] = await asyncio.to_thread(examine, [revision])
        preview.review, preview.may_change = review, may_change(revision, review)
        preview.blockers = await caller.service.database.read(
            lambda tx: content_blockers(tx, revision, review, preview.risk_reason)
        )
    return preview


@operation(Permission.VIEW)
def _preview(tx: Transaction, principal: Principal, key: str) -> Preview:
    work, tool = _work(tx, principal, key), catalog.tool_or_none(tx, key)
    preview = Preview(work)
    if work.kind == "flow":
        preview.flow = flow_outline(tx, principal, work.definition)
    sight = Sight(tx, principal)
    latest = sight.content(tool) if tool else None
    if tool and latest and work.base != work.latest:
        started = catalog.revision_content(tx, tool, work.base) if 0 < work.base < work.latest else None
        preview.missed = unified_diff(started, latest)
        mine, theirs, start = (
            work.definition,
            to_definition(latest),
            to_definition(started) if started else {},
        )
        preview.clashes = [
            name
            for name in start | theirs
            if start.get(name) != theirs.get(name) != mine.get(name) != start.get(name)
        ]
    try:
        revision = (
            latest
            if latest and not work.drafted_at
            else parse_definition(work.definition, max_timeout=tx.home.settings.max_timeout)
        )
    except Invalid as error:
        preview.problems = error.message.split("\n")
        return preview
    revision = pinned(tx, revision)
    # Without its fixed values, the published revision would pass for another.
    digest = tool.published_digest if tool and not sight.sees_all else digest_of(encode_revision(revision))
    if tool and tool.published_digest == digest:
        waits = acceptance.awaits_acceptance(tx, tool)
    else:
        waits = not principal.may(Permission.ADMINISTER) and bool(acceptance.why_needed_as_declared(revision))
    unaccepted = "this revision" if waits else None
    decision = decide(Situation(revision.assumed_risk, unaccepted=unaccepted, tool_policy=_own_policy(tool)))
    preview.revision, preview.unsaved = revision, revision != (latest and pinned(tx, latest))
    preview.advice = flow_advice(tx, revision)
    preview.described = describe_revision(revision, work.latest, decision, list(revision.platforms))
    preview.tested = digest in trials.passed_digests(tx, revision.id)
    preview.risk_reason = risk_reason(tx, digest) if sight.sees_all else None
    if principal.may(Permission.BUILD) and revision.platform:
        preview.test_devices = [device.name for device in trials.test_devices(tx, revision)]
    elif principal.may(Permission.BUILD) and revision.platforms:
        fitting = select(devices.c.name).where(
            in_view(tx, principal), devices.c.link.is_not(None), devices.c.platform.in_(revision.platforms)
        )
        found = tx.all(fitting.order_by(devices.c.name_key).limit(_DEVICES_SUGGESTED))
        preview.test_devices = [device.name for device in found]
    return preview


def _work(tx: Transaction, principal: Principal, key: str) -> Work:
    tool, builtin = catalog.tool_or_none(tx, key), drafts.is_builtin(key)
    editable = principal.may(Permission.BUILD) and not builtin and not (tool and tool.archived)
    draft = drafts.draft_or_none(tx, principal.person_id, key) if editable else None
    latest = tool.latest if tool else 0
    if draft:
        base = drafts.base_of(draft, tool)
        return Work(
            key, drafts.definition_of(draft), base, latest, moment(draft.updated_at), builtin, editable
        )
    if key == drafts.NEW:
        return Work(key, dict(_BLANK), 0, 0, None, builtin, editable)
    sight = Sight(tx, principal)
    tool = sight.find(key)
    latest = sight.latest(tool)
    return Work(key, to_definition(sight.content(tool)), latest, latest, None, builtin, editable)


def _own_policy(tool: Record | None) -> Policy | None:
    return Policy(tool.approval) if tool and tool.approval else None
