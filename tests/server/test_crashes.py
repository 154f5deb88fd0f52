"""At most once, and nothing accepted is lost, through kill -9 and restores."""

import shutil
import sqlite3

import pytest

from tests.support.installation import running_installation
from tests.support.processes import wait_until

pytestmark = [pytest.mark.posix, pytest.mark.fresh]


@pytest.fixture
def fresh(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as installation:
        yield installation


def start_held_run(site, device):
    """A run that has started, and ends once the file `go` exists."""
    source = f"echo >> {site.root}/starts; until [ -e {site.root}/go ]; do sleep 0.05; done; echo done"
    run_id = site.submit(site.publish(source, timeout=120), device)["run_id"]
    wait_until((site.root / "starts").exists)
    return run_id


def test_requests_and_results_outlive_a_killed_server(fresh):
    device = fresh.add_device()
    running = start_held_run(fresh, device)
    waiting = fresh.submit(fresh.publish(risk="low"), device)["run_id"]

    fresh.server.kill()
    (fresh.root / "go").touch()
    fresh.start()
    fresh.api.post("approvals", waiting, "approve")

    assert fresh.finished(running)["output"] == "done"
    assert fresh.finished(waiting)["status"] == "succeeded"
    assert (fresh.root / "starts").read_text() == "\n"
    assert fresh.api.get("audit", "verify")["entries"] > 0


def test_a_killed_device_agent_gives_unknown_and_no_second_start(fresh):
    device = fresh.add_device()
    run_id = start_held_run(fresh, device)
    device.kill()
    device.start()
    result = fresh.finished(run_id)
    assert result["status"] == "unknown"
    assert "not be retried" in result["message"]
    assert (fresh.root / "starts").read_text() == "\n"


def test_a_restored_device_folder_does_not_run_it_again(own_site):
    device = own_site.add_device(start=False)
    shutil.copytree(device.home, own_site.root / "copy")
    device.start()
    run_id = start_held_run(own_site, device)
    device.kill()
    (own_site.root / "go").touch()
    shutil.rmtree(device.home)
    shutil.copytree(own_site.root / "copy", device.home)
    device.start()

    assert own_site.finished(run_id)["status"] == "unknown"
    assert (own_site.root / "starts").read_text() == "\n"


def test_a_restored_database_does_not_run_it_again(own_site):
    site, device = own_site, own_site.add_device(start=False)
    tool = site.publish(f"echo >> {site.root}/starts")
    run_id = site.submit(tool, device, wait_for_device_seconds=600)["run_id"]
    backup = sqlite3.connect(":memory:")
    sqlite3.connect(site.folder.database).backup(backup)
    device.start()
    assert site.finished(run_id)["status"] == "succeeded"
    assert site.finished(site.submit(tool, device, request_id="later")["run_id"])["status"] == "succeeded"

    site.server.stop()
    backup.backup(sqlite3.connect(site.folder.database))
    site.start()

    forgotten = site.submit(tool, device, request_id="later", wait_for_device_seconds=600)["run_id"]
    assert {site.finished(each)["status"] for each in (run_id, forgotten)} <= {"unknown", "succeeded"}
    assert (site.root / "starts").read_text() == "\n\n"


def test_a_second_server_on_one_folder_is_refused(own_site):
    done = own_site.cli("serve", SEALRUN_LISTEN_PORT="1")
    assert done.returncode == 1
    assert "already running" in done.stderr
