"""The lists, the audit log and the overview say what happened."""

import asyncio
from collections import Counter
from datetime import datetime

from tests.support.installation import call, unique
from tests.support.overview import on_overview
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device, linked_device


def actions(site, **wanted):
    return [entry["action"] for entry in site.api.get("audit", **wanted)]


async def test_a_fleet_runs_whole_story_is_found_by_client_device_and_tool(site):
    suffix, name = unique("story"), unique("client-")
    tool = site.publish(suffix=suffix, risk="medium", platform="linux")
    unused = site.publish("'ok'", suffix=suffix, risk="medium", platform="windows")
    first, second, bystander = (enrolled_device(site, platform="linux") for _ in range(3))
    general, waits = f"custom.{suffix}", {"wait_for_device_seconds": 600}
    async with site.mcp(site.add_client(name)) as client:
        names = [first.name, second.name]
        fleet = (await call(client, "run_on_fleet", tool=general, devices=names, **waits))["run_id"]
        single = (await call(client, "run_tool", tool=general, device=first.name, **waits))["run_id"]
    site.api.post("approvals", fleet, "approve")
    for run_id in (fleet, single):
        site.api.post("runs", run_id, "cancel")

    story = ["run.requested", "approval.granted", "run.queued", "run.cancel_requested", "run.cancelled"]
    story.append("run.fleet_ended")
    [end] = site.api.get("audit", action="run.fleet_ended", tool=general)
    assert (end["run_id"], end["details"]) == (fleet, {"status": "cancelled", "counts": {"cancelled": 2}})
    for wanted in ({}, {"client": name}, {"tool": tool}, {"tool": general}):
        assert actions(site, device=second.name, **wanted)[-6:] == story
    for wanted in ({"client": name}, {"tool": tool}, {"tool": general}):
        assert actions(site, run_id=fleet, **wanted) == actions(site, run_id=fleet)
        assert actions(site, action="approval", **wanted) == ["approval.granted"]
    assert "run.cancel_requested" in actions(site, device=first.name, run_id=single)
    assert actions(site, device=second.name, limit=2) == story[-2:]
    assert (
        actions(site, device=bystander.name, action="run") == actions(site, tool=unused, action="run") == []
    )

    def listed(tool_id, **options):
        return [each["run_id"] for each in site.api.get("runs", tool=tool_id, **options)]

    assert listed(tool) == listed(general) == [single, fleet]
    assert (listed(general, limit=1), listed(general, before=single), listed(unused)) == (
        [single],
        [fleet],
        [],
    )


async def test_a_fleet_runs_end_is_recorded_if_it_comes_at_once_and_when_it_is_corrected(site):
    device, unfit = await linked_device(site), await linked_device(site, shells=frozenset())

    def start(tool, device):
        body = {"tool": tool, "devices": [device.name]}
        return site.api.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=body)["run_id"]

    def ends(run_id):
        return [
            each["details"]["counts"] for each in site.api.get("audit", action="run.fleet", run_id=run_id)
        ]

    assert ends(start(site.publish(risk="low"), unfit)) == [{"refused": 1}]
    lost, order = start(site.publish(), device), await device.next_order()
    site.sql("UPDATE executions SET deadline = 1 WHERE run_id = :run", run=lost)
    wait_until(lambda: site.status(lost) == "unknown")
    await device.answer(order.execution)
    assert ends(lost) == [{"unknown": 1}, {"succeeded": 1}]
    for each in (device, unfit):
        await each.close()


