"""Filling devices' free slots. The commit that marks an execution `running` comes before its order."""

import functools
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import msgspec
from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Select,
    Text,
    any_,
    bindparam,
    func,
    literal_column,
    select,
)

from sealrun_server.access.principal import caller_label
from sealrun_server.catalog.contents import outline
from sealrun_server.devices.trust import TRUST_COLUMNS, trust_fault, trust_state
from sealrun_server.runs import deadlines
from sealrun_server.runs.proofs import ALTERED
from sealrun_server.runs.recheck import Recheck, stopped
from sealrun_server.runs.records import CALLER_COLUMNS, EXECUTION_COLUMNS, Move, move
from sealrun_server.runs.secrets import real_arguments
from sealrun_server.runs.status import Status
from sealrun_server.runs.stored_secrets import bound_values
from sealrun_server.runs.turns import Turns
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import limits
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Untrusted
from sealrun_shared.trust_state import TrustState

_slot = executions.alias("slot")
# One more than fit, which tells whether callers must take turns.
_LOOKED_AT = limits.RUNS_AT_ONCE + 1


def _first_slots(*statuses: Status) -> Select[*tuple[Any, ...]]:
    return (
        select(_slot.c.id)
        .where(_slot.c.device_id == devices.c.id, ~_slot.c.held)
        .where(_slot.c.status.in_([literal_column(f"'{status}'") for status in statuses]))
        .order_by(_slot.c.status.desc(), _slot.c.run_id)
        .limit(_LOOKED_AT)
        .correlate(devices)
    )


def _slots(is_slot: ColumnElement[bool]) -> Select[*tuple[Any, ...]]:
    return (
        select(*EXECUTION_COLUMNS, devices.c.id.label("device"), devices.c.link)
        .add_columns(*devices.c[TRUST_COLUMNS])
        .join_from(devices, executions, is_slot, isouter=True)
        .where(devices.c.id.in_(bindparam("ids", expanding=True)))
        .order_by(executions.c.run_id)
    )


_RUNNING_THEN_QUEUED = func.array_cat(
    *(func.array(_first_slots(status).scalar_subquery()) for status in (Status.RUNNING, Status.QUEUED)),
    type_=ARRAY(Text),
)
# For each device its running executions, then the oldest queued ones. Given SQLite's
# form, PostgreSQL reads the device's whole history once for every execution there is.
_SLOTS = {
    "sqlite": _slots(executions.c.id.in_(_first_slots(Status.QUEUED, Status.RUNNING))),
    "postgresql": _slots(executions.c.id == any_(_RUNNING_THEN_QUEUED[1:_LOOKED_AT])),
}
_CONTENDING = (
    select(*executions.c["id", "run_id", "device_id", "status", "deadline"], *CALLER_COLUMNS)
    .where(executions.c.device_id.in_(bindparam("ids", expanding=True)), ~executions.c.held)
    .where(executions.c.status.in_([Status.QUEUED, Status.RUNNING]))
)
_CHOSEN = (
    select(*EXECUTION_COLUMNS, devices.c.id.label("device"), devices.c.link, *devices.c[TRUST_COLUMNS])
    .join_from(executions, devices)
    .where(executions.c.id.in_(bindparam("ids", expanding=True)))
    .order_by(executions.c.run_id)
)
# What a device that was revoked just now may still be running.
_ABANDONED = select(executions.c.device_id, executions.c.id).where(
    executions.c.device_id.in_(bindparam("ids", expanding=True)),
    executions.c.status == Status.UNKNOWN,
    executions.c.cancel_reason.is_not(None),
)


@dataclass(frozen=True)
class LinkState:
    id: str
    instance: str
    turns: Turns = field(default_factory=Turns, compare=False)


@dataclass(frozen=True)
class Claim:
    """An order, but for the link's nonce, which is added at the moment of sending."""

    execution: str
    device: str
    digest: str
    arguments: dict[str, Any]
    secrets: dict[str, str] = field(repr=False)
    requested_by: str
    approved_by: str | None
    publication: Envelope | None
    valid_ms: int
    is_fleet: bool


@dataclass
class Work:
    claims: list[Claim] = field(default_factory=list)
    # Device and execution.
    cancellations: list[tuple[str, str]] = field(default_factory=list)
    # Devices whose link here is no longer their current one.
    superseded: set[str] = field(default_factory=set)


