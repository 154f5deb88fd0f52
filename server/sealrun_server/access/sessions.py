"""Console sessions, and the one-time links that start one."""

from sqlalchemy import delete, select

from sealrun_server.access import endings, origins
from sealrun_server.access.credentials import Audience, authenticate, issue_token
from sealrun_server.access.principal import Principal
from sealrun_server.access.throttle import remember_address
from sealrun_server.audit import log
from sealrun_server.store.tables import credentials
from sealrun_server.store.transaction import Record, Transaction
from sealrun_server.store.witnessed import witnessed_now

SESSION_SECONDS = 12 * 3600
LINK_SECONDS = 3600
# A session is named after how it began.
BY_LINK = "link"
BRIEF = credentials.c.audience.in_([Audience.CONSOLE, Audience.LINK, Audience.LOGIN])


def start_session(
    tx: Transaction, principal: Principal, method: str, address: str, made_by: str | None
) -> str:
    """The cookie's value."""
    past = witnessed_now(tx, SESSION_SECONDS * 1000)
    tx.execute(delete(credentials).where(BRIEF, credentials.c.expires_at <= past))
    origins.forget_spent(tx, principal.person_id)
    log.record(tx, principal, "person.signed_in", method=method, address=address)
    remember_address(tx, principal.person_name, address)
    expires_at = tx.now + SESSION_SECONDS * 1000
    return issue_token(
        tx, principal.person_id, method, audience=Audience.CONSOLE, expires_at=expires_at, made_by=made_by
    )[1]


def session_of(tx: Transaction, principal: Principal, audience: Audience = Audience.CONSOLE) -> Record | None:
    return tx.first(select(credentials).filter_by(id=principal.credential_id, audience=audience))


def end_sessions(
    tx: Transaction, actor: log.Actor | None, person_id: str, why: str, *, keep: str | None = None
) -> list[Record]:
    """Their links too, but nothing that those led to. Gives the origins of those that worked."""
    theirs = [row for row in origins.held_by(tx, person_id, origins.BRIEF) if row.id != keep]
    return endings.end(tx, actor, theirs, why)


def end_everyones_sessions(tx: Transaction, *, keep: str | None) -> None:
    tx.execute(delete(credentials).where(BRIEF, credentials.c.id != keep))


def end_session(tx: Transaction, principal: Principal) -> None:
    tx.execute(delete(credentials).where(BRIEF, credentials.c.id == principal.credential_id))


def sign_in_link(tx: Transaction, maker: Principal, person_id: str) -> tuple[str, int]:
    """Its address and its end. The secret is in the fragment, which reaches no proxy's log and no link previewer."""
    expires_at = tx.now + LINK_SECONDS * 1000
    link_id, token = issue_token(
        tx,
        person_id,
        "sign-in link",
        audience=Audience.LINK,
        expires_at=expires_at,
        made_by=maker.credential_id,
    )
    ends_at = tx.scalar(select(credentials.c.expires_at).filter_by(id=link_id))
    return f"{tx.home.settings.url}/sign-in#{token}", ends_at


def redeem_link(tx: Transaction, token: str, address: str) -> str:
    principal = authenticate(tx, token, Audience.LINK)
    end_session(tx, principal)
    return start_session(tx, principal, BY_LINK, address, principal.credential_id)
