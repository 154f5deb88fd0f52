"""Ending the AI clients that consent made, and their connections."""

from sqlalchemy import ColumnElement, Select, delete, select, update

from sealrun_server.audit import log
from sealrun_server.store.tables import clients, credentials, oauth_connections, oauth_grants
from sealrun_server.store.transaction import Record, Transaction

LIVE_GRANTS = select(clients).join(oauth_grants).where(clients.c.revoked_at.is_(None))


def end_connections(tx: Transaction, which: ColumnElement[bool]) -> None:
    """An access token is named after its connection."""
    ending: Select[str] = select(oauth_connections.c.id).where(which)
    tx.execute(
        delete(credentials).where(credentials.c.client_id.is_not(None), credentials.c.name.in_(ending))
    )
    tx.execute(delete(oauth_connections).where(which))


def revoke_grants(tx: Transaction, which: ColumnElement[bool], why: str) -> None:
    for client in tx.all(LIVE_GRANTS.where(which)):
        end_client(tx, None, client, why)


def end_client(tx: Transaction, actor: log.Actor | None, client: Record, why: str | None = None) -> None:
    """Revokes a client of any kind. Its name becomes free."""
    end_connections(tx, oauth_connections.c.client_id == client.id)
    tx.execute(update(clients).filter_by(id=client.id).values(revoked_at=tx.now, name_key=None))
    log.record(tx, actor, "client.revoked", name=client.name, client_id=client.id, why=why)


def revoke_grants_of(tx: Transaction, person_id: str) -> None:
    revoke_grants(tx, clients.c.owner_id == person_id, "its owner was disabled")
    end_connections(tx, oauth_connections.c.person_id == person_id)
