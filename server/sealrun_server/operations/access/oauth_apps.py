"""The OAuth apps that admins register."""

from pydantic import BaseModel, Field
from sqlalchemy import delete, select

from sealrun_server.access.oauth_apps import register
from sealrun_server.access.oauth_grants import end_connections, revoke_grants
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.operations.access.oauth_tokens import RedirectUris
from sealrun_server.operations.base import Input, Name, operation
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.names import check_name, find_named, name_key
from sealrun_server.store.tables import clients, oauth_apps, oauth_connections, oauth_grants
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict


class NewApp(Input):
    name: Name
    redirect_uris: RedirectUris
    secret: bool = Field(False, description="For an app that runs on a server, and can keep one")


class RegisteredApp(BaseModel):
    name: str
    client_id: str
    redirect_uris: list[str]
    has_secret: bool


class IssuedApp(RegisteredApp):
    client_secret: str | None = Field(description="Shown once; only a digest is stored")
    authorization_url: str
    token_url: str


@operation(Permission.ADMINISTER, writes=True)
def add_app(tx: Transaction, principal: Principal, new: NewApp) -> IssuedApp:
    name, url = check_name(new.name, "an app"), tx.home.settings.url
    if tx.first(select(oauth_apps).filter_by(name_key=name_key(name))):
        raise Conflict(f"There is already an app '{name}'. Choose another name, or remove that one first.")
    app_id, secret = register(tx, name, new.redirect_uris, with_secret=new.secret, by_admin=True)
    log.record(tx, principal, "oauth.app_added", name=name, app_id=app_id, redirect_uris=new.redirect_uris)
    return IssuedApp(
        **dict(_describe(_find(tx, name))),
        client_secret=secret,
        authorization_url=f"{url}/oauth/authorize",
        token_url=f"{url}/oauth/token",
    )


@operation(Permission.ADMINISTER)
def list_apps(tx: Transaction, _: Principal) -> list[RegisteredApp]:
    by_admins = select(oauth_apps).where(oauth_apps.c.name_key.is_not(None)).order_by(oauth_apps.c.id)
    return [_describe(app) for app in tx.all(by_admins)]


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def remove_app(tx: Transaction, principal: Principal, name: str) -> RegisteredApp:
    app = _find(tx, name)
    log.record(tx, principal, "oauth.app_removed", name=app.name, app_id=app.id)
    granted = select(clients.c.owner_id).join(oauth_grants).where(oauth_grants.c.app_key == app.id)
    users = {owner_id for (owner_id,) in tx.all(granted)}
    revoke_grants(tx, oauth_grants.c.app_key == app.id, "its app was removed")
    end_connections(tx, oauth_connections.c.app_id == app.id)
    tx.execute(delete(oauth_apps).filter_by(id=app.id))
    stop_disallowed(tx, of_people(tx, users))
    return _describe(app)


def _find(tx: Transaction, name: str) -> Record:
    return find_named(tx, oauth_apps, name, "app", "See `sealrun client app list`.")


def _describe(app: Record) -> RegisteredApp:
    return RegisteredApp(
        name=app.name, client_id=app.id, redirect_uris=app.redirect_uris, has_secret=bool(app.secret_hash)
    )
