"""`sealrun person`, `group` and `token`."""

from typing import Annotated, Any

import typer

from sealrun_server.doors.cli.access.endings import Ending, takes_ending
from sealrun_server.doors.cli.access.scopes import Scope, takes_scope, unmatched, with_summary
from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, show, show_table, table
from sealrun_server.doors.cli.paging import Limit, Offset, listed
from sealrun_server.doors.cli.values import seconds

people = group("Add people, and say what they may do.")
groups = group("Groups of people: operators' scopes, and tools' approvers.")
tokens = group("Personal API tokens.")

Name = Annotated[str, typer.Argument(metavar="NAME")]
_ROLES = "admin, builder, approver, operator or member"
Roles = Annotated[list[str] | None, typer.Option(help=f"{_ROLES}.")]
_PERSON = ("name", "roles", "groups", "disabled")
_GROUP = ("name", "members", "scope")


@command(people, "add")
def add_person(name: Name, role: Roles = None) -> None:
    """Add a person, by default as a member."""
    person = api().post("people", name=name, roles=role_names(role))
    show(
        person,
        fields(person, _PERSON),
        f'Send them a sign-in link: sealrun console --person "{person["name"]}"',
    )


@command(people, "list")
def list_people(offset: Offset = 0, limit: Limit = None) -> None:
    """List people."""
    show_table(listed("people", offset, limit), _PERSON, empty="Nobody further." if offset else "Nobody.")


@command(people)
def me() -> None:
    """Show who you are signed in as."""
    _show_person(api().get("me"))


@command(people)
@takes_ending
def roles(
    name: Name,
    held: Annotated[list[str], typer.Argument(metavar="ROLE...", help=f"{_ROLES}.")],
    ending: Ending,
) -> None:
    """Replace a person's roles. If they stop being an admin, what they made for other people ends."""
    person = ending.send("PATCH", "people", name, body={"roles": role_names(held)})
    ending.show(person, fields(person, _PERSON))


@command(people)
@takes_ending
def disable(name: Name, ending: Ending) -> None:
    """Shut a person and their AI clients out, and end what they made for other people."""
    person = ending.send("PATCH", "people", name, body={"disabled": True})
    ending.show(person, fields(person, _PERSON))


@command(people)
def enable(name: Name) -> None:
    """Let a disabled person back in, with the tokens and clients that they had."""
    _show_person(api().patch("people", name, disabled=False))


@command(people, "reset-sign-in")
@takes_ending
def reset_sign_in(name: Name, ending: Ending) -> None:
    """End a person's password, passkeys, sessions, tokens and AI clients, and all that was made with them."""
    reset = ending.send("POST", "people", name, "reset-sign-in")
    ending.show(
        reset,
        f"{reset['person']} now has no password or passkey. Make a link with `sealrun console --person`.\n"
        "If an enrolled computer was stolen, also run `sealrun device revoke`.",
    )


@command(groups, "add")
@takes_scope
def add_group(
    name: Name, member: Annotated[list[str] | None, typer.Option(help="A person.")] = None, *, scope: Scope
) -> None:
    """Add a group. Its scope says where its members may run tools, if they are operators."""
    _show_group(api().post("groups", name=name, members=member or [], scope=scope or {}), scope)


@command(groups, "set")
@takes_scope
def change_group(
    name: Name,
    add: Annotated[list[str] | None, typer.Option(help="A person to add.")] = None,
    remove: Annotated[list[str] | None, typer.Option(help="A person to remove.")] = None,
    *,
    scope: Scope,
) -> None:
    """Change a group. Scope options replace only their own part: tools, devices, connectors or risk."""
    _show_group(api().patch("groups", name, add=add or [], remove=remove or [], scope=scope), scope)


@command(groups, "list")
def list_groups() -> None:
    """List groups."""
    found = api().get("groups")
    show(
        found,
        table(map(with_summary, found), _GROUP) if found else "No groups. Try `sealrun group add NAME`.",
    )


@command(groups, "delete")
def delete_group(name: Name) -> None:
    """Delete a group."""
    show(api().request("DELETE", "groups", name), f"Deleted {name}.")


@command(tokens, "create")
def create_token(
    name: Annotated[str, typer.Argument(help="What it is for.")],
    person: Annotated[str | None, typer.Option(help="For someone else; admins only.")] = None,
    expires: Annotated[str, typer.Option(help="How long it lasts.")] = "90d",
) -> None:
    """Make an API token, for SEALRUN_TOKEN."""
    token = api().post("tokens", name=name, person=person, expires_seconds=seconds(expires, "--expires"))
    show(
        token,
        f"A token for {token['person']}, until {token['expires_at']}. It is shown only now:\n\n  {token['token']}",
        "\nThat is sooner than asked: it ends with the token that made it, also at a `logout`. For a longer life, "
        "sign in to the console with a password, a passkey or single sign-on, and make it there."
        if token["shortened"]
        else None,
    )


@command(tokens, "list")
def list_tokens(offset: Offset = 0, limit: Limit = None) -> None:
    """List your tokens, or as an admin everyone's."""
    columns = ("id", "person", "name", "made_by", "state", "expires_at")
    show_table(
        listed("tokens", offset, limit), columns, empty="No further tokens." if offset else "No tokens."
    )


@command(tokens, "revoke")
@takes_ending
def revoke_token(token_id: Annotated[str, typer.Argument(metavar="ID")], ending: Ending) -> None:
    """Revoke a token, and all that was made with it."""
    token = ending.send("DELETE", "tokens", token_id)
    ending.show(
        token,
        "Revoked. What was done with it is not undone. If it was stolen, look for people, roles, devices and apps "
        f'that it added: sealrun audit list --person "{token["person"]}"',
    )


def role_names(words: list[str] | None) -> list[str]:
    return [part.strip().lower() for word in words or [] for part in word.split(",") if part.strip()]


def _show_person(person: dict[str, Any]) -> None:
    show(person, fields(person, _PERSON))


def _show_group(found: dict[str, Any], scope: Scope) -> None:
    show(found, fields(with_summary(found), _GROUP), found["note"], unmatched(scope))
