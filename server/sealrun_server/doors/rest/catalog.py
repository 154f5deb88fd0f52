import json
from typing import Annotated

from fastapi import APIRouter, Query, Response

from sealrun_server.doors.rest.caller import Caller
from sealrun_server.operations.catalog import accepting, bulk, exchange, library
from sealrun_server.operations.catalog.browsing import REVIEW_PAGE

router = APIRouter(tags=["catalog"])


@router.post("/bulk/ai-access")
async def set_ai_access_of_many(caller: Caller, body: bulk.Switches) -> list[bulk.Outcome]:
    return await bulk.set_ai_access(caller, body)


@router.post("/bulk/archive")
async def archive_many(caller: Caller, body: bulk.Selection) -> list[bulk.Outcome]:
    return await bulk.archive(caller, body)


@router.post("/bulk/review")
async def review_many(caller: Caller, body: bulk.Batch) -> list[bulk.Assessment]:
    return await bulk.review(caller, body)


@router.post("/bulk/amend")
async def amend_many(caller: Caller, body: bulk.Amendments) -> list[bulk.Outcome]:
    return await bulk.amend(caller, body)


@router.post("/bulk/publish")
async def publish_many(caller: Caller, body: bulk.Publications) -> list[bulk.Published]:
    return await bulk.publish(caller, body)


@router.get("/awaiting-acceptance")
async def list_awaiting_acceptance(
    caller: Caller, query: Annotated[accepting.AwaitingQuery, Query()]
) -> accepting.AwaitingPage:
    return await accepting.list_awaiting(caller, query)


@router.get("/library")
async def list_library(caller: Caller) -> list[library.LibraryTool]:
    return await library.list_library(caller)


@router.post("/library/install")
async def install_library(caller: Caller, body: library.Installation) -> list[library.LibraryTool]:
    return await library.install_library(caller, body)


@router.post("/import/files")
async def import_files(caller: Caller, body: exchange.FileImport) -> list[exchange.FileStep]:
    return await exchange.import_files(caller, body)


@router.get("/export/zip", response_class=Response)
async def export_zip(
    caller: Caller, tool: Annotated[list[str] | None, Query(max_length=REVIEW_PAGE)] = None
) -> Response:
    """A folder for each tool named, or for all that are not archived."""
    return _download(await exchange.export_zip(caller, tool or ()), "sealrun-tools.zip", "application/zip")


@router.get("/tools/{tool_id}/export", response_class=Response)
async def export_tool(caller: Caller, tool_id: str) -> Response:
    tool = await exchange.export_tool(caller, tool_id)
    return _download(json.dumps(tool.definition, indent=2) + "\n", f"{tool.id}.json", "application/json")


def _download(content: str | bytes, name: str, media_type: str) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=media_type)
