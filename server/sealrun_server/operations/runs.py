"""Starting, following and cancelling runs."""

import heapq
import time
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field
from sqlalchemy import ColumnElement, bindparam, select

from sealrun_server.access.principal import Permission, PersonRole, Principal, caller_label
from sealrun_server.audit import log, names
from sealrun_server.catalog.contents import outline
from sealrun_server.connectors.masking import Mask
from sealrun_server.operations.base import Caller, Input, Name, Note, moment, operation
from sealrun_server.runs import recheck, submit
from sealrun_server.runs.containment import note_untrusted_read
from sealrun_server.runs.deadlines import LONGEST_WAIT_SECONDS
from sealrun_server.runs.fleet.filtering import judged, results_of
from sealrun_server.runs.fleet.summary import FleetResult, fleet_result
from sealrun_server.runs.fleet.verdicts import Question
from sealrun_server.runs.flows.memory import SKIPPED
from sealrun_server.runs.flows.view import FlowResult, flow_result
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.lineage import Lineage, waiting_steps
from sealrun_server.runs.old_secrets import old_secrets_of, shown_reason
from sealrun_server.runs.outcome import Page, RunResult, run_result
from sealrun_server.runs.records import NOT_DELETED, executions_of, run_or_none
from sealrun_server.runs.requests import Accepted, Request
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.engine import Unavailable
from sealrun_server.store.faults import NotDone, Unsettled
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import approvals, devices, executions, people, runs, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_server.store.wakeups import woken
from sealrun_shared.errors import Invalid, NotFound
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Platform, Risk, ids_named

# Clients give up on a call near 60 s.
LONGEST_CALL_SECONDS = 45
_CANCEL_SECONDS = 10
# A missed wake-up delays an answer by at most this.
_POLL_SECONDS = 2
_WITH_SKIPS = select(executions.c.run_id).where(
    executions.c.run_id.in_(bindparam("ids", expanding=True)), executions.c.message.contains(SKIPPED)
)


AnyResult = FlowResult | RunResult | FleetResult
DeviceName = Annotated[Name | None, Field(description="Leave out if you have only one")]


class RunOptions(Input):
    approval_reason: Note | None = Field(None, description="Why, for the person who approves")
    request_id: Annotated[str, Field(max_length=200), AfterValidator(visible)] | None = Field(
        None, description="Repeating it returns the first run"
    )


class DeviceOptions(RunOptions):
    device: DeviceName = None


class ToolRequest(RunOptions):
    tool: Name = Field(description="Its id, with or without the platform")
    arguments: dict[str, Any] | None = None
    wait_for_device_seconds: int | None = Field(
        None, ge=0, le=LONGEST_WAIT_SECONDS, description="Queue for an offline device"
    )


class RunRequest(ToolRequest, DeviceOptions):
    pass


class RunFilter(Input):
    status: Status | None = None
    tool: Name | None = None
    before: Name | None = Field(None, description="Only runs older than the one with this id")
    limit: int = Field(50, ge=1, le=1000)


class RunSummary(BaseModel):
    run_id: str
    status: Status
    tool: str
    device: str | None = Field(description="One of them, for a fleet")
    device_count: int
    counts: dict[Status, int] | None = Field(description="For a fleet: its devices by status")
    some_steps_failed: bool = Field(description="For a flow that succeeded: a loop skipped a failure")
    requested_by: str
    created_at: datetime


class RequestDetail(BaseModel):
    run_id: str
    status: Status
    tool: str
    risk: Risk
    device_count: int
    counts: dict[Status, int] | None = Field(description="For a fleet: its devices by status")
    arguments: dict[str, Any]
    arguments_removed: bool
    requested_by: str
    reason: str | None
    why: str
    answered_by: str | None = Field(description="Who approved or rejected it, or made its always-allow rule")
    parent_id: str | None = Field(description="The run of the flow that this is a step of")
    created_at: datetime


@dataclass(frozen=True)
class _Progress:
    words: str
    paused_at: str = ""


@dataclass(frozen=True)
class _Unfiltered:
    """A fleet run whose answer takes the caller's expressions, which never run inside a transaction."""

    run: Record


async def start_run(caller: Caller, request: RunRequest, page: Page, wait_seconds: float) -> AnyResult:
    return await answer_request(caller, await _submit(caller, request), page, wait_seconds)


async def answer_request(caller: Caller, accepted: Accepted, page: Page, wait_seconds: float) -> AnyResult:
    """A run that needs approval is answered at once."""
    waits = accepted.status in (Status.QUEUED, Status.RUNNING)
    result = await follow_run(caller, accepted.run_id, page, wait_seconds if waits else 0, unfinished=waits)
    if accepted.repeated:
        result.repeated = True
        result.message = (
            "This is the run of your identical earlier request; nothing new was started. "
            f"To run it again on purpose, send a new request_id. {result.message or ''}"
        ).strip()
    return result


