"""People see the tools that they may run or approve, and only builders see what is unpublished or fixed."""

import json
from types import SimpleNamespace

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.flows import publish_flow
from tests.support.http_api import http_api, publish_http
from tests.support.installation import call, definition, refusal, running_installation, unique
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device

# Only a builder or an admin may ever read one of these.
PRIVATE = ("fixed-one", "fixed-two", "never-published", "not-yet-published", "blueprint")


def fixed(value):
    return [
        {"name": "queue", "fixed": True, "default": value, "description": f"Always {value}"},
        {"name": "note"},
    ]


def save(site, tool, **changes):
    site.api.post("tools", tool=tool, definition=site.api.get("tools", tool)["definition"] | changes)


def owner_of_a_device(site):
    person = site.add_person()
    person.device = enrolled_device(site)
    site.api.put("devices", person.device.name, "owner", owner=person.name)
    return person


def ask(person, tool, device, **options):
    body = {"tool": tool, "device": device.name, "wait_for_device_seconds": 600, "request_id": unique("r")}
    return person.request("POST", "runs", query={"wait_seconds": 0}, body=body | options)["run_id"]


@pytest.fixture(scope="module")
def world(database_settings, tmp_path_factory):
    with (
        running_installation(tmp_path_factory.mktemp("sight"), **database_settings()) as site,
        http_api() as api,
    ):
        connector = api.connect(site)

        def script(suffix, **fields):
            return site.publish(suffix=suffix, **{"platform": "linux", "role": "user"} | fields)

        tools = {
            "disk": script("disk", parameters=fixed("fixed-one"), ai_access=False),
            "printer": script("printer", risk="medium"),
            "mac": script("mac", platform="macos"),
            "payroll": script("payroll", platform="macos", risk="medium"),
            "disabled": script("disabled"),
            "denied": script("denied", approval="deny"),
            "tickets": publish_http(site, connector, suffix="tickets"),
            "draft": site.api.post("tools", definition=definition(suffix="blueprint"))["id"],
        }
        save(site, tools["disk"], source="echo never-published")
        save(site, tools["disk"], source="echo second", parameters=fixed("fixed-two"))
        site.api.post("tools", tools["disk"], "publish")
        site.api.put("tools", tools["disk"], "ai-access", on=True)
        save(site, tools["disk"], source="echo not-yet-published", title="not-yet-published")
        site.api.post("tools", tools["disabled"], "state", "disable")
        tools["local"] = publish_flow(
            site, [{"key": "a", "tool": "custom.disk"}], suffix="local", ai_access=True
        )
        tools["remote"] = publish_flow(site, [{"key": "a", "tool": tools["tickets"]}], suffix="remote")

        people = {
            role: site.add_person(role) for role in ("admin", "builder", "approver", "operator", "member")
        }
        people |= {"owner": owner_of_a_device(site), "accountant": site.add_person()}
        scope = {"tools": ["custom.printer", "http.*"], "all_devices": True, "connectors": [connector]}
        site.api.post("groups", name="desk", members=[people["operator"].name], scope=scope)
        site.api.post("groups", name="finance", members=[people["accountant"].name])
        site.api.put("tools", tools["payroll"], "confirmer", by="finance")
        yield SimpleNamespace(site=site, tools=tools, people=people)


EVERY = {"disk", "printer", "mac", "payroll", "disabled", "denied", "tickets", "draft", "local", "remote"}
SEEN = {
    "admin": EVERY,
    "builder": EVERY,
    "approver": {"disk", "printer", "mac", "tickets", "local", "remote"},
    "operator": {"printer", "tickets", "remote"},
    "owner": {"disk", "printer", "local"},
    "accountant": {"payroll"},
    "member": set(),
}
NO_BUILDERS = [who for who in SEEN if SEEN[who] != EVERY]


@pytest.mark.parametrize("who", SEEN)
def test_every_read_agrees_on_which_tools_a_person_sees(world, who):
    person, expected = world.people[who], {world.tools[name] for name in SEEN[who]}
    assert {tool["id"] for tool in person.get("tools", archived=True)} == expected
    http = world.site.http(person.token)
    for path in ("", "/history", "/diff"):
        statuses = {
            tool: http.get(f"/api/v1/tools/{tool}{path}").status_code for tool in world.tools.values()
        }
        assert statuses == {tool: 200 if tool in expected else 404 for tool in statuses}


