"""Connectors and token providers. A secret goes in, and never comes out."""

from typing import Annotated, Any

from msgspec.structs import asdict, replace
from pydantic import BaseModel, Field

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.connectors import register, wire
from sealrun_server.connectors.register import (
    ClientAuthentication,
    Connector,
    ConnectorKind,
    ProviderKind,
    TokenProvider,
)
from sealrun_server.operations.access.scopes import forget_connector
from sealrun_server.operations.base import Input, Name, operation
from sealrun_server.operations.changes import Change
from sealrun_server.store.transaction import Transaction, new_id
from sealrun_shared.errors import Invalid

Text = Annotated[str, Field(max_length=2000)]
Texts = Annotated[tuple[Text, ...], Field(max_length=50)]
Headers = Annotated[dict[str, str | None], Field(max_length=50, description="Merged by name; null removes")]


class ConnectorSettings(Input):
    base_url: Text | None = None
    allowed_hosts: Texts | None = None
    internal_hosts: Texts | None = None
    headers: Headers = Field({})
    secret_headers: Headers = Field({}, repr=False)
    timeout: int | None = Field(None, ge=1, le=3600)
    token_provider: Name | None = Field(None, description="Empty for none")
    options: dict[str, Any] = Field({}, description="The kind's own. Merged by name; null removes")


class ConnectorChange(ConnectorSettings, Change):
    pass


class NewConnector(ConnectorSettings):
    name: Name
    kind: ConnectorKind = "http"
    base_url: Text


class ConnectorView(BaseModel):
    id: str
    name: str
    kind: ConnectorKind
    base_url: str
    allowed_hosts: list[str]
    internal_hosts: list[str]
    headers: dict[str, str]
    secret_headers: list[str] = Field(description="Only their names")
    timeout: int
    token_provider: str | None
    options: dict[str, Any]
    tools: int


class ProviderSettings(Input):
    urls: Texts | None = Field(None, description="The token goes only to connectors at or under these")
    secret: str | None = Field(None, repr=False, description="The token, or the OAuth client's secret")
    header: Name | None = None
    scheme: Name | None = None
    token_url: Text | None = None
    client_id: Text | None = None
    scope: Text | None = None
    audience: Text | None = None
    client_authentication: ClientAuthentication | None = None
    internal_hosts: Texts | None = None


class ProviderChange(ProviderSettings, Change):
    pass


class NewProvider(ProviderSettings):
    name: Name
    kind: ProviderKind = "static"
    secret: str = Field(repr=False, description="The token, or the OAuth client's secret")


class ProviderView(BaseModel):
    id: str
    name: str
    kind: ProviderKind
    urls: list[str]
    header: str
    scheme: str | None
    token_url: str
    client_id: str
    scope: str
    audience: str
    client_authentication: ClientAuthentication
    internal_hosts: list[str]
    connectors: list[str]


@operation(Permission.ADMINISTER, writes=True)
def add_connector(tx: Transaction, principal: Principal, new: NewConnector) -> ConnectorView:
    blank = Connector(register.check_new_name(tx, Connector, new.name), "", new.kind, id=new_id("cnr"))
    return _save_connector(tx, principal, "connector.added", blank, new)


@operation(Permission.ADMINISTER)
def list_connectors(tx: Transaction, _: Principal) -> list[ConnectorView]:
    users = register.tools_by_connector(tx)
    return [_connector_view(each, users) for each in register.every(tx, Connector)]


@operation(Permission.ADMINISTER)
def show_connector(tx: Transaction, _: Principal, name: str) -> ConnectorView:
    return _connector_view(register.find_connector(tx, name), register.tools_by_connector(tx))


@operation(Permission.ADMINISTER, writes=True)
def change_connector(
    tx: Transaction, principal: Principal, name: str, change: ConnectorChange
) -> ConnectorView:
    before = register.find_connector(tx, name)
    change.check_seen(
        f"the connector {before.name}", _connector_view(before, register.tools_by_connector(tx))
    )
    if change.base_url and not wire.is_under(
        wire.check_url(change.base_url, "The base URL"), before.base_url
    ):
        entered = set(map(str.lower, change.secret_headers))
        if kept := [header for header in before.secret_headers if header.lower() not in entered]:
            raise Invalid(
                f"That would send a stored secret to a new address. Enter {', '.join(kept)} again with the "
                f"change (--secret-header {kept[0]}), or remove it."
            )
    return _save_connector(tx, principal, "connector.changed", before, change)


