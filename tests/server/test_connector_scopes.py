"""A scope covers a connector only if it names it, and its summary says all that it allows."""

import re
import shlex

import pytest
from msgspec import Struct

from sealrun_server.access.scope import EVERYTHING
from sealrun_shared.errors import SealrunError
from sealrun_shared.tool import Guidance, Revision
from tests.support.flows import flow_definition, publish_flow
from tests.support.http_api import http_api, publish_http
from tests.support.installation import call, refusal, unique
from tests.support.oauth import App, console_of, works

WITHOUT_CONNECTORS = """{"all_devices": true, "device_ids": [], "device_tags": [], "max_risk": "high",
    "own_devices": false, "tool_tags": [], "tools": []}"""


@pytest.fixture
def api():
    with http_api() as server:
        yield server


def open_tool(site, connector, **fields):
    tool = publish_http(site, connector, **fields)
    site.api.put("tools", tool, "ai-access", on=True)
    return tool


def operator_in(site, **scope):
    person = site.add_person("operator")
    return person, site.api.post("groups", name=unique("help desk "), members=[person.name], scope=scope)[
        "name"
    ]


def refused(person, tool):
    with pytest.raises(SealrunError) as caught:
        person.post("runs", tool=tool)
    return caught.value.message


def follow(site, remedy):
    return site.json(*shlex.split(re.search(r"`sealrun (.*?)`", remedy)[1]))


@pytest.mark.parametrize("scope", [{}, {"device_tags": ["lab"]}, {"all_devices": True, "tools": ["*"]}])
def test_a_group_reaches_no_connector_that_it_does_not_name(site, api, scope):
    named, other = api.connect(site), api.connect(site)
    operator, group = operator_in(site, **scope, connectors=[named.upper()])
    tool = open_tool(site, other)
    remedy = refused(operator, tool)
    assert api.seen == []

    assert follow(site, remedy)["scope"]["connectors"] == sorted([named, other])
    assert operator.post("runs", tool=tool)["status"] == "succeeded"
    assert site.json("group", "set", group, "--connector", "")["scope"]["connectors"] == []
    assert other in refused(operator, tool)
    assert len(api.seen) == 1


def test_one_scope_must_cover_both_the_tool_and_its_connector(site, api):
    connector = api.connect(site)
    operator, _ = operator_in(site, connectors=[connector], max_risk="read_only")
    site.api.post("groups", name=unique("wide"), members=[operator.name], scope={"all_devices": True})
    assert "no one scope" in refused(operator, open_tool(site, connector, method="POST"))
    site.api.patch("people", operator.name, roles=["builder"])
    assert "the operator role" in refused(operator, open_tool(site, connector))
    assert api.seen == []


def test_a_member_who_is_no_operator_is_told_so(site, api):
    connector, member = api.connect(site), site.add_person("approver")
    tool = open_tool(site, connector)
    options = "--member", member.name, "--connector", connector
    added = site.cli("group", "add", unique("g"), *options, "--tool", tool, "--tool", "custom.typo*").stdout
    assert f"gain nothing from the scope: {member.name}." in added and "matches custom.typo* yet" in added
    remedy = refused(member, tool)
    assert "is not one" in remedy and "--connector" not in remedy
    assert follow(site, remedy)["roles"] == ["approver", "operator"]
    assert member.post("runs", tool=tool)["status"] == "succeeded"


@pytest.mark.parametrize(
    ("scope", "named"),
    [
        ({"tools": ["custom.ro"]}, "any flows among those tools"),
        ({"tools": ["*.Calculator"]}, "calculator, any flows among those tools"),
        ({"tool_tags": ["disk"]}, "any flows among those tools"),
        ({"max_risk": "read_only"}, "calculator, datetime, flows"),
    ],
)
def test_a_summary_names_the_servers_tools_that_the_client_may_run(site, scope, named):
    summary = site.api.post("clients", name=unique("c"), scope=scope)["scope_summary"]
    assert summary.partition("in the server (")[2].startswith(f"{named})")


async def test_an_admins_client_reaches_only_the_connectors_that_it_names(site, api, away):
    name, tool = unique("c"), open_tool(site, api.connect(site))
    async with site.mcp(site.add_client(name, scope={"devices": [away.name]})) as client:
        hidden = await refusal(client, "run_tool", tool=tool)
        assert "--connector" in hidden
        assert hidden == (await refusal(client, "run_tool", tool=tool + "x")).replace(tool + "x", tool)
        assert api.seen == []

        changed = follow(site, site.json("policy", "explain", tool, "--client", name)["why"])
        assert changed["scope"]["devices"] == [away.name]
        assert (await call(client, "run_tool", tool=tool))["status"] == "succeeded"


async def test_a_client_that_names_a_connector_still_needs_an_owner_who_may_use_it(site, api):
    connector, (owner, _) = api.connect(site), operator_in(site)
    async with site.mcp(site.add_client(owner=owner.name, scope={"connectors": [connector]})) as client:
        assert "denied" in await refusal(client, "run_tool", tool=open_tool(site, connector))
    assert api.seen == []


