"""Drafting the next trust document. The server and the CLI each do this for themselves, with no I/O."""

from collections.abc import Iterable, Sequence

from sealrun_server.home.home import successor
from sealrun_shared.envelope import Envelope, Signature, seal, unseal
from sealrun_shared.errors import Conflict, Invalid, NotFound, Untrusted
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.text import quoted
from sealrun_shared.trust import KeyRole, Publication, Trust, TrustDocument, TrustedKey


def verified_chain(envelopes: Sequence[Envelope], root: SigningKey | None) -> list[Trust]:
    """Anyone can make a chain that lists our root, so what counts is that root's signature on the last."""
    if not envelopes:
        raise Untrusted("The server sent no trust document, so nothing was signed.")
    chain = [Trust.pinned(envelopes[0])]
    for envelope in envelopes[1:]:
        chain.append(successor(chain[-1], envelope))
    if root is not None:
        check_signed_by(chain[-1], root)
    return chain


def check_signed_by(newest: Trust, root: SigningKey) -> None:
    if newest.document.keys_for(KeyRole.ROOT) != [root.public]:
        raise Untrusted(
            "That is not this server's current root key, so nothing was signed. "
            f"Its id is {root.id}; compare that with `sealrun keys list`."
        )
    try:
        unseal(newest.envelope, TrustDocument, [root.public])
    except Untrusted:
        raise Untrusted(
            "The server's trust document was not signed by this root key, so nothing was signed. "
            "Treat the server as compromised."
        ) from None


def find_key(document: TrustDocument, wanted: str) -> TrustedKey:
    for key in document.keys:
        if key_id(key.public) == wanted.strip().lower():
            return key
    raise NotFound(f"No current key has the id {quoted(wanted)}. `sealrun keys list` shows them.")


def key_to_rotate(document: TrustDocument, role: KeyRole, wanted: str | None) -> TrustedKey:
    if wanted is None:
        if not document.keys_for(role):
            raise NotFound(f"There is no {role} key to rotate. Add one with `sealrun keys add`.")
        first, *others = document.keys_for(role)
        if others:
            raise Invalid(f"There are several {role} keys. Name one from `sealrun keys list` with --key-id.")
        return TrustedKey(role, first)
    key = find_key(document, wanted)
    if key.role is not role:
        raise Invalid(f"{key_id(key.public)} is a {key.role} key, not a {role} key. Check the id.")
    return key


def next_document(
    document: TrustDocument, *, add: TrustedKey | None = None, remove: TrustedKey | None = None
) -> TrustDocument:
    keys = (*(key for key in document.keys if key != remove), *([add] if add else []))
    if remove and all(key.role is not remove.role for key in keys):
        remedy = (
            "Add another with `sealrun keys add` first."
            if remove.role is KeyRole.PUBLISHER
            else f"Replace it with `sealrun keys rotate {remove.role}`."
        )
        raise Conflict(f"The last {remove.role} key cannot be revoked. {remedy}")
    return TrustDocument(document.version + 1, keys)


def signed_again(publications: Iterable[Envelope], old: TrustedKey, new: SigningKey) -> dict[str, Signature]:
    """For each tool, the new key's signature on exactly what the old key said: same digest, same stamp."""
    signatures: dict[str, Signature] = {}
    for publication in publications:
        try:
            statement, _ = unseal(publication, Publication, [old.public])
        except Untrusted:
            continue
        if statement.tool in signatures:
            raise Untrusted(f"The server sent two publications of {quoted(statement.tool)}. Check it.")
        signatures[statement.tool] = seal(statement, new).signatures[0]
    return signatures
