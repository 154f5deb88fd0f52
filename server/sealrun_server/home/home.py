"""A data folder, opened: the settings and keys that a running server holds."""

import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from sealrun_server.home.folder import Folder, write_private
from sealrun_server.home.key_files import create_key_file, read_key
from sealrun_server.home.settings import load_settings
from sealrun_server.home.vault import Vault
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Invalid, NotFound, Untrusted
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.trust import KeyRole, Trust


class Home:
    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.settings = load_settings(folder)
        self.vault = Vault(bytes.fromhex((folder.keys / "secret.key").read_text()))
        self.audit_key = read_key(folder.keys / "audit.key")
        # Kept here, so that someone who can write to the database can neither swap the root
        # nor take back a revocation.
        self.first_trust = Trust.pinned(msgspec.json.decode(folder.first_trust.read_bytes(), type=Envelope))
        self.trusts = self._read_trusts()
        self._remembering = threading.Lock()

    @property
    def trust_version(self) -> int:
        """Without a query. On a replica it can be a moment old."""
        return self.trusts[-1].document.version

    def held_key(self, role: KeyRole, trust: Trust | None = None) -> SigningKey | None:
        """The newest of the listed keys that is here; None where all are kept offline."""
        listed = (trust or self.trusts[-1]).keys_for(role)
        return next((key for public in reversed(listed) for _, key in self._files_of(role, public)), None)

    def holds(self, role: KeyRole, public: bytes) -> bool:
        return any(self._files_of(role, public))

    def dispatch_key(self, trust: Trust) -> SigningKey:
        if (key := self.held_key(KeyRole.DISPATCH, trust)) is None:
            raise NotFound(
                f"{self.folder.keys} lacks the dispatch key of trust document {trust.document.version}. "
                "Restore that folder from a backup."
            )
        return key

    def hold_key(self, role: KeyRole, key: SigningKey) -> None:
        """It is not used until a trust document lists it, so a crash before that changes nothing."""
        if not self.holds(role, key.public):
            create_key_file(self._later_key_path(role, key.public), key)

    def remember(self, trusts: Sequence[Trust]) -> None:
        """Keep documents that are verified and committed, then destroy the keys that they retire."""
        with self._remembering:
            if len(trusts) > len(self.trusts):
                write_private(
                    self.folder.later_trust, msgspec.json.encode([each.envelope for each in trusts[1:]])
                )
                self.trusts = tuple(trusts)
            ever = {key for trust in self.trusts for key in trust.document.keys}
            for retired in ever - set(self.trusts[-1].document.keys):
                for path, _ in self._files_of(retired.role, retired.public):
                    path.unlink(missing_ok=True)

    def forget_later_trusts(self) -> None:
        """For a restore, which has put the whole chain into the database and then remembers that."""
        self.folder.later_trust.unlink(missing_ok=True)
        self.trusts = (self.first_trust,)

    def _files_of(self, role: KeyRole, public: bytes) -> Iterator[tuple[Path, SigningKey]]:
        for path in (self._later_key_path(role, public), self.folder.keys / f"{role}.key"):
            try:
                key = read_key(path)
            except FileNotFoundError:
                continue
            if key.public == public:
                yield path, key

    def _later_key_path(self, role: KeyRole, public: bytes) -> Path:
        return self.folder.keys / f"{role}-{key_id(public)}.key"

    def _read_trusts(self) -> tuple[Trust, ...]:
        """Oldest first."""
        trusts = [self.first_trust]
        if self.folder.later_trust.exists():
            try:
                for envelope in msgspec.json.decode(
                    self.folder.later_trust.read_bytes(), type=list[Envelope]
                ):
                    trusts.append(successor(trusts[-1], envelope))
            except (msgspec.DecodeError, Untrusted) as error:
                raise Invalid(
                    f"{self.folder.later_trust} is damaged ({error}). Restore it from a backup."
                ) from error
        return tuple(trusts)

    @property
    def database_url(self) -> str:
        return self.settings.database_url or f"sqlite:///{self.folder.database}"


def successor(trust: Trust, envelope: Envelope) -> Trust:
    """A later version, signed by the root of the one before. A recovery skips some numbers."""
    following = trust.updated([envelope])
    if following is trust:
        raise Untrusted("The trust documents are not in the order of their versions.")
    return following
