import asyncio
import contextlib
import csv
import json
from types import SimpleNamespace

import pytest

from sealrun_server.runs import deadlines, sweep
from sealrun_server.runs.fleet import query
from sealrun_shared import messages
from tests.support.installation import call, refusal, unique
from tests.support.processes import wait_until
from tests.support.simulated_device import SimulatedDevice, enrolled_device

FAILS = {"ending": "failed", "exit_code": 1}


class Fleet:
    """Simulated devices under one tag, which answer as `reply(index)` says and note the order of starts."""

    def __init__(self, site):
        self.site, self.tag, self.devices, self.started, self._tasks = site, unique("fleet"), [], [], []
        self.reply = lambda index: {"stdout": b"ok"}
        self._invite = site.api.post("invites", uses=1000, tags=[self.tag])["invite"]

    async def add(self, count=1, **facts):
        for _ in range(count):
            device = SimulatedDevice(self.site.url, f"{self.tag}-{len(self.devices):03}", **facts)
            device.enrol(self._invite)
            await device.connect()
            self._tasks.append(asyncio.create_task(self._serve(device, len(self.devices))))
            self.devices.append(device)

    async def _serve(self, device, index):
        while True:
            with contextlib.suppress(TimeoutError):
                order = await device.next_order()
                self.started.append(index)
                if (reply := self.reply(index)) is not None:
                    await device.send(device.report(order.execution, **reply))

    def names(self, *indexes):
        return [self.devices[index].name for index in indexes]

    def close(self):
        for task in self._tasks:
            task.cancel()


@pytest.fixture
async def fleet(site):
    with contextlib.closing(Fleet(site)) as made:
        yield made


def printing(value):
    return {"stdout": json.dumps(value).encode(), "exit_code": 0}


@pytest.mark.posix
async def test_real_devices_answer_one_call_and_the_cli(site, device):
    second, tool = site.add_device(), site.publish("echo '{\"free_gb\": 41}'")
    async with site.mcp() as client:
        result = await call(client, "run_on_fleet", tool=tool, devices=[device.name, second.name])
    shown = site.cli("run", tool, "--device", device.name, "--device", second.name).stdout
    second.stop()
    assert (result["status"], result["counts"]) == ("succeeded", {"succeeded": 2})
    assert [(group["count"], group["output"]) for group in result["groups"]] == [(2, {"free_gb": 41})]
    assert "2 succeeded: " in shown


async def test_equal_results_are_grouped_with_failures_and_outliers_first(site, fleet):
    await fleet.add(7)
    away = enrolled_device(site, invite={"tags": [fleet.tag]})
    fleet.reply = lambda index: {0: printing("usual"), 3: FAILS, 5: printing("odd")}.get(
        index, printing("usual")
    )
    async with site.mcp() as client:
        result = await call(client, "run_on_fleet", tool=site.publish(), tags=[fleet.tag])
        one = await call(client, "get_run", run_id=result["run_id"], device=fleet.devices[5].name)

    assert (result["status"], result["offline"]) == ("failed", [away.name])
    assert result["counts"] == {"succeeded": 6, "failed": 1, "expired": 1}
    assert [group["devices"] for group in result["groups"]] == [
        *(fleet.names(3), [away.name], fleet.names(5), fleet.names(0, 1, 2, 4, 6))
    ]
    assert (one["status"], one["output"]) == ("succeeded", '"odd"')


