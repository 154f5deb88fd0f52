"""The options that spell out a scope, for clients and groups alike."""

from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import takes
from sealrun_server.doors.cli.values import risk
from sealrun_shared.errors import SealrunError

Scope = dict[str, Any] | None


def _scope(
    tool: Annotated[
        list[str] | None, typer.Option(help="Scope: a tool's id, or a pattern like custom.disk.*")
    ] = None,
    tool_tag: Annotated[list[str] | None, typer.Option(help="Scope: tools with this tag.")] = None,
    max_risk: Annotated[str | None, typer.Option(help="Scope: the highest risk.")] = None,
    device: Annotated[list[str] | None, typer.Option(help="Scope: a device's name.")] = None,
    device_tag: Annotated[list[str] | None, typer.Option(help="Scope: devices with this tag.")] = None,
    own_devices: Annotated[bool, typer.Option("--own-devices", help="Scope: its owner's devices.")] = False,
    all_devices: Annotated[bool, typer.Option("--all-devices", help="Scope: every device.")] = False,
    connector: Annotated[
        list[str] | None, typer.Option(help="Scope: a connector whose tools it may run; '' for none.")
    ] = None,
) -> Scope:
    named = {
        "tools": tool,
        "tool_tags": tool_tag,
        "max_risk": None if max_risk is None else risk(max_risk),
        "devices": device,
        "device_tags": device_tag,
        "own_devices": own_devices,
        "all_devices": all_devices,
    }
    connectors = {"connectors": list(filter(None, connector))} if connector else {}
    return {name: value for name, value in named.items() if value} | connectors or None


# The command gets None if none of the options is given.
takes_scope = takes("scope", _scope)


def with_summary(holder: dict[str, Any]) -> dict[str, Any]:
    """A group or a client, with its scope in words."""
    return holder | {"scope": holder["scope_summary"]}


def unmatched(scope: Scope) -> str | None:
    """A note on the patterns that name no tool. They are kept, since the tool may be written later."""
    from sealrun_shared.tool import matches_tool

    if not (patterns := (scope or {}).get("tools")):
        return None
    try:
        ids = [tool["id"] for tool in api().get("tools")]
    except SealrunError:
        # The change is made by now, and a new client's token must still be shown.
        return None
    idle = [each for each in patterns if not any(matches_tool(each.strip().lower(), tool) for tool in ids)]
    return f"No tool in `sealrun tool list` matches {', '.join(idle)} yet." if idle else None
