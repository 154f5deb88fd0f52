"""Listing, adding, rotating and revoking the keys of the trust document."""

import asyncio
from collections.abc import Awaitable, Mapping
from typing import Any, TypeVar

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import BaseModel, Field

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import key_changes, rotation, trust_chain
from sealrun_server.catalog.key_history import KeyStatus, key_history
from sealrun_server.catalog.key_recovery import Recovery
from sealrun_server.catalog.trust_chain import current_trust, remember_trust
from sealrun_server.operations.base import Caller, Input, Name, operation
from sealrun_server.operations.catalog.publishing import NeedsConfirmation
from sealrun_server.operations.key_health import check_recovery_can_help, cost_of_new_root
from sealrun_server.runs.recheck import of_tools, stop_disallowed
from sealrun_server.store.transaction import Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, Signature, peek, seal
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.keys import SigningKey, key_id
from sealrun_shared.trust import KeyRole, TrustDocument, TrustedKey

Outcome = TypeVar("Outcome")


class Key(BaseModel):
    id: str
    role: KeyRole
    status: KeyStatus = Field(
        description="withdrawn: by a change that a restore lost, and still listed until the keys are recovered. "
        "lost: added by such a change"
    )
    on_server: bool = Field(description="Whether the server holds the private key")
    added_in: int = Field(description="The version of the trust document that first listed it")
    removed_in: int | None = None


class Signed(BaseModel):
    documents: list[dict[str, Any]] = Field(description="Every trust document, oldest first, in DSSE")
    publications: list[dict[str, Any]] = Field(description="Those that devices accept now, in DSSE")
    lost: list[dict[str, Any]] = Field(description="Documents that a restore lost and devices have shown")


class Rotate(Input):
    role: KeyRole
    key_id: Name | None = Field(None, description="Needed where the role has several keys")


class NewDocument(Input):
    document: dict[str, Any] = Field(description="In DSSE. A server that holds the root key signs it too")
    signatures: dict[str, dict[str, Any]] = Field(
        default_factory=dict, description="By tool, a new publisher key's signature on its publication"
    )
    dispatch_key: str | None = Field(
        None, pattern="^[0-9a-f]{64}$", repr=False, description="A new dispatch key's private bytes, in hex"
    )


class Recover(Input):
    new_root: bool = Field(False, description="Replace the root key, where its successor is lost")
    confirmed: bool = Field(False, description="Needed with `new_root`. The refusal names whom that strands")
    document: dict[str, Any] | None = Field(None, description="In DSSE, where the root key is offline")
    dispatch_key: str | None = Field(
        None, pattern="^[0-9a-f]{64}$", repr=False, description="That document's dispatch key, in hex"
    )


class Recovered(BaseModel):
    version: int
    added: dict[str, KeyRole] = Field(description="By key id")
    removed: dict[str, KeyRole]
    publish_again: list[str] = Field(description="Tools that are disabled until they are published again")
    has_publisher: bool


class KeyChange(BaseModel):
    version: int
    role: KeyRole
    added: str | None
    removed: str | None
    signed_again: list[str] = Field(description="Tools that go on running under the new key")
    publish_again: list[str] = Field(description="Tools that are disabled until they are published again")


@operation(Permission.ADMINISTER)
def list_keys(tx: Transaction, _: Principal) -> list[Key]:
    return [
        Key(
            id=key_id(each.key.public),
            role=each.key.role,
            status=each.status,
            on_server=tx.home.holds(each.key.role, each.key.public),
            added_in=each.added_in,
            removed_in=each.removed_in,
        )
        for each in key_history(trust_chain.trusts(tx), trust_chain.shown_documents(tx))
    ]


@operation(Permission.ADMINISTER)
def show_signed(tx: Transaction, _: Principal) -> Signed:
    recovery = trust_chain.recovery(tx)
    return Signed(
        documents=msgspec.to_builtins([trust.envelope for trust in recovery.chain]),
        publications=msgspec.to_builtins(rotation.valid_publications(tx, current_trust(tx))),
        lost=msgspec.to_builtins([trust.envelope for trust in recovery.lost]),
    )


async def remembered(caller: Caller, change: Awaitable[Outcome]) -> Outcome:
    """Every change goes through here: it is reported only once the database alone can no longer undo it."""

    async def finish() -> Outcome:
        result = await change
        await caller.service.database.read(remember_trust)
        return result

    return await asyncio.shield(finish())


@operation(Permission.ADMINISTER, writes=True)
def add_key(tx: Transaction, principal: Principal) -> KeyChange:
    key = SigningKey.generate()
    added = TrustedKey(KeyRole.PUBLISHER, key.public)
    document = key_changes.next_document(current_trust(tx).document, add=added)
    return _adopt(tx, principal, seal(document), {}, key)


@operation(Permission.ADMINISTER, writes=True)
def rotate_key(tx: Transaction, principal: Principal, rotate: Rotate) -> KeyChange:
    trust, role, key = current_trust(tx), rotate.role, SigningKey.generate()
    old = key_changes.key_to_rotate(trust.document, role, rotate.key_id)
    if role is KeyRole.PUBLISHER and not tx.home.holds(role, old.public):
        raise Conflict("That key is kept offline, and so is its successor. Name its file with `--out FILE`.")
    document = key_changes.next_document(trust.document, add=TrustedKey(role, key.public), remove=old)
    publications = rotation.valid_publications(tx, trust) if role is KeyRole.PUBLISHER else []
    envelope = seal(document, key) if role is KeyRole.ROOT else seal(document)
    return _adopt(tx, principal, envelope, key_changes.signed_again(publications, old, key), key)


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def revoke_key(tx: Transaction, principal: Principal, wanted: str) -> KeyChange:
    before = current_trust(tx).document
    document = key_changes.next_document(before, remove=key_changes.find_key(before, wanted))
    return _adopt(tx, principal, seal(document), {}, None)


