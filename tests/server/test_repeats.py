"""Where a resend ends and a new request begins."""

import pytest

from sealrun_shared.errors import SealrunError
from tests.support.flows import publish_flow
from tests.support.http_api import http_api, publish_http
from tests.support.installation import definition, unique
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device, linked_device

SWITCH = {"risk": "low", "parameters": [{"name": "n", "default": "on"}]}
_WAITING = "SELECT id FROM runs WHERE :run IN (id, parent_id) AND status = 'awaiting_approval'"


def done(site, tool, device, **arguments):
    return site.finished(site.submit(tool, device, arguments=arguments)["run_id"])["run_id"]


@pytest.mark.posix
def test_on_off_on_is_neither_run_twice_nor_taken_for_a_repeat(site, device, tmp_path):
    tool = site.publish(f"echo $n >> {tmp_path}/log", approval="auto", **SWITCH)
    on, resent, _ = (done(site, tool, device, n=n) for n in ("on", "on", "off"))
    assert resent == on
    with pytest.raises(SealrunError, match=f"get the result of {on}.*new request_id"):
        site.submit(tool, device)
    assert (tmp_path / "log").read_text().split() == ["on", "off"]
    meant = site.finished(site.submit(tool, device, request_id=unique("again"))["run_id"])["run_id"]
    assert done(site, tool, device) == meant
    assert (tmp_path / "log").read_text().split() == ["on", "off", "on"]

    flow = publish_flow(site, [{"key": "do", "tool": tool}], approval="auto")
    first = done(site, flow, device)
    assert done(site, flow, device) == first
    done(site, tool, device, n="other")
    with pytest.raises(SealrunError, match=f"same request as {first}"):
        site.submit(flow, device)


async def test_a_change_does_not_run_twice_because_its_devices_are_named_in_another_way(site):
    tag, tool = unique("tag"), site.publish(approval="auto", **SWITCH)
    device = await linked_device(site, invite={"tags": [tag]})

    def on_fleet(**choice):
        return site.api.request(
            "POST", "fleet-runs", query={"wait_seconds": 0}, body={"tool": tool, **choice}
        )

    first = on_fleet(tags=[tag])["run_id"]
    await device.answer((await device.next_order()).execution, "failed", exit_code=1)
    assert site.finished(first)["status"] == "failed"
    for again in (
        lambda: on_fleet(devices=[device.name], arguments={"n": "on"}),
        lambda: site.submit(tool, device),
    ):
        with pytest.raises(SealrunError, match=f"same devices as {first}.*new request_id"):
            again()
    assert on_fleet(tags=[tag])["run_id"] == first
    assert [each["run_id"] for each in site.api.get("runs", tool=tool)] == [first]

    # The first run answers for a tag that has lost a device, and not for one that has gained one.
    late = enrolled_device(site, invite={"tags": [tag]})
    for _ in range(2):
        with pytest.raises(SealrunError, match=f"same request as {first}.*{late.name}.*new request_id"):
            on_fleet(tags=[tag])
        site.api.post("devices", device.name, "tags", remove=[tag])
    site.api.post("devices", late.name, "tags", remove=[tag])
    assert on_fleet(tags=[tag])["run_id"] == first

    # Whoever names the first run has had its answer.
    meant = [on_fleet(from_run=first), on_fleet(devices=[device.name], request_id=unique("again"))]
    meant.append(site.submit(tool, device, arguments={"n": "off"}))
    assert not any(each["repeated"] for each in meant)
    await device.close()


