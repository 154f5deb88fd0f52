"""Credentials that were made while the clock was ahead get the length that was asked for, counted from now."""

from sqlalchemy import delete, select, update

from sealrun_server.access import origins, people, sessions, sso_accounts
from sealrun_server.access.credentials import credential_proof
from sealrun_server.audit import log
from sealrun_server.store import tables
from sealrun_server.store.tables import clients, credentials, invites
from sealrun_server.store.transaction import Record, Transaction


def redate_credentials(tx: Transaction, future: int) -> None:
    """For those that were made after `future`. None is ever given more time."""
    # Signing in again costs little.
    tx.execute(delete(credentials).where(sessions.BRIEF, credentials.c.created_at > future))
    # They are dead already, but would be listed as active.
    ended = update(credentials).where(credentials.c.proof == "", credentials.c.expires_at > future)
    tx.execute(ended.values(expires_at=tx.now))
    for token in tx.all(select(credentials).where(credentials.c.created_at > future)):
        tx.execute(update(credentials).filter_by(id=token.id).values(created_at=tx.now))
        if token.expires_at:
            _end_by(tx, token, token.expires_at - (token.created_at - tx.now))
    for origin in tx.all(select(tables.origins).where(tables.origins.c.created_at > future)):
        _redate(tx, origin)
    latest = tx.now + sso_accounts.CONFIRMATION_MS
    overlong = tables.people.c.confirmed_until > future + sso_accounts.CONFIRMATION_MS
    for person in tx.all(select(tables.people).where(overlong)):
        people.set_confirmed(tx, person, person.roles, until=latest)


def _redate(tx: Transaction, origin: Record) -> None:
    early = origin.created_at - tx.now
    tx.execute(update(tables.origins).filter_by(id=origin.id).values(created_at=tx.now))
    if origin.kind in (origins.Kind.CLIENT, origins.Kind.GRANT):
        sooner = {"created_at": tx.now, "expires_at": clients.c.expires_at - early}
        tx.execute(update(clients).filter_by(id=origin.id).values(sooner))
    elif origin.kind == origins.Kind.INVITE:
        tx.execute(update(invites).filter_by(id=origin.id).values(expires_at=invites.c.expires_at - early))
    elif origin.kind == origins.Kind.TOKEN and origin.ends_by:
        _end_line_by(tx, origin, origin.ends_by - early)
    else:
        return
    about = {"kind": origin.kind, "credential_id": origin.id, "name": origin.name}
    log.record(tx, None, "credential.redated", seconds_earlier=early // 1000, **about)


def _end_line_by(tx: Transaction, token: Record, end: int) -> None:
    """No token, link or session outlives the token that it came from."""
    line, _ = origins.descend(tx, [token], lambda row: row.kind not in origins.BEARER)
    for each in line:
        later = update(tables.origins).filter_by(id=each.id).where(tables.origins.c.ends_by > end)
        tx.execute(later.values(ends_by=end))
        if row := tx.first(select(credentials).filter_by(id=each.id).where(credentials.c.expires_at > end)):
            _end_by(tx, row, end)


def _end_by(tx: Transaction, token: Record, end: int) -> None:
    """One that was ended, or changed inside the database, gains no proof."""
    holder = token.token_hash, token.person_id, token.client_id
    if token.proof == credential_proof(tx, *holder, token.expires_at):
        values = {"expires_at": end, "proof": credential_proof(tx, *holder, end)}
        tx.execute(update(credentials).filter_by(id=token.id).values(values))
