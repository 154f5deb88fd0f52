import asyncio

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.installation import call, refusal
from tests.support.processes import files_holding, wait_until
from tests.support.simulated_device import linked_device

pytestmark = pytest.mark.posix


async def test_a_request_id_runs_once_and_only_for_its_content(site, device, tmp_path):
    tool = site.publish(f"echo $n >> {tmp_path}/log", parameters=[{"name": "n", "type": "integer"}])
    request = {"tool": tool, "device": device.name, "arguments": {"n": 1}, "request_id": "mine"}
    async with site.mcp() as client, site.mcp() as other:
        results = await asyncio.gather(*(call(client, "run_tool", **request) for _ in range(8)))
        assert "already used" in await refusal(client, "run_tool", **request | {"arguments": {"n": 2}})
        apart = await call(other, "run_tool", **request | {"arguments": {"n": 3}})

    assert len({result["run_id"] for result in results}) == 1
    assert sum(not result["repeated"] for result in results) == 1
    assert apart["run_id"] != results[0]["run_id"]
    assert (tmp_path / "log").read_text() == "1\n3\n"


async def test_an_identical_changing_call_is_a_repeat_for_a_minute(site, device, tmp_path):
    request = {
        "tool": site.publish(f"echo >> {tmp_path}/log", risk="low", approval="auto"),
        "device": device.name,
    }
    async with site.mcp() as client:
        first, again = [await call(client, "run_tool", **request) for _ in range(2)]
        site.sql("UPDATE runs SET ended_stamp = ended_stamp - 61000000 WHERE id = :id", id=first["run_id"])
        later = await call(client, "run_tool", **request)

    assert (again["run_id"], again["repeated"]) == (first["run_id"], True)
    assert "request_id" in again["message"]
    assert later["run_id"] != first["run_id"]
    assert (tmp_path / "log").read_text() == "\n\n"


async def test_an_offline_device_is_an_error_unless_the_caller_waits(site):
    device, tool = site.add_device(start=False), site.publish()
    with pytest.raises(SealrunError, match="offline"):
        site.submit(tool, device)
    brief = site.submit(tool, device, wait_for_device_seconds=1)
    patient = site.submit(tool, device, wait_for_device_seconds=600)

    assert site.finished(brief["run_id"])["status"] == "expired"
    device.start()
    assert site.finished(patient["run_id"])["output"] == "ok"
    device.stop()


async def test_four_run_at_once_and_the_rest_follow_in_order(site):
    device, tool = await linked_device(site), site.publish(parameters=[{"name": "n", "type": "integer"}])
    run_ids = [site.submit(tool, device, arguments={"n": n})["run_id"] for n in range(7)]
    orders = [await device.next_order() for _ in range(4)]
    assert [site.status(run_id) for run_id in run_ids] == ["running"] * 4 + ["queued"] * 3

    for index in range(3):
        await device.send(device.report(orders[index].execution))
        orders.append(await device.next_order())
    assert [order.arguments["n"] for order in orders] == list(range(7))


async def test_cancel_keeps_the_output_so_far(site, device, tmp_path):
    run_id = site.submit(site.publish(f"echo begun; touch {tmp_path}/begun; sleep 100"), device)["run_id"]
    wait_until((tmp_path / "begun").exists)
    result = site.json("runs", "cancel", run_id)
    assert (result["status"], result["output"]) == ("cancelled", "begun")
    assert "admin cancelled it" in result["message"]


def test_the_device_has_the_last_word_on_risk(site, tmp_path):
    device = site.add_device("--max-risk", "read_only")
    done = site.cli(
        "run", site.publish(f"touch {tmp_path}/ran", risk="low", approval="auto"), "--device", device.name
    )
    device.stop()
    assert done.returncode == 1
    assert "refused" in done.stdout
    assert not (tmp_path / "ran").exists()


async def test_a_secret_reaches_the_script_and_nothing_else(own_site):
    site, secret = own_site, "hunter2-hunter2"
    device = site.add_device()
    tool = site.publish(
        'echo "${#password} $password"', risk="low", parameters=[{"name": "password", "secret": True}]
    )
    request = {"tool": tool, "arguments": {"password": secret}, "approval_reason": f"set it to {secret}"}
    async with site.mcp() as client:
        run_id = (await call(client, "run_tool", **request))["run_id"]
    assert site.json("approval", "show", run_id)["arguments"] == {"password": "(hidden)"}
    site.json("approval", "approve", run_id)
    result = site.finished(run_id)

    assert result["output"].startswith("15 ")
    assert site.sql("SELECT secrets FROM runs") == [(None,)]
    device.stop()
    assert not files_holding(secret.encode(), site.root.rglob("*"))
