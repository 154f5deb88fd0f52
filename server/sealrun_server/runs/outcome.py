"""A run's result as callers see it, with its output cut into pages."""

from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import bindparam, select

from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.hint import render_hint
from sealrun_server.runs.printed import parse_output
from sealrun_server.runs.records import EXECUTION_COLUMNS
from sealrun_server.runs.status import Status
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid, NotFound
from sealrun_shared.text import quoted

_WITH_OUTPUT = (
    select(*EXECUTION_COLUMNS, executions.c.stdout, executions.c.stderr)
    .join_from(executions, devices, isouter=True)
    .where(executions.c.run_id == bindparam("run_id"))
    .limit(1)
)


class Page(BaseModel):
    """Which part of the output to return. Without `characters`, all of it."""

    device: str | None = None
    stream: Literal["stdout", "stderr"] = "stdout"
    offset: int = Field(0, ge=0, description="In characters, or for a fleet in groups")
    characters: int | None = Field(None, ge=5000)
    steps_before: int | None = Field(None, ge=1, lt=2**31, description="For a flow: the last earlier_steps")
    where: str | None = Field(None, description="JMESPath: which of a fleet's results to keep")
    sort: str | None = Field(None, description="JMESPath: what to sort them by; a leading - reverses it")
    fields: str | None = Field(None, description="JMESPath: what to show instead of the output")


class RunResult(BaseModel):
    run_id: str
    status: Status
    tool: str
    revision: int | None
    device: str | None
    exit_code: int | None
    output: Any = Field(description="Standard output: parsed where it is one JSON object or array, else text")
    stderr: str
    truncated: bool = Field(description="The output goes on after this page, or part of it was not kept")
    summary: str | None
    duration_ms: int | None
    message: str | None
    approval_url: str | None
    next_offset: int | None = Field(None, description="Where the next page of the stream begins")
    repeated: bool = Field(False, description="This is an earlier, identical request's run")
    holds_untrusted: bool = Field(False, exclude=True)
    page: Page = Field(Page(), exclude=True)
    over_limit: bool = Field(False, exclude=True)
    has_more_stderr: bool = Field(False, exclude=True)


def run_result(tx: Transaction, run: Record, page: Page) -> RunResult:
    of_device = (
        _WITH_OUTPUT.where(devices.c.name_key == name_key(page.device)) if page.device else _WITH_OUTPUT
    )
    execution = tx.first(of_device, run_id=run.id)
    if execution is None:
        raise NotFound(f"This run is not on {quoted(page.device)}. Leave `device` out to see where it is.")
    stdout, stderr = ((data or b"").decode(errors="replace") for data in (execution.stdout, execution.stderr))
    size = len(stdout if page.stream == "stdout" else stderr)
    # Where the output has been removed or is yet to come, the message says so.
    if page.offset > size and execution.stdout is not None:
        raise Invalid(f"This run's {page.stream} has only {size:,} characters. Leave out the offset.")
    # A later page is always text.
    parsed = None if page.offset else parse_output(stdout)
    shown_out, shown_err, next_offset = _cut(stdout, stderr, page)
    # Only the first page has both streams, and `next_offset` is for one.
    has_more_stderr = page.stream == "stdout" and not page.offset and shown_err != stderr
    revision = outline(tx, execution.digest)
    has_summary = parsed is not None and execution.status == Status.SUCCEEDED
    return RunResult(
        run_id=run.id,
        status=execution.status,
        tool=execution.tool_id,
        revision=execution.revision,
        device=execution.device_name,
        exit_code=execution.exit_code,
        output=parsed if parsed is not None and shown_out == stdout else shown_out,
        stderr=shown_err,
        truncated=execution.truncated or next_offset is not None or has_more_stderr,
        page=page,
        over_limit=execution.truncated,
        has_more_stderr=has_more_stderr,
        summary=render_hint(revision.guidance.output_hint, parsed) if has_summary else None,
        duration_ms=execution.duration_ms,
        message=execution.message or _progress(run, execution),
        approval_url=approval_url(tx, run) if run.status == Status.AWAITING_APPROVAL else None,
        next_offset=next_offset,
        holds_untrusted=revision.reads_untrusted and bool(stdout or stderr),
    )


def approval_url(tx: Transaction, run: Record) -> str:
    return f"{tx.home.settings.url}/approvals/{run.id}"


def waiting_message(run: Record) -> str:
    return f"A person must approve this, because {run.why}. It then runs by itself: do not ask again."


def _cut(stdout: str, stderr: str, page: Page) -> tuple[str, str, int | None]:
    """Both streams share the first page; a later page holds one stream."""
    room = page.characters or len(stdout) + len(stderr)
    if page.stream == "stdout" and not page.offset:
        stderr = stderr[: max(room // 5, room - len(stdout))]
        room -= len(stderr)
    else:
        stdout, stderr = (stdout, "") if page.stream == "stdout" else ("", stderr)
    paged = stdout if page.stream == "stdout" else stderr
    end = page.offset + room
    part, next_offset = paged[page.offset : end], end if end < len(paged) else None
    return (part, stderr, next_offset) if page.stream == "stdout" else (stdout, part, next_offset)


def _progress(run: Record, execution: Record) -> str | None:
    match execution.status:
        case Status.AWAITING_APPROVAL:
            return waiting_message(run)
        case Status.QUEUED | Status.RUNNING if execution.device_id is None:
            return "It is being stopped." if execution.cancel_reason else "Still running."
        case Status.QUEUED:
            return "Waiting for its turn, and for the device to be online and free. It will start by itself."
        case Status.RUNNING:
            return "The device was told to stop it." if execution.cancel_reason else "Still running."
    return None
