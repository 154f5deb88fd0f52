"""A backup or a restore that is stopped leaves no copy of the database or the keys behind."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from sealrun_server.home.scratch import remove_leftovers
from tests.support.processes import wait_until

pytestmark = pytest.mark.posix
PASSPHRASE = {"SEALRUN_BACKUP_PASSPHRASE": "correct horse battery"}
# The real command, which waits at a point where its copy of the database is whole.
STALLED = """
import time
from sealrun_server.__main__ import main
from sealrun_server.home import archive
from sealrun_server.operations.installation import restore

def stall(*_):
    print("stalled", flush=True)
    time.sleep(100)

archive.write_archive = restore.copy_database = stall
main()
"""


@contextlib.contextmanager
def stalled(site, *arguments, program=STALLED):
    command = [sys.executable, "-c", program, *arguments]
    with subprocess.Popen(command, env=site.environment | PASSPHRASE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"stalled\n"
            assert copies(site)
            yield process
        finally:
            process.kill()


def copies(site):
    return list(site.folder.path.glob(".*/*.db"))


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_stopped_backup_cleans_up(own_site, tmp_path, name):
    own_site.server.stop()
    with stalled(own_site, "backup", tmp_path / "backup") as process:
        process.send_signal(getattr(signal, name))
        assert process.wait() != 0
    assert not list(own_site.folder.path.glob(".*"))
    assert not (tmp_path / "backup").exists()


def test_the_server_removes_what_a_killed_backup_left_but_not_a_running_ones(own_site, tmp_path):
    with stalled(own_site, "backup", tmp_path / "backup"):
        remove_leftovers(own_site.folder)
        own_site.json("backup", tmp_path / "meanwhile")
        assert copies(own_site)
    wait_until(lambda: not copies(own_site), "the copy to go")


def test_the_next_command_removes_what_was_left(own_site, tmp_path):
    own_site.server.stop()
    folder = own_site.folder
    own_site.json("backup", tmp_path / "backup", **PASSPHRASE)
    with stalled(own_site, "restore", tmp_path / "backup", "--replace"):
        pass
    for name in (".backup-k2x_9abc/sealrun.db", ".new-abandoned", "keys/.new-abandoned", ".new-in-use"):
        (path := folder.path / name).parent.mkdir(exist_ok=True)
        path.write_text("a copy")
        if "abandoned" in name:
            os.utime(path, (0, 0))

    own_site.json("backup", tmp_path / "next")

    assert [path.name for path in folder.path.rglob(".*")] == [".new-in-use"]


def test_the_next_backup_removes_what_a_killed_one_left_among_the_backups(own_site, tmp_path):
    own_site.server.stop()
    backups = tmp_path / "backups"
    killed = STALLED.replace("archive.write_archive = restore.copy_database", "archive.partial")
    with stalled(own_site, "backup", backups / "killed", program=killed):
        pass
    assert list(backups.iterdir())
    for parent in (backups, own_site.folder.path):
        (before_its_first_file := parent / ".sealrun-scratch-k2x_9abc").mkdir()
        (before_its_first_file / "in-use.lock").touch()
        os.utime(before_its_first_file, (0, 0))

    own_site.json("backup", backups / "next")

    assert [path.name for path in backups.iterdir()] == ["next"]
    assert not list(own_site.folder.path.glob(".*"))