@pytest.mark.parametrize("who", NO_BUILDERS)
def test_no_read_gives_away_what_is_unpublished_or_fixed(world, who):
    http, said = world.site.http(world.people[who].token), []
    for path in ("tools?archived=true", "library", "export", "export/zip"):
        said.append(http.get(f"/api/v1/{path}").text)
    # A near miss would be answered with a suggestion.
    for tool in (*world.tools.values(), world.tools["draft"][:-1], "custom.blueprin"):
        queries = [f"?revision={n}" for n in range(1, 6)] + [
            f"/diff?old={n}&new={n + 1}" for n in range(1, 5)
        ]
        answers = [
            http.get(f"/api/v1/tools/{tool}{end}") for end in ("", "/history", "/diff", "/export", *queries)
        ]
        answers += (http.post(f"/api/v1/{path}", json={"tool": tool}) for path in ("policy/explain", "runs"))
        answers.append(http.get(f"/api/v1/offers/{tool}"))
        assert max(answer.status_code for answer in answers) < 500
        said += (answer.text.replace(f"'{tool}'", "") for answer in answers)
    assert [word for word in PRIVATE if word in "".join(said)] == []


def test_no_digest_confirms_a_guess_at_a_fixed_value(world):
    disk, flow, person = world.tools["disk"], world.tools["local"], world.people["owner"]
    read = [
        person.get("tools", disk, "history"),
        person.get("tools", flow),
        person.get("tools", flow, "diff"),
    ]
    assert [
        each for each in world.site.api.get("tools", disk, "history") if each["digest"] in str(read)
    ] == []
    assert read[1]["advice"] == []


async def test_a_client_proposes_no_change_to_a_tool_that_its_owner_cannot_see(world):
    token = world.site.add_client(owner=world.people["owner"].name, may_propose=True)
    async with world.site.mcp(token) as client:
        said = await refusal(client, "propose_tool", tool=world.tools["mac"], reason="To see", title="Mine")
    assert "does not exist" in said


def test_suggestions_name_only_what_is_in_sight(world):
    for who, is_suggested in (("owner", True), ("member", False)):
        for path in ("tools", "offers"):
            with pytest.raises(SealrunError) as refused:
                world.people[who].get(path, "linux.custom.printr")
            assert ("linux.custom.printer" in refused.value.message) == is_suggested


def test_a_person_reads_what_was_published(world):
    owner, disk = world.people["owner"], world.tools["disk"]
    shown = owner.get("tools", disk)
    assert (shown["revision"], shown["latest"], shown["definition"]["source"]) == (3, 3, "echo second")
    assert shown["definition"]["parameters"][0] == {"name": "queue", "default": "(fixed)", "fixed": True}
    assert [entry["revision"] for entry in owner.get("tools", disk, "history")] == [3, 1]
    difference = owner.get("tools", disk, "diff")
    assert (difference["old"], difference["new"]) == (1, 3)
    assert "(fixed, and changed)" in difference["diff"]
    assert "echo second" in world.site.cli("tool", "show", disk, SEALRUN_TOKEN=owner.token).stdout
    assert "fixed-two" in json.dumps(world.people["builder"].get("tools", disk))
    assert "not-yet-published" in json.dumps(world.people["builder"].get("export"))


def test_a_person_is_told_why_a_published_tool_is_closed_and_no_more(world):
    answer = world.people["member"].post("policy", "explain", tool=world.tools["tickets"], arguments={"x": 1})
    assert (answer["policy"], answer["rule"]) == ("deny", "scope")


@pytest.mark.parametrize(("who", "expected"), [("owner", {"disk", "printer", "local"}), ("member", set())])
async def test_a_client_is_told_of_no_tool_that_its_owner_cannot_see(world, who, expected):
    async with world.site.mcp(world.site.add_client(owner=world.people[who].name)) as client:
        found = await call(client, "search_tools", query="")
        assert {tool["id"] for tool in found["tools"]} == {world.tools[name] for name in expected}
        assert not [tool for tool in (await client.list_tools()).tools if tool.name.startswith("macos")]
        assert "does not exist" in await refusal(client, "describe_tool", tool=world.tools["mac"])


def test_the_library_lists_only_what_is_in_sight(own_site):
    own_site.api.post("library", "install")
    listed = owner_of_a_device(own_site).get("library")
    assert {tool["id"].partition(".")[0] for tool in listed} == {"linux", "server"}


