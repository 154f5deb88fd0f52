"""What keeps a flow from being published."""

from collections.abc import Iterator, Sequence

from sealrun_server.catalog import templates
from sealrun_server.catalog.flows.places import Place
from sealrun_server.catalog.flows.steps import walk
from sealrun_shared.tool import Flow, Parameter, Step, StepKind

DEEPEST = 3


def blockers(flow: Flow, parameters: Sequence[Parameter]) -> list[str]:
    start = Place(parameters, frozenset(step.key for step, _ in walk(flow.steps)))
    found = [
        f"Step '{step.key}' {fault}"
        for step, place in start.along(flow.steps)
        for fault in _of_step(step, place)
    ]
    in_output = start.after(flow.steps).faults(templates.expressions_in(flow.output))
    found += (f"'output' {fault}" for fault in in_output)
    if not flow.steps:
        found.append("'steps' is empty. Add a step.")
    if any(depth > DEEPEST for _, depth in walk(flow.steps)):
        found.append(f"Branches and loops are nested more than {DEEPEST} levels deep. Flatten them.")
    return list(dict.fromkeys([*found, *(flow.pins.blockers if flow.pins else ())]))


def _of_step(step: Step, place: Place) -> Iterator[str]:
    match step.kind:
        case StepKind.TOOL if not step.tool:
            yield "names no 'tool'. Choose one."
        case StepKind.MODEL if not step.prompt:
            yield "has an empty prompt. Write one."
        case StepKind.BRANCH if not step.branch or not all(case.when for case in step.branch):
            yield "has a branch without a condition. Give each a 'when'."
        case StepKind.LOOP if not (isinstance(step.loop, list) or templates.is_one_expression(step.loop)):
            yield "needs a list in 'loop', such as \"{{input.names}}\"."
        case StepKind.LOOP if not step.steps:
            yield "has no steps to repeat. Add one."
    conditions = (templates.expression(case.when) for case in step.branch if case.when)
    passed = [each for each in leaves(step.arguments) if not is_secret_input(each, place.parameters)]
    values = templates.expressions_in([step.device, passed, step.loop, step.prompt])
    yield from place.faults([*conditions, *values])


def leaves(value: object) -> Iterator[object]:
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


def is_secret_input(value: object, parameters: Sequence[Parameter]) -> bool:
    """Whether it is exactly one of the flow's secret inputs."""
    bare = "".join(value.split()) if isinstance(value, str) else None
    return any(each.secret and bare == f"{{{{input.{each.name}}}}}" for each in parameters)
