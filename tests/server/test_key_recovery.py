"""Devices whose trust document is not the server's, as after a restore that lost a change of keys."""

import asyncio
import contextlib
import json
import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import httpx2
import msgspec
import pytest

from sealrun_server.catalog.key_recovery import LEAP
from sealrun_server.home.key_files import read_key
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, Signature, seal
from sealrun_shared.errors import SealrunError
from sealrun_shared.keys import SigningKey
from sealrun_shared.trust import KeyRole, Trust, TrustDocument, TrustedKey
from tests.server.test_restore import back_up, carried, restore
from tests.support.installation import Device, definition, running_installation, unique
from tests.support.oauth import console_of
from tests.support.postgres import needs_postgres
from tests.support.processes import wait_until
from tests.support.proxy import Proxy
from tests.support.releases import needs_history, unpack_release
from tests.support.simulated_device import enrolled_device

pytestmark = pytest.mark.posix


@contextlib.contextmanager
def lost_afterwards(site):
    """The data folder goes back to how it was, as a machine's snapshot does, and nothing newer is left."""
    site.server.stop()
    snapshot = shutil.copytree(site.folder.path, site.root / unique("snapshot"))
    site.start()
    yield
    site.server.stop()
    shutil.rmtree(site.folder.path)
    shutil.move(snapshot, site.folder.path)
    site.start()


def shown(site, device):
    return site.api.get("devices", device.name)


def reaches(site, device, state, version):
    def has():
        now = shown(site, device)
        return now["online"] and (now["trust"]["state"], now["trust"]["version"]) == (state, version)

    wait_until(has, lambda: f"{shown(site, device)['trust']}\n{site.server.describe()}")


def run(site, tool, device):
    return site.finished(site.submit(tool, device)["run_id"])


def health(site):
    return httpx2.get(f"{site.url}/healthz", trust_env=False).raise_for_status().json()["status"]


def keys(site, status):
    return {key["id"]: key["role"] for key in site.api.get("keys") if key["status"] == status}


def history(site):
    return [
        tuple(key[name] for name in ("role", "status", "added_in", "removed_in"))
        for key in site.json("keys", "list")
    ]


def newest(site):
    return Trust.pinned(msgspec.convert(site.api.get("keys", "trust")["documents"][-1], Envelope))


def at_a_terminal(site, arguments, typed):
    keyboard, terminal = os.openpty()
    os.write(keyboard, typed)
    try:
        command = [sys.executable, "-m", "sealrun_server", *arguments]
        return subprocess.run(command, env=site.environment, stdin=terminal, capture_output=True, text=True)
    finally:
        os.close(keyboard), os.close(terminal)


def test_a_lost_rotation_shows_everywhere_and_one_command_mends_the_fleet(tmp_path):
    with (
        running_installation(tmp_path, metrics_token="m" * 32) as site,
        Proxy(urlsplit(site.url).port) as proxy,
    ):
        proxy.websockets, marker = "refuse", tmp_path / "ran"
        linked, polling, away = site.add_device(), site.add_device("--proxy", proxy.url), site.add_device()
        tool = site.publish(f"touch {marker}")
        with lost_afterwards(site):
            site.api.post("keys", "rotate", role="dispatch")
            for device in (linked, polling):
                reaches(site, device, "current", 2)
                device.stop()
            site.api.post("keys", "rotate", role="dispatch")
            reaches(site, away, "current", 3)
            away.stop()
        queued = site.submit(tool, linked, wait_for_device_seconds=600)["run_id"]

        for device in (linked, polling):
            device.start()
            reaches(site, device, "ahead", 2)
            refusal = run(site, tool, device)
            assert refusal["status"] == "refused" and "sealrun keys recover" in refusal["message"]
        fleet = site.api.post("fleet-runs", tool=tool, devices=[linked.name, polling.name])
        assert fleet["counts"] == {"refused": 2}
        assert "sealrun keys recover" in site.finished(queued)["message"] and not marker.exists()
        attention = site.cli("device", "list", "--attention").stdout
        assert all(words in attention for words in (linked.name, polling.name, "trust_ahead", "keys recover"))
        wait_until(lambda: health(site) == "keys_need_recovery")
        metrics = site.http("m" * 32).get("/metrics").text
        assert 'sealrun_devices_trust{state="ahead"} 2.0' in metrics and "need_recovery 1.0" in metrics
        status, doctor = polling.cli("status").stdout, linked.cli("doctor")
        assert "long polling" in status and "keys recover" in status
        assert doctor.returncode == 1 and "keys recover" in doctor.stdout
        with pytest.raises(SealrunError, match="keys recover"):
            site.api.post("keys", "rotate", role="root")

        assert site.json("keys", "recover")["publish_again"] == []

        away.start()
        for device in (linked, polling, away):
            assert run(site, tool, device)["status"] == "succeeded"
        assert site.api.get("devices", attention=True) == [] and health(site) == "ok"
        assert json.loads(linked.cli("status", "--json").stdout)["trust_problem"] is None
        site.server.stop()
        site.start()
        assert site.api.post("keys", "rotate", role="root")["version"] == 3 + LEAP
        reaches(site, polling, "current", 3 + LEAP)
        assert run(site, tool, polling)["status"] == "succeeded"


