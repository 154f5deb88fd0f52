"""The one door from bytes to trust: the trust document, and the revisions that it vouches for."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Self

from msgspec import Meta, Struct

from sealrun_shared import limits
from sealrun_shared.envelope import Envelope, Statement, peek, signer_of, unseal
from sealrun_shared.errors import Untrusted
from sealrun_shared.tool import Revision, Risk, decode_revision, digest_of

PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]


class KeyRole(StrEnum):
    ROOT = "root"
    PUBLISHER = "publisher"
    DISPATCH = "dispatch"


class TrustedKey(Struct, frozen=True, forbid_unknown_fields=True):
    role: KeyRole
    public: PublicKey


class TrustDocument(Statement, frozen=True, forbid_unknown_fields=True):
    subject = "trust"

    version: Annotated[int, Meta(ge=1)]
    keys: tuple[TrustedKey, ...]

    def __post_init__(self) -> None:
        if len({key.public for key in self.keys}) != len(self.keys):
            raise ValueError("a key may have only one role")
        if not self.keys_for(KeyRole.ROOT):
            raise ValueError("there must be a root key")

    def keys_for(self, role: KeyRole) -> list[bytes]:
        return [key.public for key in self.keys if key.role is role]


class _Numbered(Statement, frozen=True):
    """What can be read of a trust document in a later format."""

    subject = "trust"

    version: int


class Unusable(Untrusted):
    """The root signed a newer trust document, and it cannot be followed."""

    def __init__(self, version: int, why: str) -> None:
        super().__init__(f"Version {version} of the trust document cannot be used. {why}")
        self.version = version


class Publication(Statement, frozen=True, forbid_unknown_fields=True):
    """The digest covers every field of the revision, its source included."""

    subject = "publication"

    tool: str
    digest: str
    # Milliseconds since 1970, and always above the tool's previous stamp.
    stamp: Annotated[int, Meta(ge=1, le=limits.LARGEST_INTEGER)]


@dataclass(frozen=True)
class VerifiedTool:
    """The only thing that the executor accepts. Make one through `Trust.verify` or `unsigned_draft`."""

    revision: Revision
    risk: Risk
    # The publisher key's id and its stamp; a draft has neither.
    signer: str | None
    stamp: int | None


@dataclass(frozen=True)
class Trust:
    envelope: Envelope
    document: TrustDocument
    # Keys that an earlier document listed and a later one left out. No document brings them back.
    withdrawn: frozenset[bytes] = field(default=frozenset(), compare=False)

    @classmethod
    def pinned(cls, envelope: Envelope, withdrawn: Iterable[bytes] = ()) -> Self:
        """Start from a document that is believed for another reason: an invite's pin, or local storage."""
        return cls(envelope, peek(envelope, TrustDocument), frozenset(withdrawn))

    @property
    def digest(self) -> str:
        return digest_of(self.envelope.payload)

    @property
    def lists_withdrawn(self) -> bool:
        return any(key.public in self.withdrawn for key in self.document.keys)

    def keys_for(self, role: KeyRole) -> list[bytes]:
        return [public for public in self.document.keys_for(role) if public not in self.withdrawn]

    def updated(self, chain: Iterable[Envelope]) -> "Trust":
        """Follow newer documents, oldest first. Each must be signed by the root trusted just before it."""
        trust = self
        for envelope in chain:
            version = trust.document.version + 1
            with contextlib.suppress(Untrusted):
                version = peek(envelope, _Numbered).version
            if version > trust.document.version:
                trust = trust._succeeded_by(envelope, version)
        return trust

    def _succeeded_by(self, envelope: Envelope, version: int) -> "Trust":
        roots = self.keys_for(KeyRole.ROOT)
        # First and apart, so that only the root can make a document count as unusable.
        signer_of(envelope, roots, "trust document")
        try:
            document, _ = unseal(envelope, TrustDocument, roots)
        except Untrusted as error:
            raise Unusable(version, error.message) from error
        left_out = {key.public for key in self.document.keys if key not in document.keys}
        following = Trust(envelope, document, self.withdrawn | left_out)
        if not following.keys_for(KeyRole.ROOT):
            raise Unusable(version, "Its root key was withdrawn earlier.")
        return following

    def verify(self, content: bytes, publication: Envelope) -> VerifiedTool:
        statement, signer = unseal(publication, Publication, self.keys_for(KeyRole.PUBLISHER))
        if digest_of(content) != statement.digest:
            raise Untrusted("The tool's content is not what its publisher signed.")
        revision = decode_revision(content)
        if revision.id != statement.tool or revision.risk is None:
            raise Untrusted("The publication is for another tool, or for one without a risk.")
        return VerifiedTool(revision, revision.risk, signer, statement.stamp)


def unsigned_draft(content: bytes) -> VerifiedTool:
    """For a device enrolled to run drafts. Nobody vouched for the declared risk, so it counts as high."""
    return VerifiedTool(decode_revision(content), Risk.HIGH, signer=None, stamp=None)
