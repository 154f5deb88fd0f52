"""The REST application: its routes, and how it reports failures."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from sealrun_server.catalog.file_schema import tool_file_schema
from sealrun_server.doors import device
from sealrun_server.doors.http import Failure, error_body, error_response, invalid_input
from sealrun_server.doors.rest import (
    approvals,
    assistant,
    audit,
    authoring,
    catalog,
    clients,
    connectors,
    devices,
    keys,
    notifications,
    oauth_apps,
    people,
    policy,
    proposals,
    runs,
    secrets,
    sso,
    toolboxes,
    tools,
)
from sealrun_server.operations.health import Report
from sealrun_server.operations.service import Service
from sealrun_shared import __version__, messages
from sealrun_shared.errors import SealrunError

_CODES = {404: "not_found", 413: "too_large"}


def create_api(service: Service) -> FastAPI:
    api = FastAPI(
        title="Sealrun",
        version=__version__,
        # The interactive pages load scripts from outside hosts.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    api.state.service = service
    for area in (
        tools,
        keys,
        authoring,
        catalog,
        assistant,
        proposals,
        people,
        sso,
        policy,
        devices,
        clients,
        oauth_apps,
        connectors,
        toolboxes,
        secrets,
        runs,
        approvals,
        audit,
        notifications,
    ):
        api.include_router(area.router, prefix="/api/v1", responses={"4XX": {"model": Failure}})
    api.add_route(messages.ENROL_PATH, device.enrol, ["POST"], include_in_schema=False)

    @api.get("/healthz", response_model_exclude_none=True, responses={503: {"model": Report}})
    async def health(response: Response) -> Report:
        """Status 503, with the reason, whenever a call could not be served."""
        report = await service.health.report()
        response.status_code = 503 if report.status == "unavailable" else 200
        response.headers["Cache-Control"] = "no-store"
        return report

    @api.get("/tool.schema.json")
    async def tool_schema() -> dict[str, Any]:
        """The JSON Schema of tool.yaml, for editors."""
        return tool_file_schema()

    @api.exception_handler(SealrunError)
    async def refuse(_: Request, error: SealrunError) -> JSONResponse:
        return error_response(error)

    @api.exception_handler(RequestValidationError)
    async def refuse_input(_: Request, error: RequestValidationError) -> JSONResponse:
        return error_response(
            invalid_input({**each, "loc": each["loc"][1:] or each["loc"]} for each in error.errors())
        )

    @api.exception_handler(HTTPException)
    async def refuse_request(_: Request, refusal: HTTPException) -> JSONResponse:
        error = SealrunError(refusal.detail)
        error.code = _CODES.get(refusal.status_code, "invalid")
        return JSONResponse(error_body(error), refusal.status_code, refusal.headers)

    return api
