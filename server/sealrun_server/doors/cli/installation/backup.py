"""Backup, restore and the move to PostgreSQL. These work on the server's folder, not through the API."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sealrun_server.doors.cli.api import local_folder
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import as_json, say, show, table
from sealrun_server.doors.cli.values import secret_in_file
from sealrun_server.home.folder import Folder

if TYPE_CHECKING:
    from sealrun_server.operations.installation.resuming import Review

commands = group()

_LISTS = {
    "devices": "Devices",
    "tools": "Enabled tools",
    "connectors": "Connectors",
    "trusted_keys": "Keys",
    "people": "People",
    "groups": "Members of groups",
    "scopes": "What groups allow",
    "credentials": "Credentials",
    "clients": "AI clients",
    "invites": "Open invites",
    "carried_over": "Carried over from the newer data",
}

PassphraseFile = Annotated[
    Path | None, typer.Option(help="A file that holds the passphrase; or set SEALRUN_BACKUP_PASSPHRASE.")
]


@command(commands)
def backup(file: Path, passphrase_file: PassphraseFile = None) -> None:
    """Write a backup while the server runs. It holds the keys only under a passphrase."""
    from sealrun_server.operations.installation.backup import back_up

    passphrase = _given(passphrase_file)
    if passphrase is None:
        passphrase = _ask("Passphrase (empty to leave the keys out)", twice=True)
    folder = Folder.from_environment()
    has_keys = back_up(folder, file, passphrase).has_keys
    show(
        {"file": str(file.absolute()), "has_keys": has_keys},
        f"Wrote {file}.",
        "It holds the keys and settings. Keep the passphrase apart from it: nothing opens it without that."
        if has_keys
        else f"It holds no keys, and restores only beside {folder.keys} and settings.toml. "
        "Give a passphrase to include them.",
    )


@command(commands)
def restore(
    file: Path,
    replace: Annotated[bool, typer.Option("--replace", help="Set an existing installation aside.")] = False,
    passphrase_file: PassphraseFile = None,
) -> None:
    """Restore a backup into SEALRUN_HOME, and hold the server until `sealrun resume`."""
    from sealrun_server.home.archive import Archive
    from sealrun_server.operations.installation import restore as restoring

    with file.open("rb") as opened:
        archive = Archive(opened)
        passphrase = (_given(passphrase_file) or _ask("Passphrase")) if archive.header.has_keys else None
        done = restoring.restore(Folder.from_environment(), archive, passphrase, replace=replace)
    show(
        done.model_dump(mode="json"),
        f"Restored the backup of {done.backup_made_at:%Y-%m-%d %H:%M} UTC into {done.database}.",
        f"The earlier files are in {done.set_aside}." if done.set_aside else None,
        done.set_aside_schema and f"The earlier tables are in the schema {done.set_aside_schema}.",
        _describe(done),
        "\nThe server is held: nothing runs, and only the CLI on this machine works.",
        "Start it, revoke or disable what should not be back, then run `sealrun resume`.",
    )


def resume_after_restore(*, dry_run: bool, yes: bool) -> bool:
    """False where there is no hold to end from here."""
    if (folder := local_folder()) is None:
        return False
    from sealrun_server.operations.installation import resuming

    if (review := resuming.review_hold(folder)) is None:
        return False
    heading = (
        f"The server is held after a restore of the backup of {review.backup_made_at:%Y-%m-%d %H:%M} UTC."
    )
    say(f"{heading}\n{_describe(review)}\n", err=as_json.get())
    if dry_run:
        show(review.model_dump(mode="json") | {"held": True}, "`sealrun resume` lets all of this work again.")
        return True
    if not yes and sys.stdin.isatty():
        typer.confirm("Let all of this work again?", abort=True, err=True)
    resuming.end_hold(folder)
    show(
        review.model_dump(mode="json") | {"held": False},
        "The hold has ended.",
        "An admin had paused AI access, and it still is. Run `sealrun resume` again to end that."
        if review.ai_paused
        else None,
    )
    return True


def _describe(review: "Review") -> str:
    """Warnings come last, where they stay on the screen."""
    listed = review.model_dump()
    tables = [
        f"\n{title}:\n{table(rows, list(rows[0])) if (rows := listed[name]) else 'None.'}"
        for name, title in _LISTS.items()
    ]
    unknown = f"Unfinished executions marked unknown: {review.unknown_executions}."
    return "\n".join([unknown, *tables, *(f"\nWarning: {each}" for each in review.warnings)])


@command(commands)
def move_to_postgres(url: str) -> None:
    """Copy a stopped server's SQLite database into an empty PostgreSQL one, and switch to that."""
    from sealrun_server.operations.installation import moving

    folder = Folder.from_environment()
    rows = moving.move_to_postgres(folder, url)
    show(
        {"rows": rows, "kept": str(folder.database)},
        f"Copied and checked {rows:,} rows, and set database_url. Start the server.",
        f"{folder.database} is no longer used. It holds old output, so delete it once you have a new backup.",
    )


def _given(file: Path | None) -> str | None:
    """An empty one counts as given, so that a script with an unset variable fails rather than drop the keys."""
    if file is None:
        return os.environ.get("SEALRUN_BACKUP_PASSPHRASE")
    return secret_in_file(file)


def _ask(question: str, *, twice: bool = False) -> str | None:
    if not sys.stdin.isatty():
        return None
    answer = typer.prompt(
        question, "", hide_input=True, confirmation_prompt=twice, show_default=False, err=True
    )
    return str(answer) or None
