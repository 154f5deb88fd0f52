"""`sealrun tool`: reading the catalog and governing its tools."""

import sys
from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, say, show, show_table, table
from sealrun_server.doors.cli.paging import Limit, Offset, listed
from sealrun_server.doors.cli.values import is_folder, or_default, risk, switch
from sealrun_shared.errors import Invalid, NotFound
from sealrun_shared.text import quoted

commands = group("Write, publish and govern tools.")

ToolId = Annotated[str, typer.Argument(metavar="ID", help="A tool's id, like linux.custom.disk.usage.")]
Switch = Annotated[str, typer.Argument(metavar="on|off")]
PolicyWord = Annotated[str, typer.Argument(metavar="auto|confirm|deny|default")]
RevisionOption = Annotated[int | None, typer.Option(help="By default, the latest.")]
_STATE = ("id", "risk", "latest", "published", "enabled", "ai_access", "approval", "awaits_acceptance")
_USAGE = ("calls", "success_rate", "mean_duration_ms", "approvals", "rejections")


@command(commands, "list")
def list_tools(
    archived: Annotated[bool, typer.Option("--archived", help="Include archived tools.")] = False,
    offset: Offset = 0,
    limit: Limit = None,
) -> None:
    """List the catalog."""
    columns = (*_STATE, "owner", "archived") if archived else (*_STATE, "owner")
    found = listed("tools", offset, limit, archived=archived)
    empty = "No further tools." if offset else "No tools yet. Try `sealrun library install`."
    show(found, table(found, columns) if found else empty, *(tool["blocked"] for tool in found))


@command(commands, "show")
def show_tool(tool_id: ToolId, revision: RevisionOption = None) -> None:
    """Show a tool's state, its usage and one revision."""
    tool = api().get("tools", tool_id, revision=revision)
    state = fields(tool, [*_STATE, "confirmed_by", "archived", "owner", *_USAGE])
    show(
        tool,
        state,
        _once_accepted(tool),
        *blocker_lines(tool),
        *tool["advice"],
        f"\nRevision {tool['revision']}:",
        definition_text(tool["definition"]),
    )


@command(commands)
def usage() -> None:
    """Show how each tool is used, the most called first. Only builders and admins get others' runs too."""
    used = sorted(api().get("tools"), key=lambda tool: -tool["calls"])
    show_table(used, ("id", "latest", "published", *_USAGE), empty="No tools yet.")


@command(commands, "ai-access")
def ai_access(
    pattern: Annotated[str, typer.Argument(metavar="ID", help="A tool's id, or a pattern like 'builtin.*'.")],
    state: Switch,
    risks: Annotated[list[str] | None, typer.Option("--risk", help="Only tools with this risk.")] = None,
) -> None:
    """Open the published revisions to AI clients, or close them."""
    on = switch(state)
    if not risks and not is_folder(pattern):
        _show_state(api().put("tools", pattern, "ai-access", on=on))
        return
    outcomes = _switch_matching(pattern, {risk(each) for each in risks or ()}, on=on)
    done = [outcome for outcome in outcomes if not outcome["problem"]]
    show(
        outcomes,
        *(f"{outcome['id']}: {outcome['problem'] or state.lower()}" for outcome in outcomes),
        f"AI access is {state.lower()} for {len(done)} of {len(outcomes)} matching tools.",
    )
    if len(done) < len(outcomes):
        raise typer.Exit(1)


@command(commands)
def accept(
    tool_id: ToolId,
    revision: Annotated[int | None, typer.Option(help="The published revision, which you have read.")] = None,
) -> None:
    """As an admin, accept what a builder published. Without --revision, first show what changed."""
    read = {"revision": revision} if revision is not None else _read_and_agree(tool_id)
    tool = api().post("tools", tool_id, "accept", **read)
    accepted = f"Accepted revision {tool['published']} of {tool['id']}."
    show(tool, f"{accepted} Its approval policy is {tool['approval']}.")


