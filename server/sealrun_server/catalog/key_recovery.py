"""What to make of trust documents that a restore lost and devices still hold. No I/O, so the CLI shares it.

A device's word counts for nothing here, only the root's signature. A lost document can take keys away and
name the root's successor. It brings no other key back, because a later one may have revoked that.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sealrun_shared.envelope import Envelope, signer_of, unseal
from sealrun_shared.errors import Untrusted
from sealrun_shared.trust import KeyRole, Trust, TrustDocument, TrustedKey

# A recovery also passes the documents of devices that are away, or too old to show theirs.
LEAP = 100
# No real history gets further ahead, and a stolen root key must not use up the version numbers.
_FURTHEST = 100 * LEAP


@dataclass(frozen=True)
class Recovery:
    # The server's documents, and those that it lost, each oldest first.
    chain: Sequence[Trust]
    lost: Sequence[Trust]

    @classmethod
    def verified(cls, chain: Sequence[Trust], envelopes: Iterable[Envelope]) -> "Recovery":
        """Keeps what the current root signed, or a successor that it named, and drops everything else."""
        head, known = chain[-1].document, {trust.envelope.payload for trust in chain}
        offered = []
        for envelope in envelopes:
            with contextlib.suppress(Untrusted):
                if envelope.payload not in known:
                    offered.append(Trust.pinned(envelope))
        roots, lost = set(head.keys_for(KeyRole.ROOT)), {}
        for trust in sorted(offered, key=lambda each: each.document.version):
            own_roots = trust.document.keys_for(KeyRole.ROOT)
            with contextlib.suppress(Untrusted):
                unseal(trust.envelope, TrustDocument, roots)
                if trust.document.version <= head.version + _FURTHEST:
                    signed = _with_only_signatures_of(trust.envelope, roots.union(own_roots))
                    signer_of(signed, own_roots, "trust document")
                    lost[trust.digest] = Trust.pinned(signed)
                    roots.update(own_roots)
        return cls(chain, list(lost.values()))

    @property
    def withdrawn(self) -> list[TrustedKey]:
        """Current keys that a lost document leaves out, though it is numbered above the one that added them."""
        added_in = {
            key: trust.document.version for trust in reversed(self.chain) for key in trust.document.keys
        }
        lost = [trust.document for trust in self.lost]
        return [
            key
            for key in self.chain[-1].document.keys
            if any(document.version > added_in[key] and key not in document.keys for document in lost)
        ]

    @property
    def standing(self) -> list[TrustedKey]:
        """The current keys that nothing has withdrawn."""
        withdrawn = self.withdrawn
        return [key for key in self.chain[-1].document.keys if key not in withdrawn]

    @property
    def is_needed(self) -> bool:
        head = self.chain[-1].document
        return bool(self.withdrawn) or any(trust.document.version >= head.version for trust in self.lost)

    @property
    def newest(self) -> Trust:
        """Of two with one number, the server's own, unless its root was replaced."""
        head, has_lost_root = self.chain[-1], any(key.role is KeyRole.ROOT for key in self.withdrawn)
        documents = [*self.lost, head] if has_lost_root else [head, *self.lost]
        return max(documents, key=lambda trust: trust.document.version)

    @property
    def version(self) -> int:
        return self.newest.document.version + LEAP

    @property
    def kept(self) -> list[TrustedKey]:
        """The publisher keys that stay. The dispatch key never does: an unseen document may have replaced it."""
        return [key for key in self.standing if key.role is KeyRole.PUBLISHER]

    @property
    def handovers(self) -> list[Trust]:
        """The lost documents that lead from the server's root to the one that devices follow now."""
        path = [self.chain[-1]]
        for trust in self.lost:
            with contextlib.suppress(Untrusted):
                following = path[-1].updated([trust.envelope])
                if following.keys_for(KeyRole.ROOT) != path[-1].keys_for(KeyRole.ROOT):
                    path.append(following)
        return path[1:]

    def document(self, root: bytes, dispatch: bytes, *publishers: bytes) -> TrustDocument:
        added = [TrustedKey(KeyRole.PUBLISHER, public) for public in publishers]
        keys = (TrustedKey(KeyRole.ROOT, root), *self.kept, *added, TrustedKey(KeyRole.DISPATCH, dispatch))
        return TrustDocument(self.version, keys)


def _with_only_signatures_of(envelope: Envelope, public_keys: set[bytes]) -> Envelope:
    """Whatever else a device attached is not stored."""
    valid = {}
    for signature in envelope.signatures:
        with contextlib.suppress(Untrusted):
            valid[signer_of(replace(envelope, signatures=(signature,)), public_keys, "document")] = signature
    return replace(envelope, signatures=tuple(valid.values()))
