"""What the step editor needs to know: the tools that steps call, and what can be read at each step."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import func, select, text

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import templates
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.places import Place
from sealrun_server.catalog.flows.steps import MOST_STEPS, read_steps, walk
from sealrun_server.catalog.hint import stand_ins
from sealrun_server.expressions import EACH
from sealrun_server.operations.base import operation
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.status import Status
from sealrun_server.store.tables import flow_steps, runs, tools
from sealrun_server.store.transaction import Transaction
from sealrun_shared.text import visible
from sealrun_shared.tool import Parameter, Revision, Risk, Step, StepKind, ids_named

_PUBLISHED = select(tools.c.id, tools.c.published_digest).where(
    tools.c.published.is_not(None), ~tools.c.archived
)
_FIELDS_OFFERED, _FIELD_DEPTH, _NAME_CHARACTERS, _SAMPLE_BYTES = 60, 4, 100, 100_000
_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_ABOUT = {"device": "The name of the call's device", "index": "The item's place in the list, from 0"}
# Stands where a step's key would, for the flow's output.
END = ""


@dataclass(frozen=True)
class Called:
    summary: str
    risk: Risk
    needs_device: bool
    parameters: list[Parameter]


@dataclass(frozen=True)
class FlowOutline:
    # By the name that steps give them.
    tools: dict[str, Called]
    # Groups of expressions, each expression with a few words about it.
    variables: dict[str, list[tuple[str, str]]]
    # For each step's key, and for END, the groups that exist there.
    readable: dict[str, list[str]]
    # These can only be passed whole, to a secret parameter.
    secrets: list[str]


@operation(Permission.VIEW)
def callable_tools(tx: Transaction, principal: Principal) -> dict[str, str]:
    """The name that a step gives each published tool, with its summary."""
    sight = Sight(tx, principal)
    published = (outline(tx, row.published_digest) for row in tx.all(_PUBLISHED) if sight.includes(row.id))
    return dict(sorted({each.general_id: each.guidance.summary for each in published}.items()))


def flow_outline(tx: Transaction, principal: Principal, definition: Mapping[str, Any]) -> FlowOutline:
    """Of as much of a draft as can be read, since it is needed most while the draft is unfinished."""
    steps = read_steps(_entries(definition, "steps"), [])
    parameters = [
        Parameter(each["name"], description=str(each.get("description", "")), secret=bool(each.get("secret")))
        for each in _entries(definition, "parameters")
        if isinstance(each.get("name"), str) and _PLAIN_NAME.fullmatch(each["name"])
    ]
    by_key = {step.key: step for step, _ in islice(walk(steps), MOST_STEPS)}
    sight = Sight(tx, principal)
    variants = {name: _variants(tx, sight, name) for name in {step.tool for step in by_key.values()}}
    tested = _last_outputs(tx, principal, f"flow.custom.{definition.get('suffix')}", by_key)

    variables = {f"input.{each.name}": {f"input.{each.name}": each.description} for each in parameters}
    variables |= {
        f"steps.{key}": dict(_of_step(step, variants[step.tool], tested.get(key)))
        for key, step in by_key.items()
    }
    variables |= {name: {name: about} for name, about in _ABOUT.items()}
    candidates = {name: templates.expression(name) for name in [*variables, "item"]}
    loops = [step for step in by_key.values() if step.kind is StepKind.LOOP]
    variables |= {f"item of {loop.key}": dict(_of_item(loop, tested)) for loop in loops}

    start = Place(parameters, frozenset(by_key))
    places = {step.key: place for step, place in islice(start.along(steps), MOST_STEPS)}
    places[END] = start.after(steps)
    return FlowOutline(
        tools={name: _called(found) for name, found in variants.items() if found},
        variables={
            group: [(each, visible(about)) for each, about in found.items()]
            for group, found in variables.items()
        },
        readable={
            key: [
                f"item of {place.loop}" if name == "item" else name
                for name, expression in candidates.items()
                if not any(place.faults([expression]))
            ]
            for key, place in places.items()
        },
        secrets=[f"input.{each.name}" for each in parameters if each.secret],
    )


def _entries(definition: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    given = definition.get(name)
    return [each for each in given[:MOST_STEPS] if isinstance(each, dict)] if isinstance(given, list) else []


def _variants(tx: Transaction, sight: Sight, name: str) -> list[Revision]:
    found = tx.all(_PUBLISHED.where(tools.c.id.in_(ids_named(name))))
    return [outline(tx, row.published_digest) for row in found if sight.includes(row.id)]


def _called(variants: Sequence[Revision]) -> Called:
    settable = {each.name: each for variant in variants for each in variant.parameters if not each.fixed}
    return Called(
        variants[0].guidance.summary,
        Risk.highest(each.assumed_risk for each in variants),
        any(each.platforms for each in variants),
        [msgspec.structs.replace(each, default=None) if each.secret else each for each in settable.values()],
    )


def _last_outputs(
    tx: Transaction, principal: Principal, tool_id: str, steps: Mapping[str, Step]
) -> dict[str, Any]:
    """From this person's last test, for the steps that still call the same tool."""
    theirs = select(runs.c.id).where(text("is_test")).filter_by(tool=tool_id, person_id=principal.person_id)
    found = (
        select(flow_steps.c.path, flow_steps.c.output, runs.c.tool)
        .join_from(flow_steps, runs, runs.c.id == flow_steps.c.child_id)
        .where(flow_steps.c.run_id == tx.scalar(theirs.order_by(runs.c.id.desc()).limit(1)))
        .where(flow_steps.c.status == Status.SUCCEEDED, func.length(flow_steps.c.output) < _SAMPLE_BYTES)
        .where(~flow_steps.c.path.regexp_match(r"\[[1-9]"))
    )
    return {
        step.key: msgspec.json.decode(row.output)
        for row in tx.all(found)
        if (step := steps.get(row.path.rpartition(".")[2]))
        and {*ids_named(step.tool)} & {*ids_named(row.tool)}
    }


