"""The one argument check, run by the server and again by the device."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from sealrun_shared import limits
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.patterns import places_in
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter, ValueType

_PYTHON_TYPES: dict[ValueType, tuple[type, ...]] = {
    ValueType.STRING: (str,),
    ValueType.INTEGER: (int,),
    ValueType.NUMBER: (int, float),
    ValueType.BOOLEAN: (bool,),
    ValueType.ARRAY: (list,),
    ValueType.OBJECT: (dict,),
}
_TYPE_WORDS = {
    ValueType.STRING: "a string",
    ValueType.INTEGER: "an integer",
    ValueType.NUMBER: "a number",
    ValueType.BOOLEAN: "true or false",
    ValueType.ARRAY: "an array",
    ValueType.OBJECT: "an object",
}
_TOO_LARGE = f"over the limit of {limits.ARGUMENT_BYTES // limits.KIB} KiB"
_PROBLEMS_SHOWN = 10
# A step is one character at one place in a pattern. Starting a match costs about as much as this many.
_MATCHING_STEPS, _STEPS_TO_START = 20_000_000, 500
_TOO_COSTLY = "too long to check against a pattern this large. Send less, or have the pattern simplified"


def check_arguments(parameters: Sequence[Parameter], given: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's arguments in their normal form, or Invalid with every problem."""
    settable = {parameter.name: parameter for parameter in parameters if not parameter.fixed}
    checked: dict[str, Any] = {}
    problems, steps = [], 0
    # A fixed parameter reads as unknown: the caller never learns that it exists.
    unknown = [name for name in given if name not in settable]
    for name in unknown[:_PROBLEMS_SHOWN]:
        remedy = did_you_mean(name, settable) or f" This tool takes: {', '.join(settable) or 'no arguments'}."
        problems.append(f"There is no argument {quoted(name)}.{remedy}")
    for name, parameter in settable.items():
        # Models often send null for "left out".
        if given.get(name) is not None:
            try:
                checked[name] = check_value(parameter, given[name])
            except Invalid as error:
                problems.append(f"Argument '{name}' {error.message}.")
            steps += _matching_steps(parameter, given[name])
            if steps > _MATCHING_STEPS:
                raise Invalid(" ".join(problems) or f"The arguments together are {_TOO_COSTLY}.")
        elif parameter.required and parameter.default is None:
            problems.append(f"Argument '{name}' is required: give {_TYPE_WORDS[parameter.type]}.")
    if problems:
        raise Invalid(" ".join(problems))
    if len(msgspec.json.encode(checked)) > limits.ARGUMENT_BYTES:
        raise Invalid(f"The arguments together are {_TOO_LARGE}. Send less.")
    return checked


def with_defaults(parameters: Sequence[Parameter], checked: Mapping[str, Any]) -> dict[str, Any]:
    """What the script receives: checked arguments, defaults and fixed values, in declared order."""
    values = {parameter.name: checked.get(parameter.name, parameter.default) for parameter in parameters}
    return {name: value for name, value in values.items() if value is not None}


def check_value(parameter: Parameter, value: Any) -> Any:
    """One value in its normal form. The error is the rest of a sentence, and never repeats the value."""
    _check_portable(value, depth=1)
    value = _as_type(value, parameter.type)
    if _matching_steps(parameter, value) > _MATCHING_STEPS:
        raise Invalid(f"is {_TOO_COSTLY}")
    if parameter.type is not ValueType.ARRAY:
        _check_constraints(parameter, value)
        return value
    # On an array, the constraints are for each item.
    items = []
    for number, item in enumerate(value, 1):
        try:
            items.append(_as_type(item, parameter.items) if parameter.items else item)
            _check_constraints(parameter, items[-1])
        except Invalid as error:
            raise Invalid(f"item {number} {error.message}") from None
    return items


@functools.lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> Any:
    """RE2 never backtracks, so the time that a match takes has a bound."""
    import re2  # Loaded on first use, to keep an idle device agent small.

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise Invalid(
            "is not a valid RE2 regular expression (look-around and back-references are not available)"
        ) from error


def _matching_steps(parameter: Parameter, value: Any) -> int:
    if parameter.pattern is None:
        return 0
    # RE2 still captures named groups, and carries their positions along at every step.
    width: int = (1 + compile_pattern(parameter.pattern).groups // 4) * places_in(parameter.pattern)
    texts = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
    return width * sum(map(len, texts)) + _STEPS_TO_START * len(texts)


def _as_type(value: Any, wanted: ValueType) -> Any:
    if wanted is ValueType.INTEGER and type(value) is float and value.is_integer():
        value = int(value)
        _check_portable(value, depth=1)
    # Exact types, because bool is a subclass of int.
    if type(value) not in _PYTHON_TYPES[wanted]:
        raise Invalid(f"must be {_TYPE_WORDS[wanted]}, not {_describe(value)}")
    return value


def _describe(value: Any) -> str:
    if isinstance(value, bool):
        return "a boolean"
    return next((_TYPE_WORDS[kind] for kind, types in _PYTHON_TYPES.items() if type(value) in types), "null")


def _check_constraints(parameter: Parameter, value: Any) -> None:
    if parameter.allowed and not any(_same(value, option) for option in parameter.allowed):
        options = ", ".join(msgspec.json.encode(option).decode() for option in parameter.allowed[:50])
        raise Invalid(f"must be one of {options}")
    if parameter.pattern is not None and not (
        isinstance(value, str) and compile_pattern(parameter.pattern).fullmatch(value)
    ):
        raise Invalid(f"must, as a whole, match the pattern {parameter.pattern}")
    is_number = type(value) in (int, float)
    if parameter.minimum is not None and not (is_number and value >= parameter.minimum):
        raise Invalid(f"must be at least {parameter.minimum}")
    if parameter.maximum is not None and not (is_number and value <= parameter.maximum):
        raise Invalid(f"must be at most {parameter.maximum}")


def _same(value: Any, option: Any) -> bool:
    return bool(value == option) and isinstance(value, bool) == isinstance(option, bool)


def _check_portable(value: Any, depth: int) -> None:
    """Refuse what some shell or JSON reader on the way would change."""
    if isinstance(value, str):
        if len(value) > limits.ARGUMENT_BYTES:
            raise Invalid(f"is {_TOO_LARGE}")
        if "\0" in value:
            raise Invalid("must not contain a NUL character")
        try:
            value.encode()
        except UnicodeEncodeError:
            raise Invalid("must not contain a lone surrogate") from None
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise Invalid("must be a finite number, not NaN or infinity")
    elif isinstance(value, int):
        if abs(value) > limits.LARGEST_INTEGER:
            raise Invalid("must not hold an integer beyond 2^53; use a string parameter for it")
    elif isinstance(value, list | dict):
        if depth > limits.ARGUMENT_DEPTH:
            raise Invalid(f"is nested more than {limits.ARGUMENT_DEPTH} levels deep")
        if len(value) > limits.ARGUMENT_BYTES:
            raise Invalid(f"is {_TOO_LARGE}")
        if isinstance(value, dict) and not all(isinstance(key, str) for key in value):
            raise Invalid("must have strings as keys")
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            _check_portable(child, depth + 1)
    elif value is not None:
        raise Invalid("must be a JSON value")
