"""What a flow's expressions read. It is kept as JSON, so that only the process that evaluates one parses it."""

import asyncio
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import msgspec
from msgspec import Raw

from sealrun_server.catalog import templates
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.steps import walk
from sealrun_server.catalog.listings import (
    LIKE_A_BUILTIN,
    Outputs,
    builtin_suffix,
    is_like_a_builtin,
    with_doubts_of_any,
)
from sealrun_server.expressions import Expression, Fields
from sealrun_server.offload.pool import TooCostly
from sealrun_server.offload.shares import Share
from sealrun_server.runs.flows.budget import Budget
from sealrun_server.store.database import Database
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Flow, StepKind, ids_named

# Past this much text, even parsing the expressions would hold up the event loop.
_PARSED_AT_ONCE = 5000
_NULL = Raw(b"null")
# For each step, the tools whose output it may give.
Sources = Mapping[str, Sequence[str]]
_MODEL = "a language model"


async def listings_of(database: Database, flow: Flow) -> set[str]:
    """The tools that it reaches which may cut a list as a built-in does."""
    own = {
        tool: digest
        for tool, digest in (flow.pins.tools if flow.pins else {}).items()
        if not builtin_suffix(tool)
    }
    if not own:
        return set()
    return await database.read(
        lambda tx: {tool for tool, digest in own.items() if is_like_a_builtin(outline(tx, digest))}
    )


def sources_of(flow: Flow, listings: Collection[str] = frozenset()) -> Sources:
    """A branch, a loop or a sub-flow may hand on that of any tool that the flow reaches."""
    reached = list(flow.pins.tools) if flow.pins else []
    flows = {tool for tool in reached if tool.startswith("flow.")}
    sources = {}
    for step, _ in walk(flow.steps):
        named = ids_named(step.tool) if step.tool else ()
        tools = named if step.tool and flows.isdisjoint(named) else reached
        tools = [_MODEL] if step.kind is StepKind.MODEL else tools
        sources[step.key] = [LIKE_A_BUILTIN if tool in listings else tool for tool in tools]
    return sources


def as_json(value: Any) -> Raw:
    return Raw(msgspec.json.encode(value))


@dataclass(frozen=True)
class Scope:
    """At one place in a flow."""

    # input and device, and in a loop item and index.
    names: dict[str, Raw]
    # What each step gave. Its `output` is Raw.
    steps: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The steps from whose output `item` may come. None stands for any.
    item_from: frozenset[str | None] = frozenset([None])

    def of_loop(self, loop: Any) -> Self:
        expressions = list(templates.expressions_in(loop))
        references = [pair for each in expressions for pair in each.references]
        keys = {key for root, key in references if root == "steps"}
        if any(each.reads_unnamed for each in expressions):
            keys.add(None)
        if any(root == "item" for root, _ in references):
            keys |= self.item_from
        return replace(self, item_from=frozenset(keys))

    def of_item(self, index: int, item: Any) -> Self:
        names = self.names | {"item": as_json(item), "index": as_json(index)}
        return replace(self, names=names, steps=dict(self.steps))


@dataclass(frozen=True)
class Evaluator:
    """For one run of a flow."""

    share: Share
    budget: Budget
    tools: Sources
    # Not for an AI client, which may see nothing of a step's output.
    names_fields: bool

    async def fill(self, template: Any, scope: Scope, *, strict: bool = True) -> Any:
        work = partial(
            templates.fill, template, strict=strict, gapless=strict, names_fields=self.names_fields
        )
        return await self._evaluate(work, await _parsed(templates.expressions_in(template), template), scope)

    async def first_true(self, conditions: Sequence[str], scope: Scope) -> int | None:
        work = partial(templates.first_true, conditions, names_fields=self.names_fields)
        expressions = await _parsed(map(templates.expression, conditions), conditions)
        number: int | None = await self._evaluate(work, expressions, scope)
        return number

    async def _evaluate(
        self, work: Callable[[Fields], Any], expressions: list[Expression], scope: Scope
    ) -> Any:
        names, steps = _read_by(expressions, scope)
        size = sum(map(len, names.values())) + sum(len(each["output"]) for each in steps.values() if each)
        whole = partial(_over, work, names | {"steps": steps}, self.tools, scope.item_from)
        if templates.is_light(expressions, size):
            return msgspec.json.decode(whole())
        self.budget.check_seconds()
        try:
            encoded, seconds = await self.share.run(whole, templates.EVALUATION_SECONDS)
        except TooCostly as error:
            self.budget.seconds += templates.EVALUATION_SECONDS
            raise Invalid(f"Its expressions were stopped. {error}") from None
        self.budget.seconds += seconds
        return msgspec.json.decode(encoded)


async def _parsed(expressions: Iterable[Expression], text: object) -> list[Expression]:
    return (
        await asyncio.to_thread(list, expressions) if len(str(text)) > _PARSED_AT_ONCE else list(expressions)
    )


def _read_by(expressions: list[Expression], scope: Scope) -> tuple[dict[str, Raw], dict[str, Any]]:
    """Only what they can reach. A step that did not run, as its branch was not taken, is null."""
    paths = {path[:2] for each in expressions for path in each.paths}
    reads_all = any(each.reads_unnamed for each in expressions)
    names = {name: value if reads_all or (name,) in paths else _NULL for name, value in scope.names.items()}
    steps = {key: scope.steps.get(key) for root, *keys in paths if root == "steps" for key in keys}
    if reads_all or any(("steps", None) in each.references for each in expressions):
        steps |= scope.steps
    return names, steps


def _over(
    work: Callable[[Fields], Any], values: dict[str, Any], tools: Sources, item_from: Collection[str | None]
) -> bytes:
    root = Outputs(msgspec.json.decode(msgspec.json.encode(values)))
    root.model_steps = [key for key in root["steps"] if _MODEL in tools.get(key, ())]
    for key, result in root["steps"].items():
        if result:
            result["output"] = with_doubts_of_any(tools.get(key, ()), result["output"])
    if "item" in root:
        sources = (each for key, each in tools.items() if key in item_from or None in item_from)
        root["item"] = with_doubts_of_any(set().union(*sources), root["item"])
    return msgspec.json.encode(work(root))
