"""/healthz says whether a call could be served. Calls that cannot be get an error, and the server recovers."""

import asyncio
import contextlib
import sqlite3
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import httpx2
import psycopg
import pytest
from sqlalchemy import event, func, insert, select

from sealrun_server.audit import log
from sealrun_server.doors.cli import results
from sealrun_server.doors.cli.api import Unreachable
from sealrun_server.home.home import Home
from sealrun_server.operations import health as checking
from sealrun_server.operations.service import Service
from sealrun_server.runs.conversation import Conversation
from sealrun_server.runs.hub import Hub, Link
from sealrun_server.runs.presence import record_departures
from sealrun_server.runs.results import record_answers
from sealrun_server.store import engine, lookout, loops
from sealrun_server.store.batcher import Batcher
from sealrun_server.store.database import Database
from sealrun_server.store.faults import Fault, NotDone, Unsettled
from sealrun_server.store.loops import Loop
from sealrun_server.store.sessions import Session
from sealrun_server.store.tables import contents
from sealrun_shared import messages
from sealrun_shared.errors import SealrunError
from sealrun_shared.messages import Goodbye
from tests.agent.test_full_disk import fill
from tests.support import needs
from tests.support.http_api import http_api, publish_http
from tests.support.installation import Installation, refusal, running_installation
from tests.support.postgres import needs_postgres, running_cluster
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device

pytestmark = pytest.mark.posix

# The real server, which gives up on its database sooner.
IMPATIENT = """
from sealrun_server.__main__ import main
from sealrun_server.store import lookout

lookout._PATIENCE_SECONDS = 1
main()
"""
ON_A_SMALL_DISK = """
set -e
cp -a "$SEALRUN_HOME" "$SEALRUN_HOME.copy"
mount -t tmpfs -o size=16m,mode=700 tmpfs "$SEALRUN_HOME"
cp -a "$SEALRUN_HOME.copy/." "$SEALRUN_HOME"
exec "$0" -m sealrun_server serve
"""
OK = (200, {"status": "ok"})


@contextlib.contextmanager
def served_by(command, root, **settings):
    with contextlib.closing(Installation(root, **settings)) as site:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(site.initialise).result()
        site.server._command = command
        site.start()
        yield site


def health(site):
    answer = httpx2.get(f"{site.url}/healthz", trust_env=False, timeout=30)
    return answer.status_code, answer.json()


def unavailable(fault):
    return 503, {"status": "unavailable", "reason": fault}


def recovers(site):
    wait_until(lambda: health(site) == OK, site.server.describe)


async def test_with_sqlites_write_lock_held_calls_are_refused_and_no_result_is_lost(tmp_path):
    with served_by([sys.executable, "-c", IMPATIENT, "serve"], tmp_path) as site, http_api() as api:
        locked = threading.Event()
        api.answer = lambda _: locked.wait(60) and (200, {})
        change = publish_http(site, api.connect(site), method="POST")
        under_way = site.api.request("POST", "runs", query={"wait_seconds": 0}, body={"tool": change})
        wait_until(lambda: api.seen)
        async with site.mcp() as client:
            with contextlib.closing(sqlite3.connect(site.folder.database, timeout=30)) as other:
                other.execute("BEGIN IMMEDIATE")
                locked.set()
                assert health(site) == unavailable(Fault.LOCKED)
                over_mcp, over_rest = await asyncio.gather(
                    refusal(client, "run_tool", tool="linux.any.tool", device="any"),
                    asyncio.to_thread(site.cli, "person", "add", "late"),
                )
                assert Fault.LOCKED in over_mcp and Fault.LOCKED in over_rest.stderr
        assert health(site) == OK
        assert [person["name"] for person in site.api.get("people")] == ["admin"]
        assert (site.finished(under_way["run_id"])["status"], len(api.seen)) == ("succeeded", 1)


@needs.root
@needs.program("unshare")
@pytest.mark.linux
def test_a_full_disk_shows_before_any_call_fails_and_room_is_enough_to_recover(tmp_path):
    private = ["unshare", "--mount", "--propagation", "private"]
    with served_by([*private, "sh", "-c", ON_A_SMALL_DISK, sys.executable], tmp_path) as site:
        assert health(site) == OK
        fill(filler := Path(f"/proc/{site.server.popen.pid}/root{site.folder.path}/filler"))
        assert health(site) == unavailable(Fault.FULL)
        with pytest.raises(SealrunError, match="disk is full"):
            for _ in range(100):
                site.publish(f"# {'x' * 400_000}\necho ok")
        filler.unlink()
        recovers(site)
        site.publish()


