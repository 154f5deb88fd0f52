"""An index of whom an entry concerns, beyond the one person, client, tool and device in its own columns."""

from typing import Any

from sqlalchemy import BigInteger, Text, bindparam, func, insert, literal, select

from sealrun_server.store.tables import audit_mentions, devices, executions, runs
from sealrun_server.store.transaction import Transaction

# Someone other than the caller may have done these, and to many devices at once.
_ABOUT_A_RUN = (
    *("approval.granted", "approval.rejected", "passkey.used", "rule.added", "rule.revoked"),
    *("run.cancel_requested", "run.fleet_ended", "run.rollout_stopped"),
)
_OF_RUN = executions.c.run_id == bindparam("run")
_ON_DEVICE = executions.c.device_id == devices.c.id
# A flow runs in the server, for the device of its call.
_DEVICE = func.coalesce(devices.c.name, runs.c.lineage["device_name"].as_string())
_NAMES = {
    "person": select(runs.c.person_name).where(runs.c.id == bindparam("run")),
    "client": select(runs.c.client_name).where(runs.c.id == bindparam("run")),
    "tool": select(executions.c.tool_id).where(_OF_RUN),
    "device": select(_DEVICE).join_from(executions, runs).outerjoin(devices, _ON_DEVICE).where(_OF_RUN),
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
_INSERT = insert(audit_mentions)
# By an action or its first word: the details that name those to whom it was done.
_SUBJECTS = {
    "admin": {"name": "person"},
    "client": {"name": "client", "owner": "person"},
    "credential": {"holder": "person"},
    "device.owner": {"owner": "person"},
    "group": {"added": "person", "removed": "person"},
    "person": {"name": "person"},
    "sso": {"name": "person"},
    "token": {"holder": "person"},
}


def is_about_run(action: str, tool: str | None, details: dict[str, Any]) -> bool:
    """A fleet run's request lists its devices, and a flow's entries name none."""
    return action in _ABOUT_A_RUN or "devices" in details or (tool or "").startswith("flow.")


def subjects(action: str, details: dict[str, Any]) -> set[tuple[str, str]]:
    """Pairs of a field and a name."""
    fields = _SUBJECTS.get(action) or _SUBJECTS.get(action.partition(".")[0], {})
    named = [(field, value) for key, field in fields.items() if (value := details.get(key))]
    return {
        (field, name) for field, value in named for name in ([value] if isinstance(value, str) else value)
    }


def add_subjects(tx: Transaction, entry: dict[str, Any], named: set[tuple[str, str]]) -> None:
    rows = [{"field": field, "name": name, "number": entry["number"]} for field, name in named]
    tx.execute_many(_INSERT, [row for row in rows if row["name"] != entry[row["field"]]])


def add_those_of_run(tx: Transaction, entry: dict[str, Any]) -> None:
    for field, statement in _INSERTS.items():
        tx.execute(statement, run=entry["run_id"], entry=entry["number"], named=entry[field] or "")
