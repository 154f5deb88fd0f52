"""Data that parted from the backup's history never knew what was made later, so could not end it with its maker."""

from collections.abc import Container
from dataclasses import dataclass

from sqlalchemy import select

from sealrun_server.access import endings, origins
from sealrun_server.access.principal import PersonRole
from sealrun_server.store import tables
from sealrun_server.store.transaction import Record, Transaction


@dataclass(frozen=True)
class Makers:
    """The lasting credentials that work, and the people who are admins."""

    credentials: dict[str, Record]
    admin_ids: set[str]

    @classmethod
    def now(cls, tx: Transaction) -> "Makers":
        lasting = tx.all(select(tables.origins).where(tables.origins.c.kind.not_in(list(origins.BRIEF))))
        active = tx.all(select(tables.people).filter_by(disabled=False, made_suspended=False))
        return cls(
            {row.id: row for row in endings.working(tx, lasting)},
            {person.id for person in active if PersonRole.ADMIN in person.roles},
        )


def end_descendants(tx: Transaction, before: Makers, known_ids: Container[str]) -> list[Record]:
    """Ends what those who are no longer makers led to. What the newer data knows of, it has decided itself."""
    after = Makers.now(tx)
    gone = [
        row for key, row in before.credentials.items() if key in known_ids and key not in after.credentials
    ]
    made = [row for each in before.admin_ids - after.admin_ids for row in origins.made_for_others(tx, each)]
    reached, _ = origins.descend(
        tx,
        [*origins.children(tx, gone), *made],
        lambda row: row.id in known_ids and row.id in after.credentials,
    )
    unknown = [row for row in reached if row.id not in known_ids]
    return endings.end(tx, None, unknown, "what made it was ended after the backup")
