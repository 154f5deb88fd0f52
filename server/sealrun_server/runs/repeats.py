"""Telling a request that was sent again from a new one."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import BindParameter, CompoundSelect, Executable, bindparam, null, select, union_all

from sealrun_server.access.principal import Principal
from sealrun_server.catalog.contents import outline
from sealrun_server.runs.creation import stored_request_id
from sealrun_server.runs.lineage import waiting_steps
from sealrun_server.runs.probes import changes_nothing, only_probes
from sealrun_server.runs.requests import Accepted, Plan
from sealrun_server.runs.status import Status
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import executions, runs, spent_requests
from sealrun_server.store.transaction import Record, Transaction
from sealrun_server.store.witnessed import witnessed_sum
from sealrun_shared.errors import Conflict
from sealrun_shared.text import quoted
from sealrun_shared.tool import Flow, HttpRequest, McpCall, Parameter, Risk

REPEAT_WINDOW_MS = 60_000
# Replicas' clocks, and their counts of witnessed time, differ a little.
_LEEWAY_MS = 5000
# How many requests in a row that came to nothing are looked past. Other writers wait for this search.
_MOST_PASSED_OVER = 10
_NAMES_IN_REFUSAL = 5

_THIS_ID: dict[str, Any] = {"requester": bindparam("requester"), "request_id": bindparam("request_id")}
# A deleted run has no status.
_BY_REQUEST_ID: CompoundSelect[*tuple[Any, ...]] = union_all(
    select(*runs.c["id", "status", "fingerprint"]).filter_by(**_THIS_ID),
    select(spent_requests.c.run_id, null(), null()).filter_by(**_THIS_ID),
)
# Order and age go by stamps. Ids and dates come from the clock, which can step.
_LATEST = (
    select(runs).where(runs.c.asked_stamp < bindparam("before")).order_by(runs.c.asked_stamp.desc()).limit(1)
)
_LATEST_ALIKE = _LATEST.where(runs.c.fingerprint == bindparam("same"))
_LATEST_TO_THAT_EFFECT = _LATEST.where(runs.c.effect == bindparam("same"))
_IDS: BindParameter[Any] = bindparam("ids", expanding=True)
_NEVER_RAN = (Status.REJECTED, Status.REFUSED, Status.EXPIRED)
_CALLED_OFF = (Status.CANCELLED, Status.REFUSED, Status.EXPIRED)
_CHANGES = select(*runs.c["id", "tool", "finished_at"]).where(
    runs.c.requester == bindparam("requester"),
    runs.c.risk != Risk.READ_ONLY,
    runs.c.status.not_in(_NEVER_RAN),
)
_ASKED_LATER = runs.c.asked_stamp > bindparam("asked")
_LATER_UNFINISHED = _CHANGES.where(
    runs.c.person_id == bindparam("person"), runs.c.finished_at.is_(None), _ASKED_LATER
)
# One that was asked for earlier can still come later, as when it waited for approval.
_LATER_ENDED = _CHANGES.where(
    runs.c.ended_stamp > bindparam("asked"), _ASKED_LATER | (runs.c.ended_stamp > bindparam("ended"))
)
# Where there is no device, only the server refuses, and before it sends a change.
_NOT_SENT = (executions.c.status == Status.REFUSED) & executions.c.device_id.is_(None)
# The server ended it by itself, with no answer from a device or a connector. A flow's steps say more.
_NEVER_STARTED = (
    executions.c.status.in_(_CALLED_OFF)
    & (executions.c.output_digest.is_(None) | _NOT_SENT)
    & ~executions.c.tool_id.startswith("flow.")
)
_STARTED = select(*executions.c["run_id", "device_id", "digest", "status", "tool_id"]).where(
    executions.c.run_id.in_(_IDS), ~_NEVER_STARTED
)
_WORK = _STARTED.where(executions.c.status.not_in(_NEVER_RAN))
_FIRST_STARTED = _STARTED.limit(1)
_CHANGING_STEPS = select(runs.c.id).where(runs.c.risk != Risk.READ_ONLY, runs.c.parent_id.in_(_IDS))
_DEVICES = select(executions.c.device_id).where(executions.c.run_id == bindparam("run"))
_NEVER = 2**62


def fingerprint_of(
    tx: Transaction, principal: Principal, tool_id: str, where: list[Any], arguments: dict[str, Any]
) -> str:
    """Keyed, since the arguments may hold a secret that could be guessed from a plain digest."""
    return tx.home.vault.mac("request", principal.id, tool_id, where, arguments)


def effect_of(
    tx: Transaction, principal: Principal, plan: Plan, chosen: Mapping[str, dict[str, Any]]
) -> str | None:
    """Like a fingerprint, but by the devices that were found and not by how they were named. Only for a change.

    `chosen` has the arguments without their defaults, by the id of each variant that will run.
    """
    device_ids = sorted(each.device.id for each in plan.targets if each.device)
    if not device_ids or plan.risk is Risk.READ_ONLY:
        return None
    return tx.home.vault.mac("effect", principal.id, device_ids, sorted(chosen.items()))


def without_defaults(parameters: Sequence[Parameter], checked: Mapping[str, Any]) -> dict[str, Any]:
    """For a fingerprint: a default that is spelt out asks for the same as one that is left out."""

    def text(value: Any) -> bytes:
        # Python takes [true] for [1].
        return msgspec.json.encode(value, order="sorted")

    # A repeat must not confirm a guess at a secret.
    defaults = {each.name: text(each.default) for each in parameters if not each.secret}
    return {name: value for name, value in checked.items() if text(value) != defaults.get(name)}


def earlier_run(
    tx: Transaction,
    principal: Principal,
    request_id: str | None,
    fingerprint: str,
    risk: Risk | None,
    *,
    asks: bool = False,
    defaulted: Sequence[Parameter] = (),
) -> Accepted | None:
    """`asks` says that a new run would wait for approval. The fingerprint leaves out those in `defaulted`."""
    if request_id:
        run = _named_run(tx, principal, request_id, fingerprint)
    else:
        run = _resent_run(tx, fingerprint) if asks or risk is not Risk.READ_ONLY else None
        run = None if run and _had_other_defaults(tx, run, defaulted) else run
    return Accepted(run.id, Status(run.status), repeated=True) if run else None


def check_not_respelt(tx: Transaction, plan: Plan, defaulted: Sequence[Parameter]) -> None:
    """Refuse a recent change that comes again with its devices named in another way.

    No client resends a call like that, but a model that had no answer may. It may also mean a second run.
    """
    if plan.request.request_id or not plan.effect:
        return
    run = _recent(tx, _LATEST_TO_THAT_EFFECT, plan.effect)
    # Whoever chooses devices from its results has had its answer.
    if run is None or run.id == plan.from_run or run.status in _NEVER_RAN:
        return
    if not (only_probes(tx, run) or _had_other_defaults(tx, run, defaulted)):
        raise _either(
            run.id, f"This is the same change on the same devices as {run.id}, which named them differently"
        )


def check_none_left_out(tx: Transaction, run_id: str, devices: Sequence[Record]) -> None:
    """Refuse a fleet request without an id, if it now stands for devices that the first run did not have."""
    had = {row.device_id for row in tx.all(_DEVICES, run=run_id)}
    if names := [each.name for each in devices if each.id not in had]:
        more = f" and {len(names) - _NAMES_IN_REFUSAL} more" if len(names) > _NAMES_IN_REFUSAL else ""
        raise _either(
            run_id,
            f"This is the same request as {run_id}, but it now also stands for "
            f"{', '.join(names[:_NAMES_IN_REFUSAL])}{more}, which that run did not include",
        )


def is_used(tx: Transaction, principal: Principal, request_id: str) -> bool:
    return _by_request_id(tx, principal, request_id) is not None


def _by_request_id(tx: Transaction, principal: Principal, request_id: str) -> Record | None:
    return tx.first(_BY_REQUEST_ID, requester=principal.id, request_id=stored_request_id(tx, request_id))


def _had_other_defaults(tx: Transaction, run: Record, defaulted: Sequence[Parameter]) -> bool:
    """As when the tool has been published again since. The secret parts of a value are not stored."""
    plain = {
        each.name for each in defaulted if isinstance(each.default, str | int | float) and not each.secret
    }
    if not plain:
        return False
    given = run.arguments or {}
    had = [
        (each.name, given.get(each.name, each.default))
        for row in tx.all(select(executions.c.digest).where(executions.c.run_id == run.id).distinct())
        for each in outline(tx, row.digest).parameters
    ]
    # Each of a fleet's variants may have a default of its own.
    same = {each.name for each in defaulted if (each.name, each.default) in had}
    return any(name in plain and name not in same for name, _ in had)


def _named_run(tx: Transaction, principal: Principal, request_id: str, fingerprint: str) -> Record | None:
    run = _by_request_id(tx, principal, request_id)
    if run and run.status is None:
        raise Conflict(
            f"That request_id was already used for {run.id}, which has ended and has since been "
            "deleted. Nothing new was started. To run it again on purpose, send a new request_id."
        )
    if run and run.fingerprint != fingerprint:
        raise Conflict(
            f"request_id {quoted(request_id)} was already used for another tool, device or arguments. "
            "Give this request a new one."
        )
    return run


def _recent(tx: Transaction, latest: Executable, same: str) -> Record | None:
    """The latest such run, if it may still be sent again. One that came to nothing does not count."""
    before = _NEVER
    for _ in range(_MOST_PASSED_OVER):
        if (run := tx.first(latest, same=same, before=before)) is None:
            break
        if _has_ended(run) and witnessed_sum(tx) - run.ended_stamp > REPEAT_WINDOW_MS * 1000:
            break
        if not _came_to_nothing(tx, run.id):
            return run
        before = run.asked_stamp
    return None


def _has_ended(run: Record) -> bool:
    return run.ended_stamp is not None and run.status != Status.UNKNOWN


def _came_to_nothing(tx: Transaction, run_id: str) -> bool:
    """No change began, and nobody said no. A device's own refusal may be that of its user, so it stands."""
    if (started := tx.first(_FIRST_STARTED, ids=[run_id])) is None:
        return True
    return (
        started.tool_id.startswith("flow.")
        and started.status in _CALLED_OFF
        and all(_came_to_nothing(tx, step.id) for step in tx.all(_CHANGING_STEPS, ids=[run_id]))
    )


