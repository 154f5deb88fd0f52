"""Finding what a JSON Schema marks as secret, however deep and through whichever alternative."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from sealrun_server.connectors.schemas import Schema, Schemas, listing, mapping
from sealrun_server.connectors.upstream_text import words
from sealrun_shared.errors import Invalid

# These describe the value itself, or parts of it that have no name of their own.
_ONE = (
    *("then", "else", "items", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "contentSchema"),
)
_SEVERAL = ("allOf", "anyOf", "oneOf", "prefixItems", "items")
_BY_KEY = ("patternProperties", "dependentSchemas")


@dataclass
class _Level:
    """All that is said of one value. `Schemas.flat` keeps one word of each kind, and could drop a mark."""

    is_password: bool = False
    is_write_only: bool = False
    # A choice between listed values is no secret.
    is_choice: bool = False
    is_number: bool = False
    properties: defaultdict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))


class SecretMarks:
    def __init__(self, schemas: Schemas) -> None:
        self._schemas = schemas
        # By identity. Each entry of the first holds its schema, so that the id is not used again.
        self._levels: dict[int, tuple[Any, _Level]] = {}
        self._inside: dict[int, frozenset[str]] = {}

    def declarations(self, schema: Any, name: str) -> list[Any]:
        """Every schema that an object gives that property."""
        return self._level(schema).properties.get(name, [])

    def is_password(self, schema: Any) -> bool:
        return self._level(schema).is_password

    def is_secret(self, name: str, schema: Any) -> bool:
        level = self._level(schema)
        # Frameworks mark a link to another record `writeOnly` too, and an approver needs to see which.
        is_link = level.is_number and words(name)[-1:] in (["id"], ["ids"])
        return level.is_password or (level.is_write_only and not level.is_choice and not is_link)

    def names_inside(self, schema: Any) -> frozenset[str]:
        """Of the secret fields at any depth."""
        found: set[str] = set()
        waiting, seen = [self._level(schema)], set()
        for level in waiting:
            if id(level) in self._inside:
                found |= self._inside[id(level)]
                continue
            for name, each in ((name, each) for name, all_ in level.properties.items() for each in all_):
                if self.is_secret(name, each):
                    found.add(name)
                elif id(inner := self._level(each)) not in seen:
                    seen.add(id(inner))
                    waiting.append(inner)
        # Where nothing was found, nothing is below any of them, so a shared schema is searched once.
        self._inside.update(dict.fromkeys(map(id, waiting[:1] if found else waiting), frozenset(found)))
        return frozenset(found)

    def _level(self, schema: Any) -> _Level:
        if id(schema) not in self._levels:
            self._levels[id(schema)] = schema, self._read(mapping(schema))
        return self._levels[id(schema)][1]

    def _read(self, schema: Schema) -> _Level:
        level, waiting, seen = _Level(), [schema], {id(schema)}
        for part in waiting:
            level.is_password |= part.get("format") == "password"
            level.is_write_only |= part.get("writeOnly") is True
            for name, each in mapping(part.get("properties")).items():
                level.properties[name].append(each)
            try:
                inner = self._parts_of(part)
            except Invalid:
                # What cannot be read may be a password.
                level.is_password, inner = True, []
            for each in inner:
                if isinstance(each, dict) and id(each) not in seen:
                    seen.add(id(each))
                    waiting.append(each)
        named = (kind for part in waiting for kind in listing(part.get("type")) or [part.get("type")])
        kinds = {kind for kind in named if isinstance(kind, str)} - {"null", "array"}
        is_listed = any("enum" in part for part in waiting) and not any(
            "oneOf" in part or "anyOf" in part for part in waiting
        )
        level.is_choice, level.is_number = is_listed or kinds == {"boolean"}, kinds == {"integer"}
        return level

    def _parts_of(self, part: Schema) -> list[Any]:
        return [
            *([self._schemas.target(part["$ref"])] if isinstance(part.get("$ref"), str) else []),
            *(part.get(key) for key in _ONE),
            *(each for key in _SEVERAL for each in listing(part.get(key))),
            *(each for key in _BY_KEY for each in mapping(part.get(key)).values()),
        ]
