"""What a caller may run, and where: the catalog and the devices as an AI client sees them."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog.listings import builtin_suffix, output_schema
from sealrun_server.catalog.published import ranked_names
from sealrun_server.catalog.schema import input_schema, mcp_name
from sealrun_server.devices import register
from sealrun_server.operations.base import BAD_CURSOR, Input, Name, operation
from sealrun_server.operations.devices import describe_devices
from sealrun_server.runs.judge import Judge, Offer, Paused
from sealrun_server.runs.policy import Decision, Policy
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import devices
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Flow, Platform, Revision, Risk, Role

_DEVICES_PER_PAGE = 50
_TOOLS_FOUND = 10


class DeviceQuery(Input):
    query: Name | None = Field(None, description="Part of a name, owner, signed-in user, serial or tag")
    cursor: Name | None = Field(None, description="The last next_cursor")


class UsableDevice(BaseModel):
    name: str
    platform: Platform
    online: bool
    owner: str | None
    signed_in_user: str
    serial: str
    tags: list[str]


class UsableDevices(BaseModel):
    devices: list[UsableDevice]
    next_cursor: str | None


class ToolQuery(Input):
    query: str = Field(max_length=1000, description="The problem or task, in plain words")
    device: Name | None = None
    offset: int | None = Field(None, ge=0, description="The last next_offset")


class FoundTool(BaseModel):
    id: str
    summary: str
    risk: Risk
    approval: Policy


class FoundTools(BaseModel):
    tools: list[FoundTool]
    message: str | None = Field(None, description="Why there are none")
    next_offset: int | None = Field(None, description="Where further, weaker matches begin")


class ToolName(Input):
    tool: Name
    device: Name | None = None


class ToolDescription(FoundTool):
    approval_rule: str
    approval_because: str
    mcp_name: str = Field(exclude=True)
    title: str
    revision: int
    platforms: list[Platform] = Field(description="Empty for a tool that needs no device")
    description: str
    when_to_use: str
    when_to_avoid: str
    input_schema: dict[str, Any]
    output_schema: dict[str, Any] | None = Field(description="Of a built-in's output, for filters and flows")
    examples: list[dict[str, Any]]
    role: Role | None
    timeout: int | None


@operation(Permission.USE_TOOLS)
def usable_devices(tx: Transaction, principal: Principal, search: DeviceQuery) -> UsableDevices:
    judge = Judge(tx, principal)
    if judge.is_paused:
        raise Paused
    found = select(devices).where(judge.usable_devices).order_by(devices.c.name_key)
    if search.query:
        found = found.where(register.matching(search.query))
    if search.cursor:
        named = select(devices.c.id).where(
            judge.usable_devices, devices.c.name_key == name_key(search.cursor)
        )
        if not tx.first(named):
            raise Invalid(BAD_CURSOR)
        found = found.where(devices.c.name_key > name_key(search.cursor))
    rows = tx.all(found.limit(_DEVICES_PER_PAGE + 1))
    page = describe_devices(tx, rows[:_DEVICES_PER_PAGE])
    return UsableDevices(
        devices=[UsableDevice(**{**device.facts, **dict(device)}) for device in page],
        next_cursor=page[-1].name if len(rows) > len(page) else None,
    )


@operation(Permission.USE_TOOLS)
def search_tools(tx: Transaction, principal: Principal, search: ToolQuery) -> FoundTools:
    judge = Judge(tx, principal)
    if judge.is_paused:
        raise Paused
    device = judge.device(search.device) if search.device else None
    platform, forecast = device.platform if device else None, _Forecast(judge, device)
    found: list[FoundTool] = []
    for_other_platforms, start = False, search.offset or 0
    end = start + _TOOLS_FOUND
    for variants in judge.offers_by_name(ranked_names(tx, search.query)):
        fitting = [each for each in variants if _fits(each, [platform] if platform else judge.platforms)]
        fitting = fitting if fitting or platform else variants
        if fitting:
            found.append(_as_one([forecast.of(each) for each in fitting]))
        else:
            for_other_platforms = True
        if len(found) > end:
            break
    if found:
        past_end = None if found[start:] else f"Only {len(found)} tools match. Leave out the offset."
        return FoundTools(tools=found[start:end], message=past_end, next_offset=end if found[end:] else None)
    if for_other_platforms:
        why = f"Some tools match, but none of them runs on {platform}."
    elif judge.offers(1):
        why = "None of the tools that you may use matches. Try other words."
    else:
        why = "You may use no tool at all yet. An admin can turn on tools' AI access, or widen your scope."
    return FoundTools(tools=[], message=why, next_offset=None)


@operation(Permission.USE_TOOLS)
def describe_tool(tx: Transaction, principal: Principal, name: ToolName) -> ToolDescription:
    judge = Judge(tx, principal)
    known = judge.known_variants(name.tool)
    device = judge.device(name.device) if name.device else None
    platform, forecast = device.platform if device else None, _Forecast(judge, device)
    variants = {key: forecast.of(offer) for key, offer in known.items()}
    platforms = sorted({each for offer in variants.values() for each in offer.revision.platforms})
    strictest = min(variants.values(), key=lambda each: (each.decision.policy is Policy.AUTO, each.tool.id))
    return _describe(variants.get(platform) or strictest, platforms)


@operation(Permission.USE_TOOLS)
def leading_tools(tx: Transaction, principal: Principal, count: int) -> list[ToolDescription]:
    """The first usable tools: pinned ones, then those that fit the caller's devices."""
    return [_describe(offer, list(offer.revision.platforms)) for offer in Judge(tx, principal).offers(count)]