@needs_postgres
def test_the_server_leaves_a_frozen_primary_for_the_standby_that_is_promoted(tmp_path):
    with running_cluster() as primary, running_cluster(primary=primary) as standby:
        # The standby comes first, and must be passed over while it is one.
        url = f"postgresql://sealrun@127.0.0.1:{standby.port},127.0.0.1:{primary.port}/postgres"
        with served_by([sys.executable, "-c", IMPATIENT, "serve"], tmp_path, database_url=url) as site:
            device, tool = site.add_device(), site.publish()
            [(written,)] = primary.sql("SELECT CAST(pg_current_wal_lsn() AS text)")
            wait_until(lambda: standby.sql(f"SELECT 1 WHERE pg_last_wal_replay_lsn() >= '{written}'"))
            with primary.frozen():
                assert health(site) == unavailable(Fault.SILENT)
                with pytest.raises(SealrunError, match="database"):
                    site.submit(tool, device)

                standby.sql("SELECT pg_promote(wait := false)")

                recovers(site)
                assert site.finished(site.submit(tool, device)["run_id"])["status"] == "succeeded"
            primary.stop()

            with psycopg.connect(standby.url()) as other:
                other.execute(f"LOCK TABLE {', '.join(checking.SIDE_TABLES)}")
                assert site.finished(site.submit(tool, device)["run_id"])["status"] == "succeeded"

            for value, expected in (("on", unavailable(Fault.READ_ONLY)), ("off", OK)):
                standby.sql(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
                standby.sql("SELECT pg_reload_conf()")
                wait_until(lambda expected=expected: health(site) == expected, site.server.describe)
            assert site.finished(site.submit(tool, device)["run_id"])["status"] == "succeeded"
            assert "Traceback" not in site.server.log.read_text()


@pytest.mark.parametrize(
    ("url", "host", "port", "password"),
    [
        ("postgresql://u:a,b@one:1,[::1]:2,three/db?sslmode=require", "one,::1,three", "1,2,", "a,b"),
        ("postgres://u@one,two/db", "one,two", ",", None),
        ("postgresql://u:a,b/c@one:1/db", "one", 1, "a,b/c"),
    ],
)
def test_hosts_are_listed_as_libpq_lists_them(url, host, port, password):
    made = engine.connect(url)
    _, given = made.dialect.create_connect_args(made.url)
    assert [given.get(name) for name in ("host", "port", "password", "dbname")] == [
        host,
        port,
        password,
        "db",
    ]


@contextlib.asynccontextmanager
async def running_service(root, **settings):
    site = Installation(root, **settings)
    await asyncio.to_thread(site.initialise)
    service = Service(Home(site.folder))
    async with service.running():
        yield service


async def reported(service, status):
    async with asyncio.timeout(30):
        while (report := await service.health.report()).status != status:
            pass
    return report.reason


async def test_a_long_transaction_is_no_fault_and_a_crowd_shares_one_check(
    database_settings, tmp_path, monkeypatch
):
    monkeypatch.setattr(lookout, "_PATIENCE_SECONDS", 0)
    reads, release = [], threading.Event()

    def work(_):
        return any(release.wait(0.01) for _ in range(6000))

    async with running_service(tmp_path, **database_settings()) as service:
        monkeypatch.setattr(checking, "keys_need_recovery", reads.append)
        long = asyncio.gather(*(service.database.write(work) for _ in range(2)))
        for _ in range(2):
            reports = await asyncio.gather(*(service.health.report() for _ in range(1000)))
            assert {report.status for report in reports} == {"ok"}
        release.set()
        assert await long == [True, True] and len(reads) == 2


@needs_postgres
async def test_postgresql_that_answers_but_cannot_write(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(lookout, "_PATIENCE_SECONDS", 0)
    url = cluster.new_database()
    # This must not pass for a fault.
    cluster.sql(f"ALTER DATABASE {url.rpartition('/')[2]} SET temp_file_limit = 0")
    async with running_service(tmp_path, database_url=url) as service:
        database = service.database

        def add(digest):
            return database.write(lambda tx: tx.execute(insert(contents), digest=digest, content=b""))

        # A commit waits for this lock as it would for a disk that hangs.
        with psycopg.connect(url, autocommit=True) as other:
            other.execute(
                "CREATE FUNCTION saving() RETURNS trigger LANGUAGE plpgsql AS "
                "'BEGIN PERFORM pg_advisory_xact_lock(1); RETURN NULL; END';"
                "CREATE CONSTRAINT TRIGGER saving AFTER INSERT ON contents INITIALLY DEFERRED "
                "FOR EACH ROW EXECUTE FUNCTION saving()"
            )
        for statement, fault, error in (
            (f"SELECT pg_advisory_xact_lock({engine.WRITER_LOCK})", Fault.LOCKED, NotDone),
            ("LOCK TABLE contents", Fault.BLOCKED, NotDone),
            ("SELECT pg_advisory_xact_lock(1)", Fault.NOT_SAVING, Unsettled),
        ):
            with psycopg.connect(url) as other:
                other.execute(statement)
                write = asyncio.create_task(add(fault.name))
                assert await reported(service, "unavailable") == fault
                with pytest.raises(error):
                    await write
            await reported(service, "ok")
        assert await database.read(lambda tx: tx.all(select(contents.c.digest))) == [("NOT_SAVING",)]

        # No call has to meet the lock first, and one that keeps out only changes counts too.
        for statement in ("LOCK TABLE tools", "LOCK TABLE approvals IN SHARE MODE"):
            with psycopg.connect(url) as other:
                other.execute(statement)
                assert await reported(service, "unavailable") == Fault.BLOCKED
            await reported(service, "ok")

        with psycopg.connect(url) as other:
            other.execute("LOCK TABLE proposals")
            assert await reported(service, "degraded") == checking.SIDE_TABLE
        await reported(service, "ok")

        for transact in (database.write, database.read):
            with psycopg.connect(url) as other:
                other.execute("SELECT pg_advisory_xact_lock(1)")
                waits = select(func.pg_advisory_xact_lock_shared(1))
                hung = asyncio.gather(
                    *(transact(lambda tx, q=waits: tx.all(q)) for _ in range(engine.READERS))
                )
                assert await reported(service, "unavailable") == Fault.HUNG
            await hung
            await reported(service, "ok")


async def test_a_commit_or_a_statement_that_hangs_in_sqlite_is_a_fault(tmp_path):
    disk = threading.Event()
    async with running_service(tmp_path) as service:
        event.listen(service.database.writer._connection, "commit", lambda _: disk.wait(60))
        try:
            assert await reported(service, "unavailable") == Fault.NOT_SAVING
        finally:
            disk.set()
        await reported(service, "ok")

        if sys.platform == "linux":
            disk.clear()
            hung = asyncio.create_task(service.database.write(lambda _: disk.wait(60)))
            try:
                assert await reported(service, "unavailable") == Fault.HUNG
            finally:
                disk.set()
            assert await hung


@needs.root
@needs_postgres
@pytest.mark.linux
async def test_postgresqls_full_disk_shows_before_any_call_fails(tmp_path):
    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(tempfile.TemporaryDirectory())
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", disk], check=True)
        stack.callback(subprocess.run, ["umount", disk], check=True)
        url = stack.enter_context(running_cluster(disk)).url()
        async with running_service(tmp_path, database_url=url) as service:
            await reported(service, "ok")
            fill(filler := Path(disk, "filler"))
            assert await reported(service, "unavailable") == Fault.FULL
            filler.unlink()
            await reported(service, "ok")


def test_a_run_that_was_accepted_is_never_said_to_have_failed(own_site):
    site = own_site
    device, tool = enrolled_device(site), site.publish()
    with ThreadPoolExecutor() as threads:
        body = {"tool": tool, "device": device.name, "wait_for_device_seconds": 600}
        call = threads.submit(site.api.request, "POST", "runs", query={"wait_seconds": 40}, body=body)
        [(run_id,)] = wait_until(lambda: site.sql("SELECT id FROM runs"))
        site.sql("ALTER TABLE runs RENAME status TO away")
        told = call.exception().message
        assert run_id in told and "do not start it again" in told and "Try again" not in told
        # The health check's own statements still work.
        wait_until(lambda: "keeps failing" in health(site)[1].get("reason", ""), site.server.describe)
        site.sql("ALTER TABLE runs RENAME away TO status")
    site.sql("ALTER TABLE groups RENAME TO away")
    assert health(site) == unavailable(Fault.BROKEN)


def test_the_cli_names_the_run_that_it_could_not_wait_for(monkeypatch):
    def unreachable():
        raise Unreachable("The server cannot be reached.")

    monkeypatch.setattr(results, "api", unreachable)
    with pytest.raises(Unreachable) as raised:
        results.follow({"run_id": "run_1", "status": "running"})
    assert "run_1 may still run" in raised.value.message


async def test_a_claim_that_outlives_its_round_makes_the_device_link_again(tmp_path):
    sent, release = [], threading.Event()
    async with running_service(tmp_path) as service:
        await service.loops.stop()
        long = asyncio.create_task(service.database.write(lambda _: release.wait(60)))
        service.hub.attach(Link("dev_1", None, sent.append, "nonce"))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(service.hub.loops()[0].round(), 0.05)
        release.set()
        await long
    assert [type(message) for message in sent] == [Goodbye]


async def test_a_link_that_waits_for_the_database_acts_on_nothing_stale(site):
    device, database = enrolled_device(site), Database(Home(site.folder), log.append_recorded)
    hub, is_away, refused = Hub(database), False, asyncio.Event()

    async def write(function):
        if is_away:
            refused.set()
            raise NotDone(Fault.SILENT)
        return await database.write(function)

    async def greet_other_replica():
        inbox, outbox = asyncio.Queue(), asyncio.Queue()
        link = Conversation(hub, inbox.get, lambda message: outbox.put_nowait(messages.encode(message)))
        held = asyncio.create_task(link.hold())
        stack.push_async_callback(asyncio.wait, [held])
        stack.callback(held.cancel)
        await device.connect(socket=SimpleNamespace(send=inbox.put, recv=outbox.get))
        return held

    async def say_that_none_came():
        await device.send(device.report(order.execution, "not_started", nonce=device.nonce))

    hub.answers, hub.departures = Batcher(write, record_answers), Batcher(write, record_departures)
    await device.connect()
    run_id, order = site.submit(site.publish(), device)["run_id"], await device.next_order()
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(database.close)
        _, first_socket, is_away = await greet_other_replica(), device.socket, True
        await say_that_none_came()
        await refused.wait()

        # An order's time counts from the nonce's arrival. Taken late, it would make orders expire on the device.
        await device.send(messages.Refresh("newer", device.facts))
        await device.send(messages.Pull(order.digest))
        await asyncio.to_thread(wait_until, lambda: hub.links()[0].nonce == "newer")

        # The order is sent anew on another link, so what the first link was told no longer holds.
        await device.connect()
        await say_that_none_came()
        assert (await device.next_order()).execution == order.execution
        is_away = False
        await first_socket.recv()
        await device.answer(order.execution)
        assert site.status(run_id) == "succeeded"

        # A link that can keep no more is ended, and shows as that once the database is back.
        held, is_away = await greet_other_replica(), True
        for _ in range(200):
            await device.send(device.report(order.execution))
        with pytest.raises(NotDone):
            await asyncio.wait_for(held, 30)
        is_away = False
        link = partial(site.sql, "SELECT link FROM devices WHERE id = :id", id=device.id)
        await asyncio.to_thread(wait_until, lambda: link() == [(None,)])


async def test_a_loop_that_fails_or_hangs_is_reported_and_begun_again(tmp_path, monkeypatch):
    monkeypatch.setattr(loops, "_RETRY_SECONDS", 0.01)
    behaviour = {}

    async def misbehave(name):
        if behaviour.get(name) == "hang":
            await asyncio.Event().wait()
        elif name in behaviour:
            raise behaviour[name]

    async with running_service(tmp_path) as service:
        for name, vital in (("orders", True), ("tidying", False)):
            # Less than none, so that a round is late at once and is ended after a tenth of a second.
            allowed = 0.1 - loops._STUCK_SECONDS
            service.loops.start(Loop(name, lambda n=name: misbehave(n), vital, 0.01, allowed_seconds=allowed))
        for name, how, status, words in (
            ("orders", KeyError, "unavailable", "keeps failing"),
            ("orders", asyncio.CancelledError, "unavailable", "keeps failing"),
            ("orders", "hang", "unavailable", "is stuck"),
            ("tidying", KeyError, "degraded", "keeps failing"),
        ):
            behaviour[name] = how
            assert await reported(service, status) == f"The server's loop for {name} {words}."
            behaviour.clear()
            await reported(service, "ok")

        # A database that is out of reach is not the fault of the loops that meet it.
        cut_off, rounds = Session(engine.connect(f"sqlite:///{tmp_path}/no/such.db"), None), asyncio.Queue()

        async def meet_it():
            rounds.put_nowait(None)
            with cut_off.transaction(writes=False):
                pass

        service.loops.start(Loop("meeting", meet_it, vital=True))
        for _ in range(3):
            await rounds.get()
        assert "meeting" not in str(service.loops.trouble(vital=True, database_is_busy=False))

        # One that calls need is not given the time of other work, even while the database is busy.
        service.loops.start(Loop("turns", asyncio.Event().wait, vital=True))
        wait = partial(service.loops.trouble, vital=True, database_is_busy=True)
        assert await asyncio.to_thread(wait_until, wait) == "The server's loop for turns is stuck."


def test_a_server_that_cannot_hand_out_work_says_so_and_loses_none(tmp_path):
    with running_installation(tmp_path) as site:
        device, tool = site.add_device(start=False), site.publish()
        run_id = site.submit(tool, device, wait_for_device_seconds=600)["run_id"]
        site.sql(
            "CREATE TRIGGER broken BEFORE UPDATE ON executions WHEN NEW.status = 'running' "
            "BEGIN SELECT RAISE(ABORT, 'a bug'); END"
        )
        device.start()
        expected = unavailable("The server's loop for dispatching keeps failing.")
        wait_until(lambda: health(site) == expected, site.server.describe)
        site.sql("DROP TRIGGER broken")
        assert site.finished(run_id)["status"] == "succeeded"
        recovers(site)
