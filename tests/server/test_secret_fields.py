"""A secret inside an argument reaches its service, and is kept nowhere on the way."""

import base64
import gzip
import json
from secrets import token_hex

import pytest

from sealrun_server.catalog.definition import parse_definition
from sealrun_server.catalog.importing import merging
from sealrun_server.catalog.secrecy import Secrecy
from sealrun_server.runs.secrets import without_secrets
from sealrun_shared.errors import SealrunError
from tests.support.flows import publish_flow
from tests.support.http_api import http_api, publish_http, run
from tests.support.installation import call, definition, unique
from tests.support.oauth import console_of

TEXT = {"type": "string"}
LOGIN = {"type": "object", "properties": {"kind": TEXT, "phrase": TEXT | {"format": "password"}}}
ACCOUNT = {"type": "object", "properties": {"role": TEXT, "logins": {"type": "array", "items": LOGIN}}}
BODY = {"type": "object", "properties": {"name": TEXT, "account": ACCOUNT}}
DESCRIPTION = {
    "openapi": "3.1.0",
    "paths": {
        "/users": {
            "post": {
                "operationId": "addUser",
                "requestBody": {"content": {"application/json": {"schema": BODY}}},
            }
        }
    },
}


def account(phrase):
    return {"role": "auditor", "logins": [{"kind": "desktop", "phrase": phrase}]}


@pytest.fixture
def phrase():
    return f"pw-{token_hex(8)}"


@pytest.fixture
def service():
    with http_api() as api:
        api.answer = lambda request: (200, json.loads(request.body))
        yield api


def sync(site, connector):
    packed = base64.b64encode(gzip.compress(json.dumps(DESCRIPTION).encode())).decode()
    [synced] = site.api.post("connectors", connector, "sync", description=packed)["tools"]
    site.api.post("tools", synced["id"], "publish")
    return synced["id"]


@pytest.fixture
def tool(site, service):
    tool_id = sync(site, service.connect(site, kind="openapi", options={"allowed_operations": "*"}))
    site.api.put("tools", tool_id, "approval", policy="auto")
    return tool_id


def publish_as_first_release_synced_it(site, tool):
    saved = site.api.get("tools", tool)["definition"]
    for parameter in saved["parameters"]:
        parameter.pop("secret_fields", None)
    site.api.post("tools", tool=tool, definition=saved)
    site.api.post("tools", tool, "publish")
    site.api.put("tools", tool, "approval", policy="auto")


def assert_kept_nowhere(site, phrase):
    tables = ("runs", "executions", "flow_steps", "audit_entries")
    rows = [row for table in tables for row in site.sql(f"SELECT * FROM {table}")]
    cells = (bytes(cell) if isinstance(cell, memoryview) else cell for row in rows for cell in row)
    assert not any(phrase in str(cell) for cell in cells)
    files = [site.server.log, *site.folder.path.glob(f"{site.folder.database.name}*")]
    assert not any(phrase.encode() in file.read_bytes() for file in files)


async def test_an_approver_sees_all_but_the_secret(site, service, tool, phrase):
    site.api.put("tools", tool, "approval", policy="confirm")
    site.api.put("tools", tool, "ai-access", on=True)
    arguments, shown = ({"name": "dana", "account": account(each)} for each in (phrase, "(hidden)"))
    async with site.mcp(site.add_client(scope={"connectors": [tool.split(".")[2]]})) as client:
        asked = await call(
            client, "run_tool", tool=tool, arguments=arguments, approval_reason=f"To set {phrase}"
        )
    pending = site.json("approval", "show", asked["run_id"])
    assert (pending["arguments"], pending["reason"]) == (shown, "To set (hidden)")
    assert_kept_nowhere(site, phrase)

    site.api.post("approvals", asked["run_id"], "approve", always_seconds=60)
    assert site.finished(asked["run_id"])["output"]["account"] == account("[secret]")
    assert json.loads(service.seen[0].body) == arguments
    assert [rule["arguments"] for rule in site.api.get("policy", "rules") if rule["tool"] == tool] == [shown]
    assert phrase not in site.http(site.folder.admin_token.read_text()).get("/api/v1/audit/export").text
    assert_kept_nowhere(site, phrase)


def test_a_field_is_secret_by_its_name_too(site, service, phrase):
    parameters = [{"name": "extra", "type": "object"}]
    tool = publish_http(
        site, service.connect(site), method="POST", body="{{input.extra}}", parameters=parameters
    )
    result = run(
        site, tool, extra={"user": "dana-smith", "db": {"New_Password": phrase, "api_key": [phrase[::-1]]}}
    )
    assert result["output"] == {
        "user": "dana-smith",
        "db": {"New_Password": "[secret]", "api_key": ["[secret]"]},
    }
    assert_kept_nowhere(site, phrase)


@pytest.mark.parametrize(
    "value", [{"password": {"value": "p"}}, {"api_key": [["p"]]}, {"apiKeys": ["p"]}, {"secrets": [{"v": 1}]}]
)
def test_a_secret_name_hides_whatever_shape_it_holds(value):
    plain = {"tokens": 5, "reset_password": True}
    assert (
        without_secrets({"x": value | plain}, {"x": Secrecy()})["x"]
        == dict.fromkeys(value, "(hidden)") | plain
    )


