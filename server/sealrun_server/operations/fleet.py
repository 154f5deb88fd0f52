"""Running a tool on many devices, and exporting what they answered."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from pydantic import BaseModel, Field

from sealrun_server import expressions
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.connectors.masking import Mask
from sealrun_server.offload.shares import share_of
from sealrun_server.operations.base import Caller, Name, operation
from sealrun_server.operations.runs import AnyResult, ToolRequest, answer_request, find_run
from sealrun_server.runs.creation import Prepared, prepare_run, store_run
from sealrun_server.runs.fleet import query
from sealrun_server.runs.fleet.answers import Answer, output_of, text_of
from sealrun_server.runs.fleet.filtering import Results, Unjudged, judged, results_of
from sealrun_server.runs.fleet.rollout import Rollout
from sealrun_server.runs.fleet.selection import MOST_DEVICES, Selector, plan_fleet
from sealrun_server.runs.fleet.summary import FleetResult, nothing_started
from sealrun_server.runs.fleet.verdicts import Question
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.old_secrets import old_secrets_of
from sealrun_server.runs.outcome import Page
from sealrun_server.runs.policy import Policy, Situation, decide
from sealrun_server.runs.recheck import stop_disallowed
from sealrun_server.runs.repeats import check_none_left_out, check_not_respelt, earlier_run, is_used
from sealrun_server.runs.requests import Accepted, Plan, Request
from sealrun_server.runs.status import Status
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Platform

T = TypeVar("T")

_EXPORT_BATCH_SECONDS = 10


class FleetRequest(ToolRequest):
    devices: list[Name] | None = Field(None, max_length=MOST_DEVICES, description="Names")
    tags: list[Name] | None = Field(None, max_length=100, description="Also every device with one of these")
    platform: Platform | None = None
    owner: Name | None = None
    from_run: Name | None = Field(None, description="Only the devices of this earlier run")
    where: str | None = Field(
        None, max_length=expressions.LONGEST, description="Filters from_run, as in get_run"
    )
    batch_size: int | None = Field(None, ge=1, le=MOST_DEVICES)
    max_failures: int | None = Field(
        None, ge=0, le=MOST_DEVICES, description="Stop after more; by default 10%"
    )


class Progress(BaseModel):
    status: Status
    counts: dict[Status, int]


@dataclass(frozen=True)
class Export:
    """A run's results in the order of the devices' names. Only the batch in hand has its output in memory."""

    caller: Caller
    batches: list[list[Record]]
    # Those that release 0.1.0 left in its output.
    secrets: list[str]

    async def convert(self, function: Callable[[list[Answer]], T], rows: Sequence[Record]) -> T:
        """The function runs in a helper process."""
        work = partial(function, await _answers(self.caller, rows, self.secrets))
        return (await share_of(self.caller.principal.person_id).run(work, _EXPORT_BATCH_SECONDS))[0]


async def start_fleet_run(
    caller: Caller, request: FleetRequest, page: Page, wait_seconds: float
) -> AnyResult:
    source = None
    if request.from_run and request.where and (earlier := await _source(caller, request)):
        question = Question(earlier.tool, request.where)
        source = await judged(caller.service.database, caller.principal, earlier.id, question)
    planned, unjudged = await _plan(caller, request, source)
    if planned is None:
        return nothing_started(request.tool.lower(), unjudged)
    accepted = planned if isinstance(planned, Accepted) else await _create(caller, planned)
    result = await answer_request(caller, accepted, page, wait_seconds)
    if isinstance(result, FleetResult):
        result.unjudged = unjudged
    return result


@operation(Permission.USE_TOOLS)
def run_progress(tx: Transaction, principal: Principal, run_id: str) -> Progress:
    run = find_run(tx, principal, run_id)
    return Progress(status=run.status, counts=run.counts)


async def export_run(caller: Caller, run_id: str) -> Export:
    return Export(caller, *await _batches(caller, run_id))


def _source_run(tx: Transaction, principal: Principal, request: FleetRequest) -> Record | None:
    """A request that is sent again needs none, and the one that it named may have been deleted since."""
    if not request.from_run or (request.request_id and is_used(tx, principal, request.request_id)):
        return None
    return find_run(tx, principal, request.from_run)


@operation(Permission.USE_TOOLS)
def _source(tx: Transaction, principal: Principal, request: FleetRequest) -> Record | None:
    return _source_run(tx, principal, request)


@operation(Permission.USE_TOOLS)
def _plan(
    tx: Transaction, principal: Principal, request: FleetRequest, source: Results | None
) -> tuple[Prepared | Accepted | None, list[Unjudged]]:
    # An empty list is the result of a search that found nothing, not a wish for every device.
    if not (request.devices or request.tags) and [] in (request.devices, request.tags):
        raise Invalid("`devices` and `tags` name nothing. Name some, or leave both out for every device.")
    if "" in (request.owner, request.from_run, request.where):
        raise Invalid("`owner`, `from_run` or `where` is empty. Give it a value, or leave it out.")
    if request.where and not request.from_run:
        raise Invalid("`where` filters the results of an earlier run. Name that run in `from_run`.")
    if not source and (earlier := _source_run(tx, principal, request)):
        source = results_of(tx, earlier)
    selector = Selector(
        tuple(request.devices or ()),
        tuple(request.tags or ()),
        request.platform,
        request.owner,
        request.from_run and name_key(request.from_run),
        request.where,
    )
    asked = Request(
        request.tool,
        arguments=request.arguments or {},
        approval_reason=request.approval_reason,
        request_id=request.request_id,
        wait_for_device_seconds=request.wait_for_device_seconds,
    )
    rollout = Rollout(request.batch_size, request.max_failures)
    plan, unjudged = plan_fleet(Judge(tx, principal), asked, selector, rollout, source)
    return (prepare_run(tx, principal, plan) if isinstance(plan, Plan) else plan), unjudged


@operation(Permission.USE_TOOLS, writes=True)
def _create(tx: Transaction, principal: Principal, prepared: Prepared) -> Accepted:
    """Dispatch asks policy again. What it does not ask again is checked here, in the writer's turn."""
    plan = prepared.plan
    asks = plan.decision.policy is Policy.CONFIRM
    defaulted = [
        each for each in plan.targets[0].revision.parameters if plan.arguments.get(each.name) == each.default
    ]
    if earlier := earlier_run(
        tx, principal, plan.request.request_id, plan.fingerprint, plan.risk, asks=asks, defaulted=defaulted
    ):
        if not plan.request.request_id:
            check_none_left_out(tx, earlier.run_id, [each.device for each in plan.targets if each.device])
        return earlier
    check_not_respelt(tx, plan, defaulted)
    reached = [row["device_id"] for row in prepared.executions if row["deadline"]]
    if plan.decision.policy is Policy.AUTO and (why := Judge(tx, principal).containment(plan.risk, reached)):
        plan.decision = decide(Situation(plan.risk, contained=why))
        prepared = prepare_run(tx, principal, plan)
    accepted = store_run(tx, principal, prepared)
    if accepted.status is Status.AWAITING_APPROVAL:
        stop_disallowed(tx, executions.c.run_id == accepted.run_id)
    return accepted


@operation(Permission.VIEW)
def _batches(tx: Transaction, principal: Principal, run_id: str) -> tuple[list[list[Record]], list[str]]:
    run = find_run(tx, principal, run_id)
    return list(query.batches(query.rows_of(tx, run.id))), old_secrets_of(tx, run)


@operation(Permission.VIEW)
def _answers(tx: Transaction, _: Principal, rows: Sequence[Record], secrets: list[str]) -> list[Answer]:
    answers = query.answers_of(tx, rows)
    return [_masked(each, Mask(secrets)) for each in answers] if secrets else answers


def _masked(answer: Answer, mask: Mask) -> Answer:
    output = mask.value(output_of(answer))
    return answer._replace(
        stdout=answer.stdout and (output if isinstance(output, str) else json.dumps(output)).encode(),
        stderr=mask.text(text_of(answer.stderr)).encode(),
    )
