"""Turning a request's bearer token into a caller."""

from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.security import HTTPBearer

from sealrun_server.access.credentials import Audience
from sealrun_server.doors.console import cookies
from sealrun_server.doors.http import bearer_token
from sealrun_server.operations import base
from sealrun_server.operations.access import endings

_DESCRIBED = Depends(HTTPBearer(auto_error=False, description="A person's API token"))


async def caller_of(request: Request) -> base.Caller:
    if "authorization" not in request.headers and cookies.session_token(request):
        return await cookies.session_caller(request)
    return await base.sign_in(request.app.state.service, bearer_token(request.headers), Audience.API)


async def _sign_in(request: Request, _: Annotated[object, _DESCRIBED]) -> base.Caller:
    return await caller_of(request)


Caller = Annotated[base.Caller, Depends(_sign_in)]
Ending = Annotated[endings.Ending, Query()]