def test_a_lost_revocation_is_not_undone_by_adding_keys(tmp_path):
    with running_installation(tmp_path) as site:
        marker, device = tmp_path / "ran", site.add_device()
        tool = site.publish(f"touch {marker}")
        [stolen] = [key for key, role in keys(site, "current").items() if role == "publisher"]
        with lost_afterwards(site):
            site.api.post("keys")
            site.api.post("keys", stolen, "revoke")
            reaches(site, device, "current", 3)
            device.stop()
        for _ in range(2):
            site.api.post("keys")
        device.start()

        reaches(site, device, "diverged", 3)
        wait_until(lambda: keys(site, "withdrawn").get(stolen))
        with pytest.raises(SealrunError, match="disabled"):
            site.submit(tool, site.add_device())
        site.api.post("keys")
        reaches(site, device, "diverged", 4)
        assert run(site, site.publish(f"touch {marker}"), device)["status"] == "refused"

        recovered = site.api.post("keys", "recover", new_root=False)

        assert stolen in recovered["removed"] and recovered["publish_again"] == [tool]
        assert history(site)[:3] == [
            ("root", "current", 1, None),
            ("publisher", "revoked", 1, 3),
            ("dispatch", "rotated", 1, 4 + LEAP),
        ]
        assert ("publisher", "lost", 2, 4 + LEAP) in history(site)
        assert not marker.exists()
        site.api.post("tools", tool, "publish")
        assert run(site, tool, device)["status"] == "succeeded"


def test_a_withdrawn_key_signs_nothing_even_after_another_restore(own_site):
    site, device, tool = own_site, own_site.add_device(), own_site.publish()
    [stolen] = [key for key, role in keys(site, "current").items() if role == "publisher"]
    back_up(site, with_keys=True)
    site.api.post("keys")
    site.api.post("keys", stolen, "revoke")
    reaches(site, device, "current", 3)
    site.server.stop()
    shutil.rmtree(site.folder.path)
    restore(site, resume=False)
    wait_until(lambda: keys(site, "withdrawn"))
    device.stop()

    for review in (site.json("resume", "--dry-run"), restore(site)):
        assert stolen not in [key["id"] for key in review["trusted_keys"]]
        assert "keys recover" in review["warnings"][-1]
    assert health(site) == "keys_need_recovery"
    with pytest.raises(SealrunError, match="no longer trusted"):
        site.api.post("tools", tool, "state", "enable")
    with pytest.raises(SealrunError, match="keys recover"):
        site.api.post("tools", tool, "publish")
    assert site.api.post("keys", "rotate", role="publisher")["signed_again"] == []
    site.json("keys", "recover")
    site.api.post("tools", tool, "publish")
    device.start()
    assert run(site, tool, device)["status"] == "succeeded"


