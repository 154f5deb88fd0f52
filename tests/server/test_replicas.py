"""Real servers, side by side on one PostgreSQL database."""

import asyncio
import contextlib
import os
import secrets
import signal

import httpx2
import psycopg
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.store import engine, notices
from sealrun_server.store.faults import Fault
from sealrun_shared import limits, messages
from tests.support.installation import Installation, call, refusal, running_installation, unique
from tests.support.postgres import needs_postgres, running_cluster
from tests.support.processes import wait_until
from tests.support.proxy import Proxy
from tests.support.simulated_device import enrolled_device, linked_device

pytestmark = [needs_postgres, pytest.mark.posix, pytest.mark.fresh]


@pytest.fixture(scope="module")
def postgres():
    """Not the shared one, as it is restarted."""
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def first(postgres, tmp_path_factory):
    with running_installation(tmp_path_factory.mktemp("replicas"), database_url=postgres.url()) as site:
        yield site


@pytest.fixture(scope="module")
def second(first):
    return first.add_replica()


@pytest.fixture(scope="module")
def far(second):
    """A device that is linked to the second replica."""
    return second.add_device()


def online(site, device):
    return site.api.get("devices", device.name)["online"]


def output(site, device, source):
    return site.finished(site.submit(site.publish(source), device)["run_id"])["output"]


@given(
    st.sets(st.tuples(st.sampled_from(["run", "trust"]), st.text("a é", max_size=40))), st.integers(0, 10_000)
)
def test_wake_ups_are_packed_under_the_limit(topics, devices):
    topics |= {("device", f"dev_{number:030}") for number in range(devices)}
    payloads = notices.pack("123", topics)
    assert all(len(payload.encode()) < 8000 and notices.unpack(payload)[0] == "123" for payload in payloads)
    assert {topic for payload in payloads for topic in notices.unpack(payload)[1]} == topics


def test_a_call_and_a_cancel_reach_a_device_of_another_replica(first, far, tmp_path):
    assert output(first, far, "echo across") == "across"
    started = tmp_path / "started"
    run_id = first.submit(first.publish(f"touch {started}; sleep 50"), far)["run_id"]
    wait_until(started.exists)
    first.api.post("runs", run_id, "cancel")
    assert first.finished(run_id)["status"] == "cancelled"


async def test_a_pause_a_budget_and_a_revoked_client_hold_everywhere(first, second, far):
    name, tool, other = (
        unique("client-"),
        first.publish(risk="low", approval="auto"),
        await linked_device(first),
    )
    token, request = first.add_client(name), {"tool": tool, "device": far.name}
    first.api.patch("policy", change_budget=1)
    async with first.mcp(token) as here, second.mcp(token) as there:
        assert (await call(here, "run_tool", **request))["status"] == "succeeded"
        assert (
            "more than 1 devices" in (await call(there, "run_tool", tool=tool, device=other.name))["message"]
        )
        first.api.patch("policy", ai_paused=True)
        assert "paused" in await refusal(there, "run_tool", **request)
        first.api.patch("policy", ai_paused=False)
    first.api.post("clients", name, "revoke")
    assert second.http(token).post("/mcp", json={}).status_code == 401


async def test_a_revoked_or_moved_device_loses_its_link(first, second):
    revoked, moved = await linked_device(second), await linked_device(second)
    first.api.post("devices", revoked.name, "revoke")
    await revoked.next(messages.Goodbye)
    old, moved.url = moved.socket, first.url
    await moved.connect()
    assert isinstance(messages.decode_to_device(await old.recv()), messages.Goodbye)
    assert online(second, moved)


async def test_the_audit_chain_holds_under_writes_from_both(first, second):
    before = first.api.get("audit", "verify")["entries"]
    await asyncio.gather(*(asyncio.to_thread(site.add_client) for site in [first, second] * 10))
    for site in (first, second):
        assert site.api.get("audit", "verify")["entries"] >= before + 20
        assert "no longer follows" not in site.server.log.read_text()
    wait_until(lambda: second.api.get("audit", "verify")["not_yet_checkpointed"] == 0)