def _read_and_agree(tool_id: str) -> dict[str, Any]:
    found = api().get("awaiting-acceptance", tool=tool_id)["tools"]
    if not found:
        raise NotFound(f"{quoted(tool_id)} does not await acceptance. `sealrun tool list` shows what does.")
    [tool] = found
    about = fields(tool, ("id", "revision", "risk", "role", "publisher", "notes", "risk_reason"))
    since = f"Changes since revision {tool['accepted']}:" if tool["accepted"] else "None was accepted before:"
    outcome = f"Once it is accepted, its approval policy is {tool['approval']}."
    say("\n".join([about, *tool["findings"], "", since, tool["changes"], "", outcome]), err=True)
    if not sys.stdin.isatty():
        raise Invalid(
            f"Nothing was accepted. To accept what is shown above, add --revision {tool['revision']}."
        )
    typer.confirm(f"Accept revision {tool['revision']}?", abort=True, err=True)
    return {"revision": tool["revision"], "seen": {"digest": tool["digest"]}}


@command(commands)
def approval(tool_id: ToolId, policy: PolicyWord) -> None:
    """Set whether the tool runs at once, asks a person, or is denied. A high risk always asks."""
    _show_state(api().put("tools", tool_id, "approval", policy=or_default(policy)))


@command(commands)
def confirmer(
    tool_id: ToolId, who: Annotated[str, typer.Argument(metavar="owner|approvers|GROUP|default")]
) -> None:
    """Set who confirms its runs. An admin always can."""
    tool = api().put("tools", tool_id, "confirmer", by=or_default(who))
    show(tool, f"Runs of {tool['id']} are confirmed by {api().get('tools', tool_id)['confirmed_by']}.")


@command(commands)
def pin(tool_id: ToolId, state: Switch = "on") -> None:
    """Keep the tool in the short list that AI clients see without searching."""
    _show_state(api().put("tools", tool_id, "pin", on=switch(state)), "pinned")


@command(commands)
def owner(tool_id: ToolId, person: str) -> None:
    """Say who looks after the tool."""
    _show_state(api().put("tools", tool_id, "owner", owner=person), "owner")


@command(commands)
def disable(tool_id: ToolId) -> None:
    """Stop the tool from running, and cancel its runs that have not started."""
    _show_state(api().post("tools", tool_id, "state", "disable"))


@command(commands)
def enable(tool_id: ToolId) -> None:
    """Let the published revision run again."""
    _show_state(api().post("tools", tool_id, "state", "enable"))


@command(commands)
def archive(tool_id: ToolId) -> None:
    """Disable the tool and put it out of sight, keeping its history."""
    _show_state(api().post("tools", tool_id, "state", "archive"), "archived")


@command(commands)
def unarchive(tool_id: ToolId) -> None:
    """Bring an archived tool back. It stays disabled until you enable or publish it."""
    _show_state(api().post("tools", tool_id, "state", "unarchive"), "archived")


@command(commands)
def delete(tool_id: ToolId) -> None:
    """Remove a tool that is not in use, with its revisions. Its runs and audit entries stay."""
    tool = api().request("DELETE", "tools", tool_id)
    show(tool, f"Deleted {tool['id']}.")


def definition_text(definition: dict[str, Any]) -> str:
    if "source" not in definition:
        from sealrun_server.catalog import yaml_text

        return yaml_text.dump(definition)
    described = [name for name in definition if name != "source"]
    return f"{fields(definition, described) if described else ''}\n\n{definition.get('source', '')}"


def blocker_lines(tool: dict[str, Any]) -> list[str]:
    return [f"Blocks publication: {blocker}" for blocker in tool["blockers"]]


def _switch_matching(pattern: str, risks: set[str], *, on: bool) -> list[Any]:
    from sealrun_shared.tool import matches_tool

    # With the revision, so that what is published meanwhile cannot slip past the risk filter.
    chosen = [
        {"id": tool["id"], "revision": tool["published"]}
        for tool in api().get("tools")
        if tool["published"]
        and matches_tool(pattern.lower(), tool["id"])
        and (not risks or tool["risk"] in risks)
    ]
    if not chosen:
        wanted = quoted(pattern) + " and that risk" * bool(risks)
        raise NotFound(f"No published tool matches {wanted}. See `sealrun tool list`.")
    return api().in_bulk("ai-access", chosen, on=on)


def _show_state(tool: dict[str, Any], *more: str) -> None:
    show(tool, fields(tool, [*_STATE, *more]), _once_accepted(tool))


def _once_accepted(tool: dict[str, Any]) -> str | None:
    if tool["approval_once_accepted"] == tool["approval"]:
        return None
    return (
        f"Its approval is {tool['approval_once_accepted']} once an admin accepts revision {tool['published']}, "
        f"with `sealrun tool accept {tool['id']}`."
    )
