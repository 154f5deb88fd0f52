"""Passwords: Argon2id hashes, encrypted so that the database alone can neither crack nor plant one."""

import asyncio
import unicodedata
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import delete, select

from sealrun_server.access import origins
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import passwords
from sealrun_server.store.transaction import Transaction, new_id
from sealrun_shared.errors import Invalid, RateLimited, Untrusted

T = TypeVar("T")

SHORTEST = 15
LONGEST = 1000
_MOST_WAITING = 32
_ARGON2 = PasswordHasher()


class Hasher:
    """A hash takes 64 MiB, so they are made one at a time, off the event loop, with a short queue."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="passwords")
        self._places = asyncio.Semaphore(_MOST_WAITING)

    async def hash(self, password: str) -> str:
        return await self._run(lambda: _ARGON2.hash(_normal(password)))

    async def matches(self, hashed: str | None, password: str) -> bool:
        if hashed is None:
            # The same work, so that the time taken does not tell who has an account.
            await self.hash(password)
            return False
        try:
            return await self._run(lambda: _ARGON2.verify(hashed, _normal(password)))
        except VerificationError:
            return False

    async def _run(self, work: Callable[[], T]) -> T:
        if self._places.locked():
            raise RateLimited("The server is busy checking passwords. Try again, or use a passkey.")
        async with self._places:
            return await asyncio.get_running_loop().run_in_executor(self._thread, work)


def check_strength(password: str, person_name: str) -> None:
    if len(_normal(password)) < SHORTEST:
        raise Invalid(f"That password is too short. Use at least {SHORTEST} characters, such as a few words.")
    if len(set(name_key(password).replace(name_key(person_name), ""))) < 5:
        raise Invalid("That password is too easy to guess. Use a few words that are not your name.")


def stored_hash(tx: Transaction, person_id: str) -> str | None:
    if sealed := tx.scalar(select(passwords.c.sealed_hash).filter_by(person_id=person_id)):
        with suppress(Untrusted):
            return tx.home.vault.decrypt(f"password of {person_id}", sealed).decode()
    return None


def id_of(tx: Transaction, person_id: str) -> str | None:
    password_id: str | None = tx.scalar(select(passwords.c.id).filter_by(person_id=person_id))
    return password_id


def store_hash(tx: Transaction, person_id: str, hashed: str, made_by: str | None) -> None:
    sealed = tx.home.vault.encrypt(f"password of {person_id}", hashed.encode())
    password_id = new_id("pwd")
    origins.record(tx, password_id, origins.Kind.PASSWORD, person_id, "password", made_by)
    tx.upsert(passwords, [{"person_id": person_id, "sealed_hash": sealed, "id": password_id}])


def remove_password(tx: Transaction, person_id: str) -> None:
    tx.execute(delete(passwords).filter_by(person_id=person_id))


def _normal(password: str) -> str:
    """Keyboards differ in how they encode the same accented letter."""
    return unicodedata.normalize("NFKC", password)
