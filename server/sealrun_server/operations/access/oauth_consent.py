"""An app's request for access, and a person's answer to it."""

import itertools
import re
from dataclasses import dataclass
from typing import Annotated

from msgspec import convert
from pydantic import BaseModel, Field
from sqlalchemy import insert, select, update

from sealrun_server.access import oauth_redirects, oauth_tokens, origins
from sealrun_server.access.credentials import BY_OAUTH, Audience, authenticate
from sealrun_server.access.groups import person_scopes
from sealrun_server.access.oauth_apps import App, find_app, note_authorized
from sealrun_server.access.oauth_grants import LIVE_GRANTS, end_connections
from sealrun_server.access.oauth_redirects import THIS_COMPUTER, document_host
from sealrun_server.access.organization import read_choices
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.access.scope import Scope
from sealrun_server.audit import log
from sealrun_server.connectors.register import connector_names
from sealrun_server.operations.access.oauth_limits import inherit_limits
from sealrun_server.operations.access.oauth_tokens import Parameter
from sealrun_server.operations.access.scopes import ScopeText, scope_summary, scope_text, stored_scope
from sealrun_server.operations.base import DAY_SECONDS, Caller, Input, Name, operation, sign_in
from sealrun_server.operations.changes import Change
from sealrun_server.operations.service import Service
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import clients, oauth_connections, oauth_grants
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict, Forbidden, Invalid, Unauthenticated
from sealrun_shared.text import quoted

MOST_GRANTS = 50
_CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


class Authorization(BaseModel):
    """The query that an app sends a browser with. Unknown parameters are ignored, as OAuth requires."""

    client_id: Parameter
    response_type: Parameter
    redirect_uri: Parameter | None = None
    state: Annotated[str, Field(max_length=4000)] | None = None
    code_challenge: Parameter | None = None
    code_challenge_method: Parameter | None = None
    resource: Parameter | None = None


class Consent(Change):
    request: Authorization
    scope: ScopeText = Field(description="Naming no device means all of its owner's")
    expires_seconds: int = Field(ge=1, le=365 * DAY_SECONDS)


class TokenConsent(Input):
    request: Authorization
    token: Name


class Granted(BaseModel):
    scope: ScopeText | None = Field(description="That of the grant which this app already has")


class Answer(BaseModel):
    redirect: str


@dataclass(frozen=True)
class Asking:
    """A request that has passed every check."""

    request: Authorization
    app: App
    redirect_uri: str
    issuer: str

    @property
    def destination(self) -> str:
        return oauth_redirects.destination(self.redirect_uri)

    @property
    def is_local(self) -> bool:
        return not self.redirect_uri.startswith("https:")

    @property
    def publisher(self) -> str | None:
        return document_host(self.app.id)

    @property
    def app_key(self) -> str:
        """An app that registers itself gets a new id each time."""
        if self.app.by_admin or self.publisher:
            return self.app.id
        return f"{self.app.name}: {THIS_COMPUTER if self.destination == THIS_COMPUTER else self.redirect_uri}"

    def answer(self, **values: str) -> str:
        return oauth_redirects.with_answer(
            self.redirect_uri, **values, state=self.request.state, iss=self.issuer
        )


@dataclass(frozen=True)
class Question:
    asking: Asking
    granted: Granted
    # Those that the person may use, and so pass on.
    connectors: list[str]


async def question(caller: Caller, request: Authorization) -> Question:
    await _check_may_consent(caller)
    return await _question(caller, request, await _described(caller.service, request))


async def consent(caller: Caller, given: Consent) -> Answer:
    await _check_may_consent(caller)
    return await _consent(caller, given, await _described(caller.service, given.request))


async def consent_with_token(service: Service, given: TokenConsent) -> Answer:
    """For an app that was given a static token and ignores it. It gets what that token gives, and no more."""
    token = given.token.strip()
    if token.startswith(BY_OAUTH):
        raise Unauthenticated("That is an access token. Give the token that `sealrun client add` printed.")
    await sign_in(service, token, Audience.MCP)
    described = await _described(service, given.request)

    def connect(tx: Transaction) -> Answer:
        holder, asking = authenticate(tx, token, Audience.MCP), _checked(tx, given.request, described)
        log.record(tx, holder, "oauth.connected", app=asking.app.name, redirect_uri=asking.redirect_uri)
        return _with_code(tx, asking, holder.person_id, holder.id, holder.id, None)

    return await service.database.write(connect)


@operation(Permission.VIEW)
def summarise(_: Transaction, principal: Principal, scope: ScopeText) -> str:
    """What a grant with that scope would allow."""
    whole = scope.model_copy(update={"all_devices": not scope.names_devices})
    return scope_summary(whole, owner=principal.person_name)


@operation(Permission.VIEW)
def _check_may_consent(tx: Transaction, principal: Principal) -> None:
    if read_choices(tx).admins_only_oauth and not principal.holds(PersonRole.ADMIN):
        raise Forbidden("In this organization only admins connect AI clients. Ask one for a client token.")


@operation(Permission.VIEW)
def _question(
    tx: Transaction, principal: Principal, request: Authorization, described: App | None
) -> Question:
    asking = _checked(tx, request, described)
    earlier = _earlier_grant(tx, principal, asking)
    return Question(asking, _granted(tx, earlier), _usable_connectors(tx, principal))


