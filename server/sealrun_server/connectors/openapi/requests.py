"""One operation's parameters and body, as the fields of an HTTP request tool."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from sealrun_server.catalog.http_rules import check_tool_header_name
from sealrun_server.catalog.secrecy import is_secret_name
from sealrun_server.connectors.openapi.fixed import FixedNames
from sealrun_server.connectors.parameters import Converted, Field, convert, fields_of, type_of
from sealrun_server.connectors.schemas import Schema, Schemas, listing, mapping
from sealrun_server.connectors.secret_marks import SecretMarks
from sealrun_server.connectors.upstream_text import prose
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import BodyEncoding, Method, QueryStyle, ValueType

_PLACE = re.compile(r"\{([^{}]+)\}")
_JSON = re.compile(r"application/([\w.-]+\+)?json|\*/\*|application/\*")
_FORM = "application/x-www-form-urlencoded"
# Beyond those that no tool may set: OpenAPI ignores the first two, and the others can change where a request goes.
_NOT_THE_CALLERS = re.compile(
    r"accept|content-(type|encoding)|forwarded|x-(forwarded-.*|(original|rewrite)-url)"
)
_DELIMITED = {"form": QueryStyle.COMMA, "spaceDelimited": QueryStyle.SPACE, "pipeDelimited": QueryStyle.PIPE}


@dataclass
class _Inputs:
    fields: list[Field] = field(default_factory=list)
    styles: dict[str, QueryStyle] = field(default_factory=dict)
    attention: list[str] = field(default_factory=list)
    request: dict[str, Any] = field(default_factory=dict)

    def cannot_send(self, what: str, why: str, *, required: bool) -> None:
        if required:
            raise Invalid(f"It requires {what}, {why}.")
        self.attention.append(f"It goes without {what}, {why}.")


@dataclass(frozen=True)
class Requests:
    schemas: Schemas
    fixed: Mapping[str, Any]
    # In lower case: the headers that are the connector's to send.
    supplied: frozenset[str]
    # Those of `fixed` that some tool has.
    fixed_names: set[str] = field(default_factory=set)

    @cached_property
    def _names(self) -> FixedNames:
        return FixedNames(self.fixed)

    @cached_property
    def _marks(self) -> SecretMarks:
        return SecretMarks(self.schemas)

    def of(self, method: Method, path: str, item: Schema, operation: Schema) -> tuple[Converted, Schema]:
        """The parameters, and the definition's fields that use them."""
        inputs = _Inputs()
        in_path = dict.fromkeys(_PLACE.findall(path))
        declared = {(each["in"], each["name"]): each for each in self._parameters(item, operation)}
        for name in in_path:
            if self.fixed.get(name, True) is None:
                raise Invalid(f"Its path needs {quoted(name)}, so that cannot be fixed as null.")
            self._add_parameter(inputs, declared.get(("path", name), {"in": "path", "name": name}))
        for (place, name), parameter in declared.items():
            if place != "path" and (place != "header" or self._is_for_callers(name)):
                self._add_parameter(inputs, parameter)
        if body := self.schemas.resolved(operation.get("requestBody")):
            self._add_body(inputs, method, body)

        inputs.fields = list(self._without_ways_round(inputs))
        found = convert(self.schemas, self._marks, inputs.fields, self.fixed)
        places, query = found.templates("path"), found.templates("query")
        styled = query | found.templates("body")
        self.fixed_names.update(each.name for each in inputs.fields if each.name in self.fixed)
        request = inputs.request | {
            "method": method.value,
            "path": _PLACE.sub(lambda place: places[place[1]], path),
            "query": query,
            "styles": {name: style.value for name, style in inputs.styles.items() if name in styled},
            "headers": inputs.request.get("headers", {}) | found.templates("header"),
        }
        if "encoding" in request:
            request["body"] = found.templates("whole").get("body") or found.templates("body")
        return Converted(found.parameters, inputs.attention + found.attention), request

    def _without_ways_round(self, inputs: _Inputs) -> Iterator[Field]:
        for each in inputs.fields:
            if each.name not in self.fixed and (
                held := self._names.set_by(each.name) or self._names.inside(self.schemas, each.schema)
            ):
                why = f"through which a caller could set the fixed {quoted(held)}"
                inputs.cannot_send(quoted(each.name), why, required=each.required)
            else:
                yield each

    def _is_for_callers(self, header: str) -> bool:
        try:
            check_tool_header_name(header)
        except Invalid:
            return False
        return header.lower() not in self.supplied and not _NOT_THE_CALLERS.fullmatch(header.lower())

    def _parameters(self, *owners: Schema) -> Iterator[Schema]:
        for given in (each for owner in owners for each in listing(owner.get("parameters"))):
            parameter = self.schemas.resolved(given)
            if not isinstance(parameter.get("name"), str) or not isinstance(parameter.get("in"), str):
                raise Invalid("One of its parameters lacks `name` or `in`.")
            yield parameter

    def _add_parameter(self, inputs: _Inputs, parameter: Schema) -> None:
        name, place = parameter["name"], parameter["in"]
        required = place == "path" or parameter.get("required") is True
        schema, content = parameter.get("schema"), mapping(parameter.get("content"))
        kind = type_of(self.schemas, schema)
        style = prose(parameter.get("style"), 40) or ("form" if place == "query" else "simple")
        explodes = parameter.get("explode", style == "form") is True
        one = Field(name, schema, required, parameter.get("description"), place)
        why = None
        if place not in ("path", "query", "header"):
            why = "which a tool cannot send"
        elif content and self.fixed and name not in self.fixed:
            why = "whose text could hold a fixed field"
        elif content:
            # A value in a media type of its own is that text, written by the caller.
            told = f"{prose(one.description, 600)} Written as {prose(next(iter(content)), 60)}."
            written = mapping(next(iter(content.values()))).get("schema")
            inputs.fields.append(Field(name, self._as_text(name, written), required, told, place))
        elif place != "query":
            if style != "simple" or kind is ValueType.OBJECT:
                why = f"which is written in the style {quoted(style)} as {kind or 'text'}"
            elif kind is ValueType.ARRAY:
                told = f"{prose(one.description, 600)} Put commas between several."
                inputs.fields.append(Field(name, self._as_text(name, schema), required, told, place))
            else:
                inputs.fields.append(one)
        elif kind is ValueType.OBJECT and style == "form" and explodes:
            inner = fields_of(self.schemas, schema, place)
            inputs.fields += [replace(f, required=required and f.required) for f in inner]
            why = None if inner else "an object whose fields are not named"
        elif kind is ValueType.OBJECT and style != "deepObject":
            why = f"an object in the style {quoted(style)}"
        else:
            inputs.fields.append(one)
            if kind in (ValueType.OBJECT, ValueType.ARRAY) and (own_style := _style_of(parameter)):
                inputs.styles[name] = own_style
        if why:
            what = f"the {prose(place, 20)} parameter {quoted(name)}"
            inputs.cannot_send(what, why, required=required or name in self.fixed)

    def _as_text(self, name: str, schema: Any) -> Schema:
        """For a value that the caller writes out as one text, which is secret if any part of it is."""
        marks, named = self._marks, self.schemas.flat(schema).get("properties", ())
        is_secret = (
            marks.is_secret(name, schema) or marks.names_inside(schema) or any(map(is_secret_name, named))
        )
        return {"type": "string", "format": "password"} if is_secret else {"type": "string"}

    def _add_body(self, inputs: _Inputs, method: Method, body: Schema) -> None:
        content = {
            name.partition(";")[0].strip().lower(): mapping(each)
            for name, each in mapping(body.get("content")).items()
        }
        required = body.get("required") is True
        choices = ("application/json", *filter(_JSON.fullmatch, content), _FORM)
        media = next((name for name in choices if name in content), None)
        if not content:
            return None
        if method is Method.GET:
            return inputs.cannot_send("a body", "which a GET cannot have", required=required)
        if media is None:
            raise Invalid(f"Its body is {prose(', '.join(content), 120)}, and a tool sends JSON or a form.")
        schema = content[media].get("schema")
        kind, flat = type_of(self.schemas, schema), self.schemas.flat(schema)
        inputs.request["encoding"] = (BodyEncoding.FORM if media == _FORM else BodyEncoding.JSON).value
        if media.endswith("+json"):
            inputs.request["headers"] = {"Content-Type": media}
        fields = fields_of(self.schemas, schema, "body")
        if fields or (kind is ValueType.OBJECT and flat.get("additionalProperties") is False):
            inputs.fields += fields
        else:
            self._add_whole_body(
                inputs,
                Field(
                    "body", schema if kind else {"type": "object"}, required, body.get("description"), "whole"
                ),
            )
        for name, how in mapping(content[media].get("encoding")).items() if media == _FORM else ():
            if style := _style_of(mapping(how)):
                inputs.styles[name] = style
        return None

    def _add_whole_body(self, inputs: _Inputs, body: Field) -> None:
        kind = type_of(self.schemas, body.schema)
        if kind is ValueType.ARRAY:
            kind = type_of(self.schemas, self.schemas.flat(body.schema).get("items"))
        # Such a body can also name a field in a value, as a JSON Patch does.
        if self.fixed and "body" not in self.fixed and kind in (ValueType.OBJECT, ValueType.ARRAY, None):
            raise Invalid(
                "Its body has no named fields, so a caller could set a fixed one there. "
                "Give it a connector without `fixed`."
            )
        inputs.fields.append(body)


def _style_of(how: Schema) -> QueryStyle | None:
    style = prose(how.get("style"), 40) or "form"
    if style == "deepObject":
        return QueryStyle.DEEP
    return None if how.get("explode", style == "form") is True else _DELIMITED.get(style)
