"""Policy, asked again for work that has not started: at dispatch, and whenever access narrows."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache, partial
from typing import Any

from sqlalchemy import ColumnElement, Text, bindparam, cast, or_, select

from sealrun_server.access.credentials import current_principal
from sealrun_server.access.people import person_or_none
from sealrun_server.access.principal import Permission
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.tools import tool_or_none
from sealrun_server.devices.identity import CLONED
from sealrun_server.devices.register import devices_by_id
from sealrun_server.runs.confirmers import Confirmer
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.lineage import Lineage
from sealrun_server.runs.policy import ALWAYS_ALLOW, TESTER_DECIDES, Policy
from sealrun_server.runs.proofs import ALTERED, Proofs
from sealrun_server.runs.records import EXECUTIONS, UNFINISHED_ONLY, UPDATE_EXECUTION, Move, move, runs_of
from sealrun_server.runs.status import UNSTARTED, Status
from sealrun_server.runs.stored_secrets import why_unbound
from sealrun_server.store.tables import allow_rules, executions, origins, people, runs
from sealrun_server.store.transaction import Record, Transaction

_OPEN_STEPS = EXECUTIONS.join(runs, runs.c.id == executions.c.run_id).where(
    runs.c.parent_id == bindparam("flow"), runs.c.finished_at.is_(None), executions.c.cancel_reason.is_(None)
)
_APPROVED = EXECUTIONS.where(executions.c.run_id == bindparam("run"), executions.c.approved_by.is_not(None))


class Recheck:
    """Loads each run, caller, tool and device once, however many executions share it."""

    def __init__(self, tx: Transaction, pending: Sequence[Record]) -> None:
        self._tx = tx
        self._confirmer = cache(partial(_confirmer_named, tx))
        self.runs = runs_of(tx, pending)
        self._proofs = {run.id: Proofs(tx, run._mapping) for run in self.runs.values()}
        self.tools = {tool_id: tool_or_none(tx, tool_id) for tool_id in {each.tool_id for each in pending}}
        self.devices = devices_by_id(tx, list({each.device_id for each in pending} - {None}))
        callers = {(run.person_id, run.client_id) for run in self.runs.values()}
        principals = (current_principal(tx, *caller) for caller in callers)
        self.judges = {principal.id: Judge(tx, principal) for principal in principals if principal}
        wanted = defaultdict(list)
        for each in pending:
            wanted[self.runs[each.run_id].requester].append(each.device_id)
        for requester, judge in self.judges.items():
            judge.load_tags(wanted[requester])

    def objection(self, execution: Record) -> str | None:
        """Why it may no longer start, completing "because …"."""
        run, tool = self.runs[execution.run_id], self.tools[execution.tool_id]
        judge = self.judges.get(run.requester)
        if not self._proofs[run.id].holds(execution):
            return ALTERED
        if judge is None:
            return "the caller's access has ended"
        device = self.devices.get(execution.device_id)
        if device and device.cloned:
            return CLONED
        if run.is_test:
            usable = judge.principal.may(Permission.BUILD) and not (device and device.revoked_at)
            return None if usable else "the tester's role or the device was revoked"
        if tool is None or tool.published_digest != execution.digest:
            return "another revision of the tool was published"
        if device and (unbound := why_unbound(judge.tx, execution.digest, execution.revision, device)):
            return unbound
        if run.lineage:
            judge = Judge(judge.tx, judge.principal, Lineage.of(run))
        revision = outline(judge.tx, execution.digest)
        decision = judge.at_start(revision, judge.decide(tool, device, fingerprint=run.fingerprint))
        if decision.policy is Policy.DENY:
            return decision.why
        # A rule's maker is named as the approver, but has said yes only for as long as the rule stands.
        unapproved = execution.status == Status.QUEUED and (
            execution.approved_by is None or run.rule == ALWAYS_ALLOW
        )
        # A tester's own yes does not stand in for an approval that has become necessary since.
        outgrew_test = run.rule == TESTER_DECIDES.rule and decision != TESTER_DECIDES
        if (unapproved or outgrew_test) and decision.policy is Policy.CONFIRM:
            return f"it now needs approval ({decision.why})"
        return self._lapsed_approval(run, execution)

    def _lapsed_approval(self, run: Record, execution: Record) -> str | None:
        """An approval counts only while its giver could give it again. A step also rests on its flows' own."""
        approved = [(run, execution)] if execution.approved_by else []
        for flow_run_id in Lineage.of(run).runs if run.parent_id else ():
            if of_flow := self._tx.first(_APPROVED, run=flow_run_id):
                approved.append((runs_of(self._tx, [of_flow])[flow_run_id], of_flow))
        for its_run, each in approved:
            confirmer = self._confirmer(each.approved_by)
            if not (confirmer and confirmer.may_answer(its_run, [each], self.devices)):
                return f"{each.approved_by}, who approved it, may no longer do so"
        return None


