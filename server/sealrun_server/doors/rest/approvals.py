from typing import Annotated

from fastapi import APIRouter, Query

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import NextPage
from sealrun_server.operations import approvals
from sealrun_server.operations.runs import AnyResult

router = APIRouter(prefix="/approvals", tags=["approvals"])


@router.get("")
async def list_approvals(
    caller: Caller, next_page: NextPage, wanted: Annotated[approvals.PendingPage, Query()]
) -> list[approvals.Pending]:
    found = await approvals.list_approvals(caller, wanted)
    if len(found) == wanted.limit:
        next_page.starts(after=found[-1].run_id)
    return found


@router.get("/{run_id}")
async def show_approval(caller: Caller, run_id: str) -> approvals.PendingDetail:
    return await approvals.show_approval(caller, run_id)


@router.post("/{run_id}/approve")
async def approve(caller: Caller, run_id: str, body: approvals.Approval) -> AnyResult:
    return await approvals.approve(caller, run_id, body)


@router.post("/{run_id}/reject")
async def reject(caller: Caller, run_id: str, body: approvals.Answer) -> AnyResult:
    return await approvals.reject(caller, run_id, body)
