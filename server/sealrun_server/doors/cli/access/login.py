"""Reaching a server from another machine: `login`, `logout`, and `mcp` for AI clients that speak stdio."""

import getpass
import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from sealrun_server.doors.cli.access import logins
from sealrun_server.doors.cli.access.endings import listing
from sealrun_server.doors.cli.access.logins import Kind, Login
from sealrun_server.doors.cli.api import Api
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import say, show
from sealrun_server.doors.cli.values import seconds
from sealrun_shared.errors import Invalid, NotFound, SealrunError, Unauthenticated
from sealrun_shared.invite import check_server_url

commands = group()

_LONGEST_TOKEN = 1000
_WANTED = {
    "person": ("sr_api_", "a person's API token, from `sealrun token create`"),
    "client": ("sr_mcp_", "an AI client's token, from `sealrun client add`"),
}


@command(commands)
def login(
    url: Annotated[str, typer.Argument(help="The server's address.")],
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Read an API token from standard input instead.")
    ] = False,
    client: Annotated[
        bool, typer.Option("--client", help="Read an AI client's token, and keep it for `sealrun mcp`.")
    ] = False,
    expires: Annotated[str | None, typer.Option(help="How long the login lasts; 7d by default.")] = None,
    ca_file: Annotated[Path | None, typer.Option(help="A private certificate authority.")] = None,
    browser: Annotated[bool, typer.Option(help="Open the browser, as well as printing the address.")] = True,
    keyring: Annotated[bool, typer.Option(help="Keep the token in the keyring, if there is one.")] = True,
) -> None:
    """Log in to a server by confirming in its console. Later commands use that login."""
    url = _server_url(url)
    kind: Kind = "client" if client else "person"
    earlier = logins.find(kind, url)
    authority = ca_file or (earlier.authority if earlier else logins.named_authority())
    token_id = expires_at = None
    if client or with_token:
        if expires:
            raise Invalid("A token that you give has its own life. Leave out --expires.")
        token = _read_token(kind)
    else:
        from sealrun_server.doors.cli.access.browser_login import obtain_token

        issued = obtain_token(url, authority, seconds(expires or "7d", "--expires"), open_browser=browser)
        token, token_id, expires_at = issued["token"], issued["id"], issued["expires_at"]
    person = None
    if client:
        from sealrun_server.doors.cli.stdio_upstream import check_token

        check_token(url, token, authority)
    else:
        person = Api(url, token, authority).get("me")["name"]

    new = Login(kind, url, str(authority.absolute()) if authority else None, token_id)
    try:
        kept = logins.keep(new, token, use_keyring=keyring)
    except (SealrunError, OSError):
        with suppress(SealrunError):
            _end(new, token)
        raise
    also_ended = ""
    if earlier:
        # The new login stands, whatever becomes of the old one.
        with suppress(SealrunError):
            also_ended = _end(earlier, token)
        if kept.plain_token:
            with suppress(SealrunError):
                logins.remove_from_keyring(earlier)

    file = str(kept.path) if kept.plain_token else None
    until = f", until {expires_at}" if expires_at else ""
    show(
        {"url": url, "person": person, "expires_at": expires_at, "file": file},
        f"Logged in to {url} as {person}{until}." if person else f"`sealrun mcp` can now reach {url}.",
        f"No keyring is in use, so the token is in {file}, which only you can read."
        if file
        else "The token is in your keyring.",
        f"\nThe earlier login has ended. {also_ended}" if also_ended else None,
    )
    for name in ("SEALRUN_TOKEN",) if client else ("SEALRUN_TOKEN", "SEALRUN_HOME"):
        if os.environ.get(name):
            say(f"{name} is set, and comes before a login. Unset it to use this one.", err=True)


@command(commands)
def logout(
    url: Annotated[str | None, typer.Argument(help="Needed if you are logged in to several servers.")] = None,
    client: Annotated[bool, typer.Option("--client", help="Forget the token of `sealrun mcp`.")] = False,
) -> None:
    """End a login, and forget its token."""
    found = _chosen("client" if client else "person", url and _server_url(url), "Name one.")
    if found is None:
        raise NotFound(f"There is no such login{f' to {url}' if url else ''}. Nothing was changed.")
    ended, note = False, "The token that you gave works until it expires or is revoked."
    if found.token_id:
        try:
            ended, note = True, f"Its token has ended. {_end(found, found.token())}".strip()
        except SealrunError as error:
            note = (
                f"Its token was not ended: {error.message}\nTo end it: sealrun token revoke {found.token_id}"
            )
    logins.remove_from_keyring(found)
    found.path.unlink()
    show({"url": found.url, "token_ended": ended}, f"Logged out of {found.url}. {note}")


@commands.command()
def mcp(
    url: Annotated[str | None, typer.Option(help="The server's address; by default SEALRUN_URL.")] = None,
) -> None:
    """Serve MCP on standard input and output, for AI clients that only start programs.

    Takes an AI client's token from SEALRUN_TOKEN, or the one kept by `sealrun login URL --client`.
    """
    from sealrun_server.doors.cli.stdio_bridge import serve

    named, token = os.environ.get("SEALRUN_URL"), os.environ.get("SEALRUN_TOKEN")
    addresses = [_server_url(each) for each in (url, named) if each]
    if token:
        if len(set(addresses)) != 1:
            raise Invalid("SEALRUN_TOKEN needs one server. Name it in SEALRUN_URL or with --url.")
        serve(addresses[0], token, logins.named_authority())
    elif found := _chosen("client", addresses[0] if addresses else None, "Choose one with --url."):
        serve(found.url, found.token(), found.authority)
    else:
        raise Unauthenticated(
            "`sealrun mcp` needs an AI client's token, from `sealrun client add`. Set SEALRUN_URL and "
            "SEALRUN_TOKEN, or keep the token with `sealrun login URL --client`."
        )


def _server_url(url: str) -> str:
    """People also paste the address of the MCP endpoint."""
    return check_server_url(re.sub(r"(?<!/)/mcp/?$", "", url.strip()))


def _chosen(kind: Kind, url: str | None, remedy: str) -> Login | None:
    if url:
        return logins.find(kind, url)
    saved = logins.saved(kind)
    if len(saved) > 1:
        raise Invalid(f"There are logins to {' and '.join(sorted(each.url for each in saved))}. {remedy}")
    return saved[0] if saved else None


def _read_token(kind: Kind) -> str:
    if sys.stdin.isatty():
        token = getpass.getpass("Token: ").strip()
    else:
        token = sys.stdin.buffer.read(_LONGEST_TOKEN).decode("utf-8-sig", "replace").strip()
    prefix, wanted = _WANTED[kind]
    if not re.fullmatch(rf"{prefix}[\w-]+", token, re.ASCII):
        raise Invalid(f"Standard input must hold only {wanted}, in UTF-8. It starts with {prefix}.")
    return token


def _end(login: Login, token: str) -> str:
    """Lists what ended with it. Expired, not revoked, which would also take clients, passwords and passkeys."""
    if not login.token_id:
        return ""
    answer = Api(login.url, token, login.authority).post("tokens", login.token_id, "expire")
    return listing(answer, "were made with it, and ended too")
