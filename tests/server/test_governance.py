"""Who confirms, always-allow rules, and containing a misled AI client."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from sealrun_shared import messages
from sealrun_shared.errors import SealrunError
from tests.support.installation import call, definition, refusal, unique
from tests.support.simulated_device import enrolled_device, linked_device


def ask(site, tool, device):
    return site.submit(tool, device, wait_for_device_seconds=600, request_id=unique("r"))["run_id"]


async def outcome(client, tool, device, **arguments):
    request = {"tool": tool, "device": device.name, "arguments": arguments, "request_id": unique("r")}
    return await call(client, "run_tool", **request)


@pytest.mark.parametrize(
    ("risk", "confirmer", "expected"),
    [
        ("low", "default", {"owner", "approver"}),
        ("medium", "default", {"approver"}),
        ("medium", "owner", {"owner"}),
        ("low", "approvers", {"approver"}),
        ("low", "group", {"in group"}),
    ],
)
def test_policy_says_who_confirms(site, risk, confirmer, expected):
    people = {
        "owner": site.add_person(),
        "approver": site.add_person("approver"),
        "in group": site.add_person(),
    }
    group = site.api.post("groups", name=unique("g"), members=[people["in group"].name])["name"]
    device, tool = enrolled_device(site, invite={"owner": people["owner"].name}), site.publish(risk=risk)
    site.json("tool", "confirmer", tool, group if confirmer == "group" else confirmer)

    for who, person in people.items():
        run_id = ask(site, tool, device)
        listed = run_id in [each["run_id"] for each in person.get("approvals")]
        approved = site.http(person.token).post(f"/api/v1/approvals/{run_id}/approve", json={}).is_success
        assert listed == approved == (who in expected), who


def test_high_risk_can_need_a_second_person(own_site):
    own_site.json("policy", "set", "second_person_for_high", "true")
    run_id = ask(own_site, own_site.publish(risk="high"), enrolled_device(own_site))
    assert "second person" in own_site.cli("approval", "approve", run_id).stderr
    assert own_site.add_person("approver").post("approvals", run_id, "approve")["status"] == "queued"


def test_a_request_shows_invisible_characters(site, away):
    tool = site.publish("echo safe \u202e# evil", risk="low", parameters=[{"name": "o", "type": "object"}])
    run = site.submit(tool, away, arguments={"o": {"a\u200b": ["x\u2066y"]}}, wait_for_device_seconds=60)
    request = site.api.get("approvals", run["run_id"])
    assert request["arguments"] == {"o": {"a<U+200B>": ["x<U+2066>y"]}}
    assert "<U+202E>" in request["scripts"][0]["source"]


@pytest.mark.parametrize("rival", ["cancel", "publish", "approve"])
def test_an_approval_racing_another_change_has_one_outcome(site, away, rival):
    approvers = [site.http(site.add_person("admin").token) for _ in range(2)]
    suffix = unique("raced")
    tool = site.publish(suffix=suffix, risk="low")
    for round_number in range(10):
        run_id = ask(site, tool, away)
        site.api.post("tools", definition=definition(f"echo {round_number}", suffix=suffix, risk="low"))
        paths = {"cancel": f"runs/{run_id}/cancel", "publish": f"tools/{tool}/publish"}
        both = [f"approvals/{run_id}/approve", paths.get(rival, f"approvals/{run_id}/approve")]
        with ThreadPoolExecutor(2) as threads:
            codes = list(
                threads.map(
                    lambda http, path: http.post(f"/api/v1/{path}", json={}).status_code, approvers, both
                )
            )
        if rival == "approve":
            assert (sorted(codes), site.status(run_id)) == ([200, 409], "queued")
        else:
            assert (codes[1], site.status(run_id)) == (200, "cancelled")


@pytest.mark.posix
async def test_always_allow_covers_one_client_revision_device_and_arguments(site, device):
    suffix, fields = unique("allowed"), {"risk": "medium", "parameters": [{"name": "n", "type": "integer"}]}
    tool, name, elsewhere = site.publish(suffix=suffix, **fields), unique("c"), await linked_device(site)
    async with site.mcp(site.add_client(name)) as client, site.mcp() as stranger:

        async def allow():
            site.json("approval", "approve", (await outcome(client, tool, device, n=1))["run_id"], "--always")
            assert (await outcome(client, tool, device, n=1))["status"] == "succeeded"
            return site.json("policy", "rules")[-1]["id"]

        rule = await allow()
        explained = site.json(
            "policy", "explain", tool, "--client", name, "--device", device.name, "--arg", "n=1"
        )
        assert explained["rule"] == "always_allow"
        for caller, where, n in [(client, device, 2), (client, elsewhere, 1), (stranger, device, 1)]:
            assert (await outcome(caller, tool, where, n=n))["status"] == "awaiting_approval"
        # `allow` itself fails unless the call asks again.
        site.json("policy", "revoke", rule)
        site.sql("UPDATE allow_rules SET expires_at = 1 WHERE id = :id", id=await allow())
        await allow()
        site.publish("echo changed", suffix=suffix, **fields)
        assert (await outcome(client, tool, device, n=1))["status"] == "awaiting_approval"

        high = await outcome(client, site.publish(risk="high"), device)
    with pytest.raises(SealrunError, match="never for a high risk"):
        site.api.post("approvals", high["run_id"], "approve", always_seconds=60)
    assert site.status(high["run_id"]) == "awaiting_approval"


def test_explain_names_the_deciding_rule(site):
    name, tool = unique("c"), site.publish(risk="low")
    site.add_client(name)

    def decided():
        found = site.api.post("policy", "explain", tool=tool, client=name)
        return found["policy"], found["rule"]

    assert decided() == ("confirm", "risk_default")
    site.json("client", "approval", name, tool, "auto")
    assert decided() == ("auto", "client_policy")
    site.json("client", "set", name, "--ask-always")
    assert decided() == ("confirm", "ask_always")
    site.json("tool", "approval", tool, "deny")
    assert decided() == ("deny", "tool_policy")


async def test_the_pause_switch_stops_ai_and_not_people(own_site):
    site, device = own_site, await linked_device(own_site)
    tool, asks = site.publish(), site.publish(risk="low")
    by_person = ask(site, asks, device)
    async with site.mcp() as client, asyncio.TaskGroup() as tasks:
        waiting = (await outcome(client, asks, device))["run_id"]
        running = tasks.create_task(outcome(client, tool, device))
        order = await device.next_order()

        site.json("pause")

        await device.next(messages.Cancel)
        await device.answer(order.execution, "cancelled")
        assert "paused" in (await running)["message"]
        assert "paused" in await refusal(client, "run_tool", tool=tool)
        assert "paused" in await refusal(client, "list_devices")
        assert not any(each.meta for each in (await client.list_tools()).tools)
        assert [site.status(waiting), site.status(by_person)] == ["cancelled", "awaiting_approval"]
        assert "never ends a pause" in site.cli("resume", "--yes").stderr
        assert site.api.get("policy")["ai_paused"]
        site.json("resume")
        assert (await outcome(client, asks, device))["status"] == "awaiting_approval"


@pytest.mark.posix
async def test_a_client_past_its_change_budget_must_ask(own_site):
    own_site.json("policy", "set", "change_budget", "1")
    first, second = own_site.add_device(), await linked_device(own_site)
    tool = own_site.publish(risk="low", approval="auto")
    async with own_site.mcp() as client:
        assert [(await outcome(client, tool, first))["status"] for _ in range(2)] == ["succeeded"] * 2
        assert "more than 1 devices" in (await outcome(client, tool, second))["message"]
        own_site.sql("UPDATE client_changes SET at = at - 3600000")
    assert (
        own_site.api.post(
            "policy", "explain", tool=tool, device=second.name, client=own_site.api.get("clients")[0]["name"]
        )["policy"]
        == "auto"
    )


@pytest.mark.posix
async def test_reading_untrusted_output_makes_changes_ask_for_a_while(site, device):
    logs, change = site.publish(reads_untrusted=True), site.publish(risk="low", approval="auto")
    async with site.mcp() as client, site.mcp() as other:
        assert (await outcome(client, change, device))["status"] == "succeeded"
        await outcome(client, logs, device)
        assert "untrusted output" in (await outcome(client, change, device))["message"]
        assert (await outcome(client, logs, device))["status"] == "succeeded"
        assert (await outcome(other, change, device))["status"] == "succeeded"
        site.sql("UPDATE clients SET untrusted_read_at = untrusted_read_at - 900000")
        assert (await outcome(client, change, device))["status"] == "succeeded"


@pytest.mark.parametrize("change", ["confirmer", "owner", "confirm", "publish"])
async def test_a_rule_ends_with_what_it_rested_on(site, change):
    owner, name = site.add_person(), unique("c")
    device, tool = await linked_device(site, invite={"owner": owner.name}), site.publish(risk="low")
    async with site.mcp(site.add_client(name)) as client:
        owner.post(
            "approvals", (await outcome(client, tool, device))["run_id"], "approve", always_seconds=600
        )
    question = {"tool": tool, "device": device.name, "client": name}
    assert site.api.post("policy", "explain", **question)["rule"] == "always_allow"

    if change == "publish":
        waiting = site.submit(tool, device)["run_id"]
        same = site.api.post("tools", tool, "publish")
        assert (same["unchanged"], same["dependents"], site.status(waiting)) == (
            True,
            [],
            "awaiting_approval",
        )
        assert site.api.post("policy", "explain", **question)["rule"] == "always_allow"
        site.api.post("tools", definition=site.api.get("tools", tool)["definition"] | {"source": "echo new"})
    {
        "confirmer": lambda: site.api.put("tools", tool, "confirmer", by="approvers"),
        "owner": lambda: site.api.put("devices", device.name, "owner", owner=None),
        "confirm": lambda: site.api.put("tools", tool, "approval", policy="confirm"),
        "publish": lambda: site.api.post("tools", tool, "publish"),
    }[change]()

    site.api.put("tools", tool, "ai-access", on=True)
    assert site.api.post("policy", "explain", **question)["policy"] == "confirm"


def test_auto_does_not_carry_over_to_a_riskier_revision(site):
    suffix = unique("rising")
    tool = site.publish(suffix=suffix, risk="low", approval="auto")
    site.publish("echo edited", suffix=suffix, risk="low")
    assert site.api.get("tools", tool)["approval"] == "auto"
    site.publish(suffix=suffix, risk="medium")
    assert site.api.get("tools", tool)["approval"] == "confirm"