def _resent_run(tx: Transaction, fingerprint: str) -> Record | None:
    """Clients send a call again when its answer is lost, and the model need not even know."""
    if (run := _recent(tx, _LATEST_ALIKE, fingerprint)) is None:
        return None
    if run.risk == Risk.READ_ONLY or only_probes(tx, run):
        # Only an answer that is still to come is fresh.
        waits = run.status == Status.AWAITING_APPROVAL or (
            run.tool.startswith("flow.") and run.id in waiting_steps(tx, run.person_id)
        )
        return run if waits else None
    if _may_be_undone(tx, run):
        why = (
            "its outcome is unknown, and you have asked for another change since"
            if run.status == Status.UNKNOWN
            else "another change of yours came after or alongside that one, and may undo it"
        )
    elif _has_ended(run) and tx.now - run.finished_at > REPEAT_WINDOW_MS + _LEEWAY_MS:
        # Witnessed time stands still while the server is off or asleep, so the clock may be right.
        why = "the server's clock has jumped or the server has been off since, so that run may be old"
    else:
        return run
    raise _either(run.id, f"This is the same request as {run.id}, but {why}")


def _either(run_id: str, doubt: str) -> Conflict:
    """For what may be a resend or a new wish. Either guess could do harm."""
    return Conflict(
        f"Nothing new was started. {doubt}. If you only sent it again, get the result of {run_id}. "
        "To make this change once more, send it with a new request_id once your other changes have ended."
    )


