"""Ending credentials of every kind, and finding which of them still work."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import ColumnElement, Table, delete, or_, select, true, update

from sealrun_server.access import origins
from sealrun_server.access.oauth_grants import end_client, end_connections
from sealrun_server.access.origins import BEARER, Kind
from sealrun_server.access.people import names_of
from sealrun_server.audit import log
from sealrun_server.store.tables import clients, credentials, invites, oauth_connections, passkeys, passwords
from sealrun_server.store.transaction import Record, Transaction, chunks

_TABLES: dict[str, Table] = {
    **dict.fromkeys(BEARER, credentials),
    Kind.PASSWORD: passwords,
    Kind.PASSKEY: passkeys,
    Kind.CLIENT: clients,
    Kind.GRANT: clients,
    Kind.CONNECTION: oauth_connections,
    Kind.INVITE: invites,
}


def working(tx: Transaction, rows: Sequence[Record]) -> list[Record]:
    """Of these origins, those whose credential has not ended."""
    ids = {
        found.id
        for table, some in _by_table(rows)
        for found in tx.all(select(table.c.id).where(table.c.id.in_(some), _works(tx, table)))
    }
    return [row for row in rows if row.id in ids]


def end(tx: Transaction, actor: log.Actor | None, rows: Sequence[Record], why: str) -> list[Record]:
    """Ends the credentials of exactly these origins. Gives those that worked until now."""
    ended = working(tx, rows)
    holders = names_of(tx, [row.person_id for row in ended])
    for row in ended:
        about = {"holder": holders.get(row.person_id), "name": row.name, "why": why}
        if row.kind == Kind.TOKEN:
            log.record(tx, actor, "token.revoked", token_id=row.id, **about)
        elif _TABLES[row.kind] is not clients:
            log.record(tx, actor, "credential.ended", kind=row.kind, credential_id=row.id, **about)
    for table, ids in _by_table(rows):
        if table is clients:
            for client in tx.all(select(clients).filter_by(revoked_at=None).where(clients.c.id.in_(ids))):
                end_client(tx, actor, client, why)
        elif table is oauth_connections:
            end_connections(tx, table.c.id.in_(ids))
        elif table is credentials:
            _end_bearers(tx, ids)
        else:
            tx.execute(delete(table).where(table.c.id.in_(ids)))
    _unlist_barren_tokens(tx, rows)
    return ended


def _end_bearers(tx: Transaction, ids: Sequence[str]) -> None:
    # Without its proof, no edit of the database brings one back.
    tx.execute(update(credentials).where(credentials.c.id.in_(ids)).values(proof=""))
    lasting = credentials.c.id.in_(ids), _works(tx, credentials)
    tx.execute(update(credentials).where(*lasting).values(expires_at=tx.now))


def _unlist_barren_tokens(tx: Transaction, rows: Sequence[Record]) -> None:
    """An ended token stays listed while something that it led to works, so that revoking it can still end that."""
    by_id = {row.id: row for row in rows}
    listed: set[str] = set()
    spared = [child for child in origins.children(tx, rows) if child.id not in by_id]
    line = by_id | {row.id: row for row in origins.descend(tx, spared)[0]}
    for survivor in working(tx, [row for row in line.values() if row.id not in by_id]):
        maker = survivor.made_by
        while maker in line and maker not in listed:
            listed.add(maker)
            maker = line[maker].made_by
    gone = [row.id for row in rows if row.kind != Kind.TOKEN or row.id not in listed]
    for some in chunks(gone):
        tx.execute(delete(credentials).where(credentials.c.id.in_(some)))


def _by_table(rows: Iterable[Record]) -> list[tuple[Table, Sequence[str]]]:
    ids = defaultdict(list)
    for row in rows:
        ids[_TABLES[row.kind]].append(row.id)
    return [(table, some) for table, all_ids in ids.items() for some in chunks(all_ids)]


def _works(tx: Transaction, table: Table) -> ColumnElement[bool]:
    if table is clients:
        # One that has expired can be given more time.
        return clients.c.revoked_at.is_(None)
    if "expires_at" not in table.c:
        return true()
    in_time = or_(table.c.expires_at.is_(None), table.c.expires_at > tx.now)
    return in_time & (invites.c.uses_left > 0) if table is invites else in_time
