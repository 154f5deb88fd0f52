"""Taking a run's arguments out of its audit entry, in a way that the chain can still be checked.

The entry keeps its hash, so the chain links up and its checkpoints hold. What is left of it is vouched for twice:
by a keyed digest inside it, which a thief of the database cannot make, and by its new hash in a later entry,
which an export can be checked against without any key.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import bindparam, func, select, update

from sealrun_server.audit import log
from sealrun_server.store.tables import audit_entries
from sealrun_server.store.transaction import Transaction

_MARK = ',"erased":"'
_NUMBER = audit_entries.c.number
# Joined with '', the action cannot tempt the database away from the run's index.
_REQUESTS = select(_NUMBER).where(
    audit_entries.c.run_id.in_(bindparam("ids", expanding=True)),
    audit_entries.c.action + "" == "run.requested",
)
_earlier = audit_entries.alias("earlier")
_PREVIOUS = select(_earlier.c.hash).where(_earlier.c.number == _NUMBER - 1).scalar_subquery()
_ENTRIES = select(*audit_entries.c[(*log.HASHED_COLUMNS, "hash")], func.coalesce(_PREVIOUS, "")).where(
    _NUMBER.in_(bindparam("ids", expanding=True))
)
_REWRITE = update(audit_entries).where(bindparam("entry") == _NUMBER)


def requests_of(tx: Transaction, run_ids: Sequence[str]) -> list[int]:
    """The numbers of the entries that hold these runs' arguments."""
    return [row.number for row in tx.all_of(_REQUESTS, run_ids)]


def erase_arguments(tx: Transaction, numbers: Sequence[int]) -> None:
    rewritten, new_hashes = [], {}
    for *values, stored, previous in tx.all_of(_ENTRIES, numbers):
        # Either it was erased before, or it was tampered with and must stay as evidence.
        if stored != log.entry_hash(previous, values):
            continue
        number, *columns, text = values
        details = msgspec.json.decode(text, type=dict[str, msgspec.Raw])
        if bytes(details.pop("arguments", b"{}")) == b"{}":
            continue
        rest = msgspec.json.encode(details).decode().removesuffix("}")
        text = rest + _mark(tx, previous, [number, *columns, rest], stored)
        rewritten.append({"entry": number, "details": text})
        new_hashes[str(number)] = log.entry_hash(previous, [number, *columns, text])
    if rewritten:
        tx.execute_many(_REWRITE, rewritten)
        log.record(tx, None, "audit.erased", entries=new_hashes)


def was_erased_here(tx: Transaction, previous: str, values: Sequence[Any], stored: str) -> bool:
    """Whether this server left the entry exactly so. The values are those of HASHED_COLUMNS."""
    *columns, text = values
    rest = str(text).rpartition(_MARK)[0]
    return bool(text == rest + _mark(tx, previous, [*columns, rest], stored))


def _mark(tx: Transaction, previous: str, values: Sequence[Any], stored: str) -> str:
    return f'{_MARK}{tx.home.vault.mac("erased audit entry", previous, values, stored)}"}}'
