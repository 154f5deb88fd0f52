"""People and their roles."""

from collections import defaultdict
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select

from sealrun_server.access import origins
from sealrun_server.access import people as directory
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.access.sessions import end_sessions
from sealrun_server.audit import log
from sealrun_server.operations.access.endings import (
    Ended,
    Ending,
    listing_all,
    revoke_made_for_others,
    sign_out,
)
from sealrun_server.operations.base import WHOLE, Input, Name, Span, moment, operation
from sealrun_server.operations.changes import Change
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.tables import group_members, groups, people
from sealrun_server.store.transaction import Record, Transaction


class Person(BaseModel):
    id: str
    name: str
    roles: list[PersonRole]
    groups: list[str]
    disabled: bool
    disabled_at: datetime | None = None
    made_suspended: bool = Field(
        description="What they made for others is suspended, as single sign-on no longer confirms them as an admin"
    )


class ChangedPerson(Ended, Person):
    pass


class NewPerson(Input):
    name: Name
    roles: list[PersonRole] = Field([], max_length=20)


class PersonChange(Change):
    roles: list[PersonRole] | None = Field(None, max_length=20)
    disabled: bool | None = None


@operation(Permission.VIEW)
def who_am_i(tx: Transaction, principal: Principal) -> Person:
    return _people(tx, people.c.id == principal.person_id)[0]


@operation(Permission.ADMINISTER)
def list_people(tx: Transaction, _: Principal, span: Span = WHOLE) -> list[Person]:
    some = select(people.c.id).order_by(people.c.name_key).offset(span.offset).limit(span.limit)
    return _people(tx, people.c.id.in_(some.correlate(None)))


@operation(Permission.ADMINISTER, writes=True)
def add_person(tx: Transaction, principal: Principal, new: NewPerson) -> Person:
    [person] = _people(tx, people.c.id == directory.add_person(tx, new.name, new.roles))
    log.record(tx, principal, "person.added", name=person.name, roles=person.roles)
    return person


def _only_disables(tx: Transaction, name: str, change: PersonChange, ending: Ending) -> bool:
    """Keeping what is suspended makes it work again."""
    restores = bool(ending.keep) and directory.find_person(tx, name).made_suspended
    return change.model_dump(exclude_none=True) == {"disabled": True} and not restores


@operation(Permission.ADMINISTER, writes=True, harmless=_only_disables)
def change_person(
    tx: Transaction, principal: Principal, name: str, change: PersonChange, ending: Ending
) -> ChangedPerson:
    person = directory.find_person(tx, name)
    change.check_seen(person.name, _people(tx, people.c.id == person.id)[0])
    ended = listing_all(tx, person.id, lambda: _change(tx, principal, person, change, ending))
    stop_disallowed(tx, of_people(tx, [person.id]))
    return ChangedPerson(**dict(_people(tx, people.c.id == person.id)[0]), **dict(ended))


def _change(tx: Transaction, admin: Principal, person: Record, change: PersonChange, ending: Ending) -> Ended:
    directory.change_person(tx, person, change.roles, change.disabled)
    [changed] = _people(tx, people.c.id == person.id)
    log.record(tx, admin, "person.changed", name=person.name, roles=changed.roles, disabled=changed.disabled)
    was_admin = PersonRole.ADMIN in person.roles or person.made_suspended
    is_demoted = change.roles is not None and was_admin and PersonRole.ADMIN not in changed.roles
    if change.disabled or is_demoted:
        why = f"{person.name} was disabled" if change.disabled else f"{person.name} is no longer an admin"
        sign_out(tx, admin, person.id, why)
        # Whoever makes a credential for someone else has seen its secret.
        return revoke_made_for_others(tx, admin, person, ending, why)
    if changed.roles != person.roles:
        end_sessions(tx, admin, person.id, "their roles changed")
    if change.roles is not None and person.confirmed_until is None:
        origins.suspend_made_by(tx, person, on=False)
    return Ended()


def _people(tx: Transaction, which: ColumnElement[bool]) -> list[Person]:
    memberships = select(people.c.id, groups.c.name).select_from(group_members.join(groups).join(people))
    member_of = defaultdict(list)
    for row in tx.all(memberships.where(which).order_by(groups.c.name_key)):
        member_of[row.id].append(row.name)
    return [
        Person.model_validate(row._asdict() | {"groups": member_of[row.id], "disabled_at": _disabled_at(row)})
        for row in tx.all(select(people).where(which).order_by(people.c.name_key))
    ]


def _disabled_at(person: Record) -> datetime | None:
    """Disabling someone also revokes what they made for others."""
    return moment(person.made_revoked_at) if person.disabled and person.made_revoked_at else None
