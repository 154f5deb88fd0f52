"""Whether a restore lost a change of keys. The health check, the overview, the metric and `resume` ask here."""

from sqlalchemy import select, text

from sealrun_server.catalog.trust_chain import recovery
from sealrun_server.devices import register
from sealrun_server.devices.trust import TRUST_COLUMNS, trust_state
from sealrun_server.store.tables import devices
from sealrun_server.store.transaction import Transaction
from sealrun_shared.trust_state import TrustState

# Spelt out, so that it matches the index.
_ASTRAY = (
    select(*devices.c[TRUST_COLUMNS])
    .where(text("trust_state IN ('ahead', 'diverged')"), devices.c.link.is_not(None), register.ACTIVE)
    .distinct()
)


def keys_need_recovery(tx: Transaction) -> bool:
    """A device agent of release 0.1.0 shows no document, but its number tells."""
    keys = recovery(tx)
    served = keys.chain[-1].document.version
    return keys.is_needed or any(
        trust_state(alike, served) in (TrustState.AHEAD, TrustState.DIVERGED) for alike in tx.all(_ASTRAY)
    )