def test_an_approver_is_told_that_a_fixed_value_changed_but_not_what_it_is(site, away):
    approver = site.add_person("approver")
    tool = site.publish(platform="linux", risk="medium", parameters=fixed("fixed-one"))
    approver.post("approvals", ask(site.api, tool, away), "approve")
    save(site, tool, parameters=fixed("fixed-two"))
    site.api.post("tools", tool, "publish")
    run_id = ask(site.api, tool, away, arguments={"note": "mine"})

    shown = approver.get("approvals", run_id)
    assert shown["arguments"] == {"queue": "(fixed)", "note": "mine"}
    assert "(fixed, and changed)" in shown["scripts"][0]["changes"]
    assert shown["scripts"][0]["source"] == "echo ok"
    assert "fixed-" not in json.dumps([shown, approver.get("approvals")])
    assert site.api.get("approvals", run_id)["arguments"]["queue"] == "fixed-two"


def test_an_approver_reads_a_fixed_value_that_no_admin_has_accepted(site, away):
    builder, approver = site.add_person("builder"), site.add_person("approver")
    written = definition(platform="linux", risk="medium", parameters=fixed("fixed-one"))
    tool = builder.post("tools", definition=written)["id"]
    builder.post("tools", tool, "publish")
    assert approver.get("approvals", ask(site.api, tool, away))["arguments"] == {"queue": "fixed-one"}
    assert "fixed-one" not in json.dumps(approver.get("tools", tool))


def test_a_new_connector_is_not_called_unasked_by_its_namesakes_tools(site):
    with http_api() as api:
        name = api.connect(site)
        tool = publish_http(site, name)
        site.api.post("tools", tool, "state", "archive")
        site.api.request("DELETE", "connectors", name)
        api.connect(site, name=name)
        for change in ("unarchive", "enable"):
            site.api.post("tools", tool, "state", change)
        assert site.api.post("runs", tool=tool)["status"] == "awaiting_approval"
        assert api.seen == []


def test_a_flows_fixed_input_stays_out_of_its_steps_approval(site, away):
    confirmer, group = site.add_person(), unique("group")
    site.api.post("groups", name=group, members=[confirmer.name])
    tool = site.publish(platform="linux", risk="medium", parameters=[{"name": "text"}])
    steps = [{"key": "a", "tool": tool, "arguments": {"text": "{{input.queue}}: {{input.note}}"}}]
    flow = publish_flow(site, steps, parameters=fixed("fixed-one"))
    site.api.put("tools", flow, "confirmer", by=group)
    ask(site.api, flow, away, arguments={"note": "mine"})

    [waiting] = wait_until(lambda: confirmer.get("approvals"))
    assert waiting["arguments"] == {"text": "(fixed): mine"}
    assert {flow, tool} <= {each["id"] for each in confirmer.get("tools")}


async def test_the_rules_of_a_revoked_client_or_device_are_not_listed(site):
    tool, name = site.publish(platform="linux", risk="medium"), unique("client-")
    kept, gone = enrolled_device(site), enrolled_device(site)

    def ruled_devices():
        return {rule["device"] for rule in site.api.get("policy", "rules") if rule["client"] == name}

    async with site.mcp(site.add_client(name)) as client:
        for device in (kept, gone):
            asked = await call(client, "run_tool", tool=tool, device=device.name, wait_for_device_seconds=600)
            site.api.post("approvals", asked["run_id"], "approve", always_seconds=600)
    site.api.post("devices", gone.name, "revoke")
    assert ruled_devices() == {kept.name}
    site.api.post("clients", name, "revoke")
    site.add_client(name)
    assert ruled_devices() == set()


@pytest.mark.posix
def test_usage_and_ended_requests_are_only_ones_own(site, device):
    member, tool = site.add_person(), site.publish(risk="low", approval="auto")
    site.api.put("devices", device.name, "owner", owner=member.name)
    ran = [
        each.post("runs", tool=tool, device=device.name, request_id=unique("r"))
        for each in (site.api, member)
    ]
    site.api.put("tools", tool, "approval", policy="confirm")
    rejected = [ask(each, tool, device) for each in (site.api, member)]
    for run_id in rejected:
        site.api.post("approvals", run_id, "reject")

    for person, counts in ((member, (2, 1, 1)), (site.add_person("builder"), (4, 1, 2))):
        listed = next(each for each in person.get("tools") if each["id"] == tool)
        for used in (listed, person.get("tools", tool)):
            assert (used["calls"], used["success_rate"], used["rejections"]) == counts

    def answer(person, run_id):
        with pytest.raises(SealrunError) as caught:
            person.get("approvals", run_id)
        return caught.value.code

    assert [answer(member, each["run_id"]) for each in ran] == ["not_found", "conflict"]
    # It was the member's to answer, as the device's owner.
    assert answer(member, rejected[0]) == "conflict"
    assert answer(site.add_person(), rejected[0]) == "not_found"
