"""Data that parted from the backup's history never knew what was made later, so could not end it with its maker."""

from sqlalchemy import Table, select

from sealrun_server.access import endings, origins
from sealrun_server.operations.installation.newer_data import NewerData
from sealrun_server.store import tables
from sealrun_server.store.transaction import Record, Transaction


def end_descendants(tx: Transaction, newer: NewerData, parted_at: int) -> list[Record]:
    """Repeat its revocations on the credentials that it did not know. About the others, it has decided itself."""

    def ids(table: Table, done_at: str) -> set[str]:
        return {row["id"] for row in newer.rows(table) if (row[done_at] or 0) > parted_at}

    known = {row["id"] for row in newer.rows(tables.origins)}
    revoked = ids(tables.origins, "revoked_at")
    first = [row for row in tx.all(select(tables.origins)) if row.id in revoked]
    for person_id in ids(tables.people, "sign_in_reset_at"):
        first += origins.held_by(tx, person_id)
    for person_id in ids(tables.people, "made_revoked_at"):
        first += origins.made_for_others(tx, person_id)
    reached, _ = origins.descend(tx, first, lambda row: row.id in known and row.id not in revoked)
    unknown = [row for row in reached if row.id not in known]
    origins.apply_suspensions(tx)
    return endings.end(tx, None, unknown, "what made it was ended after the backup")
