"""No list is cut without saying so, and how to go on."""

import json
from contextlib import closing

import pytest
from mcp.shared.exceptions import MCPError

from sealrun_shared.errors import SealrunError
from tests.server.test_turns import ask
from tests.support.flows import publish_flow
from tests.support.installation import call, refusal, unique
from tests.support.oauth import console_of
from tests.support.simulated_device import enrolled_device


def pages(site, address, token=None):
    with site.http(token or site.folder.admin_token.read_text()) as http:
        address = f"/api/v1/{address}"
        while address:
            response = http.get(address).raise_for_status()
            yield response.json()
            address = response.links.get("next", {}).get("url")


def test_every_waiting_request_can_be_reached(site):
    owner, tool = site.add_person(), site.publish(risk="low")
    theirs, other = enrolled_device(site, invite={"owner": owner.name}), enrolled_device(site)
    asked = [
        ask(site.api, tool, device=each.name, wait_for_device_seconds=60) for each in [theirs, other] * 3
    ]

    listed = [[each["run_id"] for each in page] for page in pages(site, "approvals?limit=2", owner.token)]
    assert listed == [[asked[0], asked[2]], [asked[4]]]
    newest = [each["run_id"] for page in pages(site, f"runs?tool={tool}&limit=4") for each in page]
    assert newest == asked[::-1]
    done = site.cli("approval", "list", "--after", asked[0], "--limit", 2, "--json")
    assert f"use --after {asked[2]}" in done.stderr
    for run_id in asked:
        site.api.post("runs", run_id, "cancel")


@pytest.mark.parametrize("name", ["people", "tokens", "groups", "tools"])
def test_a_whole_list_can_be_taken_in_pages(site, name):
    for _ in range(3):
        site.api.post("groups", name=unique("group"), members=[site.add_person().name])
        site.publish()
    [whole] = pages(site, name)
    parts = list(pages(site, f"{name}?limit={len(whole) - 1}"))
    assert [len(each) for each in parts] == [len(whole) - 1, 1]
    assert [each for part in parts for each in part] == whole


def test_the_command_line_names_the_next_offset(site):
    for _ in range(3):
        site.add_person()
    done = site.cli("person", "list", "--offset", 1, "--limit", 2, "--json")
    assert json.loads(done.stdout) == site.api.get("people")[1:3]
    assert "use --offset 3" in done.stderr


def test_replaced_devices_and_their_namesakes_are_on_some_page(site):
    stem = unique("paged") + "-"
    for letter in "abc":
        enrolled_device(site, name=stem + letter)
    for _ in range(2):
        enrolled_device(site, invite={"replaces": stem + "b"})
    found = [
        each["name"] for page in pages(site, f"devices?query={stem}&revoked=true&limit=2") for each in page
    ]
    assert found == [stem + letter for letter in "abbbc"]


async def test_a_client_can_page_through_steps_and_matches(site):
    tools = [site.publish(summary="Polish the zeppelin") for _ in range(11)]
    branches = [
        {"key": f"s{n}", "branch": [{"when": "`false`", "steps": [{"key": f"never{n}", "tool": tools[0]}]}]}
        for n in range(25)
    ]
    flow = publish_flow(site, branches, ai_access=True)
    async with site.mcp(site.add_client(scope={"tools": [flow, *tools]})) as client:
        last = await call(
            client, "run_tool", tool=flow, device=enrolled_device(site).name, wait_for_device_seconds=9
        )
        first = await call(client, "get_run", run_id=last["run_id"], steps_before=last["earlier_steps"])
        assert [each["step"] for each in first["steps"] + last["steps"]] == [each["key"] for each in branches]
        assert first["earlier_steps"] == 0

        best = await call(client, "search_tools", query="zeppelin")
        rest = await call(client, "search_tools", query="zeppelin", offset=best["next_offset"])
        assert len({each["id"] for each in best["tools"] + rest["tools"]}) == 11
        assert rest["next_offset"] is None


async def test_a_place_that_is_not_in_the_list_is_not_taken_for_its_end(site, device):
    tool = site.publish("printf hello")
    async with site.mcp() as client:
        assert "not a next_cursor" in await refusal(client, "list_devices", cursor="zzzz")
        with pytest.raises(MCPError, match="one page"):
            await client.list_tools(cursor="2")
        one = await call(client, "run_tool", tool=tool, device=device.name)
        assert "only 5 characters" in await refusal(client, "get_run", run_id=one["run_id"], offset=99)
    fleet = site.api.post("fleet-runs", tool=tool, devices=[device.name])
    assert "Leave out the offset" in site.api.get("runs", fleet["run_id"], offset=99)["message"]
    with pytest.raises(SealrunError, match="not a next_cursor"):
        site.api.get("proposals", cursor="0")
    assert "only 5 characters" in site.cli("runs", "show", one["run_id"], "--offset", "99").stderr
    with closing(console_of(site, site.api)) as console:
        assert "only 5 characters" in console.get(f"/runs/{one['run_id']}?offset=99").text
        assert "Leave out the offset" in console.get(f"/runs/{fleet['run_id']}?offset=99").text
        assert "not a next_cursor" in console.get("/proposals?cursor=0").text
