"""Getting into the console with a one-time link, and leaving it."""

from contextlib import suppress
from datetime import datetime

from pydantic import BaseModel, Field

from sealrun_server.access import sessions
from sealrun_server.access.credentials import Audience, authenticate
from sealrun_server.access.hold import check_not_held
from sealrun_server.access.people import find_person
from sealrun_server.access.principal import Permission, PersonRole, Principal
from sealrun_server.audit import log
from sealrun_server.operations.base import Input, OtherPerson, moment, operation
from sealrun_server.operations.service import Service
from sealrun_server.store.names import name_key
from sealrun_server.store.transaction import Transaction
from sealrun_shared.errors import Forbidden, Unauthenticated


class NewLink(Input):
    person: OtherPerson | None = Field(None, description="For someone else; admins only")


class SignInLink(BaseModel):
    url: str = Field(description="Works once")
    expires_at: datetime = Field(description="In an hour, or sooner with the token that made it")


@operation(Permission.VIEW, writes=True)
def create_link(tx: Transaction, principal: Principal, new: NewLink) -> SignInLink:
    # The console is closed, even to the one token that works during a hold.
    check_not_held(tx)
    name = new.person or principal.person_name
    if name_key(name) != name_key(principal.person_name) and not principal.holds(PersonRole.ADMIN):
        raise Forbidden("Only an admin can make a sign-in link for someone else.")
    person = find_person(tx, name)
    log.record(tx, principal, "person.link_made", name=person.name)
    url, ends_at = sessions.sign_in_link(tx, principal, person.id)
    return SignInLink(url=url, expires_at=moment(ends_at))


async def redeem_link(service: Service, token: str, address: str) -> str:
    # Read first, so that a stranger cannot keep the writer busy.
    await service.database.read(lambda tx: authenticate(tx, token, Audience.LINK))
    return await service.database.write(lambda tx: sessions.redeem_link(tx, token, address))


async def end_replaced(service: Service, token: str) -> None:
    """The session, if any, that a browser had before it signed in again."""
    with suppress(Unauthenticated):
        principal = await service.database.read(lambda tx: authenticate(tx, token, Audience.CONSOLE))
        await service.database.write(lambda tx: sessions.end_session(tx, principal))


@operation(Permission.VIEW, writes=True, harmless=True)
def sign_out(tx: Transaction, principal: Principal) -> None:
    sessions.end_session(tx, principal)
    log.record(tx, principal, "person.signed_out")