@operation(Permission.VIEW, writes=True)
def _consent(tx: Transaction, principal: Principal, given: Consent, described: App | None) -> Answer:
    asking, judge = _checked(tx, given.request, described), Judge(tx, principal)
    earlier = _earlier_grant(tx, principal, asking)
    given.check_seen("this app's grant", _granted(tx, earlier))
    if closed := set(map(name_key, given.scope.connectors)).difference(_usable_connectors(tx, principal)):
        raise Forbidden(
            f"You may use no connector {quoted(min(closed))}, so you cannot pass it on. Leave it out, or ask an admin."
        )
    for name in given.scope.devices:
        # Or the next step's errors would name devices that are not theirs to see.
        judge.device(name)
    scope = stored_scope(tx, given.scope, all_unless_named=True)
    if earlier and (earlier.scope["tools"] or earlier.scope["tool_tags"]):
        # The page offers no choice of tools, so one that is there was an admin's.
        scope |= {part: earlier.scope[part] for part in ("tools", "tool_tags")}
    ends_at = tx.now + given.expires_seconds * 1000
    terms = {"scope": scope, "expires_at": ends_at}
    if earlier:
        client_id, name = earlier.id, earlier.name
        if convert(scope, Scope) != convert(earlier.scope, Scope) or earlier.expires_at <= tx.now:
            # They were given something else, and may be another program under the same name.
            end_connections(tx, oauth_connections.c.client_id == client_id)
        tx.execute(update(clients).filter_by(id=client_id).values(terms))
    else:
        client_id, name = new_id("cli"), _free_name(tx, principal, asking.app)
        named = {"id": client_id, "name": name, "name_key": name_key(name)}
        tx.execute(insert(clients), **named, owner_id=principal.person_id, created_at=tx.now, **terms)
        origins.record(tx, client_id, origins.Kind.GRANT, principal.person_id, name, principal.credential_id)
        tx.execute(
            insert(oauth_grants), client_id=client_id, app_key=asking.app_key, destination=asking.destination
        )
    inherit_limits(tx, principal.person_id, client_id)
    about = {"app_id": asking.app.id, "redirect_uri": asking.redirect_uri}
    log.record(tx, principal, "client.authorized", name=name, client_id=client_id, **about, **terms)
    if earlier:
        stop_disallowed(tx, of_people(tx, [principal.person_id]))
    return _with_code(tx, asking, principal.person_id, client_id, principal.credential_id, ends_at)


async def _described(service: Service, request: Authorization) -> App | None:
    if document_host(request.client_id) is None:
        return None
    from sealrun_server.operations.access.oauth_documents import fetch_app

    return await fetch_app(service.home.settings, request.client_id)


def _checked(tx: Transaction, request: Authorization, described: App | None) -> Asking:
    app = described or find_app(tx, request.client_id)
    uri = request.redirect_uri or (app.redirect_uris[0] if len(app.redirect_uris) == 1 else "")
    if not any(oauth_redirects.matches(registered, uri) for registered in app.redirect_uris):
        raise Invalid(f"The app did not register the redirect URI {quoted(uri)}, so nothing is sent there.")
    oauth_redirects.destination(uri)
    if request.response_type != "code":
        raise Invalid("The app must ask with response_type=code. Tell its maker.")
    has_pkce = request.code_challenge_method == "S256" and _CHALLENGE.fullmatch(request.code_challenge or "")
    if not has_pkce and (request.code_challenge or not (app.by_admin and app.secret_hash)):
        raise Invalid(
            "The app must use PKCE with S256. If it cannot, an admin can register it with "
            "`sealrun client app add --secret`."
        )
    oauth_tokens.check_resource(tx, request.resource)
    return Asking(request, app, uri, tx.home.settings.url)


def _earlier_grant(tx: Transaction, principal: Principal, asking: Asking) -> Record | None:
    theirs = LIVE_GRANTS.where(clients.c.owner_id == principal.person_id)
    # Any local program can ask under a hosted app's id, and must not join that app's grant.
    same = oauth_grants.c.app_key == asking.app_key, oauth_grants.c.destination == asking.destination
    return tx.first(theirs.where(*same))


def _granted(tx: Transaction, earlier: Record | None) -> Granted:
    return Granted(scope=scope_text(tx, earlier.scope) if earlier else None)


def _usable_connectors(tx: Transaction, principal: Principal) -> list[str]:
    scopes = person_scopes(tx, principal)
    return [name for name in connector_names(tx) if any(scope.covers_connector(name) for scope in scopes)]


def _free_name(tx: Transaction, principal: Principal, app: App) -> str:
    if len(tx.all(LIVE_GRANTS.where(clients.c.owner_id == principal.person_id))) >= MOST_GRANTS:
        raise Conflict(f"You have authorized {MOST_GRANTS} apps. Revoke one under AI clients first.")
    first = f"{app.name[:50]} ({principal.person_name[:60]})"
    names = itertools.chain([first], (f"{first} {number}" for number in itertools.count(2)))
    return next(name for name in names if not tx.first(select(clients).filter_by(name_key=name_key(name))))


def _with_code(
    tx: Transaction,
    asking: Asking,
    person_id: str,
    client_id: str,
    made_by: str | None,
    ends_at: int | None,
) -> Answer:
    note_authorized(tx, asking.app)
    code = oauth_tokens.begin_connection(
        tx,
        person_id=person_id,
        client_id=client_id,
        app_id=asking.app.id,
        redirect_uri=asking.redirect_uri,
        challenge=asking.request.code_challenge or None,
        app_name=asking.app.name,
        made_by=made_by,
        ends_at=ends_at,
    )
    return Answer(redirect=asking.answer(code=code))
