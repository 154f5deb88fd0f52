"""AI clients: their tokens, scopes and own policies."""

import ssl
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import delete, insert, select, update

from sealrun_server.access import origins
from sealrun_server.access.client_setup import App, Connection, Setup
from sealrun_server.access.credentials import issue_token
from sealrun_server.access.oauth_grants import end_client
from sealrun_server.access.people import find_person, names_of
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.catalog.tools import find_tool
from sealrun_server.home.tls import pinned_authority
from sealrun_server.operations.access.oauth_limits import pass_on_asking, pass_on_policy
from sealrun_server.operations.access.scopes import (
    ScopeText,
    changed_scope,
    scope_summary,
    scope_text,
    stored_scope,
)
from sealrun_server.operations.base import DAY_SECONDS, Input, Lifetime, Name, OtherPerson, moment, operation
from sealrun_server.operations.changes import Change
from sealrun_server.runs.policy import Policy, tightens
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.names import check_name, find_named, name_key
from sealrun_server.store.tables import client_policies, clients, oauth_grants
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict, Forbidden


class NewClient(Input):
    name: Name
    owner: OtherPerson | None = Field(
        None, description="It never exceeds what this person may do; by default, you"
    )
    expires_seconds: Lifetime = 365 * DAY_SECONDS
    scope: ScopeText = Field(ScopeText(), description="Naming no device means all of its owner's")
    asks_always: bool = False
    may_propose: bool = Field(False, description="It may submit tools and changes for a builder to review")


class ClientChange(Change):
    scope: ScopeText | None = Field(
        None, description="Replaces the parts given: tools, devices, connectors or risk"
    )
    expires_seconds: Lifetime | None = None
    asks_always: bool | None = None
    may_propose: bool | None = None


class ClientPolicy(Change):
    policy: Policy | None = Field(description="Null follows the tool's own policy")


class Client(BaseModel):
    id: str
    name: str
    owner: str
    scope: ScopeText
    scope_summary: str = Field(description="All that the scope allows, in words")
    asks_always: bool
    may_propose: bool
    policies: dict[str, Policy]
    created_at: datetime
    expires_at: datetime
    revoked: bool
    suspended: bool = Field(description="Single sign-on no longer confirms the admin who made it")
    made_by: str | None
    granted_to: str | None = Field(description="For an OAuth grant, who received it")


class ClientSetup(BaseModel):
    url: str
    apps: dict[App, Setup] = Field(description="What to paste into each AI app, and where")
    authority: str | None = Field(description="The certificate of the server's private authority, in PEM")


class IssuedClient(Client, ClientSetup):
    token: str = Field(description="Shown once; only a digest is stored")
    command: str = Field(description="For Claude Code")
    configuration: dict[str, Any] = Field(description="For a client's `mcpServers` file")


@operation(Permission.ADMINISTER, writes=True)
def add_client(tx: Transaction, principal: Principal, new: NewClient) -> IssuedClient:
    name, owner = check_name(new.name, "a client"), find_person(tx, new.owner or principal.person_name)
    if tx.first(select(clients).where(clients.c.name_key == name_key(name))):
        raise Conflict(f"There is already a client '{name}'. Choose another name, or revoke that one first.")
    client_id = new_id("cli")
    terms = {
        "scope": stored_scope(tx, new.scope, all_unless_named=True),
        "asks_always": new.asks_always,
        "may_propose": new.may_propose,
        "expires_at": tx.now + new.expires_seconds * 1000,
    }
    tx.execute(
        insert(clients),
        id=client_id,
        name=name,
        name_key=name_key(name),
        owner_id=owner.id,
        created_at=tx.now,
        **terms,
    )
    origins.record(tx, client_id, origins.Kind.CLIENT, owner.id, name, principal.credential_id)
    log.record(tx, principal, "client.added", name=name, client_id=client_id, owner=owner.name, **terms)
    token = issue_token(tx, owner.id, name, client_id=client_id)[1]
    connection, setup = _setup(tx, token)
    client = _describe(tx, find_client(tx, name))
    return IssuedClient(
        **dict(client),
        token=token,
        **dict(setup),
        command=setup.apps[App.CLAUDE_CODE].snippet,
        configuration=connection.configuration,
    )


@operation(Permission.VIEW)
def client_setup(tx: Transaction, _principal: Principal, *, with_token: bool = False) -> ClientSetup:
    return _setup(tx, "YOUR_TOKEN" if with_token else None)[1]


@operation(Permission.VIEW)
def list_clients(tx: Transaction, principal: Principal) -> list[Client]:
    found = select(clients).order_by(clients.c.id)
    if not principal.holds(PersonRole.ADMIN):
        found = found.where(clients.c.owner_id == principal.person_id)
    return [_describe(tx, client) for client in tx.all(found)]


