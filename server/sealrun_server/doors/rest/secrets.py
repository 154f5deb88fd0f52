from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations import secrets

router = APIRouter(prefix="/secrets", tags=["Stored secrets"])


@router.get("")
async def list_secrets(caller: Caller, window: Window) -> list[secrets.StoredSecret]:
    return window.of(await secrets.list_secrets(caller))


@router.put("/{name}")
async def set_secret(caller: Caller, name: str, body: secrets.NewValue) -> secrets.StoredSecret:
    return await secrets.set_secret(caller, name, body)


@router.delete("/{name}")
async def remove_secret(caller: Caller, name: str) -> secrets.StoredSecret:
    return await secrets.remove_secret(caller, name)


@router.post("/{name}/bind")
async def bind_secret(caller: Caller, name: str, body: secrets.NewBinding) -> secrets.StoredSecret:
    return await secrets.bind_secret(caller, name, body)


@router.post("/{name}/unbind")
async def unbind_secret(caller: Caller, name: str, body: secrets.Unbinding) -> secrets.StoredSecret:
    return await secrets.unbind_secret(caller, name, body)
