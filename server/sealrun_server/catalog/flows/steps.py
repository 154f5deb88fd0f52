"""Reading a flow's steps from a definition, and walking them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sealrun_server.catalog import templates
from sealrun_server.catalog.fields import build, fields_of, read_fields
from sealrun_server.expressions import Expression
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Case, Flow, Step, StepKind

MOST_STEPS = 200
MOST_CASES = 50
# Past what may be published, so that such a draft can still be saved and mended.
_DEEPEST_SAVED = 6
_KEY = re.compile(r"[a-zA-Z][a-zA-Z0-9_]{0,39}")
_OWN_FIELDS = {
    StepKind.TOOL: ("tool", "device", "arguments"),
    StepKind.BRANCH: ("branch", "otherwise"),
    StepKind.LOOP: ("loop", "parallel", "max_items", "on_failure", "steps"),
    StepKind.MODEL: ("prompt", "temperature", "fields"),
}


def read_steps(given: Sequence[Any], problems: list[str]) -> tuple[Step, ...]:
    if fault := templates.too_many_places(given):
        problems.append(f"The flow {fault}.")
        return ()
    steps = _read_all(given, problems, 0)
    keys = [step.key for step, _ in walk(steps)]
    if len(keys) > MOST_STEPS:
        problems.append(f"The flow has more than {MOST_STEPS} steps. Move some into a flow of their own.")
    else:
        twice = sorted({key for key in keys if keys.count(key) > 1})
        problems += (f"The key '{key}' is used twice. Give each step its own." for key in twice)
    return steps


def blocks_of(step: Step) -> list[tuple[Step, ...]]:
    return [*(case.steps for case in step.branch), step.otherwise, step.steps]


def expressions_of(step: Step) -> list[Expression]:
    """Its own, without those of the steps inside it."""
    conditions = (templates.expression(case.when) for case in step.branch if case.when)
    return [*conditions, *templates.expressions_in([step.device, step.arguments, step.loop, step.prompt])]


def keys_read(flow: Flow) -> set[str]:
    """The steps whose output some expression can read."""
    steps = [step for step, _ in walk(flow.steps)]
    read = [
        *templates.expressions_in(flow.output),
        *(each for step in steps for each in expressions_of(step)),
    ]
    names = {name for each in read for root, name in each.references if root == "steps"}
    keys = {step.key for step in steps if None in names or step.key in names}
    for step in steps:
        if step.key in keys:
            keys |= {block[-1].key for block in blocks_of(step) if block}
    return keys


def walk(steps: Sequence[Step], depth: int = 0) -> Iterator[tuple[Step, int]]:
    """Every step, with how many blocks it stands in."""
    for step in steps:
        yield step, depth
        for block in blocks_of(step):
            yield from walk(block, depth + 1)


def _read_all(given: Sequence[Any], problems: list[str], depth: int) -> tuple[Step, ...]:
    if given and depth > _DEEPEST_SAVED:
        problems.append("Branches and loops are nested far more than 3 levels deep. Flatten them.")
        return ()
    read = (_read(each, number, problems, depth) for number, each in enumerate(given, 1))
    return tuple(step for step in read if step)


def _read(given: Any, number: int, problems: list[str], depth: int) -> Step | None:
    if isinstance(given, Mapping) and isinstance(names := given.get("fields"), list):
        given = {**given, "fields": dict.fromkeys(map(str, names), "")}
    faults: list[str] = []
    values = read_fields(given, fields_of(Step), "", faults)
    if "key" in values and not _KEY.fullmatch(values["key"]):
        faults.append("'key' must be a letter, then up to 39 letters, digits or underscores. Rename it.")
    # An empty field still says what kind of step was meant.
    named = {*values, *(given if isinstance(given, Mapping) else ())}
    kind = values.get("kind") or next((k for k, own in _OWN_FIELDS.items() if own[0] in named), StepKind.TOOL)
    if strange := [name for name in values if name not in ("key", "kind", *_OWN_FIELDS[kind])]:
        faults.append(f"A {kind} step has no '{strange[0]}'. Remove it, or make that a step of its own.")
    faults += templates.read_templates(values, ("device", "arguments", "loop", "prompt", "fields"))
    if not 0 <= (temperature := float(values.get("temperature", 0))) <= 2:
        faults.append("'temperature' must be from 0 to 2.")
    wanted = values.get("fields", {}).items()
    if not all(
        isinstance(name, str) and _KEY.fullmatch(name) and isinstance(about, str) for name, about in wanted
    ):
        faults.append("'fields' must be names like keys, each with a text that says what it holds.")
    if len(values.get("branch", ())) > MOST_CASES:
        faults.append(f"'branch' has more than {MOST_CASES} conditions. Use fewer.")
        del values["branch"]
    cases = tuple(_case(each, faults, problems, depth) for each in values.get("branch", ()))
    problems += (f"Step {quoted(values['key']) if 'key' in values else number}: {fault}" for fault in faults)
    blocks = {name: _read_all(values.get(name, ()), problems, depth + 1) for name in ("steps", "otherwise")}
    if "key" not in values:
        return None
    tool = values.get("tool", "").lower()
    return build(Step, values, kind=kind, tool=tool, temperature=temperature, branch=cases, **blocks)


def _case(given: Any, faults: list[str], problems: list[str], depth: int) -> Case:
    values = read_fields(given, fields_of(Case), "", faults)
    try:
        if "when" in values:
            templates.expression(values["when"]).check_conditions(is_one=True)
    except Invalid as error:
        faults.append(error.message)
    return build(Case, values, steps=_read_all(values.get("steps", ()), problems, depth + 1))