async def follow_run(
    caller: Caller, run_id: str, page: Page, wait_seconds: float, *, unfinished: bool = False
) -> AnyResult:
    """The result once the run ends or the wait is over. `unfinished` saves a look that is known to fail."""
    try:
        return await _follow(caller, run_id, page, wait_seconds, unfinished=unfinished)
    except (NotDone, Unsettled) as error:
        # Their advice, to try again, would start a second run.
        raise Unavailable(
            f"{error.fault} The server cannot tell how run {quoted(run_id)} is going. It may have run, or may "
            "yet, so do not start it again. Ask for its result shortly."
        ) from error


async def _follow(
    caller: Caller, run_id: str, page: Page, wait_seconds: float, *, unfinished: bool
) -> AnyResult:
    give_up = time.monotonic() + min(wait_seconds, LONGEST_CALL_SECONDS)
    # The step at which the caller knows a flow to have paused. A new pause is news, and ends the wait.
    known_pause: str | None = "" if unfinished else None
    with caller.service.database.wakeups.watch("run", run_id) as ended:
        while True:
            if unfinished:
                await woken(ended, min(_POLL_SECONDS, give_up - time.monotonic()))
            is_last_look = time.monotonic() >= give_up or caller.service.stopping
            result = await _result(caller, run_id, page, even_unfinished=is_last_look)
            if not isinstance(result, _Progress):
                break
            if caller.on_progress:
                await caller.on_progress(result.words)
            is_news = known_pause is not None and result.paused_at not in ("", known_pause)
            known_pause, unfinished, give_up = result.paused_at, not is_news, 0 if is_news else give_up
    if isinstance(result, _Unfiltered):
        result = await _filtered(caller, result.run, page)
    # Recorded before the client gets the output, so that no call it prompts can slip in first.
    if result.holds_untrusted and (client_id := caller.principal.client_id):
        await caller.service.database.write(lambda tx: note_untrusted_read(tx, client_id))
    return result


async def _filtered(caller: Caller, run: Record, page: Page) -> FleetResult:
    database = caller.service.database
    question = Question(run.tool, page.where, page.sort and page.sort.removeprefix("-"), page.fields)
    results = await judged(database, caller.principal, run.id, question)
    return await database.read(lambda tx: fleet_result(tx, results, page))


async def cancel_run(caller: Caller, run_id: str, page: Page) -> AnyResult:
    await _cancel(caller, run_id)
    return await follow_run(caller, run_id, page, _CANCEL_SECONDS)


@operation(Permission.VIEW)
def list_runs(tx: Transaction, principal: Principal, wanted: RunFilter) -> list[RunSummary]:
    device = select(devices.c.name).join_from(executions, devices).where(executions.c.run_id == runs.c.id)
    columns = (
        runs.c[name]
        for name in (
            "id",
            "status",
            "tool",
            "person_name",
            "client_name",
            "created_at",
            "counts",
            "lineage",
            "is_fleet",
        )
    )
    found = select(*columns, device.limit(1).scalar_subquery().label("device")).where(NOT_DELETED)
    if not principal.holds(PersonRole.ADMIN):
        found = found.where(runs.c.person_id == principal.person_id)
    if wanted.status:
        found = found.where(runs.c.status == wanted.status)
    if not wanted.tool and wanted.status is not Status.AWAITING_APPROVAL:
        # A step's run is shown in its flow's.
        found = found.where(runs.c.parent_id.is_(None))
    if wanted.before:
        found = found.where(runs.c.id < name_key(wanted.before))
    found = found.order_by(runs.c.id.desc()).limit(wanted.limit)
    # A query for each name, so that each reads only the end of its index.
    queries = [found.where(each) for each in _of_tool(name_key(wanted.tool))] if wanted.tool else [found]
    rows = heapq.nlargest(wanted.limit, (row for each in queries for row in tx.all(each)), lambda run: run.id)
    if wanted.tool and not rows:
        _check_tool_known(tx, principal, wanted.tool)
    paused = waiting_steps(tx, None if principal.holds(PersonRole.ADMIN) else principal.person_id)
    flows = [run.id for run in rows if run.status == Status.SUCCEEDED and run.tool.startswith("flow.")]
    incomplete = {each.run_id for each in tx.all_of(_WITH_SKIPS, flows)}
    return [
        RunSummary(
            run_id=run.id,
            status=Status.AWAITING_APPROVAL if run.id in paused else run.status,
            tool=run.tool,
            device=run.device or Lineage.of(run).device_name,
            device_count=sum(run.counts.values()),
            counts=run.counts if run.is_fleet else None,
            some_steps_failed=run.id in incomplete,
            requested_by=caller_label(run),
            created_at=moment(run.created_at),
        )
        for run in rows
    ]


