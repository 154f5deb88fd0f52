"""What an installation remembers of the data that restores replaced. Each restore hands it on, and adds to it."""

import zlib
from typing import NamedTuple

import msgspec
from sqlalchemy import select

from sealrun_server.operations.installation.baseline import Baseline, Decided
from sealrun_server.operations.installation.compared import Row
from sealrun_server.store.tables import restore_memory
from sealrun_server.store.transaction import Transaction


class Mark(NamedTuple):
    """An audit entry. Its hash covers all before it, so two logs that have it agree up to there."""

    number: int
    hash: str
    at: int


class Period(msgspec.Struct):
    """How things stood when a restore replaced them."""

    # Its newest audit entry, and those of the backups that it continues.
    end: Mark
    backups: list[Mark]
    # By table and key.
    rows: dict[str, dict[str, Row]]
    # Since the restore that began it. None where it is not known how it began.
    decided: Decided | None
    damaged: list[str]


class Memory(msgspec.Struct):
    # Newest first.
    periods: list[Period] = []
    baseline: Baseline | None = None


def recall(tx: Transaction) -> Memory | None:
    """None if it is damaged."""
    packed = tx.scalar(select(restore_memory.c.packed))
    try:
        return Memory() if packed is None else msgspec.msgpack.decode(zlib.decompress(packed), type=Memory)
    except (zlib.error, msgspec.DecodeError, TypeError):
        return None


def remember(tx: Transaction, memory: Memory) -> None:
    # SQLAlchemy's names are of a subclass of str.
    packed = zlib.compress(msgspec.msgpack.encode(memory, enc_hook=str))
    tx.upsert(restore_memory, [{"id": 1, "packed": packed}])
