"""`sealrun tool`: writing, testing and publishing."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.catalog.tools import RevisionOption, ToolId, blocker_lines, definition_text
from sealrun_server.doors.cli.confirming import confirmed
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, say, show, show_table, table
from sealrun_server.doors.cli.results import follow, show_result
from sealrun_server.doors.cli.runs import Arguments, SecretArguments
from sealrun_server.doors.cli.values import argument_pairs, is_folder, typed_arguments

commands = group()
drafts = group("Your unsaved work on tools, kept by an editor or by a conflict.")
commands.add_typer(drafts, name="draft")

ToolFolder = Annotated[Path, typer.Argument(metavar="DIR")]
IdOrFolder = Annotated[str, typer.Argument(metavar="ID_OR_DIR")]
Reviewed = Annotated[int | None, typer.Option(help="The one you reviewed: refuse if there is a later one.")]
Notes = Annotated[str | None, typer.Option(help="What changed and why, for the history.")]


@command(commands)
def new(
    folder: ToolFolder,
    platform: Annotated[str, typer.Option(help="windows, macos or linux.")] = "linux",
    suffix: Annotated[
        str | None, typer.Option(help="The end of its id; by default, the folder's name.")
    ] = None,
    kind: Annotated[str, typer.Option(help="script, http or flow.")] = "script",
    python: Annotated[bool, typer.Option("--python", help="In Python, for Linux.")] = False,
) -> None:
    """Write a small working tool into a new folder."""
    from sealrun_server.catalog.folder import template, write_folder

    suffix = suffix or folder.absolute().name.lower().replace("-", ".")
    write_folder(template(platform, suffix, kind, python=python), folder)
    show(
        {"folder": str(folder)},
        f"Wrote {folder}. Edit it, and set `risk` in its tool.yaml: read_only, low, medium or high.",
        f"Then `sealrun tool save {folder}` stores it, and `sealrun tool publish {folder}` lets it run.",
    )


@command(commands)
def save(
    folder: ToolFolder,
    notes: Notes = None,
    base: Annotated[int | None, typer.Option(help="Refuse unless this is still the latest revision.")] = None,
) -> None:
    """Store a folder as a new revision, if anything changed. What runs does not change."""
    from sealrun_server.doors.cli.catalog.locking import read_locked

    _show_saved(api().post("tools", definition=read_locked(folder), notes=notes, base=base))


@command(commands)
def lock(
    folder: ToolFolder,
    upgrade: Annotated[bool, typer.Option("--upgrade", help="Take the newest versions that fit.")] = False,
) -> None:
    """Pin a Python tool's dependencies with hashes, using uv on this machine."""
    from sealrun_server.doors.cli.catalog.locking import lock_folder

    pinned = lock_folder(folder, upgrade=upgrade)
    show({"pinned": pinned}, f"Locked {', '.join(pinned)}.")


@command(commands)
def review(tool_id: ToolId) -> None:
    """Show what the latest revision touches, and what blocks its publication."""
    ready = api().get("tools", tool_id, "review")
    touches = table(ready["touches"], ("line", "kind", "what")) if ready["touches"] else None
    show(ready, f"Revision {ready['revision']} of {ready['id']}", touches, *_readiness_lines(ready))


@command(commands)
def justify(tool_id: ToolId, reason: str, revision: Reviewed = None) -> None:
    """As an admin, record why the latest revision's risk is right despite what its review found."""
    given = api().put("tools", tool_id, "risk-reason", reason=reason, revision=revision)
    show(given, f"Recorded for revision {given['revision']}, and no later one.")


@command(commands)
def test(
    target: IdOrFolder,
    device: Annotated[str | None, typer.Option(help="Not needed if only one test device fits.")] = None,
    arg: Arguments = None,
    secret: SecretArguments = None,
    revision: RevisionOption = None,
    draft: Annotated[bool, typer.Option("--draft", help="Test your draft of it.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Run a changing tool without asking.")] = False,
) -> None:
    """Run a folder, a draft or a revision on a device enrolled with --allow-drafts."""
    from sealrun_server.catalog.definition import parse_definition
    from sealrun_server.catalog.schema import input_schema
    from sealrun_server.doors.cli.catalog.locking import read_locked

    trial: dict[str, Any] = {"tool": target, "revision": revision, "draft": draft}
    if is_folder(target):
        trial = {"definition": (definition := read_locked(Path(target)))}
    else:
        definition = (
            api().get("drafts", target) if draft else api().get("tools", target, revision=revision)
        )["definition"]
    schemas = input_schema(parse_definition(definition, max_timeout=sys.maxsize)).get("properties", {})
    trial |= {"device": device, "arguments": typed_arguments(argument_pairs(arg, secret), schemas)}
    send, question = partial(api().post, "tests", **trial), "This tool may change the test device. Run it?"
    result = confirmed(send, question, yes=yes, hint="Add --yes.")
    while (result := follow(result, through_approval=False))["status"] == "awaiting_approval":
        if not _answer_step(result["approval_url"].rpartition("/")[2], yes=yes):
            break
        result = api().get("runs", result["run_id"])
    show_result(result)
    if result["status"] not in ("succeeded", "awaiting_approval"):
        raise typer.Exit(1)


