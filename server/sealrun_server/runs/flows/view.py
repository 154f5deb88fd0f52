"""A flow's result, with its steps."""

from typing import Any

import msgspec
from pydantic import BaseModel, Field
from sqlalchemy import func, select

from sealrun_server.runs.lineage import Lineage, waiting_steps
from sealrun_server.runs.outcome import Page, RunResult, approval_url, run_result, waiting_message
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.tables import flow_steps, runs
from sealrun_server.store.transaction import Record, Transaction

_STEPS_SHOWN, _STEPS_FOR_CLIENTS = 2000, 20
_OUTPUT_BYTES = 4000


class StepResult(BaseModel):
    step: str = Field(description="Its key, after those of the loops around it: each[3].check")
    status: Status
    duration_ms: int | None
    tool: str | None = None
    run_id: str | None = None
    output: Any = Field(None, description="Cut to 4,000 bytes. The step's own run has all of it")
    message: str | None = None


class FlowResult(RunResult):
    steps: list[StepResult] = Field(
        description="The last 2,000. An AI client gets 20, and only how they ended"
    )
    earlier_steps: int = Field(description="How many come before those. Pass it as steps_before to get them")


def flow_result(tx: Transaction, run: Record, page: Page, *, for_client: bool) -> FlowResult:
    result = run_result(tx, run, page.model_copy(update={"device": None}))
    result.device = Lineage.of(run).device_name
    if run.status == Status.RUNNING and (waiting := waiting_steps(tx, run.person_id).get(run.id)):
        result.status, result.approval_url = Status.AWAITING_APPROVAL, approval_url(tx, waiting[0])
        result.message = f"The flow has paused before {waiting[0].tool}. {waiting_message(waiting[0])}"
    own = flow_steps.c.run_id == run.id
    count = tx.scalar(select(func.count()).where(own))
    end = min(count, page.steps_before or count)
    earlier = max(0, end - (_STEPS_FOR_CLIENTS if for_client else _STEPS_SHOWN))
    found = (
        select(*flow_steps.c["path", "status", "duration_ms", "child_id", "message"], runs.c.tool)
        .add_columns(
            runs.c.status.label("live"),
            func.substr(flow_steps.c.output, 1, _OUTPUT_BYTES + 1).label("output"),
        )
        .outerjoin_from(flow_steps, runs, runs.c.id == flow_steps.c.child_id)
        .where(own)
        .order_by(flow_steps.c.number, flow_steps.c.path)
        .slice(earlier, end)
    )
    rows = tx.all(found)
    held_back = next((row for row in rows if row.status == Status.RUNNING and row.message), None)
    if result.status == Status.RUNNING and held_back:
        result.message = f"Step '{held_back.path}' has not started. {held_back.message}"
    steps = [_step(run, row, for_client) for row in rows]
    return FlowResult(**dict(result), steps=steps, earlier_steps=earlier)


def _step(run: Record, row: Record, for_client: bool) -> StepResult:
    status = (
        (row.live or (row.status if run.status in UNFINISHED else run.status))
        if row.status == Status.RUNNING
        else row.status
    )
    step = StepResult(step=row.path, status=status, duration_ms=row.duration_ms)
    # A client gets what the author mapped, since the steps' own tools may be closed to it.
    if not for_client:
        output = bytes(row.output or b"null")
        is_cut = len(output) > _OUTPUT_BYTES
        step.output = output.decode(errors="ignore") + "…" if is_cut else msgspec.json.decode(output)
        step.tool, step.run_id = row.tool, row.child_id
        # A step that was waiting for room when its flow ended waits no longer.
        step.message = row.message if status == row.status else None
    return step
