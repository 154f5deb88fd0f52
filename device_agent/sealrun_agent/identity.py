"""Who this device is, whom it trusts, and the limits that were set on it at enrolment."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from msgspec import Struct
from msgspec.structs import replace

from sealrun_agent.home import Home, write_durably
from sealrun_agent.systems import system
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Invalid, NotFound
from sealrun_shared.keys import SigningKey
from sealrun_shared.messages import DOCUMENTS_SHOWN
from sealrun_shared.tool import Risk
from sealrun_shared.trust import Trust

KEY_BYTES = 32


class LocalLimits(Struct, frozen=True, forbid_unknown_fields=True):
    """Chosen on the device. No message from the server changes them."""

    max_risk: Risk
    allow_drafts: bool
    user_account: str | None


class Identity(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, dict=True):
    device: str
    name: str
    url: str
    authority: bytes | None
    private_key: bytes
    # The newest trust document.
    trust: Envelope
    limits: LocalLimits
    # Once loaded it may hold a password, so it is never shown.
    proxy: str | None = None
    # Only in the file: the proxy's address with its account, protected as the key is.
    protected_proxy: bytes | None = None
    # In DER. Trusted for TLS beside `authority` or the system's store.
    extra_authorities: tuple[bytes, ...] = ()
    # The public keys that it saw withdrawn, and the latest documents before `trust`. Both outlast an enrolment.
    withdrawn_keys: frozenset[bytes] = frozenset()
    earlier_trust: tuple[Envelope, ...] = ()
    # The highest version that the root signed and this device could not use. Below it, nothing runs.
    awaited_trust: int = 0

    @cached_property
    def followed_trust(self) -> Trust:
        return Trust.pinned(self.trust, self.withdrawn_keys)

    @property
    def trust_documents(self) -> tuple[Envelope, ...]:
        return (*self.earlier_trust, self.trust)[-DOCUMENTS_SHOWN:]

    def following(self, trust: Trust) -> Self:
        earlier = self.earlier_trust if trust.envelope == self.trust else self.trust_documents
        return replace(self, trust=trust.envelope, withdrawn_keys=trust.withdrawn, earlier_trust=earlier)

    @classmethod
    def load(cls, home: Home) -> "Identity":
        home.check_owner()
        try:
            stored = _read(home.identity)
            key, proxy = open_key(stored.private_key), _open_proxy(stored)
            return replace(stored, private_key=key, proxy=proxy, protected_proxy=None)
        except FileNotFoundError:
            raise NotFound(
                f"This device is not enrolled in {home.path}. Run `sealrun-agent enroll INVITE`, "
                "with an invite from `sealrun device invite`."
            ) from None
        except (msgspec.DecodeError, ValueError) as error:
            raise Invalid(
                f"{home.identity} cannot be read ({error}). "
                "Restore it, or run `sealrun-agent enroll INVITE --replace`."
            ) from error

    def save(self, home: Home) -> None:
        _write(home.identity, replace(self, private_key=system.protect(self.private_key)))


def earlier_identity(home: Home) -> Identity | None:
    """As it is stored, since its key may not open on this machine."""
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return _read(home.identity)
    return None


def protect_proxy_passwords(home: Home) -> None:
    """For files that were edited by hand or written by release 0.1.0, replaced ones included."""
    for path in (home.identity, *home.path.glob(f"{home.REPLACED}*/{home.identity.name}")):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            if "@" in ((stored := _read(path)).proxy or ""):
                _write(path, stored)


def _read(path: Path) -> Identity:
    return msgspec.json.decode(path.read_bytes(), type=Identity)


def _write(path: Path, stored: Identity) -> None:
    if stored.proxy and "@" in stored.proxy:
        protected = system.protect(stored.proxy.encode())
        stored = replace(stored, proxy=_without_account(stored.proxy), protected_proxy=protected)
    write_durably(path, msgspec.json.format(msgspec.json.encode(stored)))


def _open_proxy(stored: Identity) -> str | None:
    """If `proxy` was edited to name another proxy, that one is not given the old password."""
    whole = stored.protected_proxy and system.unprotect(stored.protected_proxy).decode()
    return whole if whole and _without_account(whole) == stored.proxy else stored.proxy


def _without_account(proxy: str) -> str:
    return f"http://{proxy.rpartition('@')[2]}"


def open_key(stored: bytes) -> bytes:
    key = system.unprotect(stored)
    if len(key) != KEY_BYTES:
        raise ValueError(f"its key has {len(key)} bytes, not {KEY_BYTES}")
    return key


def signing_key(private_key: bytes) -> SigningKey:
    return SigningKey(Ed25519PrivateKey.from_private_bytes(private_key))
