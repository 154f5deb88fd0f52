"""From descriptions and JSON Schemas to definitions, without a server."""

import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from sealrun_server.catalog import templates
from sealrun_server.catalog.definition import parse_definition, publish_blockers
from sealrun_server.catalog.review.server_tools import review_server_tool
from sealrun_server.connectors.openapi import document
from sealrun_server.connectors.openapi.options import read_options
from sealrun_server.connectors.openapi.risk import risk_of
from sealrun_server.connectors.openapi.toolbox import Target, offers_of
from sealrun_server.connectors.upstream_text import literal
from sealrun_server.expressions import Fields
from sealrun_shared.arguments import check_arguments
from sealrun_shared.errors import Invalid, TooLarge
from sealrun_shared.tool import Method

BASE = "https://api.example"


def offers(paths, base=BASE, top=None, **options):
    chosen = read_options({"allowed_operations": "*"} | options, base)
    return offers_of(
        {"openapi": "3.1.0", "paths": paths, **(top or {})}, Target("api", base, 30), chosen
    ).offers


def ready(offer):
    assert offer.problem is None
    revision = parse_definition(offer.definition | {"suffix": "a"})
    review = review_server_tool(revision)
    assert publish_blockers(revision) == review.blockers == review.concerns == []
    return revision


def posting(schema, media="application/json", **operation):
    return {"/a": {"post": {"requestBody": {"content": {media: {"schema": schema}}}, **operation}}}


def parameters(schema, schemas=None, **options):
    [offer] = offers(posting(schema), top={"components": {"schemas": schemas or {}}}, **options)
    return {each.name: each for each in ready(offer).parameters}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def test_references_are_followed_through_cycles_and_never_written_out():
    schemas = {f"n{n}": {"allOf": [ref(f"n{n + 1}"), ref(f"n{n + 1}")]} for n in range(100)}
    schemas["n100"] = {"allOf": [ref("n0")], "required": ["child"], "properties": {"child": ref("n0")}}
    child = parameters(ref("n0"), schemas)["child"]
    assert (child.type, child.required, child.description) == (
        "object",
        True,
        "Fields: child (object, required).",
    )


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"type": ["integer", "null"], "exclusiveMinimum": 0}, {"type": "integer", "minimum": 1}),
        ({"type": "integer", "maximum": 9, "exclusiveMaximum": True}, {"maximum": 8}),
        ({"type": "integer", "minimum": "1", "description": "a\xa0b"}, {"minimum": 1, "description": "a b"}),
        ({"type": "integer", "maximum": 2**63}, {"maximum": None}),
        ({"anyOf": [{"type": "boolean"}, {"type": "null"}]}, {"type": "boolean"}),
        ({"type": "string", "nullable": True, "enum": ["a", None, "b"]}, {"allowed": ("a", "b")}),
        ({"oneOf": [{"const": 1}, {"const": 2}]}, {"type": "integer", "allowed": (1, 2)}),
        ({"oneOf": [{"const": "a"}, {"type": "string"}]}, {"allowed": ()}),
        ({"items": {"enum": ["x"]}}, {"type": "array", "items": "string", "allowed": ("x",)}),
        ({"allOf": [{"type": "number", "minimum": 1}, {"minimum": 2.5}]}, {"minimum": 2.5}),
        ({"pattern": "^(?!a)b$"}, {"pattern": None, "description": "It must match ^(?!a)b$"}),
        ({"format": "password", "default": "hunter2"}, {"secret": True, "description": ""}),
        ({"type": "boolean", "default": True}, {"default": None, "description": "The default is True."}),
    ],
)
def test_a_schema_becomes_a_parameter(schema, expected):
    found = parameters({"properties": {"x": schema}})["x"]
    assert {name: getattr(found, name) for name in expected} == expected


PASSWORD, TEXT = {"type": "string", "format": "password"}, {"type": "string"}
LOGIN = {"type": "object", "properties": {"user": TEXT, "code": PASSWORD}}
WRAPPERS = [
    lambda inner: {"type": "object", "properties": {"plain": TEXT, "more": inner}},
    lambda inner: {"type": "array", "items": inner},
    lambda inner: {"type": "array", "prefixItems": [{}, inner]},
    lambda inner: {"type": "object", "additionalProperties": inner},
    lambda inner: {"type": "object", "patternProperties": {"^x": inner}},
    lambda inner: {"allOf": [{"description": "First"}, inner]},
    lambda inner: {"oneOf": [{"type": "object"}, inner]},
    lambda inner: {"oneOf": [{"type": "object"}, {"type": "array"}], "anyOf": [inner]},
    lambda inner: {"type": "object", "if": {"required": ["a"]}, "then": inner},
]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from(WRAPPERS), st.booleans()), max_size=6))
def test_a_secret_field_is_found_however_it_is_wrapped(layers):
    schema, schemas = LOGIN, {}
    for number, (wrap, by_reference) in enumerate(layers):
        schemas[f"s{number}"] = schema
        schema = wrap(ref(f"s{number}") if by_reference else schema)
    found = parameters({"properties": {"x": {"type": "object", "properties": {"inner": schema}}}}, schemas)[
        "x"
    ]
    assert (found.secret, found.secret_fields) == (False, ("code",))