def _answer_step(run_id: str, *, yes: bool) -> bool:
    """False where nobody is at the terminal to ask. The flow then stays paused."""
    if not yes and not sys.stdin.isatty():
        return False
    say(fields(api().get("approvals", run_id), ("tool", "risk", "devices", "arguments")), err=True)
    agreed = yes or typer.confirm("The flow has stopped before this change. Make it?", err=True)
    api().post("approvals", run_id, "approve" if agreed else "reject")
    return True


@command(commands)
def publish(
    target: IdOrFolder,
    key: Annotated[Path | None, typer.Option(help="Sign here, with this publisher key.")] = None,
    notes: Notes = None,
    revision: Reviewed = None,
    risk_reason: Annotated[str | None, typer.Option(help="As `tool justify` would record it.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --key and an id: sign without asking.")] = False,
) -> None:
    """Publish and enable the latest revision; a folder is saved first. A change turns its AI access off."""
    from sealrun_server.doors.cli.catalog.publishing import publish_target

    ready = publish_target(target, key, notes, risk_reason, revision, asks=not yes)
    show(
        ready,
        f"Published revision {ready['revision']} of {ready['id']}.",
        "It is the same as what was published, so always-allow rules and waiting runs stay."
        if ready["unchanged"]
        else None,
        *_readiness_lines(ready),
        "AI access stays on."
        if ready["keeps_ai_access"]
        else f"AI access is off. To open it, run `sealrun tool ai-access {ready['id']} on`.",
    )


@command(commands)
def history(tool_id: ToolId) -> None:
    """List a tool's revisions and publications, newest first."""
    entries = api().get("tools", tool_id, "history")
    rows = [
        entry
        | {"state": [word.capitalize() for word in ("latest", "published", "tested") if entry[word]]}
        | {
            "publications": [
                ": ".join(filter(None, (p["publisher"], p["notes"]))) for p in entry["publications"]
            ]
        }
        for entry in entries
    ]
    show(entries, table(rows, ("revision", "state", "author", "created_at", "notes", "publications")))


@command(commands)
def diff(
    tool_id: ToolId,
    old: Annotated[
        int | None, typer.Argument(help="By default, the published or the previous revision. 0 shows it all.")
    ] = None,
    new: Annotated[int | None, typer.Argument(help="By default, the latest.")] = None,
) -> None:
    """Show what differs between two revisions."""
    found = api().get("tools", tool_id, "diff", old=old, new=new)
    show(
        found,
        f"{found['id']}: revision {found['old'] or 'none'} to {found['new']}",
        found["diff"] or "No difference.",
    )


@command(commands)
def clone(
    tool_id: ToolId,
    suffix: Annotated[str, typer.Argument(help="The end of the copy's id.")],
    platform: Annotated[str | None, typer.Option(help="By default, the same.")] = None,
    revision: RevisionOption = None,
) -> None:
    """Copy a tool as a new, unpublished one."""
    platform = platform and platform.lower()
    _show_saved(api().post("tools", tool_id, "clone", suffix=suffix, platform=platform, revision=revision))


@command(commands)
def restore(tool_id: ToolId, revision: int, notes: Notes = None) -> None:
    """Save an earlier revision's content as a new revision."""
    _show_saved(api().post("tools", tool_id, "restore", revision=revision, notes=notes))


@command(drafts, "list")
def list_drafts() -> None:
    """List your drafts."""
    show_table(api().get("drafts"), ("id", "base", "latest", "updated_at"), empty="You have no drafts.")


@command(drafts, "show")
def show_draft(tool_id: ToolId) -> None:
    """Show your draft of a tool."""
    draft = api().get("drafts", tool_id)
    show(
        draft,
        f"Edited from revision {draft['base']}; the latest is {draft['latest']}.",
        definition_text(draft["definition"]),
    )


@command(drafts, "save")
def save_draft(
    tool_id: ToolId,
    notes: Notes = None,
    base: Annotated[
        int | None, typer.Option(help="After a conflict: the revision that it is to follow.")
    ] = None,
) -> None:
    """Save your draft as a new revision."""
    draft = api().get("drafts", tool_id)
    base = draft["base"] if base is None else base
    _show_saved(api().post("tools", tool=tool_id, definition=draft["definition"], base=base, notes=notes))


@command(drafts)
def discard(tool_id: ToolId) -> None:
    """Throw your draft away."""
    show(api().request("DELETE", "drafts", tool_id), "Discarded.")


def _show_saved(saved: dict[str, Any]) -> None:
    did = "Saved" if saved["changed"] else "Nothing changed since"
    show(saved, f"{did} revision {saved['revision']} of {saved['id']}.", *blocker_lines(saved))


def _readiness_lines(ready: dict[str, Any]) -> list[str]:
    tested = (
        "This exact revision has passed a test."
        if ready["tested"]
        else "This exact revision has passed no test."
    )
    reason = [f"An admin accepts its risk: {ready['risk_reason']}"] if ready["risk_reason"] else []
    return [*blocker_lines(ready), *ready["unchecked"], *reason, tested, *ready["dependents"]]
