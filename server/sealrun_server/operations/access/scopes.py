"""A scope as people write and read it: with device names, where the stored one binds device ids."""

import re
from typing import Any

import msgspec
from pydantic import Field
from sqlalchemy import select, update

from sealrun_server.access.scope import Scope
from sealrun_server.catalog.functions import functions
from sealrun_server.connectors.register import find_connector
from sealrun_server.devices import register
from sealrun_server.operations.base import Input, Name
from sealrun_server.store.names import check_tags, name_key
from sealrun_server.store.tables import clients, groups
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted
from sealrun_shared.tool import Risk

_PARTS = (
    ("tools", "tool_tags"),
    ("max_risk",),
    ("device_ids", "device_tags", "own_devices", "all_devices"),
    ("connectors",),
)
_TOOL_PATTERN = re.compile(r"[a-z0-9_.*?-]+")


class ScopeText(Input):
    tools: list[Name] = Field(
        [], max_length=1000, description="Ids or patterns; with no tags either, all tools"
    )
    tool_tags: list[Name] = Field([], max_length=100)
    max_risk: Risk = Risk.HIGH
    devices: list[Name] = Field([], max_length=1000)
    device_tags: list[Name] = Field([], max_length=100)
    own_devices: bool = False
    all_devices: bool = False
    connectors: list[Name] = Field([], max_length=1000, description="It covers only those that it names")

    @property
    def names_devices(self) -> bool:
        return bool(self.devices or self.device_tags or self.own_devices)


def stored_scope(tx: Transaction, text: ScopeText, *, all_unless_named: bool) -> Any:
    if text.names_devices and text.all_devices:
        raise Invalid("A scope takes all devices or some, not both. Leave out one of the two.")
    patterns = tuple(name_key(pattern) for pattern in text.tools)
    for pattern in patterns:
        if not _TOOL_PATTERN.fullmatch(pattern):
            raise Invalid(f"{quoted(pattern)} is not a tool's id or pattern. Give one, like custom.disk.*")
    scope = Scope(
        tools=patterns,
        tool_tags=frozenset(map(name_key, text.tool_tags)),
        max_risk=text.max_risk,
        all_devices=text.all_devices or (all_unless_named and not text.names_devices),
        device_ids=frozenset(register.find_device(tx, name).id for name in text.devices),
        device_tags=frozenset(check_tags(text.device_tags)),
        own_devices=text.own_devices,
        connectors=frozenset(find_connector(tx, name).name for name in text.connectors),
    )
    return msgspec.json.decode(msgspec.json.encode(scope, order="deterministic"))


def changed_scope(tx: Transaction, stored: dict[str, Any], text: ScopeText | None) -> dict[str, Any]:
    """Only the parts that are given change, so narrowing the tools can never widen the devices."""
    if text is None:
        return stored
    new = stored_scope(tx, text, all_unless_named=False)
    given = {"device_ids" if name == "devices" else name for name in text.model_fields_set}
    return stored | {name: new[name] for part in _PARTS if given.intersection(part) for name in part}


def scope_text(tx: Transaction, stored: dict[str, Any]) -> ScopeText:
    fields = dict(stored)
    named = register.devices_by_id(tx, fields.pop("device_ids")).values()
    names = [f"{device.name} (revoked)" if device.revoked_at else device.name for device in named]
    return ScopeText(**fields, devices=sorted(names))


def scope_summary(scope: ScopeText, *, owner: str | None = None) -> str:
    """All that a scope allows, for every door. `owner` is an AI client's; without one it is a group's scope."""
    tools = [*scope.tools, *(f"tools tagged {tag}" for tag in scope.tool_tags)]
    devices = [*scope.devices, *(f"devices tagged {tag}" for tag in scope.device_tags)]
    if scope.own_devices:
        devices.append(f"{owner}'s own devices" if owner else "each operator's own devices")
    if scope.all_devices:
        devices.append("all devices")
    named = f"the connector{'s' * (len(scope.connectors) > 1)} {', '.join(scope.connectors)}"
    selection = Scope(
        tuple(map(name_key, scope.tools)), frozenset(map(name_key, scope.tool_tags)), scope.max_risk
    )
    within = sorted(name for name, each in functions().items() if selection.covers_tool(each))
    within.append("any flows among those tools" if tools else "flows")
    besides = (
        f"Never more than {owner} may do."
        if owner
        else "Like everyone, its members may also run tools of any risk on their own devices and in the server."
    )
    return (
        f"{', '.join(tools) or 'All tools'} up to {scope.max_risk} risk: on {', '.join(devices) or 'no device'}; "
        f"through {named if scope.connectors else 'no connector'}; "
        f"in the server ({', '.join(within)}). {besides}"
    )


def forget_connector(tx: Transaction, name: str) -> dict[str, list[str]]:
    """Take a connector out of every scope, and return the groups and the clients that named it."""
    losers: dict[str, list[str]] = {}
    for table in (groups, clients):
        for row in tx.all(select(*table.c["id", "name", "scope"])):
            if name in (named := row.scope.get("connectors", ())):
                scope = row.scope | {"connectors": [each for each in named if each != name]}
                tx.execute(update(table).filter_by(id=row.id).values(scope=scope))
                losers.setdefault(table.name, []).append(row.name)
    return losers
