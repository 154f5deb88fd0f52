"""`sealrun client`."""

import textwrap
from typing import Annotated, Any

import typer

from sealrun_server.access.client_setup import HOSTED, App
from sealrun_server.doors.cli.access.scopes import Scope, takes_scope, unmatched, with_summary
from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.catalog.tools import PolicyWord, ToolId
from sealrun_server.doors.cli.declaring import command, group
from sealrun_server.doors.cli.output import fields, show, table
from sealrun_server.doors.cli.values import or_default, seconds
from sealrun_shared.errors import Invalid

commands = group("Give AI clients access, and take it away.")

ClientName = Annotated[str, typer.Argument(metavar="NAME")]
AskAlways = Annotated[bool | None, typer.Option("--ask-always/--no-ask-always", help="Ask on every call.")]
MayPropose = Annotated[
    bool | None, typer.Option("--may-propose/--no-may-propose", help="Let it submit tools for review.")
]
_COLUMNS = (
    "name",
    "owner",
    "scope",
    "asks_always",
    "may_propose",
    "policies",
    "expires_at",
    "made_by",
    "suspended",
    "revoked",
)


@command(commands)
@takes_scope
def add(
    name: ClientName,
    owner: Annotated[
        str | None, typer.Option(help="It never exceeds what they may do; by default, you.")
    ] = None,
    expires: Annotated[str, typer.Option(help="How long it lasts.")] = "365d",
    ask_always: AskAlways = None,
    may_propose: MayPropose = None,
    app: Annotated[
        App, typer.Option("--for", case_sensitive=False, help="The app whose configuration to show.")
    ] = App.CLAUDE_CODE,
    *,
    scope: Scope,
) -> None:
    """Make a bearer token for one AI client. With no scope, it reaches all that its owner does, except connectors."""
    _check_takes_token(app)
    terms = {
        "scope": scope or {},
        "expires_seconds": seconds(expires, "--expires"),
        "asks_always": bool(ask_always),
        "may_propose": bool(may_propose),
    }
    client = api().post("clients", name=name, owner=owner, **terms)
    show(
        client,
        _text(client),
        unmatched(scope),
        f"\nIts token is shown only now:\n\n  {client['token']}\n",
        setup_text(client, app),
    )


@command(commands)
def setup(
    app: Annotated[App | None, typer.Argument(case_sensitive=False, help="Left out: all of them.")] = None,
    with_token: Annotated[
        bool, typer.Option("--with-token", help="Leave a place for a token from `client add`.")
    ] = False,
) -> None:
    """Show how to connect an AI app by signing in, with no token."""
    if app and with_token:
        _check_takes_token(app)
    found = api().get("clients", "setup", with_token=with_token)
    if app:
        found["apps"] = {app: found["apps"][app]}
    show(found, "\n\n".join(map(_app_text, found["apps"].values())))


@command(commands, "set")
@takes_scope
def change(
    name: ClientName,
    expires: Annotated[str | None, typer.Option(help="How long it lasts, from now.")] = None,
    ask_always: AskAlways = None,
    may_propose: MayPropose = None,
    *,
    scope: Scope,
) -> None:
    """Change a client. Scope options replace only their own part: tools, devices, connectors or risk."""
    lasts = expires and seconds(expires, "--expires")
    client = api().patch(
        "clients", name, scope=scope, expires_seconds=lasts, asks_always=ask_always, may_propose=may_propose
    )
    show(client, _text(client), unmatched(scope))


@command(commands)
def approval(name: ClientName, tool_id: ToolId, policy: PolicyWord) -> None:
    """Set a tool's approval policy for this client alone. A tool's own `deny` still wins."""
    client = api().put("clients", name, "policies", tool_id, policy=or_default(policy))
    show(client, _text(client))


@command(commands, "list")
def list_clients() -> None:
    """List AI clients."""
    clients = api().get("clients")
    empty = "No AI clients. Add one with `sealrun client add NAME`."
    show(clients, table(map(with_summary, clients), _COLUMNS) if clients else empty)


@command(commands)
def revoke(name: ClientName) -> None:
    """End a client's access, and cancel its runs that have not started."""
    client = api().post("clients", name, "revoke")
    show(client, f"Revoked {client['name']}.")


def setup_text(client: dict[str, Any], app: App = App.CLAUDE_CODE) -> str:
    others = ", ".join(name for name in client["apps"] if name != app)
    return f"{_app_text(client['apps'][app])}\n\nFor {others}: sealrun client setup APP --with-token"


def _app_text(setup: dict[str, str]) -> str:
    parts = (f"{setup['title']}: {setup['steps']}", textwrap.indent(setup["snippet"], "  "), setup["note"])
    return "\n\n".join(filter(None, parts))


def _check_takes_token(app: App) -> None:
    if app in HOSTED:
        raise Invalid(f"{app} connects by signing in, with no token. Run `sealrun client setup {app}`.")


def _text(client: dict[str, Any]) -> str:
    return fields(with_summary(client), _COLUMNS)