@pytest.mark.parametrize("in_flow", [False, True])
def test_on_off_on_while_they_wait_is_refused_until_it_has_a_request_id(site, device, in_flow):
    tool = site.publish(**SWITCH)
    if in_flow:
        steps = [{"key": "do", "tool": tool, "arguments": {"n": "{{input.n}}"}}]
        tool = publish_flow(site, steps, parameters=SWITCH["parameters"])
    on, off = (site.submit(tool, device, arguments={"n": n})["run_id"] for n in ("on", "off"))
    with pytest.raises(SealrunError, match=f"same request as {on}.*new request_id"):
        site.submit(tool, device, arguments={"n": "on"})
    again = site.submit(tool, device, arguments={"n": "on"}, request_id=unique("again"))["run_id"]
    assert again not in (on, off)
    for run_id in (on, off, again):
        site.api.post("runs", run_id, "cancel")
        site.finished(run_id)

    # Nothing ran, so it can be asked for again. A person's refusal holds.
    anew = site.submit(tool, device)
    assert not anew["repeated"]
    [waiting] = wait_until(lambda: site.sql(_WAITING, run=anew["run_id"]))
    site.api.post("approvals", waiting.id, "reject")
    site.finished(anew["run_id"])
    assert site.submit(tool, device)["run_id"] == anew["run_id"]


def test_an_earlier_change_that_was_approved_later_counts_too(site, device):
    on, off = site.publish(risk="low", approval="auto"), site.publish(risk="low")
    waiting, first = site.submit(off, device)["run_id"], done(site, on, device)
    assert done(site, on, device) == first
    site.api.post("approvals", waiting, "approve")
    site.finished(waiting)
    with pytest.raises(SealrunError, match=f"same request as {first}.*new request_id"):
        site.submit(on, device)
    assert [each["run_id"] for each in site.api.get("runs", tool=on)] == [first]

    # So does a later flow that has not reached its change.
    second = site.finished(site.submit(on, device, request_id=unique("again"))["run_id"])["run_id"]
    flow = site.submit(publish_flow(site, [{"key": "do", "tool": off}], approval="confirm"), device)["run_id"]
    with pytest.raises(SealrunError, match=f"same request as {second}"):
        site.submit(on, device)
    wait_until(lambda: site.status(flow) == "awaiting_approval")
    site.api.post("approvals", flow, "reject")
    wait_until(lambda: site.sql("SELECT finished_at FROM runs WHERE id = :id", id=flow)[0][0])
    assert done(site, on, device) == second


def test_a_later_change_at_the_same_connector_counts_too(site):
    with http_api() as api:
        connector = api.connect(site)
        start, stop = (publish_http(site, connector, risk="low") for _ in range(2))
        repeated = [site.api.post("runs", tool=tool)["repeated"] for tool in (start, start, stop)]
        with pytest.raises(SealrunError, match="same request as"):
            site.api.post("runs", tool=start)
        assert (repeated, len(api.seen)) == ([False, True, False], 2)

        # The server refused to send it, so there is nothing to repeat.
        unsent = publish_http(
            site, connector, risk="low", path="/things/{{input.n}}", parameters=[{"name": "n"}]
        )
        results = [site.api.post("runs", tool=unsent, arguments={"n": ".."}) for _ in range(2)]
        assert [(each["status"], each["repeated"]) for each in results] == [("refused", False)] * 2


async def test_only_the_callers_later_change_on_that_device_ends_a_repeat(site):
    here, elsewhere = await linked_device(site), await linked_device(site)
    tool, read = site.publish(approval="auto", **SWITCH), site.publish()
    probe, asking = site.publish(risk="low", probe=True, approval="auto"), site.publish(**SWITCH)

    first, second = (site.submit(tool, here, arguments={"n": n})["run_id"] for n in ("a", "b"))
    for order in [await here.next_order(), await here.next_order()]:
        await here.answer(order.execution)
    site.finished(first)
    site.submit(tool, elsewhere)
    site.submit(read, here)
    site.submit(probe, here)
    site.api.post("approvals", site.submit(asking, here)["run_id"], "reject")
    site.api.post("runs", site.submit(asking, here, arguments={"n": "c"})["run_id"], "cancel")
    body = {"tool": tool, "device": here.name}
    site.add_person("admin").request("POST", "runs", query={"wait_seconds": 0}, body=body)
    with pytest.raises(SealrunError, match=f"same request as {first}"):
        site.submit(tool, here, arguments={"n": "a"})
    assert site.submit(tool, here, arguments={"n": "b"})["run_id"] == second

    # One that was stopped midway, or that the device's user may have declined, is still the answer.
    await elsewhere.answer((await elsewhere.next_order()).execution)
    for ending in ("cancelled", "refused"):
        run_id = site.submit(tool, elsewhere, arguments={"n": ending})["run_id"]
        await elsewhere.answer((await elsewhere.next_order()).execution, ending)
        assert site.submit(tool, elsewhere, arguments={"n": ending})["run_id"] == run_id
    for each in (here, elsewhere):
        await each.close()


