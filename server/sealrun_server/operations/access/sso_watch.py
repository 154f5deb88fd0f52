"""Asking the provider again about everyone who signed in through it, and suspending whom it does not confirm."""

import asyncio
from functools import cached_property, partial
from typing import TYPE_CHECKING

from sqlalchemy import select, update

from sealrun_server.access import sso_accounts as accounts
from sealrun_server.access.people import SUSPENDED, person_by_id
from sealrun_server.access.sso_identity import Identity, NotAdmitted, Refused
from sealrun_server.audit import log
from sealrun_server.runs.recheck import stop_disallowed
from sealrun_server.store.database import Database
from sealrun_server.store.tables import people, sso_accounts
from sealrun_server.store.transaction import Record, Transaction, now_ms
from sealrun_server.store.witnessed import witnessed_now
from sealrun_shared.errors import NotFound, SealrunError

if TYPE_CHECKING:
    from sealrun_server.access.sso_provider import Provider

_AT_ONCE = 8
# Longer than all the requests of one check, so that no second replica uses the same refresh token.
CHECK_SECONDS = 120
_RETRY_SECONDS = 60
_GIVE_UP_MS = 30 * 86_400_000


class SsoWatch:
    def __init__(self, database: Database) -> None:
        self._database = database

    @cached_property
    def provider(self) -> "Provider":
        if not self._database.home.settings.sso_issuer:
            raise NotFound("Single sign-on is not set up on this server. Sign in another way.")
        from sealrun_server.access.sso_provider import Provider

        return Provider(self._database.home.settings)

    async def close(self) -> None:
        if "provider" in vars(self):
            await self.provider.close()

    async def recheck(self) -> bool:
        """A few people. True if more may be due."""
        if not await self._database.read(_due):
            return False
        # Not a task group: cancelling the others when one fails would lose their rotated tokens.
        await asyncio.gather(*map(self._check, await self._database.write(_claim)))
        return True

    async def suspend_unconfirmed(self) -> None:
        """Their credentials have already stopped working. This ends what they had waiting, and records it."""
        if await self._database.read(_lapsed):
            await self._database.write(_suspend_lapsed)

    async def _check(self, account: Record) -> None:
        database, sealed, asked_at = self._database, account.sealed_refresh_token, now_ms()
        try:
            token = await database.read(partial(accounts.refresh_token_of, account=account))
            tokens = await self.provider.refresh(token)
            if rotated := tokens.refresh_token:
                # At once: the old one is spent, whatever goes wrong next.
                sealed = await database.write_patiently(lambda tx: _rotate(tx, account, rotated))
            identity = await self.provider.identity_after_refresh(tokens, account.subject)
            await database.write(lambda tx: _confirm(tx, account.person_id, sealed, identity, asked_at))
        except SealrunError as error:
            await database.write(partial(_fail, person_id=account.person_id, sealed=sealed, error=error))


def refuse(tx: Transaction, person_id: str, error: NotAdmitted) -> None:
    person = person_by_id(tx, person_id)
    tx.execute(update(sso_accounts).filter_by(person_id=person_id).values(problem=error.message))
    _suspend(tx, person, error.message)
    # Also for someone whom an outage had already suspended.
    if isinstance(error, Refused):
        accounts.revoke_everything(tx, person)
    stop_disallowed(tx)


def _suspend(tx: Transaction, person: Record, why: str) -> None:
    if person.confirmed_until != SUSPENDED:
        accounts.suspend(tx, person.id)
        log.record(tx, None, "sso.suspended", name=person.name, why=why)


def _due(tx: Transaction) -> list[Record]:
    due = select(sso_accounts).where(sso_accounts.c.check_at <= tx.now)
    due = due.filter_by(issuer=tx.home.settings.sso_issuer)
    return list(tx.all(due.order_by(sso_accounts.c.check_at).limit(_AT_ONCE)))


def _claim(tx: Transaction) -> list[Record]:
    """Writers take turns, so only one replica gets each."""
    due = _due(tx)
    claimed = sso_accounts.c.person_id.in_([account.person_id for account in due])
    tx.execute(update(sso_accounts).where(claimed).values(check_at=tx.now + CHECK_SECONDS * 1000))
    return due


def _unchanged(tx: Transaction, person_id: str, sealed: bytes | None) -> Record | None:
    """None if a sign-in or an admin overtook the check, whose answer is then out of date."""
    account = accounts.account_of(tx, person_id)
    return account if account and sealed and account.sealed_refresh_token == sealed else None


def _rotate(tx: Transaction, account: Record, token: str) -> bytes | None:
    current = _unchanged(tx, account.person_id, account.sealed_refresh_token)
    return accounts.keep_refresh_token(tx, account.person_id, token) if current else None


def _confirm(
    tx: Transaction, person_id: str, sealed: bytes | None, identity: Identity, asked_at: int
) -> None:
    if (account := _unchanged(tx, person_id, sealed)) and accounts.confirm(tx, account, identity, asked_at):
        stop_disallowed(tx)


def _fail(tx: Transaction, person_id: str, sealed: bytes | None, error: SealrunError) -> None:
    if not (account := _unchanged(tx, person_id, sealed)):
        return
    seconds = tx.home.settings.sso_recheck_seconds
    if isinstance(error, NotAdmitted):
        refuse(tx, person_id, error)
    else:
        seconds = min(seconds, _RETRY_SECONDS)
        if account.problem is None:
            log.record(tx, None, "sso.check_failed", name=person_by_id(tx, person_id).name, why=error.message)
    # A refused token is tried again, as some providers honour it once the person is enabled again.
    values = {"problem": error.message, "check_at": tx.now + seconds * 1000}
    if witnessed_now(tx, _GIVE_UP_MS) - account.confirmed_at > _GIVE_UP_MS:
        values |= {"check_at": None, "sealed_refresh_token": None}
    tx.execute(update(sso_accounts).filter_by(person_id=person_id).values(values))


def _lapsed(tx: Transaction) -> list[Record]:
    return list(tx.all(select(people).where(people.c.confirmed_until.between(SUSPENDED + 1, tx.now))))


def _suspend_lapsed(tx: Transaction) -> None:
    for person in _lapsed(tx):
        _suspend(tx, person, "The provider has not confirmed them for an hour.")
    stop_disallowed(tx)
