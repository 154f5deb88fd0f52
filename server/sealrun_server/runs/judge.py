"""Gathers from the database what the policy function needs, for one caller."""

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from sqlalchemy import ColumnElement, Select, and_, bindparam, case, or_, select, true

from sealrun_server.access.groups import person_scopes, why_no_connector
from sealrun_server.access.organization import Choices, read_choices
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.access.scope import Scope
from sealrun_server.audit import log
from sealrun_server.catalog.acceptance import awaits_acceptance
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.tools import tool_or_none
from sealrun_server.devices import register
from sealrun_server.runs import containment
from sealrun_server.runs.lineage import ALONE, Lineage
from sealrun_server.runs.policy import (
    ALWAYS_ALLOW,
    AWAITING_ACCEPTANCE,
    TESTER_DECIDES,
    Decision,
    Policies,
    Policy,
    Situation,
    decide,
    of_step,
)
from sealrun_server.runs.rules import standing_approver
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import allow_rules, client_policies, devices, tools
from sealrun_server.store.transaction import Record, Transaction, chunks
from sealrun_shared.errors import Conflict, Forbidden, Invalid, NotFound, SealrunError, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import Flow, HttpRequest, McpCall, Platform, Revision, Risk, ids_named

_JUDGED = ("id", "mcp_name", "published", "published_digest", "clearance", "enabled", "ai_access", "approval")
_ENABLED = select(*tools.c[_JUDGED]).where(tools.c.enabled)
_LIKELY_ENOUGH = 20
_NAMED = select(*tools.c[_JUDGED]).where(
    or_(
        tools.c.id.in_([bindparam(name) for name in ("name", *(platform.value for platform in Platform))]),
        tools.c.mcp_name == bindparam("name"),
    )
)
_CLIENT_POLICIES = select(client_policies).where(client_policies.c.client_id == bindparam("client"))
_ALLOW_RULE = select(allow_rules).where(
    allow_rules.c.fingerprint == bindparam("same"),
    allow_rules.c.digest == bindparam("content"),
    allow_rules.c.expires_at > bindparam("now"),
)
_CONNECTED = ("http.", "mcp.")
# Chosen by the name that was asked for, so it does not tell whether that tool exists.
_MAY_CONNECT = ("http", "mcp", "flow")
_NAME_THE_CONNECTOR = (
    " A tool that calls a connector needs that named in your scope: an admin can run"
    " `sealrun client set CLIENT --connector CONNECTOR`."
)


_STEPS_DECIDE = Decision(Policy.AUTO, "flow", "a flow asks at each step that changes something")


class Paused(Forbidden):
    code = "ai_paused"

    def __init__(self) -> None:
        super().__init__("An admin has paused all AI access, so nothing was done. Tell the user.")


class NoSuchTool(NotFound):
    """Or none that this caller may know of."""


class Denial(Exception):
    """A call that policy turned down. The caller sees `error`; the audit log gets the true cause."""

    def __init__(
        self, error: SealrunError, decision: Decision, tool: str | None, device: str | None = None
    ) -> None:
        self.error, self.decision, self.tool, self.device = error, decision, tool, device


def record_denial(tx: Transaction, principal: Principal, denial: Denial) -> None:
    rule, why = denial.decision.rule, denial.decision.why
    log.record(tx, principal, "run.denied", tool=denial.tool, device=denial.device, rule=rule, why=why)


@dataclass(frozen=True)
class Offer:
    """A published tool as one caller may use it."""

    tool: Record
    revision: Revision
    decision: Decision


