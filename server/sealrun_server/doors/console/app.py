"""The console's application: its pages, its files, and how it shows a failure."""

import importlib
import pkgutil
from typing import Any
from urllib.parse import urlencode

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from sealrun_server.doors.console import cookies, pages
from sealrun_server.doors.console.rendering import STATIC, render
from sealrun_server.doors.http import error_response, invalid_input
from sealrun_server.operations.service import Service
from sealrun_shared.errors import Invalid, NotFound, SealrunError, Unauthenticated


class _Files(StaticFiles):
    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        # Checked on each use, so that an upgrade never pairs a new page with an old script.
        response.headers["Cache-Control"] = "no-cache"
        if str(arguments[0]).endswith(".js"):
            # Windows takes this from its registry, where it is often wrong.
            response.headers["Content-Type"] = "text/javascript; charset=utf-8"
        return response


def create_console(service: Service) -> FastAPI:
    async def check_hold() -> None:
        await service.check_hold()

    console = FastAPI(openapi_url=None, dependencies=[Depends(check_hold)])
    console.state.service = service
    console.mount("/static", _Files(directory=STATIC))
    for module in pkgutil.iter_modules(pages.__path__):
        console.include_router(importlib.import_module(f"{pages.__name__}.{module.name}").router)
    console.exception_handler(SealrunError)(_refuse)

    @console.exception_handler(RequestValidationError)
    async def refuse_input(request: Request, error: RequestValidationError) -> Response:
        return await _refuse(request, invalid_input(error.errors()))

    @console.exception_handler(HTTPException)
    async def refuse_request(request: Request, error: HTTPException) -> Response:
        missing = NotFound("There is no such page. Check the address.")
        return await _refuse(request, missing if error.status_code == 404 else Invalid(error.detail))

    return console


async def _refuse(request: Request, error: SealrunError) -> Response:
    if request.method != "GET":
        return error_response(error)
    try:
        caller = await cookies.session_caller(request)
    except Unauthenticated:
        asked = "?".join(filter(None, (request.url.path, request.url.query)))
        return RedirectResponse(f"/sign-in?{urlencode({'next': asked})}", 303)
    except SealrunError:
        caller = None
    return render(request, caller, "error.html", status_code=error_response(error).status_code, error=error)
