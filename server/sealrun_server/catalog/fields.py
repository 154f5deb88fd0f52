"""Reading a mapping's fields by the types that the tool model declares for them."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any, TypeVar

from msgspec import Struct, inspect

from sealrun_server.catalog import spelling
from sealrun_shared import limits
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.text import quoted

Model = TypeVar("Model", bound=Struct)
Fields = Mapping[str, inspect.Field]

_CHARACTERS = {
    "suffix": 100,
    "title": 120,
    "summary": 300,
    "description": 8000,
    "tags": 64,
    "prompt": 20_000,
    "lock": limits.SOURCE_BYTES,
    "source": limits.REVISION_BYTES,  # Its real limit is in bytes, and is part of validity.
}
_OTHER_CHARACTERS = 2000
_ENTRIES = {
    "parameters": limits.PARAMETERS,
    "allowed": 1000,
    "secret_fields": 1000,
    "steps": 200,
    "otherwise": 200,
}
_OTHER_ENTRIES = 32
_ONE_LINE = ("title", "summary", "tags")
_VERBATIM = ("source", "lock", "pattern")
_WORD_LISTS = ("tags", "success_codes")
_KEYS_READ = 100


def build(model: type[Model], values: Mapping[str, Any], **overrides: Any) -> Model:
    # msgspec leaves out a default by identity, so an equal copy of one would change the revision's bytes.
    fields, given = fields_of(model), {**values, **overrides}
    return model(
        **{name: given[name] for name in fields if name in given and given[name] != fields[name].default}
    )


@functools.cache
def fields_of(struct: type) -> dict[str, inspect.Field]:
    info = inspect.type_info(struct)
    assert isinstance(info, inspect.StructType)
    return {field.name: field for field in info.fields}


def read_fields(given: Any, fields: Fields, where: str, problems: list[str]) -> dict[str, Any]:
    """The fields that hold a usable value. Each fault is added to `problems`, after `where`."""
    if not isinstance(given, Mapping):
        problems.append(f"{where}Expected fields, such as '{next(iter(fields))}: …'. Write one on each line.")
        return {}
    names = {spelling.folded(name): name for name in fields}
    named: dict[str, Any] = {}
    for key, value in itertools.islice(given.items(), _KEYS_READ):
        name = names.get(spelling.folded(key))
        if name is None:
            remedy = did_you_mean(str(key), fields) or f" Remove it, or use one of {', '.join(fields)}."
            problems.append(f"{where}There is no field {quoted(key)}.{remedy}")
        elif name in named:
            problems.append(f"{where}'{name}' is given twice, once as {quoted(key)}. Remove one.")
        else:
            named[name] = value
    values = {}
    for name, field in fields.items():
        value = named.get(name)
        # An empty string is a real default; anywhere else it is a field left empty.
        if value is None or (spelling.is_blank(value) and name not in ("default", "source")):
            if field.required:
                problems.append(f"{where}'{name}' is missing. {_how_to_add(field)}")
            continue
        try:
            values[name] = _read(name, field.type, value)
        except Invalid as error:
            ending = "" if error.message.endswith((".", "?")) else "."
            problems.append(f"{where}'{name}' {error.message}{ending}")
    return values


def _how_to_add(field: inspect.Field) -> str:
    if isinstance(field.type, inspect.EnumType):
        return f"Set it to one of {', '.join(choice.value for choice in field.type.cls)}."
    return "Add it."


def _read(name: str, kind: inspect.Type, value: Any) -> Any:
    match kind:
        case inspect.UnionType(types=options):
            # The widest option comes last: int | float | None is read as a number.
            return _read(name, [one for one in options if not isinstance(one, inspect.NoneType)][-1], value)
        case inspect.StrType():
            return _read_text(name, value)
        case inspect.BoolType():
            return spelling.as_boolean(value)
        case inspect.FloatType():
            return spelling.as_number(value)
        case inspect.IntType(ge=lowest, le=highest):
            number = spelling.as_integer(value)
            if lowest is not None and number < lowest:
                raise Invalid(f"must be at least {lowest}")
            if highest is not None and number > highest:
                raise Invalid(f"must be at most {highest}")
            return number
        case inspect.EnumType(cls=choices):
            # JSON Schema's spelling, `items: {type: string}`.
            if name == "items" and isinstance(value, Mapping):
                if [spelling.folded(key) for key in value] != ["type"]:
                    raise Invalid("takes only a type. Put constraints on the parameter itself")
                [value] = value.values()
            return spelling.as_choice(choices, value)
        case inspect.VarTupleType(item_type=item_kind):
            return _read_list(name, item_kind, value)
        case inspect.DictType(value_type=inspect.EnumType() as choices) if isinstance(value, Mapping):
            return {spelling.as_text(key): _read(name, choices, each) for key, each in value.items()}
        case inspect.DictType() if not isinstance(value, Mapping):
            raise Invalid("must hold names and values, such as {path: /}")
    # Nested fields and parameters' values are read once their neighbours are known.
    return value


def _read_text(name: str, value: Any) -> str:
    text = spelling.as_text(value)
    if name in _ONE_LINE:
        text = " ".join(text.split())
    elif name not in _VERBATIM:
        text = spelling.with_lf(text.replace("\ufeff", "")).replace("\r", "\n").strip()
    if len(text) > (limit := _CHARACTERS.get(name, _OTHER_CHARACTERS)):
        raise Invalid(f"is over the limit of {limit:,} characters. Shorten it")
    return text


def _read_list(name: str, item_kind: inspect.Type, value: Any) -> tuple[Any, ...]:
    if isinstance(value, str) and isinstance(item_kind, inspect.StructType):
        value = [value]
    elif isinstance(value, str) and name in _WORD_LISTS:
        value = value.split(",")
    items = spelling.as_list(value)
    if len(items) > (limit := _ENTRIES.get(name, _OTHER_ENTRIES)):
        raise Invalid(f"has more than {limit:,} entries. Remove some")
    if isinstance(item_kind, inspect.AnyType):
        return tuple(items)
    read = [_read(name, item_kind, item) for item in items if not spelling.is_blank(item)]
    return tuple(dict.fromkeys(read) if name in _WORD_LISTS else read)
