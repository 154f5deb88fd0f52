from fastapi import APIRouter, Request, Response

from sealrun_server.access.client_setup import HOSTED
from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.operations import policy
from sealrun_server.operations.access import clients

router = APIRouter()


@router.get("/clients")
async def client_list(request: Request, caller: Visitor) -> Response:
    live = [client for client in await clients.list_clients(caller) if not client.revoked]
    return render(
        request, caller, "clients.html", clients=live, setup=await clients.client_setup(caller), hosted=HOSTED
    )


@router.get("/clients/{name}")
async def client_page(request: Request, caller: Visitor, name: str) -> Response:
    client = await clients.show_client(caller, name)
    rules = [rule for rule in await policy.list_rules(caller) if rule.client_id == client.id]
    return render(
        request, caller, "client.html", client=client, rules=rules, url=caller.service.home.settings.url
    )
