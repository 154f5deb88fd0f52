"""A server whose clock is wrong for a while."""

import asyncio
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509

from sealrun_server.access import people
from sealrun_server.access.credentials import issue_token
from sealrun_server.access.redating import redate_credentials
from sealrun_server.access.sso_accounts import CONFIRMATION_MS
from sealrun_server.audit import log
from sealrun_server.home import tls
from sealrun_server.home.home import Home
from sealrun_server.operations.clock_watch import look_at_clock
from sealrun_server.runs import retention
from sealrun_server.store import engine, stopwatch, witnessed
from sealrun_server.store.clock import may_be_behind, take_reading
from sealrun_server.store.transaction import Transaction, now_ms
from sealrun_shared.errors import SealrunError
from tests.support.installation import Installation, call, definition
from tests.support.oauth import at_mcp
from tests.support.processes import wait_until
from tests.support.simulated_device import enrolled_device, linked_device

HOUR, DAY = 3600, 86_400


@pytest.fixture
def unmade(tmp_path, request):
    def set_ahead(seconds):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(tmp_path / "ahead")

    on_both = "database_settings" in request.fixturenames
    site = Installation(tmp_path, **request.getfixturevalue("database_settings")() if on_both else {})
    site.set_ahead = set_ahead
    set_ahead(0)
    shim = Path(__file__).parent / "clock_shim"
    site.environment.update(PYTHONPATH=str(shim), CLOCK_AHEAD_FILE=str(tmp_path / "ahead"))
    yield site
    site.close()


@pytest.fixture
def site(unmade):
    unmade.initialise()
    return unmade


def days_left(site, column, table, **which):
    where = " AND ".join(f"{name} = :{name}" for name in which)
    [(at,)] = site.sql(f"SELECT max({column}) FROM {table} WHERE {where or 'true'}", **which)
    return round((at - now_ms()) / 1000 / DAY)


def let_a_minute_pass(site):
    site.sql("UPDATE clock SET witnessed = witnessed + 61000000")


def works(site, token):
    return site.http(token).get("/api/v1/me").status_code == 200


def test_a_clock_that_was_ahead_erases_nothing_and_leaves_nothing_stuck(site, tmp_path):
    site.start()
    device, marker = site.add_device(), tmp_path / "ran"
    change = site.publish(f"echo ran >> {marker}; echo fresh", risk="low", approval="auto")
    asking = site.publish(risk="low")
    site.add_client()

    def run():
        return site.finished(site.submit(change, device)["run_id"])

    # Neither the order of changes nor their age goes by the clock.
    switch = site.publish(risk="low", approval="auto", parameters=[{"name": "n", "default": "on"}])
    on = site.finished(site.submit(switch, device)["run_id"])["run_id"]
    site.set_ahead(-5)
    off = site.finished(site.submit(switch, device, arguments={"n": "off"})["run_id"])["run_id"]
    for ahead in (-5, -300, -400 * DAY):
        site.set_ahead(ahead)
        with pytest.raises(SealrunError, match=f"same request as {on}, but another change"):
            site.submit(switch, device)
        assert site.submit(switch, device, arguments={"n": "off"})["run_id"] == off
    site.set_ahead(0)

    before, doomed = run(), site.submit(asking, device)["run_id"]
    slow = site.submit(site.publish(f"until [[ -e {tmp_path}/go ]]; do sleep 0.1; done"), device)["run_id"]
    wait_until(lambda: site.status(slow) == "running")
    site.set_ahead(40 * DAY)
    wait_until(lambda: site.status(doomed) == "expired")
    assert site.status(slow) == "running"
    (tmp_path / "go").touch()
    assert site.finished(slow)["status"] == "succeeded"
    # The machine may as well have slept for that long.
    with pytest.raises(SealrunError, match=f"same request as {before['run_id']}, but the server's clock"):
        run()
    let_a_minute_pass(site)
    during, waiting = run(), site.submit(asking, device, request_id="again")["run_id"]
    site.sql("UPDATE clients SET untrusted_read_at = :at", at=now_ms() + 40 * DAY * 1000)
    # A whole turn of every loop passes while the clock is ahead.
    last = site.submit(asking, device, request_id="last")["run_id"]
    site.sql("UPDATE executions SET deadline = 1 WHERE run_id = :run", run=last)
    wait_until(lambda: site.status(last) == "expired")

    site.set_ahead(0)
    deadline = "SELECT deadline FROM executions WHERE run_id = :run"
    wait_until(lambda: site.sql(deadline, run=waiting)[0][0] < now_ms() + 2 * DAY * 1000)
    assert site.status(waiting) == "awaiting_approval"
    assert site.sql("SELECT untrusted_read_at FROM clients")[0][0] <= now_ms()

    site.set_ahead(2 * DAY)
    let_a_minute_pass(site)
    after = run()
    assert len({before["run_id"], during["run_id"], after["run_id"]}) == 3
    assert site.submit(change, device)["run_id"] == after["run_id"]
    assert marker.read_text() == "ran\n" * 3

    # Made while it is behind, and then it is ahead for hours and through a restart.
    site.set_ahead(-400 * DAY)
    early = site.finished(site.submit(site.publish("echo fresh"), device)["run_id"])
    site.server.kill()
    home = Home(site.folder)
    with engine.opened(home.database_url) as connection:
        for hours in range(3):
            tx = Transaction(connection, home, now=now_ms() + (40 * DAY + hours * HOUR) * 1000)
            look_at_clock(tx)
        assert retention.overdue(tx) == []
        assert retention.cutoff_for(tx, 30) < now_ms() - 400 * DAY * 1000
    site.set_ahead(40 * DAY + 3 * HOUR)
    site.start()
    for each in (before, early):
        assert site.api.get("runs", each["run_id"])["output"].strip() == "fresh"


