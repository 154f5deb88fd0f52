"""JSON Schema to a tool's parameters. A rule that they cannot hold is left for the other side to check."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from sealrun_server.catalog import spelling
from sealrun_server.catalog.secrecy import is_secret_name
from sealrun_server.connectors.schemas import Schema, Schemas, is_number, listing
from sealrun_server.connectors.secret_marks import SecretMarks
from sealrun_server.connectors.upstream_text import line, prose
from sealrun_shared import limits, validity
from sealrun_shared.arguments import check_value, compile_pattern
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter, ValueType, short_hash

_TYPES = {kind.value: kind for kind in ValueType}
_SCALARS = {str: ValueType.STRING, int: ValueType.INTEGER, float: ValueType.NUMBER, bool: ValueType.BOOLEAN}
# Where a field takes several types, the one that can say the most.
_WIDEST_FIRST = [_TYPES[name] for name in ("string", "array", "object", "number", "integer", "boolean")]
_MOST_OPTIONS = 1000
_MOST_ALTERNATIVES = 50
_LONGEST_PATTERN = 1000
_SHAPE_CHARACTERS = 900


@dataclass(frozen=True, eq=False)
class Field:
    """A value that the other side takes, under its own name for it."""

    name: str
    schema: Any
    required: bool = False
    description: Any = None
    # Where it goes, for callers that have several places.
    place: str = ""
    # The schema of the object that it is a field of, whose alternatives may each say more about it.
    owner: Any = None


@dataclass(frozen=True)
class Converted:
    parameters: dict[Field, Parameter]
    attention: list[str]

    def definitions(self) -> list[dict[str, Any]]:
        """The value of a definition's `parameters`."""
        return [msgspec.to_builtins(parameter) for parameter in self.parameters.values()]

    def templates(self, place: str = "") -> dict[str, str]:
        """From the other side's names to {{input.name}}."""
        chosen = self.parameters.items()
        return {field.name: f"{{{{input.{each.name}}}}}" for field, each in chosen if field.place == place}


def fields_of(schemas: Schemas, schema: Any, place: str = "") -> list[Field]:
    """An object's properties, apart from those that only the other side sets."""
    flat = schemas.flat(schema)
    properties, required = dict(flat.get("properties", {})), flat.get("required", set())
    alternatives = _alternatives(schemas, flat)
    choices: dict[str, list[Any]] = {}
    for alternative in alternatives:
        for name, each in alternative.get("properties", {}).items():
            choices.setdefault(name, []).append(each)
    if alternatives:
        required = required | set.intersection(*(each.get("required", set()) for each in alternatives))
    properties |= {name: {"anyOf": each} for name, each in choices.items() if name not in properties}
    return [
        Field(name, each, name in required, place=place, owner=schema)
        for name, each in properties.items()
        if schemas.flat(each).get("readOnly") is not True
    ]


def convert(
    schemas: Schemas, marks: SecretMarks, fields: Sequence[Field], fixed: Mapping[str, Any] | None = None
) -> Converted:
    """`fixed` goes by the other side's names, and None is never sent. Invalid where no tool is possible."""
    fixed = fixed or {}
    fields = [field for field in fields if fixed.get(field.name, True) is not None]
    if odd := next((field.name for field in fields if "{{" in field.name), None):
        raise Invalid(f"The name of its field {quoted(odd)} has {{{{ in it.")
    needed = {field for field in fields if field.required or field.name in fixed}
    if len(needed) > limits.PARAMETERS:
        raise Invalid(f"It requires {len(needed)} fields, and a tool takes at most {limits.PARAMETERS}.")
    optional = [field for field in fields if field not in needed]
    left_out = optional[limits.PARAMETERS - len(needed) :]
    kept = needed | set(optional[: limits.PARAMETERS - len(needed)])
    parameters: dict[Field, Parameter] = {}
    taken = set(validity.CALL_OPTIONS)
    for field in (field for field in fields if field in kept):
        is_secret, inside = _secrets_of(marks, field, is_fixed=field.name in fixed)
        parameter = _parameter(schemas, field, _free_name(field.name, taken), is_secret=is_secret)
        if parameter.holds_objects and not parameter.secret:
            parameter = replace(parameter, secret_fields=inside)
        parameters[field] = _fixed(parameter, field, fixed[field.name]) if field.name in fixed else parameter
    if not left_out:
        return Converted(parameters, [])
    names = prose(", ".join(field.name for field in left_out[:100]), 500)
    return Converted(
        parameters, [f"A tool takes {limits.PARAMETERS} fields, so these are left out: {names}."]
    )