async def test_lost_notifications_only_delay(first, second):
    device, tool = await linked_device(second), first.publish()
    with muted_notifications(first):
        run_id = first.submit(tool, device)["run_id"]
        await device.next_order()
        first.api.post("runs", run_id, "cancel")
        await device.next(messages.Cancel)
        first.api.post("keys", "rotate", role="dispatch")
        await device.next(messages.TrustUpdate)
        first.api.post("devices", device.name, "revoke")
        await device.next(messages.Goodbye)


@contextlib.contextmanager
def muted_notifications(site):
    site.sql("ALTER FUNCTION pg_notify RENAME TO real_notify")
    site.sql("CREATE FUNCTION pg_notify(text, text) RETURNS void AS '' LANGUAGE sql")
    try:
        yield
    finally:
        site.sql("DROP FUNCTION pg_notify")
        site.sql("ALTER FUNCTION real_notify RENAME TO pg_notify")


def test_a_device_polls_through_whichever_replica(first, second):
    ports = [httpx2.URL(site.url).port for site in (first, second)]

    class Balancer(Proxy):
        """A link is opened on the first replica, and all else goes to the second."""

        async def _tunnel(self, reader, writer, *_):
            await super()._tunnel(reader, writer, *(upstream := [Switch(ports)] * 2))
            upstream[0].close()

    with Balancer(ports[0]) as proxy:
        proxy.websockets = "refuse"
        device = first.add_device("--proxy", proxy.url)
        assert output(first, device, "echo relayed") == "relayed"
        output(second, device, f"head -c {limits.MIB} /dev/zero | tr '\\0' x")
        assert first.sql("SELECT max(length(stdout)) FROM executions") == [(limits.MIB,)]
        assert device.log.read_text().count("Connected") == 1
        device.stop()
        wait_until(lambda: not online(first, device), seconds=limits.POLL_SECONDS - 5)


class Switch:
    """Both ends of a proxy's upstream connection, made anew for each request."""

    def __init__(self, ports):
        self._ports, self._writer = ports, None

    def write(self, request):
        self._request = request

    async def readuntil(self, separator):
        self.close()
        port = self._ports[b"/open " not in self._request.partition(b"\r\n")[0]]
        reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._writer.write(self._request)
        self.readexactly = reader.readexactly
        return await reader.readuntil(separator)

    def close(self):
        if self._writer:
            self._writer.close()


def test_another_replica_takes_no_wrong_token_or_large_frame_from_a_stranger(first, second):
    token = httpx2.post(f"{first.url}{messages.POLL_PATH}open", trust_env=False).json()["token"]

    def status(token, action, content=b""):
        return second.http(token).post(messages.POLL_PATH + action, content=content).status_code

    assert status(token, "receive?from=0") == 200
    assert status(token, "send?from=0", b"x" * limits.MIB) == 413
    for holder in (token.partition(".")[0], "1", "x"):
        assert status(f"{holder}.{secrets.token_urlsafe(32)}", "receive?from=0") == 410


def test_a_commit_that_is_cut_off_strands_nothing(first, far, tmp_path):
    """The commit of a dispatch waits for a standby that does not exist, and its session is ended there."""
    marks = tmp_path / "marks"
    first.sql(
        "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN SET LOCAL synchronous_commit = on; RETURN NEW; END'"
    )
    first.sql(
        "CREATE TRIGGER hold AFTER UPDATE ON executions FOR EACH ROW "
        "WHEN (NEW.status = 'running') EXECUTE FUNCTION hold()"
    )
    configure(first, "synchronous_commit", "local")
    configure(first, "synchronous_standby_names", "nobody")
    run_id = first.submit(first.publish(f"echo ran >> {marks}"), far)["run_id"]
    [(session,)] = wait_until(
        lambda: first.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'")
    )
    first.sql("SELECT pg_terminate_backend(:session)", session=session)
    configure(first, "synchronous_standby_names", "")
    assert first.finished(run_id)["status"] == "succeeded"
    assert marks.read_text() == "ran\n"
    assert "lost its database" in far.log.read_text()
    first.sql("DROP FUNCTION hold CASCADE")


