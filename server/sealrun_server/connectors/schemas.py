"""Reading JSON Schemas one level at a time, so that cycles and shared parts are never written out."""

from typing import Any
from urllib.parse import unquote

from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted

Schema = dict[str, Any]

_HOPS = 32
_PARTS = 500
_STRICTER: dict[str, Any] = {"minimum": max, "maximum": min}


def mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def listing(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def is_number(value: Any) -> bool:
    return type(value) in (int, float)


class Schemas:
    """Those of one document, which is all that a $ref can point into."""

    def __init__(self, document: Any) -> None:
        self._document = document
        # By identity. Each entry holds its schema, so that the id is not used again.
        self._flat: dict[int, tuple[Any, Schema]] = {}

    def resolved(self, node: Any) -> Schema:
        """Without its $ref. What stands beside a $ref wins."""
        found = mapping(node)
        for _ in range(_HOPS):
            if not isinstance(reference := found.get("$ref"), str):
                return found
            found = self.target(reference) | {key: each for key, each in found.items() if key != "$ref"}
        raise Invalid(f"Its $ref {quoted(reference)} leads round in a circle.")

    def flat(self, schema: Any) -> Schema:
        """With allOf merged and null taken out. Its properties and items stay as they were written."""
        if not (schema := mapping(schema)):
            return {}
        if id(schema) not in self._flat:
            self._flat[id(schema)] = schema, _merged(self._parts(schema))
        return self._flat[id(schema)][1]

    def _parts(self, schema: Schema) -> list[Schema]:
        """Each once, outermost first. A choice between one schema and null is that schema."""
        parts, waiting, seen = [], [schema], {id(schema)}
        for node in waiting:
            part = {key: each for key, each in node.items() if key not in ("$ref", "allOf", "anyOf", "oneOf")}
            inner = [self.target(node["$ref"])] if isinstance(node.get("$ref"), str) else []
            inner += listing(node.get("allOf"))
            options = listing(node.get("oneOf")) or listing(node.get("anyOf"))
            options = [each for each in options if mapping(each).get("type") not in ("null", ["null"])]
            if len(options) == 1:
                inner += options
            elif options:
                part["anyOf"] = options
            parts.append(part)
            for each in inner:
                if isinstance(each, dict) and id(each) not in seen:
                    seen.add(id(each))
                    waiting.append(each)
            if len(waiting) > _PARTS:
                raise Invalid(f"One of its schemas is made of more than {_PARTS} parts.")
        return parts

    def target(self, reference: str) -> Schema:
        if reference != "#" and not reference.startswith("#/"):
            raise Invalid(
                f"Its $ref {quoted(reference)} is not a place in the same document, and no other is ever "
                "fetched. Bundle the description into one file."
            )
        node = self._document
        for escaped in unquote(reference).split("/")[1:]:
            key = escaped.replace("~1", "/").replace("~0", "~")
            if isinstance(node, list) and key.isdecimal() and len(key) < 9 and int(key) < len(node):
                node = node[int(key)]
            elif isinstance(node, dict) and key in node:
                node = node[key]
            else:
                raise Invalid(f"Its $ref {quoted(reference)} points at nothing.")
        return mapping(node)


def _merged(parts: list[Schema]) -> Schema:
    merged: Schema = {}
    properties: dict[str, Any] = {}
    required: set[str] = set()
    for part in parts:
        for key, value in part.items():
            known = merged.setdefault(key, value)
            if key in _STRICTER and is_number(known) and is_number(value):
                merged[key] = _STRICTER[key](known, value)
        for name, each in mapping(part.get("properties")).items():
            properties[name] = {"allOf": [properties[name], each]} if name in properties else each
        required.update(name for name in listing(part.get("required")) if isinstance(name, str))
    return merged | {"properties": properties, "required": required}
