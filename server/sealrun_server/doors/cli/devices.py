"""`sealrun device`."""

import base64
import gzip
from pathlib import Path
from typing import Annotated

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, show, show_table, table
from sealrun_server.doors.cli.values import seconds
from sealrun_shared import limits
from sealrun_shared.errors import Invalid

commands = group("Invite and manage devices.")

DeviceName = Annotated[str, typer.Argument(metavar="NAME")]
_SYSTEMS = {"windows": "Windows, as an administrator", "macos": "a Mac", "linux": "Linux"}
_COLUMNS = ("name", "platform", "online", "owner", "tags", "warnings")


@command(commands)
def invite(
    uses: Annotated[int, typer.Option(help="How many devices may enrol with it.")] = 1,
    expires: Annotated[str, typer.Option(help="How long it lasts, like 30m, 12h or 7d.")] = "24h",
    tag: Annotated[list[str] | None, typer.Option(help="A tag for each device that enrols.")] = None,
    owner: Annotated[str | None, typer.Option(help="The person whose device it is.")] = None,
    any_owner: Annotated[
        bool, typer.Option("--any-owner", help="Let each device name its owner as it enrols.")
    ] = False,
    replaces: Annotated[str | None, typer.Option(help="Take over this device's name, and revoke it.")] = None,
) -> None:
    """Make an invite for `sealrun-agent enroll`."""
    lasts = seconds(expires, "--expires")
    issued = api().post(
        "invites",
        uses=uses,
        expires_seconds=lasts,
        tags=tag or [],
        owner=owner,
        any_owner=any_owner,
        replaces=replaces,
    )
    show(
        issued,
        *(f"On {_SYSTEMS[platform]}:\n\n  {line}\n" for platform, line in issued["install"].items()),
        "`make packages`, in Sealrun's source folder, builds those installers.\n",
        f"Where the device agent is already installed:\n\n  sealrun-agent enroll {issued['invite']}\n",
        f"It enrols {uses} device{'s' if uses > 1 else ''} until {issued['expires_at']}. Treat it as a password.",
        f"To withdraw it: sealrun device withdraw-invite {issued['id']}",
    )


@command(commands)
def invites() -> None:
    """List the invites that can still enrol a device."""
    columns = (
        "id",
        "uses_left",
        "expires_at",
        "made_by",
        "tags",
        "owner",
        "any_owner",
        "replaces",
        "suspended",
    )
    show_table(api().get("invites"), columns, empty="No open invites.")


@command(commands, "withdraw-invite")
def withdraw_invite(
    invite: Annotated[str, typer.Argument(metavar="ID", help="Its id, or the invite itself.")],
) -> None:
    """Stop an invite from enrolling any more devices. Those that it enrolled stay."""
    is_id = invite.strip().lower().startswith("inv_")
    # The invite itself is a secret, and must stay out of addresses.
    invite_id = invite if is_id else api().post("invites", "identify", invite=invite)["id"]
    gone = api().request("DELETE", "invites", invite_id)
    names = ", ".join(gone["enrolled"])
    show(
        gone,
        f"Withdrawn. The devices that it enrolled stay: {names}."
        if names
        else "Withdrawn. It enrolled no device.",
    )


@command(commands, "list")
def list_devices(
    query: Annotated[str | None, typer.Argument(help="Part of a name, owner, user, serial or tag.")] = None,
    revoked: Annotated[bool, typer.Option("--revoked", help="Include revoked devices.")] = False,
    outdated: Annotated[
        bool, typer.Option("--outdated", help="Only those with an older device agent.")
    ] = False,
    silent: Annotated[str | None, typer.Option(help="Only those offline this long, like 14d.")] = None,
    attention: Annotated[bool, typer.Option("--attention", help="Only those with a warning.")] = False,
) -> None:
    """List devices."""
    only = {
        "outdated": outdated,
        "attention": attention,
        "silent_seconds": silent and seconds(silent, "--silent"),
    }
    found = api().get("devices", query=query, revoked=revoked, **only)
    columns = (*_COLUMNS, "revoked") if revoked else _COLUMNS
    problems = {each["trust"]["problem"]: each["trust"]["state"] for each in found if not each["revoked"]}
    is_filtered = query or any(only.values())
    empty = "No device matches." if is_filtered else "No devices. To add one, run `sealrun device invite`."
    show(
        found,
        table(found, columns) if found else empty,
        *(f"\ntrust_{state}: {problem}" for problem, state in problems.items() if problem),
    )


@command(commands, "show")
def show_device(name: DeviceName) -> None:
    """Show a device, and what it reports about itself."""
    device = api().get("devices", name)
    show(
        device,
        fields(device, ["id", *_COLUMNS, "resembles", "last_seen", "revoked"]),
        "",
        fields({f"trust_{name}": value for name, value in device["trust"].items()}),
        "",
        fields(device["facts"]),
    )


@command(commands)
def tag(
    name: DeviceName,
    tags: Annotated[list[str] | None, typer.Argument(help="Tags to add.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A tag to take away.")] = None,
) -> None:
    """Add or remove a device's tags."""
    device = api().post("devices", name, "tags", add=tags or [], remove=remove or [])
    show(device, fields(device, ["name", "tags"]))


@command(commands)
def revoke(name: DeviceName) -> None:
    """Disconnect a device for good, and cancel what waits for it."""
    device = api().post("devices", name, "revoke")
    show(device, f"Revoked {device['name']}.")


@command(commands)
def owner(
    name: DeviceName, person: Annotated[str | None, typer.Argument(help="Left out: nobody.")] = None
) -> None:
    """Say whose device it is."""
    device = api().put("devices", name, "owner", owner=person)
    show(device, fields(device, ["name", "owner"]))


@command(commands)
def assign(
    file: Annotated[Path, typer.Argument(help="A CSV file from Intune, Jamf or a spreadsheet.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would change.")] = False,
    name_column: Annotated[str | None, typer.Option(help="The heading above the devices' names.")] = None,
    serial_column: Annotated[str | None, typer.Option(help="The heading above their serials.")] = None,
    person_column: Annotated[str | None, typer.Option(help="The heading above their people.")] = None,
) -> None:
    """Give many devices their owners, by name or serial."""
    if not file.is_file():
        raise Invalid(f"There is no file at {file}. Check the path.")
    with file.open("rb") as stream:
        # One byte past the limit is enough for the server to refuse it.
        packed = gzip.compress(stream.read(limits.SHEET_BYTES + 1), compresslevel=6)
    columns = {"name_column": name_column, "serial_column": serial_column, "person_column": person_column}
    done = api().post("device-owners", file=base64.b64encode(packed).decode(), dry_run=dry_run, **columns)
    show(done, table(done["rows"], ("line", "device", "person", "outcome", "why")), "", done["summary"])


@command(commands)
def confirm(name: DeviceName) -> None:
    """Let a re-imaged machine take the name, tags and owner of the earlier device that it resembles."""
    device = api().post("devices", name, "confirm")
    show(
        device,
        f"It is now {device['name']}, and the earlier record is revoked. Scopes that named that need setting again.",
    )


@command(commands)
def dismiss(name: DeviceName) -> None:
    """Say that a device is no clone and replaces no other."""
    device = api().post("devices", name, "dismiss")
    show(device, fields(device, _COLUMNS))