@operation(Permission.ADMINISTER, writes=True)
def submit_document(tx: Transaction, principal: Principal, new: NewDocument) -> KeyChange:
    signatures = {tool: messages.convert(value, Signature) for tool, value in new.signatures.items()}
    key = _from_hex(new.dispatch_key) if new.dispatch_key else None
    return _adopt(tx, principal, messages.convert(new.document, Envelope), signatures, key)


@operation(Permission.ADMINISTER, writes=True)
def recover_keys(tx: Transaction, principal: Principal, recover: Recover) -> Recovered:
    """Issues a document numbered above what devices hold, without the keys that they saw withdrawn."""
    recovery = trust_chain.recovery(tx)
    check_recovery_can_help(tx, recovery)
    if recover.document is None and recover.dispatch_key is None:
        envelope, new_keys = _draft_recovery(tx, recovery, recover.new_root)
        if recover.new_root and not recover.confirmed:
            raise NeedsConfirmation(f"Nothing has been changed yet. {cost_of_new_root(tx, recovery)}")
    elif recover.document and recover.dispatch_key and not recover.new_root:
        envelope = messages.convert(recover.document, Envelope)
        new_keys = {KeyRole.DISPATCH: _from_hex(recover.dispatch_key)}
    else:
        raise Invalid("Give `document` and `dispatch_key` together, and without `new_root`.")
    change = rotation.adopt_recovery(tx, recovery, envelope, new_keys)
    before, after = recovery.chain[-1].document, change.trust.document
    trusted = dict.fromkeys((*before.keys, *recovery.newest.document.keys))
    recovered = Recovered(
        version=after.version,
        added={key_id(key.public): key.role for key in after.keys if key not in before.keys},
        removed={key_id(key.public): key.role for key in trusted if key not in after.keys},
        publish_again=change.publish_again,
        has_publisher=bool(after.keys_for(KeyRole.PUBLISHER)),
    )
    details = recovered.model_dump(mode="json", include={"version", "added", "removed"})
    log.record(tx, principal, "key.recovered", trust=change.trust.digest, **details)
    _after_disabling(tx, principal, change.publish_again)
    return recovered


def _draft_recovery(
    tx: Transaction, recovery: Recovery, new_root: bool
) -> tuple[Envelope, dict[KeyRole, SigningKey]]:
    head = recovery.chain[-1]
    if (root := tx.home.held_key(KeyRole.ROOT, head)) is None:
        raise Conflict("This server holds no root key. Run `sealrun keys recover --root-key PATH/root.key`.")
    new_keys = {KeyRole.DISPATCH: SigningKey.generate()}
    if new_root:
        root = new_keys[KeyRole.ROOT] = SigningKey.generate()
    # A server that could publish still can, and one that could not gains no key.
    keeps_one = any(tx.home.holds(key.role, key.public) for key in recovery.kept)
    if tx.home.held_key(KeyRole.PUBLISHER, head) and not keeps_one:
        new_keys[KeyRole.PUBLISHER] = SigningKey.generate()
    publishers = [key.public for role, key in new_keys.items() if role is KeyRole.PUBLISHER]
    document = recovery.document(root.public, new_keys[KeyRole.DISPATCH].public, *publishers)
    return seal(document, root), new_keys


def _from_hex(private: str) -> SigningKey:
    return SigningKey(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(private)))


def _after_disabling(tx: Transaction, principal: Principal, tools: list[str]) -> None:
    for tool in tools:
        log.record(tx, principal, "tool.disabled", tool=tool, why="no current publisher key has signed it")
    if tools:
        stop_disallowed(tx, of_tools(*tools))


def _adopt(
    tx: Transaction,
    principal: Principal,
    envelope: Envelope,
    signatures: Mapping[str, Signature],
    key: SigningKey | None,
) -> KeyChange:
    roots = peek(envelope, TrustDocument).keys_for(KeyRole.ROOT)
    recovery = trust_chain.recovery(tx)
    if recovery.is_needed and roots != recovery.chain[-1].keys_for(KeyRole.ROOT):
        raise Conflict(
            "Some devices hold a trust document that this server lost, and only the present root key can "
            "bring them back. Run `sealrun keys recover` first."
        )
    change = rotation.adopt(tx, envelope, signatures, key)
    added, removed = (key_id(each.public) if each else None for each in (change.added, change.removed))
    role = next(each.role for each in (change.added, change.removed) if each)
    version = change.trust.document.version
    log.record(
        tx,
        principal,
        "key.rotated" if added and removed else "key.added" if added else "key.revoked",
        role=role,
        added=added,
        removed=removed,
        on_server=key is not None if added else None,
        version=version,
        trust=change.trust.digest,
    )
    for tool in change.signed_again:
        log.record(tx, principal, "tool.signed_again", tool=tool, key=added)
    _after_disabling(tx, principal, change.publish_again)
    return KeyChange(
        version=version,
        role=role,
        added=added,
        removed=removed,
        signed_again=change.signed_again,
        publish_again=change.publish_again,
    )