def configure(site, name, value):
    site.sql(f"ALTER SYSTEM SET {name} = '{value}'")
    site.sql("SELECT pg_reload_conf()")
    wait_until(lambda: site.sql(f"SHOW {name}") == [(value,)])


async def test_a_restart_of_postgresql_costs_no_link(postgres, first, far):
    link = "SELECT link FROM devices WHERE name = :name"
    before, busy = first.sql(link, name=far.name), enrolled_device(first)
    await busy.connect(trust_version=first.sql("SELECT max(version) FROM trust_documents")[0][0] or 1)
    run_id, order = first.submit(first.publish(), busy)["run_id"], await busy.next_order()
    postgres.stop()
    try:
        await busy.send(busy.report(order.execution))
        await busy.send(messages.Pull(order.digest))
        # Neither an acknowledgement nor the end of the link.
        with pytest.raises(TimeoutError):
            await busy.receive(1.5)
    finally:
        postgres.start()
    assert await busy.receive() == messages.Acknowledgement(order.execution)
    assert isinstance(await busy.receive(), messages.Content)
    assert first.status(run_id) == "succeeded"
    await busy.close()
    assert output(first, far, "echo back") == "back"
    assert first.sql(link, name=far.name) == before


def test_a_replica_that_stalls_with_the_writers_lock_is_passed_by_and_recovers(postgres, first, second, far):
    waiting = "SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
    with psycopg.connect(postgres.url()) as blocker:
        blocker.execute(f"SELECT pg_advisory_xact_lock({engine.WRITER_LOCK})")
        # Each replica's sweep queues up for the lock.
        wait_until(lambda: len(first.sql(waiting)) == 2)
        second.server.popen.send_signal(signal.SIGSTOP)
        # Its writer could otherwise finish before the signal takes effect.
        os.waitpid(second.server.popen.pid, os.WUNTRACED)
    try:
        wait_until(
            lambda: first.http("none").get("/healthz").json().get("reason") == Fault.LOCKED,
            first.server.describe,
        )
        wait_until(lambda: not online(first, far), seconds=28)
        first.add_client()
    finally:
        second.server.popen.send_signal(signal.SIGCONT)
    far.wait_online()
    assert output(first, far, "echo awake") == "awake"


async def test_a_start_keeps_the_links_of_others_and_a_kill_loses_its_own(first, far):
    third = first.add_replica(copy=True)
    device = await linked_device(third)
    assert online(third, far)
    third.kill()
    wait_until(lambda: not online(first, device), seconds=20)
    assert online(first, far)


def test_a_copy_with_other_keys_does_not_serve(first):
    copy = first.add_replica(copy=True)
    first.api.post("keys", "rotate", role="dispatch")
    assert copy.server.popen.wait(30) != 0
    assert "lacks the new one" in copy.server.log.read_text()

    (copy.folder.keys / "secret.key").write_text(secrets.token_hex(32))
    assert "are not those of the replicas" in copy.cli("serve", SEALRUN_URL=copy.url).stderr


def test_other_keys_are_refused_when_no_replica_serves(postgres, tmp_path):
    site = Installation(tmp_path, database_url=postgres.new_database())
    site.initialise()
    (site.folder.keys / "secret.key").write_text(secrets.token_hex(32))
    assert "are not this database's" in site.cli("serve").stderr


def test_restore_refuses_while_a_replica_serves(first, tmp_path):
    backup, idle = tmp_path / "backup", first.add_replica(copy=True, start=False)
    first.json("backup", backup)
    assert "already running" in first.cli("restore", backup, "--replace").stderr
    assert "Stop every replica" in idle.cli("restore", backup, "--replace").stderr
