from typing import Annotated

from fastapi import APIRouter, Query

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import NextPage, Window
from sealrun_server.operations import device_owners, devices, enrolment
from sealrun_server.operations.changes import Change

router = APIRouter(tags=["devices"])


@router.post("/invites")
async def invite_device(caller: Caller, body: enrolment.NewInvite) -> enrolment.IssuedInvite:
    return await enrolment.invite_device(caller, body)


@router.get("/invites")
async def list_invites(caller: Caller, window: Window) -> list[enrolment.OpenInvite]:
    return window.of(await enrolment.list_invites(caller))


@router.post("/invites/identify")
async def identify_invite(caller: Caller, body: enrolment.InviteText) -> enrolment.OpenInvite:
    return await enrolment.identify_invite(caller, body)


@router.delete("/invites/{invite_id}")
async def withdraw_invite(caller: Caller, invite_id: str) -> enrolment.WithdrawnInvite:
    return await enrolment.withdraw_invite(caller, invite_id)


@router.get("/devices")
async def list_devices(
    caller: Caller, next_page: NextPage, wanted: Annotated[devices.DeviceFilter, Query()]
) -> list[devices.Device]:
    found = await devices.list_devices(caller, wanted)
    if wanted.limit and len(found) >= wanted.limit:
        next_page.starts(after=found[-1].name)
    return found


@router.post("/device-owners")
async def assign_devices(caller: Caller, body: device_owners.OwnerSheet) -> device_owners.Assignment:
    return await device_owners.assign_devices(caller, body)


@router.get("/devices/{name}")
async def show_device(caller: Caller, name: str) -> devices.Device:
    return await devices.show_device(caller, name)


@router.post("/devices/{name}/tags")
async def tag_device(caller: Caller, name: str, body: devices.TagChange) -> devices.Device:
    return await devices.tag_device(caller, name, body)


@router.post("/devices/{name}/revoke")
async def revoke_device(caller: Caller, name: str, body: Change | None = None) -> devices.Device:
    return await devices.revoke_device(caller, name, body or Change())


@router.put("/devices/{name}/owner")
async def set_device_owner(caller: Caller, name: str, body: devices.OwnerChange) -> devices.Device:
    return await devices.set_device_owner(caller, name, body)


@router.post("/devices/{name}/confirm")
async def confirm_reimaged_device(caller: Caller, name: str, body: Change | None = None) -> devices.Device:
    return await devices.confirm_reimaged(caller, name, body or Change())


@router.post("/devices/{name}/dismiss")
async def dismiss_device_doubts(caller: Caller, name: str, body: Change | None = None) -> devices.Device:
    return await devices.dismiss_doubts(caller, name, body or Change())
