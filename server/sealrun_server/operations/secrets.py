"""Stored secrets, which admins set and bind. No operation returns a value."""

from datetime import datetime

import msgspec
from pydantic import BaseModel, Field, SecretStr
from sqlalchemy import delete, insert, select, update

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.tools import find_revision, find_tool
from sealrun_server.devices.register import find_device
from sealrun_server.operations.base import Input, Name, RevisionNumber, moment, operation
from sealrun_server.runs.recheck import of_tools, stop_disallowed
from sealrun_server.runs.stored_secrets import binding_proof, seal_value
from sealrun_server.store.names import check_name, find_named, name_key
from sealrun_server.store.tables import devices, executions, secret_bindings, stored_secrets, tools
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared import limits
from sealrun_shared.arguments import check_value
from sealrun_shared.errors import Conflict, Invalid, NotFound
from sealrun_shared.text import quoted
from sealrun_shared.tool import Parameter, Platform

_BINDINGS = (
    select(secret_bindings, devices.c.name, tools.c.published)
    .join_from(secret_bindings, devices)
    .join_from(secret_bindings, tools)
    .order_by(secret_bindings.c.tool_id, secret_bindings.c.parameter, devices.c.name)
)


class NewValue(Input):
    value: SecretStr


class NewBinding(Input):
    tool: Name
    parameter: Name
    revision: RevisionNumber = Field(description="The published revision, which you have read")
    devices: list[Name] = Field(min_length=1, max_length=100)


class Unbinding(Input):
    tool: Name
    parameter: Name | None = None
    devices: list[Name] = Field([], max_length=100, description="By default, all")


class Binding(BaseModel):
    tool: str
    parameter: str
    revision: int
    device: str
    device_id: str
    current: bool = Field(description="False once the tool has published another revision")


class StoredSecret(BaseModel):
    name: str
    set_at: datetime
    bindings: list[Binding]


@operation(Permission.ADMINISTER, writes=True)
def set_secret(tx: Transaction, principal: Principal, name: str, new: NewValue) -> StoredSecret:
    name, value = check_name(name, "a secret"), _checked(new.value.get_secret_value())
    known = tx.first(select(stored_secrets).filter_by(name_key=name_key(name)))
    secret_id = known.id if known else new_id("sec")
    columns = {"sealed": seal_value(tx, secret_id, value), "set_at": tx.now}
    if known:
        tx.execute(update(stored_secrets).filter_by(id=secret_id).values(columns))
    else:
        tx.execute(insert(stored_secrets), id=secret_id, name=name, name_key=name_key(name), **columns)
    log.record(tx, principal, "secret.set", name=name, replaced=bool(known))
    return _describe(tx, _find(tx, name))


@operation(Permission.ADMINISTER)
def list_secrets(tx: Transaction, _: Principal) -> list[StoredSecret]:
    return [_describe(tx, row) for row in tx.all(select(stored_secrets).order_by(stored_secrets.c.name_key))]


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def remove_secret(tx: Transaction, principal: Principal, name: str) -> StoredSecret:
    secret = _find(tx, name)
    removed = _describe(tx, secret)
    bound_to = sorted({binding.tool for binding in removed.bindings})
    log.record(tx, principal, "secret.removed", name=secret.name, tools=bound_to)
    tx.execute(delete(stored_secrets).filter_by(id=secret.id))
    stop_disallowed(tx, executions.c.tool_id.in_(bound_to))
    return removed