class Judge:
    """Good for one transaction: it remembers what it has read."""

    def __init__(self, tx: Transaction, principal: Principal, lineage: Lineage = ALONE) -> None:
        self.tx = tx
        self.principal = principal
        self.lineage = lineage
        self._tags: dict[str, list[str]] = {}
        self._awaiting: dict[str, bool] = {}
        self._allowed: dict[tuple[str, str], str | None] = {}
        self._connectors: dict[str, str | None] = {}

    @cached_property
    def usable_devices(self) -> ColumnElement[bool]:
        person_id = self.principal.person_id
        of_person = or_(*(scope.device_condition(person_id) for scope in self._person_scopes))
        return and_(register.ACTIVE, of_person, self.principal.client_scope.device_condition(person_id))

    @property
    def reaches_every_device(self) -> bool:
        return self.principal.client_scope.all_devices and any(
            each.all_devices for each in self._person_scopes
        )

    def decide(
        self,
        tool: Record,
        device: Record | None = None,
        *,
        fingerprint: str | None = None,
        contained: str | None = None,
    ) -> Decision:
        """Without a device and a request's fingerprint, this is how the tool stands in general."""
        revision = outline(self.tx, tool.published_digest) if tool.published else None
        risk = (revision and revision.risk) or Risk.HIGH
        is_step, is_trial = bool(self.lineage.runs), self._is_trial_on(device)
        # Only a script stays on the test device: a sub-flow's steps may go elsewhere.
        stays_there = is_trial and revision is not None and revision.platform is not None
        client_policy, tool_policy = of_step(self._policies(tool), self._flow_policies, risk)
        approver = self._rule_maker(fingerprint, tool.published_digest) if fingerprint else None
        decision = decide(
            Situation(
                risk=risk,
                paused=self.is_paused,
                out_of_scope=self._closed_flow
                or self._closed(tool, revision, None if is_trial else device, is_step),
                unaccepted=None if stays_there else self._unaccepted(tool, risk),
                contained=contained,
                # The flow itself has asked, which covers its reads.
                asks_always=self.principal.asks_always and not (is_step and risk is Risk.READ_ONLY),
                always_allowed=approver is not None,
                client_policy=client_policy,
                tool_policy=tool_policy,
            )
        )
        if decision.rule == ALWAYS_ALLOW:
            why = f"{approver} chose to always allow exactly this call"
            decision = replace(decision, why=why, approver=approver)
        # A tester may approve only what they could have run without asking anyone.
        is_testers = decision.policy is Policy.AUTO or (stays_there and decision.policy is Policy.CONFIRM)
        return (
            TESTER_DECIDES if self.lineage.is_test and risk is not Risk.READ_ONLY and is_testers else decision
        )

    def at_start(self, revision: Revision, decision: Decision) -> Decision:
        """A flow that changes something asks at that step, where the real arguments are known."""
        pins = revision.body.pins if isinstance(revision.body, Flow) else None
        # Nobody has vouched for an unaccepted flow's reads, nor for the branches that skip its changes.
        asks_first = decision.rule == AWAITING_ACCEPTANCE or (
            self.principal.asks_always and not self.lineage.runs
        )
        if (
            pins
            and pins.writes
            and pins.risk is revision.risk
            and not asks_first
            and decision.policy is Policy.CONFIRM
        ):
            return _STEPS_DECIDE
        return decision

    def containment(self, risk: Risk | None, device_ids: Collection[str]) -> str | None:
        """Judged once, when a request is made: what the client reads later cannot have prompted it."""
        if self.principal.client_id is None or risk is Risk.READ_ONLY:
            return None
        return containment.reason_to_ask(self.tx, self._choices, self.principal.client_id, device_ids)

    @property
    def is_paused(self) -> bool:
        return self.principal.is_client and self._choices.ai_paused

    def offers(self, limit: int | None = None) -> list[Offer]:
        """Every tool that this caller may use: pinned ones, then those for platforms that it has."""
        fits = and_(
            true(), *(~tools.c.id.startswith(f"{each}.") for each in Platform if each not in self.platforms)
        )
        ordered = self._open_tools.order_by(tools.c.pinned.desc(), case((fits, 0), else_=1), tools.c.id)
        return list(itertools.islice(self._offered(self.tx.all(ordered)), limit))

    def offers_by_name(self, names: Sequence[str]) -> Iterator[list[Offer]]:
        """For each id without its platform, the variants that this caller may use, if any. Judged on demand."""
        for some in (names[:_LIKELY_ENOUGH], *chunks(names[_LIKELY_ENOUGH:], 500)):
            ids = [each for name in some for each in ids_named(name)]
            rows = {row.id: row for row in self.tx.all(self._open_tools.where(tools.c.id.in_(ids)))}
            for name in some:
                if variants := list(self._offered(rows[each] for each in ids_named(name) if each in rows)):
                    yield variants

    @cached_property
    def platforms(self) -> list[Platform]:
        """Those of this caller's devices."""
        return self._platforms_of(self.usable_devices)

    def has_device_for(self, revision: Revision) -> bool:
        """Whether the person has a device for each script in it, in a scope that covers that script."""
        if isinstance(revision.body, Flow) and revision.body.pins:
            steps = [outline(self.tx, digest) for digest in revision.body.pins.tools.values()]
            possible = {each.general_id for each in steps if self.has_device_for(each)}
            return all(each.general_id in possible for each in steps)
        return revision.platform is None or any(
            revision.platform in platforms and scope.covers_tool(revision)
            for scope, platforms in self._platforms_by_scope
        )

    def may_know(self, revision: Revision) -> bool:
        """Of a tool that policy leaves open. A client is told of no tool that its owner cannot see."""
        builds = not self.principal.roles.isdisjoint((PersonRole.BUILDER, PersonRole.ADMIN))
        return builds or self.has_device_for(revision)

    @cached_property
    def _platforms_by_scope(self) -> list[tuple[Scope, list[Platform]]]:
        person_id = self.principal.person_id
        return [
            (scope, self._platforms_of(and_(register.ACTIVE, scope.device_condition(person_id))))
            for scope in self._person_scopes
        ]

    def _platforms_of(self, which: ColumnElement[bool]) -> list[Platform]:
        chosen = select(devices.c.id).where(which)
        exist = self.tx.all(select(*(chosen.filter_by(platform=each.value).exists() for each in Platform)))[0]
        return [platform for platform, has_one in zip(Platform, exist, strict=True) if has_one]

    def named(self, name: str) -> Sequence[Record]:
        """The tools that a full id, an MCP name or an id without its platform stands for."""
        key = name_key(name)
        return self.tx.all(_NAMED, name=key, **{platform.value: f"{platform}.{key}" for platform in Platform})

    def variants(self, name: str) -> dict[Platform | None, Offer]:
        """Those of the named tools that this caller may use, at least one. Only a script has a platform."""
        judged = [(tool, self.decide(tool)) for tool in self.named(name)]
        offers = [
            Offer(tool, outline(self.tx, tool.published_digest), decision)
            for tool, decision in judged
            if decision.policy is not Policy.DENY
        ]
        if offers:
            return {offer.revision.platform: offer for offer in offers}
        # A person who names a published tool is told why they may not run it, and so whom to ask.
        told = [each for each in judged if each[0].published or self.principal.may(Permission.BUILD)]
        if told and not self.principal.is_client:
            raise self.denial(*told[0])
        error = Paused() if self.is_paused else self.no_such_tool(name)
        raise Denial(error, judged[0][1], judged[0][0].id) if judged else error

    def known_variants(self, name: str) -> dict[Platform | None, Offer]:
        """Those of `variants` that this caller may be told about, at least one."""
        if known := {key: each for key, each in self.variants(name).items() if self.may_know(each.revision)}:
            return known
        raise self.no_such_tool(name)

    def no_such_tool(self, name: str) -> NoSuchTool:
        """One answer for both, so that a client cannot map the tools that are closed to it."""
        return NoSuchTool(
            f"Tool {quoted(name)} does not exist, or is denied to you by policy."
            + did_you_mean(name, (offer.tool.id for offer in self.offers()))
            + (" Use search_tools to see what you may run." if self.principal.is_client else "")
            + (_NAME_THE_CONNECTOR if self.principal.is_client and name.startswith(_MAY_CONNECT) else "")
        )

    def denial(self, tool: Record, decision: Decision, device: Record | None = None) -> Denial:
        error = Forbidden(f"Running {tool.id} is denied, because {decision.why}. An admin can change that.")
        return Denial(error, decision, tool.id, device.name if device else None)

    def device(self, name: str | None, tool_id: str | None = None) -> Record:
        """The named device, or the caller's only one. One out of reach reads like one that does not exist."""
        remedy = "list_devices shows yours." if self.principal.is_client else "See `sealrun device list`."
        if not name:
            only = self.tx.all(select(devices).where(self.usable_devices).limit(2))
            if len(only) != 1:
                have = "more than one device" if only else "no device yet"
                option = "a `device`" if self.principal.is_client else "a device"
                raise Invalid(f"Name {option}: you have {have}. {remedy}")
            return only[0]
        device = register.device_or_none(self.tx, name)
        if device and name == self.lineage.device_name and device.id != self.lineage.device_id:
            raise Conflict(f"Another device has taken the name {device.name} since the flow began.")
        closed = device and not self._is_trial_on(device) and self._device_closed(device, self._person_scopes)
        if device and not closed:
            return device
        error = register.no_such_device(
            self.tx, name, self.usable_devices, f"Or it is not yours to use. {remedy}"
        )
        raise (
            Denial(error, Decision(Policy.DENY, "scope", closed), tool_id, device.name)
            if device and closed
            else error
        )

    def load_tags(self, device_ids: Sequence[str]) -> None:
        """Ahead of judging many devices."""
        if self._needs_tags:
            found = register.tags_of(self.tx, device_ids)
            self._tags.update({device_id: found[device_id] for device_id in device_ids})

    @property
    def _open_tools(self) -> Select[*tuple[Any, ...]]:
        return _ENABLED.where(tools.c.ai_access) if self.principal.is_client else _ENABLED

    def _offered(self, rows: Iterable[Record]) -> Iterator[Offer]:
        for tool in rows:
            if (decision := self.decide(tool)).policy is not Policy.DENY:
                revision = outline(self.tx, tool.published_digest)
                if self.may_know(revision):
                    yield Offer(tool, revision, decision)

    def _closed(
        self, tool: Record, revision: Revision | None, device: Record | None, is_step: bool
    ) -> str | None:
        if revision is None:
            return "the tool is not published"
        if not tool.enabled:
            return "the tool is disabled"
        # An admin opens the flow to AI, and need not open the tools that it calls.
        if self.principal.is_client and not tool.ai_access and not is_step:
            return "the tool's AI access is off"
        # For a flow too, which would otherwise stop half way.
        for connector in self._connectors_of(revision):
            if closed := self._connector_closed(connector):
                return closed
        if not self.principal.client_scope.covers_tool(revision):
            return "the tool is outside the client's scope"
        fitting = [scope for scope in self._person_scopes if scope.covers_tool(revision)]
        if not fitting:
            return f"no one scope of {self.principal.person_name}'s covers both the tool and what it reaches"
        return self._device_closed(device, fitting) if device else None

    def _connectors_of(self, revision: Revision) -> list[str]:
        pinned = revision.body.pins.tools if isinstance(revision.body, Flow) and revision.body.pins else {}
        steps = (outline(self.tx, digest) for each, digest in pinned.items() if each.startswith(_CONNECTED))
        bodies = (each.body for each in (revision, *steps))
        return [name_key(body.connector) for body in bodies if isinstance(body, HttpRequest | McpCall)]

    def _connector_closed(self, name: str) -> str | None:
        if name not in self._connectors:
            has_it = any(scope.covers_connector(name) for scope in self._person_scopes)
            self._connectors[name] = None
            if not has_it or not self.principal.client_scope.covers_connector(name):
                self._connectors[name] = why_no_connector(self.tx, self.principal, name, to_client=has_it)
        return self._connectors[name]

    def _unaccepted(self, tool: Record, risk: Risk) -> str | None:
        """A change also answers for the flows around it, whose approver did not see its arguments."""
        for each in (tool, *(filter(None, self._flows) if risk is not Risk.READ_ONLY else ())):
            if each.id not in self._awaiting:
                self._awaiting[each.id] = awaits_acceptance(self.tx, each)
            if self._awaiting[each.id]:
                return f"revision {each.published} of {each.id}"
        return None

    def _policies(self, tool: Record) -> Policies:
        return self._client_policies.get(tool.id), Policy(tool.approval) if tool.approval else None

    def _is_trial_on(self, device: Record | None) -> bool:
        """A builder may run anything on a test device."""
        is_test = self.lineage.is_test and self.principal.may(Permission.BUILD)
        return bool(is_test and device and device.facts["allow_drafts"] and not device.revoked_at)

    @cached_property
    def _flows(self) -> list[Record | None]:
        return [tool_or_none(self.tx, tool_id) for tool_id, _ in self.lineage.flows]

    @cached_property
    def _flow_policies(self) -> list[Policies]:
        return [self._policies(flow) for flow in self._flows if flow]

    @cached_property
    def _closed_flow(self) -> str | None:
        for depth, (flow, (tool_id, digest)) in enumerate(zip(self._flows, self.lineage.flows, strict=True)):
            if flow is None or flow.published_digest != digest:
                return f"another revision of {tool_id} was published"
            if closed := self._closed(flow, outline(self.tx, digest), None, is_step=depth > 0):
                return f"for {tool_id}, {closed}"
        return None

    def _device_closed(self, device: Record, person_scopes: list[Scope]) -> str | None:
        if device.revoked_at:
            return "the device is revoked"
        if device.id not in self._tags:
            self.load_tags([device.id])
        tags, is_own = self._tags.get(device.id, []), device.owner_id == self.principal.person_id
        if not self.principal.client_scope.covers_device(device.id, tags, is_own=is_own):
            return "the device is outside the client's scope"
        if not any(scope.covers_device(device.id, tags, is_own=is_own) for scope in person_scopes):
            return f"that is outside {self.principal.person_name}'s scope on this device"
        return None

    def _rule_maker(self, fingerprint: str, digest: str) -> str | None:
        if self.principal.is_client and (fingerprint, digest) not in self._allowed:
            rules = self.tx.all(_ALLOW_RULE, same=fingerprint, content=digest, now=self.tx.now)
            makers = (standing_approver(self.tx, rule) for rule in rules)
            self._allowed[fingerprint, digest] = next(filter(None, makers), None)
        return self._allowed.get((fingerprint, digest))

    @cached_property
    def _needs_tags(self) -> bool:
        return any(scope.device_tags for scope in (self.principal.client_scope, *self._person_scopes))

    @cached_property
    def _person_scopes(self) -> list[Scope]:
        return person_scopes(self.tx, self.principal)

    @cached_property
    def _choices(self) -> Choices:
        return read_choices(self.tx)

    @cached_property
    def _client_policies(self) -> dict[str, Policy]:
        rows = (
            self.tx.all(_CLIENT_POLICIES, client=self.principal.client_id) if self.principal.is_client else []
        )
        return {row.tool_id: Policy(row.policy) for row in rows}
