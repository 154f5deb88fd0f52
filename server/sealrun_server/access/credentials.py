"""Bearer tokens. Only a keyed digest is stored, so the database can neither reveal nor mint one."""

import secrets
from dataclasses import replace
from enum import StrEnum

import msgspec
from sqlalchemy import and_, bindparam, insert, or_, select

from sealrun_server.access import origins
from sealrun_server.access.origins import Kind
from sealrun_server.access.people import person_proof
from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.access.scope import EVERYTHING, Scope
from sealrun_server.store import tables
from sealrun_server.store.tables import clients, credentials, oauth_connections, people
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Unauthenticated


class Audience(StrEnum):
    """The door that a token opens. It is the token's prefix, and so part of what is digested."""

    API = "sr_api_"
    MCP = "sr_mcp_"
    CONSOLE = "sr_web_"
    LINK = "sr_link_"
    LOGIN = "sr_login_"


# The name of the token in the data folder.
FOLDER_TOKEN = "server folder"
# How an access token begins. No other token has a dot.
BY_OAUTH = f"{Audience.MCP}oauth."
_REMEDY = {
    Audience.LOGIN: "A code works once, within a minute. Run `sealrun login` again.",
    Audience.CONSOLE: "Sign in again.",
    Audience.LINK: "A link works once, within an hour. Get a new one with `sealrun console`.",
    Audience.API: "Run `sealrun login`, or send a person's current API token as a bearer token. "
    "A disabled person's token does not work, and an AI client's works for MCP only.",
    Audience.MCP: "Connect with OAuth, or send the token that `sealrun client add` printed as a bearer token.",
}
_KINDS = {
    Audience.API: Kind.TOKEN,
    Audience.CONSOLE: Kind.SESSION,
    Audience.LINK: Kind.LINK,
    Audience.LOGIN: Kind.CODE,
}
_PRINCIPAL = select(
    people.c.id.label("person_id"),
    people.c.name.label("person_name"),
    people.c.roles,
    people.c.confirmed_until,
    people.c.proof.label("person_proof"),
    clients.c.id.label("client_id"),
    clients.c.name.label("client_name"),
    clients.c.scope,
    clients.c.asks_always,
    clients.c.may_propose,
).where(
    ~people.c.disabled,
    or_(people.c.confirmed_until.is_(None), people.c.confirmed_until > bindparam("now")),
    clients.c.revoked_at.is_(None),
    or_(clients.c.id.is_(None), clients.c.expires_at > bindparam("now")),
)
_SUSPENDED = select(tables.origins.c.id).where(tables.origins.c.suspended)
_WITH_CREDENTIAL = (
    _PRINCIPAL.add_columns(
        *credentials.c["id", "name", "token_hash", "proof", "expires_at"],
        # An access token is named after its connection.
        _SUSPENDED.where(tables.origins.c.id.in_([credentials.c.id, credentials.c.name, clients.c.id]))
        .exists()
        .label("suspended"),
    )
    .select_from(credentials.join(people).outerjoin(clients, clients.c.id == credentials.c.client_id))
    .where(or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > bindparam("now")))
)
_BY_TOKEN = _WITH_CREDENTIAL.where(credentials.c.token_hash == bindparam("token_hash"))
_BY_CREDENTIAL = _WITH_CREDENTIAL.where(credentials.c.id == bindparam("id"))
_ENDED_CONNECTION = (
    select(tables.origins.c.id)
    .outerjoin(oauth_connections, oauth_connections.c.id == tables.origins.c.id)
    .where(tables.origins.c.id == bindparam("id"), tables.origins.c.kind == Kind.CONNECTION.value)
    .where(oauth_connections.c.id.is_(None) | tables.origins.c.suspended)
)
_BY_IDS = _PRINCIPAL.select_from(
    people.outerjoin(clients, and_(clients.c.id == bindparam("client_id"), clients.c.owner_id == people.c.id))
).where(people.c.id == bindparam("person_id"), ~_SUSPENDED.filter_by(id=clients.c.id).exists())


