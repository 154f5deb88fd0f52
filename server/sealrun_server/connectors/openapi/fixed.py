"""Keeping fixed fields from callers, under other spellings and inside other values too."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sealrun_server.catalog import spelling, templates
from sealrun_server.connectors.schemas import Schemas, listing
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import HttpRequest, Revision

Place = tuple[str, ...]


def _place(name: str) -> Place:
    """Many servers ignore case, and read a[b] and a.b as the field b inside a."""
    return tuple(filter(None, map(spelling.folded, re.split(r"[\[\].]", name)))) or (name,)


class FixedNames:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_place(name): name for name in names}
        self._ends = {place[-1]: name for place, name in self._names.items()}
        # By identity: schemas that hold none, so that a shared one is searched once.
        self._clear: dict[int, Any] = {}

    def set_by(self, *names: str) -> str | None:
        """The fixed field that the last of these nested names can stand for."""
        given = tuple(part for name in names for part in _place(name))
        for place, name in self._names.items():
            if any(given[start : start + len(place)] == place for start in range(len(given))):
                return name
        return None

    def inside(self, schemas: Schemas, schema: Any) -> str | None:
        """A fixed field that the schema declares, at any depth."""
        waiting, seen = [schema] if self._names else [], {id(schema)}
        for each in waiting:
            flat = schemas.flat(each)
            for name in flat.get("properties", ()):
                if found := self._ends.get(_place(name)[-1]):
                    return found
            inner = [flat.get("items"), flat.get("additionalProperties"), *listing(flat.get("anyOf"))]
            for child in (*inner, *flat.get("properties", {}).values()):
                if isinstance(child, dict) and id(child) not in seen and id(child) not in self._clear:
                    seen.add(id(child))
                    waiting.append(child)
        self._clear.update((id(each), each) for each in waiting)
        return None


def check_call(fixed: Mapping[str, Any], revision: Revision, values: Mapping[str, Any]) -> None:
    """A sync cannot see the names inside an argument, and leaves alone what was published before."""
    if not fixed:
        return
    tool, names = revision.body, FixedNames(fixed)
    assert isinstance(tool, HttpRequest)
    given = {
        each.name: values[each.name] for each in revision.parameters if not each.fixed and each.name in values
    }

    def read_by(template: Any) -> list[str]:
        expressions = (each.among(["input"]) for each in templates.expressions_in(template))
        read = {name for each in expressions for _, name in each.references}
        return [name for name in given if name in read or None in read]

    slots: list[tuple[Place, str]] = [((name.removeprefix("field_"),), name) for name in read_by(tool.path)]
    for part in (tool.query, tool.headers, tool.body):
        slots += [(place, name) for place, template in _leaves(part) for name in read_by(template)]
    for slot, name in slots:
        for place, _ in _leaves(given[name], slot):
            if found := names.set_by(*place):
                raise Invalid(
                    f"Argument '{name}' would set {quoted(found)}, which an admin has fixed. Leave that "
                    "out, or ask an admin to sync and publish the connector's tools again."
                )


def _leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if value and isinstance(value, dict):
        for name, each in value.items():
            yield from _leaves(each, (*place, name))
    elif value and isinstance(value, list | tuple):
        for each in value:
            yield from _leaves(each, place)
    else:
        yield place, value
