"""Invites, and the enrolment of a device that holds one."""

import secrets

from sqlalchemy import ColumnElement, insert, select, update

from sealrun_server.devices import identity, register
from sealrun_server.store.names import check_name, name_key
from sealrun_server.store.tables import devices, invites
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict, Unauthenticated
from sealrun_shared.messages import Enrolment

_ASK_AGAIN = "Ask an admin for a new one (`sealrun device invite`)."


def create_invite(
    tx: Transaction,
    uses: int,
    expires_at: int,
    tags: list[str],
    owner_id: str | None,
    replaces_id: str | None,
    *,
    any_owner: bool,
) -> tuple[str, str]:
    """Its id and its secret."""
    invite_id, secret = new_id("inv"), secrets.token_urlsafe(24)
    tx.execute(
        insert(invites),
        id=invite_id,
        secret_hash=secret_hash(tx, secret),
        uses_left=uses,
        expires_at=expires_at,
        tags=tags,
        owner_id=owner_id,
        any_owner=any_owner,
        replaces_id=replaces_id,
    )
    return invite_id, secret


def is_open(tx: Transaction) -> ColumnElement[bool]:
    return (invites.c.uses_left > 0) & (invites.c.expires_at > tx.now)


def secret_hash(tx: Transaction, secret: str) -> str:
    return tx.home.vault.mac("invite", secret)


def find_invite(tx: Transaction, secret: str) -> Record:
    invite = tx.first(select(invites).where(invites.c.secret_hash == secret_hash(tx, secret)))
    if invite is None:
        raise Unauthenticated(f"This server did not issue that invite, or it was withdrawn. {_ASK_AGAIN}")
    return invite


def enrolled_with(tx: Transaction, public_key: bytes) -> Record | None:
    device = tx.first(select(devices).where(devices.c.public_key == public_key))
    if device and device.revoked_at:
        raise Conflict("This device's key was revoked. Enrol it afresh, with a new key and a new invite.")
    return device


def redeem(
    tx: Transaction, invite: Record, enrolment: Enrolment, owner_id: str | None
) -> tuple[Record, Record | None]:
    """The new device, and the one that it replaces."""
    if invite.expires_at <= tx.now:
        raise Unauthenticated(f"The invite has expired. {_ASK_AGAIN}")
    if invite.uses_left < 1:
        raise Unauthenticated(f"The invite has been used up. {_ASK_AGAIN}")
    replaced = (
        register.devices_by_id(tx, [invite.replaces_id])[invite.replaces_id] if invite.replaces_id else None
    )
    if replaced:
        register.revoke_device(tx, replaced, free_name=True)
    name = replaced.name if replaced else check_name(enrolment.name, "a device")
    device_id, serial = new_id("dev"), identity.real_serial(enrolment.facts.serial)
    earlier = None if replaced else identity.earlier_record(tx, serial)
    if earlier and earlier.name_key == name_key(name):
        # A re-imaged machine gets in unattended, but its old name is an admin's to give.
        name = f"{name[:100]}-{device_id[-6:]}"
    if register.device_or_none(tx, name):
        raise Conflict(
            f"The name '{name}' belongs to another device. Choose one with --name, "
            f"or ask an admin for an invite made with `sealrun device invite --replaces {name}`."
        )
    tx.execute(
        insert(devices),
        id=device_id,
        name=name,
        name_key=name_key(name),
        platform=enrolment.facts.platform.value,
        public_key=enrolment.public_key,
        proof=register.identity_proof(tx, device_id, name, enrolment.public_key),
        owner_id=owner_id,
        serial=serial,
        resembles_id=earlier.id if earlier else None,
        enrolled_at=tx.now,
        **register.fact_columns(enrolment.facts),
    )
    register.set_tags(tx, device_id, invite.tags)
    tx.execute(update(invites).where(invites.c.id == invite.id).values(uses_left=invite.uses_left - 1))
    return register.devices_by_id(tx, [device_id])[device_id], replaced
