"""When each key came and went, also by the trust documents that a restore lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from sealrun_server.catalog.key_recovery import Recovery
from sealrun_shared.envelope import Envelope
from sealrun_shared.trust import KeyRole, Trust, TrustDocument, TrustedKey

KeyStatus = Literal["current", "withdrawn", "rotated", "revoked", "lost"]


@dataclass(frozen=True)
class KeyLife:
    key: TrustedKey
    status: KeyStatus
    added_in: int
    removed_in: int | None


def key_history(chain: Sequence[Trust], shown: Sequence[Envelope]) -> list[KeyLife]:
    """Oldest first. `shown` are the lost documents, as they are stored."""
    own, lost = [trust.document for trust in chain], _lost_documents(chain, shown)
    withdrawn = Recovery.verified(chain, shown).withdrawn
    added: dict[TrustedKey, int] = {}
    for document in sorted([*own, *lost], key=lambda each: each.version):
        for key in document.keys:
            added.setdefault(key, document.version)
    # Only a recovery skips numbers. It signs nothing again, and drops what only a lost document had.
    steps = [(old, new) for old, new in pairwise(own) if new.version == old.version + 1]
    recoveries = [new for old, new in pairwise(own) if new.version > old.version + 1]

    def life(key: TrustedKey, since: int) -> KeyLife:
        if key in own[-1].keys and key not in withdrawn:
            return KeyLife(key, "current", since, None)
        is_own = any(key in each.keys for each in own)
        later = (each for each in (*lost, *(own if is_own else recoveries)) if each.version > since)
        until = min((each.version for each in later if key not in each.keys), default=None)
        is_replaced = key.role is not KeyRole.PUBLISHER or any(
            new.version == until and key in old.keys and len(new.keys) == len(old.keys) for old, new in steps
        )
        if key in withdrawn or not is_own:
            return KeyLife(key, "withdrawn" if is_own else "lost", since, until)
        return KeyLife(key, "rotated" if is_replaced else "revoked", since, until)

    return [life(key, since) for key, since in added.items()]


def _lost_documents(chain: Sequence[Trust], shown: Sequence[Envelope]) -> list[TrustDocument]:
    """Each root vouches for those of its own time."""
    ends = {tuple(trust.keys_for(KeyRole.ROOT)): place for place, trust in enumerate(chain, 1)}
    lost = {each.digest: each for end in ends.values() for each in Recovery.verified(chain[:end], shown).lost}
    own = {trust.digest for trust in chain}
    return [trust.document for digest, trust in lost.items() if digest not in own]
