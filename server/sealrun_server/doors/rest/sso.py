from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations.access import sso

router = APIRouter(tags=["single sign-on"])


@router.get("/sso/people")
async def list_sso_people(caller: Caller, window: Window) -> list[sso.SsoPerson]:
    return window.of(await sso.list_people(caller))


@router.post("/sso/people")
async def add_sso_person(caller: Caller, body: sso.NewSsoPerson) -> sso.SsoPerson:
    return await sso.add_person(caller, body)


@router.put("/sso/people/{name}")
async def link_sso_person(caller: Caller, name: str, body: sso.Link) -> sso.SsoPerson:
    return await sso.link_person(caller, name, body)


@router.delete("/sso/people/{name}")
async def unlink_sso_person(caller: Caller, name: str) -> sso.SsoPerson:
    return await sso.unlink_person(caller, name)
