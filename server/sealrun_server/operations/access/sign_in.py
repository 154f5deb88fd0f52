"""Signing in with a password or a passkey, and confirming one request with a passkey."""

from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from sealrun_server.access import passkeys, passwords, sessions, throttle
from sealrun_server.access.credentials import current_principal
from sealrun_server.access.people import person_by_id, person_or_none
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.operations.base import Caller, Input, Name, PasskeyAnswer, operation
from sealrun_server.operations.service import Service
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Unauthenticated

Password = Annotated[str, Field(max_length=passwords.LONGEST, repr=False)]
_SIGNING_IN = ["sign in"]


class PasswordAttempt(Input):
    name: Name
    password: Password


class PasskeyAttempt(Input):
    passkey: PasskeyAnswer


class Change(Input):
    """One HTTP request, which a touch confirms."""

    method: Name
    path: str = Field(max_length=4000)
    body_sha256: Name


async def with_password(service: Service, attempt: PasswordAttempt, address: str) -> str:
    """A new session's token."""

    def begin(tx: Transaction) -> tuple[list[throttle.Limit], str | None]:
        limits = throttle.password_limits(tx, attempt.name, address)
        throttle.charge(tx, limits)
        person = person_or_none(tx, attempt.name)
        return limits, passwords.stored_hash(tx, person.id if person else "")

    limits, hashed = await service.database.write(begin)
    matches = await service.hasher.matches(hashed, attempt.password)

    def finish(tx: Transaction) -> str | None:
        person = person_or_none(tx, attempt.name)
        # The password may have been changed while it was being checked.
        holds = person and matches and passwords.stored_hash(tx, person.id) == hashed
        is_local = person and person.confirmed_until is None
        if person and holds and is_local and (principal := current_principal(tx, person.id, None)):
            throttle.refund(tx, limits)
            return sessions.start_session(tx, principal, "password", address, passwords.id_of(tx, person.id))
        # An unknown name is left out, as it may be a password typed in the wrong field.
        _record_failure(tx, limits, method="password", address=address, name=person.name if person else None)
        return None

    if token := await service.database.write(finish):
        return token
    raise Unauthenticated("The name or password is wrong. Try again, or ask an admin for a sign-in link.")


async def passkey_options(service: Service, address: str) -> passkeys.Options:
    def begin(tx: Transaction) -> passkeys.Options:
        throttle.charge(tx, throttle.passkey_limits(tx, address))
        return passkeys.request_options(tx, None, _SIGNING_IN)

    return await service.database.write(begin)


async def with_passkey(service: Service, attempt: PasskeyAttempt, address: str) -> str:
    """A new session's token."""

    def judge(tx: Transaction) -> str | passkeys.PasskeyRefused:
        limits = throttle.passkey_limits(tx, address)
        throttle.charge(tx, limits)
        try:
            passkey = passkeys.check_assertion(tx, None, _SIGNING_IN, attempt.passkey)
            if person_by_id(tx, passkey.person_id).confirmed_until is not None:
                raise passkeys.PasskeyRefused("its account signs in through single sign-on")
            principal = current_principal(tx, passkey.person_id, None)
            if principal is None:
                raise passkeys.PasskeyRefused("its account is disabled")
        except passkeys.PasskeyRefused as refusal:
            # Returned, since raising would undo the count and the audit entry.
            _record_failure(tx, limits, method="passkey", address=address, why=refusal.message)
            return refusal
        # The challenge and this answer.
        throttle.refund(tx, limits, 2)
        return sessions.start_session(tx, principal, "passkey", address, passkey.id)

    outcome = await service.database.write(judge)
    if isinstance(outcome, str):
        return outcome
    raise outcome


@operation(Permission.VIEW, writes=True, harmless=True)
def change_options(tx: Transaction, principal: Principal, change: Change) -> passkeys.Options:
    return passkeys.request_options(tx, principal.person_id, _changing(principal, change))


async def confirmed(caller: Caller, change: Change, answer: str) -> Caller:
    """The same caller, for this one request, with their passkey's word for it."""
    await _confirm_change(caller, change, answer)
    return replace(caller, principal=replace(caller.principal, touched_passkey=True))


@operation(Permission.VIEW, writes=True, harmless=True)
def _confirm_change(tx: Transaction, principal: Principal, change: Change, answer: str) -> None:
    passkey = passkeys.check_assertion(tx, principal.person_id, _changing(principal, change), answer)
    log.record(tx, principal, "passkey.used", passkey_id=passkey.id, request=f"{change.method} {change.path}")


def _changing(principal: Principal, change: Change) -> passkeys.Purpose:
    return ["change", principal.credential_id, change.model_dump()]


def _record_failure(tx: Transaction, limits: list[throttle.Limit], **details: Any) -> None:
    log.record(tx, None, "person.sign_in_failed", **details)
    if throttle.is_spent(tx, limits):
        log.record(tx, None, "person.sign_in_throttled", **details)
