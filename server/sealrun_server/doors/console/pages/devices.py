from fastapi import APIRouter, Request, Response

from sealrun_server.access.principal import Permission
from sealrun_server.doors.console.rendering import Visitor, query_as, render
from sealrun_server.operations import devices, enrolment

router = APIRouter()

_PAGE = 50


@router.get("/devices")
async def device_list(request: Request, caller: Visitor) -> Response:
    wanted = query_as(request, devices.DeviceFilter).model_copy(update={"limit": _PAGE})
    found = await devices.list_devices(caller, wanted)
    invites = await enrolment.list_invites(caller) if caller.principal.may(Permission.ADMINISTER) else []
    return render(request, caller, "devices.html", devices=found, wanted=wanted, invites=invites)


@router.get("/devices/{name}")
async def device_page(request: Request, caller: Visitor, name: str) -> Response:
    return render(request, caller, "device.html", device=await devices.show_device(caller, name))
