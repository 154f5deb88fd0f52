"""A step's call of a tool: asking for it as the flow's caller, and waiting for its end."""

from dataclasses import dataclass
from typing import Any

from sealrun_server.access.credentials import current_principal
from sealrun_server.catalog.flows.pinning import why_blocked
from sealrun_server.runs.admission import charge_model_step
from sealrun_server.runs.containment import note_untrusted_read
from sealrun_server.runs.judge import Denial, Judge, record_denial
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.old_secrets import shown_reason
from sealrun_server.runs.outcome import Page, RunResult, run_result
from sealrun_server.runs.recheck import Recheck
from sealrun_server.runs.records import executions_of, run_or_none
from sealrun_server.runs.requests import Accepted, Request
from sealrun_server.runs.server_claims import Job
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.runs.submit import submit
from sealrun_server.store.database import Database
from sealrun_server.store.transaction import Transaction
from sealrun_server.store.wakeups import woken
from sealrun_shared.errors import Conflict, Forbidden, SealrunError
from sealrun_shared.tool import Flow

# A missed wake-up delays a step by at most this.
_LONGEST_PAUSE_SECONDS = 30


@dataclass(frozen=True)
class Call:
    path: str
    tool: str
    device: str | None
    arguments: dict[str, Any]
    # An earlier step returned untrusted output, which may have shaped this call.
    follows_untrusted: bool


def start_call(tx: Transaction, job: Job, call: Call) -> Accepted | SealrunError:
    """An error is returned, so that the rest of the transaction still commits."""
    run, flow = job.run, job.revision.body
    assert isinstance(flow, Flow) and flow.pins
    principal = current_principal(tx, run.person_id, run.client_id)
    if principal is None:
        return Forbidden("The caller's access has ended.")
    if blocked := why_blocked(tx, job.revision):
        return Conflict(blocked)
    if call.follows_untrusted and run.client_id:
        note_untrusted_read(tx, run.client_id)
    lineage = Lineage.of(run).inside(run.id, job.revision.id, job.digest)
    request = Request(
        call.tool,
        call.device or lineage.device_name,
        call.arguments,
        approval_reason=shown_reason(tx, run),
        # The same after a restore, so that the device's journal knows a step that it has run.
        request_id=f"{job.execution}/{call.path}",
        wait_for_device_seconds=run.wait_seconds,
    )
    try:
        return submit(Judge(tx, principal, lineage), request, pinned=flow.pins.tools)
    except Denial as denial:
        record_denial(tx, principal, denial)
        return denial.error
    except SealrunError as error:
        return error


def start_model_step(tx: Transaction, job: Job) -> str | None:
    """Why it may not start, if so. It is no run of its own, and so is not judged as one."""
    [execution] = executions_of(tx, job.run.id, Status.RUNNING)
    if objection := Recheck(tx, [execution]).objection(execution):
        return f"The flow may not go on, because {objection}."
    return why_blocked(tx, job.revision) or charge_model_step(tx, job.run.person_id)


async def result_of_call(database: Database, run_id: str, *, unfinished: bool) -> RunResult:
    def ended(tx: Transaction) -> RunResult | None:
        run = run_or_none(tx, run_id)
        assert run is not None
        return None if run.status in UNFINISHED else run_result(tx, run, Page())

    pause = 1
    with database.wakeups.watch("run", run_id) as changed:
        while True:
            if unfinished:
                await woken(changed, pause)
            if result := await database.read(ended):
                return result
            unfinished, pause = True, min(2 * pause, _LONGEST_PAUSE_SECONDS)
