"""How a device's trust document compares with the server's, in the words that both sides show."""

from enum import StrEnum

from sealrun_shared.messages import TrustHeld, TrustVersion


class TrustState(StrEnum):
    CURRENT = "current"
    # Its device agent gives the right version number, and is too old to say which document that is.
    UNREPORTED = "unreported"
    # It has not yet answered the newest document.
    BEHIND = "behind"
    # It was sent the newest document, and did not take it.
    STUCK = "stuck"
    AHEAD = "ahead"
    DIVERGED = "diverged"


WORKING = (TrustState.CURRENT, TrustState.UNREPORTED)
# Waiting does not end these.
FAULTS = (TrustState.STUCK, TrustState.AHEAD, TrustState.DIVERGED)

_RECOVER = (
    "That happens when a server is restored from a backup older than a change of keys. "
    "An admin can mend every such device at once with `sealrun keys recover`."
)
_EXPLANATIONS = {
    TrustState.BEHIND: "The device has version {held} of the trust document and the server has {served}, so it "
    "may still trust a withdrawn key. It takes the new one as it connects, and gets no work until then.",
    TrustState.STUCK: "The device has version {held} of the trust document and cannot accept version {served}, "
    "so it gets no work. Upgrade its device agent. If the server has lost the root key that the device "
    "follows, restore a backup that has that key into an empty folder. Otherwise, enrol the device again.",
    TrustState.AHEAD: "The device has version {held} of the trust document and the server has only {served}, "
    f"so it gets no work. {_RECOVER}",
    TrustState.DIVERGED: "The device does not trust the keys that the server has in version {served} of the "
    f"trust document, so it gets no work. {_RECOVER}",
}


def state_of(held: TrustHeld, served: TrustVersion) -> TrustState:
    """For a device that has been sent the served document, and has answered."""
    if held.version != served.version:
        return TrustState.AHEAD if held.version > served.version else TrustState.STUCK
    if held.digest is None:
        return TrustState.UNREPORTED
    return TrustState.CURRENT if held.digest == served.digest and not held.objects else TrustState.DIVERGED


def explain(state: TrustState, held: int, served: int) -> str | None:
    """The cause and the remedy, or None where the device gets work."""
    return None if state in WORKING else _EXPLANATIONS[state].format(held=held, served=served)
