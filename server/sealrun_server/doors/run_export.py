"""A run's results as a file for people: one row or object for each device."""

from collections.abc import AsyncIterator
from functools import partial
from typing import Literal

from starlette.responses import StreamingResponse

from sealrun_server.doors import run_rows, spreadsheet
from sealrun_server.operations import fleet
from sealrun_server.operations.base import Caller

Format = Literal["csv", "json"]
MEDIA_TYPES = {"csv": spreadsheet.MEDIA_TYPE, "json": "application/json"}


async def download(caller: Caller, run_id: str, file_format: Format) -> StreamingResponse:
    export = await fleet.export_run(caller, run_id)
    pieces = _as_csv(export) if file_format == "csv" else _as_json(export)
    disposition = {"Content-Disposition": f'attachment; filename="sealrun-run.{file_format}"'}
    return StreamingResponse(pieces, media_type=MEDIA_TYPES[file_format], headers=disposition)


async def _as_csv(export: fleet.Export) -> AsyncIterator[bytes]:
    keys: list[str] = []
    for rows in export.batches:
        keys = await export.convert(partial(run_rows.with_keys, keys), rows)
    yield run_rows.csv_header(keys)
    for rows in export.batches:
        yield await export.convert(partial(run_rows.as_csv, keys), rows)


async def _as_json(export: fleet.Export) -> AsyncIterator[bytes]:
    yield b"["
    for index, rows in enumerate(export.batches):
        yield b",\n" * bool(index) + await export.convert(run_rows.as_json, rows)
    yield b"]\n"