class _Forecast:
    """What policy would say to a call now, on the named device or else on any. Its arguments are not known."""

    def __init__(self, judge: Judge, device: Record | None) -> None:
        self._judge, self._device = judge, device

    def of(self, offer: Offer) -> Offer:
        revision = offer.revision
        contained = self._judge.containment(revision.risk, self._device_ids if revision.platforms else [])
        device = self._device if self._device and self._device.platform in revision.platforms else None
        return replace(offer, decision=self._judge.decide(offer.tool, device, contained=contained))

    @cached_property
    def _device_ids(self) -> list[str]:
        if self._device:
            return [self._device.id]
        some = self._judge.tx.all(select(devices.c.id).where(self._judge.usable_devices).limit(2))
        return [some[0].id] if len(some) == 1 else ["one that it has not changed yet"]


def _fits(offer: Offer, platforms: list[Platform]) -> bool:
    return not offer.revision.platforms or any(each in platforms for each in offer.revision.platforms)


def _as_one(variants: list[Offer]) -> FoundTool:
    """Several platforms' variants go by the id that run_tool resolves for each device, and by the strictest."""
    each = [_found(offer.revision, offer.decision.policy) for offer in variants]
    if len(each) == 1:
        return each[0]
    return FoundTool(
        id=each[0].id.partition(".")[2],
        summary=each[0].summary,
        risk=Risk.highest(tool.risk for tool in each),
        approval=max((tool.approval for tool in each), key=list(Policy).index),
    )


def _found(revision: Revision, approval: Policy) -> FoundTool:
    return FoundTool(
        id=revision.id,
        summary=revision.guidance.summary,
        risk=revision.assumed_risk,
        approval=approval,
    )


def _describe(offer: Offer, platforms: list[Platform]) -> ToolDescription:
    return describe_revision(offer.revision, offer.tool.published, offer.decision, platforms)


def describe_revision(
    revision: Revision, number: int, decision: Decision, platforms: list[Platform]
) -> ToolDescription:
    guidance, suffix = revision.guidance, builtin_suffix(revision.id)
    return ToolDescription(
        **dict(_found(revision, decision.policy)),
        approval_rule=decision.rule,
        approval_because=decision.why,
        mcp_name=mcp_name(revision.id),
        title=guidance.title,
        revision=number,
        platforms=platforms,
        description=guidance.description,
        when_to_use=guidance.when_to_use,
        when_to_avoid=guidance.when_to_avoid,
        input_schema=input_schema(revision),
        output_schema=dict(output_schema(suffix)) or None if suffix else None,
        examples=msgspec.to_builtins(guidance.examples),
        role=revision.role,
        timeout=None if isinstance(revision.body, Flow) else revision.body.timeout,
    )