def test_documents_that_a_restore_cannot_serve_are_not_forgotten(tmp_path):
    root, publisher = (tmp_path / "keys" / f"{name}.key" for name in ("root", "publisher"))
    with running_installation(tmp_path, offline_keys=root.parent) as site:
        tool, stolen = site.api.post("tools", definition=definition())["id"], read_key(publisher).id
        site.json("library", "install", "--platform", "linux", "--key", publisher)
        site.json("keys", "add", "--root-key", root, "--out", tmp_path / "other.key")
        device = site.add_device()
        back_up(site, with_keys=True)
        site.json("keys", "rotate", "dispatch", "--root-key", root)
        site.json("keys", "revoke", stolen, "--root-key", root)
        reaches(site, device, "current", 4)
        device.stop()
        site.server.stop()
        shutil.rmtree(site.folder.keys)

        assert carried(restore(site))["publisher key", stolen] == "withdrawn"

        assert (health(site), shown(site, device)["trust"]["state"]) == ("keys_need_recovery", "ahead")
        assert "not signed by a key" in site.cli("tool", "publish", tool, "--key", publisher).stderr
        assert stolen in site.json("keys", "recover", "--root-key", root)["removed"]
        assert health(site) == "ok"

        # As if the key had signed the library while a clock was ahead.
        site.sql("UPDATE tools SET stamp = stamp + :ahead WHERE id LIKE 'linux.%'", ahead=40 * 86_400_000)
        again = ["library", "install", "--platform", "linux", "--again", "--key", tmp_path / "other.key"]
        assert "Nothing was signed" in site.cli(*again).stderr
        assert at_a_terminal(site, again, b"y\n").stderr.count("Sign all the same?") == 1
        assert {each["state"] for each in site.api.get("library") if each["id"].startswith("linux.")} == {
            "current"
        }


def test_a_revocation_in_a_backup_outlasts_a_recovery_that_never_saw_it(own_site):
    site, tool = own_site, own_site.publish()
    [stolen] = [key for key, role in keys(site, "current").items() if role == "publisher"]
    back_up(site, "monday", with_keys=True)
    site.api.post("keys")
    site.api.post("keys", stolen, "revoke")
    back_up(site, "tuesday", with_keys=True)
    site.server.stop()
    shutil.rmtree(site.folder.path)
    restore(site, "monday")
    site.json("keys", "recover")

    restore(site, "tuesday")

    assert stolen in keys(site, "withdrawn")
    assert "sealrun keys recover" in console_of(site, site.api).get("/").text
    assert stolen in site.json("keys", "recover")["removed"]
    assert stolen in keys(site, "revoked")
    site.api.post("tools", tool, "publish")
    assert run(site, tool, site.add_device())["status"] == "succeeded"


def test_offline_keys_recover_across_a_lost_change_of_root(tmp_path):
    folder = tmp_path / "keys"
    first, second, publisher = (folder / f"{name}.key" for name in ("root", "second", "publisher"))
    with running_installation(tmp_path, offline_keys=folder) as site:
        device, away = site.add_device(), site.add_device(start=False)
        tool = site.api.post("tools", definition=definition())["id"]
        site.json("tool", "publish", tool, "--key", publisher)
        with lost_afterwards(site):
            site.json("keys", "rotate", "root", "--root-key", first, "--out", second)
            site.json("keys", "rotate", "dispatch", "--root-key", second)
            reaches(site, device, "current", 3)
        wait_until(lambda: health(site) == "keys_need_recovery")
        assert "--root-key" in site.cli("keys", "recover").stderr
        assert "current root key" in site.cli("keys", "recover", "--root-key", first).stderr

        site.json("keys", "recover", "--root-key", second)

        assert history(site) == [
            ("root", "rotated", 1, 2),
            ("publisher", "current", 1, None),
            ("dispatch", "rotated", 1, 3),
            ("root", "current", 2, None),
            ("dispatch", "lost", 3, 3 + LEAP),
            ("dispatch", "current", 3 + LEAP, None),
        ]
        away.start()
        assert [run(site, tool, each)["status"] for each in (device, away)] == ["succeeded"] * 2
        assert [key["role"] for key in site.api.get("keys") if key["on_server"]] == ["dispatch"]
        assert site.json("keys", "rotate", "dispatch", "--root-key", second)["version"] == 4 + LEAP