def issue_token(
    tx: Transaction,
    person_id: str,
    name: str,
    *,
    audience: Audience = Audience.API,
    client_id: str | None = None,
    expires_at: int | None = None,
    made_by: str | None = None,
    by_oauth: bool = False,
) -> tuple[str, str]:
    """The credential's id, and its token. A client's token has no origin of its own: it is the client's."""
    audience = Audience.MCP if client_id else audience
    token = (BY_OAUTH if by_oauth else audience) + secrets.token_urlsafe(32)
    credential_id, token_hash = new_id("tok"), token_digest(tx, token)
    if not client_id:
        if latest := origins.end_of_token_behind(tx, made_by):
            expires_at = min(expires_at or latest, latest)
        ends_by = expires_at if audience is Audience.API else latest
        origins.record(tx, credential_id, _KINDS[audience], person_id, name, made_by, ends_by)
    tx.execute(
        insert(credentials),
        id=credential_id,
        token_hash=token_hash,
        person_id=person_id,
        client_id=client_id,
        name=name,
        audience=audience.value,
        proof=credential_proof(tx, token_hash, person_id, client_id, expires_at),
        created_at=tx.now,
        expires_at=expires_at,
    )
    return credential_id, token


def credential_proof(
    tx: Transaction, token_hash: str, person_id: str, client_id: str | None, expires_at: int | None
) -> str:
    return tx.home.vault.mac("credential", token_hash, person_id, client_id, expires_at)


def token_digest(tx: Transaction, token: str) -> str:
    """An access token's includes its resource, so a server at another URL does not find it."""
    resource = [f"{tx.home.settings.url}/mcp"] if token.startswith(BY_OAUTH) else []
    return tx.home.vault.mac("token", token, *resource)


def authenticate(tx: Transaction, token: str, audience: Audience) -> Principal:
    row = tx.first(_BY_TOKEN, token_hash=token_digest(tx, token), now=tx.now)
    principal = _holder(tx, row) if token.startswith(audience) else None
    if row is None or principal is None:
        raise Unauthenticated(f"The token is missing, expired, wrong or revoked. {_REMEDY[audience]}")
    if token.startswith(BY_OAUTH):
        # Its connection, which is what has an origin and can be ended.
        return replace(principal, credential_id=row.name)
    return replace(principal, in_console=True) if audience is Audience.CONSOLE else principal


def check_unchanged(tx: Transaction, principal: Principal) -> None:
    """A request that was admitted before its credential or a role was taken away must not go on."""
    if principal.credential_id is None:
        return
    if principal.is_client:
        # Not by its token: an access token is renewed while a call waits.
        has_ended = tx.first(_ENDED_CONNECTION, id=principal.credential_id)
        now = None if has_ended else current_principal(tx, principal.person_id, principal.client_id)
    else:
        now = _holder(tx, tx.first(_BY_CREDENTIAL, id=principal.credential_id, now=tx.now))
    if now is None or not (principal.is_client or principal.roles - {PersonRole.MEMBER} <= now.roles):
        raise Unauthenticated("Your access has just ended or changed. Sign in again.")


def current_principal(tx: Transaction, person_id: str, client_id: str | None) -> Principal | None:
    """The same caller as they stand now; None once their access has ended."""
    row = tx.first(_BY_IDS, person_id=person_id, client_id=client_id, now=tx.now)
    return _principal(tx, row) if row and row.client_id == client_id else None


def _holder(tx: Transaction, row: Record | None) -> Principal | None:
    if row is None or row.proof != credential_proof(
        tx, row.token_hash, row.person_id, row.client_id, row.expires_at
    ):
        return None
    if row.suspended:
        raise Unauthenticated(origins.SUSPENDED)
    return _principal(tx, row, row.id)


def _principal(tx: Transaction, row: Record, credential_id: str | None = None) -> Principal | None:
    proof = person_proof(tx, row.person_id, row.person_name, row.roles, row.confirmed_until, disabled=False)
    if row.person_proof != proof:
        return None
    return Principal(
        row.person_id,
        row.person_name,
        frozenset(row.roles),
        credential_id=credential_id,
        client_id=row.client_id,
        client_name=row.client_name,
        client_scope=msgspec.convert(row.scope, Scope) if row.client_id else EVERYTHING,
        asks_always=bool(row.asks_always),
        may_propose=bool(row.may_propose),
    )
