"""Passkeys, by WebAuthn. A challenge serves once, and only the purpose that it was made for.

The library is imported where it is used, since that takes a tenth of the server's start.
"""

import hmac
import json
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from typing import Any

from sqlalchemy import ColumnElement, delete, insert, select, update

from sealrun_server.access import origins
from sealrun_server.access.principal import Principal
from sealrun_server.home.settings import Settings
from sealrun_server.store.tables import challenges, passkeys
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict, Forbidden

# What a challenge is for: anything that can be written as JSON.
Purpose = Sequence[object]
# For the browser's `navigator.credentials`, with bytes in base64url.
Options = dict[str, Any]

MOST_PER_PERSON = 20
_CHALLENGE_MS = 5 * 60_000
_NONCE_BYTES = 16


class PasskeyNeeded(Forbidden):
    """The console answers this by asking for a touch, and sending the request again."""

    code = "passkey_needed"


class PasskeyRefused(Forbidden):
    code = "passkey_refused"

    def __init__(self, why: str) -> None:
        super().__init__(f"The passkey was not accepted: {why}. Try again.")


def why_unavailable(settings: Settings) -> str | None:
    with suppress(ValueError):
        ip_address(settings.hostname)
        return (
            f"Passkeys need a host name, and this server's URL has the IP address {settings.hostname}. "
            "Change the setting url to a name, such as localhost or sealrun.example.com."
        )
    return None


def passkeys_of(tx: Transaction, person_id: str) -> list[Record]:
    return _genuine(tx, passkeys.c.person_id == person_id)


def creation_options(tx: Transaction, principal: Principal) -> Options:
    import webauthn
    from webauthn.helpers import structs

    held = passkeys_of(tx, principal.person_id)
    if len(held) >= MOST_PER_PERSON:
        raise Conflict(f"You have {MOST_PER_PERSON} passkeys, which is the limit. Remove one first.")
    options = webauthn.generate_registration_options(
        rp_id=tx.home.settings.hostname,
        rp_name="Sealrun",
        user_id=principal.person_id.encode(),
        user_name=principal.person_name,
        challenge=_new_challenge(tx, _creating(tx, principal)),
        timeout=_CHALLENGE_MS,
        exclude_credentials=_descriptors(held),
        authenticator_selection=structs.AuthenticatorSelectionCriteria(
            resident_key=structs.ResidentKeyRequirement.REQUIRED,
            user_verification=structs.UserVerificationRequirement.REQUIRED,
        ),
    )
    return dict(json.loads(webauthn.options_to_json(options)))


def add_passkey(tx: Transaction, principal: Principal, name: str, answer: str) -> str:
    import webauthn
    from webauthn import helpers

    with _refusing():
        credential = helpers.parse_registration_credential_json(answer)
        made = webauthn.verify_registration_response(
            credential=credential,
            expected_challenge=_spend(tx, credential.response.client_data_json, _creating(tx, principal)),
            **_expected(tx.home.settings),
        )
    passkey_id, credential_id = new_id("psk"), helpers.bytes_to_base64url(made.credential_id)
    if tx.first(select(passkeys.c.id).filter_by(credential_id=credential_id)):
        raise Conflict("That passkey is already registered. Use another.")
    origins.record(tx, passkey_id, origins.Kind.PASSKEY, principal.person_id, name, principal.credential_id)
    tx.execute(
        insert(passkeys),
        id=passkey_id,
        person_id=principal.person_id,
        name=name,
        credential_id=credential_id,
        public_key=made.credential_public_key,
        sign_count=made.sign_count,
        proof=_proof(tx, principal.person_id, credential_id, made.credential_public_key),
        created_at=tx.now,
    )
    return passkey_id


def request_options(tx: Transaction, person_id: str | None, purpose: Purpose) -> Options:
    """With no person, the browser offers whichever passkeys it has for this server."""
    import webauthn
    from webauthn.helpers import structs

    held = passkeys_of(tx, person_id) if person_id else []
    if person_id and not held:
        raise Conflict("This needs a passkey, and you have none. Add one on your Account page.")
    options = webauthn.generate_authentication_options(
        rp_id=tx.home.settings.hostname,
        challenge=_new_challenge(tx, [person_id, *purpose]),
        timeout=_CHALLENGE_MS,
        allow_credentials=_descriptors(held),
        user_verification=structs.UserVerificationRequirement.REQUIRED,
    )
    return dict(json.loads(webauthn.options_to_json(options)))


