"""The tasks that carry out flows and connectors' calls in this process."""

import asyncio
import time
from collections.abc import Callable, Collection
from functools import partial
from weakref import WeakValueDictionary

import structlog

from sealrun_server.connectors.performer import Performer
from sealrun_server.runs import server_claims
from sealrun_server.runs.flows.budget import Budget
from sealrun_server.runs.flows.pace import Pace
from sealrun_server.runs.flows.walk import Walk
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.server_claims import INTERRUPTED, Ending, Job, Withdrawn
from sealrun_server.runs.status import Status
from sealrun_server.runs.turns import Parties, Turns
from sealrun_server.store.database import Database
from sealrun_server.store.engine import Unavailable
from sealrun_server.store.loops import Loop
from sealrun_server.store.waiting import Turn
from sealrun_shared.errors import SealrunError
from sealrun_shared.tool import Flow, Risk

_LOOK_SECONDS = 2
_GRACE_SECONDS = 3
log = structlog.get_logger()


class ServerWorker:
    def __init__(self, database: Database, replicas: Callable[[], Collection[str]]) -> None:
        self._database, self._replicas = database, replicas
        self.performer = Performer(database)
        self._tasks: dict[str, asyncio.Task[None]] = {}
        # The part of each that a cancellation stops.
        self._work: dict[str, asyncio.Task[Ending]] = {}
        self._calls: dict[str, Parties] = {}
        self._turns = Turns()
        # Calls may be waiting for room, so the end of one is worth another look.
        self._is_behind = False
        self._budgets: WeakValueDictionary[str, Budget] = WeakValueDictionary()
        self._paces: WeakValueDictionary[str, Pace] = WeakValueDictionary()
        # So that what was claimed a moment ago is never taken for an orphan.
        self._turn = Turn()

    def loops(self) -> list[Loop]:
        loop, event = partial(Loop, "flows and connectors", vital=True), self._database.wakeups.event
        return [
            loop(self._claim, seconds=None, wake=event("device")),
            loop(self._look_after, seconds=_LOOK_SECONDS, wake=event("withdrawn")),
        ]

    async def close(self) -> None:
        """A flow goes on at the next start. A call cannot, so it gets a moment to end."""
        if calls := [self._tasks[each] for each in self._calls]:
            await asyncio.wait(calls, timeout=_GRACE_SECONDS)
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.performer.close()

    async def _claim(self) -> None:
        async with self._turn:
            process, calls, self._is_behind = self._database.process, list(self._calls.values()), True
            jobs, self._is_behind = await self._database.write(
                lambda tx: server_claims.claim(tx, process, self._turns, calls)
            )
            self._start(jobs)

    async def _look_after(self) -> None:
        """Cancellations, what a dead process left, and whatever a lost wake-up missed."""
        async with self._turn:
            await self._look()

    async def _look(self) -> None:
        process, busy = self._database.process, set(self._tasks)
        any_queued, running = await self._database.read(server_claims.survey)
        if any_queued:
            self._database.wakeups.announce([("device", "")])
        for execution in running:
            if execution.cancel_reason and execution.id in self._work:
                self._work[execution.id].cancel()
        others = set(self._replicas()) - {process}
        if orphans := {each.id for each in running if each.id not in busy and each.instance not in others}:
            self._start(
                await self._database.write(partial(server_claims.adopt, process=process, orphans=orphans))
            )

    def _start(self, jobs: list[Job]) -> None:
        for job in jobs:
            self._tasks[job.execution] = asyncio.create_task(self._carry_out(job))
            if not job.is_flow:
                self._calls[job.execution] = job.parties

    async def _carry_out(self, job: Job) -> None:
        began = time.monotonic()
        work = self._work[job.execution] = asyncio.create_task(self._ending(job))
        try:
            await asyncio.wait([work])
            ending = (
                _interrupted(job, Status.CANCELLED, "It was cancelled.")
                if work.cancelled()
                else work.result()
            )
            duration_ms = int((time.monotonic() - began) * 1000)
            await self._database.write_patiently(
                lambda tx: server_claims.finish(tx, job, ending, duration_ms)
            )
        except Unavailable:
            log.warning("a job lost the database, and is left to be found again", run_id=job.run.id)
        finally:
            work.cancel()
            del self._tasks[job.execution], self._work[job.execution]
            if self._calls.pop(job.execution, None) and self._is_behind:
                self._database.wakeups.announce([("device", "")])

    async def _ending(self, job: Job) -> Ending:
        body = job.revision.body
        try:
            if isinstance(body, Flow):
                outermost = next(iter(Lineage.of(job.run).runs), job.run.id)
                budget = self._budgets.setdefault(outermost, Budget())
                pace = self._paces.setdefault(job.run.person_id, Pace())
                return await Walk(self._database, job, budget, pace).run()
            async with asyncio.timeout(body.timeout + _GRACE_SECONDS):
                outcome = await self.performer.perform(job.revision, job.values, job.secrets)
            return Ending(
                Status(outcome.ending), outcome.output, outcome.stderr, outcome.message, outcome.truncated
            )
        except Withdrawn:
            return Ending(Status.CANCELLED)
        except TimeoutError:
            return _interrupted(job, Status.TIMED_OUT, "It passed its timeout.")
        except Unavailable:
            raise
        except SealrunError as error:
            return Ending(Status.FAILED if job.is_flow else Status.REFUSED, message=error.message)
        except Exception:
            log.exception("a tool failed in the server", run_id=job.run.id)
            return _interrupted(job, Status.FAILED, "The server failed; its log has the cause.")


def _interrupted(job: Job, status: Status, cause: str) -> Ending:
    """Hanging up does not undo a change that has been sent."""
    if job.is_flow or job.revision.risk is Risk.READ_ONLY:
        return Ending(status, message=cause)
    return Ending(Status.UNKNOWN, message=f"{cause} {INTERRUPTED}")