def test_a_lost_root_means_enrolling_again_or_restoring_a_backup_that_has_it(tmp_path):
    with running_installation(tmp_path) as site:
        device, other, tool = site.add_device(), site.add_device(), site.publish()
        [stolen] = [key for key, role in keys(site, "current").items() if role == "publisher"]
        with lost_afterwards(site):
            site.api.post("keys", "rotate", role="root")
            for each in (device, other):
                reaches(site, each, "current", 2)
            other.stop()
            back_up(site, with_keys=True)
        wait_until(lambda: health(site) == "keys_need_recovery")
        reaches(site, device, "ahead", 2)
        refusal = site.cli("keys", "recover").stderr
        assert -1 < refusal.find("later backup") < refusal.find("--new-root")
        warning = site.cli("keys", "recover", "--new-root").stderr
        assert all(words in warning for words in (device.name, "away", "--yes"))
        assert newest(site).document.version == 1

        assert device.name in at_a_terminal(site, ["keys", "recover", "--new-root"], b"y\n").stderr

        reaches(site, device, "stuck", 2)
        assert "enrol the device again" in run(site, tool, device)["message"]
        assert "cannot help" in site.cli("keys", "recover").stderr
        assert newest(site).document.version == 2 + LEAP
        device.stop()
        invite = site.api.post("invites", replaces=device.name)["invite"]
        assert device.cli("enroll", invite, "--replace").returncode == 0
        device.start()
        assert run(site, tool, device)["status"] == "succeeded" and health(site) == "ok"
        device.stop()
        site.api.post("keys")
        site.api.post("keys", stolen, "revoke")

        [way_back] = [each for each in restore(site, start=False)["warnings"] if "empty folder" in each]

        assert stolen in way_back
        # As the warning says.
        shutil.move(site.folder.path, tmp_path / "dead end")
        restore(site, resume=False)
        site.api.post("keys", "rotate", role="dispatch")
        site.api.post("keys")
        site.api.post("keys", stolen, "revoke")
        site.json("resume")
        other.start()
        site.api.post("tools", tool, "publish")
        assert run(site, tool, other)["status"] == "succeeded"


@needs_history
@pytest.mark.parametrize("websockets", ["pass", "refuse"])
def test_a_device_agent_of_the_first_release_keeps_working(tmp_path, websockets):
    with (
        running_installation(tmp_path, metrics_token="m" * 32) as site,
        Proxy(urlsplit(site.url).port) as proxy,
    ):
        proxy.websockets, device, tool = websockets, Device(site, "old"), site.publish()
        device.environment.update(unpack_release("0.1.0", tmp_path)[1])
        site.devices.append(device)
        invite = site.api.post("invites")["invite"]
        assert device.cli("enroll", invite, "--name", "old", "--proxy", proxy.url).returncode == 0
        device.start()
        reaches(site, device, "unreported", 1)
        with lost_afterwards(site):
            device.wait_online()
            site.api.post("keys", "rotate", role="dispatch")
            assert run(site, tool, device)["status"] == "succeeded"
            assert shown(site, device)["trust"] == {"version": 2, "state": "unreported", "problem": None}
        reaches(site, device, "ahead", 2)
        console = console_of(site, site.api)

        def warnings():
            return [
                health(site) == "keys_need_recovery",
                "sealrun keys recover" in console.get("/").text,
                "need_recovery 1.0" in site.http("m" * 32).get("/metrics").text,
            ]

        assert run(site, tool, device)["status"] == "refused" and all(warnings())

        site.json("keys", "recover")

        assert not any(warnings())
        assert run(site, tool, device)["status"] == "succeeded"
        device.stop()


