"""Storing a decided request as a run and its executions."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from sqlalchemy import insert

from sealrun_server.access.principal import Principal
from sealrun_server.audit import log
from sealrun_server.devices.health import foreseen_refusal, why_agent_unfit, why_no_work
from sealrun_server.runs import containment, deadlines, secrets
from sealrun_server.runs.admission import admit
from sealrun_server.runs.policy import Policy
from sealrun_server.runs.proofs import Proofs
from sealrun_server.runs.records import record_fleets_end, wake_for
from sealrun_server.runs.requests import Accepted, Plan, Target
from sealrun_server.runs.secrecy import secrecy_of
from sealrun_server.runs.status import UNFINISHED, Status, overall
from sealrun_server.runs.stored_secrets import why_unbound
from sealrun_server.runs.usage import count_run, count_usage
from sealrun_server.store.tables import executions, runs
from sealrun_server.store.transaction import Transaction, new_id
from sealrun_server.store.witnessed import stamp
from sealrun_shared.tool import Risk

OFFLINE = "The device was offline, so nothing was started there."
_INSERT_RUN = insert(runs)
_STORED = (
    *("id", "run_id", "device_id", "tool_id", "revision", "digest", "status"),
    *("message", "deadline", "start_by", "held", "truncated", "approved_by", "proof"),
)


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    run: dict[str, Any]
    executions: list[dict[str, Any]]


def create_run(tx: Transaction, principal: Principal, plan: Plan) -> Accepted:
    return store_run(tx, principal, prepare_run(tx, principal, plan))


def prepare_run(tx: Transaction, principal: Principal, plan: Plan) -> Prepared:
    """Writes nothing, so the rows of a large fleet can be made without holding up the writer."""
    request, run_id = plan.request, new_id("run")
    if plan.decision.policy is Policy.AUTO:
        times = deadlines.queue_columns(tx.now, request.wait_for_device_seconds, rolls_out=bool(plan.rollout))
        start = {"status": Status.QUEUED.value, "approved_by": plan.decision.approver, **times}
    else:
        deadline = tx.now + tx.home.settings.approval_seconds * 1000
        start = {"status": Status.AWAITING_APPROVAL.value, "deadline": deadline}
    rows = [_execution(tx, plan, run_id, target, start) for target in plan.targets]
    counts = Counter(row["status"] for row in rows)
    status = overall(counts)
    secrecy = secrecy_of(tx, {each.digest: each.revision for each in plan.targets}.values())
    run = {
        "id": run_id,
        "parent_id": plan.lineage.runs[-1] if plan.lineage.runs else None,
        "lineage": plan.lineage.stored(),
        "tool": plan.tool,
        "risk": plan.risk.value,
        "status": status.value,
        "counts": dict(counts),
        "person_id": principal.person_id,
        "person_name": principal.person_name,
        "client_id": principal.client_id,
        "client_name": principal.client_name,
        "requester": principal.id,
        "credential_id": principal.credential_id,
        "request_id": stored_request_id(tx, request.request_id),
        "fingerprint": plan.fingerprint,
        "effect": plan.effect,
        "rule": plan.decision.rule,
        "why": plan.decision.lasting_why or plan.decision.why,
        "wait_seconds": request.wait_for_device_seconds,
        "is_test": plan.is_test,
        "is_fleet": plan.is_fleet,
        "rollout": plan.rollout,
        "note": plan.note,
        "created_at": tx.now,
        **secrets.stored_columns(tx, run_id, plan.arguments, secrecy, request.approval_reason),
        **({} if status in UNFINISHED else {"finished_at": tx.now, "secrets": None}),
    }
    proofs = Proofs(tx, run)
    for row in rows:
        row["proof"] = proofs.of(row)
    return Prepared(plan, run, rows)


def store_run(tx: Transaction, principal: Principal, prepared: Prepared) -> Accepted:
    admit(tx, prepared.run)
    tx.execute(_INSERT_RUN, **prepared.run, **_stamps(tx, prepared))
    tx.insert_plain(executions, _STORED, prepared.executions)
    _announce(tx, principal, prepared.plan, prepared.run, prepared.executions)
    return Accepted(prepared.run["id"], Status(prepared.run["status"]))


def _stamps(tx: Transaction, prepared: Prepared) -> dict[str, int | None]:
    """A step has a request id, and a read that waits for nobody always runs again. They need none."""
    plan, run = prepared.plan, prepared.run
    is_plain_read = plan.risk is Risk.READ_ONLY and plan.decision.policy is Policy.AUTO
    asked = None if run["parent_id"] or is_plain_read else stamp(tx)
    return {"asked_stamp": asked, "ended_stamp": None if run["status"] in UNFINISHED else asked}


def _execution(
    tx: Transaction, plan: Plan, run_id: str, target: Target, start: dict[str, Any]
) -> dict[str, Any]:
    device = target.device
    refusal = device and (
        why_no_work(device, tx.home.trust_version) or why_agent_unfit(device, target.revision)
    )
    # Nobody is asked to approve what the device would refuse. Otherwise the device speaks for itself.
    if device and not refusal and plan.decision.policy is not Policy.AUTO:
        refusal = foreseen_refusal(device, target.revision)
    if device and device.link is None and not plan.request.wait_for_device_seconds:
        start = {"status": Status.EXPIRED.value, "message": OFFLINE}
    elif refusal:
        start = {"status": Status.REFUSED.value, "message": f"Nothing ran, and nobody was asked. {refusal}"}
    elif (
        device
        and target.revision.stored_parameters
        and (why := why_unbound(tx, target.digest, target.number, device))
    ):
        message = f"Nothing ran, and nobody was asked, because {why}. An admin can use `sealrun secret bind`."
        start = {"status": Status.REFUSED.value, "message": message}
    return {
        "id": _execution_id(tx, plan.request.request_id, plan.fingerprint, device.id if device else None),
        "run_id": run_id,
        "device_id": device and device.id,
        "device_name": device and device.name,
        "tool_id": target.revision.id,
        "revision": target.number,
        "digest": target.digest,
        "held": plan.rollout is not None,
        "truncated": False,
        **dict.fromkeys(("message", "deadline", "start_by", "approved_by")),
        **start,
    }


def _announce(
    tx: Transaction, principal: Principal, plan: Plan, run: dict[str, Any], rows: list[dict[str, Any]]
) -> None:
    queued = [row["device_id"] for row in rows if row["status"] == Status.QUEUED]
    if run["status"] == Status.AWAITING_APPROVAL:
        tx.wake("approval")
        tx.wakeups.update(("run", run_id) for run_id in plan.lineage.runs)
    elif plan.rollout:
        tx.wake("rollout")
    else:
        for device_id in queued:
            wake_for(tx, device_id, is_fleet=plan.is_fleet)
    if principal.client_id and plan.risk is not Risk.READ_ONLY:
        containment.note_changes(tx, principal.client_id, queued)
    if not run["parent_id"]:
        count_run(tx, run["created_at"], None, run["status"])
    if not plan.is_test:
        called = {row["tool_id"] for row in rows}
        count_usage(tx, principal.person_id, {tool_id: Counter(calls=1) for tool_id in called})
    first = rows[0]
    where: dict[str, Any] = (
        {"devices": [row["device_name"] for row in rows], "counts": run["counts"], "rollout": plan.rollout}
        if plan.is_fleet
        else {"device": first["device_name"], "revision": first["revision"], "refused": first["message"]}
    )
    # These get no entry of their own.
    for status in (Status.EXPIRED, Status.REFUSED) if plan.is_fleet else ():
        if names := [row["device_name"] for row in rows if row["status"] == status]:
            where[f"{status.value}_at_once"] = names
    log.record(
        tx,
        principal,
        "run.requested",
        tool=plan.tool,
        run_id=run["id"],
        digests=sorted({row["digest"] for row in rows}),
        arguments=run["arguments"],
        reason=run["reason"],
        policy=plan.decision.policy,
        rule=plan.decision.rule,
        approver=plan.decision.approver,
        **({"step_of": run["parent_id"]} if run["parent_id"] else {}),
        **where,
    )
    if plan.is_fleet and run["status"] not in UNFINISHED:
        record_fleets_end(tx, principal, plan.tool, run["id"], run["counts"])


def stored_request_id(tx: Transaction, request_id: str | None) -> str | None:
    """A model may build its id from the arguments, secret ones included."""
    return tx.home.vault.mac("request id", request_id) if request_id else None


def _execution_id(tx: Transaction, request_id: str | None, fingerprint: str, device_id: str | None) -> str:
    """The same request gets the same id, so the device's journal knows it even if a restored server does not."""
    if request_id:
        return f"exe_{tx.home.vault.mac('execution id', request_id, fingerprint, device_id)[:32]}"
    return new_id("exe")
