from fastapi import APIRouter, Request, Response

from sealrun_server.doors.console.rendering import Visitor, query_as, render
from sealrun_server.operations import audit
from sealrun_shared.errors import NotFound

router = APIRouter()

_PAGE = 50


@router.get("/audit")
async def audit_page(request: Request, caller: Visitor) -> Response:
    wanted = query_as(request, audit.AuditPage).model_copy(update={"limit": _PAGE})
    filters = wanted.model_dump(mode="json", exclude={"limit", "before"}, exclude_none=True)
    try:
        entries, problem = await audit.list_entries(caller, wanted), None
    except NotFound as error:
        entries, problem = [], error.message
    return render(
        request, caller, "audit.html", entries=entries[::-1], wanted=wanted, filters=filters, problem=problem
    )
