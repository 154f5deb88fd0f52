"""An index of whom an entry about a whole run concerns, beyond the one client, tool and device that it names."""

from typing import Any

from sqlalchemy import BigInteger, Text, bindparam, insert, literal, select

from sealrun_server.store.tables import audit_mentions, devices, executions, runs
from sealrun_server.store.transaction import Transaction

# Someone other than the caller may have done these, and to many devices at once.
ABOUT_A_RUN = (
    *("approval.granted", "approval.rejected", "passkey.used", "rule.added", "rule.revoked"),
    *("run.cancel_requested", "run.rollout_stopped"),
)
_OF_RUN = executions.c.run_id == bindparam("run")
_NAMES = {
    "client": select(runs.c.client_name).where(runs.c.id == bindparam("run")),
    "tool": select(executions.c.tool_id).where(_OF_RUN),
    "device": select(devices.c.name).join_from(executions, devices).where(_OF_RUN),
}
FIELDS = tuple(_NAMES)
_INSERTS = {
    field: insert(audit_mentions).from_select(
        ["name", "field", "number"],
        names.add_columns(literal(field), bindparam("entry", type_=BigInteger))
        .where(names.selected_columns[0] != bindparam("named", type_=Text))
        .distinct(),
    )
    for field, names in _NAMES.items()
}


def add_mentions(tx: Transaction, entry: dict[str, Any]) -> None:
    for field, statement in _INSERTS.items():
        tx.execute(statement, run=entry["run_id"], entry=entry["number"], named=entry[field] or "")
