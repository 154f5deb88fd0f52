"""Running transaction functions: each is synchronous and costs one hop to a thread."""

import asyncio
import queue
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from sealrun_server.home.home import Home
from sealrun_server.store import engine, notices
from sealrun_server.store.faults import Fault, NotDone, Unsettled, fault_behind
from sealrun_server.store.sessions import Session, Sockets
from sealrun_server.store.stopwatch import Stopwatch
from sealrun_server.store.transaction import Topic, Transaction
from sealrun_server.store.waiting import in_line
from sealrun_server.store.wakeups import Wakeups

T = TypeVar("T")

# PostgreSQL slows down past 64 open savepoints.
_LARGEST_BATCH = 60
_PATIENT_SECONDS = 60


@dataclass(eq=False)
class _Job:
    function: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    asked_at: float = field(default_factory=time.monotonic)
    # Taken by whichever comes first: its commit, or the refusal that says that there will be none.
    claim: threading.Lock = field(default_factory=threading.Lock)
    result: Any = None
    error: Exception | None = None


class Database:
    """Writes that arrive together share one commit, and so one disk sync. A failed one is undone alone."""

    def __init__(self, home: Home, before_commit: Callable[[Transaction], None]) -> None:
        self.home = home
        self.engine = engine.connect(home.database_url)
        self.wakeups = Wakeups()
        self.is_shared = self.engine.dialect.name == "postgresql"
        # Tells this process from any other on the database. A number, as it also names a lock there.
        self.process = str(secrets.randbits(31))
        self.is_replica = False
        self.sockets = Sockets(self.engine)
        self.sessions: list[Session] = []
        self.writer = self.new_session()
        self._before_commit = before_commit
        self._transaction = partial(Transaction, home=home, stopwatch=Stopwatch())
        self._awaited: set[_Job] = set()
        self._gave_up_for = Fault.SILENT
        self._writes: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._writing = threading.Thread(target=self._write_batches, name="writer", daemon=True)
        self._readers = ThreadPoolExecutor(engine.READERS, thread_name_prefix="reader")
        self._of_thread = threading.local()
        self._writing.start()

    async def read(self, function: Callable[[Transaction], T]) -> T:
        job = _Job(function, asyncio.get_running_loop().create_future())
        self._readers.submit(self._read_for, job)
        result: T = await self._outcome(job)
        return result

    async def look_up(self, function: Callable[[Transaction], T]) -> T:
        """A read of a few rows by index. SQLite's readers wait for nobody, so it costs less than a thread hop."""
        return await self.read(function) if self.is_shared else self._read(function)

    async def write(self, function: Callable[[Transaction], T]) -> T:
        """Returns once the change is durable. Cancelling the caller does not undo it."""
        job = _Job(function, asyncio.get_running_loop().create_future())
        self._writes.put(job)
        result: T = await self._outcome(job)
        return result

    async def write_patiently(self, function: Callable[[Transaction], T]) -> T:
        """For an answer from outside that cannot be had again. The function must be safe to run twice."""
        give_up = time.monotonic() + _PATIENT_SECONDS
        while time.monotonic() < give_up:
            with suppress(engine.Unavailable):
                return await self.write(function)
            await asyncio.sleep(1)
        return await self.write(function)

    def new_session(self) -> Session:
        self.sessions.append(session := Session(self.engine, self.sockets))
        return session

    def give_up(self, fault: Fault, *, after_seconds: float) -> int:
        """Fail the calls that have waited that long, and count them. Only a commit under way is in doubt."""
        latest, self._gave_up_for = time.monotonic() - after_seconds, fault
        overdue = [job for job in self._awaited if job.asked_at < latest and not job.future.done()]
        for job in overdue:
            job.future.set_exception((NotDone if job.claim.acquire(blocking=False) else Unsettled)(fault))
        return len(overdue)

    def close(self) -> None:
        self._writes.put(None)
        self._writing.join()
        self._readers.shutdown()
        for session in self.sessions:
            session.close()
        self.engine.dispose()

    def abandon(self) -> None:
        """In place of `close`, which would wait for a stalled database. The process is about to end."""
        self._readers.shutdown(wait=False, cancel_futures=True)
        self.sockets.cut()

    async def _outcome(self, job: _Job) -> Any:
        self._awaited.add(job)
        try:
            with in_line():
                return await job.future
        finally:
            self._awaited.remove(job)

    def _read_for(self, job: _Job) -> None:
        if job.future.done():
            return
        try:
            job.result = self._read(job.function)
        except Exception as error:
            job.error = error
        job.future.get_loop().call_soon_threadsafe(self._deliver, [job], set())

    def _read(self, function: Callable[[Transaction], T]) -> T:
        if not hasattr(self._of_thread, "session"):
            self._of_thread.session = self.new_session()
        with self._of_thread.session.transaction(writes=False) as connection:
            return function(self._transaction(connection))

    def _write_batches(self) -> None:
        while (first := self._writes.get()) is not None:
            batch = [first]
            while len(batch) < _LARGEST_BATCH and not self._writes.empty():
                if (write := self._writes.get()) is None:
                    self._writes.put(None)
                    break
                batch.append(write)
            try:
                replica = self.process if self.is_replica else None
                with self.writer.transaction(writes=True, replica=replica) as connection:
                    whole = self._transaction(connection)
                    wanted = [write for write in batch if not write.claim.locked()]
                    for write in wanted:
                        if len(wanted) == 1:
                            write.result = write.function(whole)
                        else:
                            self._apply_apart(whole, write)
                    whole.add_up()
                    self._before_commit(whole)
                    if self.is_shared:
                        notices.notify(connection, notices.CHANNEL, notices.pack(self.process, whole.wakeups))
                    # A caller who was refused meanwhile will try again, so this try must leave nothing.
                    if not all(write.claim.acquire(blocking=False) for write in wanted):
                        raise NotDone(self._gave_up_for)
                topics = whole.wakeups
            except Exception as error:
                topics = set()
                for write in batch:
                    write.error = write.error or error
            first.future.get_loop().call_soon_threadsafe(self._deliver, batch, topics)

    def _apply_apart(self, whole: Transaction, write: _Job) -> None:
        """What it leaves for the commit is done once for the batch. The commit releases the savepoints too."""
        connection, tx = whole.connection, self._transaction(whole.connection)
        connection.exec_driver_sql("SAVEPOINT write")
        try:
            write.result = write.function(tx)
        except Exception as error:
            if connection.invalidated or fault_behind(error, writes=True):
                raise
            connection.exec_driver_sql("ROLLBACK TO write")
            write.error = error
        else:
            whole.absorb(tx)

    def _deliver(self, jobs: list[_Job], topics: set[Topic]) -> None:
        self.wakeups.announce(topics)
        for job in jobs:
            if job.future.done():
                continue
            if job.error is None:
                job.future.set_result(job.result)
            else:
                job.future.set_exception(job.error)
