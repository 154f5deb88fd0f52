"""Which keys this device trusts, and which it never will again. Each change is on disk before it is reported."""

import logging
from collections.abc import Iterable

from msgspec.structs import replace

from sealrun_agent.home import Home
from sealrun_agent.identity import Identity
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Refused, SealrunError, Untrusted
from sealrun_shared.keys import key_id
from sealrun_shared.messages import TrustHeld, TrustVersion
from sealrun_shared.trust import Trust, Unusable
from sealrun_shared.trust_state import TrustState, explain, state_of

log = logging.getLogger(__name__)


class Keyring:
    def __init__(self, home: Home, identity: Identity) -> None:
        self._home = home
        self._saved = self._identity = identity

    @property
    def trust(self) -> Trust:
        return self._identity.followed_trust

    @property
    def held(self) -> TrustHeld:
        trust = self.trust
        return TrustHeld(
            trust.document.version, trust.digest, objects=trust.lists_withdrawn or self._is_stuck
        )

    @property
    def documents(self) -> tuple[Envelope, ...]:
        """The latest that it accepted, which show a restored server what it has lost."""
        return self._identity.trust_documents

    def follow(self, chain: Iterable[Envelope]) -> None:
        # One by one, so that a bad document cannot undo a revocation before it.
        for envelope in chain:
            try:
                self._identity = self._identity.following(self.trust.updated([envelope]))
            except Unusable as error:
                log.warning("%s", error.message)
                awaited = max(error.version, self._identity.awaited_trust)
                self._identity = replace(self._identity, awaited_trust=awaited)
            except Untrusted as error:
                log.warning("A trust document from the server is ignored: %s", error.message)
                break
        if self._identity != self._saved:
            try:
                self._identity.save(self._home)
            except OSError as error:
                raise SealrunError(
                    f"The new trust document cannot be saved ({error}). Check the device's disk."
                ) from error
            self._saved = self._identity
            log.info("Following version %d of the trust document.", self.trust.document.version)

    def check_current(self) -> None:
        """A document that the root signed and this device cannot use may have revoked any key."""
        if self._is_stuck:
            raise Refused(self.problem(None) or "")

    def problem(self, served: TrustVersion | None) -> str | None:
        """Why no work will run, given what the server says that it has. Only for showing to a person."""
        version = self.trust.document.version
        if self._is_stuck:
            return explain(TrustState.STUCK, version, self._identity.awaited_trust)
        problem = explain(state_of(self.held, served), version, served.version) if served else None
        listed = [
            key_id(key.public) for key in self.trust.document.keys if key.public in self.trust.withdrawn
        ]
        return (
            f"{problem} It saw these keys withdrawn: {', '.join(listed)}." if problem and listed else problem
        )

    @property
    def _is_stuck(self) -> bool:
        return self.trust.document.version < self._identity.awaited_trust
