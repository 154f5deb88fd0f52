"""Tools that change nothing, and are `low` only because they contact a host. Their answers go stale."""

from sqlalchemy import bindparam, select

from sealrun_server.catalog.acceptance import awaits_acceptance
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.tools import tool_or_none
from sealrun_server.store.tables import executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.tool import Flow, Risk

_DIGESTS = select(executions.c.digest).distinct().where(executions.c.run_id == bindparam("run"))


def only_probes(tx: Transaction, run: Record) -> bool:
    """Whether running it again can do no change twice."""
    return run.risk == Risk.LOW and all(
        changes_nothing(tx, row.digest) for row in tx.all(_DIGESTS, run=run.id)
    )


def changes_nothing(tx: Transaction, digest: str) -> bool:
    revision = outline(tx, digest)
    if revision.risk is Risk.READ_ONLY:
        return True
    if isinstance(flow := revision.body, Flow):
        # An author who raised its risk knows of an effect that its steps do not declare.
        if flow.pins is None or flow.pins.risk is not revision.risk:
            return False
        return all(changes_nothing(tx, each) for each in flow.pins.tools.values())
    # The declaration lifts a protection, so it takes an admin's acceptance.
    tool = tool_or_none(tx, revision.id) if revision.guidance.probe else None
    return tool is not None and tool.published_digest == digest and not awaits_acceptance(tx, tool)
