"""What an app does with no person present: registering, getting tokens and giving them up."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select

from sealrun_server.access import oauth_apps, oauth_tokens, throttle
from sealrun_server.access.credentials import current_principal
from sealrun_server.access.oauth_apps import OAuthError, authenticate_app
from sealrun_server.access.oauth_grants import end_connections, revoke_grants
from sealrun_server.access.oauth_redirects import destination
from sealrun_server.access.oauth_tokens import CODE, REFRESH, Tokens
from sealrun_server.audit import log
from sealrun_server.operations.base import Name, count_request
from sealrun_server.operations.service import Service
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.tables import clients, oauth_connections
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Invalid, RateLimited

# Printable ASCII, which is all that OAuth allows in its parameters.
Parameter = Annotated[str, Field(max_length=2000, pattern=r"^[ -~]*$")]
RedirectUris = Annotated[list[Parameter], Field(min_length=1, max_length=10)]


class Registration(BaseModel):
    redirect_uris: RedirectUris
    client_name: Name | None = None
    token_endpoint_auth_method: Literal["none", "client_secret_post", "client_secret_basic"] | None = None


class FromApp(BaseModel):
    client_id: Parameter
    client_secret: Parameter | None = None


class TokenRequest(FromApp):
    grant_type: Parameter
    code: Parameter = ""
    code_verifier: Parameter | None = None
    redirect_uri: Parameter | None = None
    refresh_token: Parameter = ""
    resource: Parameter | None = None


class Revocation(FromApp):
    token: Parameter


async def register(service: Service, new: Registration, address: str) -> tuple[str, str | None]:
    """The app's id and secret."""
    try:
        for uri in new.redirect_uris:
            destination(uri)
    except Invalid as error:
        raise OAuthError("invalid_redirect_uri", error.message) from None

    def check(tx: Transaction) -> None:
        if throttle.is_spent(tx, throttle.registration_limits(tx, address)):
            raise RateLimited("Too many apps were registered from your address. Try again in 15 min.")

    def store(tx: Transaction) -> tuple[str, str | None]:
        throttle.charge(tx, throttle.registration_limits(tx, address))
        with_secret = new.token_endpoint_auth_method != "none"
        name = oauth_apps.plain_name(new.client_name)
        return oauth_apps.register(tx, name, new.redirect_uris, with_secret=with_secret, by_admin=False)

    # Read first, here and below, so that a stranger cannot keep the writer busy.
    await service.database.read(check)
    return await service.database.write(store)


async def exchange(service: Service, request: TokenRequest) -> Tokens:
    def rotate(tx: Transaction) -> Tokens | None:
        connection, secret = _presented(tx, request)
        if oauth_tokens.is_current(tx, connection, secret):
            return oauth_tokens.renew(tx, connection)
        _disconnect(tx, connection, "oauth.reused")
        revoke_grants(tx, clients.c.id == connection.client_id, "a code or refresh token was used twice")
        stop_disallowed(tx, of_people(tx, [connection.person_id]))
        return None

    def renewing_client(tx: Transaction) -> str | None:
        connection, secret = _presented(tx, request)
        return connection.client_id if oauth_tokens.is_current(tx, connection, secret) else None

    # A reuse is never held back, or a thief could put off its detection by using up the allowance.
    if client_id := await service.database.read(renewing_client):
        # Apart from its calls: many apps forget their tokens when a refresh fails.
        count_request(service, f"tokens of {client_id}")
    # Raised out here, or the revocation would be rolled back.
    if tokens := await service.database.write(rotate):
        return tokens
    raise OAuthError(
        "invalid_grant", "That was used before, so the grant is revoked. Authorize the app again."
    )


async def revoke(service: Service, request: Revocation) -> None:
    """An unknown token is no error (RFC 7009). A grant ends with its last connection."""

    def find(tx: Transaction) -> Record | None:
        authenticate_app(tx, request.client_id, request.client_secret)
        return oauth_tokens.connection_behind(tx, request.token, request.client_id)

    def end(tx: Transaction) -> None:
        if connection := find(tx):
            _disconnect(tx, connection, "oauth.disconnected")
            if not tx.first(select(oauth_connections).filter_by(client_id=connection.client_id)):
                revoke_grants(tx, clients.c.id == connection.client_id, "the app gave up its token")
                stop_disallowed(tx, of_people(tx, [connection.person_id]))

    if await service.database.read(find):
        await service.database.write(end)


def _presented(tx: Transaction, request: TokenRequest) -> tuple[Record, str]:
    """Checked before reuse is, so that a code without its verifier can neither be used nor end a grant."""
    authenticate_app(tx, request.client_id, request.client_secret)
    oauth_tokens.check_resource(tx, request.resource)
    kinds = {"authorization_code": (CODE, request.code), "refresh_token": (REFRESH, request.refresh_token)}
    if request.grant_type not in kinds:
        raise OAuthError("unsupported_grant_type", "Use authorization_code or refresh_token.")
    kind, secret = kinds[request.grant_type]
    connection = oauth_tokens.connection_of(tx, kind, secret, request.client_id)
    if connection is None:
        raise OAuthError(
            "invalid_grant",
            "That is missing, wrong, expired, revoked or another app's. Authorize the app again.",
        )
    if kind == CODE and not oauth_tokens.verifier_fits(connection, request.code_verifier):
        raise OAuthError("invalid_grant", "The code_verifier does not fit the code_challenge.")
    # With PKCE, OAuth 2.1 lets an app leave it out.
    redirect_uri = request.redirect_uri or (connection.challenge and connection.redirect_uri)
    if kind == CODE and redirect_uri != connection.redirect_uri:
        raise OAuthError("invalid_grant", "The redirect_uri is not the one that the code was sent to.")
    return connection, secret


def _disconnect(tx: Transaction, connection: Record, action: str) -> None:
    actor = current_principal(tx, connection.person_id, connection.client_id)
    log.record(tx, actor, action, client_id=connection.client_id, app_id=connection.app_id)
    end_connections(tx, oauth_connections.c.id == connection.id)
