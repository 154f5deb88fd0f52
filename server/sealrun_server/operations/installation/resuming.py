"""Looking over what a restore brought back, and ending its hold. No route does either: they take the folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from sqlalchemy import Select, case, delete, exists, func, inspect, or_, select
from sqlalchemy.exc import DBAPIError

from sealrun_server.access.credentials import Audience
from sealrun_server.access.organization import read_choices
from sealrun_server.audit import log
from sealrun_server.catalog.trust_chain import recovery
from sealrun_server.devices.invites import is_open
from sealrun_server.devices.register import tags_of
from sealrun_server.home.folder import Folder
from sealrun_server.home.home import Home
from sealrun_server.operations.access.scopes import scope_summary, scope_text
from sealrun_server.operations.installation.carry_over import Carried
from sealrun_server.operations.key_health import keys_need_recovery
from sealrun_server.store import engine
from sealrun_server.store.tables import (
    clients,
    connectors,
    credentials,
    devices,
    group_members,
    groups,
    invites,
    passkeys,
    passwords,
    people,
    restore_holds,
    tools,
)
from sealrun_server.store.transaction import Transaction
from sealrun_shared.keys import key_id

Listing = list[dict[str, Any]]
_RECOVER = (
    "A change of keys was lost, and the devices that saw it get no work. "
    "Run `sealrun keys recover` while the server runs."
)


class Outcome(BaseModel):
    """What the restore did. It is kept with the hold."""

    backup_made_at: datetime
    unknown_executions: int
    carried_over: list[Carried]
    warnings: list[str]


class Review(Outcome):
    """With all that will work once the hold ends."""

    database: str
    people: Listing
    groups: Listing
    scopes: Listing
    credentials: Listing
    clients: Listing
    devices: Listing
    invites: Listing
    open_invites: int
    tools: Listing
    connectors: Listing
    trusted_keys: Listing
    ai_paused: bool


def review_hold(folder: Folder) -> Review | None:
    """None where the folder's server is not held."""
    home = Home(folder)
    if not home.settings.database_url and not folder.database.exists():
        return None
    with _transaction(home, writes=False) as tx:
        is_migrated = inspect(tx.connection).has_table(restore_holds.name)
        outcome = tx.scalar(select(restore_holds.c.outcome)) if is_migrated else None
        return review(tx, Outcome.model_validate(outcome)) if outcome else None


def end_hold(folder: Folder) -> None:
    with _transaction(Home(folder), writes=True) as tx:
        if tx.execute(delete(restore_holds)):
            log.record(tx, None, "server.resumed")
            log.append_recorded(tx)


def review(tx: Transaction, outcome: Outcome) -> Review:
    def listed(query: Select[*tuple[Any, ...]], order: str = "name") -> Listing:
        return [row._asdict() for row in tx.all(query.order_by(order))]

    person = people.c.name.label("person")
    ways_in = select(
        *people.c["name", "roles"],
        exists().where(passwords.c.person_id == people.c.id).label("password"),
        select(func.count()).where(passkeys.c.person_id == people.c.id).scalar_subquery().label("passkeys"),
        people.c.confirmed_until.is_not(None).label("single_sign_on"),
    )
    members = select(groups.c.name, person).select_from(group_members.join(groups).join(people))
    # A link is named after its maker's id, and a session after how it began.
    kinds = {Audience.LINK.value: "sign-in link", Audience.CONSOLE.value: "console session"}
    name = case(kinds, value=credentials.c.audience, else_=credentials.c.name).label("name")
    tokens = select(credentials.c.id, name, person, people.c.roles).join_from(credentials, people)
    lasts = or_(credentials.c.expires_at.is_(None), credentials.c.expires_at > tx.now)
    owned = select(clients.c.id, clients.c.name, person).join_from(clients, people)
    open_invites = listed(select(*invites.c["id", "uses_left", "tags"]).where(is_open(tx)), "id")
    # Scopes go by tags and owners, so these give access too.
    enrolled = listed(
        select(*devices.c["id", "name", "platform"], people.c.name.label("owner"))
        .outerjoin(people, people.c.id == devices.c.owner_id)
        .where(devices.c.revoked_at.is_(None))
    )
    tags = tags_of(tx, [each["id"] for each in enrolled])
    keys = recovery(tx)
    needs_recovery = keys_need_recovery(tx, just_restored=True)
    return Review(
        **dict(outcome) | {"warnings": [*outcome.warnings, *([_RECOVER] if needs_recovery else [])]},
        database=tx.connection.dialect.name,
        people=listed(ways_in.where(~people.c.disabled)),
        groups=listed(members.where(~people.c.disabled)),
        scopes=[
            {"group": each["name"], "allows": scope_summary(scope_text(tx, each["scope"]))}
            for each in listed(select(*groups.c["name", "scope"]))
        ],
        credentials=listed(tokens.where(credentials.c.client_id.is_(None), lasts, ~people.c.disabled)),
        clients=listed(owned.where(clients.c.revoked_at.is_(None), clients.c.expires_at > tx.now)),
        devices=[each | {"tags": tags[each["id"]]} for each in enrolled],
        invites=open_invites,
        open_invites=len(open_invites),
        tools=listed(select(*tools.c["id", "ai_access", "approval"]).where(tools.c.enabled), "id"),
        connectors=listed(select(connectors.c.name)),
        trusted_keys=[{"id": key_id(key.public), "role": key.role} for key in keys.standing],
        ai_paused=read_choices(tx).ai_paused,
    )


@contextmanager
def _transaction(home: Home, *, writes: bool) -> Iterator[Transaction]:
    try:
        with engine.opened(home.database_url) as connection, engine.transaction(connection, writes=writes):
            yield Transaction(connection, home)
    except DBAPIError as error:
        raise engine.Unavailable(f"The database cannot be opened: {error.orig}") from error
