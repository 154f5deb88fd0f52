"""Which trust document each device has accepted. It is kept in the device's own row, so a call reads no more."""

from typing import Any

from sealrun_server.store.transaction import Record
from sealrun_shared.messages import TrustHeld, TrustVersion
from sealrun_shared.trust_state import FAULTS, TrustState, explain, state_of

# What a query must select of a device for the functions here.
TRUST_COLUMNS = ("trust_version", "trust_state", "trust_compared")


def trust_state(device: Record, served: int) -> TrustState | None:
    """None until the device first connects. `served` is the version of the server's document."""
    if device.trust_state is None:
        return None
    if device.trust_compared >= served:
        return TrustState(device.trust_state)
    if device.trust_version < served:
        return TrustState.BEHIND
    # It had this number before the server issued it, so it holds another document.
    return TrustState.AHEAD if device.trust_version > served else TrustState.DIVERGED


def trust_problem(device: Record, served: int) -> str | None:
    state = trust_state(device, served)
    return state and explain(state, device.trust_version, served)


def trust_fault(device: Record, served: int) -> str | None:
    """A problem that waiting will not end. A device that is away may have been mended meanwhile."""
    return trust_problem(device, served) if device.link and trust_state(device, served) in FAULTS else None


def greeting_columns(device: Record, held: TrustHeld, served: TrustVersion) -> dict[str, Any]:
    """A device that greets with an older document is about to be sent the new one."""
    columns = report_columns(held, served)
    # One that makes no reports answers by greeting again.
    was_sent = (device.trust_version, device.trust_compared) == (held.version, served.version)
    if held.version < served.version and not (held.digest is None and was_sent):
        columns["trust_state"] = TrustState.BEHIND.value
    return columns


def report_columns(held: TrustHeld, served: TrustVersion) -> dict[str, Any]:
    return {
        "trust_version": held.version,
        "trust_state": state_of(held, served).value,
        "trust_compared": served.version,
    }
