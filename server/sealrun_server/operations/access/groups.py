"""Groups of people, their members and their scopes."""

from pydantic import BaseModel, Field
from sqlalchemy import delete, insert, select, update

from sealrun_server.access.groups import find_group
from sealrun_server.access.people import find_person
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.operations.access.scopes import (
    ScopeText,
    changed_scope,
    scope_summary,
    scope_text,
    stored_scope,
)
from sealrun_server.operations.base import Input, Name, operation
from sealrun_server.operations.changes import Change
from sealrun_server.runs.confirmers import APPROVERS, OWNER
from sealrun_server.runs.recheck import of_people, stop_disallowed
from sealrun_server.store.names import check_name, name_key
from sealrun_server.store.tables import group_members, groups, people, tools
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Conflict


class Group(BaseModel):
    id: str
    name: str
    members: list[str]
    scope: ScopeText = Field(description="Where its members may run tools, if they are operators")
    scope_summary: str = Field(description="All that the scope allows, in words")
    note: str | None = Field(description="Names the members who gain nothing from the scope")


class NewGroup(Input):
    name: Name
    members: list[Name] = Field([], max_length=10_000)
    scope: ScopeText = ScopeText()


class GroupChange(Change):
    add: list[Name] = Field([], max_length=10_000)
    remove: list[Name] = Field([], max_length=10_000)
    scope: ScopeText | None = Field(
        None, description="Replaces the parts given: tools, devices, connectors or risk"
    )


@operation(Permission.ADMINISTER)
def list_groups(tx: Transaction, _: Principal) -> list[Group]:
    return [_describe(tx, group) for group in tx.all(select(groups).order_by(groups.c.name_key))]


@operation(Permission.ADMINISTER, writes=True)
def add_group(tx: Transaction, principal: Principal, new: NewGroup) -> Group:
    name = check_name(new.name, "a group")
    key = name_key(name)
    if key in (OWNER, APPROVERS, "default") or tx.first(select(groups).where(groups.c.name_key == key)):
        raise Conflict(
            f"The name '{name}' is taken, by a group or by a choice of who confirms. Choose another."
        )
    scope = stored_scope(tx, new.scope, all_unless_named=False)
    tx.execute(insert(groups), id=new_id("grp"), name=name, name_key=key, scope=scope)
    return _change(tx, principal, "group.added", name, GroupChange(add=new.members))


@operation(Permission.ADMINISTER, writes=True)
def change_group(tx: Transaction, principal: Principal, name: str, change: GroupChange) -> Group:
    group = _describe(tx, find_group(tx, name))
    change.check_seen(f"the group {group.name}", group)
    return _change(tx, principal, "group.changed", name, change)


@operation(Permission.ADMINISTER, writes=True)
def delete_group(tx: Transaction, principal: Principal, name: str, basis: Change) -> Group:
    group = find_group(tx, name)
    described = _describe(tx, group)
    basis.check_seen(f"the group {group.name}", described)
    if tool_id := tx.scalar(select(tools.c.id).where(tools.c.confirmer == group.id)):
        raise Conflict(f"{group.name} confirms {tool_id}. Change that with `sealrun tool confirmer` first.")
    members = _member_ids(tx, group)
    tx.execute(delete(groups).where(groups.c.id == group.id))
    log.record(tx, principal, "group.deleted", name=group.name)
    stop_disallowed(tx, of_people(tx, members))
    return described


def _member_ids(tx: Transaction, group: Record) -> set[str]:
    return {row.person_id for row in tx.all(select(group_members).filter_by(group_id=group.id))}


def _change(tx: Transaction, principal: Principal, action: str, name: str, change: GroupChange) -> Group:
    group = find_group(tx, name)
    joining, leaving = ([find_person(tx, each) for each in names] for names in (change.add, change.remove))
    added, removed = ({each.id for each in some} for some in (joining, leaving))
    touched = group_members.c.person_id.in_(added | removed)
    tx.execute(delete(group_members).where(group_members.c.group_id == group.id, touched))
    tx.execute_many(
        insert(group_members), [{"group_id": group.id, "person_id": each} for each in added - removed]
    )
    tx.execute(
        update(groups).filter_by(id=group.id).values(scope=changed_scope(tx, group.scope, change.scope))
    )
    group = find_group(tx, name)
    came, went = ([each.name for each in some] for some in (joining, leaving))
    log.record(tx, principal, action, name=group.name, added=came, removed=went, scope=group.scope)
    stop_disallowed(tx, of_people(tx, removed | _member_ids(tx, group)))
    return _describe(tx, group)


def _describe(tx: Transaction, group: Record) -> Group:
    members = (
        select(people.c.name, people.c.roles).join(group_members).where(group_members.c.group_id == group.id)
    )
    rows, scope = tx.all(members.order_by(people.c.name_key)), scope_text(tx, group.scope)
    idle = [row.name for row in rows if {PersonRole.OPERATOR, PersonRole.ADMIN}.isdisjoint(row.roles)]
    # A group that reaches nothing is one of approvers.
    reaches = scope.all_devices or scope.devices or scope.device_tags or scope.connectors
    note = f"Without the operator role, these members gain nothing from the scope: {', '.join(idle)}."
    return Group(
        id=group.id,
        name=group.name,
        members=[row.name for row in rows],
        scope=scope,
        scope_summary=scope_summary(scope),
        note=note if idle and reaches else None,
    )
