"""Clones, re-imaged machines, and what the server knows from a device's facts."""

import shutil

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.versions import version_key
from sealrun_shared import __version__
from sealrun_shared.tool import Risk, Role
from tests.support.installation import OWN_ROLE, Device, unique
from tests.support.processes import wait_until
from tests.support.simulated_device import SimulatedDevice, enrolled_device, linked_device


def warnings(site, device):
    return set(site.api.get("devices", device.name)["warnings"]) - {"outdated"}


@pytest.mark.posix
def test_a_cloned_identity_is_shown_and_gets_no_work(site, tmp_path):
    original = site.add_device(start=False)
    copy = Device(site, unique("copy-"))
    shutil.copytree(original.home, copy.home)
    copy.name = original.name
    site.devices.append(copy)
    original.start()
    copy.start()

    wait_until(lambda: warnings(site, original) == {"cloned"})
    result = site.submit(site.publish(f"touch {tmp_path}/ran"), original, wait_for_device_seconds=60)

    assert (result["status"], "more than one machine" in result["message"]) == ("refused", True)
    assert not (tmp_path / "ran").exists()
    for each in (original, copy):
        each.stop()


async def test_restarts_are_no_clone_but_other_hardware_is(site):
    device = await linked_device(site, serial=unique("SERIAL-A"))
    for instance in ("second", "second", "third"):
        await device.connect(instance=instance)
    assert warnings(site, device) == set()

    device.facts = msgspec.structs.replace(device.facts, serial=unique("SERIAL-B"))
    await device.connect(instance="fourth")
    assert warnings(site, device) == {"cloned"}
    site.json("device", "dismiss", device.name)
    await device.connect(instance="fourth")
    assert warnings(site, device) == set()


async def test_a_reimaged_machine_waits_for_an_admin_and_gets_no_old_work(site):
    serial, tool = unique("C02-XK"), site.publish()
    old = enrolled_device(site, serial=serial, invite={"tags": ["finance"], "owner": "admin"})
    queued = site.submit(tool, old, wait_for_device_seconds=600)["run_id"]
    new = SimulatedDevice(site.url, old.name, serial=serial.lower())
    new.name = new.enrol(site.api.post("invites")["invite"]).json()["name"]
    shown = site.json("device", "show", new.name)
    assert (shown["resembles"], shown["tags"], new.name != old.name) == (old.name, [], True)

    confirmed = site.json("device", "confirm", new.name)

    assert [confirmed[key] for key in ("id", "name", "tags", "owner")] == [
        new.id,
        old.name,
        ["finance"],
        "admin",
    ]
    assert site.status(queued) == "cancelled"
    assert (await new.connect()).awaited == ()
    assert "revoked" in (await old.connect()).reason


def test_a_placeholder_serial_matches_nothing(site):
    old = enrolled_device(site, serial="To Be Filled By O.E.M.")
    twin = SimulatedDevice(site.url, old.name, serial="To Be Filled By O.E.M.")
    assert twin.enrol(site.api.post("invites")["invite"]).status_code == 409


@pytest.mark.parametrize(
    ("facts", "named"),
    [
        ({"max_risk": Risk.LOW}, "--max-risk low"),
        ({"roles": frozenset(Role) - {OWN_ROLE}}, f"`{OWN_ROLE}` tools"),
        ({"tools": ("builtin.*",)}, "local policy"),
        ({"paused": True}, "paused"),
        ({"shells": frozenset()}, "has no"),
    ],
)
async def test_nobody_is_asked_to_approve_what_the_device_would_refuse(site, facts, named):
    result = site.submit(site.publish(risk="medium"), await linked_device(site, **facts))
    assert (result["status"], result["approval_url"]) == ("refused", None)
    assert named in result["message"]


@pytest.mark.parametrize(("version", "status"), [("0.1.0", "refused"), (__version__, "awaiting_approval")])
async def test_only_an_agent_that_honours_the_first_lines_options_gets_such_a_script(site, version, status):
    tool = site.publish(source="#!/bin/bash -e\ntrue", risk="medium")
    result = site.submit(tool, await linked_device(site, agent_version=version))
    assert result["status"] == status
    assert ("set -o errexit" in result["message"]) == (status == "refused")


async def test_outdated_and_silent_devices_are_listed(site):
    prefix = unique("fleet")
    current = await linked_device(site, name=f"{prefix}-current", agent_version=__version__)
    old = await linked_device(site, name=f"{prefix}-old", agent_version="0.0.9")
    gone = enrolled_device(site, name=f"{prefix}-gone", agent_version=__version__)
    site.sql("UPDATE devices SET enrolled_at = 1 WHERE id IN (:a, :b)", a=gone.id, b=current.id)

    def listed(*options):
        return [each["name"] for each in site.json("device", "list", f"{prefix}-", *options)]

    assert (listed("--outdated"), listed("--silent", "30d")) == ([old.name], [gone.name])
    assert listed("--attention") == [gone.name, old.name]


def test_versions_sort_as_people_expect():
    ordered = [
        "0.9",
        "1.0a1",
        "1.0-beta.2",
        "1.0-beta.10",
        "1.0rc1",
        "v1.0.0",
        "1.0.1",
        "1.0.1a",
        "1.0.1k",
        "1.9",
        "1.10",
        "Chrome 120.0.6099",
    ]
    assert sorted(set(ordered), key=version_key) == ordered
    assert (version_key("1.0") == version_key("1"), version_key("latest")) == (True, None)


@given(*[st.lists(st.integers(0, 10**6), min_size=4, max_size=4)] * 2)
def test_dotted_numbers_sort_by_value(first, second):
    keys = [version_key(".".join(map(str, numbers))) for numbers in (first, second)]
    assert (keys[0] < keys[1]) == (first < second)


async def test_an_order_leaves_time_for_the_person_at_the_device(site):
    device = await linked_device(site, asks_first=True)
    site.submit(site.publish(), device)
    assert (await device.next_order()).deadline_ms >= 90_000
