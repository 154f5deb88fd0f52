"""What every way of ending access shares: seeing the list first, keeping some of it, and saying what ended."""

from collections.abc import Callable, Container, Sequence
from datetime import datetime

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import select, update

from sealrun_server.access import endings, origins
from sealrun_server.access.origins import Kind
from sealrun_server.access.people import find_person, names_of
from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.access.sessions import end_sessions
from sealrun_server.audit import log
from sealrun_server.operations.base import Name, Rehearsable, moment
from sealrun_server.runs import recheck
from sealrun_server.store import tables
from sealrun_server.store.names import name_key
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Forbidden

EVERYONE = "*"
Spares = Callable[[Record], bool]


class Ending(Rehearsable):
    keep: list[Name] = Field(
        [],
        max_length=1000,
        description="People whose credentials stay, single credentials by their ids, or * for everyone else's",
    )
    keep_until: AwareDatetime | None = Field(
        None, description="Keep none that was made after this, such as the newest that a dry run listed"
    )


class Credential(BaseModel):
    id: str
    kind: Kind
    person: str | None = Field(description="Whom it stands for. An invite stands for nobody")
    name: str
    made_by: str | None
    created_at: datetime
    keepable: bool = Field(description="False for what was itself named, which ends whatever is kept")


class Ended(BaseModel):
    ended: list[Credential] = []
    kept: list[Credential] = []


def revoke(
    tx: Transaction,
    principal: Principal,
    roots: Sequence[Record],
    ending: Ending,
    why: str,
    spares: Spares = lambda _: False,
    unless_kept: Sequence[Record] = (),
) -> Ended:
    """Ends the roots, whatever is kept, and what they led to. `unless_kept` are more of the same holder's."""
    holder_id = next((row.person_id for row in (*roots, *unless_kept)), None)
    first = [*origins.children(tx, roots), *unless_kept]
    return _revoke(tx, principal, roots, first, ending, why, spares, holder_id)


def listing_all(tx: Transaction, person_id: str, action: Callable[[], Ended]) -> Ended:
    """Does that, and adds to its list the person's credentials that it ended by other means."""
    before = endings.working(tx, origins.held_by(tx, person_id))
    listed = action()
    lost = {row.id for row in before} - {row.id for row in endings.working(tx, before)}
    unlisted = lost - {each.id for each in listed.ended}
    return Ended(
        ended=[*_described(tx, [row for row in before if row.id in unlisted], ()), *listed.ended],
        kept=[each for each in listed.kept if each.id not in lost],
    )


def sign_out(tx: Transaction, actor: Principal, person_id: str, why: str, *, keep: str | None = None) -> None:
    """End their sessions and links, and cancel what those asked for."""
    _cancel_asked_with(tx, end_sessions(tx, actor, person_id, why, keep=keep))


def revoke_made_for_others(
    tx: Transaction, principal: Principal, person: Record, ending: Ending, why: str
) -> Ended:
    made = origins.made_for_others(tx, person.id)
    ended = _revoke(tx, principal, [], made, ending, why, lambda _: False, person.id)
    tx.execute(update(tables.people).filter_by(id=person.id).values(made_revoked_at=tx.now))
    # An admin has now decided about each.
    origins.suspend_made_by(tx, person, on=False)
    return ended


def retire(
    tx: Transaction,
    actor: Principal | None,
    roots: Sequence[Record],
    why: str,
    spares: Spares,
    *,
    cancels: bool = False,
) -> Ended:
    """For a routine end, such as a logout: only tokens, links and sessions go with it."""
    reached, _ = origins.descend(
        tx, origins.children(tx, roots), lambda row: row.kind not in origins.BEARER or spares(row)
    )
    gone = _once([*roots, *reached])
    if cancels:
        _cancel_asked_with(tx, gone)
    return Ended(ended=_described(tx, endings.end(tx, actor, gone, why), ()))


def _revoke(
    tx: Transaction,
    principal: Principal,
    roots: Sequence[Record],
    first: Sequence[Record],
    ending: Ending,
    why: str,
    spares: Spares,
    holder_id: str | None,
) -> Ended:
    is_kept, root_ids = _keeper(tx, principal, ending, holder_id), {row.id for row in roots}
    reached, stopped = origins.descend(
        tx, first, lambda row: row.id not in root_ids and (spares(row) or is_kept(row))
    )
    gone = _once([*roots, *reached])
    ended = endings.end(tx, principal, gone, why)
    origins.note_revoked(tx, gone)
    kept = endings.working(tx, origins.descend(tx, filter(is_kept, stopped))[0])
    if kept:
        log.record(tx, principal, "credential.kept", credential_ids=[row.id for row in kept], why=why)
    _cancel_asked_with(tx, gone)
    recheck.stop_disallowed(tx, recheck.of_people(tx, {row.person_id for row in gone}))
    return Ended(
        ended=_described(tx, ended, {row.id for row in gone} - root_ids),
        kept=_described(tx, kept, {row.id for row in kept}),
    )


def _cancel_asked_with(tx: Transaction, ended: Sequence[Record]) -> None:
    ids, holders = {row.id for row in ended}, {row.person_id for row in ended if row.kind == Kind.TOKEN}
    theirs = [
        each
        for each in recheck.still_to_start(tx)
        # Release 0.1.0 did not record the credential, so it may have been any of the person's tokens.
        if each.credential_id in ids
        or (not (each.credential_id or each.parent_id) and each.requester in holders)
    ]
    recheck.cancel(tx, theirs, "the credential that asked for it was revoked")


def _keeper(tx: Transaction, principal: Principal, ending: Ending, holder_id: str | None) -> Spares:
    is_admin, keep = principal.holds(PersonRole.ADMIN), ending.keep
    by_id = select(tables.origins.c.id).where(tables.origins.c.id.in_([name_key(each) for each in keep]))
    ids = {row.id for row in tx.all(by_id)}
    names = {each for each in keep if each != EVERYONE and name_key(each) not in ids}
    if not is_admin and set(map(name_key, names)) - {name_key(principal.person_name)}:
        raise Forbidden("Only an admin chooses whether other people's credentials stay. Leave out `keep`.")
    ids |= {find_person(tx, name).id for name in names}
    # What someone made for others while they were an admin was kept by another admin's choice.
    keeps_others = EVERYONE in keep or not is_admin

    def is_kept(row: Record) -> bool:
        if is_admin and ending.keep_until and moment(row.created_at) > ending.keep_until:
            return False
        return row.id in ids or row.person_id in ids or (keeps_others and row.person_id != holder_id)

    return is_kept


def _once(rows: Sequence[Record]) -> list[Record]:
    return list({row.id: row for row in rows}.values())


def _described(tx: Transaction, rows: Sequence[Record], keepable: Container[str]) -> list[Credential]:
    holders = names_of(tx, [row.person_id for row in rows])
    makers = origins.makers_of(tx, [row.id for row in rows])
    described = [
        Credential(
            id=row.id,
            kind=row.kind,
            person=holders.get(row.person_id),
            name=row.name,
            made_by=makers.get(row.id),
            created_at=moment(row.created_at),
            keepable=row.id in keepable,
        )
        for row in rows
    ]
    return sorted(described, key=lambda each: (each.person or "", each.created_at))
