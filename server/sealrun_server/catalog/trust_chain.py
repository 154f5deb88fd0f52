"""The trust documents that this server has issued.

A new one is committed to the database, together with the publications that it affects, and then copied to
the data folder. The database can add to what the folder holds, but never take from it.
"""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import replace

import msgspec
from sqlalchemy import bindparam, delete, insert, select

from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.home.home import successor
from sealrun_server.store.tables import lost_trust_documents, trust_documents
from sealrun_server.store.transaction import Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Invalid, Untrusted
from sealrun_shared.messages import TrustVersion
from sealrun_shared.trust import KeyRole, Trust

_LATER = (
    select(trust_documents.c.envelope)
    .where(trust_documents.c.version > bindparam("known"))
    .order_by(trust_documents.c.version)
)
_LOST = select(lost_trust_documents.c.envelope).order_by(lost_trust_documents.c.digest)
# Lost documents stay for good, and each health check and connector call asks about them.
_verified = functools.lru_cache(maxsize=2)(Recovery.verified)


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


def recovery(tx: Transaction) -> Recovery:
    """The chain, with the documents that a restore lost and that have turned up since."""
    return _verified(tuple(trusts(tx)), shown_documents(tx))


def shown_documents(tx: Transaction) -> tuple[Envelope, ...]:
    """The lost ones, not yet verified."""
    stored = []
    for row in tx.all(_LOST):
        with contextlib.suppress(Invalid):
            stored.append(messages.decode(row.envelope, Envelope))
    return tuple(stored)


def current_trust(tx: Transaction) -> Trust:
    """The newest document. A publisher key that a lost one withdrew counts for nothing in it."""
    known = recovery(tx)
    withdrawn = frozenset(key.public for key in known.withdrawn if key.role is KeyRole.PUBLISHER)
    return replace(known.chain[-1], withdrawn=withdrawn)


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
