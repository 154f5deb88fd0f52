from fastapi import APIRouter, Request, Response

from sealrun_server.doors.console.rendering import Visitor, query_as, render
from sealrun_server.operations import runs
from sealrun_server.runs.outcome import Page
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_shared.errors import Invalid, NotFound

router = APIRouter()

_SHOWN_CHARACTERS = 100_000


@router.get("/runs")
async def run_list(request: Request, caller: Visitor) -> Response:
    wanted = query_as(request, runs.RunFilter)
    try:
        found, problem = await runs.list_runs(caller, wanted), None
    except NotFound as error:
        found, problem = [], error.message
    return render(
        request, caller, "runs.html", runs=found, wanted=wanted, statuses=[*map(str, Status)], problem=problem
    )


@router.get("/runs/{run_id}")
async def run_page(request: Request, caller: Visitor, run_id: str) -> Response:
    run, problem = await runs.describe_request(caller, run_id), None
    view = query_as(request, Page).model_copy(update={"characters": _SHOWN_CHARACTERS})
    try:
        result = await runs.follow_run(caller, run_id, view, 0)
    except Invalid as error:
        result, problem = (
            await runs.follow_run(caller, run_id, Page(characters=_SHOWN_CHARACTERS), 0),
            error.message,
        )
    return render(
        request, caller, "run.html", run=run, result=result, view=view, problem=problem, unfinished=UNFINISHED
    )
