"""Telling a database that is stalled from one that is only busy, and ending the wait for a stalled one.

A timeout cannot tell them apart: one transaction of a large fleet run takes seconds. So when a transaction is
slow, the lookout asks what it is waiting for.
"""

import asyncio
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import structlog

from sealrun_server.store import engine
from sealrun_server.store.database import Database
from sealrun_server.store.faults import Fault, NotDone
from sealrun_server.store.loops import Loop
from sealrun_server.store.replicas import ALIVE_LOCKS
from sealrun_server.store.sessions import Session

SLOW_SECONDS = 0.5
# How long a call waits for a stalled database.
_PATIENCE_SECONDS = 5
# No transaction is merely busy for this long.
_LONGEST_SECONDS = 60
# A second, counted in steps, so that a pause of this process is not blamed on the database.
_STEPS, _STEP_SECONDS = 10, 0.1
_LOCKS = """pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND datname = current_database()"""
_WRITER = f"{_LOCKS} AND classid = 0 AND objid = {engine.WRITER_LOCK} AND objsubid = 1"
_A_WHILE_AGO = f"clock_timestamp() - interval '{SLOW_SECONDS} s'"
_WAITS = f"""SELECT
    EXISTS (
        SELECT FROM pg_stat_activity WHERE datname = current_database() AND usename = current_user
        AND wait_event IN ('relation', 'transactionid', 'tuple', 'SyncRep')
        AND state_change < {_A_WHILE_AGO}
    ) AS is_blocked,
    EXISTS (SELECT FROM {_WRITER} AND query = 'COMMIT' AND state_change < {_A_WHILE_AGO}) AS is_saving,
    EXISTS (
        SELECT FROM {_WRITER} AND wait_event_type <> 'Client' AND state_change < {_A_WHILE_AGO}
    ) AS writer_waits,
    ARRAY(
        SELECT pid FROM pg_stat_activity WHERE wait_event <> 'ClientWrite' AND state_change < {_A_WHILE_AGO}
    ) AS waiting,
    (SELECT coalesce(application_name, '') FROM {_WRITER} LIMIT 1) AS writer,
    ARRAY(
        SELECT '{engine.REPLICA_SESSION}' || objid FROM {_LOCKS} AND classid = {ALIVE_LOCKS} AND objsubid = 2
        AND state_change > {_A_WHILE_AGO}
    ) AS beating"""
log = structlog.get_logger()


class Lookout:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._session = database.new_session()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="lookout")
        self._question: Future[Any] | None = None
        self._stalled_since: float | None = None

    def loop(self) -> Loop:
        if self._database.is_shared and not self._question:
            # Connected from the start, as PostgreSQL may have no connection to spare when it is busy.
            self._question = self._thread.submit(self._ask)
        return Loop("watching the database", self._watch, seconds=SLOW_SECONDS / 2)

    async def _watch(self) -> None:
        """Once a stall has lasted, refuse the calls that have waited long, and leave a silent node."""
        since = self._stalled_since or time.monotonic()
        fault = await self.stall()
        self._stalled_since = since if fault else None
        if not fault or time.monotonic() - since < _PATIENCE_SECONDS:
            return
        if refused := self._database.give_up(fault, after_seconds=_PATIENCE_SECONDS):
            log.error("the database is stalled", cause=fault.value, refused=refused)
        # One that is still looking for a node is no reason to cut off those that have found it.
        stuck = (each for each in self._database.sessions if each.busy_seconds > _PATIENCE_SECONDS)
        if fault is Fault.SILENT and any(each.is_connected for each in stuck):
            self._database.sockets.cut()

    async def stall(self, *, hung_writes: bool = False, hung_reads: bool = False) -> Fault | None:
        """None if the database is idle or only busy. Takes a second at most.

        A hang counts only if asked for. A very slow disk looks the same, so it is no reason to undo anything.
        """
        slow = {each: each.served for each in list(self._database.sessions) if _is_slow(each)}
        if not slow:
            return None
        question, fault = self._next_question(), None
        computed = {each: each.cpu_time() for each in slow}
        for _ in range(_STEPS):
            newer = self._next_question()
            await asyncio.sleep(_STEP_SECONDS)
            question = newer if newer and newer.done() else question
            still = [each for each, served in slow.items() if each.served == served]
            if not still:
                return None
            fault = self._suspect(still, question)
            if not fault:
                resting = [each for each in still if each.cpu_time() == computed[each] is not None]
                waits = question.result() if question else None
                writes, reads = self._hangs(still, resting, waits)
                if not ((hung_writes and writes) or (hung_reads and reads)):
                    return None
                fault = Fault.HUNG
        return fault

    async def close_database(self) -> None:
        is_stalled = await self.stall() is not None
        self._thread.shutdown(wait=not is_stalled)
        (self._database.abandon if is_stalled else self._database.close)()

    def _next_question(self) -> Future[Any] | None:
        if self._question and self._question.done():
            self._question = self._thread.submit(self._ask)
        return self._question

    def _suspect(self, slow: list[Session], question: Future[Any] | None) -> Fault | None:
        writer = self._database.writer
        if question is None and writer in slow:
            fault = Fault.NOT_SAVING if writer.is_committing else None if writer.has_turn else Fault.LOCKED
        elif question is None:
            fault = None
        elif not question.done():
            fault = Fault.SILENT
        elif isinstance(error := question.exception(), NotDone):
            fault = Fault.READ_ONLY if error.fault is Fault.READ_ONLY else Fault.SILENT
        elif question.result().is_blocked:
            fault = Fault.BLOCKED
        else:
            fault = self._what_holds_the_writer(question.result()) if writer in slow else None
        return fault or (Fault.SILENT if any(each.busy_seconds > _LONGEST_SECONDS for each in slow) else None)

    def _hangs(self, slow: list[Session], resting: list[Session], waits: Any) -> tuple[bool, bool]:
        """For writes and for reads: whether neither this process nor PostgreSQL is working on them."""
        hung, writer = resting, self._database.writer
        if waits is not None:
            # The driver polls while it waits, so its thread never quite rests.
            idle_here = (each for each in slow if each in resting or each.awaits_postgresql)
            hung = [each for each in idle_here if each.backend in waits.waiting]
        # Without its turn, the writer is behind another replica's.
        writes = writer in hung if writer.has_turn else bool(writer in slow and waits and waits.writer_waits)
        others = (each for each in list(self._database.sessions) if each not in (writer, self._session))
        readers = [each for each in others if each.busy_seconds]
        return writes, bool(readers) and all(each in hung for each in readers)

    def _what_holds_the_writer(self, waits: Any) -> Fault | None:
        if waits.is_saving:
            return Fault.NOT_SAVING
        if waits.writer in waits.beating:
            return None
        if waits.writer in (None, engine.REPLICA_SESSION + self._database.process):
            # Nothing stands in its way, so what it sends is not arriving.
            return Fault.SILENT
        return None if self._database.writer.has_turn else Fault.LOCKED

    def _ask(self) -> Any:
        with self._session.transaction(writes=False) as connection:
            return connection.exec_driver_sql(_WAITS).one()


def _is_slow(session: Session) -> bool:
    """One that failed last time is under suspicion from the start of its next try."""
    return session.busy_seconds > (0 if session.fault else SLOW_SECONDS)
