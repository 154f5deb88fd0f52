"""`sealrun connector sync` and `publish`: a connector's tools, all together."""

import base64
import gzip
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.connectors import Name
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import show, table
from sealrun_shared import limits
from sealrun_shared.errors import Conflict, Invalid, SealrunError, TooLarge
from sealrun_shared.tool import matches_tool

commands = group()

_STATUSES = ("new", "changed", "unchanged", "gone", "skipped")
# In base64, this fits the body of one request.
_MOST_PACKED = 3 * limits.MIB - limits.KIB


@command(commands)
def sync(
    name: Name,
    spec: Annotated[
        str | None,
        typer.Option(
            metavar="URL|FILE", help="An OpenAPI description. A URL is kept as the option spec_url."
        ),
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Save over edits made to its tools.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be saved.")] = False,
) -> None:
    """Save an OpenAPI or MCP connector's tools as unpublished revisions."""
    is_url = bool(spec and re.match(r"https?://", spec, re.IGNORECASE))
    if is_url and not dry_run:
        api().patch("connectors", name, options={"spec_url": spec})
    elif is_url:
        raise Invalid(
            f"--dry-run saves no URL. Run `sealrun connector set {name} --option spec_url=URL` first."
        )
    description = _packed(Path(spec)) if spec and not is_url else None
    report = api().post("connectors", name, "sync", description=description, replace=replace, dry_run=dry_run)
    rows = [row for row in report["tools"] if row["status"] != "unchanged"]
    counts = Counter(row["status"] for row in report["tools"])
    saved = [row for row in rows if not row["problem"]]
    show(
        report,
        table(saved, ("id", "status", "risk")) if saved else None,
        *(f"{row['id']}: {note}" for row in saved for note in row["attention"]),
        *(f"{row['status'].capitalize()} {row['name']}: {row['problem']}" for row in rows if row["problem"]),
        *report["attention"],
        f"{', '.join(f'{counts[status]} {status}' for status in _STATUSES)}.",
        f"{report['filtered']} more are left out by the connector's options." if report["filtered"] else None,
        "Nothing was saved." if dry_run else None,
        f"Review them, then run `sealrun connector publish {name}`." if saved and not dry_run else None,
    )


@command(commands)
def publish(
    name: Name,
    patterns: Annotated[
        list[str] | None, typer.Argument(metavar="[TOOL]...", help="Only these, such as 'list_*'.")
    ] = None,
    ai_access: Annotated[bool, typer.Option("--ai-access", help="Also open them to AI clients.")] = False,
    again: Annotated[bool, typer.Option("--again", help="Also those whose key was revoked.")] = False,
    notes: str | None = None,
    key: Annotated[Path | None, typer.Option(help="Sign here, with this publisher key.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="With --key: sign without asking.")] = False,
) -> None:
    """Publish the latest revision of each of a connector's tools, except those gone or skipped at the last sync."""
    every = api().get("connectors", name, "tools")
    chosen = {} if patterns else {tool["id"]: tool for tool in every}
    for pattern in map(str.lower, patterns or ()):
        matching = [
            tool for tool in every if any(matches_tool(p, tool["id"]) for p in (pattern, f"*.{pattern}"))
        ]
        if not matching:
            raise Invalid(f"No tool of {name} matches '{pattern}'. `sealrun tool list` shows the catalog.")
        chosen |= {tool["id"]: tool for tool in matching}
    outdated = [tool["id"] for tool in chosen.values() if tool["outdated"]]
    unsigned = {each["id"] for each in chosen.values() if each["unsigned"] and not each["waiting"]}
    # Publishing enables them, and an admin may have disabled one before its key was revoked.
    held_back = set() if again else unsigned - set(outdated)
    latest = [
        {"id": tool["id"], "revision": tool["latest"]}
        for tool in chosen.values()
        if not tool["outdated"] and tool["id"] not in held_back
    ]
    waiting = [row for row in latest if chosen[row["id"]]["waiting"] or row["id"] in unsigned]
    outcomes = (
        _signed_here(waiting, key, notes, asks=not yes)
        if key
        else api().in_bulk("publish", waiting, notes=notes)
    )
    failed = {row["id"] for row in outcomes if row["problem"]}
    opened = api().in_bulk(
        "ai-access", [row for row in latest if ai_access and row["id"] not in failed], on=True
    )
    problems = [row for row in (*outcomes, *opened) if row["problem"]]
    show(
        {"published": outcomes, "opened": opened, "left_out": [*outdated, *sorted(held_back)]},
        *(f"Left out {each}, which was gone or skipped at the last sync." for each in outdated),
        *(f"Left out {each}, whose key was revoked. Add --again to enable it." for each in sorted(held_back)),
        *(f"{row['id']}: {effect}" for row in outcomes for effect in row["dependents"]),
        *(f"{row['id']}: {row['problem']}" for row in problems),
        f"Published {len(outcomes) - len(failed)} of {len(waiting)} waiting.",
        f"Open to AI clients: {sum(not row['problem'] for row in opened)}." if ai_access else None,
    )
    if problems:
        raise typer.Exit(1)


def _signed_here(
    rows: list[dict[str, Any]], key_file: Path, notes: str | None, *, asks: bool
) -> list[dict[str, Any]]:
    from sealrun_server.doors.cli.catalog.publishing import publish_signed
    from sealrun_server.home.key_files import read_key

    # The server wrote this list, and must not get a device's script signed through it.
    if not all(row["id"].startswith(("http.", "mcp.")) for row in rows):
        raise Conflict("The server listed a tool that is not a connector's, so nothing was signed.")
    key = read_key(key_file)

    def outcome(row: dict[str, Any]) -> dict[str, Any]:
        try:
            ready = publish_signed(row["id"], key, notes, row["revision"], asks=asks, accept=False)
        except SealrunError as error:
            return row | {"revision": None, "problem": error.message, "dependents": []}
        return row | {"problem": None, "dependents": ready["dependents"]}

    return [outcome(row) for row in rows]


def _packed(file: Path) -> str:
    if not file.is_file():
        raise Invalid(f"There is no file {file}. Give --spec a file, or a URL that starts with https://.")
    packed = gzip.compress(file.read_bytes(), compresslevel=6)
    if len(packed) > _MOST_PACKED:
        raise TooLarge(f"{file} is over the limit of 3 MiB when compressed. Give its URL instead.")
    return base64.b64encode(packed).decode()
