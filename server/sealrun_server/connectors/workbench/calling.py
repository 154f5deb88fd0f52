"""One call to another MCP server, made only while its definition is the pinned one."""

from contextlib import suppress
from functools import partial
from typing import Any

import httpx2
import msgspec
from mcp import MCPError, types

from sealrun_server.catalog.templates import fill_given, unknown_inputs
from sealrun_server.connectors.connections import Connection
from sealrun_server.connectors.filling import filled
from sealrun_server.connectors.masking import Mask
from sealrun_server.connectors.outcome import Outcome
from sealrun_server.connectors.workbench.definitions import definition_digest
from sealrun_server.connectors.workbench.listing import save_change
from sealrun_server.connectors.workbench.upstream import Broken, Upstream
from sealrun_server.expressions import Fields
from sealrun_server.store.database import Database
from sealrun_shared.errors import Refused
from sealrun_shared.tool import McpCall, Revision, Risk

# The SDK makes these up where no answer could be read, so they do not show that the server gave one.
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR, types.INVALID_REQUEST)


async def call_upstream(
    database: Database, connection: Connection, revision: Revision, body: McpCall, values: dict[str, Any]
) -> Outcome:
    connector = connection.connector
    if connector.kind != "mcp":
        raise Refused(f"The connector {connector.name} is not of the kind mcp. Name one that is.")
    # A test runs content that no review has passed.
    if faults := unknown_inputs(body, ["arguments"], revision.parameters):
        raise Refused(" ".join(faults))
    given = Fields(input={each.name: values.get(each.name) for each in revision.parameters})
    arguments = await filled(partial(fill_given, body.arguments, given), body.arguments, values, revision.id)
    upstream, result = Upstream(connection, min(body.timeout, connector.timeout)), None
    try:
        async with upstream.session() as client:
            listed = [each for each in await upstream.tools(client) if each["name"] == body.tool]
            if list(map(definition_digest, listed)) == [body.definition]:
                # Not Client.call_tool, which calls again after some answers.
                result = await client.session.call_tool(body.tool, arguments, allow_input_required=True)
    except Broken as broken:
        return _unfinished(broken, upstream, is_write=revision.risk is not Risk.READ_ONLY)
    if result is None:
        raise Refused(await _why_not(database, connection, revision, listed))
    if isinstance(result, types.InputRequiredResult):
        return Outcome(
            "failed",
            message="The MCP server asked for more input, and Sealrun gives none. "
            "It was not called again. Check for work left half done.",
        )
    output = _output(result, connection.mask)
    if result.is_error:
        return Outcome(
            "failed", output, message="The MCP server reported an error. The output has its words."
        )
    return Outcome("succeeded", output)


async def _why_not(
    database: Database, connection: Connection, revision: Revision, listed: list[dict[str, Any]]
) -> str:
    name = connection.connector.name
    sync = f"An admin can run `sealrun connector sync {name}`"
    if not listed:
        return f"The MCP server '{name}' no longer offers this tool, so it was not called. {sync}."
    changed = f"The MCP server '{name}' has changed this tool's definition, so it was not called."
    saved = await save_change(database, connection, listed[0]) if len(listed) == 1 else None
    if saved is None:
        return f"{changed} {sync} to see what changed."
    copy = "" if saved == revision.id else ", then clone it again"
    return (
        f"{changed} The change is saved as an unpublished revision. "
        f"An admin can review it with `sealrun tool diff {saved}`, set its risk and publish it{copy}."
    )


def _unfinished(broken: Broken, upstream: Upstream, *, is_write: bool) -> Outcome:
    cause, status = broken.cause, upstream.call_status or 0
    if not upstream.is_sent:
        return Outcome("refused", stderr=broken.detail, message=f"{broken.message} The tool was not called.")
    is_answered = 400 <= status < 500 or (
        status == 200 and isinstance(cause, MCPError) and cause.code not in _NO_ANSWER
    )
    if is_write and not is_answered:
        message = (
            f"{broken.message} The call was sent and its answer was lost. Check before you run it again."
        )
        return Outcome("unknown", stderr=broken.detail, message=message)
    is_late = isinstance(cause, TimeoutError | httpx2.TimeoutException)
    return Outcome("timed_out" if is_late else "failed", stderr=broken.detail, message=broken.message)


def _output(result: types.CallToolResult, mask: Mask) -> Any:
    if result.structured_content is not None and not result.is_error:
        return mask.value(result.structured_content)
    text = "\n".join(map(_text_of, result.content))
    # Text that is JSON is shown decoded, where an escape would no longer hide a secret from view.
    with suppress(msgspec.DecodeError, RecursionError):
        if isinstance(value := msgspec.json.decode(text), dict | list):
            return mask.value(value)
    return mask.text(text)


def _text_of(block: types.ContentBlock) -> str:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink(uri=uri):
            return f"[link: {uri}]"
        case _:
            return f"[{block.type} left out]"
