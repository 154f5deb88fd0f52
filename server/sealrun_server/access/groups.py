"""Groups of people: they carry operators' scopes, and can be named as a tool's approvers."""

import shlex
from collections.abc import Iterable

import msgspec
from sqlalchemy import bindparam, select

from sealrun_server.access.principal import PersonRole, Principal
from sealrun_server.access.scope import EVERYTHING, OWN_DEVICES, Scope
from sealrun_server.store.names import find_named
from sealrun_server.store.tables import group_members, groups
from sealrun_server.store.transaction import Record, Transaction

_OF_PERSON = select(groups).join(group_members).where(group_members.c.person_id == bindparam("person_id"))


def find_group(tx: Transaction, name: str) -> Record:
    return find_named(tx, groups, name, "group", "Add it with `sealrun group add`.")


def groups_of(tx: Transaction, person_id: str) -> list[Record]:
    return list(tx.all(_OF_PERSON, person_id=person_id))


def person_scopes(tx: Transaction, principal: Principal) -> list[Scope]:
    """Where the person, or a client's owner, may run tools now. One scope must cover both tool and device."""
    if PersonRole.ADMIN in principal.roles:
        return [EVERYTHING]
    if PersonRole.OPERATOR not in principal.roles:
        return [OWN_DEVICES]
    return [
        OWN_DEVICES,
        *(msgspec.convert(group.scope, Scope) for group in groups_of(tx, principal.person_id)),
    ]


def why_no_connector(tx: Transaction, principal: Principal, connector: str, *, to_client: bool) -> str:
    """Completes "because …", with the remedy."""
    name, theirs = principal.person_name, [] if to_client else groups_of(tx, principal.person_id)
    if naming := sorted(group.name for group in theirs if connector in group.scope.get("connectors", ())):
        roles = sorted({*principal.roles, PersonRole.OPERATOR} - {PersonRole.MEMBER})
        return (
            f"the group {naming[0]} gives the connector {connector} only to operators, and {name} is not one "
            f"(it takes the operator role: `{shlex.join(['sealrun', 'person', 'roles', name, *roles])}`)"
        )
    whose = "the client's scope" if to_client else f"{name}'s group scopes"
    remedy = _how_to_grant(tx, principal, connector, to_client=to_client)
    return f"the connector {connector} is outside {whose} (it takes {remedy})"


def _how_to_grant(tx: Transaction, principal: Principal, connector: str, *, to_client: bool) -> str:
    """The command that names a connector. The option replaces the list, so it repeats those already there."""

    def command(*words: str, kept: Iterable[str] = ()) -> str:
        options = (word for name in sorted({*kept, connector}) for word in ("--connector", name))
        return f"`{shlex.join(['sealrun', *words, *options])}`"

    if to_client:
        return command("client", "set", principal.client_name or "", kept=principal.client_scope.connectors)
    choices = [
        command("group", "set", group.name, kept=group.scope.get("connectors", ()))
        for group in groups_of(tx, principal.person_id)[:3]
    ]
    remedy = " or ".join(sorted(choices)) or command(
        "group", "add", "GROUP", "--member", principal.person_name
    )
    return remedy if PersonRole.OPERATOR in principal.roles else f"the operator role, and {remedy}"
