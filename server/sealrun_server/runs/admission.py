"""The last checks before a run is stored: the hold, and the limits for each person.

A person's tokens and AI clients all count as that person, or making more of them would buy more room. What the
clients have under way does not count against the person's own requests, so that a runaway one cannot lock them out.
"""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import Boolean, bindparam, func, literal_column, or_, select

from sealrun_server.access.hold import Held
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.store.tables import restore_holds, runs, throttles
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import RateLimited

MODEL_STEPS_OF = "model steps of "
_HOUR_MS = 3_600_000
_IS_FLOW = runs.c.tool.startswith("flow.")
# Naming the statuses too makes both databases choose ix_runs_unfinished.
_THEIRS = (
    runs.c.person_id == bindparam("person"),
    or_(bindparam("for_client", type_=Boolean), runs.c.client_id.is_(None)),
    runs.c.finished_at.is_(None),
    runs.c.status.in_([literal_column(f"'{status}'") for status in UNFINISHED]),
)
_COUNT = select(func.count()).select_from(runs).where(*_THEIRS)
# All that an ordinary call needs, in one statement.
STANDING = select(
    select(restore_holds.c.id).exists().label("is_held"),
    _COUNT.where(~_IS_FLOW).scalar_subquery().label("unfinished"),
)
_WAITING = _COUNT.where(runs.c.status == Status.AWAITING_APPROVAL)
_FLEET_RUNS = _COUNT.where(runs.c.is_fleet)
_FLOWS = select(runs.c.lineage).where(*_THEIRS, _IS_FLOW)
_MODEL_STEPS = select(throttles).where(throttles.c.key == bindparam("of"))


class NoRoom(RateLimited):
    """`reason` completes "because …", and is the same for all that wait for the same room."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Nothing was started, because {reason}. Wait for some to end, or cancel some. "
            "An admin can raise that setting."
        )
        self.reason = reason


def admit(tx: Transaction, run: Mapping[str, Any]) -> None:
    """For the row that is about to be stored. Writers take turns, so a count holds until the commit."""
    who, settings = {"person": run["person_id"], "for_client": bool(run["client_id"])}, tx.home.settings
    [standing] = tx.all(STANDING, **who)
    if standing.is_held:
        raise Held

    def check(count: int, what: str, setting: str) -> None:
        if count >= (most := getattr(settings, setting)):
            whose = "and their AI clients have" if run["client_id"] else "has"
            raise NoRoom(f"{run['person_name']} {whose} reached the limit of {most:,} {what} ({setting})")

    if run["status"] not in UNFINISHED:
        return
    if run["status"] == Status.AWAITING_APPROVAL:
        check(tx.scalar(_WAITING, **who), "requests that wait for approval", "max_waiting_requests")
    if run["is_fleet"]:
        check(tx.scalar(_FLEET_RUNS, **who), "unfinished fleet runs", "max_fleet_runs")
    if run["tool"].startswith("flow."):
        # Each level has room of its own, or flows could fill it and wait for their sub-flows for ever.
        level = Lineage.level_of(run["lineage"])
        alike = sum(Lineage.level_of(each.lineage) == level for each in tx.all(_FLOWS, **who))
        check(alike, f"unfinished sub-flows at level {level}" if level else "unfinished flows", "max_flows")
    else:
        check(standing.unfinished, "unfinished runs", "max_unfinished_runs")


def charge_model_step(tx: Transaction, person_id: str) -> str | None:
    """Count one against the person's hour, or say why there is none left."""
    key, most = MODEL_STEPS_OF + person_id, tx.home.settings.max_model_steps_per_hour
    row = tx.first(_MODEL_STEPS, of=key)
    # An hour that ends later than that was begun by a clock that was ahead.
    is_current = row is not None and tx.now < row.expires_at <= tx.now + _HOUR_MS
    used, ends_at = (row.attempts, row.expires_at) if row and is_current else (0, tx.now + _HOUR_MS)
    if used >= most:
        return (
            f"The model was not asked, because the caller has used the {most:,} model steps that a person has in an "
            f"hour (max_model_steps_per_hour). Try again in {(ends_at - tx.now) // 60_000 + 1} min."
        )
    tx.upsert(throttles, [{"key": key, "attempts": used + 1, "expires_at": ends_at}])
    return None
