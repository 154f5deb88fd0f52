"""Whether this server could serve a call now. It finds out by writing, as a call does."""

import asyncio
import os
import shutil
import time
from collections.abc import Awaitable, Sequence
from functools import partial
from typing import Literal

import structlog
from pydantic import BaseModel, Field

from sealrun_server.access.hold import current_hold
from sealrun_server.operations.key_health import keys_need_recovery
from sealrun_server.store.database import Database
from sealrun_server.store.faults import Fault, NotDone, Unsettled
from sealrun_server.store.lookout import SLOW_SECONDS, Lookout
from sealrun_server.store.loops import Supervisor
from sealrun_server.store.tables import health_probes, metadata
from sealrun_server.store.transaction import Transaction
from sealrun_shared import limits

# Anyone may ask, so all who ask within this time share one check.
_APART_SECONDS = 0.2
_PROBE_SECONDS = SLOW_SECONDS + 0.1
# One result with all its output, in SQLite's log and again in its main file.
_LEAST_FREE_BYTES = 4 * limits.OUTPUT_BYTES
# PostgreSQL does not tell how much room it has. This makes it put 1 MiB on its disk for a moment,
# unless its admin has forbidden that.
_SPILL = """SET LOCAL work_mem = '64kB'; SET LOCAL temp_tablespaces = '';
    SELECT count(*) FROM unnest(array_fill(repeat('x', 1024), ARRAY[1024]))
    WHERE pg_size_bytes(current_setting('temp_file_limit')) NOT BETWEEN 0 AND 2000000"""
# No run reads or changes these. A table that is not listed counts as one that runs need.
SIDE_TABLES = (
    *("proposals", "drafts", "assistant_turns", "library_editions", "risk_reasons"),
    *("invites", "passwords", "restore_memory"),
)
SIDE_TABLE = (
    "A table that runs do not need is locked or missing, so editing tools, enrolling or signing in may fail."
)
_VITAL_TABLES = [name for name in metadata.tables if name not in SIDE_TABLES]
log = structlog.get_logger()

Standing = Literal["ok", "held", "keys_need_recovery"]


class Report(BaseModel):
    status: Literal["ok", "held", "keys_need_recovery", "degraded", "unavailable"]
    reason: str | None = Field(None, description="What is failing, if anything is")


class Health:
    def __init__(self, database: Database, lookout: Lookout, loops: Supervisor) -> None:
        self._database, self._lookout, self._loops = database, lookout, loops
        self._standing: Standing = "ok"
        self._check: asyncio.Task[Report] | None = None
        self._writing: asyncio.Task[Fault | None] | None = None
        self._reading: asyncio.Task[Fault | None] | None = None
        self._aside: asyncio.Task[None] | None = None
        self._is_side_table_out = False
        self._checked_at = 0.0

    async def report(self) -> Report:
        if self._check is None or self._check.done():
            self._check = asyncio.create_task(self._examine())
        return await asyncio.shield(self._check)

    async def read_standing(self) -> Standing:
        """Kept for when the database is too busy to say in time."""
        self._standing = await self._database.read(_standing)
        return self._standing

    async def _examine(self) -> Report:
        await asyncio.sleep(self._checked_at + _APART_SECONDS - time.monotonic())
        self._checked_at = time.monotonic()
        # Apart, so that a long write does not keep the tables from being looked at again.
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(_fault_of(self._database.write(_write)))
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(_fault_of(self._read()))
        if self._aside is None or self._aside.done():
            self._aside = asyncio.create_task(self._look_aside())
        probes, stall = (self._writing, self._reading), None
        await asyncio.wait([*probes, self._aside], timeout=_PROBE_SECONDS)
        if late := [each for each in probes if not each.done()]:
            writes, reads = (each in late for each in probes)
            stall = await self._lookout.stall(hung_writes=writes, hung_reads=reads)
        faults = (each.result() if each.done() else stall for each in probes)
        fault, is_busy = next(filter(None, faults), None), bool(late)
        if reason := fault or self._loops.trouble(vital=True, database_is_busy=is_busy):
            return Report(status="unavailable", reason=reason)
        # A server that needs an admin, but can serve, must stay within their reach.
        reason = self._loops.trouble(vital=False, database_is_busy=is_busy)
        reason = SIDE_TABLE if self._is_side_table_out else reason
        return Report(
            status="degraded" if reason and self._standing == "ok" else self._standing, reason=reason
        )

    async def _read(self) -> None:
        await self._database.read(_check_tables_and_room)
        await self.read_standing()

    async def _look_aside(self) -> None:
        try:
            await self._database.read(partial(_touch, tables=SIDE_TABLES))
        except Exception as error:
            self._is_side_table_out = not (isinstance(error, NotDone) and error.is_cut_off)
        else:
            self._is_side_table_out = False


async def _fault_of(probe: Awaitable[None]) -> Fault | None:
    try:
        await probe
    except (NotDone, Unsettled) as error:
        return error.fault
    except Exception:
        log.exception("the health check failed")
        return Fault.BROKEN
    return None


def _standing(tx: Transaction) -> Standing:
    if current_hold(tx):
        return "held"
    return "keys_need_recovery" if keys_need_recovery(tx) else "ok"


def _write(tx: Transaction) -> None:
    tx.upsert(health_probes, [{"id": 1, "filler": os.urandom(8)}])


def _check_tables_and_room(tx: Transaction) -> None:
    """In a read, so that a locked table holds up no call that has no need of it."""
    _touch(tx, _VITAL_TABLES)
    _check_room(tx)


def _touch(tx: Transaction, tables: Sequence[str]) -> None:
    if tx.connection.dialect.name == "postgresql":
        # Waits as a change to them would. It gives up before PostgreSQL would look for a deadlock with it.
        touch = f"SET LOCAL lock_timeout = '400ms'; LOCK TABLE {', '.join(tables)} IN ROW EXCLUSIVE MODE"
    else:
        touch = " UNION ALL ".join(f"SELECT 1 FROM {name} WHERE 0" for name in tables)
    tx.connection.exec_driver_sql(touch)


def _check_room(tx: Transaction) -> None:
    """A small change fits into pages that are already there, so it works even on a full disk."""
    if tx.connection.dialect.name == "postgresql":
        tx.connection.exec_driver_sql(_SPILL)
    elif shutil.disk_usage(str(tx.connection.engine.url.database)).free < _LEAST_FREE_BYTES:
        raise NotDone(Fault.FULL)