async def test_results_are_filtered_sorted_exported_and_choose_the_next_run(site, fleet, tmp_path):
    versions = ["99.0.1", "120.0.6099", "9.5", "120.0.99", "=cmd()"]
    await fleet.add(5)
    fleet.reply = lambda index: printing({"chrome": versions[index], "free_gb": index * 10})
    tool = site.publish()
    async with site.mcp() as client:
        run_id = (await call(client, "run_on_fleet", tool=tool, tags=[fleet.tag]))["run_id"]

        async def outputs(**view):
            return [
                group["output"] for group in (await call(client, "get_run", run_id=run_id, **view))["groups"]
            ]

        old = "output.chrome < '120.0.100'"
        assert await outputs(where=old, sort="-output.chrome", fields="output.chrome") == [
            "120.0.99",
            "99.0.1",
            "9.5",
        ]
        assert await outputs(fields="output.free_gb < 15") == [True, False]
        assert "single quotes" in await refusal(client, "get_run", run_id=run_id, where='status == "x"')
        again = await call(client, "run_on_fleet", tool=tool, from_run=run_id, where=old)
    async with site.mcp() as stranger:
        assert "no run" in await refusal(stranger, "run_on_fleet", tool=tool, from_run=run_id)

    assert sorted(name for group in again["groups"] for name in group["devices"]) == fleet.names(0, 2, 3)
    for name in ("out.csv", "out.json"):
        site.json("runs", "export", run_id, tmp_path / name)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert [row["output.chrome"] for row in csv.DictReader(file)] == [*versions[:4], "'=cmd()"]
    assert [each["output"]["chrome"] for each in json.loads((tmp_path / "out.json").read_text())] == versions


async def test_many_different_outputs_fit_and_page(site, fleet):
    await fleet.add(40)
    fleet.reply = lambda index: {
        "stdout": (str(index) + '日"' * 4000).encode() if index % 2 else b"%d" % index
    }
    async with site.mcp() as client:
        answer, seen = (
            await client.call_tool("run_on_fleet", {"tool": site.publish(), "tags": [fleet.tag]}),
            [],
        )
        while True:
            page = answer.structured_content
            assert max(len(json.dumps(page)), len(answer.content[0].text)) <= 20_000
            seen += [name for group in page["groups"] for name in group["devices"]]
            if page["next_offset"] is None:
                break
            answer = await client.call_tool(
                "get_run", {"run_id": page["run_id"], "offset": page["next_offset"]}
            )
    assert seen == fleet.names(*range(40))


async def test_one_approval_covers_each_variant_and_exactly_that_set(site, fleet):
    suffix = unique("both")
    for platform, source in (("linux", "echo tux"), ("windows", "'win'")):
        await fleet.add(platform=platform)
        site.publish(source, suffix=suffix, platform=platform, risk="low")
    await fleet.add(platform="macos")
    request = {"tool": f"custom.{suffix}", "tags": [fleet.tag], "request_id": "once"}
    async with site.mcp() as client:
        assert "needs `devices`" in await refusal(client, "run_on_fleet", tool=request["tool"])
        assert "name nothing" in await refusal(client, "run_on_fleet", tool=request["tool"], devices=[])
        assert "is empty" in await refusal(client, "run_on_fleet", tool=request["tool"], where="")
        asked = await call(client, "run_on_fleet", **request)
        await fleet.add(platform="linux")
        assert (await call(client, "run_on_fleet", **request))["run_id"] == asked["run_id"]
        shown = site.api.get("approvals", asked["run_id"])
        site.api.post("approvals", asked["run_id"], "approve")
        done = await call(client, "get_run", run_id=asked["run_id"], wait_seconds=30)

    assert "no macos variant" in asked["message"]
    assert shown["devices"] == fleet.names(0, 1)
    assert sorted(script["source"].strip() for script in shown["scripts"]) == ["'win'", "echo tux"]
    assert (done["counts"], sorted(fleet.started)) == ({"succeeded": 2}, [0, 1])


@pytest.mark.parametrize(
    ("failing", "options", "counts"),
    [
        ({0}, {}, {"failed": 1, "cancelled": 9}),
        ({2}, {}, {"succeeded": 2, "failed": 1, "cancelled": 7}),
        ({2}, {"max_failures": 1}, {"succeeded": 9, "failed": 1}),
        ({4}, {"batch_size": 1}, {"succeeded": 4, "failed": 1, "cancelled": 5}),
    ],
)
async def test_a_rollout_stops_at_its_failure_threshold(site, fleet, failing, options, counts):
    await fleet.add(10)
    fleet.reply = lambda index: FAILS if index in failing else {}
    async with site.mcp() as client:
        tool = site.publish(risk="low", approval="auto")
        result = await call(client, "run_on_fleet", tool=tool, tags=[fleet.tag], **options)
    assert (result["counts"], len(fleet.started)) == (counts, 10 - counts.get("cancelled", 0))
    assert ("rollout stopped" in result["message"]) == ("cancelled" in counts)