@pytest.mark.usefixtures("database_settings")
async def test_what_was_made_while_the_clock_was_ahead_lasts_no_longer_than_was_asked(site):
    site.start()
    asking, auto = site.publish(risk="low"), site.publish(risk="low", approval="auto", timeout=60)
    away, old = enrolled_device(site), site.api.post("tokens", name="old", expires_seconds=90 * DAY)
    site.set_ahead(40 * DAY)
    days = {"expires_seconds": 3 * DAY}
    token, forged = (site.api.post("tokens", name=name, **days) for name in ("new", "forged"))
    site.sql("UPDATE credentials SET expires_at = expires_at + 1 WHERE id = :id", id=forged["id"])
    client, invite = site.add_client("bot", **days), site.api.post("invites", **days)
    link = site.api.post("sign-in-links")["url"].partition("#")[2]
    with site.http("none") as browser:
        del browser.headers["Authorization"]
        assert browser.post("/sign-in/link", json={"token": link}).is_success
        guesses = [browser.post("/sign-in/password", json={"name": "x", "password": "y"}) for _ in range(6)]
        assert (guesses[-1].status_code, browser.get("/account").status_code) == (429, 200)
        device = await linked_device(site)
        async with site.mcp(client) as mcp:
            asked = await call(mcp, "run_tool", tool=asking, device=device.name)
        site.api.post("approvals", asked["run_id"], "approve", always_seconds=600)
        await device.answer((await device.next_order()).execution)
        running, order = site.submit(auto, device)["run_id"], await device.next_order()
        queued = site.submit(auto, away, wait_for_device_seconds=2 * DAY)["run_id"]
        assert len(site.api.get("policy", "rules")) == 1
        other = await linked_device(site)
        ended = site.submit(auto, other)["run_id"]
        await other.answer((await other.next_order()).execution)

        site.set_ahead(0)
        site.server.kill()
        site.start()
        assert site.submit(auto, other)["run_id"] == ended
        wait_until(lambda: site.api.get("policy", "rules") == [])
        assert browser.get("/account").status_code != 200

    assert days_left(site, "expires_at", "throttles", attempts=5) == 0
    assert [days_left(site, "deadline", "executions", run_id=each) for each in (running, queued)] == [0, 2]
    assert [days_left(site, "expires_at", "credentials", id=each["id"]) for each in (token, old)] == [3, 90]
    assert days_left(site, "ends_by", "origins", id=token["id"]) == 3
    assert (
        days_left(site, "expires_at", "clients")
        == days_left(site, "expires_at", "invites", id=invite["id"])
        == 3
    )
    assert [works(site, each["token"]) for each in (token, old, forged)] == [True, True, False]
    assert at_mcp(site, client).status_code == 200

    # Its id is from the future, and must not hide a later call from its own repeat.
    await device.connect()
    await device.answer(order.execution)
    assert (await asyncio.to_thread(site.finished, running))["status"] == "succeeded"
    let_a_minute_pass(site)
    later = site.submit(auto, device)["run_id"]
    assert running != later == site.submit(auto, device)["run_id"]
    await device.close()


