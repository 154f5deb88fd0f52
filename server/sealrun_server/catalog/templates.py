"""Values with {{expressions}} in them. Only an author's own text is ever read as a template."""

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from sealrun_server.catalog import spelling
from sealrun_server.expressions import LONGEST, OUTER_NAMES, Expression, Fields, Unknown, nearest_fields
from sealrun_shared import limits
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter

# Greedy in its braces, so that an expression may end with one of its own.
_PLACE = re.compile(r"\{\{(.{0,600}?\}*)\}\}", re.DOTALL)
# The first {{ that is never closed takes the rest, so that no later one is searched from.
_PLACE_OR_REST = re.compile(rf"{_PLACE.pattern}|(\{{\{{).*", re.DOTALL)
_QUOTED = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""")
MOST_PLACES = 1000
FILLED_CHARACTERS = 4 * limits.MIB
EVALUATION_SECONDS = 2
# Up to these, filling takes a few milliseconds at worst.
_LIGHT_CHARACTERS, _LIGHT_BYTES = 2000, 50_000
# Not ||, which would replace a real false too.
_FALLBACK = "add a fallback with not_null(VALUE, FALLBACK)"
_LEFT_OUT: Any = object()


@functools.lru_cache(maxsize=4096)
def expression(text: str) -> Expression:
    """For a condition, which may be written with or without the braces."""
    bare = text.strip()
    if is_one_expression(bare):
        bare = bare[2:-2].strip()
    elif len(bare) <= LONGEST:
        if any(_PLACE.search(each) for each in _QUOTED.findall(bare)):
            raise Invalid(
                f"{quoted(bare)} has braces inside quotes, where they are only text. Drop the quotes."
            )
        bare = _PLACE.sub(lambda place: f"({place[1]})", bare)
    return Expression(bare, bare[:80], outer_names=OUTER_NAMES)


def first_true(conditions: Iterable[str], root: Fields, *, names_fields: bool = True) -> int | None:
    """Its number, from 1. One that cannot be told is an error, since taking it for false would choose a branch."""
    for number, condition in enumerate(conditions, 1):
        truth = expression(condition).truth(root).value
        if isinstance(truth, Unknown):
            why = _explained(truth, names_fields, "allow for that with not_null(FIELD, FALLBACK)")
            raise Invalid(f"The condition {quoted(condition)} cannot be judged{why}")
        if truth:
            return number
    return None


def is_light(expressions: Sequence[Expression], size: int) -> bool:
    """Whether they may run on the event loop, over that many bytes of JSON. All others go to a helper process."""
    return (
        all(each.is_light for each in expressions)
        and sum(each.length for each in expressions) <= _LIGHT_CHARACTERS
        and size * len(expressions) <= _LIGHT_BYTES
    )


def _explained(unknown: Unknown, names_fields: bool, fallback: str) -> str:
    nearest = nearest_fields(*unknown.lacked) if unknown.lacked and names_fields else ""
    remedy = f" Correct it, or {fallback}." * unknown.is_missing
    if unknown.is_in_items:
        remedy = " Correct it, or leave out the items without a value first, as in LIST[?FIELD != null]."
    return f", because {unknown.reason}.{nearest}{remedy}"


def _reads_what_was_left_out(found: Expression, root: Fields) -> bool:
    """An input that the caller did not give, or a step that a branch skipped."""
    return any(
        (name == "input" and root["input"].get(key) is None)
        or (name == "steps" and (root["steps"].get(key) or {}).get("output") is None)
        for name, key in found.references
    )


def too_many_places(value: Any) -> str | None:
    """Judged before any of them is parsed."""
    is_over = str(value).count("{{") > MOST_PLACES
    return f"has more than {MOST_PLACES:,} expressions. Use fewer" if is_over else None


def expressions_in(value: Any) -> Iterator[Expression]:
    if isinstance(value, str):
        yield from map(expression, _PLACE.findall(value))
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from expressions_in(each)


def unknown_inputs(call: object, fields: Iterable[str], parameters: Iterable[Parameter]) -> list[str]:
    """Faults in those fields of a call. Unnoticed, a mistyped name would pass for a value that was left out."""
    names, found = [parameter.name for parameter in parameters], []
    for field in fields:
        expressions = (each.among(["input"]) for each in expressions_in(getattr(call, field)))
        for root, name in (pair for each in expressions for pair in each.references):
            if root != "input":
                found.append(f"'{field}' reads '{root}', which does not exist. Write input.NAME.")
            elif name and name not in names:
                found.append(
                    f"'{field}' reads input.{name}, which is not a parameter.{did_you_mean(name, names)}"
                )
    return list(dict.fromkeys(found))


def without_expressions(text: str) -> str:
    """The author's own characters, with an x for each value."""
    return _PLACE.sub("x", text)


def is_one_expression(value: Any) -> bool:
    place = isinstance(value, str) and _PLACE.match(value)
    return bool(place and place.end() == len(value))


def read_templates(fields: dict[str, Any], names: Iterable[str]) -> list[str]:
    """Gives those of a definition's fields JSON's types, in place, and returns their faults."""
    found = []
    for name in (name for name in names if name in fields):
        try:
            if fault := too_many_places(fields[name]):
                raise Invalid(fault)
            fields[name] = _typed(fields[name], as_written=name in ("query", "headers"))
            found += [f"'{name}': {fault}" for fault in _faults(fields[name])]
        except Invalid as error:
            found.append(f"'{name}' {error.message}.")
    return found