def _of_step(step: Step, variants: Sequence[Revision], sample: Any) -> Iterator[tuple[str, str]]:
    own = f"steps.{step.key}"
    match step.kind:
        case StepKind.BRANCH:
            yield f"{own}.output", "The output of the last step that it ran"
            yield f"{own}.case", "The number of the condition that held, or 'otherwise'"
        case StepKind.LOOP:
            yield f"{own}.output", "A list, with the last step's output for each item"
            yield f"{own}.failed", "How many items failed"
        case StepKind.MODEL:
            yield f"{own}.output", "The model's answer"
            yield from ((f"{own}.output{_field(name)}", str(about)) for name, about in step.fields.items())
        case StepKind.TOOL:
            yield f"{own}.output", "All that it returned"
            for path in (path for each in variants for path in stand_ins(each.guidance.output_hint)):
                parts = (f"[{part}]" if part.isdecimal() else _field(part) for part in path.split("."))
                yield f"{own}.output{''.join(parts)}", "Named in the tool's output hint"
            yield from islice(_fields_in(sample, f"{own}.output"), _FIELDS_OFFERED)


def _of_item(loop: Step, tested: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    yield "item", f"The current item of '{loop.key}'"
    if not templates.is_one_expression(loop.loop):
        sample = loop.loop[0] if isinstance(loop.loop, list) and loop.loop else None
    else:
        # Followed by its path, since evaluating it could take long.
        sample = {"steps": {key: {"output": output} for key, output in tested.items()}}
        for name in (*templates.expression(loop.loop).path, EACH):
            if isinstance(sample, list) and name == EACH:
                sample = next(iter(sample), None)
            else:
                sample = sample.get(name) if isinstance(sample, dict) else None
    yield from islice(_fields_in(sample, "item"), _FIELDS_OFFERED)


def _fields_in(sample: Any, path: str) -> Iterator[tuple[str, str]]:
    """The outer ones first, so that one large field does not crowd out its neighbours."""
    level = [(path, sample)]
    for _ in range(_FIELD_DEPTH):
        level = [(at + name, each) for at, value in level for name, each in _parts(value)]
        yield from ((at, f"For example {json.dumps(each, ensure_ascii=False)[:60]}") for at, each in level)


def _parts(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(_field(name), each) for name, each in value.items() if 0 < len(name) <= _NAME_CHARACTERS]
    return [("[0]", value[0])] if isinstance(value, list) and value else []


def _field(name: str) -> str:
    """A device chooses these names, so none may end the template that it is put in."""
    quoted = json.dumps(name).replace("{", r"\u007b").replace("}", r"\u007d")
    return f".{name if _PLAIN_NAME.fullmatch(name) else quoted}"
