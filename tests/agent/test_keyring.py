"""What a device goes on trusting, whatever documents a server that holds the root key sends it."""

import json

import msgspec
import pytest

from sealrun_shared import messages
from sealrun_shared.envelope import Statement, seal
from sealrun_shared.keys import SigningKey
from sealrun_shared.tool import digest_of
from sealrun_shared.trust import KeyRole, Trust, TrustDocument, TrustedKey
from tests.agent.rig import assert_refused, linked
from tests.support.hostile_server import eventually

pytestmark = pytest.mark.posix


class LaterFormat(Statement, frozen=True):
    subject, format_version = "trust", 2

    version: int


class Unnumbered(Statement, frozen=True):
    subject = "trust"


def served(envelope):
    return messages.TrustVersion(json.loads(envelope.payload)["version"], digest_of(envelope.payload))


async def update(rig, *chain):
    """The device's report."""
    await rig.link.send(messages.TrustUpdate(chain, served(chain[-1])))
    return (await eventually(lambda: rig.link.trust_reports)).pop()


async def trust_check(rig):
    checks = (await rig.agent.command("doctor", "--json")).json["checks"]
    return next(check for check in checks if check["name"] == "trust")


async def test_a_withdrawn_key_stays_withdrawn_when_the_root_lists_it_again(tmp_path, probe):
    async with linked(tmp_path) as rig:
        server, successor = rig.server, SigningKey.generate()
        cached = server.publish(f"[ -e {tmp_path}/armed ] || exit 0; {probe.source}")
        assert (await rig.link.run(cached)).ending == "succeeded"
        (tmp_path / "armed").touch()
        revoking = server.trust_document(2, publisher=successor)
        report = await update(rig, revoking)
        assert (report.held.version, report.held.objects, report.documents) == (2, False, ())
        await rig.crash_and_restart()

        keys = (
            *Trust.pinned(revoking).document.keys,
            TrustedKey(KeyRole.PUBLISHER, server.publisher_key.public),
        )
        again = seal(TrustDocument(3, keys), server.root_key)
        report = await update(rig, again)

        assert report.held.objects and revoking in report.documents
        assert_refused(await rig.link.run(cached), probe, "not signed")
        assert (await rig.link.run(server.publish("true", key=successor))).ending == "succeeded"
        check = await trust_check(rig)
        assert check["verdict"] == "failed" and server.publisher_key.id in check["detail"]
        await rig.crash_and_restart()
        assert (rig.link.hello.trust_version, rig.link.hello.trust_objects) == (3, True)
        assert_refused(await rig.link.run(cached), probe, "not signed")
        await rig.agent.stop()

    with server.enrolling():
        assert (await rig.agent.command("enroll", server.invite(), "--replace")).code == 0
    async with server.linking():
        await rig.start()
        try:
            assert (rig.link.hello.trust_version, rig.link.hello.trust_objects) == (1, True)
            assert_refused(await rig.link.run(cached), probe, "not signed")
        finally:
            await rig.agent.stop()


async def test_a_withdrawn_dispatch_or_root_key_gives_no_orders(tmp_path, probe):
    async with linked(tmp_path) as rig:
        server, root, dispatch = rig.server, SigningKey.generate(), SigningKey.generate()
        await update(rig, server.trust_document(2, root=root, dispatch=dispatch))
        await update(rig, server.trust_document(3, root=root, signer=root))
        assert_refused(await rig.link.run(server.publish(probe.source)), probe, "order is not signed")
        back = await update(rig, server.trust_document(4, signer=root), server.trust_document(5))
        assert back.held.version == 3
        await rig.agent.stop()

    with server.enrolling():
        refused = await rig.agent.command("enroll", server.invite(), "--replace")
    assert refused.code == 1 and "saw withdrawn" in refused.stderr


@pytest.mark.parametrize("unreadable", [LaterFormat(2), Unnumbered()])
async def test_nothing_runs_after_a_document_that_the_device_cannot_read(tmp_path, probe, unreadable):
    async with linked(tmp_path) as rig:
        server = rig.server
        tool = server.publish(probe.source)
        await rig.link.send(messages.TrustUpdate((seal(unreadable, server.dispatch_key),)))
        assert (await rig.link.run(server.publish("true"))).ending == "succeeded"
        rig.link.answer_pulls = False
        waiting = await rig.link.start(tool)

        await rig.link.send(messages.TrustUpdate((seal(unreadable, server.root_key),)))

        await rig.link.send(messages.Content(tool.digest, tool.content))
        assert_refused(await rig.link.answer(waiting), probe, "cannot accept version 2")
        await rig.crash_and_restart()
        assert rig.link.hello.trust_objects
        assert_refused(await rig.link.run(tool), probe, "Upgrade its device agent")
        assert "cannot accept version 2" in (await rig.agent.command("status")).stdout
        assert not (await update(rig, server.trust_document(2))).held.objects
        await rig.link.send(messages.TrustUpdate((seal(LaterFormat(2), server.root_key),)))
        assert (await rig.link.run(tool)).ending == "succeeded"


async def test_a_device_in_step_says_no_more_than_its_greeting(tmp_path):
    async with linked(tmp_path) as rig:
        first = served(rig.server.trust[0])
        await rig.relink(served=first)
        await rig.link.settle()
        assert (rig.link.hello.trust_digest, rig.link.trust_reports) == (first.digest, [])

        await rig.relink(served=msgspec.structs.replace(first, digest="another"))
        [report] = await eventually(lambda: rig.link.trust_reports)
        assert report.documents == tuple(rig.server.trust)
