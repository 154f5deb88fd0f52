"""Inviting devices, and enrolling those that bring an invite."""

from datetime import datetime
from functools import partial

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, select, true

from sealrun_server.access import origins
from sealrun_server.access.people import find_person, names_of, person_or_none
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog.trust_chain import current_trust, trust_chain
from sealrun_server.devices import invites, register
from sealrun_server.home.tls import pinned_authority
from sealrun_server.operations.base import DAY_SECONDS, Input, Name, moment, operation
from sealrun_server.operations.devices import after_revoking
from sealrun_server.operations.service import Service
from sealrun_server.store import tables
from sealrun_server.store.names import check_tags, name_key
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import messages
from sealrun_shared.envelope import Envelope, peek, unseal
from sealrun_shared.errors import Forbidden, Invalid, NotFound
from sealrun_shared.invite import Invite
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Platform

_INSTALL = {
    Platform.WINDOWS: "msiexec /i sealrun-agent.msi INVITE={invite} /qn",
    Platform.MACOS: "tar xzf sealrun-agent-macos.tar.gz && sudo sealrun-agent/install.sh {invite}",
    Platform.LINUX: "tar xzf sealrun-agent-linux.tar.gz && sudo sealrun-agent/install.sh {invite}",
}


class NewInvite(Input):
    uses: int = Field(1, ge=1, le=1_000_000)
    expires_seconds: int = Field(DAY_SECONDS, ge=1, le=366 * DAY_SECONDS)
    tags: list[Name] = Field([], max_length=50)
    owner: Name | None = None
    any_owner: bool = Field(False, description="Each device may name its owner as it enrols")
    replaces: Name | None = Field(None, description="The new device takes this one's name, and it is revoked")


class IssuedInvite(BaseModel):
    id: str
    invite: str
    uses: int
    expires_at: datetime
    install: dict[Platform, str] = Field(description="The line to paste, beside each platform's installer")


class OpenInvite(BaseModel):
    id: str
    uses_left: int
    expires_at: datetime
    tags: list[str]
    owner: str | None
    any_owner: bool
    replaces: str | None
    made_by: str | None = Field(description="Null for an invite from before makers were recorded")
    suspended: bool


class WithdrawnInvite(OpenInvite):
    enrolled: list[str] = Field(description="The names under which it enrolled devices, which stay")


class InviteText(Input):
    invite: str = Field(max_length=20_000)


@operation(Permission.ADMINISTER, writes=True)
def invite_device(tx: Transaction, principal: Principal, new: NewInvite) -> IssuedInvite:
    if new.replaces and new.uses > 1:
        raise Invalid("An invite that replaces a device can be used only once. Leave out `uses`.")
    owner_id = find_person(tx, new.owner).id if new.owner else None
    replaces_id = register.find_device(tx, new.replaces).id if new.replaces else None
    expires_at = tx.now + new.expires_seconds * 1000
    invite_id, secret = invites.create_invite(
        tx, new.uses, expires_at, check_tags(new.tags), owner_id, replaces_id, any_owner=new.any_owner
    )
    name = f"for {new.uses} device{'s' if new.uses > 1 else ''}"
    origins.record(tx, invite_id, origins.Kind.INVITE, None, name, principal.credential_id)
    log.record(tx, principal, "device.invited", invite=invite_id, **dict(new))
    settings = tx.home.settings
    invite = Invite(
        settings.url, secret, current_trust(tx).digest, pinned_authority(tx.home.folder, settings)
    )
    text = invite.to_text()
    install = {platform: line.format(invite=text) for platform, line in _INSTALL.items()}
    return IssuedInvite(
        id=invite_id, invite=text, uses=new.uses, expires_at=moment(expires_at), install=install
    )


@operation(Permission.ADMINISTER)
def list_invites(tx: Transaction, _: Principal) -> list[OpenInvite]:
    return _open_invites(tx, true())


