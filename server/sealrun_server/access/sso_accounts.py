"""Which person an account at the provider is, what its groups give them, and until when."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import delete, insert, select, update

from sealrun_server.access import origins, people
from sealrun_server.access.credentials import Audience
from sealrun_server.access.oauth_grants import end_client, revoke_grants_of
from sealrun_server.access.passwords import remove_password
from sealrun_server.access.principal import PersonRole
from sealrun_server.access.sessions import end_sessions
from sealrun_server.access.sso_identity import Identity, NotAdmitted, Refused, account_key
from sealrun_server.audit import log
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import clients, credentials, group_members, groups, sso_accounts
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict
from sealrun_shared.text import quoted

# How long the provider's word lasts, from when it was asked.
CONFIRMATION_MS = 3_600_000
_PROVEN = ("person_id", "issuer", "subject", "expected_name", "mapped_roles", "mapped_group_ids")
_UNKNOWN = "This account is in no group that has access to Sealrun. Ask an admin for access."


def account_of(tx: Transaction, person_id: str) -> Record | None:
    return tx.first(select(sso_accounts).filter_by(person_id=person_id))


def link(tx: Transaction, person: Record, *, expected_name: str | None, subject: str | None) -> Record:
    """From now on the person has access only while the provider confirms them."""
    unlink(tx, person)
    key = expected_name and account_key(expected_name)
    for taken in (subject and find(tx, subject=subject), key and find(tx, expected_name=key)):
        if taken:
            holder = people.person_by_id(tx, taken.person_id).name
            raise Conflict(f"That account is already linked to {holder}. Unlink them first.")
    values: dict[str, Any] = {
        "person_id": person.id,
        "issuer": tx.home.settings.sso_issuer,
        "subject": subject,
        "expected_name": key,
        "mapped_roles": [],
        "mapped_group_ids": [],
    }
    tx.execute(insert(sso_accounts), **values, proof=_proof(tx, values))
    remove_password(tx, person.id)
    suspend(tx, person.id)
    return tx.all(select(sso_accounts).filter_by(person_id=person.id))[0]


def unlink(tx: Transaction, person: Record) -> None:
    """They become a local person, without what the mapping gave them."""
    if account := account_of(tx, person.id):
        _apply(tx, account, set(), set(), None)
        tx.execute(delete(sso_accounts).filter_by(person_id=person.id))


def suspend(tx: Transaction, person_id: str) -> None:
    person = people.person_by_id(tx, person_id)
    people.set_confirmed(tx, person, person.roles, until=people.SUSPENDED)
    end_sessions(tx, None, person_id, "the sign-on provider no longer confirms them")


def revoke_everything(tx: Transaction, person: Record) -> None:
    """An account is often disabled because it was stolen. What the thief made must not come back with it."""
    revoke_grants_of(tx, person.id)
    why = "the sign-on provider refused its owner"
    for client in tx.all(select(clients).filter_by(owner_id=person.id, revoked_at=None)):
        end_client(tx, None, client, why)
    for token in tx.all(select(credentials).filter_by(person_id=person.id, audience=Audience.API)):
        log.record(tx, None, "token.revoked", token_id=token.id, holder=person.name, name=token.name, why=why)
    tx.execute(delete(credentials).filter_by(person_id=person.id))
    if PersonRole.ADMIN in person.roles:
        _suspend_made(tx, person, on=True)


def admit(tx: Transaction, identity: Identity) -> Record:
    """The account of someone who has just signed in, which may be new."""
    if account := find(tx, subject=identity.subject):
        return account
    if identity.name and (account := find(tx, subject=None, expected_name=account_key(identity.name))):
        return account
    if not _is_mapped(tx, identity):
        raise NotAdmitted(_UNKNOWN if identity.name else f"{_UNKNOWN} {_nameless(tx)}")
    if not identity.name:
        raise NotAdmitted(f"{_nameless(tx)} Ask an admin to check the setting sso_name_claim.")
    if people.person_or_none(tx, identity.name):
        raise NotAdmitted(
            f"There is already a person {quoted(identity.name)}, who is not linked to this account. "
            "If that is you, ask an admin to run `sealrun sso link`."
        )
    person = people.person_by_id(tx, people.add_person(tx, identity.name, []))
    log.record(tx, None, "person.added", name=person.name, by="single sign-on", subject=identity.subject)
    return link(tx, person, expected_name=None, subject=identity.subject)


def confirm(tx: Transaction, account: Record, identity: Identity, asked_at: int) -> bool:
    """Take the provider's word. Says whether their roles or groups changed."""
    settings, person = tx.home.settings, people.person_by_id(tx, account.person_id)
    if account.proof != _proof(tx, account._asdict()) or not people.is_genuine(tx, person):
        raise NotAdmitted(f"{person.name} was changed inside the database. An admin must link them anew.")
    if account.expected_name is None and not _is_mapped(tx, identity):
        raise Refused(_UNKNOWN)
    names = [name_key(name) for name in identity.given(settings.sso_groups)]
    group_ids = {row.id for row in tx.all(select(groups.c.id).where(groups.c.name_key.in_(names)))}
    roles = identity.given(settings.sso_roles)
    changed = _apply(tx, account, roles, group_ids, asked_at + CONFIRMATION_MS)
    proven = {name: getattr(account, name) for name in _PROVEN} | {
        "subject": identity.subject,
        "mapped_roles": sorted(roles),
        "mapped_group_ids": sorted(group_ids),
    }
    check_at = tx.now + settings.sso_recheck_seconds * 1000
    values = {"proof": _proof(tx, proven), "confirmed_at": asked_at, "check_at": check_at, "problem": None}
    tx.execute(update(sso_accounts).filter_by(person_id=person.id).values(proven | values))
    if account.confirmed_at is None:
        log.record(tx, None, "sso.bound", name=person.name, issuer=account.issuer, subject=identity.subject)
    elif person.confirmed_until == people.SUSPENDED:
        log.record(tx, None, "sso.restored", name=person.name)
    return changed