def _may_be_undone(tx: Transaction, run: Record) -> bool:
    """Whether its caller asked for another change in the same place, which did not end before it."""
    since = {"requester": run.requester, "asked": run.asked_stamp}
    later = [
        *tx.all(_LATER_UNFINISHED, **since, person=run.person_id),
        *tx.all(_LATER_ENDED, **since, ended=run.ended_stamp if _has_ended(run) else _NEVER),
    ]
    if not later:
        return False
    # A flow that has not reached its change does not show yet where that will be.
    if any(each.tool.startswith("flow.") and each.finished_at is None for each in (run, *later)):
        return True
    return not _places_changed(tx, [run.id]).isdisjoint(_places_changed(tx, [each.id for each in later]))


def _places_changed(tx: Transaction, run_ids: Sequence[str]) -> set[tuple[str, str]]:
    """The devices and connectors that these runs, or their steps, changed or may yet change."""
    work = tx.all_of(_WORK, run_ids)
    digests = {each.digest for each in work}
    changing = {digest: outline(tx, digest) for digest in digests if not changes_nothing(tx, digest)}
    places, flows = set(), []
    for execution in (each for each in work if each.digest in changing):
        revision = changing[execution.digest]
        if execution.device_id:
            places.add(("device", execution.device_id))
        elif isinstance(revision.body, HttpRequest | McpCall):
            places.add(("connector", name_key(revision.body.connector)))
        elif isinstance(revision.body, Flow):
            flows.append(execution.run_id)
        else:
            places.add(("tool", revision.id))
    steps = [each.id for each in tx.all_of(_CHANGING_STEPS, flows)]
    return places | _places_changed(tx, steps) if steps else places