async def test_a_run_under_a_rule_names_who_made_it_and_falls_with_the_rule(site):
    approver, device, tool = site.add_person("approver"), await linked_device(site), site.publish(risk="low")
    async with site.mcp(token := site.add_client()) as client:
        asked = await call(client, "run_tool", tool=tool, device=device.name)
    approver.post("approvals", asked["run_id"], "approve", always_seconds=600)
    await device.answer((await device.next_order()).execution)

    def again(**options):
        arguments = {"tool": tool, "device": device.name, "request_id": unique("r"), **options}
        return asyncio.create_task(call(client, "run_tool", **arguments))

    async with site.mcp(token) as client:
        running, order = again(), await device.next_order()
        await device.answer(order.execution)
        run_id = (await running)["run_id"]
        assert order.approved_by == approver.name
        entries = site.api.get("audit", run_id=run_id)
        assert [each["details"]["approver"] for each in entries] == [approver.name] * 3

        await device.close()
        queued = again(wait_for_device_seconds=600)
        while not site.api.get("runs", tool=tool, status="queued"):
            await asyncio.sleep(0.05)
        [rule] = [each for each in site.api.get("policy", "rules") if each["tool"] == tool]
        site.api.request("DELETE", "policy", "rules", rule["id"])
        assert (await queued)["status"] == "cancelled"


async def test_revoking_an_online_device_keeps_when_it_was_last_seen(site):
    device, away = await linked_device(site), enrolled_device(site)
    before = site.api.get("devices", device.name)["last_seen"]
    for each in (device, away):
        site.api.post("devices", each.name, "revoke")
    after = site.api.get("devices", device.name)["last_seen"]
    assert datetime.fromisoformat(after) >= datetime.fromisoformat(before)
    assert site.api.get("devices", away.name)["last_seen"] is None


async def test_the_overview_counts_what_the_list_of_runs_shows(own_site):
    site, member = own_site, own_site.add_person()
    invite = {"owner": member.name}
    device, unfit = (
        await linked_device(site, invite=invite),
        await linked_device(site, invite=invite, shells=frozenset()),
    )
    tool, asking = site.publish(), site.publish(risk="low")

    def start(person, tool, device):
        body = {"tool": tool, "device": device.name}
        return person.request("POST", "runs", query={"wait_seconds": 0}, body=body)["run_id"]

    for person, ending in ((member, "succeeded"), (site.api, "succeeded"), (member, "timed_out")):
        start(person, tool, device)
        await device.answer((await device.next_order()).execution, ending)
    start(member, asking, unfit)
    start(member, asking, device)
    lost, order = start(member, tool, device), await device.next_order()
    site.sql("UPDATE executions SET deadline = 1 WHERE run_id = :run", run=lost)
    wait_until(lambda: site.status(lost) == "unknown")

    theirs = Counter(succeeded=1, timed_out=1, refused=1, unknown=1)
    assert on_overview(site, member) == theirs
    assert on_overview(site, site.api) == theirs + Counter(succeeded=1)
    await device.answer(order.execution, "failed", exit_code=1)
    assert on_overview(site, site.api) == Counter(succeeded=2, failed=1, timed_out=1, refused=1)


def test_publishing_an_unchanged_folder_leaves_ai_access_on(site, tmp_path):
    suffix = unique("same")
    tool = f"linux.custom.{suffix}"
    (tmp_path / "script.sh").write_text("echo one")
    fields = f"suffix: {suffix}, risk: low, summary: Say so, when_to_use: In a test"
    (tmp_path / "tool.yaml").write_text(f"{{platform: linux, source: script.sh, {fields}}}")
    site.json("tool", "publish", tmp_path)
    site.api.put("tools", tool, "ai-access", on=True)

    said = site.cli("tool", "publish", tmp_path).stdout
    assert site.api.get("tools", tool)["ai_access"]
    assert "AI access stays on" in said and "turns it off" not in said

    # Enabling it again must not hand it back to AI unasked, and neither may a change.
    site.api.post("tools", tool, "state", "disable")
    assert not site.api.post("tools", tool, "publish")["keeps_ai_access"]
    assert not site.api.get("tools", tool)["ai_access"]
    site.api.put("tools", tool, "ai-access", on=True)
    site.publish("echo two", suffix=suffix, platform="linux", risk="low", ai_access=False)
    assert not site.api.get("tools", tool)["ai_access"]