def test_a_redated_token_takes_its_children_along_and_single_sign_on_is_asked_in_time(site):
    home, now, ahead = Home(site.folder), now_ms(), now_ms() + 40 * DAY * 1000
    with engine.opened(home.database_url) as connection:
        early, tx = Transaction(connection, home, now=ahead), Transaction(connection, home, now=now)
        admin = people.find_person(tx, "admin")
        people.set_confirmed(early, admin, admin.roles, until=ahead + CONFIRMATION_MS)
        parent, _ = issue_token(early, admin.id, "parent", expires_at=ahead + DAY * 1000)
        child, _ = issue_token(tx, admin.id, "child", expires_at=ahead, made_by=parent)

        redate_credentials(tx, now + 1000)

        admin = people.find_person(tx, "admin")
        assert (admin.confirmed_until, people.is_genuine(tx, admin)) == (now + CONFIRMATION_MS, True)
    assert days_left(site, "expires_at", "credentials", id=child) == 1


def test_a_clock_that_was_behind_shortens_nothing_and_a_crash_is_no_sighting(site):
    site.start()
    token, device = site.api.post("tokens", name="kept", expires_seconds=3 * DAY), site.add_device()
    waiting = site.submit(site.publish(risk="low"), device)["run_id"]
    deadline = site.sql("SELECT deadline FROM executions")
    site.set_ahead(-400 * DAY)
    wait_until(lambda: days_left(site, "reading", "clock") == -400)
    site.set_ahead(0)
    assert works(site, token["token"])
    assert (site.status(waiting), site.sql("SELECT deadline FROM executions")) == (
        "awaiting_approval",
        deadline,
    )

    site.server.kill()
    device.stop()
    site.set_ahead(2 * DAY)
    site.start()
    seen = datetime.fromisoformat(site.api.get("devices", device.name)["last_seen"])
    assert seen <= datetime.now(UTC)


def test_an_offline_key_signs_after_its_own_publication_from_the_future(unmade, tmp_path):
    site, key = unmade, tmp_path / "keys/publisher.key"
    site.initialise(key.parent)
    site.start()
    tool, other = (site.api.post("tools", definition=definition())["id"] for _ in range(2))
    site.set_ahead(40 * DAY)
    site.json("tool", "publish", tool, "--key", key)
    site.set_ahead(0)
    [(stamp, publication)] = site.sql("SELECT stamp, publication FROM tools WHERE id = :id", id=tool)

    site.json("tool", "publish", tool, "--key", key)

    assert site.sql("SELECT stamp FROM tools WHERE id = :id", id=tool) == [(stamp + 1,)]
    # The server's word is not enough, nor is another tool's publication.
    borrowed = {"stamp": stamp, "signed": publication, "id": other}
    site.sql("UPDATE tools SET stamp = :stamp, publication = :signed WHERE id = :id", **borrowed)
    assert "Nothing was signed" in site.cli("tool", "publish", other, "--key", key).stderr


