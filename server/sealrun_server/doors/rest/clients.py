from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations.access import clients
from sealrun_server.operations.changes import Change

router = APIRouter(prefix="/clients", tags=["AI clients"])


@router.post("")
async def add_client(caller: Caller, body: clients.NewClient) -> clients.IssuedClient:
    return await clients.add_client(caller, body)


@router.get("")
async def list_clients(caller: Caller, window: Window) -> list[clients.Client]:
    return window.of(await clients.list_clients(caller))


@router.get("/setup")
async def client_setup(caller: Caller, with_token: bool = False) -> clients.ClientSetup:
    return await clients.client_setup(caller, with_token=with_token)


@router.post("/{name}/revoke")
async def revoke_client(caller: Caller, name: str, body: Change | None = None) -> clients.Client:
    return await clients.revoke_client(caller, name, body or Change())


@router.patch("/{name}")
async def change_client(caller: Caller, name: str, body: clients.ClientChange) -> clients.Client:
    return await clients.change_client(caller, name, body)


@router.put("/{name}/policies/{tool_id}")
async def set_client_policy(
    caller: Caller, name: str, tool_id: str, body: clients.ClientPolicy
) -> clients.Client:
    return await clients.set_client_policy(caller, name, tool_id, body)
