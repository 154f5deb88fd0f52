"""Catalog tools as MCP tools of their own."""

from typing import Any

from mcp import types

from sealrun_server.doors.mcp.fixed_tools import RESULT
from sealrun_server.doors.mcp.schemas import input_schema
from sealrun_server.operations.discovery import ToolDescription
from sealrun_server.operations.runs import DeviceOptions
from sealrun_server.runs.policy import Policy
from sealrun_shared.tool import Risk

_OPTIONS: dict[str, Any] = input_schema(DeviceOptions)["properties"]
# Some clients refuse or cut a longer description.
_DESCRIPTION_BYTES = 2000


def listing(tool: ToolDescription) -> types.Tool:
    options = {name: each for name, each in _OPTIONS.items() if tool.platforms or name != "device"}
    schema = {**tool.input_schema, "properties": {**tool.input_schema.get("properties", {}), **options}}
    reads = tool.risk is Risk.READ_ONLY
    return types.Tool(
        name=tool.mcp_name,
        title=tool.title or None,
        description=_description(tool),
        input_schema=schema,
        output_schema=RESULT,
        annotations=types.ToolAnnotations(
            read_only_hint=reads,
            destructive_hint=tool.risk.exceeds(Risk.LOW),
            idempotent_hint=reads,
            open_world_hint=not reads,
        ),
        _meta={"id": tool.id, "risk": tool.risk, "role": tool.role, "approval": tool.approval},
    )


def as_run_request(name: str, given: dict[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in given.items() if key in _OPTIONS}
    return {**options, "tool": name, "arguments": {k: v for k, v in given.items() if k not in _OPTIONS}}


def _description(tool: ToolDescription) -> str:
    effect = "runs at once" if tool.approval is Policy.AUTO else "waits for a person"
    # Clients keep this text for longer than containment lasts.
    if tool.approval is Policy.AUTO and tool.risk is not Risk.READ_ONLY:
        effect = "runs at once, unless describe_tool says otherwise"
    where = (
        f"Platform: {', '.join(tool.platforms)}. Role: {tool.role}." if tool.platforms else "Needs no device."
    )
    # The facts come first, so that a cut never takes them.
    lines = [
        f"{tool.summary}.",
        f"{where} Risk: {tool.risk}. Approval: {tool.approval} ({effect}).",
        f"Use when: {tool.when_to_use}",
        f"Avoid when: {tool.when_to_avoid}" if tool.when_to_avoid else "",
        tool.description,
    ]
    return "\n".join(filter(None, lines)).encode()[:_DESCRIPTION_BYTES].decode(errors="ignore")
