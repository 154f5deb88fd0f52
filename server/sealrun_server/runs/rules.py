"""Always-allow rules: one approver's standing yes to one client, revision, device and set of arguments."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, insert, select

from sealrun_server.access.credentials import current_principal
from sealrun_server.access.principal import Principal
from sealrun_server.audit import log
from sealrun_server.runs.confirmers import Confirmer
from sealrun_server.runs.policy import AWAITING_ACCEPTANCE
from sealrun_server.runs.records import EXECUTIONS, run_or_none
from sealrun_server.store.tables import allow_rules, executions
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Risk


def may_become_rule(run: Record) -> bool:
    always_asks = run.risk == Risk.HIGH or run.rule == AWAITING_ACCEPTANCE
    return not always_asks and run.client_id is not None and not run.is_fleet


def add_rule(
    tx: Transaction, approver: Principal, run: Record, waiting: Sequence[Record], seconds: int
) -> None:
    if not may_become_rule(run):
        raise Invalid(
            "Always-allow is only for an AI client's request on one device, and never for a high risk "
            "or a revision that awaits acceptance. Approve it this once instead."
        )
    rule_id, [execution] = new_id("rule"), waiting
    tx.execute(
        insert(allow_rules),
        id=rule_id,
        run_id=run.id,
        fingerprint=run.fingerprint,
        tool_id=execution.tool_id,
        digest=execution.digest,
        approver_id=approver.person_id,
        expires_at=tx.now + seconds * 1000,
    )
    about = {"device": execution.device_name, "revision": execution.revision, "for_client": run.client_name}
    log.record(
        tx, approver, "rule.added", tool=run.tool, run_id=run.id, rule_id=rule_id, seconds=seconds, **about
    )


def standing_approver(tx: Transaction, rule: Record) -> str | None:
    """The name of its maker. A rule stands only while they could approve the same request today."""
    approver, run = current_principal(tx, rule.approver_id, None), run_or_none(tx, rule.run_id)
    approved = tx.all(EXECUTIONS.where(executions.c.run_id == rule.run_id))
    if approver and run and Confirmer(tx, approver).may_answer(run, approved):
        return approver.person_name
    return None


def end_rules(tx: Transaction, principal: Principal | None, which: ColumnElement[bool]) -> None:
    for rule in tx.all(select(allow_rules).where(which, allow_rules.c.expires_at > tx.now)):
        log.record(tx, principal, "rule.revoked", tool=rule.tool_id, run_id=rule.run_id, rule_id=rule.id)
    tx.execute(delete(allow_rules).where(which))
