"""A tool's revisions, and what changed between them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.doors.rest.tools import OldRevision, Revision
from sealrun_server.operations.catalog import authoring, preview

router = APIRouter()
_PER_PAGE = 25


@router.get("/tools/{tool_id}/history")
async def history(
    request: Request,
    caller: Visitor,
    tool_id: str,
    old: OldRevision = None,
    new: Revision = None,
    page: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    entries = await authoring.tool_history(caller, tool_id)
    return render(
        request,
        caller,
        "history.html",
        work=await preview.open_work(caller, tool_id),
        governance=await preview.governance(caller, tool_id),
        difference=await authoring.diff_revisions(caller, tool_id, old, new),
        entries=entries[(page - 1) * _PER_PAGE : page * _PER_PAGE],
        page=page,
        has_older=len(entries) > page * _PER_PAGE,
    )
