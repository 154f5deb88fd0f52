"""Changing keys from the admin's machine. No key that the server proposes is ever signed."""

from pathlib import Path
from typing import Any

import msgspec

from sealrun_server.catalog import key_changes
from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.doors.cli.api import api
from sealrun_server.doors.cli.output import say
from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.key_files import create_key_file, read_key
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, seal
from sealrun_shared.errors import Conflict, Invalid, SealrunError, Untrusted
from sealrun_shared.keys import SigningKey
from sealrun_shared.trust import KeyRole, Trust, TrustDocument, TrustedKey


class _Signed(msgspec.Struct):
    documents: list[Envelope]
    publications: list[Envelope]
    lost: list[Envelope] = []


class Signer:
    """Without a root key file, it drafts the document for a server that holds the root key."""

    def __init__(self, root_file: Path | None) -> None:
        self._root_file = root_file
        self._root = read_key(root_file) if root_file else None
        signed = messages.convert(api().get("keys", "trust"), _Signed)
        chain = key_changes.verified_chain(signed.documents, self._root)
        self._document, self._publications = chain[-1].document, signed.publications
        if root_file:
            _check_not_rolled_back(root_file, chain)
            _note_seen(root_file, chain[-1])
        elif not any(key["role"] == KeyRole.ROOT and key["on_server"] for key in api().get("keys")):
            raise Conflict("This server holds no root key. Give it with `--root-key PATH/root.key`.")

    def add(self, out: Path | None) -> Any:
        return self._bring_in(KeyRole.PUBLISHER, None, out)

    def rotate(self, role: str, key_id: str | None, out: Path | None) -> Any:
        old = key_changes.key_to_rotate(self._document, KeyRole(role), key_id)
        return self._bring_in(old.role, old, out)

    def revoke(self, key_id: str) -> Any:
        old = key_changes.find_key(self._document, key_id)
        return self._submit(self._sealed(key_changes.next_document(self._document, remove=old)))

    def _bring_in(self, role: KeyRole, old: TrustedKey | None, out: Path | None) -> Any:
        key = SigningKey.generate()
        document = key_changes.next_document(self._document, add=TrustedKey(role, key.public), remove=old)
        if role is KeyRole.DISPATCH:
            if out:
                raise Invalid(
                    "The dispatch key signs every order, so it lives on the server. Leave out --out."
                )
            return self._submit(self._sealed(document), dispatch_key=key.private.private_bytes_raw().hex())
        if out is None:
            raise Invalid(
                f"With an offline root key, the new {role} key stays offline too. Add `--out FILE`."
            )
        if out.resolve().is_relative_to(Folder.from_environment().path.resolve()):
            raise Invalid("--out must be outside the server's data folder, or the key is not offline.")
        is_root = role is KeyRole.ROOT
        signatures = key_changes.signed_again(self._publications, old, key) if old and not is_root else {}
        envelope = self._sealed(document, key if is_root else None)
        create_key_file(out, key)
        try:
            change = self._submit(envelope, signatures=msgspec.to_builtins(signatures))
        except SealrunError:
            # The change may have been made, and only its answer lost.
            say(f"Keep {out} if `sealrun keys list` shows the key {key.id}; otherwise delete it.", err=True)
            raise
        if is_root:
            _note_seen(out, Trust.pinned(envelope))
        return change

    def _sealed(self, document: TrustDocument, new_root: SigningKey | None = None) -> Envelope:
        return seal(document, *(key for key in (self._root, new_root) if key))

    def _submit(self, envelope: Envelope, **more: Any) -> Any:
        change = api().post("keys", "trust", document=msgspec.to_builtins(envelope), **more)
        if self._root_file:
            _note_seen(self._root_file, Trust.pinned(envelope))
        return change


def recover(root_file: Path) -> Any:
    """The root key may be one that only a lost document names, so the server's own chain proves nothing."""
    root, dispatch = read_key(root_file), SigningKey.generate()
    signed = messages.convert(api().get("keys", "trust"), _Signed)
    recovery = Recovery.verified(key_changes.verified_chain(signed.documents, None), signed.lost)
    key_changes.check_signed_by(recovery.newest, root)
    _check_not_rolled_back(root_file, [*recovery.chain, *recovery.lost])
    vouched = recovery.newest.document.keys
    if any(key not in vouched for key in recovery.kept):
        raise Untrusted(
            "The server lists a publisher key that the newest document does not, so nothing was signed. "
            "Restore its backup again, and change no key before you recover."
        )
    envelope = seal(recovery.document(root.public, dispatch.public), root)
    private = dispatch.private.private_bytes_raw().hex()
    recovered = api().post("keys", "recover", document=msgspec.to_builtins(envelope), dispatch_key=private)
    _note_seen(root_file, Trust.pinned(envelope))
    return recovered


def _seen_file(root_file: Path) -> Path:
    return root_file.with_name(f"{root_file.name}.seen")


def _note_seen(root_file: Path, trust: Trust) -> None:
    write_private(_seen_file(root_file), trust.digest.encode())


def _check_not_rolled_back(root_file: Path, chain: list[Trust]) -> None:
    """An old document has the root's signature too, and building on it would bring revoked keys back."""
    seen = _seen_file(root_file)
    if seen.exists() and seen.read_bytes().strip() not in {trust.digest.encode() for trust in chain}:
        raise Untrusted(
            f"The server left out the trust document that {seen} records, so nothing was signed. "
            "It may be hiding a revocation. If you restored it, run `sealrun keys recover` once a device that "
            "has that document is connected. Otherwise treat it as compromised."
        )
