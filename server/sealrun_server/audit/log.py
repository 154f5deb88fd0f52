"""Writing audit entries. Each one's hash covers the entry before it."""

import hashlib
from collections.abc import Iterable
from typing import Any, Protocol

import msgspec
from sqlalchemy import insert, select

from sealrun_server.audit.mentions import add_subjects, add_those_of_run, is_about_run, subjects
from sealrun_server.store.tables import audit_entries
from sealrun_server.store.transaction import Transaction
from sealrun_server.store.witnessed import note_clock
from sealrun_shared.text import visible

HASHED_COLUMNS = ("number", "at", "action", "person", "client", "tool", "device", "run_id", "details")

# Times never fall from one entry to the next, except at an entry with this action.
CLOCK_SET_BACK = "server.clock_set_back"
_CLOCK_JITTER_MS = 2000

_HEAD = select(*audit_entries.c["number", "hash", "at"]).order_by(audit_entries.c.number.desc()).limit(1)
_INSERT = insert(audit_entries)


class Actor(Protocol):
    @property
    def person_name(self) -> str: ...

    @property
    def client_name(self) -> str | None: ...


def record(
    tx: Transaction,
    actor: Actor | None,
    action: str,
    *,
    tool: str | None = None,
    device: str | None = None,
    run_id: str | None = None,
    **details: Any,
) -> None:
    """The entry is committed with the change that it describes, or not at all."""
    tx.audit_entries.append(
        {
            "action": action,
            "person": actor.person_name if actor else None,
            "client": actor.client_name if actor else None,
            # Entries are stored a batch at a time, so none may hold what a database would refuse.
            "tool": tool and visible(tool),
            "device": device and visible(device),
            "run_id": run_id and visible(run_id),
            "details": msgspec.json.encode({k: v for k, v in details.items() if v is not None}).decode(),
            "is_about_run": run_id is not None and is_about_run(action, tool, details),
            "subjects": subjects(action, details),
        }
    )


def append_recorded(tx: Transaction) -> None:
    if not tx.audit_entries:
        return
    number, previous, latest = head(tx)
    if latest - tx.now > _CLOCK_JITTER_MS:
        record(tx, None, CLOCK_SET_BACK, milliseconds=latest - tx.now)
        tx.audit_entries.insert(0, tx.audit_entries.pop())
        latest = tx.now
        # In this very commit, as what it dates would look old as soon as the clock is put right.
        note_clock(tx)
    for entry in tx.audit_entries:
        number = entry["number"] = number + 1
        entry["at"] = max(latest, tx.now)
        previous = entry["hash"] = entry_hash(previous, [entry[column] for column in HASHED_COLUMNS])
        if entry.pop("is_about_run"):
            add_those_of_run(tx, entry)
        if named := entry.pop("subjects"):
            add_subjects(tx, entry, named)
    tx.execute_many(_INSERT, tx.audit_entries)
    tx.wake("audit")


def head(tx: Transaction) -> tuple[int, str, int]:
    """The newest entry's number, hash and time."""
    number, digest, at = tx.first(_HEAD) or (0, "", 0)
    return number, digest, at


def entry_hash(previous: str, values: Iterable[Any]) -> str:
    """The values are those of HASHED_COLUMNS."""
    return hashlib.sha256(msgspec.json.encode([previous, *values])).hexdigest()
