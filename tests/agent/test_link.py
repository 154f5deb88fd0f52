"""The link: garbage, goodbyes, TLS, redirects and nonces."""

import asyncio
import datetime
import ipaddress
import ssl
from http import HTTPStatus
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from msgspec.structs import replace

from sealrun_agent.identity import Identity
from sealrun_agent.keyring import Keyring
from sealrun_agent.session import REFRESH_SECONDS, Device, Session
from sealrun_agent.systems import system
from sealrun_shared import limits, messages
from sealrun_shared.envelope import Envelope, peek
from sealrun_shared.keys import SigningKey
from tests.agent.rig import linked
from tests.support.hostile_server import Agent, HostileServer, eventually

pytestmark = [pytest.mark.posix, pytest.mark.asyncio(loop_scope="module")]


def certificate(folder):
    """A server's TLS context, and the certificate to trust for it."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    addresses = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(addresses, critical=False).sign(key, hashes.SHA256())
    pem, path = serialization.Encoding.PEM, folder / "tls.pem"
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(signed.public_bytes(pem) + private)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path)
    return context, signed.public_bytes(serialization.Encoding.DER)


@pytest.mark.parametrize(
    "frame",
    [b"", b"\xff", b'{"type": "shell"}', b"[" * 100_000, b" " * (limits.FRAME_BYTES + 1)],
    ids=["empty", "binary", "unknown", "deep", "large"],
)
async def test_a_frame_that_cannot_be_read_costs_only_the_link(rig, frame):
    earlier = rig.link.hello
    await asyncio.gather(rig.link.socket.send(frame), return_exceptions=True)
    rig.link = await rig.server.next_link()
    assert rig.link.hello.instance == earlier.instance
    assert rig.link.hello.nonce != earlier.nonce
    assert (await rig.link.run(rig.server.publish("true"))).ending == "succeeded"


async def test_an_order_without_an_id_is_ignored(rig):
    await rig.link.send(messages.Dispatch(Envelope(messages.Order.payload_type(), b"[]", ()), None))
    assert (await rig.link.run(rig.server.publish("true"))).ending == "succeeded"


async def test_status_and_one_run_for_each_folder(rig):
    second = await rig.agent.command("run", "--json")
    assert (second.code, second.json["error"]["code"]) == (1, "conflict")
    status = (await rig.agent.command("status", "--json")).json
    assert (status["running"], status["connected"], status["problem"]) == (True, True, None)
    assert status["transport"] == "a WebSocket"


async def test_a_goodbye_is_logged_and_shown_as_plain_text(tmp_path):
    async with linked(tmp_path) as rig:
        rig.server.welcome = messages.Goodbye("Revoked.\x1b[2J\nforged")
        await rig.link.socket.close()
        shown = "Revoked.<U+001B>[2J<U+000A>forged"
        await eventually(lambda: shown in rig.agent.log.read_text())
        status = (await rig.agent.command("status")).stdout
        assert shown in status
        assert "running, not connected" in status


async def test_tls_trusts_the_invites_authority_and_no_other(tmp_path):
    server = HostileServer(*certificate(tmp_path))
    async with linked(tmp_path, server=server) as rig:
        assert (await rig.link.run(server.publish("true"))).ending == "succeeded"

    server.tls, _ = certificate(tmp_path)
    # The impostor's certificate is one that the operating system's store would accept.
    rig.agent.environment["SSL_CERT_FILE"] = str(tmp_path / "tls.pem")
    with server.enrolling():
        refused = await rig.agent.command("enroll", server.invite(), "--replace")
    assert "certificate verify failed" in refused.stderr
    assert len(server.enrolments) == 1
    async with server.linking():
        await rig.agent.start()
        try:
            await eventually(lambda: "certificate verify failed" in rig.agent.log.read_text())
        finally:
            await rig.agent.stop()


@pytest.mark.linux
async def test_without_an_authority_the_systems_store_decides(tmp_path):
    server, agent = HostileServer(certificate(tmp_path)[0]), Agent(tmp_path)
    with server.enrolling():
        assert "certificate verify failed" in (await agent.command("enroll", server.invite())).stderr
        agent.environment["SSL_CERT_FILE"] = str(tmp_path / "tls.pem")
        assert (await agent.command("enroll", server.invite())).code == 0


async def test_no_redirect_is_followed_and_no_proxy_is_used_for_loopback(tmp_path):
    server, agent, paths, proxied = HostileServer(), Agent(tmp_path), [], []

    def redirect(connection, request):
        paths.append(request.path)
        response = connection.respond(HTTPStatus.TEMPORARY_REDIRECT, "")
        response.headers["Location"] = "/elsewhere"
        return response

    def note(_, writer):
        proxied.append(True)
        writer.close()

    async with await asyncio.start_server(note, "127.0.0.1", 0) as proxy:
        address = f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        agent.environment |= {"http_proxy": address, "https_proxy": address, "no_proxy": "", "NO_PROXY": ""}
        with server.enrolling():
            assert (await agent.command("enroll", server.invite())).code == 0
        async with server.linking(process_request=redirect):
            await agent.start()
            try:
                await eventually(lambda: len(paths) >= 2)
            finally:
                await agent.stop()
    assert set(paths) == {messages.LINK_PATH, messages.POLL_PATH + "open"}
    assert proxied == []


async def test_a_refresh_keeps_one_earlier_nonce():
    valid, facts = [], messages.Facts(system.platform)
    identity = Identity("d", "pc", "http://localhost", None, b"", HostileServer().trust[0], None)
    gate = SimpleNamespace(keyring=Keyring(None, identity))
    runner = SimpleNamespace(attach=lambda outbox: None, order=lambda _, nonces: valid.append(list(nonces)))
    session = Session(Device("d", "i", SigningKey.generate(), gate, None, runner, None), facts)

    async def sent():
        session.receive(messages.encode(messages.Dispatch(Envelope("", b"", ()), None)))
        return messages.decode_to_server(await session.outbox.next_frame())

    session.receive(messages.encode(messages.Challenge("c")))
    session.receive(messages.encode(messages.Welcome((), ())))
    first, now = peek((await sent()).hello, messages.Hello).nonce, system.uptime()
    session.refresh_if_due(facts, now + 1)
    session.refresh_if_due(facts, now + REFRESH_SECONDS)
    second = await sent()
    session.refresh_if_due(replace(facts, signed_in_user="ada"), now + REFRESH_SECONDS + 1)
    third = await sent()

    assert third.facts.signed_in_user == "ada"
    assert valid == [[first], [first, second.nonce], [second.nonce, third.nonce]]
