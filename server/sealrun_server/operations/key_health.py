"""Whether a restore lost a change of keys. The health check, the overview, the metric and `resume` ask here."""

from sqlalchemy import func, select, text

from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.catalog.trust_chain import recovery
from sealrun_server.devices import register
from sealrun_server.devices.trust import TRUST_COLUMNS, trust_state
from sealrun_server.store.tables import devices
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict
from sealrun_shared.trust import KeyRole
from sealrun_shared.trust_state import FAULTS, TrustState

_CONNECTED = select(func.count().label("number")).where(devices.c.link.is_not(None), register.ACTIVE)
# Spelt out, so that it matches the index.
_ASTRAY = (
    _CONNECTED.add_columns(*devices.c[TRUST_COLUMNS])
    .where(text("trust_state IN ('ahead', 'diverged')"))
    .group_by(*devices.c[TRUST_COLUMNS])
)
_DEVICES = (
    select(*devices.c[("name", "link", *TRUST_COLUMNS)]).where(register.ACTIVE).order_by(devices.c.name_key)
)
_NAMES_SHOWN = 20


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


def check_recovery_can_help(tx: Transaction, keys: Recovery) -> None:
    """A stuck device has refused a later document from this root already, and would refuse the next."""
    served = keys.chain[-1].document.version
    states = [(each, trust_state(each, served)) for each in tx.all(_DEVICES)]
    stuck = [device for device, state in states if state is TrustState.STUCK]
    is_astray = any(state in (TrustState.AHEAD, TrustState.DIVERGED) for _, state in states)
    if stuck and not (keys.is_needed or is_astray):
        raise Conflict(
            "A recovery cannot help, so nothing was changed. No device is known to be ahead of this server, and "
            f"these cannot accept its documents: {_named(stuck)}. `sealrun device list --attention` has the remedy."
        )


def cost_of_new_root(tx: Transaction, keys: Recovery) -> str:
    """Whom it strands. A device that is away, or too old to show its documents, may follow a lost root too."""
    head, every = keys.chain[-1], tx.all(_DEVICES)
    moved = [each for each in keys.lost if each.keys_for(KeyRole.ROOT) != head.keys_for(KeyRole.ROOT)]
    since = min((each.document.version for each in moved), default=0)
    stranded = [
        each
        for each in every
        if trust_state(each, head.document.version) in FAULTS and each.trust_version >= since
    ]
    known = {each.name for each in stranded}
    away = [each for each in every if not each.link and each.name not in known]
    lines = [
        "A device that has seen the lost root key accepts no new one, and gets no work until it is enrolled again.",
        f"That {'strands' if moved else 'may strand'} {_named(stranded)}." if stranded else None,
        f"These are away, and may be stranded: {_named(away)}." if away else None,
        "If you have a later backup, restore that instead.",
    ]
    return " ".join(filter(None, lines))


def _named(found: list[Record]) -> str:
    more = len(found) - _NAMES_SHOWN
    return ", ".join(each.name for each in found[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")