async def test_work_waits_until_the_device_has_accepted_the_newest_document(own_site):
    site = own_site
    device, tool, first = enrolled_device(site), site.publish(), newest(site)
    await device.connect(trust_digest=first.digest)
    site.api.post("keys")
    update = await device.next(messages.TrustUpdate)
    waiting = site.submit(tool, device)["run_id"]
    with pytest.raises(TimeoutError):
        await device.receive(seconds=1)
    assert (site.status(waiting), shown(site, device)["warnings"][0]) == ("queued", "trust_behind")

    await device.send(messages.TrustReport(messages.TrustHeld(2, update.served.digest), update.served))

    await device.answer((await device.next_order()).execution)
    site.api.post("keys")
    update = await device.next(messages.TrustUpdate)
    waiting = site.submit(tool, device)["run_id"]
    await device.send(messages.TrustReport(messages.TrustHeld(2, "unchanged"), update.served))
    assert "cannot accept version 3" in site.finished(waiting)["message"]
    with pytest.raises(TimeoutError):
        await device.receive(seconds=0.2)


async def test_an_old_device_agent_that_does_not_take_a_document_gets_no_work(own_site):
    site = own_site
    device, tool = enrolled_device(site), site.publish()
    site.api.post("keys")
    await device.connect()
    waiting = site.submit(tool, device)["run_id"]
    assert isinstance(await device.receive(), messages.Goodbye)

    await device.connect()

    assert site.finished(waiting)["status"] == "refused"
    assert "trust_stuck" in shown(site, device)["warnings"]


async def test_only_the_roots_signature_teaches_the_server_anything(own_site):
    site = own_site
    liar, honest, tool, first = enrolled_device(site), site.add_device(), site.publish(), newest(site)
    root, own = read_key(site.folder.keys / "root.key"), SigningKey.generate()
    only_root = (TrustedKey(KeyRole.ROOT, root.public),)
    genuine = seal(TrustDocument(2, only_root), root)
    made_up = (
        seal(TrustDocument(2, only_root), own),
        seal(TrustDocument(3, (TrustedKey(KeyRole.ROOT, own.public),)), own),
        Envelope(genuine.payload_type, genuine.payload, (Signature(root.id, bytes(64)),)),
        Envelope(genuine.payload_type, b"junk", genuine.signatures),
        seal(TrustDocument(2**31 - 1, only_root), root),
        first.envelope,
    )
    held = messages.TrustHeld(2**31 - 1, "made-up")
    welcome = await liar.connect(trust_version=held.version, trust_digest=held.digest)

    async def show(*documents):
        await liar.send(messages.TrustReport(held, welcome.served, documents))
        await liar.send(messages.Pull("nothing"))
        await liar.next(messages.Content)

    await show(*made_up)
    assert (health(site), site.api.get("keys", "trust")["lost"]) == ("ok", [])
    assert "trust_ahead" in shown(site, liar)["warnings"]
    assert (await asyncio.to_thread(run, site, tool, honest))["status"] == "succeeded"

    padding = (Signature("padding", bytes(1000)),)
    await show(msgspec.structs.replace(genuine, signatures=padding + genuine.signatures))
    await show(genuine)
    assert msgspec.convert(site.api.get("keys", "trust")["lost"], list[Envelope]) == [genuine]
    smuggled = TrustDocument(2 + LEAP, first.document.keys)
    with pytest.raises(SealrunError, match="changed meanwhile"):
        site.api.post("keys", "recover", document=msgspec.to_builtins(seal(smuggled)), dispatch_key="0" * 64)
    assert site.api.post("keys", "recover", new_root=False)["version"] == 2 + LEAP


@needs_postgres
def test_a_recovery_on_one_replica_reaches_the_devices_of_another(cluster, tmp_path):
    with running_installation(tmp_path, database_url=cluster.new_database()) as site:
        replica = site.add_replica()
        device, tool = replica.add_device(), site.publish()
        with lost_afterwards(site):
            site.api.post("keys", "rotate", role="dispatch")
            reaches(site, device, "current", 2)
            replica.stop()
            site.sql("DELETE FROM trust_documents")
        replica.start()
        wait_until(lambda: health(site) == "keys_need_recovery")
        assert run(site, tool, device)["status"] == "refused"

        site.json("keys", "recover")

        assert run(site, tool, device)["status"] == "succeeded"
        reaches(replica, device, "current", 2 + LEAP)
