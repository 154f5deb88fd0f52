"""`sealrun approval`."""

from typing import Annotated

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, say, show, show_table
from sealrun_server.doors.cli.runs import RunId
from sealrun_server.doors.cli.values import seconds

commands = group("Answer requests that wait for a person.")

Reason = Annotated[str | None, typer.Option(help="Recorded, and on a rejection passed to whoever asked.")]


@command(commands, "list")
def list_approvals(
    after: Annotated[str | None, typer.Option(help="Only requests newer than this run id.")] = None,
    limit: int = 200,
) -> None:
    """List what waits for approval, oldest first."""
    columns = ("run_id", "tool", "risk", "devices", "device_count", "arguments", "requested_by", "reason")
    found = api().get("approvals", after=after, limit=limit)
    show_table(found, columns, empty=f"Nothing {'newer ' if after else ''}waits for approval.")
    if len(found) == limit:
        say(f"There may be more: use --after {found[-1]['run_id']}.", err=True)


@command(commands, "show")
def show_approval(run_id: RunId) -> None:
    """Show who asks and why, and exactly what would run where."""
    request = api().get("approvals", run_id)
    of_scripts = ("scripts", "tool", "revision", "role", "arguments")
    scripts = [
        f"\n{fields(each, [n for n in each if n != 'source'])}\n\n{each['source']}"
        for each in request["scripts"]
    ]
    show(request, fields(request, [name for name in request if name not in of_scripts]), *scripts)


@command(commands)
def approve(
    run_id: RunId,
    reason: Reason = None,
    always: Annotated[
        bool, typer.Option("--always", help="Also allow exactly this call from now on.")
    ] = False,
    expires: Annotated[str, typer.Option(help="How long --always lasts; 90 days at most.")] = "7d",
) -> None:
    """Let the run start."""
    lasts = seconds(expires, "--expires") if always else None
    result = api().post("approvals", run_id, "approve", reason=reason, always_seconds=lasts)
    device = result.get("device", "its devices")
    show(result, f"Approved {result['tool']}{f' on {device}' if device else ''}. It starts by itself.")


@command(commands)
def reject(run_id: RunId, reason: Reason = None) -> None:
    """Turn the run down."""
    show(api().post("approvals", run_id, "reject", reason=reason), "Rejected; nothing ran.")
