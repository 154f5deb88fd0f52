from fastapi import APIRouter, Request, Response

from sealrun_server.doors.console.rendering import Visitor, query_as, render
from sealrun_server.operations import approvals, policy
from sealrun_server.operations.runs import describe_request
from sealrun_shared.errors import Conflict, Forbidden, NotFound

router = APIRouter()


@router.get("/approvals")
async def inbox(request: Request, caller: Visitor) -> Response:
    wanted = query_as(request, approvals.PendingPage)
    waiting = await approvals.list_approvals(caller, wanted)
    return render(request, caller, "approvals.html", waiting=waiting, wanted=wanted)


@router.get("/approvals/{run_id}")
async def approval_page(request: Request, caller: Visitor, run_id: str) -> Response:
    try:
        asked = await approvals.show_approval(caller, run_id)
    except (Conflict, Forbidden) as error:
        # Whoever asked often opens this link too, and so does an approver who comes second.
        try:
            run = await describe_request(caller, run_id)
        except NotFound:
            run = None
        return render(request, caller, "approval_closed.html", message=error.message, run=run)
    return render(request, caller, "approval.html", asked=asked, choices=await policy.show_choices(caller))
