"""One call of a tool: its progress while it runs, and the way to its approval."""

import time
from dataclasses import replace
from typing import Any

import structlog
from mcp import types
from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import BaseModel, ValidationError

from sealrun_server.doors.http import invalid_input
from sealrun_server.doors.mcp import fixed_tools, rendering, typed_tools
from sealrun_server.operations import approvals, runs
from sealrun_server.operations.base import Caller
from sealrun_server.runs.judge import NoSuchTool
from sealrun_shared.errors import SealrunError, did_you_mean

_APPROVAL = "approval"
log = structlog.get_logger()


async def call_tool(
    caller: Caller, context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult | types.InputRequiredResult:
    began = time.monotonic()

    async def report(message: str) -> None:
        # Seconds, since progress must rise with each notification.
        await context.session.report_progress(round(time.monotonic() - began, 3), message=message)

    try:
        result = await _perform(replace(caller, on_progress=report), params)
        starts = params.name not in ("get_run", "cancel_run") and not params.request_state
        if starts and _opens_urls(context) and (elicitation := await _elicitation(caller, result)):
            return elicitation
        return rendering.answer(result)
    except NoSuchTool as error:
        fixed = [] if params.name in fixed_tools.FIXED else fixed_tools.listings(caller.principal)
        near = did_you_mean(params.name, (tool.name for tool in fixed))
        return rendering.failure(NoSuchTool(error.message + near))
    except SealrunError as error:
        return rendering.failure(error)
    except Exception:
        # The SDK would pass the exception's text on to the client.
        log.exception("an MCP call failed")
        return rendering.failure(SealrunError("The server failed. Its log has the cause; tell an admin."))


async def _perform(caller: Caller, params: types.CallToolRequestParams) -> BaseModel:
    name, given = params.name, params.arguments or {}
    if params.request_state:
        # The call again, after an elicitation. The state only names a run, which must be this client's own,
        # and the answer only says whether to wait: neither approves anything.
        answer = (params.input_responses or {}).get(_APPROVAL)
        waits = isinstance(answer, types.ElicitResult) and answer.action == "accept"
        name, given = (
            "get_run",
            {"run_id": params.request_state, "wait_seconds": runs.LONGEST_CALL_SECONDS * waits},
        )
    elif name not in fixed_tools.FIXED:
        name, given = "run_tool", typed_tools.as_run_request(name, given)
    tool = fixed_tools.FIXED[name]
    try:
        request = tool.model.model_validate(given)
    except ValidationError as error:
        raise invalid_input(error.errors(), tool.model.model_fields) from None
    return await tool.perform(caller, request)


def _opens_urls(context: ServerRequestContext[Any]) -> bool:
    declared = context.session.client_capabilities
    elicits = declared and declared.elicitation and declared.elicitation.url is not None
    return bool(elicits) and context.protocol_version in MODERN_PROTOCOL_VERSIONS


async def _elicitation(caller: Caller, result: BaseModel) -> types.InputRequiredResult | None:
    """Only where the person at the client could approve. Anyone else gets the plain result, to pass on."""
    if not isinstance(result, runs.AnyResult) or not (result.approval_url and result.run_id):
        return None
    if not await approvals.owner_may_approve(caller, result.run_id):
        return None
    params = types.ElicitRequestURLParams(
        message=f"{result.tool} needs your approval. Review it in Sealrun.", url=result.approval_url
    )
    return types.InputRequiredResult(
        input_requests={_APPROVAL: types.ElicitRequest(params=params)}, request_state=result.run_id
    )
