"""Which tools, devices and connectors a group's operators, or an AI client, may use."""

import re

from msgspec import Struct
from sqlalchemy import ColumnElement, false, or_, select, true

from sealrun_server.store.names import name_key
from sealrun_server.store.tables import device_tags, devices
from sealrun_shared.tool import Flow, Function, HttpRequest, McpCall, Revision, Risk, Script, matches_tool

# A pattern that no id matches, since naming none means every tool.
_NO_TOOL = "none"


class Scope(Struct, frozen=True):
    """Naming no tool means every tool. Naming no device or no connector means none."""

    # Ids or patterns, with or without the platform.
    tools: tuple[str, ...] = ()
    tool_tags: frozenset[str] = frozenset()
    max_risk: Risk = Risk.HIGH
    all_devices: bool = False
    device_ids: frozenset[str] = frozenset()
    device_tags: frozenset[str] = frozenset()
    own_devices: bool = False
    # Removing a connector takes its name out of every scope, so a later one of that name inherits nothing.
    connectors: frozenset[str] = frozenset()

    def covers_tool(self, revision: Revision) -> bool:
        """Each kind of tool has its rule here, and its words in `scope_summary`. Any other kind is closed."""
        match revision.body:
            case HttpRequest(connector=name) | McpCall(connector=name):
                return self.covers_connector(name) and self._selects(revision)
            # A script also needs `covers_device`, and each step of a flow is judged as a call of its own.
            case Script() | Flow():
                return self._selects(revision)
            # These use no device and none of the organization's credentials.
            case Function():
                return self._selects(revision)
        return False

    def covers_connector(self, name: str) -> bool:
        return name_key(name) in self.connectors

    def _selects(self, revision: Revision) -> bool:
        if revision.assumed_risk.exceeds(self.max_risk):
            return False
        if not self.tools and not self.tool_tags:
            return True
        tagged = any(tag.casefold() in self.tool_tags for tag in revision.guidance.tags)
        return tagged or any(matches_tool(pattern, revision.id) for pattern in self.tools)

    def covers_device(self, device_id: str, tags: list[str], *, is_own: bool) -> bool:
        named = device_id in self.device_ids or not self.device_tags.isdisjoint(tags)
        return self.all_devices or named or (self.own_devices and is_own)

    def shared_with(self, other: "Scope") -> "Scope":
        """Allows nothing that either forbids. Where they name one thing in different ways, it is left out."""
        selecting = [each for each in (self, other) if each.tools or each.tool_tags]
        named = [pattern for each in selecting for pattern in each.tools]
        tools = [pattern for pattern in named if all(each._includes(pattern) for each in selecting)]
        tags = frozenset.intersection(*(each.tool_tags for each in selecting or [self]))
        limiting = [each for each in (self, other) if not each.all_devices] or [self]
        return Scope(
            tools=tuple(dict.fromkeys(tools)) or ((_NO_TOOL,) if selecting and not tags else ()),
            tool_tags=tags,
            max_risk=other.max_risk if self.max_risk.exceeds(other.max_risk) else self.max_risk,
            all_devices=self.all_devices and other.all_devices,
            device_ids=frozenset.intersection(*(each.device_ids for each in limiting)),
            device_tags=frozenset.intersection(*(each.device_tags for each in limiting)),
            own_devices=all(each.own_devices for each in limiting),
            connectors=self.connectors & other.connectors,
        )

    def _includes(self, pattern: str) -> bool:
        """Whether every tool that the pattern names is certainly named here."""
        starts = tuple(each[:-1] for each in self.tools if re.fullmatch(r"[^*?\[]*\*", each))
        return pattern in self.tools or pattern.startswith(starts)

    def device_condition(self, person_id: str) -> ColumnElement[bool]:
        """`covers_device`, for a query."""
        if self.all_devices:
            return true()
        tagged = select(device_tags.c.device_id).where(device_tags.c.tag.in_(self.device_tags))
        return or_(
            devices.c.id.in_(self.device_ids) if self.device_ids else false(),
            devices.c.id.in_(tagged) if self.device_tags else false(),
            devices.c.owner_id == person_id if self.own_devices else false(),
        )


class _Unlimited(Scope, frozen=True):
    """An admin's. No stored scope can say this."""

    def covers_connector(self, name: str) -> bool:
        return True


EVERYTHING: Scope = _Unlimited(all_devices=True)
OWN_DEVICES = Scope(own_devices=True)