@operation(Permission.ADMINISTER)
def identify_invite(tx: Transaction, _: Principal, given: InviteText) -> OpenInvite:
    secret = Invite.from_text(given.invite).secret
    found = _open_invites(tx, tables.invites.c.secret_hash == invites.secret_hash(tx, secret))
    if not found:
        raise NotFound(
            "That invite enrols nothing here: it is used up, expired, withdrawn or another server's."
        )
    return found[0]


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def withdraw_invite(tx: Transaction, principal: Principal, invite_id: str) -> WithdrawnInvite:
    found = _open_invites(tx, tables.invites.c.id == name_key(invite_id))
    if not found:
        raise NotFound(f"No open invite has the id {quoted(invite_id)}. See `sealrun device invites`.")
    tx.execute(delete(tables.invites).filter_by(id=found[0].id))
    log.record(tx, principal, "device.invite_withdrawn", invite=found[0].id, uses_left=found[0].uses_left)
    entry = tables.audit_entries.c
    by_it = entry.action == "device.enrolled", entry.details.contains(found[0].id, autoescape=True)
    enrolled = tx.all(select(entry.device).where(*by_it).order_by(entry.number))
    return WithdrawnInvite(**dict(found[0]), enrolled=[row.device for row in enrolled])


def _open_invites(tx: Transaction, which: ColumnElement[bool]) -> list[OpenInvite]:
    invite = tables.invites.c
    rows = tx.all(
        select(
            *invite["id", "uses_left", "expires_at", "tags", "any_owner"],
            tables.people.c.name.label("owner"),
            tables.devices.c.name.label("replaces"),
            tables.origins.c.suspended,
        )
        .join(tables.origins, tables.origins.c.id == invite.id)
        .outerjoin(tables.people, tables.people.c.id == invite.owner_id)
        .outerjoin(tables.devices, tables.devices.c.id == invite.replaces_id)
        .where(which, invites.is_open(tx))
        .order_by(invite.id)
    )
    makers = origins.makers_of(tx, [row.id for row in rows])
    return [
        OpenInvite(**row._asdict() | {"expires_at": moment(row.expires_at), "made_by": makers.get(row.id)})
        for row in rows
    ]


async def enrol_device(service: Service, body: bytes, address: str) -> messages.Enrolled:
    """The invite is the credential."""
    await service.check_hold()
    envelope = messages.decode(body, Envelope)
    enrolment, _ = unseal(envelope, messages.Enrolment, [peek(envelope, messages.Enrolment).public_key])
    # Read first, so that a stranger cannot keep the writer busy.
    await service.database.read(partial(invites.find_invite, secret=enrolment.secret))
    return await service.database.write(partial(_enrol, enrolment=enrolment, address=address))


def _enrol(tx: Transaction, enrolment: messages.Enrolment, address: str) -> messages.Enrolled:
    # The same key again means that the first answer was lost.
    device = invites.enrolled_with(tx, enrolment.public_key)
    if device is None:
        invite = invites.find_invite(tx, enrolment.secret)
        origins.check_not_suspended(tx, invite.id)
        device, replaced = invites.redeem(tx, invite, enrolment, _first_owner(tx, invite, enrolment.owner))
        if replaced:
            after_revoking(tx, None, replaced)
        log.record(
            tx,
            None,
            "device.enrolled",
            device=device.name,
            device_id=device.id,
            invite=invite.id,
            address=address,
            owner=_owner_name(tx, device),
            owner_named=visible(enrolment.owner) or None,
        )
    return messages.Enrolled(device.id, device.name, tuple(trust_chain(tx)), _owner_name(tx, device) or "")


def _first_owner(tx: Transaction, invite: Record, named: str) -> str | None:
    """An owner gains rights, so a device's word counts only where the admin's invite says that it does."""
    person = person_or_none(tx, named) if named else None
    if not named or (person and person.id == invite.owner_id):
        owner_id: str | None = invite.owner_id
        return owner_id
    if not invite.any_owner:
        raise Forbidden(
            "This invite does not let a device name its owner. Leave out --owner, "
            "or ask an admin for one made with `sealrun device invite --any-owner`."
        )
    # A rollout often comes before its people first sign in, so an unknown name does not stop it.
    return person.id if person and not person.disabled else None


def _owner_name(tx: Transaction, device: Record) -> str | None:
    return names_of(tx, [device.owner_id]).get(device.owner_id)