def type_of(schemas: Schemas, schema: Any) -> ValueType | None:
    flat = schemas.flat(schema)
    kinds = _own_types(flat) or {kind for each in _alternatives(schemas, flat) for kind in _own_types(each)}
    return next((kind for kind in _WIDEST_FIRST if kind in kinds), None)


def _own_types(flat: Schema) -> set[ValueType]:
    named = listing(flat.get("type")) or [flat.get("type")]
    if kinds := {_TYPES[name] for name in named if isinstance(name, str) and name in _TYPES}:
        return kinds
    if flat.get("properties") or "additionalProperties" in flat:
        return {ValueType.OBJECT}
    if "items" in flat:
        return {ValueType.ARRAY}
    return {_SCALARS[type(option)] for option in _own_options(flat) if type(option) in _SCALARS}


def _alternatives(schemas: Schemas, flat: Schema) -> list[Schema]:
    options = flat.get("anyOf", [])
    found = [schemas.flat(each) for each in options[:_MOST_ALTERNATIVES]]
    # The unread ones could allow anything.
    return [*found, {}] if len(options) > _MOST_ALTERNATIVES else found


def _own_options(flat: Schema) -> list[Any]:
    options = [flat["const"]] if "const" in flat else listing(flat.get("enum"))
    return options if len(options) <= _MOST_OPTIONS else []


def _options(schemas: Schemas, flat: Schema) -> list[Any]:
    lists = [_own_options(each) for each in _alternatives(schemas, flat)]
    return _own_options(flat) or ([option for each in lists for option in each] if all(lists) else [])


def _secrets_of(marks: SecretMarks, field: Field, *, is_fixed: bool) -> tuple[bool, tuple[str, ...]]:
    """Whether it is marked as a secret, and the names of those inside it."""
    said = [field.schema, *marks.declarations(field.owner, field.name)]
    inside = sorted({name for each in said for name in marks.names_inside(each)})
    cannot_list = len(inside) > _MOST_OPTIONS or any(not name or line(name, 200) != name for name in inside)
    # An admin who fixes a value has put it in the definition, so `writeOnly` alone does not stop them.
    is_marked = any(
        marks.is_password(each) if is_fixed else marks.is_secret(field.name, each) for each in said
    )
    return is_marked or cannot_list, tuple(inside)


def _parameter(schemas: Schemas, field: Field, name: str, *, is_secret: bool) -> Parameter:
    flat, kind = schemas.flat(field.schema), type_of(schemas, field.schema) or ValueType.STRING
    is_array = kind is ValueType.ARRAY
    items = type_of(schemas, flat.get("items")) if is_array else None
    # On an array, a parameter's constraints are for each item.
    rules, ruled = (schemas.flat(flat.get("items")), items) if is_array else (flat, kind)
    options = [each for each in _options(schemas, rules) if ruled and _fits(Parameter(name, ruled), each)]
    allowed = tuple(dict.fromkeys(each for each in options if type(each) in _SCALARS))
    is_secret |= ruled is ValueType.STRING and not allowed and is_secret_name(field.name)
    lowest, highest = _bounds(rules, ruled)
    notes = [
        prose(field.description or flat.get("description"), 700),
        *_notes(schemas, flat, rules, is_secret=is_secret),
    ]
    return Parameter(
        name,
        kind,
        description=prose("\n".join(filter(None, notes)), 2000),
        required=field.required,
        allowed=() if is_secret or len(allowed) > _MOST_OPTIONS else allowed,
        pattern=_pattern(rules) if ruled is ValueType.STRING and not allowed else None,
        minimum=None if allowed else lowest,
        maximum=None if allowed else highest,
        items=items,
        secret=is_secret,
    )


