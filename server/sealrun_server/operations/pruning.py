"""Removing what is past its retention, a small piece at a time."""

import time
from functools import partial

from sqlalchemy import delete, select, update

from sealrun_server.runs import deletion, retention
from sealrun_server.store.database import Database
from sealrun_server.store.tables import assistant_turns, proposals
from sealrun_server.store.transaction import Transaction

# A pass reads every old run that must stay, so it is not made each second.
_REST_SECONDS = 600
_PROPOSALS_AT_ONCE = 20


class Pruning:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._after, self._next_pass = "", 0.0

    async def prune(self) -> bool:
        """True if there is more to do. Output and arguments go first, so that a run is small by its turn."""
        database, settings = self._database, self._database.home.settings
        if ids := await database.read(retention.overdue):
            await database.write(partial(retention.erase_output, ids=ids))
            return True
        if due := await database.read(retention.overdue_arguments):
            await database.write(partial(retention.erase_arguments, due=due))
            return True
        if time.monotonic() < self._next_pass:
            return False
        if settings.proposal_retention_days and await database.write(_delete_old_proposals):
            return True
        if await database.read(deletion.has_rows_to_clear):
            await database.write(deletion.clear_some)
            return True
        if days := settings.run_retention_days:
            old = await database.read(partial(deletion.find_old_runs, days=days, after=self._after))
            if old.ids:
                await database.write(partial(deletion.delete_runs, ids=old.ids, days=days))
            self._after = old.reached
        if not self._after:
            self._next_pass = time.monotonic() + _REST_SECONDS
        return bool(self._after)


def _delete_old_proposals(tx: Transaction) -> bool:
    """An open one has no time of decision, and so stays."""
    days = tx.home.settings.proposal_retention_days
    assert days is not None
    old = select(proposals.c.id).where(proposals.c.decided_at < retention.cutoff_for(tx, days))
    if ids := [row.id for row in tx.all(old.limit(_PROPOSALS_AT_ONCE))]:
        tx.execute(
            update(assistant_turns).where(assistant_turns.c.proposal_id.in_(ids)).values(proposal_id=None)
        )
        tx.execute(delete(proposals).where(proposals.c.id.in_(ids)))
    return bool(ids)
