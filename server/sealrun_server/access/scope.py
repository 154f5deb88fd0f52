"""Which tools, devices and connectors a group's operators, or an AI client, may use."""

from msgspec import Struct
from sqlalchemy import ColumnElement, false, or_, select, true

from sealrun_server.store.names import name_key
from sealrun_server.store.tables import device_tags, devices
from sealrun_shared.tool import Flow, Function, HttpRequest, McpCall, Revision, Risk, Script, matches_tool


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