def _fits(parameter: Parameter, value: Any) -> bool:
    with suppress(Invalid):
        return type(value) in _SCALARS and check_value(parameter, value) is not None
    return False


def _notes(schemas: Schemas, flat: Schema, rules: Schema, *, is_secret: bool) -> Iterator[str]:
    if rules.get("format") in ("date", "date-time", "time", "duration", "uuid", "email", "uri"):
        yield f"Format: {rules['format']}."
    if isinstance(rules.get("pattern"), str) and _pattern(rules) is None:
        yield f"It must match {prose(rules['pattern'], 200)}"
    # Sent as a value, a default would overwrite what an update was meant to leave alone.
    if type(flat.get("default")) in _SCALARS and not is_secret:
        yield f"The default is {line(str(flat['default']), 80) or 'empty'}."
    if rules.get("properties") or rules.get("anyOf"):
        inner = fields_of(schemas, {"properties": rules["properties"], "anyOf": rules.get("anyOf")})[:40]
        shapes = (_shape(schemas, each, each.name in rules["required"]) for each in inner)
        if inner:
            yield f"Fields: {prose(', '.join(shapes), _SHAPE_CHARACTERS)}."


def _shape(schemas: Schemas, field: Field, required: bool) -> str:
    options = [
        str(each)[:40] for each in _own_options(schemas.flat(field.schema))[:9] if type(each) in _SCALARS
    ]
    kind = "|".join(options) if 0 < len(options) < 9 else type_of(schemas, field.schema) or "any"
    return f"{field.name[:80]} ({kind}{', required' if required or field.required else ''})"


def _pattern(rules: Schema) -> str | None:
    """JSON Schema's patterns match anywhere, and a parameter's must match the whole text."""
    given = rules.get("pattern")
    if not isinstance(given, str) or not 0 < len(given) <= _LONGEST_PATTERN or not given.isprintable():
        return None
    is_anchored = given[0] == "^" and given[-1] == "$" and given[-2:] != "\\$" and "|" not in given
    pattern = given if is_anchored else f"[\\s\\S]*(?:{given})[\\s\\S]*"
    with suppress(Invalid):
        compile_pattern(given)
        compile_pattern(pattern)
        return pattern
    return None


def _bounds(rules: Schema, kind: ValueType | None) -> tuple[float | None, float | None]:
    def bound(name: str, inward: int) -> float | None:
        # In OpenAPI 3.0 this is a flag, and in JSON Schema the bound itself.
        exclusive = rules.get(f"exclusive{name.title()}")
        value: Any = (
            exclusive if is_number(exclusive) else spelling.as_argument(rules.get(name), ValueType.NUMBER)
        )
        if not is_number(value) or not abs(value) < limits.LARGEST_INTEGER:
            return None
        if kind is ValueType.INTEGER and (exclusive is True or is_number(exclusive)):
            return int(math.floor(value) + 1 if inward > 0 else math.ceil(value) - 1)
        return int(value) if value == int(value) else float(value)

    if kind not in (ValueType.INTEGER, ValueType.NUMBER):
        return None, None
    lowest, highest = bound("minimum", 1), bound("maximum", -1)
    return (
        (None, None) if lowest is not None and highest is not None and lowest > highest else (lowest, highest)
    )


def _free_name(name: str, taken: set[str]) -> str:
    plain = "_".join(re.findall("[A-Za-z0-9]+", name))[:50] or f"field_{short_hash(name)}"
    if not plain[0].isalpha() or plain.lower() in validity.CALL_OPTIONS:
        plain = f"field_{plain}"
    choices = (plain, *(f"{plain}_{number}" for number in range(2, len(taken) + 3)))
    chosen = next(each for each in choices if each.lower() not in taken)
    taken.add(chosen.lower())
    return chosen


def _fixed(parameter: Parameter, field: Field, value: Any) -> Parameter:
    if parameter.secret:
        raise Invalid(f"{quoted(field.name)} is a secret, so it cannot be fixed: a definition is not secret.")
    try:
        value = check_value(parameter, spelling.as_argument(value, parameter.type, parameter.items))
    except Invalid as error:
        raise Invalid(f"The fixed value of {quoted(field.name)} {error.message}.") from None
    return replace(parameter, fixed=True, default=value)
