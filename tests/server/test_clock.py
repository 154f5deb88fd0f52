"""A server whose clock is wrong for a while."""

import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography import x509

from sealrun_server.home import tls
from sealrun_server.home.home import Home
from sealrun_server.store import engine
from sealrun_server.store.clock import settled_now, take_reading
from sealrun_server.store.transaction import Transaction, now_ms
from tests.support.installation import Installation
from tests.support.processes import wait_until

HOUR, DAY = 3600, 86_400


@pytest.fixture
def site(tmp_path):
    def set_ahead(seconds):
        (tmp_path / "next").write_text(str(seconds))
        (tmp_path / "next").replace(tmp_path / "ahead")

    site = Installation(tmp_path)
    site.set_ahead = set_ahead
    set_ahead(0)
    shim = Path(__file__).parent / "clock_shim"
    site.environment.update(PYTHONPATH=str(shim), CLOCK_AHEAD_FILE=str(tmp_path / "ahead"))
    site.initialise()
    yield site
    site.close()


def test_a_clock_that_was_ahead_erases_nothing_and_leaves_nothing_stuck(site, tmp_path):
    site.start()
    device, marker = site.add_device(), tmp_path / "ran"
    change = site.publish(f"echo ran >> {marker}; echo fresh", risk="low", approval="auto")
    asking = site.publish(risk="low")
    site.add_client()

    def run():
        return site.finished(site.submit(change, device)["run_id"])

    before, doomed = run(), site.submit(asking, device)["run_id"]
    site.set_ahead(40 * DAY)
    wait_until(lambda: site.status(doomed) == "expired")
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
    after = run()
    assert len({before["run_id"], during["run_id"], after["run_id"]}) == 3
    assert site.submit(change, device)["run_id"] == after["run_id"]
    assert marker.read_text() == "ran\n" * 3
    assert site.api.get("runs", before["run_id"])["output"].strip() == "fresh"


def test_only_a_time_that_the_clock_stands_by_is_believed(site):
    home, start = Home(site.folder), now_ms()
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
    ]
    with engine.opened(home.database_url) as connection:
        for shown, believed in story:
            tx = Transaction(connection, home, now=start + shown * 1000)
            take_reading(tx)
            assert settled_now(tx) == start + believed * 1000


def test_a_certificate_issued_while_the_clock_was_ahead_is_valid_afterwards(tmp_path):
    site = Installation(tmp_path, url="https://127.0.0.1:1")
    site.initialise()
    tls.load_certificate(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), site.folder, Home(site.folder).settings)
    issued = x509.load_pem_x509_certificate(site.folder.certificate.read_bytes())
    assert issued.not_valid_before_utc < datetime.now(UTC) - timedelta(days=365)
