"""Personal API tokens."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select, true, update

from sealrun_server.access import origins
from sealrun_server.access.credentials import Audience, issue_token
from sealrun_server.access.people import find_person
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.operations.access.endings import Ended, Ending, retire, revoke
from sealrun_server.operations.base import (
    DAY_SECONDS,
    WHOLE,
    Input,
    Lifetime,
    Name,
    OtherPerson,
    Span,
    moment,
    operation,
)
from sealrun_server.store import tables
from sealrun_server.store.names import check_name, name_key
from sealrun_server.store.tables import credentials, people
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Forbidden, NotFound
from sealrun_shared.text import quoted

State = Literal["active", "suspended", "ended"]
_TOKENS = (
    select(credentials, people.c.name.label("person"), people.c.disabled, tables.origins.c.suspended)
    .join(people, people.c.id == credentials.c.person_id)
    .join(tables.origins, tables.origins.c.id == credentials.c.id)
    .where(credentials.c.audience == Audience.API)
    .order_by(credentials.c.id)
)


class NewToken(Input):
    name: Name = Field(description="What it is for")
    person: OtherPerson | None = Field(None, description="For someone else; admins only")
    expires_seconds: Lifetime = Field(
        90 * DAY_SECONDS, description="At most as long as the token that makes it"
    )


class Token(BaseModel):
    id: str
    name: str
    person: str
    made_by: str | None = Field(description="Whose token or session made it, where that is recorded")
    state: State
    created_at: datetime
    expires_at: datetime | None


class IssuedToken(Token):
    token: str = Field(description="Shown once; only a digest is stored")
    shortened: bool = Field(description="It ends sooner than was asked, with the token that made it")


class EndedToken(Ended, Token):
    pass


@operation(Permission.VIEW, writes=True)
def create_token(tx: Transaction, principal: Principal, new: NewToken) -> IssuedToken:
    return make_token(tx, principal, new)


def make_token(tx: Transaction, principal: Principal, new: NewToken) -> IssuedToken:
    for_other = new.person is not None and name_key(new.person) != name_key(principal.person_name)
    if for_other and not principal.holds(PersonRole.ADMIN):
        raise Forbidden("Only an admin can make a token for someone else.")
    person, name = find_person(tx, new.person or principal.person_name), check_name(new.name, "a token")
    asked = tx.now + new.expires_seconds * 1000
    token_id, token = issue_token(tx, person.id, name, expires_at=asked, made_by=principal.credential_id)
    [row] = tx.all(_TOKENS.where(credentials.c.id == token_id))
    made = {"holder": person.name, "name": name, "with_token": principal.credential_id}
    log.record(
        tx, principal, "token.created", token_id=token_id, seconds=(row.expires_at - tx.now) // 1000, **made
    )
    return IssuedToken(**dict(_described(tx, [row])[0]), token=token, shortened=row.expires_at < asked)


@operation(Permission.VIEW)
def list_tokens(tx: Transaction, principal: Principal, span: Span = WHOLE) -> list[Token]:
    return _described(tx, tx.all(_TOKENS.where(_in_reach(principal)).offset(span.offset).limit(span.limit)))


@operation(Permission.VIEW, writes=True, harmless=True)
def revoke_token(tx: Transaction, principal: Principal, token_id: str, ending: Ending) -> EndedToken:
    token = _find_token(tx, principal, token_id)
    ended = revoke(
        tx, principal, [origins.origin_of(tx, token.id)], ending, f"the token {token.id} was revoked"
    )
    return _with_ended(tx, token, ended)


@operation(Permission.VIEW, writes=True, harmless=True)
def expire_token(tx: Transaction, principal: Principal, token_id: str) -> EndedToken:
    """As if its time had run out now."""
    token = _find_token(tx, principal, token_id)
    tx.execute(update(credentials).filter_by(id=token.id).values(expires_at=tx.now))
    log.record(tx, principal, "token.expired", token_id=token.id, holder=token.person, name=token.name)

    def spares(row: Record) -> bool:
        # A new login ends the one before it, which may have made it.
        is_anothers = row.person_id != principal.person_id and not principal.holds(PersonRole.ADMIN)
        return is_anothers or row.id == principal.credential_id

    ended = retire(
        tx, principal, [origins.origin_of(tx, token.id)], f"the token {token.id} was ended", spares
    )
    return _with_ended(tx, token, ended)


def _with_ended(tx: Transaction, token: Token, ended: Ended) -> EndedToken:
    now = moment(tx.now)
    as_it_is = dict(token) | {"state": "ended", "expires_at": min(token.expires_at or now, now)}
    return EndedToken(**as_it_is, **dict(ended))


def _find_token(tx: Transaction, principal: Principal, token_id: str) -> Token:
    row = tx.first(_TOKENS.where(_in_reach(principal), credentials.c.id == name_key(token_id)))
    if row is None:
        raise NotFound(
            f"You can see no token with the id {quoted(token_id)}. It may have ended already. See `sealrun token list`."
        )
    return _described(tx, [row])[0]


def _in_reach(principal: Principal) -> ColumnElement[bool]:
    return true() if principal.holds(PersonRole.ADMIN) else credentials.c.person_id == principal.person_id


def _described(tx: Transaction, rows: Sequence[Record]) -> list[Token]:
    makers = origins.makers_of(tx, [row.id for row in rows])
    return [
        Token(
            id=row.id,
            name=row.name,
            person=row.person,
            made_by=makers.get(row.id),
            state=_state(tx, row),
            created_at=moment(row.created_at),
            expires_at=moment(row.expires_at) if row.expires_at else None,
        )
        for row in rows
    ]


def _state(tx: Transaction, token: Record) -> State:
    if token.expires_at and token.expires_at <= tx.now:
        return "ended"
    return "suspended" if token.suspended or token.disabled else "active"
