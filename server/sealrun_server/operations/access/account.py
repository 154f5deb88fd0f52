"""A person's own password and passkeys, and an admin's reset of them."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import update

from sealrun_server.access import origins, passkeys, passwords, sessions
from sealrun_server.access.organization import read_choices
from sealrun_server.access.origins import Kind
from sealrun_server.access.people import find_person, person_by_id
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.operations.access.endings import Ended, Ending, listing_all, retire, revoke, sign_out
from sealrun_server.operations.access.sign_in import Password
from sealrun_server.operations.base import Caller, Input, Name, PasskeyAnswer, moment, operation
from sealrun_server.store.names import check_name
from sealrun_server.store.tables import people
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict, Forbidden, NotFound

_RECENT_MINUTES = 15
_KNOWN_OR_HELD = frozenset({Kind.PASSWORD, Kind.PASSKEY})


class Passkey(BaseModel):
    id: str
    name: str
    created_at: datetime
    used_at: datetime | None


class Account(BaseModel):
    uses_single_sign_on: bool
    has_password: bool
    shortest_password: int = passwords.SHORTEST
    passkeys: list[Passkey]
    passkey_approvals: bool
    why_no_passkeys: str | None


class NewPassword(Input):
    password: Password


class PasskeyName(Input):
    name: Name


class NewPasskey(PasskeyName):
    passkey: PasskeyAnswer


class Reset(Ended):
    person: str
    passkeys_removed: int
    password_removed: bool


@operation(Permission.VIEW)
def show_account(tx: Transaction, principal: Principal) -> Account:
    return Account(
        uses_single_sign_on=_uses_single_sign_on(tx, principal),
        has_password=passwords.stored_hash(tx, principal.person_id) is not None,
        passkeys=[
            Passkey(
                id=each.id,
                name=each.name,
                created_at=moment(each.created_at),
                used_at=moment(each.used_at) if each.used_at else None,
            )
            for each in passkeys.passkeys_of(tx, principal.person_id)
        ],
        passkey_approvals=read_choices(tx).passkey_approvals,
        why_no_passkeys=passkeys.why_unavailable(tx.home.settings),
    )


async def set_password(caller: Caller, new: NewPassword) -> Ended:
    passwords.check_strength(new.password, caller.principal.person_name)
    # Also checked first, so that a refused request takes no place in the queue of hashes.
    await _begin_password(caller)
    return await _set_password(caller, await caller.service.hasher.hash(new.password))


@operation(Permission.VIEW)
def _begin_password(tx: Transaction, principal: Principal) -> None:
    if _uses_single_sign_on(tx, principal):
        raise Forbidden("You sign in through single sign-on, so Sealrun keeps no password for you.")
    _check_present(tx, principal)


@operation(Permission.VIEW, writes=True, harmless=True)
def _set_password(tx: Transaction, principal: Principal, hashed: str) -> Ended:
    _check_present(tx, principal)

    def spares(row: Record) -> bool:
        return bool(row.id == principal.credential_id or row.person_id != principal.person_id)

    def end() -> Ended:
        why = "the password was changed"
        sign_out(tx, principal, principal.person_id, why, keep=principal.credential_id)
        return retire(
            tx,
            principal,
            origins.held_by(tx, principal.person_id, [Kind.PASSWORD]),
            why,
            spares,
            cancels=True,
        )

    ended = listing_all(tx, principal.person_id, end)
    passwords.store_hash(tx, principal.person_id, hashed, principal.credential_id)
    log.record(tx, principal, "password.set")
    return ended


@operation(Permission.VIEW, writes=True, harmless=True)
def remove_password(tx: Transaction, principal: Principal, ending: Ending) -> Ended:
    _check_present(tx, principal)
    password_id = passwords.id_of(tx, principal.person_id)
    if password_id is None:
        return Ended()
    log.record(tx, principal, "password.removed")
    return _revoke_own(tx, principal, password_id, ending, "the password was removed")


@operation(Permission.VIEW, writes=True, harmless=True)
def begin_passkey(tx: Transaction, principal: Principal, new: PasskeyName) -> passkeys.Options:
    """The checks are here: `add_passkey` takes only an answer to this challenge, from this session."""
    # Before the authenticator stores a passkey that would then be refused.
    check_name(new.name, "a passkey")
    session = _check_present(tx, principal)
    if (
        read_choices(tx).passkey_approvals
        and not principal.touched_passkey
        and session.name != sessions.BY_LINK
    ):
        way = "single sign-on" if _uses_single_sign_on(tx, principal) else "a password"
        raise Forbidden(
            f"Passkeys approve requests here, so {way} is not enough to add your first. "
            "Ask an admin for a sign-in link."
        )
    return passkeys.creation_options(tx, principal)


@operation(Permission.VIEW, writes=True, harmless=True)
def add_passkey(tx: Transaction, principal: Principal, new: NewPasskey) -> None:
    name = check_name(new.name, "a passkey")
    passkey_id = passkeys.add_passkey(tx, principal, name, new.passkey)
    log.record(tx, principal, "passkey.added", passkey_id=passkey_id, name=name)


@operation(Permission.VIEW, writes=True, harmless=True)
def remove_passkey(tx: Transaction, principal: Principal, passkey_id: str, ending: Ending) -> Ended:
    held = {each.id: each for each in passkeys.passkeys_of(tx, principal.person_id)}
    if passkey_id not in held:
        raise NotFound("You have no such passkey. Reload the page.")
    if len(held) == 1 and read_choices(tx).passkey_approvals:
        raise Conflict("Approvals need a passkey here, and this is your last. Add another first.")
    _check_present(tx, principal)
    log.record(tx, principal, "passkey.removed", passkey_id=passkey_id, name=held[passkey_id].name)
    return _revoke_own(tx, principal, passkey_id, ending, "a passkey was removed")


@operation(Permission.ADMINISTER, writes=True)
def reset_sign_in(tx: Transaction, principal: Principal, name: str, ending: Ending) -> Reset:
    person = find_person(tx, name)
    if person.id == principal.person_id and read_choices(tx).passkey_approvals:
        raise Conflict("That would leave you without a passkey. Use your Account page, or ask another admin.")

    def is_in_use(row: Record) -> bool:
        """Whoever resets their own sign-in needs something to make the next link with."""
        return bool(row.id == principal.credential_id and row.person_id == person.id)

    ways_in = origins.held_by(tx, person.id, origins.BEARER | _KNOWN_OR_HELD)
    roots = [row for row in ways_in if not is_in_use(row)]
    # Whoever made them, their tokens lie on the person's own computer.
    clients = origins.held_by(tx, person.id, [Kind.CLIENT, Kind.GRANT])
    why = f"the sign-in of {person.name} was reset"
    ended = revoke(tx, principal, roots, ending, why, is_in_use, unless_kept=clients)
    tx.execute(update(people).filter_by(id=person.id).values(sign_in_reset_at=tx.now))
    return _as_reset(tx, principal, person, ended)


def forget_sign_in(tx: Transaction, person: Record) -> Reset:
    """From the server's machine, for an admin who is locked out. Nothing of other people's ends."""
    ways_in = origins.held_by(tx, person.id, origins.BRIEF | _KNOWN_OR_HELD)
    ended = retire(tx, None, ways_in, "the admin was recovered", lambda row: row.person_id != person.id)
    return _as_reset(tx, None, person, ended)


def _as_reset(tx: Transaction, admin: Principal | None, person: Record, ended: Ended) -> Reset:
    kinds = [each.kind for each in ended.ended if each.person == person.name]
    removed: dict[str, Any] = {
        "passkeys_removed": kinds.count(Kind.PASSKEY),
        "password_removed": Kind.PASSWORD in kinds,
    }
    log.record(tx, admin, "person.sign_in_reset", name=person.name, **removed)
    return Reset(person=person.name, **removed, **dict(ended))


def _revoke_own(tx: Transaction, principal: Principal, credential_id: str, ending: Ending, why: str) -> Ended:
    def spares(row: Record) -> bool:
        """The usual reason is that a newer way in has replaced it. Those are all listed on the same page."""
        is_way_in = row.person_id == principal.person_id and row.kind in _KNOWN_OR_HELD
        return bool(is_way_in or row.id == principal.credential_id)

    def end() -> Ended:
        ended = revoke(tx, principal, [origins.origin_of(tx, credential_id)], ending, why, spares)
        sign_out(tx, principal, principal.person_id, why, keep=principal.credential_id)
        return ended

    return listing_all(tx, principal.person_id, end)


def _uses_single_sign_on(tx: Transaction, principal: Principal) -> bool:
    return person_by_id(tx, principal.person_id).confirmed_until is not None


def _check_present(tx: Transaction, principal: Principal) -> Record:
    """A cookie alone must not change how its owner signs in. Gives the session."""
    session = sessions.session_of(tx, principal)
    if session is None:
        raise Forbidden("Passwords and passkeys are changed in the console. Sign in there.")
    if principal.touched_passkey:
        return session
    if passkeys.passkeys_of(tx, principal.person_id):
        raise passkeys.PasskeyNeeded("Confirm this change with a passkey that you already have.")
    if tx.now - session.created_at > _RECENT_MINUTES * 60_000:
        raise Forbidden(f"You signed in over {_RECENT_MINUTES} minutes ago. Sign out and in again first.")
    return session
