"""Rotating and revoking keys, with real servers and device agents."""

import asyncio
import json
import shutil
from types import SimpleNamespace

import msgspec
import pytest

from sealrun_server.catalog import key_changes
from sealrun_server.catalog.definition import parse_definition
from sealrun_server.doors.cli.catalog import key_signing
from sealrun_server.home.home import Home
from sealrun_server.home.key_files import read_key, write_key
from sealrun_server.operations.service import Service
from sealrun_server.runs.dispatch import LinkState
from sealrun_server.runs.hub import Link
from sealrun_shared.envelope import Envelope, peek, seal, unseal
from sealrun_shared.errors import SealrunError, Untrusted
from sealrun_shared.keys import SigningKey
from sealrun_shared.messages import Order
from sealrun_shared.tool import digest_of, encode_revision
from sealrun_shared.trust import KeyRole, Publication, TrustDocument, TrustedKey
from tests.support.http_api import http_api, publish_http
from tests.support.installation import Device, definition, running_installation
from tests.support.oauth import console_of
from tests.support.processes import wait_until

pytestmark = pytest.mark.posix


def outcome(site, tool, device):
    return site.finished(site.submit(tool, device)["run_id"])["status"]


def current(site, role):
    return [key["id"] for key in site.api.get("keys") if (key["role"], key["status"]) == (role, "current")]


def trust_version(device):
    return json.loads(device.cli("status", "--json").stdout)["trust_version"]


def refused(site, *arguments):
    done = site.cli("keys", *arguments)
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def actions(site):
    return [row.action for row in site.sql("SELECT action FROM audit_entries ORDER BY number")]


def restart(site):
    site.server.stop()
    site.start()


