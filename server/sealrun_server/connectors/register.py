"""The stored connectors and token providers."""

import re
from collections import defaultdict
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Table, delete, or_, select

from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.http_rules import check_header_name
from sealrun_server.catalog.tools import change_tool
from sealrun_server.connectors import wire
from sealrun_server.connectors.openapi.options import read_options
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import connectors, token_providers, tools
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Conflict, Invalid, NotFound, SealrunError, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import HttpRequest, McpCall, Revision

ConnectorKind = Literal["http", "openapi", "mcp"]
ProviderKind = Literal["static", "oauth"]
ClientAuthentication = Literal["basic", "body"]


class Connector(Struct, frozen=True):
    name: str
    base_url: str
    kind: ConnectorKind = "http"
    # Besides that of the base URL. They get neither headers nor credentials.
    allowed_hosts: tuple[str, ...] = ()
    internal_hosts: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    secret_headers: dict[str, str] = {}
    timeout: int = 30
    token_provider: str | None = None
    # The kind's own settings. Admins see them, so they hold no secret.
    options: dict[str, Any] = {}
    # The origins of its tools that were gone or skipped at the last sync.
    outdated: frozenset[str] = frozenset()
    # Tells it from an earlier one of the same name. Empty if release 0.1.0 added it.
    id: str = ""

    def __repr__(self) -> str:
        return f"Connector({self.name})"


class TokenProvider(Struct, frozen=True):
    name: str
    # Its token goes only to connectors whose base URL is at or under one of these.
    urls: tuple[str, ...]
    # The token itself, or the OAuth client's secret.
    secret: str
    kind: ProviderKind = "static"
    header: str = "Authorization"
    # What stands before the token. None is Bearer in Authorization, and nothing in any other header.
    scheme: str | None = None
    token_url: str = ""
    client_id: str = ""
    scope: str = ""
    audience: str = ""
    client_authentication: ClientAuthentication = "basic"
    internal_hosts: tuple[str, ...] = ()
    id: str = ""

    def __repr__(self) -> str:
        return f"TokenProvider({self.name})"

    def serves(self, url: str) -> bool:
        return any(wire.is_under(url, each) for each in self.urls)


T = TypeVar("T", Connector, TokenProvider)
_TABLES: dict[type, Table] = {Connector: connectors, TokenProvider: token_providers}
_WORDS: dict[type, tuple[str, str]] = {
    Connector: ("connector", "sealrun connector"),
    TokenProvider: ("token provider", "sealrun connector provider"),
}


def find_connector(tx: Transaction, name: str) -> Connector:
    return _open(tx, Connector, name)


def find_provider(tx: Transaction, name: str) -> TokenProvider:
    return _open(tx, TokenProvider, name)


def provider_of(tx: Transaction, connector: Connector) -> TokenProvider | None:
    """Checked at each use too, in case an older row was put back."""
    if connector.token_provider is None:
        return None
    provider = find_provider(tx, connector.token_provider)
    if not provider.serves(connector.base_url):
        raise Conflict(
            f"The token provider {provider.name} is not for {connector.base_url}. To send its token there, run "
            f"`sealrun connector provider set {provider.name} --for {connector.base_url} --new-secret`."
        )
    return provider


def connector_names(tx: Transaction) -> list[str]:
    return _names(tx, Connector)


def every(tx: Transaction, model: type[T]) -> list[T]:
    return [_open(tx, model, name) for name in _names(tx, model)]


def check_new_name(tx: Transaction, model: type[T], name: str) -> str:
    (what, command), name = _WORDS[model], name_key(name)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,39}", name):
        raise Invalid(f"{quoted(name)} cannot be a {what}'s name. Use up to 40 letters, digits, _ and -.")
    if name in _names(tx, model):
        raise Conflict(f"There is already a {what} {name}. Change it with `{command} set {name}`.")
    return name


def save_connector(tx: Transaction, given: Connector) -> Connector:
    connector = replace(
        given,
        base_url=wire.check_url(given.base_url, "The base URL"),
        allowed_hosts=wire.check_hosts(given.allowed_hosts, wildcards=True),
        internal_hosts=wire.check_hosts(given.internal_hosts, wildcards=False),
        headers=wire.check_headers(given.headers, secret=False),
        secret_headers=wire.check_headers(given.secret_headers, secret=True),
        token_provider=name_key(given.token_provider or "") or None,
    )
    signs_in = bool(connector.secret_headers or connector.token_provider)
    wire.check_reachable(connector.base_url, connector.internal_hosts, with_credentials=signs_in)
    if connector.kind == "openapi":
        read_options(connector.options, connector.base_url)
    _check_together(tx, connector)
    return _seal(tx, connector)


def note_outdated(tx: Transaction, name: str, origins: set[str]) -> None:
    _seal(tx, replace(find_connector(tx, name), outdated=frozenset(origins)))


