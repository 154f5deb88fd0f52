"""Signing in through the OpenID provider."""

from functools import partial
from typing import Any

from pydantic import BaseModel

from sealrun_server.access import sessions, throttle
from sealrun_server.access import sso_accounts as accounts
from sealrun_server.access.credentials import current_principal
from sealrun_server.access.sso_flow import Flow, new_flow, open_flow, seal_flow
from sealrun_server.access.sso_identity import Identity, NotAdmitted, ProviderFault
from sealrun_server.audit import log
from sealrun_server.operations.access.sso_watch import refuse
from sealrun_server.operations.service import Service
from sealrun_server.runs.recheck import stop_disallowed
from sealrun_server.store.transaction import Transaction, now_ms
from sealrun_shared.errors import Forbidden, SealrunError
from sealrun_shared.text import quoted

_METHOD = "single sign-on"


class Answer(BaseModel):
    """The query that the provider sends the browser back with."""

    state: str = ""
    code: str = ""
    iss: str | None = None
    error: str = "no code"
    error_description: str = "no reason given"


async def begin(service: Service, next_path: str) -> tuple[str, str]:
    """Where to send the browser, and what it must bring back."""
    flow = new_flow(next_path, now_ms())
    return await service.sso.provider.authorization_url(flow), seal_flow(service.home.vault, flow)


def flow_of(service: Service, cookie: str, answer: Answer) -> Flow | None:
    return open_flow(service.home.vault, cookie, answer.state, now_ms())


async def finish(service: Service, flow: Flow | None, answer: Answer, address: str) -> str:
    """A new session's token."""
    provider, database, asked_at = service.sso.provider, service.database, now_ms()
    await database.write(lambda tx: throttle.charge(tx, throttle.sso_limits(tx, address)))
    identity = None
    try:
        if flow is None:
            raise Forbidden("This sign-in took too long, or was begun in another browser. Start it again.")
        if answer.iss not in (None, service.home.settings.sso_issuer):
            raise ProviderFault("the answer names another issuer")
        if not answer.code:
            said = quoted(f"{answer.error}: {answer.error_description}", 200)
            raise Forbidden(f"The provider did not sign you in: {said}. Try again, or ask an admin.")
        identity, refresh_token = await provider.redeem(answer.code, flow)
        return await database.write(
            partial(
                _start, identity=identity, refresh_token=refresh_token, asked_at=asked_at, address=address
            )
        )
    except SealrunError as error:
        await database.write(partial(_record_failure, identity=identity, error=error, address=address))
        raise


def _start(tx: Transaction, identity: Identity, refresh_token: str, asked_at: int, address: str) -> str:
    account = accounts.admit(tx, identity)
    if accounts.confirm(tx, account, identity, asked_at):
        stop_disallowed(tx)
    accounts.keep_refresh_token(tx, account.person_id, refresh_token)
    principal = current_principal(tx, account.person_id, None)
    if principal is None:
        raise Forbidden("Your account is disabled in Sealrun. Ask an admin to enable it.")
    throttle.refund(tx, throttle.sso_limits(tx, address))
    return sessions.start_session(tx, principal, _METHOD, address, None)


def _record_failure(tx: Transaction, identity: Identity | None, error: SealrunError, address: str) -> None:
    who: dict[str, Any] = {"subject": identity.subject, "account": identity.name} if identity else {}
    log.record(tx, None, "person.sign_in_failed", method=_METHOD, address=address, why=error.message, **who)
    if identity and isinstance(error, NotAdmitted) and (known := accounts.find(tx, subject=identity.subject)):
        refuse(tx, known.person_id, error)
