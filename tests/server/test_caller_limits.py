"""The limits for each person, on a server where they are low."""

import re

import pytest

from sealrun_server.home.home import Home
from sealrun_server.runs import admission
from sealrun_server.runs.flows.pace import MODEL_STEPS_AT_ONCE
from sealrun_server.store import engine
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import SealrunError
from tests.server.test_turns import ask
from tests.support.flows import publish_flow
from tests.support.installation import call, refusal, running_installation, unique
from tests.support.processes import wait_until
from tests.support.scripted_model import scripted_model
from tests.support.simulated_device import enrolled_device

LIMITS = {"max_waiting_requests": 2, "max_unfinished_runs": 3, "max_fleet_runs": 1, "max_flows": 2}
MODEL_STEPS = 2
LATER = {"wait_for_device_seconds": 600}


@pytest.fixture(scope="module")
def model():
    with scripted_model() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def tight(tmp_path_factory, model, database_settings):
    settings = {**LIMITS, **model.settings("openai"), "max_model_steps_per_hour": MODEL_STEPS}
    settings |= database_settings()
    with running_installation(tmp_path_factory.mktemp("tight"), **settings) as site:
        yield site


@pytest.fixture
def person(tight):
    api = tight.add_person("admin")
    api.away = enrolled_device(tight).name
    return api


def refused(action):
    with pytest.raises(SealrunError) as raised:
        action()
    assert raised.value.code == "rate_limited"
    return raised.value.message


async def test_more_clients_buy_no_more_requests_and_others_are_not_affected(tight, person):
    request = {"tool": tight.publish(risk="low"), "device": person.away, **LATER}
    async with (
        tight.mcp(tight.add_client(owner=person.name)) as first,
        tight.mcp(tight.add_client(owner=person.name)) as second,
    ):
        waiting = await call(first, "run_tool", **request, request_id="once")
        ask(person, **request)

        assert "2 requests that wait for approval" in await refusal(second, "run_tool", **request)
        assert len(person.get("runs", tool=request["tool"])) == 2
        # No client can lock its owner out.
        own = ask(person, **request)
        assert "max_waiting_requests" in refused(lambda: ask(person, **request))
        person.post("runs", own, "cancel")
        assert (await call(first, "run_tool", **request, request_id="once"))["repeated"]
        assert tight.status(ask(tight.add_person("admin"), **request)) == "awaiting_approval"

        person.post("approvals", waiting["run_id"], "reject")
        assert (await call(second, "run_tool", **request))["status"] == "awaiting_approval"


def test_a_fleet_run_counts_once_however_many_devices_it_has(tight, person):
    tool, tag = tight.publish(), unique("tag")
    for _ in range(4):
        enrolled_device(tight, invite={"tags": [tag]})

    def on_fleet():
        body = {"tool": tool, "tags": [tag], **LATER}
        return person.request("POST", "fleet-runs", query={"wait_seconds": 0}, body=body)

    assert on_fleet()["counts"]["queued"] == 4
    assert "1 unfinished fleet runs" in refused(on_fleet)
    queued = [ask(person, tool, device=person.away, **LATER) for _ in range(2)]
    assert "3 unfinished runs" in refused(lambda: ask(person, tool, device=person.away, **LATER))
    person.post("runs", queued[0], "cancel")
    assert tight.status(ask(person, tool, device=person.away, **LATER)) == "queued"


def test_steps_and_sub_flows_wait_for_room_and_only_a_further_flow_is_refused(tight, person):
    device, tool = tight.add_device(start=False), tight.publish("echo done")

    def looping(over, items):
        return publish_flow(
            tight, [{"key": "each", "loop": items, "parallel": True, "steps": [{"key": "go", "tool": over}]}]
        )

    outer = looping(looping(looping(tool, [1, 2]), [1]), [1, 2, 3])
    flows = [ask(person, outer, device=device.name, **LATER) for _ in range(2)]

    assert "2 unfinished flows" in refused(lambda: ask(person, outer, device=device.name, **LATER))
    wait_until(lambda: len(person.get("runs", tool=tool)) == 3)
    wait_until(lambda: any("waits for room" in (person.get("runs", each)["message"] or "") for each in flows))
    device.start()
    results = [tight.finished(each) for each in flows]
    assert [each["status"] for each in results] == ["succeeded"] * 2
    assert [step["message"] for each in results for step in each["steps"]] == [None] * 8
    assert [each["status"] for each in person.get("runs", tool=tool)] == ["succeeded"] * 12


def test_model_steps_are_counted_for_each_person_across_their_flows(tight, person, model):
    flow = publish_flow(tight, [{"key": "say", "prompt": "Hello"}])
    answers = [model.will_send("Hi") for _ in range(MODEL_STEPS + 1)]
    results = [person.post("runs", tool=flow, request_id=unique("r")) for _ in answers]

    assert [each["status"] for each in results] == ["succeeded"] * MODEL_STEPS + ["failed"]
    assert "max_model_steps_per_hour" in results[-1]["message"]
    assert tight.api.post("runs", tool=flow)["output"] == "Hi"

    # A start shortens lock-outs that a wrong clock has made too long. This one shows when it has.
    late = {"key": unique("k"), "at": 2**50}
    tight.sql("INSERT INTO throttles (key, attempts, expires_at) VALUES (:key, 5, :at)", **late)
    tight.server.stop()
    tight.start()
    wait_until(lambda: not tight.sql("SELECT 1 FROM throttles WHERE key = :key AND expires_at = :at", **late))
    assert re.search(
        r"again in (5\d|60) min", person.post("runs", tool=flow, request_id=unique("r"))["message"]
    )


def test_a_person_has_only_so_many_model_steps_at_a_time_and_a_restart_loses_no_other(tmp_path):
    with scripted_model() as model, running_installation(tmp_path, **model.settings("openai")) as site:
        # By default it has room for five new connections at once.
        model.socket.listen(128)
        asking = [{"key": "say", "prompt": "Hello"}]
        wide = publish_flow(
            site,
            [{"key": "each", "loop": [*range(MODEL_STEPS_AT_ONCE - 1)], "parallel": True, "steps": asking}],
        )
        narrow = publish_flow(site, [{"key": "each", "loop": [1, 2, 3], "parallel": True, "steps": asking}])
        held = [model.will_send("Hi", hold=True) for _ in range(MODEL_STEPS_AT_ONCE)]
        ask(site.api, wide)
        wait_until(lambda: model.requests == MODEL_STEPS_AT_ONCE - 1, lambda: model.requests)
        cut_off = ask(site.api, narrow)
        wait_until(lambda: model.requests == MODEL_STEPS_AT_ONCE)

        model.will_send("For another")
        other = site.add_person("admin").post("runs", tool=publish_flow(site, asking))
        assert (other["output"], model.requests) == ("For another", MODEL_STEPS_AT_ONCE + 1)

        held.append(following := model.will_send("Hi", hold=True))
        held[MODEL_STEPS_AT_ONCE - 1].released.set()
        assert following.asked.wait(60)

        site.server.kill()
        for step in held:
            step.released.set()
        # Only a step that was asked may read as lost.
        stored = site.sql("SELECT path FROM flow_steps WHERE run_id = :id AND path != 'each'", id=cut_off)
        assert len(stored) == 2


def test_the_count_reads_only_unfinished_runs(own_site):
    home, statements = Home(own_site.folder), []
    with engine.opened(home.database_url) as connection:
        connection.connection.set_trace_callback(statements.append)
        Transaction(connection, home).all(admission.STANDING, person="p", for_client=False)
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statements[0]}").all()
    assert any("ix_runs_unfinished" in step.detail for step in plan)
