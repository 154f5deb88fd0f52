"""Warnings about fields that a flow reads and that, as far as is known, its steps do not give.

A shape is a JSON Schema. An empty one stands for a shape that is not known.
"""

import difflib
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from sealrun_server.catalog import templates
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.places import Place
from sealrun_server.catalog.flows.steps import expressions_of, walk
from sealrun_server.catalog.hint import stand_ins
from sealrun_server.catalog.listings import builtin_suffix, output_schema
from sealrun_server.expressions import EACH, Path, nearest_fields, written
from sealrun_server.store.transaction import Transaction
from sealrun_shared.text import quoted
from sealrun_shared.tool import Flow, Revision, Step, StepKind, ids_named

Shape = Mapping[str, Any]
_MOST_WARNINGS = 20
# A hint names only some fields, so only one that is nearly among them is suspect.
_NEARLY = 0.85
_HALF_BRACED = re.compile(r"\{ ?(item|(steps|input|item)\.[\w.]{1,200}) ?\}")
_BARE_PATH = re.compile(r"steps\.\w+\.(output|case|failed)\S*")


def field_warnings(tx: Transaction, revision: Revision) -> list[str]:
    flow = revision.body
    if not isinstance(flow, Flow) or flow.pins is None:
        return []
    pins = flow.pins.tools

    def variants_of(step: Step) -> list[Revision]:
        return [outline(tx, pins[each]) for each in ids_named(step.tool) if each in pins]

    def output_of(step: Step) -> Shape:
        match step.kind:
            case StepKind.TOOL:
                return _of_tool(variants_of(step))
            case StepKind.MODEL:
                return _object({name: {} for name in step.fields}) if step.fields else {"type": "string"}
            case StepKind.LOOP if step.steps:
                return {"type": "array", "items": output_of(step.steps[-1])}
        return {}

    besides = {StepKind.BRANCH: ["case"], StepKind.LOOP: ["failed"]}
    results = {
        step.key: _object({"output": output_of(step)} | {name: {} for name in besides.get(step.kind, ())})
        for step, _ in walk(flow.steps)
    }
    # By the key of the loop around them.
    roots: dict[str | None, Shape] = {None: {"properties": {"steps": {"properties": results}}}}
    found, start = [], Place(revision.parameters, frozenset(results))
    for step, place in start.along(flow.steps):
        root = roots[place.loop]
        paths = (path for each in expressions_of(step) for path in each.among(place.roots).paths)
        found += [f"Step '{step.key}' {fault}" for path in paths for fault in _faults(root, path)]
        found += [
            f"Step '{step.key}' {fault}"
            for fault in _unbraced([step.device, step.arguments, step.prompt], revision)
        ]
        if step.kind is StepKind.LOOP:
            if not _reads_its_item(step):
                found.append(
                    f"Step '{step.key}' does the same for every item. If the items are devices, "
                    'give its steps device: "{{item}}".'
                )
            found += _left_on_the_calls_device(step, lambda each: any(v.platforms for v in variants_of(each)))
            listed = templates.expression(step.loop).path if templates.is_one_expression(step.loop) else ("",)
            roots[step.key] = {"properties": root["properties"] | {"item": _at(root, (*listed, EACH))}}
    paths = (path for each in templates.expressions_in(flow.output) for path in each.among(start.roots).paths)
    found += [f"'output' {fault}" for path in paths for fault in _faults(roots[None], path)]
    found += [f"'output' {fault}" for fault in _unbraced(flow.output, revision)]
    return [f"Warning: {each}" for each in dict.fromkeys(found)][:_MOST_WARNINGS]


def _reads_its_item(loop: Step) -> bool:
    expressions = (each for step, _ in walk(loop.steps) for each in expressions_of(step))
    return any(name in ("item", "index") for each in expressions for name, _ in each.references)


def _left_on_the_calls_device(loop: Step, needs_device: Callable[[Step], bool]) -> Iterator[str]:
    steps = [step for step, _ in walk(loop.steps) if step.kind is StepKind.TOOL]
    if any("item" in step.device for step in steps):
        for step in steps:
            if not step.device and needs_device(step):
                yield f"Step '{step.key}' has no `device`, so it runs on the call's device and not on the loop's item."


def _unbraced(value: Any, revision: Revision) -> Iterator[str]:
    inputs = (f"input.{each.name}" for each in revision.parameters)
    if isinstance(value, str) and (_BARE_PATH.fullmatch(value) or value in inputs):
        yield f"gives {quoted(value)} as text. For its value, put it between {{{{ and }}}}."
    elif isinstance(value, str) and (half := _HALF_BRACED.search(templates.without_expressions(value))):
        yield f"gives {quoted(half[0])} as text. For its value, double the braces."
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _unbraced(each, revision)


def _faults(root: Shape, path: Path) -> Iterator[str]:
    owner, name = _at(root, path[:-1]), path[-1]
    fields, kinds = owner.get("properties", {}), owner.get("type", "object")
    if name in fields:
        return
    if "object" not in kinds:
        yield f"reads {written(path)}, but {written(path[:-1])} is not an object, and has no fields."
    elif owner.get("additionalProperties") is False:
        yield f"reads {written(path)}, which will not be there.{nearest_fields(fields, name)}"
    elif near := difflib.get_close_matches(name, owner.get("hinted", ()), 1, _NEARLY):
        yield f"reads {written(path)}, where the tool's output hint has '{near[0]}'. Check the spelling."


def _at(shape: Shape, path: Path) -> Shape:
    for name in path:
        shape = shape.get("items", {}) if name == EACH else shape.get("properties", {}).get(name, {})
    return shape


def _of_tool(variants: list[Revision]) -> Shape:
    if not variants:
        return {}
    if suffix := builtin_suffix(variants[0].id):
        return output_schema(suffix)
    if isinstance(body := variants[0].body, Flow) and isinstance(body.output, dict):
        return _object({name: {} for name in body.output})
    hinted = {path.partition(".")[0] for each in variants for path in stand_ins(each.guidance.output_hint)}
    return {"properties": {name: {} for name in hinted}, "hinted": hinted}


def _object(fields: Mapping[str, Shape]) -> Shape:
    return {"properties": fields, "additionalProperties": False}
