"""Codes and refresh tokens. Each works once, and gives an access token and the next refresh token.

Each carries its connection's id and a keyed seal. One that is sealed but no longer current was therefore used
before, and no list of used ones is needed to tell.
"""

import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, select

from sealrun_server.access import origins
from sealrun_server.access.credentials import BY_OAUTH, Audience, current_principal, issue_token, token_digest
from sealrun_server.access.oauth_apps import OAuthError
from sealrun_server.access.oauth_grants import end_connections
from sealrun_server.access.pkce import challenge_of
from sealrun_server.store.tables import credentials, oauth_connections
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_server.store.witnessed import witnessed_now

CODE, REFRESH = "sr_code", "sr_refresh"
MOST_CONNECTIONS = 100
_SECONDS = {BY_OAUTH: 3600, CODE: 300, REFRESH: 30 * 86_400}
_VERIFIER = re.compile(r"[A-Za-z0-9._~-]{43,128}")
_PROVED = [column.name for column in oauth_connections.c if column.name != "proof"]


@dataclass(frozen=True)
class Tokens:
    access: str
    refresh: str
    access_seconds: int


def check_resource(tx: Transaction, resource: str | None) -> None:
    url = tx.home.settings.url.lower()
    origins = (url, url.removesuffix(":443"), f"{url}:443") if url.startswith("https:") else (url,)
    if resource and resource.lower().removesuffix("/").removesuffix("/mcp") not in origins:
        raise OAuthError("invalid_target", f"The app asks for another server. Give it the address {url}/mcp.")


def begin_connection(
    tx: Transaction,
    *,
    person_id: str,
    client_id: str,
    app_id: str,
    redirect_uri: str,
    challenge: str | None,
    app_name: str,
    made_by: str | None,
    ends_at: int | None,
) -> str:
    """Its code."""
    of_client = select(oauth_connections.c.id).filter_by(client_id=client_id)
    idlest = tx.all(of_client.order_by(oauth_connections.c.expires_at.desc()).offset(MOST_CONNECTIONS - 1))
    end_connections(tx, oauth_connections.c.id.in_([row.id for row in idlest]))
    connection_id = new_id("con")
    origins.record(tx, connection_id, origins.Kind.CONNECTION, person_id, app_name, made_by)
    row = {
        "id": connection_id,
        "person_id": person_id,
        "client_id": client_id,
        "app_id": app_id,
        "redirect_uri": redirect_uri,
        "challenge": challenge,
        "parent_id": made_by,
        "ends_at": ends_at,
    }
    return _next_secret(tx, CODE, row)


def connection_of(tx: Transaction, kind: str, secret: str, app_id: str) -> Record | None:
    """Where that app was given that code or refresh token, whether or not it has been used."""
    body, _, seal = secret.rpartition(".")
    if not body.startswith(f"{kind}.") or not hmac.compare_digest(seal.encode(), _seal(tx, body).encode()):
        return None
    row = tx.first(select(oauth_connections).filter_by(id=body.split(".")[1], app_id=app_id))
    return row if row and row.proof == _proof(tx, row._asdict()) and row.expires_at > tx.now else None


def connection_behind(tx: Transaction, token: str, app_id: str) -> Record | None:
    """Of a refresh token or an access token."""
    # People choose the names of other tokens, so the name alone proves nothing.
    by_access = select(oauth_connections).where(
        credentials.c.token_hash == token_digest(tx, token),
        oauth_connections.c.id == credentials.c.name,
        oauth_connections.c.client_id == credentials.c.client_id,
        oauth_connections.c.app_id == app_id,
    )
    return connection_of(tx, REFRESH, token, app_id) or tx.first(by_access)


def verifier_fits(connection: Record, verifier: str | None) -> bool:
    """A verifier without a challenge means that someone removed the challenge on its way."""
    if connection.challenge is None or verifier is None:
        return connection.challenge is None and verifier is None
    digest = challenge_of(verifier)
    return bool(_VERIFIER.fullmatch(verifier)) and hmac.compare_digest(digest, connection.challenge)


def is_current(tx: Transaction, connection: Record, secret: str) -> bool:
    return hmac.compare_digest(connection.token_hash, token_digest(tx, secret))


def renew(tx: Transaction, connection: Record) -> Tokens:
    if current_principal(tx, connection.person_id, connection.client_id) is None:
        raise OAuthError("invalid_grant", "The grant has expired or was revoked. Authorize the app again.")
    if origins.is_suspended(tx, connection.id):
        raise OAuthError("invalid_grant", origins.SUSPENDED)
    # The last access token stays, for calls that are under way.
    earlier = select(credentials.c.id).filter_by(client_id=connection.client_id, name=connection.id)
    stale = earlier.order_by(credentials.c.id.desc()).offset(1)
    tx.execute(delete(credentials).where(credentials.c.id.in_(stale)))
    expires_at = _expiry(tx, BY_OAUTH, connection.ends_at)
    _, access = issue_token(
        tx,
        connection.person_id,
        connection.id,
        client_id=connection.client_id,
        expires_at=expires_at,
        by_oauth=True,
    )
    return Tokens(access, _next_secret(tx, REFRESH, connection._asdict()), (expires_at - tx.now) // 1000)


def _expiry(tx: Transaction, kind: str, ends_at: int | None) -> int:
    usual = tx.now + _SECONDS[kind] * 1000
    return min(usual, ends_at or usual)


def _next_secret(tx: Transaction, kind: str, connection: Mapping[str, Any]) -> str:
    past = witnessed_now(tx, _SECONDS[REFRESH] * 1000)
    tx.execute(delete(oauth_connections).where(oauth_connections.c.expires_at <= past))
    tx.execute(delete(credentials).filter_by(audience=Audience.MCP).where(credentials.c.expires_at <= past))
    body = f"{kind}.{connection['id']}.{secrets.token_urlsafe(32)}"
    secret = f"{body}.{_seal(tx, body)}"
    expires_at = _expiry(tx, kind, connection["ends_at"])
    row = {**connection, "token_hash": token_digest(tx, secret), "expires_at": expires_at}
    tx.upsert(oauth_connections, [row | {"proof": _proof(tx, row)}])
    return secret


def _seal(tx: Transaction, body: str) -> str:
    return tx.home.vault.mac("oauth seal", body)[:32]


def _proof(tx: Transaction, row: Mapping[str, Any]) -> str:
    return tx.home.vault.mac("oauth connection", tx.home.settings.url, *(row[name] for name in _PROVED))
