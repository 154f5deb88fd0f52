"""Listing and managing enrolled devices."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, select, true

from sealrun_server.access.people import find_person, names_of
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.devices import health, register
from sealrun_server.devices.identity import real_serial
from sealrun_server.devices.trust import trust_problem, trust_state
from sealrun_server.operations.base import Input, Name, moment, operation
from sealrun_server.operations.changes import Change
from sealrun_server.runs.judge import Judge
from sealrun_server.runs.recheck import cancel, stop_disallowed
from sealrun_server.runs.records import EXECUTIONS, Move, move
from sealrun_server.runs.results import LOST
from sealrun_server.runs.status import Status
from sealrun_server.store.names import check_tags, name_key
from sealrun_server.store.tables import devices, executions
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict
from sealrun_shared.tool import Platform
from sealrun_shared.trust_state import TrustState


class DeviceTrust(BaseModel):
    version: int | None = Field(description="Of the trust document that it accepted; null until it connects")
    state: TrustState | None
    problem: str | None = Field(description="Why it gets no work, and the remedy")


class Device(BaseModel):
    id: str
    name: str
    platform: Platform
    online: bool
    last_seen: datetime | None
    revoked: bool
    owner: str | None
    tags: list[str]
    warnings: list[str] = Field(
        description="Of: trust_behind, trust_stuck, trust_ahead, trust_diverged, cloned, reimaged, paused, "
        "outdated, silent"
    )
    trust: DeviceTrust
    resembles: str | None = Field(description="The earlier device with its serial, if it was re-imaged")
    facts: dict[str, Any] = Field(description="What the device says about itself")


class DeviceFilter(Input):
    query: Name | None = Field(None, description="Part of a name, owner, signed-in user, serial or tag")
    revoked: bool = Field(False, description="Include revoked devices")
    outdated: bool = Field(False, description="Only those whose device agent is older than the server")
    silent_seconds: int = Field(0, ge=0, description="Only those that have been offline this long")
    attention: bool = Field(False, description="Only those with a warning")
    after: Name | None = Field(None, description="Only those whose names come after this one")
    limit: int | None = Field(None, ge=1, lt=2**31)


class OwnerChange(Change):
    owner: Name | None


class TagChange(Change):
    add: list[Name] = Field([], max_length=50)
    remove: list[Name] = Field([], max_length=50)


@operation(Permission.VIEW)
def list_devices(tx: Transaction, principal: Principal, wanted: DeviceFilter) -> list[Device]:
    found = select(devices).where(in_view(tx, principal)).order_by(devices.c.name_key)
    if wanted.query:
        found = found.where(register.matching(wanted.query))
    after = name_key(wanted.after or "")
    if after and not wanted.revoked:
        found = found.where(devices.c.name_key > after)
    if not (wanted.revoked or wanted.silent_seconds or wanted.outdated or wanted.attention):
        found = found.limit(wanted.limit)
    rows = [
        row
        for row in tx.all(found if wanted.revoked else found.where(register.ACTIVE))
        if health.silent_seconds(row, tx.now) >= wanted.silent_seconds
        and (not wanted.outdated or health.is_outdated(row))
        and (not wanted.attention or health.warnings(row, tx.now, tx.home.trust_version))
    ]
    if not wanted.revoked:
        return describe_devices(tx, rows[: wanted.limit])
    # A replaced device has given up its key and shares its name, so a page never ends among namesakes.
    keyed = sorted((key, row.id, row) for row in rows if (key := name_key(row.name)) > after)
    on_page = {key for key, _, _ in keyed[: wanted.limit]}
    return describe_devices(tx, [row for key, _, row in keyed if key in on_page])


@operation(Permission.VIEW)
def show_device(tx: Transaction, principal: Principal, name: str) -> Device:
    seen = in_view(tx, principal)
    device = tx.first(select(devices).where(devices.c.name_key == name_key(name), seen))
    if device is None:
        raise register.no_such_device(tx, name, seen, "`sealrun device list` shows those that you may see.")
    return describe_devices(tx, [device])[0]


@operation(Permission.ADMINISTER, writes=True)
def set_device_owner(tx: Transaction, principal: Principal, name: str, change: OwnerChange) -> Device:
    device = _as_seen(tx, name, change)
    owner = find_person(tx, change.owner) if change.owner else None
    tx.execute(register.UPDATE, device=device.id, owner_id=owner and owner.id)
    about = {"device_id": device.id, "owner": owner and owner.name}
    log.record(tx, principal, "device.owner", device=device.name, **about)
    stop_disallowed(tx, executions.c.device_id == device.id)
    return _describe(tx, name)


@operation(Permission.ADMINISTER, writes=True)
def tag_device(tx: Transaction, principal: Principal, name: str, change: TagChange) -> Device:
    device = _as_seen(tx, name, change)
    before = register.tags_of(tx, [device.id])[device.id]
    removed = set(check_tags(change.remove))
    tags = sorted({*before, *check_tags(change.add)} - removed)
    register.set_tags(tx, device.id, tags)
    # Even one that it does not have: a later backup may.
    about = {"device_id": device.id, "tags": tags, "removed": sorted(removed) or None}
    log.record(tx, principal, "device.tagged", device=device.name, **about)
    stop_disallowed(tx, executions.c.device_id == device.id)
    return _describe(tx, name)


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def revoke_device(tx: Transaction, principal: Principal, name: str, basis: Change) -> Device:
    device = _as_seen(tx, name, basis)
    register.revoke_device(tx, device)
    after_revoking(tx, principal, device)
    return _describe(tx, name)


@operation(Permission.ADMINISTER, writes=True)
def confirm_reimaged(tx: Transaction, principal: Principal, name: str, basis: Change) -> Device:
    """It takes the earlier record's name, tags and owner. Scopes, rules and queued work stay with the old id."""
    device = _as_seen(tx, name, basis)
    if device.resembles_id is None or device.revoked_at:
        raise Conflict(f"{device.name} resembles no earlier device. See `sealrun device list --attention`.")
    earlier = register.devices_by_id(tx, [device.resembles_id])[device.resembles_id]
    if earlier.name_key is None:
        raise Conflict(f"{earlier.name} was already replaced. Run `sealrun device dismiss {device.name}`.")
    register.succeed(tx, device, earlier)
    after_revoking(tx, principal, earlier)
    log.record(tx, principal, "device.reimaged", device=earlier.name, device_id=device.id, was=device.name)
    stop_disallowed(tx, executions.c.device_id == device.id)
    return _describe(tx, earlier.name)


