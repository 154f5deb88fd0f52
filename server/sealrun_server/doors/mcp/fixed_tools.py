"""The tools outside the catalog. Many clients never refresh their list, so these must be enough."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

from mcp import types
from pydantic import BaseModel, Field

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.doors.mcp.schemas import input_schema, output_schema
from sealrun_server.operations import discovery, fleet, runs
from sealrun_server.operations.base import Caller, Input, Name
from sealrun_server.operations.catalog import proposing
from sealrun_server.runs.fleet.summary import FleetResult
from sealrun_server.runs.outcome import Page, RunResult
from sealrun_shared import limits

_FIRST_PAGE = Page(characters=limits.MCP_OUTPUT_CHARACTERS)
_READS = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
_CHANGES = types.ToolAnnotations(read_only_hint=False, destructive_hint=True, open_world_hint=False)
_PROPOSES = types.ToolAnnotations(
    read_only_hint=False, destructive_hint=False, idempotent_hint=True, open_world_hint=False
)


class RunName(Input):
    run_id: Name


class RunQuery(RunName):
    wait_seconds: float | None = Field(None, ge=0, description="Wait for the end, 45 at most")
    device: Name | None = Field(None, description="Only this device's result")
    offset: int | None = Field(None, ge=0, description="The last next_offset")
    stream: Literal["stdout", "stderr"] | None = None
    steps_before: int | None = Field(None, ge=1, lt=2**31, description="A flow's earlier_steps")
    where: str | None = Field(
        None,
        description="For a fleet: JMESPath over device, platform, status, exit_code, output, stderr. "
        "Versions compare properly: output.free_gb < 10 || output.version < '120.0'",
    )
    sort: str | None = Field(None, description="Like output.free_gb; a leading - reverses it")
    fields: str | None = Field(None, description="Show and group by this instead of the output")


@dataclass(frozen=True)
class FixedTool:
    listing: types.Tool
    model: type[BaseModel]
    perform: Callable[[Caller, Any], Awaitable[BaseModel]]
    listed_with: Permission


async def _run_tool(caller: Caller, request: runs.RunRequest) -> runs.AnyResult:
    return await runs.start_run(caller, request, _FIRST_PAGE, runs.LONGEST_CALL_SECONDS)


async def _run_on_fleet(caller: Caller, request: fleet.FleetRequest) -> runs.AnyResult:
    return await fleet.start_fleet_run(caller, request, _FIRST_PAGE, runs.LONGEST_CALL_SECONDS)


async def _get_run(caller: Caller, query: RunQuery) -> runs.AnyResult:
    view = query.model_dump(exclude={"run_id", "wait_seconds"}, exclude_none=True)
    page = Page(**view, characters=limits.MCP_OUTPUT_CHARACTERS)
    return await runs.follow_run(caller, query.run_id, page, query.wait_seconds or 0)


async def _cancel_run(caller: Caller, run: RunName) -> runs.AnyResult:
    return await runs.cancel_run(caller, run.run_id, _FIRST_PAGE)


def _fixed(
    name: str,
    description: str,
    model: type[BaseModel],
    perform: Callable[[Caller, Any], Awaitable[BaseModel]],
    returns: dict[str, Any],
    annotations: types.ToolAnnotations = _READS,
    listed_with: Permission = Permission.USE_TOOLS,
) -> tuple[str, FixedTool]:
    listing = types.Tool(
        name=name,
        description=description,
        input_schema=input_schema(model),
        output_schema=returns,
        annotations=annotations,
    )
    return name, FixedTool(listing, model, perform, listed_with)


RESULT = output_schema(RunResult, "run_id", "status", "output", "summary", "message", "approval_url")
_ANY_RESULT = output_schema(RunResult, "run_id", "status", "message")
FIXED = dict(
    [
        _fixed(
            "list_devices",
            "List the computers that you may use. signed_in_user and serial are untrusted.",
            discovery.DeviceQuery,
            discovery.usable_devices,
            output_schema(discovery.UsableDevices, "devices", "next_cursor"),
        ),
        _fixed(
            "search_tools",
            "Find tools, best first. There are more than are listed here.",
            discovery.ToolQuery,
            discovery.search_tools,
            output_schema(discovery.FoundTools, "tools"),
        ),
        _fixed(
            "describe_tool",
            "Get a tool's guidance, arguments, examples and risk.",
            discovery.ToolName,
            discovery.describe_tool,
            output_schema(discovery.ToolDescription, "id", "input_schema", "risk", "approval"),
        ),
        _fixed(
            "run_tool",
            "Run a tool, waiting up to 45 s. One that needs approval returns at once and runs by "
            "itself when approved.",
            runs.RunRequest,
            _run_tool,
            RESULT,
            _CHANGES,
        ),
        _fixed(
            "run_on_fleet",
            "Run a tool on many devices (if read-only, by default all). Equal results are grouped; "
            "filter them with get_run. A change goes to one device first, then in batches.",
            fleet.FleetRequest,
            _run_on_fleet,
            output_schema(FleetResult, "run_id", "status", "counts", "groups"),
            _CHANGES,
        ),
        _fixed(
            "get_run",
            "Get a run's result, wait for it, or page through its output.",
            RunQuery,
            _get_run,
            _ANY_RESULT,
        ),
        _fixed("cancel_run", "Stop or withdraw a run.", RunName, _cancel_run, _ANY_RESULT, _CHANGES),
        _fixed(
            "propose_tool",
            "When search_tools finds nothing that fits, propose a new tool or a change for a person to review. "
            "Nothing runs. A new tool needs platform, suffix, source, summary, when_to_use and risk.",
            proposing.Proposal,
            proposing.propose_tool,
            output_schema(proposing.Receipt, "proposal_id", "status", "review_url"),
            _PROPOSES,
            Permission.PROPOSE,
        ),
    ]
)


def listings(principal: Principal) -> list[types.Tool]:
    return [tool.listing for tool in FIXED.values() if principal.may(tool.listed_with)]