def check_assertion(tx: Transaction, person_id: str | None, purpose: Purpose, answer: str) -> Record:
    """The passkey that signed a challenge from `request_options` with the same person and purpose."""
    import webauthn
    from webauthn import helpers

    with _refusing():
        credential = helpers.parse_authentication_credential_json(answer)
        challenge = _spend(tx, credential.response.client_data_json, [person_id, *purpose])
        found = _genuine(tx, passkeys.c.credential_id == helpers.bytes_to_base64url(credential.raw_id))
        if not found or person_id not in (None, found[0].person_id):
            raise PasskeyRefused("it is not registered for this account")
        [passkey] = found
        verified = webauthn.verify_authentication_response(
            credential=credential,
            expected_challenge=challenge,
            credential_public_key=passkey.public_key,
            credential_current_sign_count=passkey.sign_count,
            **_expected(tx.home.settings),
        )
    used = {"sign_count": verified.new_sign_count, "used_at": tx.now}
    tx.execute(update(passkeys).filter_by(id=passkey.id).values(used))
    return passkey


def _new_challenge(tx: Transaction, purpose: Purpose) -> bytes:
    if why := why_unavailable(tx.home.settings):
        raise Conflict(why)
    nonce = secrets.token_bytes(_NONCE_BYTES)
    tx.execute(delete(challenges).where(challenges.c.expires_at <= tx.now))
    tx.execute(insert(challenges), nonce=nonce.hex(), expires_at=tx.now + _CHALLENGE_MS)
    return _challenge(tx, nonce, purpose)


def _challenge(tx: Transaction, nonce: bytes, purpose: Purpose) -> bytes:
    """The purpose is inside what the passkey signs, so no change to the database can redirect a touch."""
    return nonce + bytes.fromhex(tx.home.vault.mac("challenge", nonce, purpose))


def _spend(tx: Transaction, client_data: bytes, purpose: Purpose) -> bytes:
    from webauthn import helpers

    challenge = helpers.parse_client_data_json(client_data).challenge
    nonce = challenge[:_NONCE_BYTES]
    if not hmac.compare_digest(challenge, _challenge(tx, nonce, purpose)):
        raise PasskeyRefused("its answer was made for another request")
    if not tx.execute(
        delete(challenges).where(challenges.c.nonce == nonce.hex(), challenges.c.expires_at > tx.now)
    ):
        raise PasskeyRefused("its answer was already used, or came too late")
    return challenge


@contextmanager
def _refusing() -> Iterator[None]:
    from webauthn.helpers.exceptions import WebAuthnException

    try:
        yield
    # The library lets built-in errors through for some malformed answers.
    except (WebAuthnException, ValueError, TypeError, LookupError, AttributeError, RecursionError):
        raise PasskeyRefused(
            "its answer is malformed, wrongly signed, for another address, or given without a PIN or biometric"
        ) from None


def _expected(settings: Settings) -> dict[str, Any]:
    # Browsers leave a default port out of an origin.
    origin = settings.url.removesuffix(":443" if settings.url.startswith("https:") else ":80")
    return {"expected_rp_id": settings.hostname, "expected_origin": origin, "require_user_verification": True}


def _creating(tx: Transaction, principal: Principal) -> Purpose:
    """Leave to add a first passkey must not serve to add a second."""
    held = [each.id for each in passkeys_of(tx, principal.person_id)]
    return ["create", principal.person_id, principal.credential_id, held]


def _descriptors(held: list[Record]) -> list[Any]:
    from webauthn import helpers
    from webauthn.helpers import structs

    return [
        structs.PublicKeyCredentialDescriptor(helpers.base64url_to_bytes(each.credential_id)) for each in held
    ]


def _genuine(tx: Transaction, which: ColumnElement[bool]) -> list[Record]:
    found = tx.all(select(passkeys).where(which).order_by(passkeys.c.id))
    return [row for row in found if row.proof == _proof(tx, row.person_id, row.credential_id, row.public_key)]


def _proof(tx: Transaction, person_id: str, credential_id: str, public_key: bytes) -> str:
    """Keyed, so that writing to the database cannot give anyone a passkey."""
    return tx.home.vault.mac("passkey", person_id, credential_id, public_key)
