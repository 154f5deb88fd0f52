from fastapi import APIRouter

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import Window
from sealrun_server.operations import toolboxes

router = APIRouter(tags=["Connectors"])


@router.post("/connectors/{name}/sync")
async def sync_connector(caller: Caller, name: str, body: toolboxes.Sync) -> toolboxes.SyncReport:
    return await toolboxes.sync_connector(caller, name, body)


@router.get("/connectors/{name}/tools")
async def list_connector_tools(caller: Caller, window: Window, name: str) -> list[toolboxes.ConnectorTool]:
    return window.of(await toolboxes.list_connector_tools(caller, name))
