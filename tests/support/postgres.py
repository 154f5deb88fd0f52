"""A PostgreSQL cluster of the tests' own, on loopback."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg
import pytest

from tests.support.processes import free_port, wait_until


def postgres_programs():
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1]).parent if found[-1] else None


needs_postgres = pytest.mark.skipif(
    postgres_programs() is None, reason="PostgreSQL's server is not installed"
)


class Cluster:
    def __init__(self, folder, primary=None, options=()):
        self._options = options
        self.port = free_port()
        self._data = folder / "data"
        self._names = itertools.count()
        # PostgreSQL refuses to run as root.
        self._as = {"user": "nobody", "extra_groups": [], "cwd": folder} if os.geteuid() == 0 else {}
        if self._as:
            shutil.chown(folder, "nobody")
        if primary:
            program, options = "pg_basebackup", ["-d", primary.url(), "-R", "-c", "fast"]
        else:
            program, options = "initdb", ["-U", "sealrun", "-A", "trust", "-E", "UTF8"]
        command = [postgres_programs() / program, "-D", self._data, "-N", *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, **self._as)

    def url(self, database="postgres"):
        return f"postgresql://sealrun@127.0.0.1:{self.port}/{database}"

    def start(self):
        command = [
            postgres_programs() / "postgres",
            "-D",
            self._data,
            "-p",
            str(self.port),
            "-h",
            "127.0.0.1",
            "-k",
            "",
            *self._options,
        ]
        self._process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self._as)
        wait_until(self._answers, "PostgreSQL to start")

    def stop(self, how=signal.SIGINT):
        self._process.send_signal(how)
        self._process.wait()

    def sql(self, statement):
        with psycopg.connect(self.url(), autocommit=True) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    @contextlib.contextmanager
    def frozen(self):
        """Its processes stand still, while the system goes on accepting and acknowledging for them."""
        pids = [self._process.pid, *(pid for (pid,) in self.sql("SELECT pid FROM pg_stat_activity"))]

        def signal_all(number):
            for pid in pids:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, number)

        signal_all(signal.SIGSTOP)
        try:
            yield
        finally:
            signal_all(signal.SIGCONT)

    def new_database(self):
        name = f"test_{next(self._names)}"
        self.sql(f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True


@contextlib.contextmanager
def running_cluster(parent=None, primary=None, options=()):
    """With a primary, its streaming standby."""
    with tempfile.TemporaryDirectory(prefix="sealrun-pg-", dir=parent) as folder:
        cluster = Cluster(Path(folder), primary, options)
        cluster.start()
        try:
            yield cluster
        finally:
            cluster.stop()
