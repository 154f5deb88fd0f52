from typing import Annotated

from fastapi import APIRouter, Path, Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from sealrun_server.doors import run_export
from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import NextPage
from sealrun_server.operations import discovery, fleet, runs
from sealrun_server.operations.base import Name
from sealrun_server.runs.outcome import Page

router = APIRouter(tags=["runs"])

NameInPath = Annotated[Name, Path()]
NameInQuery = Annotated[Name | None, Query()]
Wait = Annotated[float, Query(ge=0, le=runs.LONGEST_CALL_SECONDS, description="How long to wait for the end")]


class Look(Page):
    wait_seconds: float = Field(
        0, ge=0, le=runs.LONGEST_CALL_SECONDS, description="How long to wait for the end"
    )


@router.get("/offers/{tool}")
async def describe_offer(
    caller: Caller, tool: NameInPath, device: NameInQuery = None
) -> discovery.ToolDescription:
    """A published tool as this caller may run it."""
    return await discovery.describe_tool(caller, discovery.ToolName(tool=tool, device=device))


@router.post("/runs")
async def start_run(
    caller: Caller, body: runs.RunRequest, wait_seconds: Wait = runs.LONGEST_CALL_SECONDS
) -> runs.AnyResult:
    return await runs.start_run(caller, body, Page(), wait_seconds)


@router.post("/fleet-runs")
async def start_fleet_run(
    caller: Caller, body: fleet.FleetRequest, wait_seconds: Wait = runs.LONGEST_CALL_SECONDS
) -> runs.AnyResult:
    return await fleet.start_fleet_run(caller, body, Page(), wait_seconds)


@router.get("/runs")
async def list_runs(
    caller: Caller, next_page: NextPage, wanted: Annotated[runs.RunFilter, Query()]
) -> list[runs.RunSummary]:
    found = await runs.list_runs(caller, wanted)
    if len(found) == wanted.limit:
        next_page.starts(before=found[-1].run_id)
    return found


@router.get("/runs/{run_id}")
async def show_run(caller: Caller, run_id: str, look: Annotated[Look, Query()]) -> runs.AnyResult:
    return await runs.follow_run(caller, run_id, look, look.wait_seconds)


@router.get("/runs/{run_id}/progress")
async def run_progress(caller: Caller, run_id: str) -> fleet.Progress:
    return await fleet.run_progress(caller, run_id)


@router.get(
    "/runs/{run_id}/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in run_export.MEDIA_TYPES.values()}}},
)
async def export_run(caller: Caller, run_id: str, format: run_export.Format = "json") -> StreamingResponse:
    return await run_export.download(caller, run_id, format)


@router.post("/runs/{run_id}/cancel")
async def cancel_run(caller: Caller, run_id: str) -> runs.AnyResult:
    return await runs.cancel_run(caller, run_id, Page())