def _check_tool_known(tx: Transaction, principal: Principal, typed: str) -> None:
    """A tool that is out of sight, and that the caller never ran, reads like one that does not exist."""
    if principal.holds(PersonRole.ADMIN):
        names.check_names(tx, {"tool": visible(typed)})
        return
    sight, key = Sight(tx, principal), name_key(typed)
    seen = {each.id for each in tx.all(select(tools.c.id)) if sight.includes(each.id)}
    theirs = select(runs.c.id).where(NOT_DELETED, runs.c.person_id == principal.person_id).limit(1)
    if seen.isdisjoint(ids_named(key)) and not any(tx.first(theirs.where(each)) for each in _of_tool(key)):
        raise names.unknown_name("tool", typed, names.tool_names(seen, typed))


def _of_tool(name: str) -> list[ColumnElement[bool]]:
    """A fleet run of several variants goes by their id without a platform."""
    ways = [runs.c.tool == each for each in ids_named(name)]
    platform, _, general = name.partition(".")
    if platform in list(Platform):
        ran_it = select(executions.c.id).where(executions.c.run_id == runs.c.id, executions.c.tool_id == name)
        ways.append((runs.c.tool == general) & ran_it.exists())
    return ways


@operation(Permission.VIEW)
def describe_request(tx: Transaction, principal: Principal, run_id: str) -> RequestDetail:
    run = find_run(tx, principal, run_id)
    [first] = tx.all(select(*executions.c["digest", "approved_by"]).filter_by(run_id=run.id).limit(1))
    answered_by = tx.scalar(select(people.c.name).join(approvals).where(approvals.c.run_id == run.id))
    derived = {
        "run_id": run.id,
        "arguments": Sight(tx, principal).arguments(run, outline(tx, first.digest)),
        "arguments_removed": run.arguments_removed_at is not None,
        "reason": shown_reason(tx, run),
        "device_count": sum(run.counts.values()),
        "counts": run.counts if run.is_fleet else None,
        "requested_by": caller_label(run),
        "answered_by": answered_by or first.approved_by,
        "created_at": moment(run.created_at),
    }
    return RequestDetail.model_validate(run._asdict() | derived)


def find_run(tx: Transaction, principal: Principal, run_id: str) -> Record:
    """Output can be sensitive: a person sees their own and their clients' runs, and a client only its own."""
    run = run_or_none(tx, name_key(run_id))
    is_theirs = run and (principal.id in (run.requester, run.person_id) or principal.holds(PersonRole.ADMIN))
    if run and is_theirs and not (run.parent_id and principal.is_client):
        return run
    raise no_such_run(run_id)


def result_of(tx: Transaction, principal: Principal, run: Record, page: Page) -> AnyResult:
    if run.is_fleet and not page.device:
        return fleet_result(tx, results_of(tx, run), page)
    if page.where or page.sort or page.fields:
        raise Invalid("`where`, `sort` and `fields` are for a whole fleet run. Leave them out here.")
    result = (
        flow_result(tx, run, page, for_client=principal.is_client)
        if _is_flow(run)
        else run_result(tx, run, page)
    )
    if secrets := old_secrets_of(tx, run):
        mask = Mask(secrets)
        result.stderr, result.summary = mask.text(result.stderr), mask.value(result.summary)
        for each in (result, *(result.steps if isinstance(result, FlowResult) else ())):
            each.output = mask.value(each.output)
    return result


def no_such_run(run_id: str) -> NotFound:
    return NotFound(
        f"There is no run {quoted(run_id)} that you may see. Give the whole run_id. An old run may have been deleted."
    )


@operation(Permission.USE_TOOLS, writes=True)
def _submit(tx: Transaction, principal: Principal, request: RunRequest) -> Accepted:
    fields: dict[str, Any] = {**dict(request), "arguments": request.arguments or {}}
    return submit.submit(Judge(tx, principal), Request(**fields))


@operation(Permission.USE_TOOLS)
def _result(
    tx: Transaction, principal: Principal, run_id: str, page: Page, *, even_unfinished: bool
) -> AnyResult | _Progress | _Unfiltered:
    run = find_run(tx, principal, run_id)
    if even_unfinished or run.status not in UNFINISHED:
        is_filtered = run.is_fleet and not page.device and (page.where or page.sort or page.fields)
        return _Unfiltered(run) if is_filtered else result_of(tx, principal, run, page)
    if run.is_fleet:
        return _Progress(", ".join(f"{count} {status}" for status, count in run.counts.items()))
    if _is_flow(run) and (waiting := waiting_steps(tx, run.person_id).get(run.id)):
        return _Progress(Status.AWAITING_APPROVAL, waiting[0].id)
    return _Progress(run.status)


def _is_flow(run: Record) -> bool:
    return bool(run.tool.startswith("flow."))


@operation(Permission.USE_TOOLS, writes=True)
def _cancel(tx: Transaction, principal: Principal, run_id: str) -> None:
    run = find_run(tx, principal, run_id)
    if unfinished := executions_of(tx, run.id, *UNFINISHED):
        log.record(tx, principal, "run.cancel_requested", tool=run.tool, run_id=run.id)
        recheck.cancel(tx, unfinished, f"{caller_label(principal)} cancelled it")
