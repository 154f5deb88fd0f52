"""Reading, following, exporting and verifying the audit log."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import checkpoints, log, names, search
from sealrun_server.operations.base import Caller, Input, Name, moment, operation, require
from sealrun_server.store.transaction import Record, Transaction
from sealrun_server.store.wakeups import woken
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.text import visible

_PAGE = 250
_GATHER_SECONDS = 0.05
_EPOCH = datetime.fromtimestamp(0, UTC)

Number = Annotated[int, Field(ge=0, le=2**62)]
Term = Annotated[Name, Field(pattern=r"\S"), AfterValidator(lambda text: visible(text.strip()))]


class AuditFilter(Input):
    action: Term | None = Field(None, description="An action, or how it begins")
    person: Term | None = None
    client: Term | None = None
    tool: Term | None = None
    device: Term | None = None
    run_id: Term | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = Field(None, description="Entries before this time")
    after: Number | None = Field(None, description="Entries with a higher number")


class AuditPage(AuditFilter):
    before: Number | None = Field(None, description="Entries with a lower number")
    limit: int = Field(200, ge=1, le=10_000)


class AuditWait(AuditFilter):
    wait_seconds: int = Field(0, ge=0, le=45)


class AuditEntry(BaseModel):
    number: int
    at: datetime
    action: str
    person: str | None
    client: str | None
    tool: str | None
    device: str | None
    run_id: str | None
    details: dict[str, Any]
    at_ms: int = Field(description="`at` as it is hashed")
    details_text: str = Field(description="`details` as it is hashed")
    previous_hash: str
    hash: str


class AuditNews(BaseModel):
    entries: list[AuditEntry]
    after: int = Field(description="Pass this to the next call")


@operation(Permission.ADMINISTER)
def list_entries(tx: Transaction, _: Principal, wanted: AuditPage) -> list[AuditEntry]:
    """The newest entries, or those next after a number; oldest first."""
    found = search.find(tx, _prepare(tx, wanted, wanted.before), wanted.limit, newest=wanted.after is None)
    if not found:
        names.check_names(tx, _typed(wanted))
    return [_entry(row) for row in found]


async def follow_log(caller: Caller, wanted: AuditWait) -> AuditNews:
    """Waits for entries after a number, or from now on."""
    service, give_up = caller.service, time.monotonic() + wanted.wait_seconds
    is_first = True
    with service.database.wakeups.watch("audit") as appended:
        while True:
            news, is_first = await _follow_log(caller, wanted, is_first=is_first), False
            if news.entries or service.stopping or time.monotonic() >= give_up:
                return news
            wanted = wanted.model_copy(update={"after": news.after})
            # Another server's entries and a shutdown wake nobody, so look again each second.
            await woken(appended, 1)
            # A busy server is read a few times a second, not once for each commit.
            await asyncio.sleep(_GATHER_SECONDS)


async def export_log(caller: Caller, wanted: AuditFilter) -> AsyncIterator[list[AuditEntry]]:
    """Refuses at once. The pages then come one transaction at a time, so a slow reader holds nothing up."""

    async def pages(rest: search.Search) -> AsyncIterator[list[AuditEntry]]:
        while rows := await _page(caller, rest):
            yield [_entry(row) for row in rows]
            rest = replace(rest, after=rows[-1].number)

    async def all_pages(first: search.Search) -> AsyncIterator[list[AuditEntry]]:
        async for page in pages(first):
            yield page
        # An entry that was erased during the export is vouched for by one that came after its start.
        settings = caller.service.home.settings
        if settings.argument_retention_days or settings.run_retention_days:
            later = await _export_log(caller, wanted)
            async for page in pages(replace(later, after=max(later.after, first.before - 1))):
                yield page

    return all_pages(await _export_log(caller, wanted))


async def verify_log(caller: Caller) -> checkpoints.Verification:
    await require(caller, Permission.ADMINISTER, "verify_log")
    return await checkpoints.verify(
        caller.service.database, checkpoints.read_checkpoints(caller.service.home)
    )


@operation(Permission.ADMINISTER)
def _export_log(tx: Transaction, _: Principal, wanted: AuditFilter) -> search.Search:
    names.check_names(tx, _typed(wanted))
    return _prepare(tx, wanted)


@operation(Permission.ADMINISTER)
def _page(tx: Transaction, _: Principal, rest: search.Search) -> Sequence[Record]:
    return search.find(tx, rest, _PAGE)


@operation(Permission.ADMINISTER)
def _follow_log(tx: Transaction, _: Principal, wanted: AuditWait, *, is_first: bool) -> AuditNews:
    if is_first:
        names.check_names(tx, _typed(wanted))
    newest = log.head(tx)[0]
    if wanted.after is None:
        return AuditNews(entries=[], after=newest)
    if wanted.after > newest:
        raise Conflict(
            f"The audit log ends at entry {newest}, before {wanted.after}. "
            "Check the number; if it is right, the log was restored or cut short: run `sealrun audit verify`."
        )
    rows = search.find(tx, _prepare(tx, wanted), _PAGE)
    return AuditNews(
        entries=[_entry(row) for row in rows], after=rows[-1].number if len(rows) == _PAGE else newest
    )


def _prepare(tx: Transaction, wanted: AuditFilter, before: int | None = None) -> search.Search:
    since, until = (
        (at - _EPOCH) // timedelta(milliseconds=1) if at else None for at in (wanted.since, wanted.until)
    )
    if since is not None and until is not None and since > until:
        raise Invalid("'since' is later than 'until', so nothing can match. Swap them.")
    return search.prepare(
        tx, _typed(wanted), after=wanted.after or 0, before=before, since=since, until=until
    )


def _typed(wanted: AuditFilter) -> dict[str, str]:
    return wanted.model_dump(include=set(log.HASHED_COLUMNS), exclude_none=True)


def _entry(row: Record) -> AuditEntry:
    try:
        readable = {"at": moment(row.at), "details": msgspec.json.decode(row.details, type=dict)}
    except (msgspec.DecodeError, ValueError, OverflowError):
        raise checkpoints.Tampered(f"entry {row.number} was changed") from None
    return AuditEntry.model_validate(
        row._asdict() | readable | {"at_ms": row.at, "details_text": row.details}
    )