@operation(Permission.ADMINISTER, writes=True)
def change_client(tx: Transaction, principal: Principal, name: str, change: ClientChange) -> Client:
    client = find_client(tx, name)
    change.check_seen(f"the client {client.name}", _describe(tx, client))
    terms: dict[str, Any] = {
        "scope": changed_scope(tx, client.scope, change.scope),
        "asks_always": client.asks_always if change.asks_always is None else change.asks_always,
        "may_propose": client.may_propose if change.may_propose is None else change.may_propose,
        "expires_at": tx.now + change.expires_seconds * 1000 if change.expires_seconds else client.expires_at,
    }
    tx.execute(update(clients).where(clients.c.id == client.id).values(terms))
    if change.asks_always and not client.asks_always:
        pass_on_asking(tx, client.owner_id)
    log.record(tx, principal, "client.changed", name=client.name, client_id=client.id, **terms)
    stop_disallowed(tx, of_people(tx, [client.owner_id]))
    return _describe(tx, find_client(tx, name))


def _tightens(tx: Transaction, name: str, tool_id: str, new: ClientPolicy) -> bool:
    which = {"client_id": find_client(tx, name).id, "tool_id": find_tool(tx, tool_id).id}
    return tightens(tx.scalar(select(client_policies.c.policy).filter_by(**which)), new.policy)


@operation(Permission.ADMINISTER, writes=True, harmless=_tightens)
def set_client_policy(
    tx: Transaction, principal: Principal, name: str, tool_id: str, new: ClientPolicy
) -> Client:
    client, tool = find_client(tx, name), find_tool(tx, tool_id)
    check = new.check_same if _tightens(tx, name, tool_id, new) else new.check_seen
    check(f"the client {client.name}", _describe(tx, client))
    tx.execute(delete(client_policies).filter_by(client_id=client.id, tool_id=tool.id))
    if new.policy:
        tx.execute(insert(client_policies), client_id=client.id, tool_id=tool.id, policy=new.policy)
        pass_on_policy(tx, client.owner_id, tool.id, new.policy)
    log.record(tx, principal, "client.policy", tool=tool.id, name=client.name, policy=new.policy or "default")
    stop_disallowed(tx, of_people(tx, [client.owner_id]))
    return _describe(tx, client)


@operation(Permission.VIEW, writes=True, harmless=True)
def revoke_client(tx: Transaction, principal: Principal, name: str, basis: Change) -> Client:
    client = own_client(tx, principal, name)
    basis.check_seen(f"the client {client.name}", _describe(tx, client))
    end_client(tx, principal, client)
    stop_disallowed(tx, of_people(tx, [client.owner_id]))
    return _describe(tx, client).model_copy(update={"revoked": True})


@operation(Permission.VIEW)
def show_client(tx: Transaction, principal: Principal, name: str) -> Client:
    return _describe(tx, own_client(tx, principal, name))


def find_client(tx: Transaction, name: str) -> Record:
    return find_named(tx, clients, name, "client", "See `sealrun client list`.")


def own_client(tx: Transaction, principal: Principal, name: str) -> Record:
    """One of the caller's clients, or any for an admin."""
    owned = select(clients).filter_by(name_key=name_key(name), owner_id=principal.person_id)
    if not principal.holds(PersonRole.ADMIN) and not tx.first(owned):
        raise Forbidden("You own no client of that name. See `sealrun client list`, or ask an admin.")
    return find_client(tx, name)


def _setup(tx: Transaction, token: str | None) -> tuple[Connection, ClientSetup]:
    authority = pinned_authority(tx.home.folder, tx.home.settings)
    connection = Connection(tx.home.settings.url, token, has_private_authority=authority is not None)
    pem = ssl.DER_cert_to_PEM_cert(authority) if authority else None
    return connection, ClientSetup(url=connection.url, apps=connection.setups(), authority=pem)


def _describe(tx: Transaction, client: Record) -> Client:
    policies = tx.all(select(client_policies).filter_by(client_id=client.id))
    owner, scope = names_of(tx, [client.owner_id])[client.owner_id], scope_text(tx, client.scope)
    return Client(
        id=client.id,
        name=client.name,
        owner=owner,
        scope=scope,
        scope_summary=scope_summary(scope, owner=owner),
        asks_always=client.asks_always,
        may_propose=client.may_propose,
        policies={row.tool_id: row.policy for row in policies},
        created_at=moment(client.created_at),
        expires_at=moment(client.expires_at),
        revoked=client.revoked_at is not None,
        suspended=origins.is_suspended(tx, client.id),
        made_by=origins.makers_of(tx, [client.id]).get(client.id),
        granted_to=tx.scalar(select(oauth_grants.c.destination).filter_by(client_id=client.id)),
    )