@pytest.mark.parametrize(
    ("name", "schema", "secret", "fields"),
    [
        ("x", {"type": "string", "writeOnly": True}, True, None),
        ("pin", {"type": "integer", "writeOnly": True}, True, None),
        ("owner_id", {"type": "integer", "writeOnly": True}, False, None),
        ("x", {"type": "boolean", "writeOnly": True}, False, None),
        ("x", {"enum": ["a", "b"], "writeOnly": True}, False, None),
        ("x", {"oneOf": [TEXT, PASSWORD]}, True, None),
        ("x", {"format": "byte", "allOf": [PASSWORD]}, True, None),
        ("x", {"additionalProperties": PASSWORD}, True, None),
        ("x", {"properties": {"vault": {"additionalProperties": PASSWORD}}}, False, ("vault",)),
        ("x", {"properties": {"far": {"properties": {"away": {"$ref": "other.yaml"}}}}}, False, ("away",)),
        ("x", {"properties": {" odd": PASSWORD}}, True, None),
        ("x", ref("tree"), False, ("pin",)),
        ("x", {"properties": {"name": TEXT}}, False, ()),
    ],
)
def test_what_counts_as_secret(name, schema, secret, fields):
    tree = {"properties": {"children": {"items": ref("tree")}, "pin": TEXT | {"writeOnly": True}}}
    found = parameters({"properties": {name: schema}}, {"tree": tree})[name]
    assert (found.secret, found.secret_fields) == (secret, fields)


def test_one_alternative_of_a_body_makes_a_field_secret():
    body = {"properties": {"code": TEXT}, "oneOf": [{"properties": {"other": TEXT}}, {"oneOf": [LOGIN, {}]}]}
    assert parameters(body)["code"].secret


def test_secrets_in_queries_and_headers_are_marked():
    declared = [
        {"name": "codes", "in": "header", "schema": {"type": "array", "items": PASSWORD}},
        {"name": "json", "in": "query", "content": {"application/json": {"schema": LOGIN}}},
        {"name": "plain", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}},
        {"name": "deep", "in": "query", "style": "deepObject", "schema": LOGIN},
        {"name": "spread", "in": "query", "schema": LOGIN},
    ]
    [offer] = offers({"/a": {"get": {"parameters": declared}}})
    found = {each.name: each.secret or each.secret_fields for each in ready(offer).parameters}
    assert found == {
        "codes": True,
        "json": True,
        "plain": None,
        "deep": ("code",),
        "user": None,
        "code": True,
    }


def test_a_write_only_field_can_be_fixed():
    assert (
        parameters({"properties": {"x": TEXT | {"writeOnly": True}}}, fixed={"x": "it"})["x"].default == "it"
    )


def test_a_pattern_matches_anywhere_as_in_json_schema():
    found = list(parameters({"properties": {"x": {"pattern": "^a|[0-9]$"}}}).values())
    assert check_arguments(found, {"x": "abc"}) and check_arguments(found, {"x": "b1"})
    with pytest.raises(Invalid):
        check_arguments(found, {"x": "b"})


def test_odd_names_are_sent_as_they_were_written():
    names = ["device", "page[size]", "page-size", "2fa", "$top", "ID", "id"]
    [offer] = offers(posting({"properties": {name: {} for name in names} | {"own": {"readOnly": True}}}))
    valid = ["field_device", "page_size", "page_size_2", "field_2fa", "top", "ID", "id_2"]
    assert ready(offer).body.body == {
        name: f"{{{{input.{each}}}}}" for name, each in zip(names, valid, strict=True)
    }


def test_past_64_fields_the_required_and_fixed_ones_stay():
    many = {"properties": {f"f{n}": {} for n in range(70)}, "required": ["f69"]}
    [offer] = offers(posting(many), fixed={"f68": "x"})
    assert {"f68", "f69"} < {each.name for each in ready(offer).parameters}
    assert "f62, f63, f64, f65, f66, f67." in offer.attention[0]


