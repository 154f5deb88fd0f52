"""An AI client's proposal. Every answer is worked out from what the client may already know."""

import asyncio
from dataclasses import dataclass
from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import func, or_, select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog.contents import load_revision
from sealrun_server.catalog.definition import parse_definition, publish_blockers, to_definition
from sealrun_server.catalog.proposals import Definition, Status, keep_proposal
from sealrun_server.catalog.review.examine import examine
from sealrun_server.operations.base import DAY_SECONDS, Caller, Input, Name, Note, operation
from sealrun_server.runs.judge import Denial, Judge, Offer, Paused
from sealrun_server.store.tables import proposals
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict, Invalid, NotFound
from sealrun_shared.tool import Platform, Revision, Risk, Role, Shell, digest_of

OPEN_PER_CLIENT = 20
_AUDITED_CHARACTERS = 500
_NEXT_STEP = {
    Status.OPEN: "A person will review it. It cannot run until they publish it and turn AI access on. "
    "Give the user the review_url, and do not wait.",
    Status.ACCEPTED: "A person took it, or part of it, into their draft. search_tools finds it once it is usable.",
    Status.REJECTED: "A person rejected it. Tell the user, and do not send it again.",
}


class Proposal(Input):
    reason: Note = Field(description="For the reviewer: what is needed, and why the catalog falls short")
    tool: Name | None = Field(
        None, description="To change a tool: its id. Then give only the fields to change"
    )
    platform: Platform | None = None
    suffix: str | None = Field(None, description="Names a new tool, like disk.usage")
    title: str | None = None
    summary: str | None = Field(None, description="One line, without a final period")
    description: str | None = None
    when_to_use: str | None = None
    when_to_avoid: str | None = None
    source: str | None = Field(
        None,
        description="The whole script, printing one JSON object. Bash and zsh get each parameter as a variable of "
        "that name; PowerShell declares them in param()",
    )
    shell: Shell | None = Field(None, description="By default powershell on Windows, else bash")
    parameters: list[dict[str, Any]] | None = Field(
        None,
        description="All of them, each with name, type (string, integer, number, boolean, array, object), "
        "description, and optionally required, default, allowed, pattern, minimum, maximum, items, secret",
    )
    risk: Risk | None = None
    role: Role | None = None
    timeout: int | None = Field(None, description="In seconds")
    success_codes: list[int] | None = None
    reads_untrusted: bool | None = Field(None, description="It prints text that outsiders can write")
    tags: list[str] | None = None
    examples: list[dict[str, Any]] | None = Field(None, description="Each with request and arguments")


class Receipt(BaseModel):
    proposal_id: str
    tool: str
    status: Status
    repeated: bool
    review_url: str
    message: str
    warnings: list[str] = Field([])


@dataclass(frozen=True)
class _Checked:
    """`known` is the proposed tool, less all that is hidden from the client."""

    known: Revision
    base: Definition
    changes: Definition
    fingerprint: str


async def propose_tool(caller: Caller, proposal: Proposal) -> Receipt:
    try:
        checked = await _check_proposal(caller, proposal)
        warnings = []
        if "source" in checked.changes:
            [review] = await asyncio.to_thread(examine, [checked.known])
            if review.blockers:
                raise _correctable(review.blockers)
            warnings = review.concerns
        receipt = await _submit_proposal(caller, checked, proposal.reason)
    except (Invalid, NotFound, Conflict) as error:
        why = error.message[:_AUDITED_CHARACTERS]
        await caller.service.database.write(
            lambda tx: log.record(tx, caller.principal, "proposal.refused", why=why)
        )
        raise
    return receipt.model_copy(update={"warnings": warnings})