def _typed(value: Any, *, as_written: bool) -> Any:
    """What is sent as text stays as it was written: 1.10 is not 1.1."""
    if as_written and isinstance(value, dict):
        value = {name: str(each) if isinstance(each, str) else each for name, each in value.items()}
    return spelling.as_argument(value, None)


def _faults(value: Any, depth: int = 0) -> Iterator[str]:
    """Why this cannot be stored as a template."""
    if depth > limits.ARGUMENT_DEPTH:
        yield f"It is nested more than {limits.ARGUMENT_DEPTH} levels deep. Flatten it."
    elif isinstance(value, dict | list | tuple):
        if isinstance(value, dict) and not all(isinstance(key, str) and "{{" not in key for key in value):
            yield 'A name must be plain text. Put a value in quotes, as in "{{input.path}}".'
        for each in value.values() if isinstance(value, dict) else value:
            yield from _faults(each, depth + 1)
    elif isinstance(value, str) and any(each[2] for each in _PLACE_OR_REST.finditer(value)):
        yield f"{quoted(value)} has {{{{ without its }}}}. For the braces themselves, write {{{{'{{{{'}}}}."
    elif isinstance(value, str):
        if "\0" in value:
            yield "It holds a NUL character. Remove it."
        try:
            value.encode()
            for found in expressions_in(value):
                found.check_conditions(is_one=False)
        except UnicodeEncodeError:
            yield "It holds half of a character. Type it again."
        except Invalid as error:
            yield error.message
    elif not (value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))):
        yield "It holds something that JSON cannot. Put it in quotes."


class _Allowance:
    """One expression's cost is bounded, but a template may hold many, and each may stand for much."""

    def __init__(self) -> None:
        self._room = FILLED_CHARACTERS

    def spend(self, value: Any) -> None:
        """Measured without writing it out, since its parts may be shared many times over."""
        pending = [value]
        while pending:
            each = pending.pop()
            self._room -= 1 + (len(each) if isinstance(each, str | list | dict) else 1)
            if self._room < 0:
                raise Invalid(
                    f"Its values come to more than {FILLED_CHARACTERS // limits.MIB} MiB. Pass less."
                )
            if isinstance(each, list | dict):
                pending += [*each, *each.values()] if isinstance(each, dict) else each


def fill(
    value: Any,
    root: Fields,
    *,
    strict: bool = True,
    gapless: bool = False,
    encode: Callable[[str], str] = str,
    takes_part: bool = False,
    names_fields: bool = True,
) -> Any:
    """A text that is one expression becomes that value, with its type. In any other, each is written as text.

    An input that the caller left out is null. When strict, any other expression without a value is an error,
    since leaving it out would quietly give a parameter its default. When gapless, so is such an input inside
    longer text: /home/{{input.user}} must not become /home/. With `takes_part`, a list or an object of which
    only some is there counts as a value. Otherwise, what cannot be told is always an error: as null, it would
    pass for an answer.
    """
    allowance = _Allowance()

    def value_of(text: str, *, is_in_text: bool) -> Any:
        found = expression(text).value(root).value
        if isinstance(found, Unknown):
            if not takes_part or found.known is None:
                verdict = "has no value" if found.is_missing else "cannot be judged"
                why = _explained(found, names_fields, _FALLBACK)
                raise Invalid(f"{{{{{text}}}}} {verdict}{why}")
            found = found.known
        if found is None:
            if strict:
                is_allowed = not (is_in_text and gapless) and bool(re.fullmatch(r"\s*input\.\w+\s*", text))
            else:
                is_allowed = not is_in_text or _reads_what_was_left_out(expression(text), root)
            if not is_allowed:
                raise Invalid(f"{{{{{text}}}}} has no value. Correct it, or {_FALLBACK}.")
        allowance.spend(found)
        return found

    def filled(part: Any) -> Any:
        if isinstance(part, dict):
            return {name: filled(each) for name, each in part.items()}
        if isinstance(part, list | tuple):
            return [filled(each) for each in part]
        if not isinstance(part, str):
            return part
        if encode is str and is_one_expression(part):
            return value_of(part[2:-2], is_in_text=False)
        return _PLACE.sub(lambda place: encode(as_text(value_of(place[1], is_in_text=True))), part)

    return filled(value)


def fill_given(template: Any, root: Fields) -> Any:
    """Without what was left out, or what held nothing else: an empty list could clear the service's own."""
    value = _given(template, fill(template, root, gapless=True, takes_part=True), is_whole=True)
    return None if value is _LEFT_OUT else value


def _given(template: Any, value: Any, *, is_whole: bool = False) -> Any:
    kept: dict[str, Any] | list[Any]
    if isinstance(template, dict):
        named = ((name, _given(each, value[name])) for name, each in template.items())
        kept = {name: each for name, each in named if each is not _LEFT_OUT}
    elif isinstance(template, list | tuple):
        kept = [each for each in map(_given, template, value) if each is not _LEFT_OUT]
    else:
        return _LEFT_OUT if value is None and template is not None else value
    return _LEFT_OUT if template and not kept and not is_whole else kept


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else msgspec.json.encode(value).decode()