def test_rotations_keep_linked_absent_and_invited_devices_working(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        linked, away = site.add_device(), site.add_device(start=False)
        invite, tool = site.api.post("invites")["invite"], site.publish()
        queued = site.submit(tool, away, wait_for_device_seconds=600)["run_id"]

        for role in ("root", "dispatch", "root", "publisher"):
            change = site.api.post("keys", "rotate", role=role)
            assert current(site, role) == [change["added"]]
            assert outcome(site, tool, linked) == "succeeded"

        assert (change["signed_again"], change["publish_again"]) == ([tool], [])
        assert site.api.get("tools", tool)["ai_access"]
        assert all(key["on_server"] == (key["status"] == "current") for key in site.api.get("keys"))
        away.start()
        assert site.finished(queued)["status"] == "succeeded"
        assert trust_version(away) == 5
        late = Device(site, "late")
        site.devices.append(late)
        assert late.cli("enroll", invite, "--name", "late").returncode == 0
        late.start()
        assert outcome(site, site.publish(), late) == "succeeded"
        assert (actions(site).count("key.rotated"), actions(site).count("tool.signed_again")) == (4, 1)


def test_a_revoked_publisher_stays_revoked_whatever_the_database_says(own_site, tmp_path):
    site, ci_key = own_site, tmp_path / "ci.key"
    device, away = site.add_device(), site.add_device(start=False)
    tool, [stolen] = site.publish(), current(site, "publisher")
    queued = site.submit(tool, away, wait_for_device_seconds=600)["run_id"]
    for role in KeyRole:
        with pytest.raises(SealrunError, match=f"last {role} key"):
            site.api.post("keys", *current(site, role), "revoke")
    site.json("keys", "add", "--out", ci_key)
    with pytest.raises(SealrunError, match="--key-id"):
        site.api.post("keys", "rotate", role="publisher")
    stolen_key = read_key(site.folder.keys / "publisher.key")

    change = site.json("keys", "revoke", stolen)

    assert (change["signed_again"], change["publish_again"]) == ([], [tool])
    assert site.status(queued) == "cancelled"
    with pytest.raises(SealrunError, match="disabled"):
        site.submit(tool, device)
    # With no order to carry the news.
    wait_until(lambda: trust_version(device) == 3, device.describe)
    assert {"key.added", "key.revoked", "tool.disabled"} <= set(actions(site))

    write_key(site.folder.keys / "publisher.key", stolen_key)
    site.sql("DELETE FROM trust_documents")
    site.sql("INSERT INTO trust_documents VALUES (4, :junk)", junk=b"junk")
    site.sql("UPDATE tools SET enabled = true")
    restart(site)
    away.start()
    assert outcome(site, tool, away) == "refused"
    with pytest.raises(SealrunError, match="holds no publisher key"):
        site.api.post("tools", tool, "publish")
    site.json("tool", "publish", tool, "--key", ci_key)
    assert outcome(site, tool, away) == "succeeded"
    assert site.api.post("keys")["version"] == 4


async def test_a_link_welcomed_just_before_a_rotation_hears_of_it_before_its_first_order(own_site):
    site, sent = own_site, asyncio.Queue()
    device = site.add_device(start=False)
    site.submit(site.publish(), device, wait_for_device_seconds=600)
    device_id = site.api.get("devices", device.name)["id"]
    site.api.post("keys", "rotate", role="dispatch")
    site.server.stop()
    service = Service(Home(site.folder))
    async with service.running(), asyncio.timeout(30):
        site.sql("UPDATE devices SET link = 'welcomed'")
        service.hub.attach(Link(device_id, LinkState("welcomed", "instance"), sent.put_nowait, "nonce"))
        update, dispatch = await sent.get(), await sent.get()

    trusted = service.home.first_trust.updated(update.trust).document
    assert trusted.version == 2
    assert unseal(dispatch.order, Order, trusted.keys_for(KeyRole.DISPATCH))[0].device == device_id


def test_a_planted_revision_is_not_signed_again(own_site):
    site = own_site
    honest, victim = site.publish(), site.publish(suffix="test.victim")
    content = encode_revision(parse_definition(definition("echo planted", suffix="test.victim")))
    digest, stranger = digest_of(content), SigningKey.generate()
    forged = msgspec.json.encode(seal(Publication(victim, digest, 5), stranger))
    site.sql("INSERT INTO contents VALUES (:digest, :content)", digest=digest, content=content)
    planting = "UPDATE tools SET published_digest = :digest, publication = :forged, stamp = 5 WHERE id = :id"
    site.sql(planting, digest=digest, forged=forged, id=victim)

    change = site.json("keys", "rotate", "publisher")

    assert (change["signed_again"], change["publish_again"]) == ([honest], [victim])
    assert site.sql("SELECT publication FROM tools WHERE id = :id", id=victim)[0][0] == forged


@pytest.mark.parametrize("committed", [False, True])
def test_a_crash_during_a_rotation_leaves_a_working_server(own_site, tmp_path, committed):
    site, keys = own_site, own_site.folder.keys
    device, tool = site.add_device(start=False), site.publish()
    [old] = current(site, "dispatch")
    before = shutil.copytree(keys, tmp_path / "before")
    new = site.api.post("keys", "rotate", role="dispatch")["added"]
    site.server.stop()
    # What a crash leaves: both key files, and no copy of the new document in the folder.
    shutil.copytree(before, keys, dirs_exist_ok=True)
    (keys / "later-trust.json").unlink()
    if not committed:
        site.sql("DELETE FROM trust_documents")

    site.start()
    device.start()

    assert current(site, "dispatch") == [new if committed else old]
    assert (keys / "later-trust.json").exists() == committed != (keys / "dispatch.key").exists()
    assert outcome(site, tool, device) == "succeeded"


def test_offline_keys_rotate_without_reaching_the_server(tmp_path):
    keys = tmp_path / "keys"
    root, second, third, publisher = (keys / f"{name}.key" for name in ("root", "second", "third", "new"))
    with running_installation(tmp_path, offline_keys=keys) as site:
        away = site.add_device(start=False)
        tool = site.api.post("tools", definition=definition())["id"]
        site.json("tool", "publish", tool, "--key", keys / "publisher.key")
        site.api.put("tools", tool, "ai-access", on=True)
        original = root.read_bytes()
        assert "--root-key" in refused(site, "rotate", "dispatch")
        assert "already exists" in refused(site, "rotate", "root", "--root-key", root, "--out", root)
        assert root.read_bytes() == original

        site.json("keys", "rotate", "root", "--root-key", root, "--out", second)
        assert "current root key" in refused(site, "rotate", "dispatch", "--root-key", root)
        site.json("keys", "rotate", "root", "--root-key", second, "--out", third)
        site.json("keys", "rotate", "dispatch", "--root-key", third)
        change = site.json("keys", "rotate", "publisher", "--root-key", third, "--out", publisher)

        assert change["signed_again"] == [tool] and site.api.get("tools", tool)["ai_access"]
        assert publisher.stat().st_mode & 0o777 == 0o600
        assert [key["role"] for key in site.api.get("keys") if key["on_server"]] == ["dispatch"]
        away.start()
        assert outcome(site, tool, away) == "succeeded"
        site.json("keys", "add", "--root-key", third, "--out", keys / "ci.key")
        assert site.json("keys", "revoke", change["added"], "--root-key", third)["publish_again"] == [tool]


def test_the_root_moves_offline_and_bad_documents_change_nothing(own_site, tmp_path):
    site, out = own_site, tmp_path / "root.key"
    retired = read_key(site.folder.keys / "root.key")
    site.json("keys", "rotate", "root", "--out", out)
    root, new = read_key(out), SigningKey.generate()
    now = peek(msgspec.convert(site.api.get("keys", "trust")["documents"][-1], Envelope), TrustDocument)

    def with_key(role, key, replacing=False):
        old = key_changes.key_to_rotate(now, role, None) if replacing else None
        return key_changes.next_document(now, add=TrustedKey(role, key.public), remove=old)

    for envelope, why in [
        (seal(with_key(KeyRole.PUBLISHER, new), retired), "no root key"),
        (seal(with_key(KeyRole.PUBLISHER, retired), root), "used before"),
        (seal(with_key(KeyRole.ROOT, new), root), "must add a publisher key"),
        (seal(with_key(KeyRole.ROOT, new, True), root), "not signed"),
        (seal(with_key(KeyRole.DISPATCH, new, True), root), "its own private key"),
        (seal(now, root), "changed meanwhile"),
    ]:
        with pytest.raises(SealrunError, match=why):
            site.api.post("keys", "trust", document=msgspec.to_builtins(envelope))
    assert len(site.api.get("keys", "trust")["documents"]) == 2
    assert not list(site.folder.keys.glob("root*"))


@pytest.fixture
def hostile(tmp_path, monkeypatch):
    """What the CLI's server answers, and what it is sent."""
    keys = {role: SigningKey.generate() for role in KeyRole}
    first = TrustDocument(1, tuple(TrustedKey(role, key.public) for role, key in keys.items()))
    server = SimpleNamespace(keys=keys, first=first, root_file=tmp_path / "root.key", sent=[])
    server.signed = {"documents": [seal(first, keys[KeyRole.ROOT])], "publications": []}
    server.get = lambda *path: msgspec.to_builtins(server.signed)
    server.post = lambda *path, **body: server.sent.append(body)
    write_key(server.root_file, keys[KeyRole.ROOT])
    monkeypatch.setattr(key_signing, "api", lambda: server)
    return server


def test_the_cli_signs_nothing_on_top_of_a_made_up_chain(hostile):
    own = SigningKey.generate()
    start = TrustDocument(1, (TrustedKey(KeyRole.ROOT, own.public),))
    smuggled = key_changes.next_document(hostile.first, add=TrustedKey(KeyRole.PUBLISHER, own.public))
    honest = hostile.signed["documents"][0]
    for chain in (
        [],
        [seal(smuggled, own)],
        [seal(start, own), seal(smuggled, own)],
        [honest, seal(smuggled, own)],
    ):
        hostile.signed["documents"] = chain
        with pytest.raises(Untrusted):
            key_signing.Signer(hostile.root_file).rotate("dispatch", None, None)
    assert hostile.sent == []


def test_the_cli_signs_again_only_what_the_old_key_signed_and_notices_a_rollback(hostile, tmp_path):
    hostile.signed["publications"] = [
        seal(Publication("linux.honest", "a", 1), hostile.keys[KeyRole.PUBLISHER]),
        seal(Publication("linux.planted", "b", 1), hostile.keys[KeyRole.DISPATCH]),
    ]
    key_signing.Signer(hostile.root_file).rotate("publisher", None, tmp_path / "new.key")

    assert list(hostile.sent[0]["signatures"]) == ["linux.honest"]
    with pytest.raises(Untrusted, match="hiding a revocation"):
        key_signing.Signer(hostile.root_file)


def test_a_recovery_signs_no_key_that_the_root_did_not_last_vouch_for(hostile):
    own, root = SigningKey.generate(), hostile.keys[KeyRole.ROOT]
    smuggled = (
        TrustedKey(KeyRole.ROOT, own.public),
        TrustedKey(KeyRole.PUBLISHER, SigningKey.generate().public),
    )
    genuine = seal(TrustDocument(2, hostile.first.keys), root, own)
    for version in (2, 3):
        hostile.signed |= {"documents": [seal(TrustDocument(version, smuggled), own)], "lost": [genuine]}
        with pytest.raises(Untrusted):
            key_signing.recover(hostile.root_file)
    assert hostile.sent == []

    hostile.signed["documents"] = [seal(TrustDocument(1, smuggled), own)]
    key_signing.recover(hostile.root_file)
    signed = peek(msgspec.convert(hostile.sent[0]["document"], Envelope), TrustDocument)
    assert not set(signed.keys) & set(smuggled)
    with pytest.raises(Untrusted, match="hiding a revocation"):
        key_signing.recover(hostile.root_file)


def test_tools_whose_key_was_revoked_are_published_again_together(own_site):
    site = own_site
    [stolen] = [key["id"] for key in site.api.get("keys") if key["role"] == "publisher"]
    with http_api() as api:
        connector = api.connect(site)
        own, remote = site.publish(), publish_http(site, connector)
    install = ("library", "install", "--platform", "linux")
    builtins = [each["id"] for each in site.json(*install)]
    site.api.post("keys")
    assert "--again" in site.cli("keys", "revoke", stolen).stdout

    def enabled():
        return {each["id"] for each in site.api.get("tools") if each["enabled"]}

    def in_review():
        page = console_of(site, site.api).get("/tools/review").text
        return {tool for tool in (own, remote, *builtins) if f'"{tool}"' in page}

    assert {each["state"] for each in site.json(*install)} == {"key withdrawn"}
    assert (enabled(), in_review()) == (set(), {own, remote, *builtins})

    site.json(*install, "--again")
    assert "Published 0 of 0" in site.cli("connector", "publish", connector).stdout
    assert "Published 1 of 1" in site.cli("connector", "publish", connector, "--again").stdout
    assert (enabled(), in_review()) == ({remote, *builtins}, {own})

    site.api.post("tools", builtins[0], "state", "disable")
    site.json(*install, "--again")
    assert builtins[0] not in enabled() | in_review()
