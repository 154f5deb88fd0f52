"""Commands that set up and run a server. These work on its folder, not through the API."""

import gc
import getpass
import sys
from pathlib import Path
from typing import Annotated

import typer

from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.catalog.library import OPEN_TO_AI
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import as_json, show
from sealrun_server.home.folder import Folder

commands = group()


@command(commands)
def demo(once: Annotated[bool, typer.Option("--once", help="Stop after the first call.")] = False) -> None:
    """Try Sealrun on a scratch server, with this machine as its device."""
    from sealrun_server.doors.cli.installation.demo import run_demo

    run_demo(once=once)


@command(commands)
def init(
    url: Annotated[
        str, typer.Option(help="Where devices and clients reach the server.")
    ] = "http://127.0.0.1:8470",
    offline_keys: Annotated[
        Path | None,
        typer.Option(help="Write root.key and publisher.key here, and keep neither on the server."),
    ] = None,
    admin: Annotated[str | None, typer.Option(help="The first admin's name; by default, your login.")] = None,
    certificate: Annotated[Path | None, typer.Option(help="Your own TLS certificate chain (PEM).")] = None,
    key: Annotated[Path | None, typer.Option(help="That certificate's private key (PEM).")] = None,
    authority: Annotated[
        Path | None, typer.Option(help="A private authority for invites to pin (PEM).")
    ] = None,
    proxy: Annotated[
        list[str] | None, typer.Option(help="The address of a reverse proxy that ends TLS.")
    ] = None,
    library: Annotated[
        bool | None, typer.Option(help="Publish the built-in tools. At a terminal, the default is to ask.")
    ] = None,
) -> None:
    """Create a server in SEALRUN_HOME: keys, database and the first admin."""
    from sealrun_server.catalog.builtins import read_library
    from sealrun_server.operations.installation.setup import initialise

    folder = Folder.from_environment()
    if library is None and sys.stdin.isatty() and not as_json.get() and not folder.settings.exists():
        library = typer.confirm("Publish the built-in tools? AI access to them stays off.", default=True)
    files = {"tls_certificate": certificate, "tls_key": key, "tls_authority": authority}
    values = {name: path.absolute() for name, path in files.items() if path}
    settings = initialise(
        folder,
        {"url": url, **values, **({"trusted_proxies": proxy} if proxy else {})},
        admin or getpass.getuser(),
        offline_keys,
        read_library() if library else (),
    )
    own_authority = str(folder.authority) if settings.has_own_authority else None
    show(
        {"home": str(folder.path), "url": settings.url, "authority": own_authority},
        f"Created a server for {settings.url} in {folder.path}.",
        own_authority and f"Invites pin its certificate authority; AI clients must trust {own_authority}.",
        f"Move {offline_keys} off this machine, and keep a copy." if offline_keys else None,
        "Start it with `sealrun serve`.",
        OPEN_TO_AI if library else "Then `sealrun library install` adds the built-in tools.",
    )


@command(commands)
def serve() -> None:
    """Run the server in the foreground."""
    # Nothing that is imported becomes garbage. Collecting begins again once the server is up.
    gc.disable()
    from sealrun_server.doors import serve as server

    server.serve(Folder.from_environment())
    show({"stopped": True}, "Stopped.")


@command(commands, "recover-admin")
def recover_admin(
    name: Annotated[
        str | None, typer.Argument(help="Who is to be an admin; by default, the first one.")
    ] = None,
) -> None:
    """On the server's machine: put a new admin token in its folder."""
    from sealrun_server.operations.installation import recovery

    folder = Folder.from_environment()
    admin, reset = recovery.recover_admin(folder, name)
    show(
        {
            "admin": admin,
            "token_file": str(folder.admin_token),
            "reset": reset.model_dump() if reset else None,
        },
        f"The CLI on this machine now acts as {admin}. The folder's earlier token has ended.\n"
        "If it was stolen, end what was made with it too: `sealrun token revoke ID --dry-run` lists that.",
        f"passkey_approvals is now off. {admin} is signed out, and has no password or passkey any more.\n"
        "Sign in with `sealrun console`, add a passkey, and require passkeys again."
        if reset
        else None,
    )


@command(commands)
def console(
    person: Annotated[str | None, typer.Option(help="For someone else; admins only.")] = None,
) -> None:
    """Print a one-time link that signs in to the web console."""
    link = api().post("sign-in-links", person=person)
    show(link, f"This link works once, until {link['expires_at']}:\n\n  {link['url']}")
