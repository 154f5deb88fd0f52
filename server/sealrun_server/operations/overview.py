"""The state of things at a glance."""

from datetime import date
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, func, select, text

from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.devices import register
from sealrun_server.operations.base import moment, operation
from sealrun_server.operations.devices import in_view
from sealrun_server.runs.records import RAN_TO_AN_END
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.status import Status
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
    # The listed runs that ran to an end, oldest day first.
    days: list[Day]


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
    by_day = {day: (succeeded, finished) for day, succeeded, finished in tx.all(sums)}
    counts = [(day, *by_day.get(day, (0, 0))) for day in range(first, first + DAYS)]
    return Overview(
        devices=device_count,
        online=online,
        tools=len(ai_access),
        open_to_ai=sum(ai_access),
        has_clients=tx.first(their_clients.limit(1)) is not None,
        days=[
            Day(day=moment(day * DAY_MS).date(), succeeded=good, failed=ended - good)
            for day, good, ended in counts
        ],
    )


def _of_everyone(first_day: int) -> Select[*tuple[Any, ...]]:
    counted = select(usage.c.day, usage.c.succeeded, usage.c.finished)
    return counted.where(usage.c.tool_id == LISTED_RUNS, usage.c.day >= first_day)


def _of_person(person_id: str, first_day: int) -> Select[*tuple[Any, ...]]:
    """Their own and their clients' runs, which are those that they may see."""
    day = (func.coalesce(runs.c.finished_at, runs.c.created_at) // DAY_MS).label("day")
    return (
        select(day, func.count().filter(runs.c.status == Status.SUCCEEDED), func.count())
        .where(runs.c.person_id == person_id, runs.c.id >= lowest_id("run", first_day * DAY_MS))
        .where(runs.c.parent_id.is_(None), runs.c.status.in_(RAN_TO_AN_END))
        .group_by(text("day"))
    )
