"""`sealrun policy`, `pause` and `resume`."""

from typing import Annotated

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.catalog.tools import ToolId
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.installation.backup import resume_after_restore
from sealrun_server.doors.cli.output import fields, show, show_table, table
from sealrun_server.doors.cli.runs import Arguments
from sealrun_server.doors.cli.values import typed_arguments
from sealrun_shared.errors import NotFound

top_level = group()
commands = group("The organization's choices, always-allow rules, and why a call is decided as it is.")


@command(top_level)
def pause() -> None:
    """Pause all AI access, and stop AI clients' unfinished runs. People can still run tools."""
    show(api().patch("policy", ai_paused=True), "All AI access is paused. `sealrun resume` ends that.")


@command(top_level)
def resume(
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only show what a restore brought back.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="End the hold without asking. It never ends a pause.")
    ] = False,
) -> None:
    """End the hold after a restore, on the server's machine. Otherwise, with no option, end the pause of AI access."""
    if resume_after_restore(dry_run=dry_run, yes=yes):
        return
    if dry_run or yes:
        raise NotFound(
            "No data folder here is held after a restore. If the server is, run this on its machine, "
            "with SEALRUN_HOME set to its folder and without SEALRUN_TOKEN. "
            f"{'--dry-run' if dry_run else '--yes'} is only for a hold, and never ends a pause of AI access. "
            "To end a pause, run `sealrun resume` without options."
        )
    was_paused = api().get("policy")["ai_paused"]
    done = (
        "AI access is no longer paused."
        if was_paused
        else "AI access was not paused, and no hold was found here."
    )
    show(api().patch("policy", ai_paused=False), done)


@command(commands, "show")
def show_choices() -> None:
    """Show the organization's choices."""
    _show_choices(api().get("policy"))


@command(commands, "set")
def set_choice(name: Annotated[str, typer.Argument(help="As `policy show` lists it.")], value: str) -> None:
    """Change one choice."""
    _show_choices(api().request("PATCH", "policy", body={name.lower().replace("-", "_"): value}))


@command(commands)
def explain(
    tool_id: ToolId,
    device: Annotated[str | None, typer.Option(help="On this device.")] = None,
    client: Annotated[str | None, typer.Option(help="Called by this AI client.")] = None,
    person: Annotated[str | None, typer.Option(help="Run by this person; by default, you.")] = None,
    arg: Arguments = None,
) -> None:
    """Say which rule decides a call, without making it."""
    question = {"tool": tool_id, "device": device, "client": client, "person": person}
    found = api().post("policy", "explain", **question)
    if arg:
        parameters = api().get("tools", found["tool"])["definition"].get("parameters", [])
        arguments = typed_arguments(arg, {parameter["name"]: parameter for parameter in parameters})
        found = api().post("policy", "explain", **question, arguments=arguments)
    show(found, fields(found))


@command(commands)
def rules() -> None:
    """List always-allow rules."""
    columns = (
        "id",
        "client",
        "tool",
        "revision",
        "device",
        "arguments",
        "approver",
        "in_force",
        "expires_at",
    )
    show_table(api().get("policy", "rules"), columns, empty="No always-allow rules.")


@command(commands)
def revoke(rule_id: Annotated[str, typer.Argument(metavar="RULE_ID")]) -> None:
    """Revoke an always-allow rule."""
    show(api().request("DELETE", "policy", "rules", rule_id), "Revoked: that call asks again.")


def _show_choices(choices: dict[str, object]) -> None:
    show(
        choices,
        table(({"choice": name, "value": value} for name, value in choices.items()), ("choice", "value")),
    )