def _confirmer_named(tx: Transaction, name: str) -> Confirmer | None:
    """By name, which an execution's proof covers and which never passes to another person."""
    person = person_or_none(tx, name)
    principal = current_principal(tx, person.id, None) if person else None
    return Confirmer(tx, principal) if principal else None


def stopped(execution: Record, why: str) -> Move:
    message = f"Cancelled before it started, because {why}. Nothing ran; ask again if it is still needed."
    return Move(execution, Status.CANCELLED, message)


def stop_disallowed(tx: Transaction, *conditions: ColumnElement[bool]) -> None:
    """Cancel the unstarted executions, among those that match, that policy no longer allows."""
    # Whatever changes who may run what comes through here, so clients' lists may have changed too.
    tx.wake("catalog")
    is_suspended = select(origins.c.suspended).where(origins.c.id == runs.c.credential_id).scalar_subquery()
    cancel(tx, still_to_start(tx, is_suspended, *conditions), "the credential that asked for it is suspended")
    unstarted = tx.all(EXECUTIONS.where(UNFINISHED_ONLY, executions.c.status.in_(UNSTARTED), *conditions))
    recheck = Recheck(tx, unstarted)
    move(tx, [stopped(each, why) for each in unstarted if (why := recheck.objection(each))])


def still_to_start(tx: Transaction, *conditions: ColumnElement[bool]) -> Sequence[Record]:
    """Unstarted executions, and flows, which would start more. Each comes with who asked for it."""
    asked = EXECUTIONS.join(runs, runs.c.id == executions.c.run_id)
    may_start = executions.c.status.in_(UNSTARTED) | executions.c.tool_id.startswith("flow.")
    askers = runs.c["credential_id", "requester", "parent_id"]
    return tx.all(asked.add_columns(*askers).where(UNFINISHED_ONLY, may_start, *conditions))


def of_tools(*tool_ids: str) -> ColumnElement[bool]:
    """Their own executions, and for a flow its steps at any depth, which stand or fall with it."""
    lineage = cast(_of_run(runs.c.lineage), Text)
    flows = (each for each in tool_ids if each.startswith("flow."))
    steps = (lineage.contains(f'"{each}"', autoescape=True) for each in flows)
    return or_(executions.c.tool_id.in_(tool_ids), *steps)


def of_people(tx: Transaction, person_ids: Collection[str | None]) -> ColumnElement[bool]:
    """What they and their clients asked for, and the work of those who rely on an approval or a rule of theirs."""
    known = [each for each in person_ids if each]
    asker, names = _of_run(runs.c.person_id), select(people.c.name).where(people.c.id.in_(known))
    approved = (
        select(asker).select_from(executions).where(UNFINISHED_ONLY, executions.c.approved_by.in_(names))
    )
    allowed = select(runs.c.person_id).join(allow_rules).where(allow_rules.c.approver_id.in_(known))
    return asker.in_({*known, *(person_id for (person_id,) in tx.all(approved.union(allowed)))})


def _of_run(column: ColumnElement[Any]) -> ColumnElement[Any]:
    return select(column).where(runs.c.id == executions.c.run_id).correlate_except(runs).scalar_subquery()


def cancel(tx: Transaction, unfinished: Sequence[Record], why: str) -> None:
    """What has not started ends here. What is running ends only when its device says so."""
    move(tx, [stopped(each, why) for each in unfinished if each.status in UNSTARTED])
    running = [each for each in unfinished if each.status == Status.RUNNING]
    tx.execute_many(UPDATE_EXECUTION, [{"execution": each.id, "cancel_reason": why} for each in running])
    for each in running:
        if each.device_id:
            tx.wake("device", each.device_id)
        else:
            tx.wake("withdrawn")
            cancel_steps(tx, each.run_id, why)


def cancel_steps(tx: Transaction, flow_run_id: str, why: str) -> None:
    if unfinished := tx.all(_OPEN_STEPS, flow=flow_run_id):
        cancel(tx, unfinished, why)
