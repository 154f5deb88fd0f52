"""`sealrun run` and `sealrun runs`."""

import secrets
from pathlib import Path
from typing import Annotated

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import save_pieces, say, show, table
from sealrun_server.doors.cli.results import UNFINISHED, follow, show_result, status_text
from sealrun_server.doors.cli.values import argument_pairs, seconds, typed_arguments
from sealrun_shared.errors import Invalid, Offline, SealrunError

top_level = group()
commands = group("Follow, export and cancel runs.")

RunId = Annotated[str, typer.Argument(metavar="RUN_ID")]
Wait = Annotated[bool, typer.Option("--wait", help="Wait for the end, through any approval.")]
Arguments = Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="One argument.")]
SecretArguments = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY", help="Ask for this argument, or read a line of standard input."),
]
Where = Annotated[
    str | None, typer.Option(help="A JMESPath filter on a fleet's results, like 'output.free_gb < 10'.")
]


@command(top_level)
def run(
    tool_id: Annotated[str, typer.Argument(metavar="ID")],
    device: Annotated[
        list[str] | None, typer.Option(help="A device's name; not needed if there is only one.")
    ] = None,
    tag: Annotated[list[str] | None, typer.Option(help="Also every device with this tag.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Every device; for read-only tools.")] = False,
    platform: Annotated[str | None, typer.Option(help="Only devices of this platform.")] = None,
    owner: Annotated[str | None, typer.Option(help="Only this person's devices.")] = None,
    from_run: Annotated[
        str | None, typer.Option(help="Only the devices of this run that pass --where.")
    ] = None,
    where: Where = None,
    batch_size: Annotated[
        int | None, typer.Option(help="For a change: devices at a time, after the first.")
    ] = None,
    max_failures: Annotated[
        int | None, typer.Option(help="For a change: stop after more; by default 10%.")
    ] = None,
    arg: Arguments = None,
    secret: SecretArguments = None,
    reason: Annotated[str | None, typer.Option(help="Why, for the person who approves.")] = None,
    request_id: Annotated[str | None, typer.Option(help="Repeating it returns the first run.")] = None,
    wait_for_device: Annotated[str | None, typer.Option(help="Queue for an offline device, like 2h.")] = None,
    wait: Wait = False,
) -> None:
    """Run a published tool on one device or many. The exit status is 1 if it ends other than by succeeding."""
    # An unset shell variable must not widen the choice.
    if "" in (platform, owner, from_run, where, *(device or []), *(tag or [])):
        raise Invalid("An option that chooses devices is empty. Give it a value, or leave it out.")
    choice = {
        "tags": tag,
        "platform": platform and platform.lower(),
        "owner": owner,
        "from_run": from_run,
        "where": where,
    }
    is_fleet = everywhere or any(choice.values()) or len(device or []) > 1
    first, pairs = device[0] if device else None, argument_pairs(arg, secret)
    schemas = (
        api().get("offers", tool_id, device=first)["input_schema"].get("properties", {}) if pairs else {}
    )
    rollout = {"batch_size": batch_size, "max_failures": max_failures}
    request = {
        "tool": tool_id,
        **({"devices": device, **choice, **rollout} if is_fleet else {"device": first}),
        "arguments": typed_arguments(pairs, schemas),
        "approval_reason": reason,
        # A person who types a command twice means it twice.
        "request_id": request_id or secrets.token_hex(12),
        "wait_for_device_seconds": wait_for_device and seconds(wait_for_device, "--wait-for-device"),
    }
    try:
        result = api().request(
            "POST", "fleet-runs" if is_fleet else "runs", query={"wait_seconds": 1}, body=request
        )
    except SealrunError as error:
        if error.code == Offline.code:
            error.message = error.message.replace("wait_for_device_seconds", "--wait-for-device (like 2h)")
        raise
    if wait or not wait_for_device:
        # Only the request's own answer lists the devices that --where could not judge.
        unjudged = {"unjudged": result["unjudged"]} if is_fleet else {}
        result = follow(result, through_approval=wait) | unjudged
    show_result(result)
    if result["status"] not in ("succeeded", *UNFINISHED):
        raise typer.Exit(1)


@command(commands, "list")
def list_runs(
    status: Annotated[str | None, typer.Option(help="Only runs with this status.")] = None,
    tool: Annotated[str | None, typer.Option(help="Only runs of this tool.")] = None,
    before: Annotated[str | None, typer.Option(help="Only runs older than this run id.")] = None,
    limit: int = 50,
) -> None:
    """List runs, newest first."""
    found = api().get("runs", status=status, tool=tool, before=before, limit=limit)
    rows = [row | {"device": f"{n} devices"} if (n := row["device_count"]) > 1 else row for row in found]
    rows = [row | {"status": status_text(row)} for row in rows]
    columns = ("run_id", "status", "tool", "device", "requested_by", "created_at")
    show(found, table(rows, columns) if rows else "No runs.")
    if len(found) == limit:
        say(f"There may be more: use --before {found[-1]['run_id']}.", err=True)


@command(commands, "show")
def show_run(
    run_id: RunId,
    wait: Wait = False,
    device: Annotated[str | None, typer.Option(help="One device's whole result.")] = None,
    where: Where = None,
    sort: Annotated[
        str | None, typer.Option(help="An expression to sort by; a leading - reverses it.")
    ] = None,
    fields: Annotated[str | None, typer.Option(help="An expression to show instead of the output.")] = None,
    offset: Annotated[int, typer.Option(help="Where the page begins.")] = 0,
    steps_before: Annotated[int | None, typer.Option(help="For a flow: only this many first steps.")] = None,
) -> None:
    """Show a run's result."""
    view = {"device": device, "where": where, "sort": sort, "fields": fields, "offset": offset}
    view["steps_before"] = steps_before
    result = api().get("runs", run_id, **view)
    show_result(follow(result, view) if wait else result)


@command(commands)
def export(
    run_id: RunId, file: Annotated[Path, typer.Argument(dir_okay=False, help="A .csv or .json file.")]
) -> None:
    """Write every device's whole result to a file."""
    if (file_format := file.suffix.lower()[1:]) not in ("csv", "json"):
        raise Invalid(f"{file} does not say its format. End the name with .csv or .json.")
    save_pieces(api().stream("runs", run_id, "export", format=file_format), file)
    show({"output": str(file)}, f"Wrote {file}.")


@command(commands)
def cancel(run_id: RunId) -> None:
    """Stop a run on all its devices, or withdraw it before it starts."""
    show_result(api().post("runs", run_id, "cancel"))