def test_only_a_time_that_the_clock_stands_by_is_believed(site):
    home, start, seen = Home(site.folder), now_ms(), 0
    # What the clock shows, and what is believed after that.
    story = [
        (0, 0),
        (HOUR, 0),
        (2 * HOUR, HOUR),
        # It jumps, the server restarts, and it is put right.
        (40 * DAY, 2 * HOUR),
        (40 * DAY + 60, 2 * HOUR),
        (3 * HOUR, 2 * HOUR),
        (4 * HOUR, 3 * HOUR),
        # The server really was off for that long.
        (90 * DAY, 4 * HOUR),
        (90 * DAY + HOUR, 90 * DAY),
        # It is behind for a moment.
        (0, 0),
        (90 * DAY + 2 * HOUR, 90 * DAY),
        # It is set back for good.
        (10 * DAY, 10 * DAY),
        (10 * DAY + HOUR, 10 * DAY),
    ]
    with engine.opened(home.database_url) as connection:
        for shown, believed in story:
            tx = Transaction(connection, home, now=start + shown * 1000)
            take_reading(tx)
            assert min(site.sql("SELECT settled FROM clock")[0][0], tx.now) == start + believed * 1000
            assert may_be_behind(tx) == ((shown, believed) == (10 * DAY, 10 * DAY) or shown == 0 < seen)
            seen = max(seen, shown)


@pytest.mark.parametrize("most_stretches", [500, 5])
def test_retention_goes_by_time_that_a_server_has_witnessed(site, monkeypatch, most_stretches):
    home, start, real, made = Home(site.folder), now_ms(), 0, []
    monkeypatch.setattr(stopwatch, "time", SimpleNamespace(monotonic_ns=lambda: real * 10**9))
    monkeypatch.setattr(witnessed, "_MOST_STRETCHES", most_stretches)

    def serve(hours, *, wrong=0, after=0, replicas=1, makes=True):
        """From a start. Gives the real age in hours of the oldest thing that a day's retention has kept."""
        nonlocal real, made
        real, watches = real + after - HOUR, [stopwatch.Stopwatch() for _ in range(replicas)]
        for _ in range(hours + 1):
            real += HOUR
            tx = Transaction(connection, home, now=start + (real + wrong) * 1000)
            for watch in watches:
                tx.stopwatch = watch
                look_at_clock(tx)
            if makes:
                log.record(tx, None, "run.requested")
                log.append_recorded(tx)
                made.append((real, tx.now))
            cutoff = retention.cutoff_for(tx, 1)
            assert all(real - at >= DAY for at, dated in made if dated < cutoff)
            made = [(at, dated) for at, dated in made if dated >= cutoff]
        return (real - made[0][0]) // HOUR

    with engine.opened(home.database_url) as connection:
        connection.exec_driver_sql("PRAGMA synchronous=OFF")
        assert serve(30, replicas=3) == 24
        # Restarts cost next to nothing, and neither does a wrong clock that dates nothing.
        assert [serve(2, after=90) for _ in range(3)] == [24] * 3
        serve(0, wrong=-400 * DAY, makes=False)
        assert serve(2) == 24
        # Off for half of each day, it keeps things twice as long, and falls no further behind.
        nights = [serve(12, after=12 * HOUR) for _ in range(6)]
        assert most_stretches == 5 or nights[2:] == [48] * 4
        for wrong in (40 * DAY, -400 * DAY, 0, -2 * HOUR, 0):
            serve(30, wrong=wrong)
        assert serve(26, after=41 * DAY) == 24


def test_a_certificate_issued_while_the_clock_was_ahead_is_valid_afterwards(tmp_path):
    site = Installation(tmp_path, url="https://127.0.0.1:1")
    site.initialise()
    tls.load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), site.folder, Home(site.folder).settings)
    issued = x509.load_pem_x509_certificate(site.folder.certificate.read_bytes())
    assert issued.not_valid_before_utc < datetime.now(UTC) - timedelta(days=365)