def test_a_tool_synced_without_secret_fields_hides_all_inner_text_until_the_next_sync(
    site, service, tool, phrase
):
    def asked():
        site.api.put("tools", tool, "approval", policy="confirm")
        run_id = run(site, tool, name="dana", account=account(phrase) | {"seats": 3})["run_id"]
        shown = site.api.get("approvals", run_id)["arguments"]
        site.api.post("approvals", run_id, "approve")
        assert site.finished(run_id)["status"] == "succeeded"
        return shown

    publish_as_first_release_synced_it(site, tool)
    shown = asked()
    assert (shown["name"], shown["account"]["seats"]) == ("dana", 3)
    assert "in later requests" in shown["account"]["role"]
    assert json.loads(service.seen[0].body)["account"]["logins"][0]["phrase"] == phrase

    # The first release remembered having synced the tool without them.
    site.sql(
        "UPDATE revisions SET imported_fields = :none WHERE tool_id = :id",
        none=fingerprints(site, tool),
        id=tool,
    )
    sync(site, tool.split(".")[2])
    assert asked()["account"] == account("(hidden)") | {"seats": 3}
    assert_kept_nowhere(site, phrase)


async def test_what_the_first_release_recorded_is_hidden_when_it_is_shown(site, tool, phrase):
    publish_as_first_release_synced_it(site, tool)
    site.api.put("tools", tool, "approval", policy="confirm")
    site.api.put("tools", tool, "ai-access", on=True)
    arguments = {"name": "dana", "account": account(phrase)}
    async with site.mcp(site.add_client(scope={"connectors": [tool.split(".")[2]]})) as client:
        run_id = (await call(client, "run_tool", tool=tool, arguments=arguments))["run_id"]
    site.api.post("approvals", run_id, "approve", always_seconds=60)
    site.finished(run_id)
    site.sql("UPDATE runs SET arguments = :plain WHERE id = :id", plain=json.dumps(arguments), id=run_id)

    [rule] = [each for each in site.api.get("policy", "rules") if each["tool"] == tool]
    for shown in (json.dumps(rule), console_of(site, site.api).get(f"/runs/{run_id}").text):
        assert "dana" in shown
        assert phrase not in shown


def fingerprints(site, tool):
    revision = parse_definition(site.api.get("tools", tool)["definition"])
    return json.dumps(merging.fingerprints(revision)).encode()


def adding(tool, value):
    return {"key": "add", "tool": tool, "arguments": {"account": value}}


def test_a_flow_passes_a_secret_input_into_a_secret_field(site, service, tool, phrase):
    inputs = [{"name": "pin", "secret": True}]
    flow = publish_flow(site, [adding(tool, account("{{input.pin}}"))], parameters=inputs, approval="auto")
    assert run(site, flow, pin=phrase)["output"] == {"account": account("[secret]")}
    assert json.loads(service.seen[0].body) == {"account": account(phrase)}
    assert_kept_nowhere(site, phrase)


@pytest.mark.parametrize(
    ("value", "secret", "problem"),
    [
        (account("{{input.pin}}"), False, "Make that secret"),
        (account("hunter2"), False, "written into it"),
        ({"role": "{{input.pin}}"}, True, "account.role', which is not secret"),
        (account("x{{input.pin}}"), True, "only whole"),
    ],
)
def test_a_flow_that_would_record_a_secret_is_not_published(site, tool, value, secret, problem):
    with pytest.raises(SealrunError, match=problem):
        publish_flow(site, [adding(tool, value)], parameters=[{"name": "pin", "secret": secret}])


def test_a_flows_input_is_hidden_as_its_steps_would_hide_it(site, service, tool, phrase):
    one, many = [{"name": "one", "type": "object"}], [{"name": "many", "type": "array"}]
    inner = publish_flow(site, [adding(tool, "{{input.one}}")], parameters=one)
    calling = {"key": "call", "tool": inner, "arguments": {"one": "{{item}}"}}
    for each, given, shown in (
        (calling, account(phrase), account("(hidden)")),
        (
            adding(tool, account("{{item.pin}}")),
            {"who": "dana", "pin": phrase},
            {"who": "dana", "pin": "(hidden)"},
        ),
    ):
        steps = [{"key": "each", "loop": "{{input.many}}", "steps": [each]}]
        flow = publish_flow(site, steps, parameters=many, approval="auto", output="{{input.many}}")
        assert run(site, flow, many=[given])["status"] == "succeeded"
        assert json.loads(service.seen.pop().body) == {"account": account(phrase)}
        [entry] = site.api.get("audit", tool=flow, action="run.requested")
        assert entry["details"]["arguments"] == {"many": [shown]}
    assert_kept_nowhere(site, phrase)


def test_a_flow_around_a_tool_without_secret_fields_records_no_secret(site, service, tool, phrase):
    publish_as_first_release_synced_it(site, tool)
    steps = [adding(tool, account("{{input.pin}}"))]
    flow = publish_flow(site, steps, parameters=[{"name": "pin"}], approval="auto")
    assert run(site, flow, pin=phrase)["status"] == "succeeded"
    assert json.loads(service.seen[0].body) == {"account": account(phrase)}
    assert_kept_nowhere(site, phrase)


def test_a_script_cannot_have_secret_fields(site):
    parameters = [{"name": unique("p"), "type": "object", "secret_fields": ["pin"]}]
    with pytest.raises(SealrunError, match="only for HTTP and MCP"):
        site.api.post("tools", definition=definition(parameters=parameters))