def keep_refresh_token(tx: Transaction, person_id: str, token: str) -> bytes:
    sealed = tx.home.vault.encrypt(_place(tx, person_id), token.encode())
    tx.execute(update(sso_accounts).filter_by(person_id=person_id).values(sealed_refresh_token=sealed))
    return sealed


def refresh_token_of(tx: Transaction, account: Record) -> str:
    return tx.home.vault.decrypt(_place(tx, account.person_id), account.sealed_refresh_token).decode()


def _apply(tx: Transaction, account: Record, roles: set[str], group_ids: set[str], until: int | None) -> bool:
    """What an admin gave by hand stays, unless the mapping gave it too and now takes it back."""
    before = people.person_by_id(tx, account.person_id)
    held = people.set_confirmed(
        tx, before, set(before.roles) - set(account.mapped_roles) | roles, until=until
    )
    if PersonRole.ADMIN in (*before.roles, *held):
        _suspend_made(tx, before, on=PersonRole.ADMIN not in held)
    theirs = group_members.c.person_id == before.id
    member_of = {row.group_id for row in tx.all(select(group_members).where(theirs))}
    joined, left = group_ids - member_of, (member_of & set(account.mapped_group_ids)) - group_ids
    tx.execute(delete(group_members).where(theirs, group_members.c.group_id.in_(left)))
    tx.execute_many(insert(group_members), [{"group_id": each, "person_id": before.id} for each in joined])
    if held == before.roles and not joined and not left:
        return False
    moves: dict[str, Any] = {"joined": _group_names(tx, joined), "left": _group_names(tx, left)}
    log.record(tx, None, "sso.access_changed", name=before.name, roles=held, **moves)
    if held != before.roles:
        end_sessions(tx, None, before.id, "their roles changed")
    return True


def _suspend_made(tx: Transaction, admin: Record, *, on: bool) -> None:
    """Not ended: a provider refuses a leaver and a routine expiry alike, and nobody is there to say what to keep."""
    # Whoever disabled them has said what stays.
    if not admin.disabled and origins.suspend_made_by(tx, admin, on=on):
        log.record(tx, None, "sso.made_suspended" if on else "sso.made_restored", name=admin.name)


def _group_names(tx: Transaction, ids: set[str]) -> list[str]:
    return sorted(row.name for row in tx.all(select(groups.c.name).where(groups.c.id.in_(ids))))


def find(tx: Transaction, **which: str | None) -> Record | None:
    return tx.first(select(sso_accounts).filter_by(issuer=tx.home.settings.sso_issuer, **which))


def _is_mapped(tx: Transaction, identity: Identity) -> bool:
    return bool(identity.given(tx.home.settings.sso_roles) or identity.given(tx.home.settings.sso_groups))


def _nameless(tx: Transaction) -> str:
    return f"The provider gave no verified {quoted(tx.home.settings.sso_name_claim)} for this account."


def _proof(tx: Transaction, values: Mapping[str, Any]) -> str:
    """Keyed, so that writing to the database cannot put a stranger's account in someone's place."""
    return tx.home.vault.mac("sso account", [values[name] for name in _PROVEN])


def _place(tx: Transaction, person_id: str) -> str:
    # With the issuer, so that a token is never sent to a provider that did not make it.
    return f"refresh token of {person_id} from {tx.home.settings.sso_issuer}"