@pytest.mark.parametrize("fields", [{}, {"probe": True}, {"risk": "read-only", "approval": "confirm"}])
def test_one_approval_is_asked_for_however_it_is_spelt(site, away, fields):
    tool, waits = site.publish(**SWITCH | fields), {"wait_for_device_seconds": 600}
    general, spelt_out = tool.partition(".")[2], {"arguments": {"n": "on"}, **waits}
    single = site.submit(general, away, **waits)
    again = site.api.post("runs", tool=tool, device=away.name.upper(), **spelt_out)
    other = enrolled_device(site).name
    fleet = site.api.post("fleet-runs", tool=general, devices=[other], **waits)
    name = general if "risk" in fields else tool
    fleet_again = site.api.post("fleet-runs", tool=name, devices=[other.upper()], **spelt_out)
    for first, second in ((single, again), (fleet, fleet_again)):
        assert (second["run_id"], second["status"]) == (first["run_id"], "awaiting_approval")
        site.api.post("runs", first["run_id"], "cancel")


def test_a_deleted_runs_request_id_is_refused_although_the_device_is_offline(site, away):
    tool, request_id = site.publish(), unique("spent")
    run_id = site.submit(tool, away, request_id=request_id, wait_for_device_seconds=600)["run_id"]
    site.api.post("runs", run_id, "cancel")
    site.sql(
        "INSERT INTO spent_requests SELECT requester, request_id, id FROM runs WHERE id = :id", id=run_id
    )
    site.sql("UPDATE runs SET request_id = NULL WHERE id = :id", id=run_id)
    for path, where in (("runs", {"device": away.name}), ("fleet-runs", {"devices": [away.name]})):
        with pytest.raises(SealrunError, match="has since been deleted"):
            site.api.post(path, tool=tool, request_id=request_id, **where)


def test_one_variants_default_is_not_taken_for_anothers(site):
    suffix, devices = unique("switch"), []
    for platform, default in (("linux", "on"), ("macos", "off")):
        parameters = [{"name": "n", "default": default}]
        tool = site.publish(platform=platform, suffix=suffix, risk="low", parameters=parameters)
        devices.append(enrolled_device(site, platform=platform).name)
    request = {"tool": tool.partition(".")[2], "devices": devices, "wait_for_device_seconds": 600}
    asked = [{}, {"n": "on"}, {"n": "off"}]
    run_ids = {site.api.post("fleet-runs", arguments=each, **request)["run_id"] for each in asked}
    for run_id in run_ids:
        site.api.post("runs", run_id, "cancel")
    assert len(run_ids) == len(asked)


@pytest.mark.parametrize("path", ["runs", "fleet-runs"])
@pytest.mark.parametrize("given", [{"n": "on"}, {}])
def test_a_request_is_no_resend_of_one_that_had_another_default(site, device, path, given):
    fields = SWITCH | {"suffix": unique("switch")}
    tool = site.publish(approval="auto", **fields)
    where = {"device": device.name} if path == "runs" else {"devices": [device.name]}
    on = site.api.post(path, tool=tool, arguments=given, **where)["run_id"]
    fields["parameters"] = [{"name": "n", "default": "off"}]
    site.api.post("tools", tool=tool, definition=definition("echo ok", **fields))
    site.api.post("tools", tool, "publish")
    off, again = (site.api.post(path, tool=tool, arguments={"n": "off"}, **where)["run_id"] for _ in range(2))
    assert on != off == again