def test_a_flow_does_not_begin_unless_every_connector_that_it_calls_is_named(site, api):
    named, other = api.connect(site), api.connect(site)
    inner = publish_flow(site, [{"key": "b", "tool": open_tool(site, other)}], approval="auto")
    steps = [{"key": "a", "tool": open_tool(site, named)}, {"key": "inner", "tool": inner}]
    flow, (operator, _) = publish_flow(site, steps, approval="auto"), operator_in(site, connectors=[named])
    site.api.patch("people", operator.name, roles=["operator", "builder"])
    remedy = refused(operator, flow)
    with pytest.raises(SealrunError, match=f"--connector {other}"):
        operator.post("tests", definition=flow_definition(steps[1:]))
    assert api.seen == []

    follow(site, remedy)
    assert operator.post("runs", tool=flow)["status"] == "succeeded"
    assert len(api.seen) == 2


def test_taking_a_connector_away_cancels_what_waits(site, api):
    connector = api.connect(site)
    tool, (operator, group) = open_tool(site, connector), operator_in(site, connectors=[connector])
    site.api.put("tools", tool, "approval", policy="confirm")
    run_id = operator.request("POST", "runs", query={"wait_seconds": 0}, body={"tool": tool})["run_id"]
    site.api.patch("groups", group, scope={"connectors": []})
    assert (site.status(run_id), api.seen) == ("cancelled", [])


async def test_a_later_connector_of_the_same_name_inherits_nothing(site, api):
    connector = api.connect(site)
    operator, _ = operator_in(site, connectors=[connector])
    token = site.add_client(scope={"connectors": [connector]})
    site.api.request("DELETE", "connectors", connector)
    with pytest.raises(SealrunError, match="no connector"):
        operator_in(site, connectors=[connector])

    tool = open_tool(site, api.connect(site, name=connector))
    assert "--connector" in refused(operator, tool)
    async with site.mcp(token) as client:
        assert "denied" in await refusal(client, "run_tool", tool=tool)
    assert api.seen == []


def test_a_scope_stored_without_connectors_names_none(site, api):
    operator, group = operator_in(site)
    site.sql(f"UPDATE groups SET scope = '{WITHOUT_CONNECTORS}' WHERE name = :name", name=group)
    assert site.api.patch("groups", group)["scope"]["connectors"] == []
    remedy = refused(operator, tool := open_tool(site, api.connect(site)))
    assert api.seen == []
    follow(site, remedy)
    assert operator.post("runs", tool=tool)["status"] == "succeeded"


def test_a_kind_of_tool_with_no_scope_rule_is_closed():
    class NewKind(Struct):
        pass

    assert not EVERYTHING.covers_tool(Revision("new.custom.thing", Guidance(), NewKind()))


async def test_a_grant_reaches_only_connectors_that_its_owner_may_use_and_chose(site, api):
    usable, other = api.connect(site), api.connect(site)
    (person, _), app, tool = operator_in(site, connectors=[usable]), App(site), open_tool(site, usable)
    console = console_of(site, person)
    hidden, missing = (app.consent(console, {"connectors": [name]}) for name in (other, other + "x"))
    assert (hidden.status_code, hidden.text) == (403, missing.text.replace(other + "x", other))
    assert person.get("clients") == []

    async with site.mcp(app.connect(console)["access_token"]) as client:
        assert "denied" in await refusal(client, "run_tool", tool=tool)
    assert api.seen == []
    async with site.mcp(app.connect(console, {"connectors": [usable]})["access_token"]) as client:
        assert (await call(client, "run_tool", tool=tool))["status"] == "succeeded"


def test_the_same_consent_keeps_the_connections_of_a_grant_stored_without_connectors(site):
    person, app = site.add_person(), App(site)
    console = console_of(site, person)
    tokens = app.connect(console)
    site.sql(
        f"UPDATE clients SET scope = '{WITHOUT_CONNECTORS}' WHERE id = :id", id=person.get("clients")[0]["id"]
    )
    app.connect(console)
    assert works(site, tokens)


def test_a_summary_says_all_that_a_scope_allows(site, api, away):
    connector, owner = api.connect(site), site.add_person().name
    assert site.cli("group", "add", unique("g")).stdout.endswith(
        "All tools up to high risk: on no device; through no connector; in the server (calculator, datetime, "
        "web_fetch, flows). Like everyone, its members may also run tools of any risk on their own devices and "
        "in the server.\n"
    )
    options = [
        "--tool",
        "custom.*",
        "--tool-tag",
        "disk",
        "--max-risk",
        "read_only",
        "--connector",
        connector,
    ]
    options += ["--device", away.name, "--device-tag", "lab", "--own-devices", "--owner", owner]
    client = site.json("client", "add", unique("c"), *options)
    assert client["scope_summary"] == (
        f"custom.*, tools tagged disk up to read_only risk: on {away.name}, devices tagged lab, {owner}'s own "
        f"devices; through the connector {connector}; in the server (any flows among those tools). "
        f"Never more than {owner} may do."
    )
    assert client["scope_summary"] in site.cli("client", "list").stdout
