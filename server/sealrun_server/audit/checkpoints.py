"""Signed checkpoints, kept outside the database, and the check of the chain against them.

A chain alone shows an edited entry. Only a checkpoint shows a tail that was cut off or hashed anew.
"""

from dataclasses import dataclass
from functools import partial

import filelock
import msgspec
from sqlalchemy import bindparam, select

from sealrun_server.audit.erasure import was_erased_here
from sealrun_server.audit.log import HASHED_COLUMNS, entry_hash, head
from sealrun_server.home.folder import write_private
from sealrun_server.home.home import Home
from sealrun_server.store.database import Database
from sealrun_server.store.tables import audit_entries
from sealrun_server.store.transaction import Transaction
from sealrun_shared.envelope import Envelope, Statement, seal, unseal
from sealrun_shared.errors import Untrusted

# Hashing holds the interpreter's lock, so a page is about a millisecond of it.
_PAGE = 500
_LOCK_SECONDS = 2
_FIRST_PAGE = (
    select(*audit_entries.c[(*HASHED_COLUMNS, "hash")]).order_by(audit_entries.c.number).limit(_PAGE)
)
_NEXT_PAGE = _FIRST_PAGE.where(audit_entries.c.number > bindparam("after"))


class Checkpoint(Statement, frozen=True):
    subject = "checkpoint"

    number: int
    hash: str


START = Checkpoint(0, "")


@dataclass(frozen=True)
class Verification:
    entries: int
    not_yet_checkpointed: int
    # The public key, in hex, that signs checkpoints and erasures.
    audit_key: str


class Tampered(Untrusted):
    code = "audit_tampered"

    def __init__(self, finding: str) -> None:
        super().__init__(
            f"The audit log was tampered with: {finding}. Compare it with a backup or an export."
        )


def read_checkpoints(home: Home) -> list[Checkpoint]:
    """Oldest first. Read them before the transaction begins, so that none is ahead of its snapshot."""
    try:
        envelopes = msgspec.json.decode(home.folder.checkpoints.read_bytes(), type=list[Envelope])
        return [unseal(envelope, Checkpoint, [home.audit_key.public])[0] for envelope in envelopes]
    except (FileNotFoundError, msgspec.DecodeError, Untrusted):
        raise Tampered(f"{home.folder.checkpoints.name} is missing or not signed by this server") from None


def write_checkpoints(home: Home, checkpoints: list[Checkpoint]) -> None:
    envelopes = [seal(checkpoint, home.audit_key) for checkpoint in checkpoints]
    write_private(home.folder.checkpoints, msgspec.json.encode(envelopes))


def replace_checkpoints(home: Home, before: list[Checkpoint], after: list[Checkpoint]) -> None:
    """Unless a replica that shares the folder got there first: its newer ones, or its evidence, must stay."""
    with filelock.FileLock(home.folder.checkpoints.with_suffix(".lock"), timeout=_LOCK_SECONDS):
        if read_checkpoints(home) == before:
            write_checkpoints(home, after)


def advance(tx: Transaction, checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """The newest checkpoint covers all before it. One that the log no longer follows stays as evidence."""
    *evidence, newest = checkpoints
    current = Checkpoint(*head(tx)[:2])
    if current == newest:
        return checkpoints
    try:
        reached = newest
        while hashes := _hashes_after(tx, reached):
            reached = Checkpoint(reached.number + len(hashes), hashes[-1])
    except Tampered:
        return [*checkpoints, current]
    return [*evidence, current] if reached == current else [*checkpoints, current]


async def verify(database: Database, checkpoints: list[Checkpoint]) -> Verification:
    """Each page is a transaction of its own, so that calls get their turn in between."""
    unmet = set(checkpoints) - {START}
    last, more = START, True
    while more and (hashes := await database.read(partial(_hashes_after, previous=last))):
        on_page = dict(enumerate(hashes, last.number + 1))
        unmet = {checkpoint for checkpoint in unmet if on_page.get(checkpoint.number) != checkpoint.hash}
        last, more = Checkpoint(last.number + len(hashes), hashes[-1]), len(hashes) == _PAGE
    for checkpoint in sorted(unmet, key=lambda checkpoint: checkpoint.number):
        if checkpoint.number > last.number:
            raise Tampered(f"entries {last.number + 1} to {checkpoint.number} were removed from its end")
        raise Tampered(f"the entries up to {checkpoint.number} are not those that a checkpoint signed")
    return Verification(
        last.number, last.number - checkpoints[-1].number, database.home.audit_key.public.hex()
    )


def _hashes_after(tx: Transaction, previous: Checkpoint) -> list[str]:
    """The hashes of the next page of entries, each checked against the one before."""
    # From the start, look at every row, so that one planted below number 1 is found too.
    rows = tx.all(_FIRST_PAGE) if previous == START else tx.all(_NEXT_PAGE, after=previous.number)
    hashes = [previous.hash]
    for number, (*values, stored) in enumerate(rows, previous.number + 1):
        if values[0] != number:
            raise Tampered(f"entry {number} is missing or out of place")
        if stored != entry_hash(hashes[-1], values) and not was_erased_here(tx, hashes[-1], values, stored):
            raise Tampered(f"entry {number} was changed")
        hashes.append(stored)
    return hashes[1:]
