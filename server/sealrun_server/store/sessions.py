"""Each database thread's connection, and how far it has got, so that another thread can tell that it is stuck."""

import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import structlog
from sqlalchemy import Connection, Engine, event

from sealrun_server.store import engine
from sealrun_server.store.faults import Fault, NotDone, Unsettled, fault_behind

# libpq's PQTRANS_ACTIVE.
_STATEMENT_SENT = 1
log = structlog.get_logger()


class Sockets:
    """Of every open connection to PostgreSQL. A node that froze still acknowledges packets, so TCP never gives up."""

    def __init__(self, source: Engine) -> None:
        self._open: dict[Any, socket.socket] = {}
        if source.dialect.name == "postgresql":
            event.listen(source, "connect", self._opened, insert=True)
            event.listen(source, "close", self._closed)

    def cut(self) -> None:
        """Whatever waits on one fails at once, and the next connection looks for the writable node anew."""
        for connection in list(self._open):
            if duplicate := self._open.pop(connection, None):
                with duplicate, suppress(OSError):
                    duplicate.shutdown(socket.SHUT_RDWR)

    def _opened(self, connection: Any, _: object) -> None:
        # The driver may close its own descriptor at any moment, and the number be given to another socket.
        self._open[connection] = socket.socket(fileno=socket.dup(connection.fileno()))

    def _closed(self, connection: Any, _: object) -> None:
        if duplicate := self._open.pop(connection, None):
            duplicate.close()


class Session:
    def __init__(self, source: Engine, sockets: Sockets) -> None:
        self._source, self._sockets = source, sockets
        self._connection: Connection | None = None
        self._began: float | None = None
        # Its transaction has begun, so a writer holds the write lock.
        self.has_turn = False
        self.is_committing = False
        # How many of its transactions the database has seen through, and what ended the last if it did not.
        self.served = 0
        self.fault: Fault | None = None
        # Of the latest transaction: its process in PostgreSQL, and the driver's handle on that.
        self.backend: int | None = None
        self._driver: Any = None
        self._cpu_clock: int | None = None

    @property
    def busy_seconds(self) -> float:
        began = self._began
        return 0 if began is None else time.monotonic() - began

    @property
    def is_connected(self) -> bool:
        return self._connection is not None and not self._connection.invalidated

    @property
    def awaits_postgresql(self) -> bool:
        return self._driver is not None and self._driver.transaction_status == _STATEMENT_SENT

    def cpu_time(self) -> int | None:
        """How much its thread has computed so far. None where the system does not tell."""
        if sys.platform == "linux" and self._cpu_clock is not None:
            with suppress(OSError):
                return time.clock_gettime_ns(self._cpu_clock)
        return None

    @contextmanager
    def transaction(self, *, writes: bool, replica: str | None = None) -> Iterator[Connection]:
        fault, self._began = None, time.monotonic()
        try:
            self._connection = self._connection or self._source.connect()
            self._note_workers(self._connection)
            with engine.transaction(self._connection, writes=writes, replica=replica):
                self.has_turn = True
                yield self._connection
                self.is_committing = writes
        except Exception as error:
            if not (fault := fault_behind(error, writes=writes)):
                raise
            log.error("database failed", cause=str(error.orig))  # type: ignore[attr-defined]
            if fault is Fault.READ_ONLY and self.is_connected:
                self._sockets.cut()
            if self.is_committing and self._source.dialect.name == "postgresql":
                raise Unsettled(fault) from error
            raise NotDone(fault, is_cut_off=not self.is_connected) from error
        finally:
            self.served += fault is None
            self._began, self.has_turn, self.is_committing, self.fault = None, False, False, fault

    def _note_workers(self, connection: Connection) -> None:
        if sys.platform == "linux":
            self._cpu_clock = time.pthread_getcpuclockid(threading.get_ident())
        if connection.dialect.name == "postgresql":
            driver: Any = connection.connection.driver_connection
            if driver.pgconn is not self._driver:
                self._driver, self.backend = driver.pgconn, driver.pgconn.backend_pid

    def close(self) -> None:
        if self._connection:
            self._connection.close()