@operation(Permission.ADMINISTER, writes=True)
def dismiss_doubts(tx: Transaction, principal: Principal, name: str, basis: Change) -> Device:
    """The admin's word that it is one machine, and its own: after a new mainboard, say."""
    device = _as_seen(tx, name, basis)
    settled = {"cloned": False, "resembles_id": None, "serial": real_serial(device.facts["serial"])}
    tx.execute(register.UPDATE, device=device.id, instances=device.instances[-1:], **settled)
    log.record(tx, principal, "device.doubts_dismissed", device=device.name, device_id=device.id)
    return _describe(tx, name)


def describe_devices(tx: Transaction, rows: Sequence[Record]) -> list[Device]:
    tags = register.tags_of(tx, [row.id for row in rows])
    owners = names_of(tx, (row.owner_id for row in rows))
    earlier = register.devices_by_id(tx, [row.resembles_id for row in rows if row.resembles_id])
    served = tx.home.trust_version
    return [
        Device(
            id=row.id,
            name=row.name,
            platform=row.platform,
            online=row.link is not None,
            last_seen=moment(seen) if (seen := health.last_seen(row, tx.now)) else None,
            revoked=row.revoked_at is not None,
            owner=owners.get(row.owner_id),
            tags=tags[row.id],
            warnings=health.warnings(row, tx.now, served),
            trust=DeviceTrust(
                version=row.trust_version, state=trust_state(row, served), problem=trust_problem(row, served)
            ),
            resembles=earlier[row.resembles_id].name if row.resembles_id else None,
            facts=row.facts,
        )
        for row in rows
    ]


def in_view(tx: Transaction, principal: Principal) -> ColumnElement[bool]:
    sees_all = principal.holds(PersonRole.BUILDER) or principal.holds(PersonRole.APPROVER)
    return true() if sees_all else Judge(tx, principal).usable_devices


def _describe(tx: Transaction, name: str) -> Device:
    return describe_devices(tx, [register.find_device(tx, name)])[0]


def _as_seen(tx: Transaction, name: str, change: Change) -> Record:
    device = register.find_device(tx, name)
    change.check_seen(device.name, describe_devices(tx, [device])[0])
    return device


def after_revoking(tx: Transaction, principal: Principal | None, device: Record) -> None:
    log.record(tx, principal, "device.revoked", device=device.name, device_id=device.id)
    on_device = executions.c.device_id == device.id
    stop_disallowed(tx, on_device)
    running = tx.all(EXECUTIONS.where(on_device, executions.c.status == Status.RUNNING))
    cancel(tx, running, "the device was revoked")
    message = f"The device was revoked, and told to stop. {LOST}"
    move(tx, [Move(each, Status.UNKNOWN, message) for each in running])
