"""Taking a run's arguments or secrets out of its audit entry, in a way that the chain can still be checked.

The entry keeps its hash, so the chain links up and its checkpoints hold. What is left of it is vouched for twice:
by a keyed digest inside it, which the server checks quickly, and by a later entry with the audit key's signature,
which an export can be checked against. A thief of the database can make neither.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
from sqlalchemy import bindparam, func, select, update

from sealrun_server.audit import log
from sealrun_server.store.tables import audit_entries
from sealrun_server.store.transaction import Record, Transaction

Details = dict[str, msgspec.Raw]

_MARK = ',"erased":"'
_REQUESTED = "run.requested"
_SIGNED_AS = b"sealrun audit.erased "
_NUMBER = audit_entries.c.number
# Joined with '', the action cannot tempt the database away from the run's index.
_IS_REQUEST = audit_entries.c.action + "" == _REQUESTED
_REQUESTS = select(_NUMBER).where(audit_entries.c.run_id.in_(bindparam("ids", expanding=True)), _IS_REQUEST)
_earlier = audit_entries.alias("earlier")
_PREVIOUS = select(_earlier.c.hash).where(_earlier.c.number == _NUMBER - 1).scalar_subquery()
_CHAINED = select(*audit_entries.c[(*log.HASHED_COLUMNS, "hash")], func.coalesce(_PREVIOUS, ""))
_ENTRIES = _CHAINED.where(_NUMBER.in_(bindparam("ids", expanding=True)))
_REWRITTEN = _CHAINED.where(
    audit_entries.c.run_id == bindparam("run"), _IS_REQUEST, audit_entries.c.details.contains(_MARK)
)
_REWRITE = update(audit_entries).where(bindparam("entry") == _NUMBER)


def requests_of(tx: Transaction, run_ids: Sequence[str]) -> list[int]:
    """The numbers of the entries that hold these runs' arguments."""
    return [row.number for row in tx.all_of(_REQUESTS, run_ids)]


def rewritten_request(tx: Transaction, run_id: str) -> dict[str, Any]:
    """The details of the run's request if this server has rewritten them, and otherwise none."""
    if entry := tx.first(_REWRITTEN, run=run_id):
        *values, stored, previous = entry
        if was_erased_here(tx, previous, values, stored):
            return msgspec.json.decode(entry.details, type=dict[str, Any])
    return {}


def erase_arguments(tx: Transaction, numbers: Sequence[int], first_recent: str) -> None:
    """Of those entries, only the requests of runs whose id is below `first_recent` lose them."""

    def erased(entry: Record, details: Details) -> Details | None:
        had_any = bytes(details.pop("arguments", b"{}")) != b"{}"
        return details if had_any and entry.run_id < first_recent else None

    rewrite_requests(tx, numbers, erased)


def rewrite_requests(
    tx: Transaction, numbers: Sequence[int], rewrite: Callable[[Record, Details], Details | None]
) -> None:
    """Of those entries, each request gets the details that `rewrite` gives for it, if any."""
    rewritten, digests = [], {}
    for entry in tx.all_of(_ENTRIES, numbers):
        *values, stored, previous = entry
        # One that was tampered with must stay as evidence.
        if stored != log.entry_hash(previous, values) and not was_erased_here(tx, previous, values, stored):
            continue
        # Judged by what the hash covers, since whatever chose the entry came from the database too.
        if entry.action != _REQUESTED:
            continue
        number, *columns, text = values
        before = msgspec.json.decode(text, type=Details)
        before.pop("erased", None)
        if (details := rewrite(entry, before)) is None:
            continue
        rest = msgspec.json.encode(details).decode().removesuffix("}")
        text = rest + _mark(tx, previous, [number, *columns, rest], stored)
        rewritten.append({"entry": number, "details": text})
        # With the stored hash, or a forged entry could be erased under its own hash and then be given the true one.
        digests[str(number)] = log.entry_hash(previous, [number, *columns, text, stored])
    if rewritten:
        tx.execute_many(_REWRITE, rewritten)
        signature = tx.home.audit_key.sign(_SIGNED_AS + msgspec.json.encode(digests))
        log.record(tx, None, "audit.erased", entries=digests, signature=signature.hex())


def was_erased_here(tx: Transaction, previous: str, values: Sequence[Any], stored: str) -> bool:
    """Whether this server left the entry exactly so. The values are those of HASHED_COLUMNS."""
    *columns, text = values
    rest = str(text).rpartition(_MARK)[0]
    return bool(text == rest + _mark(tx, previous, [*columns, rest], stored))


def _mark(tx: Transaction, previous: str, values: Sequence[Any], stored: str) -> str:
    return f'{_MARK}{tx.home.vault.mac("erased audit entry", previous, values, stored)}"}}'