@pytest.mark.parametrize(
    ("paths", "reason"),
    [
        (posting({"$ref": "https://other.example/a.json"}), "no other is ever fetched"),
        (posting(ref("missing")), "points at nothing"),
        (posting({}, "multipart/form-data"), "multipart/form-data"),
        (posting({"properties": {"{{input.a}}": {}}}), "has {{"),
        (posting({}, parameters=[{"name": "s", "in": "cookie", "required": True}]), "cookie parameter"),
        (posting({}, servers=[{"url": "https://other.example"}]), "served by"),
        ({"/a/%2e%2e/b": {"get": {}}}, "not a plain path"),
        ({"//other.example/a": {"get": {}}}, "not a plain path"),
        ({"/{{input.a}}": {"get": {}}}, "not a plain path"),
    ],
)
def test_what_cannot_be_expressed_is_skipped_with_its_reason(paths, reason):
    [offer] = offers(paths)
    assert offer.definition is None and reason in offer.problem


@pytest.mark.parametrize(
    ("base", "server", "fallback", "path"),
    [
        (BASE, "https://other.example/v2", "", "/v2/a"),
        (BASE, "/v2/", "", "/v2/a"),
        (BASE, "https://{tenant}.example/{version}", "", "/v3/a"),
        (f"{BASE}/v2", f"{BASE}/v2", "", "/a"),
        (f"{BASE}/mine", f"{BASE}/v2", "", "/a"),
        (BASE, "http://localhost:8000/dev", f"{BASE}/v1", "/v1/a"),
        (BASE, f"{BASE}/v2", f"{BASE}/v1", "/v2/a"),
    ],
)
def test_servers_give_at_most_a_path(base, server, fallback, path):
    top = {"servers": [{"url": server, "variables": {"version": {"default": "v3"}}}]}
    [offer] = offers({"/a": {"get": {}}}, base, top, base_url_fallback=fallback)
    assert ready(offer).body.path == path


def test_options_choose_operations():
    paths = {
        "/users": {"get": {"operationId": "list", "tags": ["Users"]}, "post": {"operationId": "add"}},
        "/teams": {"get": {"operationId": "teams"}, "delete": {"operationId": "drop"}},
    }

    def chosen(**options):
        return {offer.name: offer.definition["risk"] for offer in offers(paths, **options)}

    assert chosen(allowed_operations=None) == {"list": "read_only", "teams": "read_only"}
    assert chosen(allowed_operations="post, drop") == {"add": "medium", "drop": "high"}
    assert chosen(tags_filter=["users"], requires_confirmation=["list"]) == {"list": "low"}
    assert chosen(path_filter_regex="^/te", requires_confirmation=True) == {"teams": "low", "drop": "high"}
    for misspelt in ({"requires_confirmation": "lsit"}, {"tags_filter": "user"}, {"fixed": {"team": 1}}):
        with pytest.raises(Invalid, match=next(iter(misspelt))):
            chosen(**misspelt)


def test_a_fixed_field_is_checked_and_null_is_never_sent():
    schema = {"properties": {"team": {"type": "integer"}, "token": {}}, "required": ["token"]}
    [team] = parameters(schema, fixed={"team": "7", "token": None}).values()
    assert (team.fixed, team.default) == (True, 7)
    with pytest.raises(Invalid, match="must be an integer"):
        parameters(schema, fixed={"team": "seven"})
    with pytest.raises(Invalid, match="is a secret"):
        parameters(schema, fixed={"token": "abc"})


QUEUE = {"properties": {"queue": {}}}
HAS_QUEUE = {"/b": posting(QUEUE)["/a"]}


@pytest.mark.parametrize(
    ("name", "schema"),
    [
        ("Queue", {}),
        ("ticket[queue]", {}),
        ("ticket", QUEUE),
        ("tickets", {"items": {"oneOf": [{"type": "string"}, {"additionalProperties": QUEUE}]}}),
    ],
)
def test_no_other_field_leads_to_a_fixed_one(name, schema):
    body = {"properties": {"title": {}, name: schema}}
    offer = offers(posting(body) | HAS_QUEUE, fixed={"queue": "it"})[0]
    assert [each.name for each in ready(offer).parameters] == ["title"]
    assert "could set the fixed 'queue'" in offer.attention[0]
    needed = offers(posting(body | {"required": [name]}) | HAS_QUEUE, fixed={"queue": "it"})[0]
    assert "could set the fixed 'queue'" in needed.problem


