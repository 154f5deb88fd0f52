"""`sealrun keys`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.confirming import confirmed
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import show, show_table
from sealrun_shared.errors import Invalid

commands = group("Rotate and revoke the keys that devices trust.")

RootKey = Annotated[Path | None, typer.Option(metavar="FILE", help="The root key, if it is kept offline.")]
Out = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="Write the new key to this new file, and keep it off the server."),
]


@command(commands, "list")
def list_keys() -> None:
    """List current and former keys."""
    columns = ("id", "role", "status", "on_server", "added_in", "removed_in")
    show_table(api().get("keys"), columns, empty="No keys.")


@command(commands)
def add(out: Out = None, root_key: RootKey = None) -> None:
    """Add another publisher key, such as one for CI."""
    if out or root_key:
        # Imported here, so that `sealrun --help` does not pay for it.
        from sealrun_server.doors.cli.catalog.key_signing import Signer

        _report(Signer(root_key).add(out), out)
    else:
        _report(api().post("keys"))


@command(commands)
def rotate(
    role: Annotated[Literal["publisher", "dispatch", "root"], typer.Argument()],
    key_id: Annotated[str | None, typer.Option(help="Which key, where the role has several.")] = None,
    out: Out = None,
    root_key: RootKey = None,
) -> None:
    """Replace a key. Published tools keep running, so revoke a stolen publisher key instead."""
    if out or root_key:
        from sealrun_server.doors.cli.catalog.key_signing import Signer

        _report(Signer(root_key).rotate(role, key_id, out), out)
    else:
        _report(api().post("keys", "rotate", role=role, key_id=key_id))


@command(commands)
def revoke(key_id: Annotated[str, typer.Argument(metavar="KEY_ID")], root_key: RootKey = None) -> None:
    """Withdraw a compromised publisher key. Its tools stop until they are published again."""
    if root_key:
        from sealrun_server.doors.cli.catalog.key_signing import Signer

        _report(Signer(root_key).revoke(key_id))
    else:
        _report(api().post("keys", key_id, "revoke"))


@command(commands)
def recover(
    root_key: RootKey = None,
    new_root: Annotated[
        bool, typer.Option("--new-root", help="Replace the root key, if its successor was lost too.")
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", help="With --new-root: strand devices without asking.")
    ] = False,
) -> None:
    """Bring devices back after a restore to before a change of keys."""
    if root_key and new_root:
        raise Invalid("--new-root is for a server that holds its root key. Leave out one of the two options.")
    if root_key:
        from sealrun_server.doors.cli.catalog import key_signing

        done = key_signing.recover(root_key)
    else:
        send = partial(api().post, "keys", "recover", new_root=new_root)
        done = confirmed(send, "Replace the root key?", yes=yes, hint="To go ahead, add --yes.", explain=True)
    show(
        done,
        f"The trust document is now at version {done['version']}.",
        *(f"Added the {role} key {key}." for key, role in done["added"].items()),
        *(f"The {role} key {key} is no longer trusted." for key, role in done["removed"].items()),
        None if done["has_publisher"] else "No publisher key is left. Add one with `sealrun keys add`.",
        "Devices take it as they connect; `sealrun device list --attention` shows any that do not.",
        "If `sealrun keys list` still shows a key that you revoked after the backup, revoke it again.",
        _disabled(done),
    )


def _disabled(change: dict[str, Any]) -> str | None:
    if not change["publish_again"]:
        return None
    listed = "\n  ".join(
        [
            "\nNo trusted key has signed these tools, which are disabled until you review and publish them again:",
            *change["publish_again"],
        ]
    )
    return (
        f"{listed}\n\nThe console's Review and publish page takes them all. Here, use "
        "`sealrun library install --again`, `sealrun connector publish NAME --again` and `sealrun tool publish ID`."
    )


def _report(change: dict[str, Any], out: Path | None = None) -> None:
    role, added, removed = change["role"], change["added"], change["removed"]
    signed = len(change["signed_again"])
    show(
        change,
        f"The trust document is now at version {change['version']}.",
        added and f"Added the {role} key {added}, which is {f'in {out}' if out else 'on the server'}.",
        removed and f"The {role} key {removed} is no longer trusted.",
        f"Tools signed again with the new key: {signed}." if signed else None,
        _disabled(change),
    )