async def test_the_first_device_is_an_online_one_and_one_cancel_stops_all(site, fleet):
    away = enrolled_device(site, name=f"a-{fleet.tag}", invite={"tags": [fleet.tag]})
    await fleet.add(3)
    fleet.close()
    await asyncio.sleep(0)
    request = {
        "tool": site.publish(risk="low", approval="auto"),
        "tags": [fleet.tag],
        "wait_for_device_seconds": 600,
    }
    run_id = site.api.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=request)["run_id"]
    first = fleet.devices[0]
    order = await first.next_order()
    await away.connect()
    await away.answer("exe_unrelated")
    assert site.api.get("runs", run_id, "progress")["counts"] == {"running": 1, "queued": 3}

    cancelling = asyncio.create_task(asyncio.to_thread(site.api.post, "runs", run_id, "cancel"))
    await first.next(messages.Cancel)
    await first.answer(order.execution, "cancelled")
    assert (await cancelling)["counts"] == {"cancelled": 4}


async def test_a_fleet_stays_within_the_scope_and_the_change_budget(site, fleet):
    await fleet.add(11)
    async with site.mcp(site.add_client(scope={"devices": fleet.names(1, 2)})) as narrow, site.mcp() as wide:
        tool = site.publish()
        assert (await call(narrow, "run_on_fleet", tool=tool))["counts"] == {"succeeded": 2}
        assert "no device" in await refusal(narrow, "run_on_fleet", tool=tool, devices=fleet.names(1, 3))
        result = await call(
            wide, "run_on_fleet", tool=site.publish(risk="low", approval="auto"), tags=[fleet.tag]
        )
    assert (result["counts"], sorted(fleet.started)) == ({"awaiting_approval": 11}, [1, 2])


def test_an_answer_that_arrives_during_an_export_is_not_given_to_other_devices():
    row = {"platform": "linux", "status": "running", "exit_code": None, "message": None, "truncated": False}
    rows = [SimpleNamespace(id=name, device=name, output_digest=None, **row) for name in "ab"]
    since_answered = SimpleNamespace(all=lambda *_, **__: pytest.fail("read an output newer than its row"))
    assert [each.stdout for each in query.answers_of(since_answered, rows)] == [None, None]


@pytest.mark.parametrize(
    ("link", "changed_ago", "keeps"),
    [(None, 1000, True), ("back", 0, True), (None, deadlines.AWAY_MS, False), (None, 10**7, False)],
)
def test_a_device_keeps_its_place_in_a_rollout_through_a_short_absence(link, changed_ago, keeps):
    now = 10**9
    times = {"asked_at": now - 10**6, "deadline": now - 500, "start_by": now + 10**6}
    waiting = SimpleNamespace(
        link=link, link_changed_at=now - changed_ago, rollout={"batch_size": 1}, **times
    )
    assert (sweep._new_deadline(now, waiting) > now) is keeps


async def test_a_rollout_does_not_wait_past_the_time_given_for_a_device_that_never_came(site, fleet):
    await fleet.add(2)
    enrolled_device(site, invite={"tags": [fleet.tag]})
    async with site.mcp() as client:
        tool = site.publish(risk="low", approval="auto")
        result = await call(client, "run_on_fleet", tool=tool, tags=[fleet.tag], wait_for_device_seconds=1)
    assert result["counts"] == {"succeeded": 2, "expired": 1}


async def test_an_order_that_never_came_is_not_sent_again_after_the_rollout_stopped(site, fleet):
    await fleet.add(4)
    fleet.reply = lambda index: {1: FAILS, 2: None}.get(index, {})
    request = {"tool": site.publish(risk="low", approval="auto"), "tags": [fleet.tag]}
    run_id = site.api.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=request)["run_id"]
    await asyncio.to_thread(wait_until, lambda: "cancelled" in site.api.get("runs", run_id)["counts"])

    silent = fleet.devices[2]
    [execution] = (await silent.connect()).awaited
    await silent.send(silent.report(execution, "not_started", nonce=silent.nonce))

    assert site.finished(run_id)["counts"] == {"succeeded": 1, "failed": 1, "cancelled": 2}
