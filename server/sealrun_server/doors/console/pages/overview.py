from fastapi import APIRouter, Request, Response

from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.operations import approvals, policy, runs
from sealrun_server.operations.overview import overview

router = APIRouter()


@router.get("/")
async def overview_page(request: Request, caller: Visitor) -> Response:
    return render(
        request,
        caller,
        "overview.html",
        state=await overview(caller),
        health=await caller.service.health.read_standing(),
        choices=await policy.show_choices(caller),
        waiting=await approvals.count_approvals(caller),
        runs=await runs.list_runs(caller, runs.RunFilter(limit=8)),
    )
