"""The figures behind /metrics. Each is read from a small index or from new audit entries, never from all runs."""

from dataclasses import dataclass

from sqlalchemy import Column, ColumnElement, func, select

from sealrun_server.access.hold import current_hold
from sealrun_server.devices import register
from sealrun_server.devices.trust import TRUST_COLUMNS, trust_state
from sealrun_server.operations.key_health import keys_need_recovery
from sealrun_server.runs.records import UNFINISHED_ONLY
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.tables import audit_entries, devices, executions
from sealrun_server.store.transaction import Transaction
from sealrun_shared.trust_state import TrustState

_ENDINGS = [status for status in Status if status not in UNFINISHED]
_entry = audit_entries.c


@dataclass(frozen=True)
class Figures:
    devices_online: int
    devices_by_trust: dict[str, int]
    keys_need_recovery: bool
    held: bool
    unfinished: dict[str, int]
    # Since the server started.
    results: dict[str, int]
    audit_entries: int


def measure(tx: Transaction, started_at: int, earlier: Figures | None) -> Figures:
    """Results are counted from the audit entries since the last reading, so a call pays nothing for it."""
    head = tx.scalar(select(func.max(_entry.number))) or 0
    if earlier:
        is_new = _entry.number.between(earlier.audit_entries + 1, head)
    else:
        is_new = _entry.at.between(started_at, 2**62)
    actions = _counts(tx, _entry.action, is_new)
    statuses = _counts(tx, executions.c.status, UNFINISHED_ONLY)
    before = earlier.results if earlier else {}
    return Figures(
        devices_online=tx.scalar(select(func.count(devices.c.link))),
        devices_by_trust=_devices_by_trust(tx),
        keys_need_recovery=keys_need_recovery(tx),
        held=current_hold(tx) is not None,
        unfinished={status.value: statuses.get(status, 0) for status in UNFINISHED},
        results={each.value: before.get(each, 0) + actions.get(f"run.{each}", 0) for each in _ENDINGS},
        audit_entries=head,
    )


def _devices_by_trust(tx: Transaction) -> dict[str, int]:
    columns = devices.c[TRUST_COLUMNS]
    counts = {state.value: 0 for state in TrustState}
    for alike in tx.all(
        select(*columns, func.count().label("devices")).where(register.ACTIVE).group_by(*columns)
    ):
        if state := trust_state(alike, tx.home.trust_version):
            counts[state] += alike.devices
    return counts


def _counts(tx: Transaction, column: Column[str], where: ColumnElement[bool]) -> dict[str, int]:
    return {row[0]: row[1] for row in tx.all(select(column, func.count()).where(where).group_by(column))}
