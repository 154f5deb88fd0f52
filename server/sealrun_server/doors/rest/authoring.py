from typing import Annotated

from fastapi import APIRouter, Query

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.doors.rest.runs import Wait
from sealrun_server.doors.rest.tools import OldRevision, Revision
from sealrun_server.operations.catalog import authoring, exchange, publishing
from sealrun_server.operations.runs import LONGEST_CALL_SECONDS, AnyResult

router = APIRouter(tags=["authoring"])


@router.post("/tools")
async def save_tool(caller: Caller, body: authoring.Save) -> authoring.Saved:
    return await authoring.save_tool(caller, body)


@router.get("/tools/{tool_id}/history")
async def tool_history(caller: Caller, window: Window, tool_id: str) -> list[authoring.HistoryEntry]:
    return window.of(await authoring.tool_history(caller, tool_id))


@router.get("/tools/{tool_id}/diff")
async def diff_tool(
    caller: Caller, tool_id: str, old: OldRevision = None, new: Revision = None
) -> authoring.Difference:
    return await authoring.diff_revisions(caller, tool_id, old, new)


@router.post("/tools/{tool_id}/clone")
async def clone_tool(caller: Caller, tool_id: str, body: authoring.Copy) -> authoring.Saved:
    return await authoring.clone_tool(caller, tool_id, body)


@router.post("/tools/{tool_id}/restore")
async def restore_revision(caller: Caller, tool_id: str, body: authoring.Restore) -> authoring.Saved:
    return await authoring.restore_revision(caller, tool_id, body)


@router.get("/tools/{tool_id}/review")
async def review_tool(caller: Caller, tool_id: str) -> publishing.Readiness:
    return await publishing.review_tool(caller, tool_id)


@router.put("/tools/{tool_id}/risk-reason")
async def justify_risk(
    caller: Caller, tool_id: str, body: publishing.Justification
) -> publishing.Justification:
    return await publishing.justify_risk(caller, tool_id, body)


@router.post("/tools/{tool_id}/publish")
async def publish_tool(caller: Caller, tool_id: str, body: publishing.Publish) -> publishing.Readiness:
    return await publishing.publish_tool(caller, tool_id, body)


@router.post("/tests")
async def test_tool(
    caller: Caller, body: publishing.Trial, wait_seconds: Wait = LONGEST_CALL_SECONDS
) -> AnyResult:
    return await publishing.test_tool(caller, body, wait_seconds)


@router.get("/drafts")
async def list_drafts(caller: Caller, window: Window) -> list[authoring.DraftSummary]:
    return window.of(await authoring.list_drafts(caller))


@router.get("/drafts/{tool_id}")
async def show_draft(caller: Caller, tool_id: str) -> authoring.Draft:
    return await authoring.show_draft(caller, tool_id)


@router.put("/drafts/{tool_id}")
async def keep_draft(caller: Caller, tool_id: str, body: authoring.DraftChange) -> authoring.DraftSummary:
    return await authoring.keep_draft(caller, tool_id, body)


@router.delete("/drafts/{tool_id}")
async def discard_draft(caller: Caller, tool_id: str) -> authoring.DraftSummary:
    return await authoring.discard_draft(caller, tool_id)


@router.get("/export")
async def export_tools(
    caller: Caller, query: Annotated[exchange.ExportQuery, Query()]
) -> list[exchange.Exported]:
    return await exchange.export_tools(caller, query)


@router.post("/import")
async def import_tools(caller: Caller, body: exchange.Import) -> list[exchange.Step]:
    return await exchange.import_tools(caller, body)


@router.post("/import/scripts")
async def import_scripts(caller: Caller, body: exchange.ScriptImport) -> list[exchange.ScriptStep]:
    return await exchange.import_scripts(caller, body)


@router.post("/tools/{tool_id}/pins")
async def pin_again(caller: Caller, tool_id: str, body: publishing.Reviewed) -> int:
    """For signing a flow elsewhere. Gives the number of the revision that pins its tools as they are now."""
    return await publishing.pin_again(caller, tool_id, body.revision)
