"""Callers take turns on a device and in the server, and a change rechecks only what it concerns."""

import asyncio
import random
import threading
from collections import Counter
from types import SimpleNamespace

from sealrun_server.runs.dispatch import LinkState
from sealrun_server.runs.hub import Hub, Link
from sealrun_server.runs.server_claims import CALLS_OF_A_PERSON_TO_A_CONNECTOR, CALLS_TO_A_CONNECTOR
from sealrun_server.runs.turns import Turns
from sealrun_server.store.wakeups import Wakeups
from sealrun_shared.limits import RUNS_AT_ONCE
from tests.support.flows import publish_flow
from tests.support.http_api import http_api, publish_http, run
from tests.support.installation import unique
from tests.support.processes import wait_until
from tests.support.simulated_device import linked_device


def ask(api, tool, **fields):
    body = {"tool": tool, "request_id": unique("r"), **fields}
    return api.request("POST", "runs", query={"wait_seconds": 0}, body=body)["run_id"]


def test_nobody_gets_a_second_turn_while_another_waits_for_a_first():
    chance = random.Random(15)
    for _ in range(100):
        callers = [(f"person{n % 6}", f"client{n}") for n in range(chance.randint(1, 12))]
        waiting = [(caller, (caller, n)) for caller in callers for n in range(chance.randint(1, 5))]
        turns, last_turn = Turns(), {}
        for now in range(len(waiting)):
            [(caller, number)] = turns.choose(waiting, [], 1)
            assert number == min(n for other, (_, n) in waiting if other == caller)
            assert last_turn.get(caller[0], -1) == min(last_turn.get(other[0], -1) for other, _ in waiting)
            waiting.remove((caller, (caller, number)))
            last_turn[caller[0]] = now


def test_what_a_party_has_running_counts_against_its_share():
    waiting = [((person, api), (person, api)) for person in "ab" for api in "xy" for _ in range(9)]
    chosen = Turns().choose(waiting, [("a", "x")] * 3, 99, most_each=(4, 3))
    assert Counter(chosen) == {("b", "y"): 3}


async def test_a_later_caller_gets_the_next_free_slot_of_a_device(site):
    member, tool = site.add_person(), site.publish()
    device = await linked_device(site, invite={"owner": member.name})
    backlog = [ask(member, tool, device=device.name) for _ in range(RUNS_AT_ONCE + 6)]
    orders = [await device.next_order() for _ in range(RUNS_AT_ONCE)]
    urgent = ask(site.api, tool, device=device.name)

    for number in range(7):
        await device.send(device.report(orders[number].execution))
        orders.append(await device.next_order())
        running = [each for each in (*backlog, urgent) if site.status(each) == "running"]
        assert len(running) == RUNS_AT_ONCE

    assert [each.requested_by for each in orders].index("admin") == RUNS_AT_ONCE
    assert running == backlog[-RUNS_AT_ONCE:]
    for order in orders[-RUNS_AT_ONCE:]:
        await device.answer(order.execution)
    await device.close()


def test_a_slow_connector_holds_up_no_other_and_one_person_never_fills_it(site):
    release = threading.Event()
    with http_api() as slow, http_api() as quick:
        slow.socket.listen(128)
        slow.answer = lambda _: release.wait(60) and (200, {})
        stuck, free = (publish_http(site, each.connect(site)) for each in (slow, quick))
        try:
            calls = [ask(site.api, stuck) for _ in range(CALLS_OF_A_PERSON_TO_A_CONNECTOR + 1)]
            wait_until(lambda: len(slow.seen) == CALLS_OF_A_PERSON_TO_A_CONNECTOR)
            other, room = site.add_person("admin"), CALLS_TO_A_CONNECTOR - CALLS_OF_A_PERSON_TO_A_CONNECTOR
            calls += [ask(other, stuck) for _ in range(room + 2)]
            wait_until(lambda: len(slow.seen) == CALLS_TO_A_CONNECTOR)
            assert run(site, free)["status"] == "succeeded"
            assert [site.status(each) for each in calls[-3:]] == ["running", "queued", "queued"]
            assert site.status(calls[CALLS_OF_A_PERSON_TO_A_CONNECTOR]) == "queued"
        finally:
            release.set()
        assert {site.finished(each)["status"] for each in calls} == {"succeeded"}


async def test_a_single_call_is_not_queued_behind_the_fleet_that_it_was_woken_with():
    database = SimpleNamespace(read=None, write="at once", wakeups=Wakeups())
    hub, batches = Hub(database), asyncio.Queue()

    async def note(device_ids, write):
        await batches.put((device_ids, write))
        await asyncio.Event().wait()

    hub._dispatch = note
    for number in range(1000):
        hub._links[str(number)] = Link(str(number), LinkState("link", "instance"), print, "nonce")
    database.wakeups.announce(("call" if number == 500 else "device", str(number)) for number in range(1000))
    dispatching = asyncio.create_task(hub.loops()[0].round())
    try:
        assert await batches.get() == (["500"], "at once")
    finally:
        dispatching.cancel()


def test_a_change_rechecks_the_steps_that_it_concerns_and_no_others(site, device):
    change = site.publish(risk="low", approval="confirm")
    inner = publish_flow(site, [{"key": "fix", "tool": change}])
    outer, other = (publish_flow(site, [{"key": "go", "tool": tool}]) for tool in (inner, change))
    flows = [ask(site.api, tool, device=device.name) for tool in (outer, other)]
    wait_until(lambda: {site.status(each) for each in flows} == {"awaiting_approval"})
    concerned, bystander = (site.api.get("approvals", each)["run_id"] for each in flows)
    # Any recheck would find this, and cancel it.
    site.sql("UPDATE executions SET proof = 'x' WHERE run_id = :id", id=bystander)

    site.publish()
    site.api.post("tools", outer, "state", "disable")
    member = site.add_person()
    site.api.post("groups", name=unique("group"), members=[member.name])
    member.post(
        "clients", site.api.post("clients", name=unique("client"), owner=member.name)["name"], "revoke"
    )
    assert (site.status(concerned), site.status(bystander)) == ("cancelled", "awaiting_approval")

    site.api.post("tools", change, "state", "disable")
    assert site.status(bystander) == "cancelled"
