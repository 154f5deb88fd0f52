"""DSSE envelopes around typed statements. The payload type keeps one kind from passing as another."""

from collections.abc import Iterable
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

from sealrun_shared.errors import Untrusted
from sealrun_shared.keys import SigningKey, is_signed, key_id


class Statement(Struct, frozen=True):
    # What is being said, as in "order". A change of meaning takes a new format version.
    subject: ClassVar[str]
    format_version: ClassVar[int] = 1

    @classmethod
    def payload_type(cls) -> str:
        return f"application/vnd.sealrun.{cls.subject}.v{cls.format_version}+json"


class Signature(Struct, frozen=True):
    keyid: str
    sig: bytes


class Envelope(Struct, frozen=True, rename="camel"):
    payload_type: str
    payload: bytes
    signatures: Annotated[tuple[Signature, ...], Meta(max_length=8)]


S = TypeVar("S", bound=Statement)


def seal(statement: Statement, *keys: SigningKey) -> Envelope:
    payload_type, payload = statement.payload_type(), msgspec.json.encode(statement)
    signed = _pre_authentication_encoding(payload_type, payload)
    return Envelope(payload_type, payload, tuple(Signature(key.id, key.sign(signed)) for key in keys))


def unseal(envelope: Envelope, kind: type[S], public_keys: Iterable[bytes]) -> tuple[S, str]:
    """The statement, parsed from exactly the bytes that were verified, and the id of the key that signed."""
    if envelope.payload_type != kind.payload_type():
        raise Untrusted(f"What was sent as the {kind.subject} is of another kind or format version.")
    signer = signer_of(envelope, public_keys, kind.subject)
    return peek(envelope, kind), signer


def signer_of(envelope: Envelope, public_keys: Iterable[bytes], subject: str) -> str:
    """The id of the key that signed, whatever the envelope holds. To act on what it holds, use `unseal`."""
    signed = _pre_authentication_encoding(envelope.payload_type, envelope.payload)
    trusted = {key_id(public): public for public in public_keys}
    for signature in envelope.signatures:
        if signature.keyid in trusted and is_signed(trusted[signature.keyid], signature.sig, signed):
            return signature.keyid
    raise Untrusted(f"The {subject} is not signed by a key that is trusted to sign it.")


def peek(envelope: Envelope, kind: type[S]) -> S:
    """The statement WITHOUT any check of its signature: good for finding the key, never for acting."""
    try:
        return msgspec.json.decode(envelope.payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Untrusted(f"The {kind.subject} cannot be read: {str(error)[:200]}") from error


def _pre_authentication_encoding(payload_type: str, payload: bytes) -> bytes:
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
