import io
import shutil
import subprocess
import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from sealrun_server.home import archive
from sealrun_server.home.folder import Folder
from sealrun_server.operations.installation.backup import back_up
from sealrun_server.operations.installation.restore import restore
from sealrun_server.store import engine
from sealrun_server.store.copying import copy_database
from sealrun_server.store.tables import metadata
from sealrun_shared.errors import SealrunError
from tests.support.installation import Installation, running_installation
from tests.support.overview import on_overview
from tests.support.postgres import needs_postgres

PASSPHRASE = "correct horse battery"
WITH_PASSPHRASE = {"SEALRUN_BACKUP_PASSPHRASE": PASSPHRASE}
NEXT_MIGRATION = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9999", "{}"

def upgrade():
    with op.batch_alter_table("tools", recreate="always") as table:
        table.add_column(sa.Column("added", sa.Text()))
"""


def files_of(folder):
    found = (path for path in folder.path.rglob("*") if path.is_file() and path.suffix != ".lock")
    return {path: path.read_bytes() for path in found}


def restore_file(folder, path, passphrase=None):
    with path.open("rb") as file:
        return restore(folder, archive.Archive(file), passphrase, replace=True)


@pytest.fixture
def stopped(tmp_path):
    site = Installation(tmp_path)
    site.initialise()
    return site


@pytest.fixture
def next_release(tmp_path, monkeypatch):
    """A function that adds a migration to a scratch copy of the real ones."""

    def install():
        copy = shutil.copytree(engine.MIGRATIONS, tmp_path / "migrations")
        (copy / "versions/v9999_next.py").write_text(NEXT_MIGRATION.format(engine.known_versions()[-1]))
        monkeypatch.setattr(engine, "MIGRATIONS", copy)

    return install


def test_a_live_backup_restores_on_a_new_machine_and_repeats_nothing(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        device, file, marker = site.add_device(tags=["ops"]), tmp_path / "backup", tmp_path / "marker"
        hello, mark = site.publish("echo hello"), site.publish(f"echo once >> '{marker}'")
        client = site.add_client("helper")
        site.api.post("sign-in-links")
        (site.folder.keys / "more").mkdir()
        (site.folder.keys / "more/other.key").write_text("another key")
        done = site.finished(site.submit(hello, device)["run_id"])
        device.stop()
        device.wait_online(False)
        queued = site.submit(mark, device, wait_for_device_seconds=600)["run_id"]
        assert site.json("backup", file, **WITH_PASSPHRASE)["has_keys"]
        for secret in (b"PRIVATE KEY", b"SQLite", site.folder.admin_token.read_bytes()):
            assert secret not in file.read_bytes()
        assert sys.platform == "win32" or file.stat().st_mode & 0o077 == 0
        device.start()
        assert site.finished(queued)["status"] == "succeeded"
        assert "Stop it first" in site.cli("restore", file, "--replace", **WITH_PASSPHRASE).stderr
        site.server.stop()
        shutil.rmtree(site.folder.path)

        (tmp_path / "passphrase").write_bytes(b"\xef\xbb\xbf" + PASSPHRASE.encode() + b"\r\n")
        restored = site.json("restore", file, "--passphrase-file", tmp_path / "passphrase")

        assert (restored["database"], restored["unknown_executions"]) == ("sqlite", 1)
        assert [each["name"] for each in restored["clients"] + restored["devices"]] == ["helper", device.name]
        assert restored["devices"][0]["tags"] == ["ops"]
        listed = [(each["name"], each["person"]) for each in restored["credentials"]]
        assert listed == [("server folder", "admin"), ("sign-in link", "admin")]
        assert (site.folder.keys / "more/other.key").read_text() == "another key"
        site.start()
        assert site.http(client).post("/mcp").json()["error"]["code"] == "held_after_restore"
        site.json("resume")
        device.wait_online()
        assert site.api.get("runs", done["run_id"]) == done
        assert site.finished(site.submit(hello, device)["run_id"])["status"] == "succeeded"
        assert site.status(queued) == "unknown"
        assert on_overview(site, site.api) == {"succeeded": 2, "unknown": 1}
        assert marker.read_text().split() == ["once"]
        assert site.cli("audit", "verify").returncode == 0


def test_a_backup_without_keys_restores_only_beside_them(database_settings, tmp_path):
    with running_installation(tmp_path, **database_settings()) as site:
        file, earlier = tmp_path / "backup", site.publish()
        assert "holds no keys" in site.cli("backup", file).stdout
        later = site.publish()
        site.server.stop()
        assert "holds no keys" in site.cli("restore", file, SEALRUN_HOME=str(tmp_path / "new")).stderr
        assert "--replace" in site.cli("restore", file).stderr

        restored = restore_file(site.folder, file)

        assert site.sql("SELECT id FROM tools") == [(earlier,)]
        assert site.sql("SELECT action FROM audit_entries ORDER BY number")[-1] == ("server.restored",)
        if restored.set_aside_schema:
            assert (later,) in site.sql(f"SELECT id FROM {restored.set_aside_schema}.tools")
        else:
            with engine.opened(f"sqlite:///{restored.set_aside / 'sealrun.db'}") as old:
                assert (later,) in old.exec_driver_sql("SELECT id FROM tools").all()
        site.start()
        assert site.cli("audit", "verify").returncode == 0


@needs_postgres
def test_sqlite_restores_into_postgresql(stopped, cluster, tmp_path):
    back_up(stopped.folder, tmp_path / "backup", PASSPHRASE)
    url = cluster.new_database()
    shutil.rmtree(stopped.folder.path)
    done = stopped.cli("restore", tmp_path / "backup", SEALRUN_DATABASE_URL=url, **WITH_PASSPHRASE)
    assert "into postgresql" in done.stdout, done.stderr
    try:
        stopped.start()
        assert stopped.cli("audit", "verify").returncode == 0
    finally:
        stopped.close()
    assert not stopped.folder.database.exists()


def test_a_copy_has_the_same_rows(site, device, tmp_path):
    site.finished(site.submit(site.publish(), device)["run_id"])
    url = site._settings.get("database_url") or f"sqlite:///{site.folder.database}"
    with (
        engine.opened(url) as source,
        engine.opened(f"sqlite:///{tmp_path / 'copy'}") as target,
        engine.transaction(source, writes=False),
        engine.transaction(target, writes=True),
    ):
        copy_database(source, target)
        for table in metadata.sorted_tables:
            # A copy would leave PostgreSQL's sequence for such a column at its start.
            assert table.autoincrement_column is None
            rows = [sorted(map(repr, each.execute(table.select()))) for each in (source, target)]
            assert rows[0] == rows[1]


def test_a_refused_backup_or_restore_changes_nothing(stopped, tmp_path):
    folder, good, bad = stopped.folder, tmp_path / "good", tmp_path / "bad"
    back_up(folder, good, PASSPHRASE)
    before = files_of(folder)
    for path, passphrase, message in ((good, None, "overwrites nothing"), (bad, "", "at least 12")):
        with pytest.raises(SealrunError, match=message):
            back_up(folder, path, passphrase)
    for passphrase, message in ((None, "needs its passphrase"), ("another", "passphrase is wrong")):
        with pytest.raises(SealrunError, match=message):
            restore_file(folder, good, passphrase)
    header = archive.Header(0, has_keys=False)
    public = {path.name: path.read_bytes() for path in (folder.checkpoints, folder.first_trust)}
    for files, database, message in (
        ({"keys/../../outside": b""}, folder.database, "cannot hold"),
        ({str(tmp_path / "outside"): b""}, folder.database, "cannot hold"),
        ({"keys/root.key": b""}, folder.database, "stray file"),
        ({}, folder.database, "missing or unreadable"),
        (public, folder.settings, "not a database"),
        (public | {folder.checkpoints.name: b"[{}]"}, folder.database, "not signed"),
    ):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(archive, "_check_names", lambda files: None)
            archive.write_archive(bad, header, archive.server_key(header, folder), files, database)
        with pytest.raises(SealrunError, match=message):
            restore_file(folder, bad)
    assert files_of(folder) == before
    assert not (tmp_path / "outside").exists()


def test_any_damage_to_the_file_is_found(tmp_path):
    key, database = bytes(32), tmp_path / "database"
    database.write_bytes(b"rows" * 20)
    archive.write_archive(tmp_path / "backup", archive.Header(0, True), key, {"keys/a": b"b"}, database)
    whole = (tmp_path / "backup").read_bytes()
    assert archive.Archive(io.BytesIO(whole)).unpack(key, database) == {"keys/a": b"b"}

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255))
    @example(len(whole) - 17, 1)
    def check(at, bits):
        for changed in (
            whole[:at],
            whole + bytes([bits]),
            whole[:at] + bytes([whole[at] ^ bits]) + whole[at + 1 :],
        ):
            with pytest.raises(SealrunError):
                archive.Archive(io.BytesIO(changed)).unpack(key, database)

    check()


def test_a_later_release_copies_sqlite_before_migrating_and_restores_old_backups(
    own_site, next_release, tmp_path
):
    own_site.publish()
    own_site.server.stop()
    back_up(own_site.folder, tmp_path / "old", PASSPHRASE)
    next_release()

    with engine.opened(f"sqlite:///{own_site.folder.database}") as connection:
        engine.migrate(connection.engine)
    restore_file(new := Folder(tmp_path / "new"), tmp_path / "old", PASSPHRASE)

    [copy] = own_site.folder.path.glob("sealrun.db.version-*")
    for path in (copy, own_site.folder.database, new.database):
        with engine.opened(f"sqlite:///{path}") as connection:
            assert (engine.schema_version(connection) == "9999") == (path != copy)
            assert connection.exec_driver_sql("SELECT count(*) FROM revisions").scalar() == 1


def test_a_current_schema_needs_no_alembic_and_a_newer_one_is_refused(stopped):
    code = (
        "import sys, sealrun_server.doors.serve; from sealrun_server.store.engine import connect, migrate;"
        "migrate(connect(sys.argv[1])); sys.exit('alembic' in sys.modules)"
    )
    assert (
        subprocess.run([sys.executable, "-c", code, f"sqlite:///{stopped.folder.database}"]).returncode == 0
    )
    stopped.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer Sealrun" in stopped.cli("serve").stderr
