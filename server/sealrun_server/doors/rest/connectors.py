from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations import connectors
from sealrun_server.operations.changes import Change
from sealrun_server.operations.connectors import ConnectorView, ProviderView

router = APIRouter(tags=["Connectors"])


@router.post("/connectors")
async def add_connector(caller: Caller, body: connectors.NewConnector) -> ConnectorView:
    return await connectors.add_connector(caller, body)


@router.get("/connectors")
async def list_connectors(caller: Caller, window: Window) -> list[ConnectorView]:
    return window.of(await connectors.list_connectors(caller))


@router.get("/connectors/{name}")
async def show_connector(caller: Caller, name: str) -> ConnectorView:
    return await connectors.show_connector(caller, name)


@router.patch("/connectors/{name}")
async def change_connector(caller: Caller, name: str, body: connectors.ConnectorChange) -> ConnectorView:
    return await connectors.change_connector(caller, name, body)


@router.delete("/connectors/{name}")
async def remove_connector(caller: Caller, name: str, body: Change | None = None) -> ConnectorView:
    return await connectors.remove_connector(caller, name, body or Change())


@router.post("/token-providers")
async def add_provider(caller: Caller, body: connectors.NewProvider) -> ProviderView:
    return await connectors.add_provider(caller, body)


@router.get("/token-providers")
async def list_providers(caller: Caller, window: Window) -> list[ProviderView]:
    return window.of(await connectors.list_providers(caller))


@router.patch("/token-providers/{name}")
async def change_provider(caller: Caller, name: str, body: connectors.ProviderChange) -> ProviderView:
    return await connectors.change_provider(caller, name, body)


@router.delete("/token-providers/{name}")
async def remove_provider(caller: Caller, name: str, body: Change | None = None) -> ProviderView:
    return await connectors.remove_provider(caller, name, body or Change())
