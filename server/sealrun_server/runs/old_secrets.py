"""Hiding the secrets inside arguments, which release 0.1.0 recorded as they came.

They are taken out of the audit log once. A run's own record stays whole, since nothing else has the rest of its
text, and is shown as its entry has it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec
from sqlalchemy import bindparam, delete, select

from sealrun_server.audit import erasure
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.secrecy import Secrecy
from sealrun_server.connectors.register import find_connector
from sealrun_server.runs.secrecy import secrecy_of
from sealrun_server.runs.secrets import (
    HIDDEN,
    PERHAPS_SECRET,
    SHORTEST_DOUBTFUL,
    hidden_values,
    reason_without,
    without_secrets,
)
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import audit_entries, runs, unchecked_requests
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import NotFound, Untrusted
from sealrun_shared.secrets import texts_in
from sealrun_shared.tool import Flow, HttpRequest, Revision

_NEXT = select(unchecked_requests.c.number).order_by(unchecked_requests.c.number).limit(500)
_DESCRIBED = select(audit_entries.c.details).where(
    audit_entries.c.action == "connector.added", audit_entries.c.details.contains('"kind":"openapi"')
)
_STEPS = select(runs.c.id).where(runs.c.parent_id.in_(bindparam("ids", expanding=True)))


def shown_arguments(tx: Transaction, run: Record) -> dict[str, Any] | None:
    """None for a run that had no such secrets."""
    has_inside = any(isinstance(each, dict | list) for each in run.arguments.values())
    return erasure.rewritten_request(tx, run.id).get("arguments") if has_inside else None


def shown_reason(tx: Transaction, run: Record) -> str | None:
    reason: str | None = run.reason and erasure.rewritten_request(tx, run.id).get("reason", run.reason)
    return reason


def old_secrets_of(tx: Transaction, run: Record) -> list[str]:
    """What its output may repeat. The entry does not say which of them are only doubtful."""
    texts = texts_in(hidden_values(shown_arguments(tx, run) or {}, run.arguments))
    return [text for text in texts if len(text) >= SHORTEST_DOUBTFUL]


def has_old_secrets(tx: Transaction) -> bool:
    return tx.first(_NEXT) is not None


def hide_old_secrets(tx: Transaction) -> None:
    """In the next few of the entries that the migration listed."""
    numbers = [row.number for row in tx.all(_NEXT)]
    described = {msgspec.json.decode(row.details)["name"] for row in tx.all(_DESCRIBED)}
    in_reasons: dict[str, list[Any]] = {}

    def hidden(entry: Record, details: erasure.Details) -> erasure.Details | None:
        arguments, digests, reason = (_value(details, name) for name in ("arguments", "digests", "reason"))
        shown = arguments and without_secrets(arguments, _secrecy(tx, digests, arguments, described))
        if shown == arguments:
            return None
        # That marker promises that a sync helps, and here none does.
        text = msgspec.json.encode(shown).replace(PERHAPS_SECRET.encode(), HIDDEN.encode())
        details["arguments"] = msgspec.Raw(text)
        if reason and _hide_in_reason(details, secrets := list(hidden_values(shown, arguments))):
            in_reasons[entry.run_id] = secrets
        return details

    erasure.rewrite_requests(tx, numbers, hidden)
    for run_id, secrets in in_reasons.items():
        _hide_in_steps(tx, run_id, secrets)
    tx.execute(delete(unchecked_requests).where(unchecked_requests.c.number.in_(numbers)))


def _hide_in_steps(tx: Transaction, run_id: str, secrets: list[Any]) -> None:
    """Every step has its flow's reason, whatever arguments it got."""
    step_ids = [run_id]
    while step_ids := [row.id for row in tx.all_of(_STEPS, step_ids)]:
        numbers = erasure.requests_of(tx, step_ids)
        erasure.rewrite_requests(tx, numbers, lambda _, details: _hide_in_reason(details, secrets))


def _hide_in_reason(details: erasure.Details, secrets: list[Any]) -> erasure.Details | None:
    """None if it repeats none of them."""
    reason = _value(details, "reason") or ""
    if (shown := reason_without(reason, secrets)) == reason:
        return None
    details["reason"] = msgspec.Raw(msgspec.json.encode(shown))
    return details


def _value(details: erasure.Details, name: str) -> Any:
    return msgspec.json.decode(details.get(name, b"null"))


def _secrecy(
    tx: Transaction, digests: list[str], arguments: dict[str, Any], described: set[str]
) -> dict[str, Secrecy]:
    """A connector that had a description may be gone, or have left its name to a plain one."""
    with suppress(NotFound, Untrusted):
        revisions = [outline(tx, each) for each in digests]
        used = described.intersection(name for each in revisions for name in _connectors(tx, each))
        if all(find_connector(tx, name).kind == "openapi" for name in used):
            return secrecy_of(tx, revisions)
    return dict.fromkeys(arguments, Secrecy(unknown=True))


def _connectors(tx: Transaction, revision: Revision) -> Iterator[str]:
    if isinstance(body := revision.body, HttpRequest):
        yield name_key(body.connector)
    elif isinstance(body, Flow) and body.pins:
        for digest in body.pins.tools.values():
            yield from _connectors(tx, outline(tx, digest))