def test_json_in_a_query_cannot_stand_beside_a_fixed_field():
    where = {"name": "where", "in": "query", "content": {"application/json": {}}}
    offer = offers({"/a": {"get": {"parameters": [where]}}} | HAS_QUEUE, fixed={"queue": "it"})[0]
    assert (ready(offer).parameters, "could hold a fixed field" in offer.attention[0]) == ((), True)


def test_a_free_form_body_cannot_stand_beside_a_fixed_field():
    def problem(schema):
        return offers(posting(schema) | HAS_QUEUE, fixed={"queue": None})[0].problem

    for schema in ({}, {"type": "array"}, {"items": {"properties": {"op": {}, "path": {}}}}):
        assert "could set a fixed one" in problem(schema)
    assert problem({"items": {"type": "integer"}}) is None


@pytest.mark.parametrize(
    ("route", "name", "risk"),
    [
        ("GET /messages", "listMessages", "read_only"),
        ("GET /lists/drop", "deleteList", "high"),
        ("GET /views/drop", "remove_view", "high"),
        ("GET /deleted", "listDeleteRequests", "read_only"),
        ("GET /auth.revoke", "auth_revoke", "high"),
        ("POST /tickets", "create_ticket_tickets_post", "medium"),
        ("POST /chat.postMessage", "chat_postMessage", "high"),
        ("POST /me/sendMail", "op1", "high"),
        ("POST /tickets/{id}/comments", "op2", "high"),
        ("PUT /pages/{id}", "publishPage", "high"),
        ("DELETE /cache", "op3", "high"),
    ],
)
def test_risk(route, name, risk):
    method, path = route.split()
    assert risk_of(Method(method), name, "", path) == risk


def test_upstream_words_are_bounded_and_visible():
    [offer] = offers({"/a": {"get": {"summary": "Read\u202e {{input.a}}.", "description": "x" * 10**6}}})
    guidance = ready(offer).guidance
    assert (guidance.summary, len(guidance.description)) == ("Read<U+202E> {{input.a}}", 2000)


@given(st.text("{}'a .", max_size=12))
def test_a_literal_comes_to_its_own_text(text):
    assert templates.fill(literal(text), Fields(input={})) == text


KEYS = st.sampled_from(
    ("type", "enum", "const", "items", "allOf", "oneOf", "properties", "required", "pattern", "minimum", "$ref",
     "exclusiveMaximum", "default", "format", "description", "name", "in", "style", "schema", "content", "url")
)  # fmt: skip
WORDS = st.sampled_from(
    ("string", "integer", "array", "object", "query", "header", "password", "#", "#/paths")
)
JUNK = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4),
    max_leaves=10,
)


@settings(max_examples=100)
@given(st.dictionaries(KEYS, JUNK, max_size=5), JUNK)
def test_any_schema_gives_a_publishable_tool_or_a_reason(schema, other):
    in_query = {"name": "q", "in": "query", "schema": schema, "style": other}
    [offer] = offers(posting({"properties": {"x": schema, "y": other}}, parameters=[in_query], tags=other))
    assert offer.problem or ready(offer)


def test_yaml_has_jsons_types():
    text = "openapi: 3.0\nx: &x {200: [no, 2024-01-01, 1.5, '1', ~, true, 010]}\ny: {<<: *x, z: 1}"
    read = document.read_document(text.encode())
    assert read["y"] == {"200": ["no", "2024-01-01", 1.5, "1", None, True, "010"], "z": 1}


@pytest.mark.parametrize("write", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_description_reads_the_same_however_it_was_saved(write, encoding):
    data = {"openapi": "3.1.0", "info": {"title": "Büro"}}
    assert document.read_document(write(data).replace("\n", "\r\n").encode(encoding)) == data


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{"swagger": "2.0"}', "Swagger 2.0"),
        (b"<html>docs</html>", "not the page"),
        (b"openapi: 4.0.0", "3.0 and 3.1"),
        (b'{"openapi": ', "neither JSON nor YAML"),
        pytest.param(b"[" * 100_000, "nest", id="deep"),
    ],
)
def test_what_is_not_a_description_is_named(content, words):
    with pytest.raises(Invalid, match=words):
        document.read_document(content)


def test_an_upload_is_bounded_after_unpacking(monkeypatch):
    monkeypatch.setattr(document, "MOST_BYTES", 1000)
    with pytest.raises(TooLarge):
        document.unpacked(gzip.compress(b" " * 1001))
    with pytest.raises(Invalid, match="gzip"):
        document.unpacked(gzip.compress(b"{}")[:-3])
