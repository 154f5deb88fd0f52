"""Which of a call's arguments are secret: by its own tool's word, or by that of the steps that they reach."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from sealrun_server.catalog import spelling, templates
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.flows.steps import blocks_of
from sealrun_server.catalog.secrecy import WHOLE, Secrecy, declared_secrecy
from sealrun_server.connectors.register import find_connector
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import NotFound
from sealrun_shared.tool import Flow, HttpRequest, McpCall, Revision, Step, StepKind, ids_named

# One value, passed on as it is: {{input.users[0].pin}}
_PATH = re.compile(r"\{\{\s*(?:input\.\w+|item)(?:\.(?P<last>\w+)|\[\d+\])*\s*\}\}")


def secrecy_of(tx: Transaction, revisions: Iterable[Revision]) -> dict[str, Secrecy]:
    """By parameter, for those that have any."""

    @cache
    def of_step_tool(digest: str) -> dict[str, Secrecy]:
        return _merged(of_tool(outline(tx, digest)))

    def of_tool(revision: Revision) -> Iterator[tuple[str, Secrecy]]:
        yield from _own(tx, revision)
        if isinstance(flow := revision.body, Flow) and flow.pins and revision.parameters:
            pinned, names = flow.pins.tools, [each.name for each in revision.parameters]
            for step, lists in _calls(flow.steps, ()):
                for wanted in (of_step_tool(pinned[each]) for each in ids_named(step.tool) if each in pinned):
                    for name, secrecy in wanted.items():
                        yield from _inputs_reaching(step.arguments.get(name), secrecy, lists, names)

    return _merged(pair for revision in revisions for pair in of_tool(revision))


def _merged(pairs: Iterable[tuple[str, Secrecy]]) -> dict[str, Secrecy]:
    found: dict[str, Secrecy] = {}
    for name, secrecy in pairs:
        found[name] = found[name] | secrecy if name in found else secrecy
    return found


def _own(tx: Transaction, revision: Revision) -> Iterator[tuple[str, Secrecy]]:
    for parameter in revision.parameters:
        if secrecy := declared_secrecy(revision, parameter):
            is_unsaid = not secrecy.whole and parameter.secret_fields is None
            yield parameter.name, Secrecy(unknown=True) if is_unsaid and _is_synced(tx, revision) else secrecy


def _is_synced(tx: Transaction, revision: Revision) -> bool:
    """By its connector, so that a synced tool's edits and clones count too."""
    if isinstance(revision.body, HttpRequest):
        with suppress(NotFound):
            return find_connector(tx, revision.body.connector).kind == "openapi"
    return isinstance(revision.body, McpCall)


def _calls(steps: Sequence[Step], lists: tuple[Any, ...]) -> Iterator[tuple[Step, tuple[Any, ...]]]:
    """Each call of a tool, with the lists of the loops around it, outermost first."""
    for step in steps:
        if step.tool:
            yield step, lists
        for block in blocks_of(step):
            yield from _calls(block, (*lists, step.loop) if step.kind is StepKind.LOOP else lists)


def _inputs_reaching(
    template: Any, secrecy: Secrecy, lists: tuple[Any, ...], inputs: list[str]
) -> Iterator[tuple[str, Secrecy]]:
    """The flow's inputs that this value is made from, each with what must be hidden of it."""
    if isinstance(template, dict):
        for name, each in template.items():
            yield from _inputs_reaching(each, secrecy.inside(name, each), lists, inputs)
    elif isinstance(template, list):
        for each in template:
            yield from _inputs_reaching(each, secrecy, lists, inputs)
    elif isinstance(template, str):
        path = _PATH.fullmatch(template)
        if path and path["last"] and secrecy.whole:
            secrecy = Secrecy(fields=frozenset([spelling.folded(path["last"])]))
        elif not path and secrecy.fields and templates.is_one_expression(template):
            # An expression can build an object, and put any input in a secret field.
            secrecy = WHOLE if "{" in template[2:] else secrecy
        for root, name in (pair for each in templates.expressions_in(template) for pair in each.references):
            if root == "input":
                yield from ((each, secrecy) for each in ([name] if name else inputs))
            elif root == "item" and lists:
                yield from _inputs_reaching(lists[-1], secrecy, lists[:-1], inputs)
