"""Tying a flow to the tools that its steps name, as those are published now."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace
from sqlalchemy import select

from sealrun_server.catalog import templates
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.checks import DEEPEST, is_secret_input
from sealrun_server.catalog.flows.steps import expressions_of, walk
from sealrun_server.catalog.secrecy import Secrecy, declared_secrecy
from sealrun_server.store.tables import tools
from sealrun_server.store.transaction import Transaction
from sealrun_shared.arguments import check_value
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.tool import (
    Flow,
    Parameter,
    Pins,
    Platform,
    Revision,
    Risk,
    Role,
    Step,
    StepKind,
    ids_named,
)

_PUBLISHED = select(tools.c.id, tools.c.published_digest).where(tools.c.published.is_not(None))


def pinned(tx: Transaction, revision: Revision) -> Revision:
    """Any other kind of tool comes back as it is."""
    if not isinstance(flow := revision.body, Flow):
        return revision
    survey = _Survey(tx, revision)
    for step, depth in walk(flow.steps):
        survey.add(step, depth)
    return with_pins(revision, survey.pins())


def with_pins(revision: Revision, pins: Pins) -> Revision:
    flow = revision.body
    assert isinstance(flow, Flow)
    risk = Risk.highest([pins.risk, flow.least_risk or Risk.READ_ONLY])
    return replace(revision, body=replace(flow, pins=pins), risk=risk)


def why_it_asks(revision: Revision) -> str | None:
    pins = revision.body.pins if isinstance(revision.body, Flow) else None
    return (
        f"Approval recommended because {', and '.join(pins.writes.values())}."
        if pins and pins.writes
        else None
    )


def closed_to_ai(revision: Revision) -> str | None:
    """Why only people may run it, completing "because …"."""
    return revision.body.pins.closed_to_ai if isinstance(revision.body, Flow) and revision.body.pins else None


def why_blocked(tx: Transaction, revision: Revision) -> str | None:
    pins = revision.body.pins if isinstance(revision.body, Flow) else None
    if pins is None:
        return None
    now = {row.id: row.published_digest for row in tx.all(_PUBLISHED.where(tools.c.id.in_(pins.tools)))}
    if changed := [tool_id for tool_id, digest in pins.tools.items() if now.get(tool_id) != digest]:
        return (
            f"{revision.id} is blocked, because {', '.join(changed)} published other content than it pins. "
            "A builder must review the change and publish the flow again."
        )
    return None


def flows_using(tx: Transaction, tool_id: str) -> list[str]:
    flows = tx.all(select(tools).where(tools.c.id.startswith("flow."), tools.c.id != tool_id))
    return [
        flow.id
        for flow in flows
        if any(
            isinstance(body := outline(tx, digest).body, Flow)
            and any(tool_id in ids_named(step.tool) for step, _ in walk(body.steps))
            for digest in filter(None, (flow.latest_digest, flow.published_digest))
        )
    ]


@dataclass
class _Survey:
    tx: Transaction
    flow: Revision
    digests: dict[str, str] = field(default_factory=dict)
    called: list[Revision] = field(default_factory=list)
    writes: dict[str, str] = field(default_factory=dict)
    platforms: set[Platform] | None = None
    depth: int = 0
    asks_a_model: bool = False
    closed_to_ai: list[str] = field(default_factory=list)
    blockers: list[str] = field(default_factory=list)

    def add(self, step: Step, depth: int) -> None:
        if step.kind is StepKind.MODEL:
            self.asks_a_model = True
            self.closed_to_ai.append(f"step '{step.key}' asks a language model")
        if any(root == "device" for each in expressions_of(step) for root, _ in each.references):
            self._needs(set(Platform))
        if step.tool:
            self.blockers += (f"Step '{step.key}' {fault}" for fault in self._add_call(step, depth))

    def pins(self) -> Pins:
        if len(self.writes) > 1:
            self.closed_to_ai.append("it has more than one step that changes something")
        if self.platforms == set():
            self.blockers.append("No platform has all the tools that run on the call's device. Add variants.")
        if self.depth > DEEPEST:
            self.blockers.append(f"Its sub-flows go more than {DEEPEST} levels deep. Flatten them.")
        roles = {each.role for each in self.called}
        return Pins(
            tools=self.digests,
            risk=Risk.highest([Risk.READ_ONLY, *(each.assumed_risk for each in self.called)]),
            writes=self.writes,
            role=next((role for role in (Role.ADMINISTRATOR, Role.USER) if role in roles), None),
            platforms=tuple(sorted(self.platforms or ())),
            reads_untrusted=self.asks_a_model or any(each.reads_untrusted for each in self.called),
            depth=self.depth,
            closed_to_ai=next(iter(self.closed_to_ai), None),
            blockers=tuple(dict.fromkeys(self.blockers)),
        )

    def _add_call(self, step: Step, depth: int) -> Iterator[str]:
        found = self.tx.all(_PUBLISHED.where(tools.c.id.in_(ids_named(step.tool))))
        variants = [outline(self.tx, row.published_digest) for row in found]
        inner = next((each.body.pins for each in variants if isinstance(each.body, Flow)), None)
        if step.tool == self.flow.id or (inner and self.flow.id in inner.tools):
            yield f"leads back to this flow through {step.tool}, which is a cycle. Remove it."
            return
        if not found:
            known = (row.id for row in self.tx.all(_PUBLISHED))
            remedy = did_you_mean(step.tool, known) or " Publish it first."
            yield f"calls {step.tool}, which is not a published tool.{remedy}"
            return
        self.called += variants
        self.digests |= {row.id: row.published_digest for row in found}
        platforms = {platform for each in variants for platform in each.platforms}
        if inner:
            if any(why_blocked(self.tx, each) for each in variants):
                yield f"calls {step.tool}, which is blocked. Publish that again first."
            self.digests |= inner.tools
            self.depth = max(self.depth, inner.depth + 1)
            if inner.closed_to_ai:
                self.closed_to_ai.append(f"in {step.tool}, {inner.closed_to_ai}")
        if platforms and not step.device:
            self._needs(platforms)
        elif step.device and not platforms:
            yield f"names a 'device', but {step.tool} runs on none. Remove it."
        if (risk := Risk.highest(each.assumed_risk for each in variants)) is not Risk.READ_ONLY:
            self.writes[step.key] = f"step '{step.key}' runs {step.tool}, whose risk is {risk}"
            if depth or inner:
                self.closed_to_ai.append(
                    f"step '{step.key}' changes something inside a branch, loop or sub-flow"
                )
        for variant in variants:
            yield from _argument_faults(step, variant, self.flow.parameters)

    def _needs(self, platforms: set[Platform]) -> None:
        self.platforms = platforms if self.platforms is None else self.platforms & platforms


def _plain_inputs(value: object, inputs: Sequence[Parameter]) -> list[str]:
    read = {reference for each in templates.expressions_in(value) for reference in each.references}
    return [each.name for each in inputs if not each.secret and ("input", each.name) in read]


def _secret_faults(
    name: str, value: object, secrecy: Secrecy | None, inputs: Sequence[Parameter]
) -> Iterator[str]:
    if secrecy and secrecy.whole:
        if plain := _plain_inputs(value, inputs):
            yield f"fills the secret '{name}' from input.{plain[0]}, which would be recorded. Make that secret."
        elif value is not None and not any(templates.expressions_in(value)):
            yield f"has the secret '{name}' written into it. Take it from a secret input."
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from _secret_faults(f"{name}.{key}", each, secrecy and secrecy.inside(key, each), inputs)
    elif isinstance(value, list):
        for each in value:
            yield from _secret_faults(name, each, secrecy, inputs)
    elif is_secret_input(value, inputs):
        yield f"passes a secret to '{name}', which is not secret and would be recorded. Use another input."


def _argument_faults(step: Step, tool: Revision, inputs: Sequence[Parameter]) -> Iterator[str]:
    settable = {parameter.name: parameter for parameter in tool.parameters if not parameter.fixed}
    for name in step.arguments:
        if name not in settable:
            yield f"passes '{name}', which {tool.id} does not take.{did_you_mean(name, settable)}"
    for name, parameter in settable.items():
        value = step.arguments.get(name)
        is_fixed = value is not None and not any(templates.expressions_in(value))
        if value in (None, "") and parameter.required and parameter.default is None:
            yield f"is missing a value for '{name}', which {tool.id} requires. Add it to 'arguments'."
        elif faults := list(_secret_faults(name, value, declared_secrecy(tool, parameter), inputs)):
            yield from faults
        elif is_fixed:
            try:
                check_value(parameter, value)
            except Invalid as error:
                yield f"passes '{name}', which {error.message}."
