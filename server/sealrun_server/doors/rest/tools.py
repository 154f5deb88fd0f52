from typing import Annotated

from fastapi import APIRouter, Query

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations.base import RevisionNumber
from sealrun_server.operations.catalog import accepting, governing, tools
from sealrun_server.operations.changes import Change

router = APIRouter(prefix="/tools", tags=["tools"])

Revision = Annotated[RevisionNumber | None, Query()]
OldRevision = Annotated[int | None, Query(ge=0, lt=2**31, description="0 compares with nothing")]


@router.get("")
async def list_tools(caller: Caller, window: Window, archived: bool = False) -> list[tools.ToolSummary]:
    return window.page(await tools.list_tools(caller, window.span, archived=archived))


@router.get("/{tool_id}")
async def show_tool(caller: Caller, tool_id: str, revision: Revision = None) -> tools.ToolDetail:
    return await tools.show_tool(caller, tool_id, revision)


@router.delete("/{tool_id}")
async def delete_tool(caller: Caller, tool_id: str) -> tools.ToolSummary:
    return await governing.delete_tool(caller, tool_id)


@router.post("/{tool_id}/state/{change}")
async def change_tool_state(
    caller: Caller, tool_id: str, change: governing.StateChange, body: Change | None = None
) -> tools.ToolSummary:
    return await governing.change_state(caller, tool_id, change, body)


@router.post("/{tool_id}/accept")
async def accept_tool(caller: Caller, tool_id: str, body: accepting.Acceptance) -> tools.ToolSummary:
    return await accepting.accept_tool(caller, tool_id, body)


@router.put("/{tool_id}/ai-access")
async def set_ai_access(caller: Caller, tool_id: str, body: governing.AiAccess) -> tools.ToolSummary:
    return await governing.set_ai_access(caller, tool_id, body)


@router.put("/{tool_id}/approval")
async def set_approval(caller: Caller, tool_id: str, body: governing.Approval) -> tools.ToolSummary:
    return await governing.set_approval(caller, tool_id, body)


@router.put("/{tool_id}/confirmer")
async def set_confirmer(caller: Caller, tool_id: str, body: governing.Confirmation) -> tools.ToolSummary:
    return await governing.set_confirmer(caller, tool_id, body)


@router.put("/{tool_id}/pin")
async def set_pin(caller: Caller, tool_id: str, body: governing.Switch) -> tools.ToolSummary:
    return await governing.set_pin(caller, tool_id, body)


@router.put("/{tool_id}/owner")
async def set_tool_owner(caller: Caller, tool_id: str, body: governing.Ownership) -> tools.ToolSummary:
    return await governing.set_owner(caller, tool_id, body)
