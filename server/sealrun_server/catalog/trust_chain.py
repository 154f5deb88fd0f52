"""The trust documents that this server has issued.

A new one is committed to the database, together with the publications that it affects, and then copied to
the data folder. The database can add to what the folder holds, but never take from it.
"""

import contextlib
from collections.abc import Sequence

import msgspec
from sqlalchemy import bindparam, delete, insert, select

from sealrun_server.home.home import successor
from sealrun_server.store.tables import trust_documents
from sealrun_server.store.transaction import Transaction
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Untrusted
from sealrun_shared.messages import TrustVersion
from sealrun_shared.trust import Trust

_LATER = (
    select(trust_documents.c.envelope)
    .where(trust_documents.c.version > bindparam("known"))
    .order_by(trust_documents.c.version)
)


def trusts(tx: Transaction) -> list[Trust]:
    """Verified, and oldest first."""
    chain = list(tx.home.trusts)
    # A row that the root did not sign was planted, and must not stop the server.
    with contextlib.suppress(Untrusted, msgspec.DecodeError, UnicodeDecodeError, RecursionError, TypeError):
        for row in tx.all(_LATER, known=chain[-1].document.version):
            chain.append(successor(chain[-1], msgspec.json.decode(row.envelope, type=Envelope)))
    return chain


def trust_chain(tx: Transaction) -> list[Envelope]:
    return [trust.envelope for trust in trusts(tx)]


def current_trust(tx: Transaction) -> Trust:
    return trusts(tx)[-1]


def served(chain: Sequence[Trust]) -> TrustVersion:
    return TrustVersion(chain[-1].document.version, chain[-1].digest)


def later_than(chain: Sequence[Trust], version: int) -> tuple[Envelope, ...]:
    return tuple(trust.envelope for trust in chain if trust.document.version > version)


def append_trust(tx: Transaction, trust: Trust) -> None:
    version = trust.document.version
    tx.execute(delete(trust_documents).where(trust_documents.c.version >= version))
    tx.execute(insert(trust_documents), version=version, envelope=msgspec.json.encode(trust.envelope))
    tx.wake("trust")


def remember_trust(tx: Transaction) -> None:
    """After each change, and at start-up. Only for a reading transaction: it sees nothing uncommitted."""
    chain = trusts(tx)
    # No old key is destroyed, and no server starts, without a key that can sign orders.
    tx.home.dispatch_key(chain[-1])
    tx.home.remember(chain)
