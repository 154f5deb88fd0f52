"""The state of things at a glance."""

from collections import Counter
from datetime import date
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, func, select, text

from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.devices import register
from sealrun_server.operations.base import moment, operation
from sealrun_server.operations.devices import in_view
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.status import UNFINISHED, Status
from sealrun_server.runs.usage import DAY_MS, LISTED_RUNS
from sealrun_server.store.tables import clients, devices, runs, tools, usage
from sealrun_server.store.transaction import Transaction, lowest_id

DAYS = 14


class Day(BaseModel):
    day: date
    succeeded: int
    failed: int


class Overview(BaseModel):
    devices: int
    online: int
    tools: int
    open_to_ai: int
    has_clients: bool
    # The listed runs, by the day on which they were asked for, oldest first. A timeout is a failure here.
    days: list[Day]
    # Every listed run of those days that has ended, by its status.
    ended: dict[Status, int]


@operation(Permission.VIEW)
def overview(tx: Transaction, principal: Principal) -> Overview:
    seen = select(func.count(), func.count(devices.c.link)).where(register.ACTIVE, in_view(tx, principal))
    [(device_count, online)] = tx.all(seen)
    sight, is_admin = Sight(tx, principal), principal.holds(PersonRole.ADMIN)
    enabled = tx.all(select(tools.c.id, tools.c.ai_access).where(tools.c.enabled))
    ai_access = [tool.ai_access for tool in enabled if sight.includes(tool.id)]
    live_clients = select(clients.c.id).where(clients.c.revoked_at.is_(None))
    their_clients = live_clients if is_admin else live_clients.filter_by(owner_id=principal.person_id)
    first = tx.now // DAY_MS - DAYS + 1
    sums = _of_everyone(first) if is_admin else _of_person(principal.person_id, first)
    by_day: dict[int, Counter[str]] = {day: Counter() for day in range(first, first + DAYS)}
    for day, status, count in tx.all(sums):
        # A later day is from while the clock was ahead.
        if day in by_day:
            by_day[day][status.removeprefix(LISTED_RUNS)] += count
    ended = sum(by_day.values(), Counter[str]())
    return Overview(
        devices=device_count,
        online=online,
        tools=len(ai_access),
        open_to_ai=sum(ai_access),
        has_clients=tx.first(their_clients.limit(1)) is not None,
        days=[
            Day(
                day=moment(day * DAY_MS).date(),
                succeeded=counts[Status.SUCCEEDED],
                failed=counts[Status.FAILED] + counts[Status.TIMED_OUT],
            )
            for day, counts in by_day.items()
        ],
        ended={status: ended[status] for status in Status if ended[status]},
    )


def _of_everyone(first_day: int) -> Select[*tuple[Any, ...]]:
    counted = select(usage.c.day, usage.c.tool_id, usage.c.finished)
    return counted.where(
        usage.c.tool_id.in_([LISTED_RUNS + each for each in Status]), usage.c.day >= first_day
    )


def _of_person(person_id: str, first_day: int) -> Select[*tuple[Any, ...]]:
    """Their own and their clients' runs, which are those that they may see."""
    return (
        select((runs.c.created_at // DAY_MS).label("day"), runs.c.status, func.count())
        .where(runs.c.person_id == person_id, runs.c.id >= lowest_id("run", first_day * DAY_MS))
        .where(runs.c.parent_id.is_(None), runs.c.status.not_in(UNFINISHED))
        .group_by(text("day"), runs.c.status)
    )