def claim(tx: Transaction, links: Mapping[str, LinkState], trust_version: int) -> Work:
    work, queued = Work(), []
    slots = tx.all_of(_SLOTS[tx.connection.dialect.name], list(links))
    for slot in slots:
        if slot.link != links[slot.device].id:
            work.superseded.add(slot.device)
        elif trust_state(slot, trust_version) is TrustState.BEHIND and slot.status == Status.QUEUED:
            # Its answer to the newest trust document wakes it.
            continue
        elif slot.status == Status.RUNNING and slot.cancel_reason:
            work.cancellations.append((slot.device, slot.id))
        elif slot.status == Status.QUEUED:
            queued.append(slot)
    queued = _that_fit(tx, links, slots, queued)
    work.cancellations += [(row.device_id, row.id) for row in tx.all_of(_ABANDONED, list(work.superseded))]
    recheck, moves = Recheck(tx, queued), []
    # A fleet's executions share these.
    arguments = functools.cache(lambda run_id: real_arguments(tx, recheck.runs[run_id]))
    for execution in queued:
        if fault := trust_fault(execution, trust_version):
            moves.append(Move(execution, Status.REFUSED, f"Nothing ran. {fault}"))
            tx.wake("device", execution.device)
            continue
        try:
            if (objection := recheck.objection(execution)) is None:
                script = outline(tx, execution.digest).script
                work.claims.append(_claim(tx, recheck, execution, arguments(execution.run_id)))
        except Untrusted:
            objection = ALTERED
        if objection:
            moves.append(stopped(execution, objection))
            tx.wake("device", execution.device)
        else:
            deadline = deadlines.answer_deadline(tx.now, recheck.devices[execution.device], script)
            instance = links[execution.device].instance
            moves.append(
                Move(execution, Status.RUNNING, columns={"deadline": deadline, "instance": instance})
            )
    move(tx, moves, recheck.runs)
    return work


def _that_fit(
    tx: Transaction, links: Mapping[str, LinkState], slots: list[Record], queued: list[Record]
) -> list[Record]:
    """Where a device has more queued than fits, its callers take turns, whoever asked first."""
    seen = Counter(slot.device for slot in slots)
    running = Counter(slot.device for slot in slots if slot.status == Status.RUNNING)
    crowded = {slot.device for slot in queued if seen[slot.device] > limits.RUNS_AT_ONCE}
    contending = defaultdict(list)
    with_room = [device for device in crowded if running[device] < limits.RUNS_AT_ONCE]
    for row in sorted(tx.all_of(_CONTENDING, with_room), key=attrgetter("run_id")):
        contending[row.device_id].append(row)
    chosen = []
    for device, rows in contending.items():
        waiting = (each for each in rows if each.status == Status.QUEUED and each.deadline > tx.now)
        chosen += links[device].turns.choose(
            (((each.person_id, each.requester), each.id) for each in waiting),
            ((each.person_id, each.requester) for each in rows if each.status == Status.RUNNING),
            limits.RUNS_AT_ONCE - running[device],
        )
    uncontested = [slot for slot in queued if slot.device not in crowded and slot.deadline > tx.now]
    return uncontested + tx.all_of(_CHOSEN, chosen)


def _claim(tx: Transaction, recheck: Recheck, execution: Record, arguments: dict[str, Any]) -> Claim:
    run, tool = recheck.runs[execution.run_id], recheck.tools[execution.tool_id]
    return Claim(
        execution=execution.id,
        device=execution.device,
        digest=execution.digest,
        arguments=arguments,
        secrets={} if run.is_test else bound_values(tx, execution),
        requested_by=caller_label(run),
        approved_by=execution.approved_by,
        publication=None if run.is_test or not tool else _envelope(tool.publication),
        valid_ms=min(
            deadlines.order_ms(recheck.devices[execution.device], outline(tx, execution.digest).script),
            execution.start_by - tx.now,
        ),
        is_fleet=run.is_fleet,
    )


@functools.lru_cache(maxsize=64)
def _envelope(publication: bytes) -> Envelope:
    return msgspec.json.decode(publication, type=Envelope)
