"""The programs that may ask for consent: registered by an admin or by themselves, or described by a document."""

import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, insert, select, update

from sealrun_server.access.oauth_redirects import destination, document_host
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import oauth_apps
from sealrun_server.store.transaction import Transaction, new_id
from sealrun_server.store.witnessed import witnessed_now
from sealrun_shared.errors import Invalid

UNAUTHORIZED_KEPT = 2000
_DAY_MS = 86_400_000
_AUTHORIZED_MS = 366 * _DAY_MS
_PROVED = ("id", "name", "name_key", "redirect_uris", "secret_hash")


class OAuthError(Invalid):
    """Its code is one that the OAuth specifications define."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


@dataclass(frozen=True)
class App:
    id: str
    name: str
    redirect_uris: list[str]
    by_admin: bool = False
    secret_hash: str | None = None


def register(
    tx: Transaction, name: str, redirect_uris: list[str], *, with_secret: bool, by_admin: bool
) -> tuple[str, str | None]:
    """The app's id and secret."""
    for uri in redirect_uris:
        destination(uri)
    tx.execute(delete(oauth_apps).where(oauth_apps.c.expires_at <= witnessed_now(tx, _AUTHORIZED_MS)))
    # The oldest make way, so that strangers can neither fill the disk nor close registration for others.
    waiting = select(oauth_apps.c.id).filter_by(name_key=None, authorized=False)
    surplus = waiting.order_by(oauth_apps.c.id.desc()).offset(UNAUTHORIZED_KEPT - 1)
    tx.execute(delete(oauth_apps).where(oauth_apps.c.id.in_(surplus)))
    app_id, secret = new_id("app"), f"sr_app_{secrets.token_urlsafe(32)}" if with_secret else None
    row = {
        "id": app_id,
        "name": name,
        "name_key": name_key(name) if by_admin else None,
        "redirect_uris": redirect_uris,
        "secret_hash": secret and tx.home.vault.mac("app secret", secret),
    }
    expires_at = None if by_admin else tx.now + 30 * _DAY_MS
    tx.execute(insert(oauth_apps), **row, proof=_proof(tx, row), expires_at=expires_at)
    return app_id, secret


def find_app(tx: Transaction, app_id: str) -> App:
    row = tx.first(select(oauth_apps).filter_by(id=app_id))
    if row is None or row.proof != _proof(tx, row._asdict()):
        raise OAuthError(
            "invalid_client", "This app is not registered here. Remove the server from it and add it again."
        )
    return App(row.id, row.name, row.redirect_uris, row.name_key is not None, row.secret_hash)


def authenticate_app(tx: Transaction, app_id: str, secret: str | None) -> None:
    """An app with a metadata document has no secret. Its codes and tokens name it."""
    expected = None if document_host(app_id) else find_app(tx, app_id).secret_hash
    if expected and not hmac.compare_digest(expected, tx.home.vault.mac("app secret", secret)):
        raise OAuthError("invalid_client", "The client secret is missing or wrong.")


def note_authorized(tx: Transaction, app: App) -> None:
    self_registered = update(oauth_apps).filter_by(id=app.id, name_key=None)
    tx.execute(self_registered.values(authorized=True, expires_at=tx.now + _AUTHORIZED_MS))


def _proof(tx: Transaction, row: Mapping[str, Any]) -> str:
    return tx.home.vault.mac("app", *(row[name] for name in _PROVED))


def plain_name(declared: str | None) -> str:
    """What an app calls itself, cut down to what can be part of a client's name."""
    words = re.findall(r"[A-Za-z0-9]+(?:[.-][A-Za-z0-9]+)*", declared or "")
    return " ".join(words)[:40].rstrip(" .-") or "Unnamed app"
