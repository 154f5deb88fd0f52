"""The register of devices: finding them, their tags, their facts and their links."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, bindparam, delete, exists, func, insert, or_, select, update

from sealrun_server.store.names import name_key
from sealrun_server.store.tables import device_tags, devices, people
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import NotFound, Untrusted, did_you_mean
from sealrun_shared.messages import Facts
from sealrun_shared.text import quoted, visible

ACTIVE = devices.c.revoked_at.is_(None)

_BY_NAME = select(devices).where(devices.c.name_key == bindparam("key"))
_BY_IDS = select(devices).where(devices.c.id.in_(bindparam("ids", expanding=True)))
_TAGS = (
    select(device_tags)
    .where(device_tags.c.device_id.in_(bindparam("ids", expanding=True)))
    .order_by(device_tags.c.tag)
)
UPDATE = update(devices).where(devices.c.id == bindparam("device"))
_NAMES_COMPARED = 500
_FACT_LENGTH = 256


def device_or_none(tx: Transaction, name: str) -> Record | None:
    return tx.first(_BY_NAME, key=name_key(name))


def find_device(tx: Transaction, name: str) -> Record:
    """By name, revoked or not."""
    device = device_or_none(tx, name)
    if device is None:
        raise no_such_device(tx, name, ACTIVE, "`sealrun device list` shows them.")
    return device


def no_such_device(tx: Transaction, name: str, among: ColumnElement[bool], remedy: str) -> NotFound:
    # Only the neighbours in name order are compared, so a misspelling costs the same in any fleet.
    names, key = select(devices.c.name).where(among).limit(_NAMES_COMPARED), name_key(name)
    near = [
        *tx.all(names.where(devices.c.name_key >= key).order_by(devices.c.name_key)),
        *tx.all(names.where(devices.c.name_key < key).order_by(devices.c.name_key.desc())),
    ]
    return NotFound(f"There is no device {quoted(name)}.{did_you_mean(name, (n for (n,) in near))} {remedy}")


def devices_by_id(tx: Transaction, ids: Sequence[str]) -> dict[str, Record]:
    return {device.id: device for device in tx.all_of(_BY_IDS, ids)}


def matching(query: str) -> ColumnElement[bool]:
    """Devices whose name, owner, signed-in user, serial or tag contains the text."""
    key = name_key(query)
    owners = select(people.c.id).where(people.c.name_key.contains(key, autoescape=True))
    tagged = exists().where(
        device_tags.c.device_id == devices.c.id, device_tags.c.tag.contains(key, autoescape=True)
    )
    return or_(
        # A replaced device has given up its key.
        func.coalesce(devices.c.name_key, func.lower(devices.c.name)).contains(key, autoescape=True),
        devices.c.search_text.contains(key, autoescape=True),
        devices.c.owner_id.in_(owners),
        tagged,
    )


def tags_of(tx: Transaction, device_ids: Sequence[str]) -> defaultdict[str, list[str]]:
    tags: defaultdict[str, list[str]] = defaultdict(list)
    for row in tx.all_of(_TAGS, device_ids):
        tags[row.device_id].append(row.tag)
    return tags


def set_tags(tx: Transaction, device_id: str, tags: Sequence[str]) -> None:
    tx.execute(delete(device_tags).where(device_tags.c.device_id == device_id))
    tx.execute_many(insert(device_tags), [{"device_id": device_id, "tag": tag} for tag in tags])


def fact_columns(facts: Facts) -> dict[str, Any]:
    """What a device says about itself, made harmless to store and show."""
    plain = msgspec.to_builtins(facts, order="deterministic")
    shown = {
        name: visible(value)[:_FACT_LENGTH] if isinstance(value, str) else value
        for name, value in plain.items()
    }
    shown["tools"] = facts.tools and [visible(pattern)[:_FACT_LENGTH] for pattern in facts.tools]
    searched = (facts.hostname, facts.signed_in_user, facts.serial)
    return {"facts": shown, "search_text": "\n".join(map(name_key, searched))}


def revoke_device(tx: Transaction, device: Record, *, free_name: bool = False) -> None:
    tx.execute(
        UPDATE,
        device=device.id,
        revoked_at=device.revoked_at or tx.now,
        link=None,
        link_changed_at=tx.now if device.link else device.link_changed_at,
        name_key=None if free_name else device.name_key,
    )
    tx.wake("device", device.id)


def identity_proof(tx: Transaction, device_id: str, name: str, public_key: bytes) -> str:
    """Keyed, so that writing to the database cannot put another key behind a device's name."""
    return tx.home.vault.mac("device", device_id, name, public_key)


def succeed(tx: Transaction, device: Record, earlier: Record) -> None:
    if device.proof != identity_proof(tx, device.id, device.name, device.public_key):
        raise Untrusted(f"{device.name} was changed inside the database. Revoke it.")
    revoke_device(tx, earlier, free_name=True)
    tx.execute(
        UPDATE,
        device=device.id,
        name=earlier.name,
        name_key=earlier.name_key,
        proof=identity_proof(tx, device.id, earlier.name, device.public_key),
        owner_id=earlier.owner_id or device.owner_id,
        resembles_id=None,
    )
    set_tags(
        tx, device.id, sorted({tag for tags in tags_of(tx, [device.id, earlier.id]).values() for tag in tags})
    )
