import json
from collections.abc import AsyncIterator
from operator import attrgetter
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from sealrun_server.audit.checkpoints import Verification
from sealrun_server.doors import spreadsheet
from sealrun_server.doors.rest.caller import Caller
from sealrun_server.doors.rest.paging import NextPage
from sealrun_server.operations import audit

router = APIRouter(prefix="/audit", tags=["audit"])

_MEDIA_TYPES = {"jsonl": "application/x-ndjson", "csv": spreadsheet.MEDIA_TYPE}
_CSV_COLUMNS = ("number", "at", "action", "person", "client", "tool", "device", "run_id", "details", "hash")
_csv_cells = attrgetter(*("details_text" if name == "details" else name for name in _CSV_COLUMNS))


class AuditExport(audit.AuditFilter):
    format: Literal["jsonl", "csv"] = "jsonl"


@router.get("")
async def list_audit_entries(
    caller: Caller, next_page: NextPage, wanted: Annotated[audit.AuditPage, Query()]
) -> list[audit.AuditEntry]:
    found = await audit.list_entries(caller, wanted)
    if len(found) == wanted.limit and wanted.after is None:
        next_page.starts(before=found[0].number)
    elif len(found) == wanted.limit:
        next_page.starts(after=found[-1].number)
    return found


@router.get("/follow")
async def follow_audit_log(caller: Caller, wanted: Annotated[audit.AuditWait, Query()]) -> audit.AuditNews:
    return await audit.follow_log(caller, wanted)


@router.get(
    "/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media_type: {} for media_type in _MEDIA_TYPES.values()}}},
)
async def export_audit_log(caller: Caller, wanted: Annotated[AuditExport, Query()]) -> StreamingResponse:
    pages = await audit.export_log(caller, wanted)
    return StreamingResponse(
        _as_csv(pages) if wanted.format == "csv" else _as_json_lines(pages),
        media_type=_MEDIA_TYPES[wanted.format],
        headers={"Content-Disposition": f'attachment; filename="sealrun-audit.{wanted.format}"'},
    )


@router.get("/verify")
async def verify_audit_log(caller: Caller) -> Verification:
    return await audit.verify_log(caller)


async def _as_csv(pages: AsyncIterator[list[audit.AuditEntry]]) -> AsyncIterator[bytes]:
    yield spreadsheet.csv_header(_CSV_COLUMNS)
    async for page in pages:
        yield spreadsheet.csv_rows(map(_csv_cells, page))


async def _as_json_lines(pages: AsyncIterator[list[audit.AuditEntry]]) -> AsyncIterator[bytes]:
    async for page in pages:
        # All ASCII, so that nothing in an entry can pass for a line break or steer a terminal.
        yield "".join(json.dumps(entry.model_dump(mode="json")) + "\n" for entry in page).encode()
