"""Confirming `sealrun login`. The code goes only to a port on the browser's own machine."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from pydantic import Field

from sealrun_server.doors.console import cookies
from sealrun_server.doors.console.rendering import Visitor, query_as, render
from sealrun_server.operations.access import cli_login
from sealrun_server.operations.access.tokens import IssuedToken

router = APIRouter()


class Asked(cli_login.LoginRequest):
    port: int = Field(ge=1024, le=65535)
    state: cli_login.Random


@router.get("/cli-login")
async def login_page(request: Request, caller: Visitor) -> Response:
    asked = query_as(request, Asked)
    query = urlencode({"state": asked.state, "iss": caller.service.home.settings.url})
    return render(
        request,
        caller,
        "cli_login.html",
        asked=asked.model_dump(exclude={"port", "state"}),
        until=datetime.now(UTC) + timedelta(seconds=asked.seconds),
        back=f"http://127.0.0.1:{asked.port}/?{query}",
    )


@router.post("/cli-login")
async def confirm_login(caller: Visitor, body: cli_login.LoginRequest) -> cli_login.Code:
    return await cli_login.confirm_login(caller, body)


@router.post("/cli-login/token")
async def redeem_code(request: Request, response: Response, body: cli_login.Redemption) -> IssuedToken:
    response.headers["Cache-Control"] = "no-store"
    return await cli_login.redeem_code(cookies.service_of(request), body)
