"""This process among the others that serve from one PostgreSQL database.

A replica is alive while it holds an advisory lock on a session of its own. PostgreSQL frees the lock when the
process dies, and ends the session when its heartbeat stops, so no two machines' clocks are ever compared.
"""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import structlog
from sqlalchemy import Connection, text
from sqlalchemy.exc import DBAPIError

from sealrun_server.store import engine, notices
from sealrun_server.store.database import Database
from sealrun_shared.errors import Conflict

_BEAT_SECONDS = 1
# Signs of life within each beat. They tell a replica that is busy with the writers' lock from one that stalled.
_PULSES = 5
_SILENCE_SECONDS = 10
# Time to connect again, so that a restart of PostgreSQL costs no device its link.
_GRACE_SECONDS = 4
ALIVE_LOCKS, _KEYS_LOCKS = 0x5EA2, 0x5EA3
_HELD = """SELECT CAST(objid AS text) FROM pg_locks
    WHERE locktype = 'advisory' AND classid = {} AND objsubid = 2 AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"""
_ALIVE = _HELD.format(ALIVE_LOCKS)
# No timeout of PostgreSQL's frees the writers' lock from a client that stalls in the middle of a statement.
_END_SESSIONS_OF_DEAD = text(
    f"""SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user
    AND starts_with(application_name, '{engine.REPLICA_SESSION}')
    AND substr(application_name, {len(engine.REPLICA_SESSION) + 1})
        NOT IN ({_ALIVE} UNION SELECT unnest(CAST(:spared AS text[])))"""
)
log = structlog.get_logger()


def alive(connection: Connection) -> set[str]:
    """The replicas that are serving at this moment. SQLite has none."""
    if connection.dialect.name != "postgresql":
        return set()
    return set(connection.exec_driver_sql(_ALIVE).scalars())


def channel_of(replica: str) -> str:
    return f"{notices.CHANNEL}_{replica}"


class Membership:
    """Two threads with a connection each, so that neither waits for a writer or for the event loop."""

    def __init__(self, database: Database, on_message: Callable[[str], None]) -> None:
        self._database, self._on_message = database, on_message
        self._id = database.process
        self._seen: dict[str, float] = {}
        self._leaving = threading.Event()

    def recently_alive(self) -> set[str]:
        return set(self._seen)

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        self._loop = asyncio.get_running_loop()
        try:
            sessions = [(self._enter(), self._enter, self._beat)]
            sessions.append((self._subscribe(), self._subscribe, self._hear))
        except DBAPIError as error:
            raise engine.Unavailable(f"This server cannot join the replicas: {error.orig}") from error
        self._database.is_replica = True
        threads = [threading.Thread(target=self._keep, args=each, daemon=True) for each in sessions]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            self._leaving.set()
            for thread in threads:
                thread.join(_BEAT_SECONDS)

    def _keep(
        self, first: Connection, connect: Callable[[], Connection], step: Callable[[Connection], None]
    ) -> None:
        connection: Connection | None = first
        while not self._leaving.is_set():
            try:
                connection = connection or connect()
                step(connection)
            except Exception as error:
                if connection:
                    log.warning("lost touch with the other replicas", cause=str(error))
                    _discard(connection)
                connection = None
                self._leaving.wait(_BEAT_SECONDS / 2)
        if connection:
            _discard(connection)

    @contextlib.contextmanager
    def _new_session(self) -> Iterator[Connection]:
        connection = self._database.engine.connect()
        try:
            yield connection
        except BaseException:
            _discard(connection)
            raise

    def _enter(self) -> Connection:
        home = self._database.home
        digest = home.vault.mac("replica", home.audit_key.public, home.first_trust.digest)
        keys = str(int(digest, 16) % 2**31)
        with self._new_session() as connection:
            run = connection.exec_driver_sql
            run(f"SET idle_session_timeout = '{_SILENCE_SECONDS}s'")
            run(f"SELECT pg_advisory_lock_shared({_KEYS_LOCKS}, {keys})")
            if set(run(_HELD.format(_KEYS_LOCKS)).scalars()) != {keys}:
                raise Conflict(
                    f"The keys in {home.folder.path} are not those of the replicas that serve from this "
                    "database. Use their data folder, or a copy of it."
                )
            run(f"SELECT pg_advisory_lock({ALIVE_LOCKS}, {self._id})")
            # Whatever cut this replica off may have cut off the others too.
            self._seen = dict.fromkeys({*self._seen, *alive(connection)}, time.monotonic())
        return connection

    def _beat(self, connection: Connection) -> None:
        present, now = alive(connection), time.monotonic()
        absent = {replica: at for replica, at in self._seen.items() if now - at < _GRACE_SECONDS}
        self._seen = absent | dict.fromkeys(present, now)
        connection.execute(_END_SESSIONS_OF_DEAD, {"spared": list(self._seen)})
        for _ in range(_PULSES):
            if self._leaving.wait(_BEAT_SECONDS / _PULSES):
                return
            connection.exec_driver_sql("SELECT 1")

    def _subscribe(self) -> Connection:
        with self._new_session() as connection:
            connection.exec_driver_sql(
                f"SET application_name = '{engine.REPLICA_SESSION}{self._id}'; "
                f"LISTEN {notices.CHANNEL}; LISTEN {channel_of(self._id)}"
            )
        self._loop.call_soon_threadsafe(self._database.wakeups.announce, [("missed", "")])
        return connection

    def _hear(self, connection: Connection) -> None:
        driver: Any = connection.connection.driver_connection
        for notice in driver.notifies(timeout=_BEAT_SECONDS / 4):
            if notice.channel != notices.CHANNEL:
                self._loop.call_soon_threadsafe(self._on_message, notice.payload)
                continue
            sender, topics = notices.unpack(notice.payload)
            if sender != self._id:
                self._loop.call_soon_threadsafe(self._database.wakeups.announce, topics)


def _discard(connection: Connection) -> None:
    """Its locks and settings must not go back into the pool."""
    connection.invalidate()
    connection.close()