@operation(Permission.ADMINISTER, writes=True)
def remove_connector(tx: Transaction, principal: Principal, name: str, basis: Change) -> ConnectorView:
    connector = register.find_connector(tx, name)
    view = _connector_view(connector, register.tools_by_connector(tx))
    basis.check_seen(f"the connector {connector.name}", view)
    register.remove(tx, connector)
    details: dict[str, Any] = forget_connector(tx, connector.name)
    log.record(tx, principal, "connector.removed", name=connector.name, **details)
    return _connector_view(connector, {})


@operation(Permission.ADMINISTER, writes=True)
def add_provider(tx: Transaction, principal: Principal, new: NewProvider) -> ProviderView:
    blank = TokenProvider(
        register.check_new_name(tx, TokenProvider, new.name), (), "", new.kind, id=new_id("tpr")
    )
    return _save_provider(tx, principal, "token_provider.added", blank, new)


@operation(Permission.ADMINISTER)
def list_providers(tx: Transaction, _: Principal) -> list[ProviderView]:
    return [_provider_view(tx, each) for each in register.every(tx, TokenProvider)]


@operation(Permission.ADMINISTER, writes=True)
def change_provider(tx: Transaction, principal: Principal, name: str, change: ProviderChange) -> ProviderView:
    before = register.find_provider(tx, name)
    change.check_seen(f"the token provider {before.name}", _provider_view(tx, before))
    urls = [wire.check_url(url, "A URL that the token is for") for url in change.urls or ()]
    moves = change.token_url not in (None, before.token_url) or not all(map(before.serves, urls))
    if moves and change.secret is None:
        raise Invalid(
            "That would send a stored secret to a new address. Enter it again with the change (--new-secret)."
        )
    return _save_provider(tx, principal, "token_provider.changed", before, change)


@operation(Permission.ADMINISTER, writes=True)
def remove_provider(tx: Transaction, principal: Principal, name: str, basis: Change) -> ProviderView:
    provider = register.find_provider(tx, name)
    basis.check_seen(f"the token provider {provider.name}", _provider_view(tx, provider))
    register.remove(tx, provider)
    log.record(tx, principal, "token_provider.removed", name=provider.name)
    return _provider_view(tx, provider)


def _save_connector(
    tx: Transaction, principal: Principal, action: str, before: Connector, change: ConnectorSettings
) -> ConnectorView:
    given = _given(change)
    for field in ("headers", "secret_headers", "options"):
        named = set(map(str.lower, given[field]))
        kept = {name: value for name, value in getattr(before, field).items() if name.lower() not in named}
        given[field] = kept | {name: value for name, value in given[field].items() if value is not None}
    saved = register.save_connector(tx, replace(before, **given))
    view = _connector_view(saved, register.tools_by_connector(tx))
    details = view.model_dump(exclude={"tools", "options", "headers"})
    details |= {"headers": list(view.headers), "options_changed": list(change.options)}
    log.record(tx, principal, action, **details, secret_changed=bool(change.secret_headers))
    return view


def _save_provider(
    tx: Transaction, principal: Principal, action: str, before: TokenProvider, change: ProviderSettings
) -> ProviderView:
    view = _provider_view(tx, register.save_provider(tx, replace(before, **_given(change))))
    log.record(tx, principal, action, **view.model_dump(), secret_changed=change.secret is not None)
    return view


def _given(change: Input) -> dict[str, Any]:
    return {
        name: value for name, value in change if value is not None and name not in ("name", "kind", "seen")
    }


def _connector_view(connector: Connector, users: dict[str, list[str]]) -> ConnectorView:
    shown = asdict(connector) | {"secret_headers": list(connector.secret_headers)}
    return ConnectorView(**shown, tools=len(users.get(connector.name, ())))


def _provider_view(tx: Transaction, provider: TokenProvider) -> ProviderView:
    shown = {name: value for name, value in asdict(provider).items() if name != "secret"}
    users = register.connectors_using(tx, provider.name)
    return ProviderView(**shown, connectors=[each.name for each in users])