@operation(Permission.ADMINISTER, writes=True)
def bind_secret(tx: Transaction, principal: Principal, name: str, new: NewBinding) -> StoredSecret:
    secret, tool = _find(tx, name), find_tool(tx, new.tool)
    if tool.published != new.revision:
        state = f"revision {tool.published} is" if tool.published else "none is yet"
        raise Conflict(
            f"Revision {new.revision} of {tool.id} is not the published one: {state}. "
            "Read the published revision, and bind that."
        )
    digest = find_revision(tx, tool, new.revision).digest
    if new.parameter not in (wanted := outline(tx, digest).stored_parameters):
        remedy = (
            f"Use {' or '.join(wanted)}." if wanted else "Give a Python tool one that is secret and fixed."
        )
        raise Invalid(f"{tool.id} has no parameter {quoted(new.parameter)} for a stored secret. {remedy}")
    chosen = {device.id: device for device in (_fit_device(tx, each) for each in new.devices)}
    for device_id in chosen:
        place = {"tool_id": tool.id, "parameter": new.parameter, "device_id": device_id}
        proof = binding_proof(tx, secret.id, digest, new.revision, new.parameter, device_id)
        tx.execute(delete(secret_bindings).filter_by(**place))
        tx.execute(insert(secret_bindings), **place, secret_id=secret.id, revision=new.revision, proof=proof)
    log.record(
        tx,
        principal,
        "secret.bound",
        tool=tool.id,
        name=secret.name,
        parameter=new.parameter,
        revision=new.revision,
        digest=digest,
        devices=[device.name for device in chosen.values()],
        device_ids=list(chosen),
    )
    return _describe(tx, secret)


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def unbind_secret(tx: Transaction, principal: Principal, name: str, which: Unbinding) -> StoredSecret:
    secret, tool = _find(tx, name), find_tool(tx, which.tool)
    rows = [
        row
        for row in tx.all(_BINDINGS.where(secret_bindings.c.secret_id == secret.id, tools.c.id == tool.id))
        if which.parameter in (None, row.parameter)
    ]
    named = set(map(name_key, which.devices))
    if not rows or named - {name_key(row.name) for row in rows}:
        raise NotFound(f"{secret.name} is not bound to {tool.id} in that way. See `sealrun secret list`.")
    rows = [row for row in rows if not named or name_key(row.name) in named]
    for row in rows:
        place = {"tool_id": tool.id, "parameter": row.parameter, "device_id": row.device_id}
        tx.execute(delete(secret_bindings).filter_by(**place))
    log.record(
        tx,
        principal,
        "secret.unbound",
        tool=tool.id,
        name=secret.name,
        parameters=sorted({row.parameter for row in rows}),
        devices=sorted({row.name for row in rows}),
    )
    stop_disallowed(tx, of_tools(tool.id))
    return _describe(tx, secret)


def _checked(value: str) -> str:
    try:
        check_value(Parameter("value"), value)
    except Invalid as error:
        raise Invalid(f"The secret {error.message}. Give it again.") from None
    if not value.strip():
        raise Invalid("The secret is empty. Type it at the prompt, or pipe it in.")
    if len(msgspec.json.encode(value)) > limits.STORED_SECRET_BYTES:
        raise Invalid(
            f"The secret is over the limit of {limits.STORED_SECRET_BYTES // limits.KIB} KiB. Split it."
        )
    return value


def _fit_device(tx: Transaction, name: str) -> Record:
    device = find_device(tx, name)
    if device.revoked_at or device.platform != Platform.LINUX:
        raise Invalid(f"{device.name} is revoked or does not run Linux. Choose another device.")
    if device.facts["allow_drafts"]:
        raise Invalid(
            f"{device.name} is a test device, where any builder can run anything. "
            "Choose one that was enrolled without --allow-drafts."
        )
    return device


def _find(tx: Transaction, name: str) -> Record:
    return find_named(tx, stored_secrets, name, "secret", "See `sealrun secret list`.")


def _describe(tx: Transaction, secret: Record) -> StoredSecret:
    bindings = [
        Binding(
            tool=row.tool_id,
            parameter=row.parameter,
            revision=row.revision,
            device=row.name,
            device_id=row.device_id,
            current=row.published == row.revision,
        )
        for row in tx.all(_BINDINGS.where(secret_bindings.c.secret_id == secret.id))
    ]
    return StoredSecret(name=secret.name, set_at=moment(secret.set_at), bindings=bindings)
