"""Hiding the secrets inside arguments, which release 0.1.0 recorded as they came."""

from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import delete, select

from sealrun_server.audit import erasure
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.secrecy import Secrecy
from sealrun_server.connectors.register import find_connector
from sealrun_server.runs.secrecy import secrecy_of
from sealrun_server.runs.secrets import HIDDEN, PERHAPS_SECRET, stored_columns
from sealrun_server.store.tables import unchecked_requests
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import NotFound, Untrusted
from sealrun_shared.tool import Flow, HttpRequest, McpCall

_NEXT = select(unchecked_requests.c.number).order_by(unchecked_requests.c.number).limit(500)


def has_old_secrets(tx: Transaction) -> bool:
    return tx.first(_NEXT) is not None


def hide_old_secrets(tx: Transaction) -> None:
    """In the next few of the entries that the migration listed."""
    numbers = [row.number for row in tx.all(_NEXT)]
    erasure.rewrite_requests(tx, numbers, lambda entry, details: _hidden(tx, entry, details))
    tx.execute(delete(unchecked_requests).where(unchecked_requests.c.number.in_(numbers)))


def _hidden(tx: Transaction, entry: Record, details: erasure.Details) -> erasure.Details | None:
    arguments, digests, reason = (
        msgspec.json.decode(details.get(name, b"null")) for name in ("arguments", "digests", "reason")
    )
    if not arguments:
        return None
    stored = stored_columns(tx, entry.run_id, arguments, _secrecy(tx, digests, arguments), reason)
    if stored["arguments"] == arguments:
        return None
    # That marker promises that a sync helps, and here none does.
    shown = msgspec.json.encode(stored["arguments"]).replace(PERHAPS_SECRET.encode(), HIDDEN.encode())
    details["arguments"] = msgspec.Raw(shown)
    if reason:
        details["reason"] = msgspec.Raw(msgspec.json.encode(stored["reason"]))
    return details


def _secrecy(tx: Transaction, digests: list[str], arguments: dict[str, Any]) -> dict[str, Secrecy]:
    """Once a connector is gone, nothing says whether it had a description with secret fields."""
    with suppress(NotFound, Untrusted):
        revisions = [outline(tx, each) for each in digests]
        for revision in revisions:
            pins = revision.body.pins if isinstance(revision.body, Flow) else None
            for called in (revision, *(outline(tx, each) for each in (pins.tools.values() if pins else ()))):
                if isinstance(called.body, HttpRequest | McpCall):
                    find_connector(tx, called.body.connector)
        return secrecy_of(tx, revisions)
    return dict.fromkeys(arguments, Secrecy(unknown=True))
