from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations.access import oauth_apps

router = APIRouter(prefix="/oauth-apps", tags=["AI clients"])


@router.post("")
async def add_app(caller: Caller, body: oauth_apps.NewApp) -> oauth_apps.IssuedApp:
    return await oauth_apps.add_app(caller, body)


@router.get("")
async def list_apps(caller: Caller, window: Window) -> list[oauth_apps.RegisteredApp]:
    return window.of(await oauth_apps.list_apps(caller))


@router.delete("/{name}")
async def remove_app(caller: Caller, name: str) -> oauth_apps.RegisteredApp:
    return await oauth_apps.remove_app(caller, name)