def save_provider(tx: Transaction, given: TokenProvider) -> TokenProvider:
    check_header_name(given.header)
    provider = replace(
        given,
        urls=tuple(wire.check_url(url, "A URL that the token is for") for url in given.urls),
        secret=wire.check_header_value("secret", given.secret),
        scheme=given.scheme and wire.check_header_value("scheme", given.scheme),
        client_id=given.client_id.strip(),
        internal_hosts=wire.check_hosts(given.internal_hosts, wildcards=False),
    )
    if not provider.urls:
        raise Invalid("Say where the token may be sent: --for URL (`urls` in the API).")
    if provider.kind == "oauth":
        provider = replace(provider, token_url=wire.check_url(given.token_url, "The token URL"))
        wire.check_reachable(provider.token_url, provider.internal_hosts, with_credentials=True)
        if not provider.client_id:
            raise Invalid("An OAuth provider needs its client ID: --client-id (`client_id` in the API).")
    elif provider.token_url or provider.client_id or provider.scope or provider.audience:
        raise Invalid("A token URL, client ID, scope and audience are only for the kind oauth. Choose that.")
    _seal(tx, provider)
    for connector in connectors_using(tx, provider.name):
        _check_together(tx, connector)
    return provider


def connectors_using(tx: Transaction, provider_name: str) -> list[Connector]:
    return [each for each in every(tx, Connector) if each.token_provider == provider_name]


def tools_by_connector(tx: Transaction) -> defaultdict[str, list[str]]:
    """Those that are not archived, by their latest and their published revision."""
    found = defaultdict(list)
    listed = select(tools.c.id, tools.c.latest_digest, tools.c.published_digest).order_by(tools.c.id)
    of_connectors = or_(tools.c.id.startswith("http."), tools.c.id.startswith("mcp."))
    for tool in tx.all(listed.where(of_connectors, ~tools.c.archived)):
        bodies = (
            outline(tx, digest).body for digest in (tool.latest_digest, tool.published_digest) if digest
        )
        for name in {name_key(body.connector) for body in bodies if isinstance(body, HttpRequest | McpCall)}:
            found[name].append(tool.id)
    return found


def remove(tx: Transaction, record: T) -> None:
    if isinstance(record, Connector):
        users, remedy = tools_by_connector(tx)[record.name], "Archive or delete those tools first."
    else:
        users = [each.name for each in connectors_using(tx, record.name)]
        remedy = "Give those connectors another provider, or remove them first."
    if users:
        more = f" and {len(users) - 5} more" if len(users) > 5 else ""
        raise Conflict(f"{record.name} is in use by {', '.join(users[:5])}{more}. {remedy}")
    tx.execute(delete(_TABLES[type(record)]).filter_by(name=record.name))
    if isinstance(record, Connector):
        end_acceptances(tx, record.name)


def end_acceptances(tx: Transaction, name: str) -> None:
    """An archived tool that is brought back would call whichever connector has the name by then."""
    archived = select(tools.c.id, tools.c.published_digest).where(tools.c.archived, tools.c.published > 0)
    for tool in tx.all(archived):
        body = outline(tx, tool.published_digest).body
        if isinstance(body, HttpRequest | McpCall) and name_key(body.connector) == name:
            change_tool(tx, tool.id, clearance=None)


def check_fit(connector: Connector, provider: TokenProvider | None, call: HttpRequest | McpCall) -> None:
    if (connector.kind == "mcp") != isinstance(call, McpCall):
        raise Invalid(f"The connector {connector.name} is of the kind {connector.kind}. Name another one.")
    own = own_header_names(connector, provider)
    for name in call.headers if isinstance(call, HttpRequest) else ():
        if name.lower() in own:
            raise Invalid(
                f"The connector {connector.name} sets the header {quoted(name)}. Remove the tool's."
            )


def connector_blockers(tx: Transaction, revision: Revision) -> list[str]:
    if isinstance(call := revision.body, HttpRequest | McpCall):
        try:
            connector = find_connector(tx, call.connector)
            check_fit(connector, provider_of(tx, connector), call)
        except SealrunError as error:
            return [error.message]
    return []


def own_header_names(connector: Connector, provider: TokenProvider | None) -> list[str]:
    names = (*connector.headers, *connector.secret_headers, *([provider.header] if provider else []))
    return [name.lower() for name in names]


def _check_together(tx: Transaction, connector: Connector) -> None:
    names = own_header_names(connector, provider_of(tx, connector))
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise Invalid(
            f"{connector.name} would get the header {quoted(twice)} twice, from its headers, "
            "its secret headers or its token provider. Keep one."
        )


def _names(tx: Transaction, model: type[T]) -> list[str]:
    column = _TABLES[model].c.name
    return [row.name for row in tx.all(select(column).order_by(column))]


def sealed_form(tx: Transaction, record: T) -> bytes:
    table = _TABLES[type(record)]
    try:
        plain = msgspec.json.encode(record)
    except UnicodeEncodeError:
        raise Invalid("A setting holds half of a character. Type it again.") from None
    return tx.home.vault.encrypt(f"{table.name} {record.name}", plain)


def unsealed(tx: Transaction, model: type[T], name: str, sealed: bytes) -> T:
    return msgspec.json.decode(tx.home.vault.decrypt(f"{_TABLES[model].name} {name}", sealed), type=model)


def _seal(tx: Transaction, record: T) -> T:
    tx.upsert(_TABLES[type(record)], [{"name": record.name, "sealed": sealed_form(tx, record)}])
    return record


def _open(tx: Transaction, model: type[T], name: str) -> T:
    table, (what, command) = _TABLES[model], _WORDS[model]
    row = tx.first(select(table).filter_by(name=name_key(name)))
    if row is None:
        hint = did_you_mean(name, _names(tx, model))
        raise NotFound(f"There is no {what} {quoted(name)}.{hint} An admin adds one with `{command} add`.")
    return unsealed(tx, model, row.name, row.sealed)
