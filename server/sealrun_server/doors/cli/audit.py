"""`sealrun audit`."""

import contextlib
import json
import sys
import time
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group, takes
from sealrun_server.doors.cli.output import as_json, save_pieces, say, show, show_table
from sealrun_server.doors.cli.values import seconds
from sealrun_shared.errors import Invalid, SealrunError
from sealrun_shared.text import quoted

commands = group("Read, follow, export and verify the audit log.")

_POLL_SECONDS = 30
_PASSING_FAILURES = ("unreachable", "unavailable", "rate_limited")

After = Annotated[int | None, typer.Option(help="Start after the entry with this number.")]
Filters = dict[str, str | None]


def _about(
    action: Annotated[
        str | None, typer.Option(help="An action, or how it begins: run, tool.published.")
    ] = None,
    person: str | None = None,
    client: str | None = None,
    tool: str | None = None,
    device: str | None = None,
    run: Annotated[str | None, typer.Option(help="A run's id.")] = None,
) -> Filters:
    return {
        "action": action,
        "person": person,
        "client": client,
        "tool": tool,
        "device": device,
        "run_id": run,
    }


def _period(
    since: Annotated[
        str | None, typer.Option(help="From 24h ago, 2027-01-02 or 2027-01-02T09:30 (UTC).")
    ] = None,
    until: Annotated[
        str | None, typer.Option(help="Up to a time, written like --since. A date counts in full.")
    ] = None,
) -> Filters:
    return {
        "since": None if since is None else _moment(since, "--since").isoformat(),
        "until": None if until is None else _moment(until, "--until", end_of_day=True).isoformat(),
    }


@command(commands, "list")
@takes("about", _about)
@takes("period", _period)
def list_entries(
    about: Filters,
    period: Filters,
    after: After = None,
    before: Annotated[int | None, typer.Option(help="End before the entry with this number.")] = None,
    limit: int = 200,
) -> None:
    """List the newest entries that match, oldest first."""
    entries = api().get("audit", **about, **period, after=after, before=before, limit=limit)
    show_table(entries, ("number", "at", "action", "person", "client", "tool", "device"), empty="No entries.")
    if len(entries) == limit:
        onward = f"--before {entries[0]['number']}" if after is None else f"--after {entries[-1]['number']}"
        say(f"There may be more: use {onward}.", err=True)


@command(commands)
@takes("about", _about)
def follow(about: Filters, after: After = None) -> None:
    """Print each new entry as a line of JSON, until stopped."""
    # Only the first call may fail for good: it shows a wrong address.
    news = api().get("audit", "follow", **about, after=after)
    while True:
        for entry in news["entries"]:
            typer.echo(json.dumps(entry))
        news = _next_news(about, news["after"])


@command(commands)
@takes("about", _about)
@takes("period", _period)
def export(
    *,
    file_format: Annotated[
        Literal["jsonl", "csv"] | None,
        typer.Option("--format", help="By default csv for a .csv file, else jsonl."),
    ] = None,
    output: Annotated[
        Path | None, typer.Option(dir_okay=False, help="Write here, not to standard output.")
    ] = None,
    about: Filters,
    period: Filters,
    after: After = None,
) -> None:
    """Write all the entries that match, oldest first."""
    if as_json.get() and not output:
        raise Invalid("An export is not one JSON value. Add --output FILE, or leave out --json.")
    file_format = file_format or ("csv" if output and output.suffix.lower() == ".csv" else "jsonl")
    pieces = api().stream("audit", "export", **about, **period, after=after, format=file_format)
    if output is None:
        sys.stdout.buffer.writelines(pieces)
        return
    entries = save_pieces(pieces, output) - (file_format == "csv")
    show({"output": str(output), "entries": entries}, f"Wrote {entries} entries to {output}.")


@command(commands)
def verify() -> None:
    """Fail if an entry was changed or removed."""
    found = api().get("audit", "verify")
    show(
        found,
        f"All {found['entries']} entries hold. Not yet covered by a checkpoint: {found['not_yet_checkpointed']}.",
    )


def _moment(text: str, option: str, *, end_of_day: bool = False) -> datetime:
    with contextlib.suppress(Invalid, OverflowError):
        return datetime.now(UTC) - timedelta(seconds=seconds(text, option))
    with contextlib.suppress(ValueError, OverflowError):
        day = date.fromisoformat(text.strip()) + timedelta(days=end_of_day)
        return datetime(day.year, day.month, day.day, tzinfo=UTC)
    with contextlib.suppress(ValueError):
        exact = datetime.fromisoformat(text.strip().upper())
        return exact.replace(tzinfo=exact.tzinfo or UTC)
    raise Invalid(
        f"{option} cannot be {quoted(text)}. Give an age like 30m, 24h or 7d, a date like 2027-01-02, "
        "or a time like 2027-01-02T09:30, which is UTC unless it ends in an offset like +01:00."
    )


def _next_news(about: Filters, after: int) -> Any:
    warned = False
    while True:
        try:
            return api().get("audit", "follow", **about, after=after, wait_seconds=_POLL_SECONDS)
        except SealrunError as error:
            if error.code not in _PASSING_FAILURES:
                raise
            if not warned:
                say(f"Waiting to go on after entry {after}. {error.message}", err=True)
            warned = True
            time.sleep(1)