@operation(Permission.PROPOSE)
def _check_proposal(tx: Transaction, principal: Principal, proposal: Proposal) -> _Checked:
    judge = _unpaused(tx, principal)
    given = proposal.model_dump(exclude={"reason", "tool"}, exclude_none=True)
    if not proposal.reason:
        raise _correctable(["'reason' is empty. Tell the reviewer what is needed, and why."])
    base: Definition = {}
    if proposal.tool:
        offer = _changeable(judge, proposal.tool, proposal.platform)
        base = to_definition(load_revision(tx, offer.tool.published_digest))
        for name in ("platform", "suffix"):
            if given.pop(name, base[name]) != base[name]:
                raise _correctable(
                    [f"A tool's '{name}' cannot change. Leave out 'tool' to propose a new one."]
                )
        if not given:
            raise _correctable(["Give at least one field to change."])
    try:
        known = parse_definition(_disclosed(base) | given, max_timeout=tx.home.settings.max_timeout)
    except Invalid as error:
        raise _correctable([error.message]) from None
    if blockers := publish_blockers(known):
        raise _correctable(blockers)

    clean = to_definition(known)
    changes = {name: clean.get(name) for name in given}
    fingerprint = digest_of(msgspec.json.encode([principal.id, known.id, changes], order="deterministic"))
    if "parameters" in changes:
        # The client cannot know of the fixed ones, so leaving them out is no wish to remove them.
        named = {parameter.name.casefold() for parameter in known.parameters}
        kept = [p for p in base.get("parameters", ()) if p.get("fixed") and p["name"].casefold() not in named]
        changes["parameters"] = [*(changes["parameters"] or ()), *kept]
    base = base or {name: clean[name] for name in ("platform", "suffix")}
    # Before any parser is started for it.
    _earlier_or_room(tx, principal, fingerprint)
    return _Checked(known, base, changes, fingerprint)


@operation(Permission.PROPOSE, writes=True, harmless=True)
def _submit_proposal(tx: Transaction, principal: Principal, checked: _Checked, reason: str) -> Receipt:
    _unpaused(tx, principal)
    tool_id, earlier = checked.known.id, _earlier_or_room(tx, principal, checked.fingerprint)
    if earlier:
        proposal_id, status = earlier.id, Status(earlier.status)
    else:
        origin = {"person_id": principal.person_id, "client_id": principal.client_id}
        proposal_id = keep_proposal(
            tx, tool_id, checked.base, checked.changes, reason, fingerprint=checked.fingerprint, **origin
        )
        status = Status.OPEN
    action = "proposal.repeated" if earlier else "proposal.made"
    log.record(
        tx, principal, action, tool=tool_id, proposal=proposal_id, fields=list(checked.changes), reason=reason
    )
    return Receipt(
        proposal_id=proposal_id,
        tool=tool_id,
        status=status,
        repeated=earlier is not None,
        review_url=f"{tx.home.settings.url}/proposals/{proposal_id}",
        message=_NEXT_STEP[status],
    )


def _unpaused(tx: Transaction, principal: Principal) -> Judge:
    judge = Judge(tx, principal)
    if judge.is_paused:
        raise Paused
    return judge


def _changeable(judge: Judge, name: str, platform: Platform | None) -> Offer:
    try:
        variants = {platform: offer for platform, offer in judge.known_variants(name).items() if platform}
    except Denial as denial:
        # No run was asked for, so this is audited as a refused proposal instead.
        raise denial.error from None
    if not variants:
        raise _correctable(["Only a script can be changed by a proposal. Tell the user what is needed."])
    if len(variants) > 1 and platform not in variants:
        raise _correctable([f"That tool has variants. Set 'platform' to one of {', '.join(variants)}."])
    offer = variants[platform if platform in variants else min(variants)]
    if offer.tool.id.split(".")[1] != "custom":
        raise _correctable([f"{offer.tool.id} is built in. Leave out 'tool' to propose a new one."])
    return offer


def _disclosed(base: Definition) -> Definition:
    """Without the source and the fixed parameters, so that no error can repeat them or confirm a guess."""
    if not base:
        return {}
    # Positions would have gaps where the fixed ones were.
    settable = [each | {"position": None} for each in base.get("parameters", ()) if not each.get("fixed")]
    return base | {"source": "exit", "parameters": settable}


def _earlier_or_room(tx: Transaction, principal: Principal, fingerprint: str) -> Record | None:
    """The proposal that this call repeats. Without one, the client must have room for another."""
    is_open = proposals.c.status == Status.OPEN
    recent = or_(
        is_open, proposals.c.decided_at.between(tx.now - DAY_SECONDS * 1000, tx.now + DAY_SECONDS * 1000)
    )
    earlier = tx.first(
        select(*proposals.c["id", "status"]).where(proposals.c.fingerprint == fingerprint, recent)
    )
    waiting = select(func.count()).where(is_open, proposals.c.client_id == principal.client_id)
    if earlier is None and tx.scalar(waiting) >= OPEN_PER_CLIENT:
        raise Conflict(
            f"You have {OPEN_PER_CLIENT} proposals waiting, which is the limit. "
            f"Ask the user to have them reviewed at {tx.home.settings.url}/proposals."
        )
    return earlier


def _correctable(problems: list[str]) -> Invalid:
    return Invalid("\n".join(["Nothing was proposed. Correct this, then call again:", *problems]))
