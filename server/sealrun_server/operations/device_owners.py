"""Giving many devices their owners from one CSV file."""

import asyncio
import base64
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.devices import register
from sealrun_server.devices.owner_matching import Match, match_rows
from sealrun_server.devices.owner_sheet import Headings, Row, read_rows
from sealrun_server.operations.base import Caller, Input, Name, operation, require
from sealrun_server.runs.recheck import stop_disallowed
from sealrun_server.runs.records import UNFINISHED_ONLY
from sealrun_server.store.tables import devices, executions, people
from sealrun_server.store.transaction import Transaction, chunks
from sealrun_shared import limits
from sealrun_shared.errors import Invalid

_GZIP = b"\x1f\x8b"

Outcome = Literal["assigned", "unchanged", "skipped"]


class OwnerSheet(Input):
    file: str = Field("", description="The CSV file in base64. To send a large one, gzip it first")
    name_column: Name | None = Field(None, description="The heading above the devices' names")
    serial_column: Name | None = None
    person_column: Name | None = None
    dry_run: bool = False


class AssignedRow(BaseModel):
    line: int
    device: str
    person: str
    outcome: Outcome
    why: str


class Assignment(BaseModel):
    dry_run: bool
    summary: str
    assigned: int
    unchanged: int
    skipped: int
    rows: list[AssignedRow]


async def assign_devices(caller: Caller, sheet: OwnerSheet) -> Assignment:
    await require(caller, Permission.ADMINISTER, "assign_devices")
    headings = Headings(sheet.name_column, sheet.serial_column, sheet.person_column)
    rows = await asyncio.to_thread(lambda: read_rows(_unpacked(sheet.file), headings))
    return await (_preview_owners if sheet.dry_run else _assign_owners)(caller, rows)


@operation(Permission.ADMINISTER)
def _preview_owners(tx: Transaction, _principal: Principal, rows: Sequence[Row]) -> Assignment:
    return _report(_match(tx, rows), dry_run=True)


@operation(Permission.ADMINISTER, writes=True)
def _assign_owners(tx: Transaction, principal: Principal, rows: Sequence[Row]) -> Assignment:
    matches = _match(tx, rows)
    changes = [(m.device, m.person) for m in matches if m.device and m.person and _outcome(m) == "assigned"]
    tx.execute_many(
        register.UPDATE, [{"device": device.id, "owner_id": person.id} for device, person in changes]
    )
    for device, person in changes:
        details = {"device_id": device.id, "owner": person.name, "was": device.owner}
        log.record(tx, principal, "device.owner", device=device.name, **details)
    if changes:
        waiting = {row.device_id for row in tx.all(select(executions.c.device_id).where(UNFINISHED_ONLY))}
        for some in chunks([device.id for device, _ in changes if device.id in waiting]):
            stop_disallowed(tx, executions.c.device_id.in_(some))
    return _report(matches, dry_run=False)


def _unpacked(file: str) -> bytes:
    try:
        content = base64.b64decode(file)
        if not content.startswith(_GZIP):
            return content
        unpacker = zlib.decompressobj(wbits=31)
        content = unpacker.decompress(content, limits.SHEET_BYTES + 1)
    except (ValueError, zlib.error) as error:
        raise Invalid(f"`file` is not a CSV file in base64, with or without gzip ({error}).") from None
    if len(content) > limits.SHEET_BYTES:
        raise Invalid(
            f"The file is over {limits.SHEET_BYTES // limits.MIB} MiB. Export fewer columns, or split it."
        )
    if not unpacker.eof or unpacker.unused_data:
        raise Invalid("`file` is not one whole gzip stream. Compress it and send it again.")
    return content


def _match(tx: Transaction, rows: Sequence[Row]) -> list[Match]:
    fleet = (
        select(*devices.c["id", "name", "name_key", "serial", "owner_id"], people.c.name.label("owner"))
        .outerjoin(people, people.c.id == devices.c.owner_id)
        .where(register.ACTIVE)
        .order_by(devices.c.name_key)
    )
    return match_rows(rows, tx.all(fleet), tx.all(select(*people.c["id", "name", "name_key", "disabled"])))


def _outcome(match: Match) -> Outcome:
    if match.skipped or not (match.device and match.person):
        return "skipped"
    return "unchanged" if match.device.owner_id == match.person.id else "assigned"


def _describe(match: Match) -> AssignedRow:
    row, outcome = match.row, _outcome(match)
    earlier = match.device.owner if match.device and outcome == "assigned" else None
    return AssignedRow(
        line=row.line,
        device=match.device.name if match.device else row.name or row.serial,
        person=match.person.name if match.person else next(iter(row.people), ""),
        outcome=outcome,
        why=match.skipped or (f"it replaces {earlier}" if earlier else ""),
    )


def _report(matches: Sequence[Match], *, dry_run: bool) -> Assignment:
    rows = [_describe(match) for match in matches]
    counts = Counter(row.outcome for row in rows)
    assigned, unchanged, skipped = counts["assigned"], counts["unchanged"], counts["skipped"]
    summary = f"{assigned:,} {'to assign' if dry_run else 'assigned'}, {unchanged:,} unchanged, {skipped:,} skipped."
    return Assignment(
        dry_run=dry_run,
        summary=summary + " This was a dry run: nothing changed." * dry_run,
        assigned=assigned,
        unchanged=unchanged,
        skipped=skipped,
        rows=rows,
    )
