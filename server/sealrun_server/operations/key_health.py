"""Whether a restore lost a change of keys. The health check, the overview, the metric and `resume` ask here."""

from sqlalchemy import func, select, text

from sealrun_server.catalog.trust_chain import recovery
from sealrun_server.devices import register
from sealrun_server.devices.trust import TRUST_COLUMNS, trust_state
from sealrun_server.store.tables import devices
from sealrun_server.store.transaction import Transaction
from sealrun_shared.trust_state import TrustState

_CONNECTED = select(func.count().label("number")).where(devices.c.link.is_not(None), register.ACTIVE)
# Spelt out, so that it matches the index.
_ASTRAY = (
    _CONNECTED.add_columns(*devices.c[TRUST_COLUMNS])
    .where(text("trust_state IN ('ahead', 'diverged')"))
    .group_by(*devices.c[TRUST_COLUMNS])
)


def keys_need_recovery(tx: Transaction, *, just_restored: bool = False) -> bool:
    """A device agent of release 0.1.0 shows no document, but its number tells.

    Any device can claim a number, so without a signed document it takes most of them, or a restore.
    """
    keys = recovery(tx)
    served = keys.chain[-1].document.version
    astray = sum(
        alike.number
        for alike in tx.all(_ASTRAY)
        if trust_state(alike, served) in (TrustState.AHEAD, TrustState.DIVERGED)
    )
    return keys.is_needed or (astray > 0 and (just_restored or 2 * astray > tx.scalar(_CONNECTED)))
