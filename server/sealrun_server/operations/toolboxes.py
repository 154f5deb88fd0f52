"""Turning what a connector's other side offers into ordinary, unpublished tools."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from pydantic import Base64Bytes, BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.importing import merging
from sealrun_server.catalog.rotation import unsigned_tools
from sealrun_server.connectors import register, syncing
from sealrun_server.operations.base import Caller, Input, operation
from sealrun_server.operations.catalog.authoring import store_revision
from sealrun_server.operations.catalog.exchange import AT_ONCE
from sealrun_server.store.tables import tools
from sealrun_server.store.transaction import Transaction, chunks
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.tool import Risk


class Sync(Input):
    description: Base64Bytes | None = Field(None, description="An OpenAPI file, gzipped, for `spec_url`")
    replace: bool = Field(False, description="Save over edits")
    dry_run: bool = False


class Synced(BaseModel):
    name: str = Field(description="The other side's name for it")
    status: Literal["new", "changed", "unchanged", "gone", "skipped"]
    id: str | None = None
    revision: int | None = None
    risk: Risk | None = None
    problem: str | None = None
    attention: list[str] = []


class SyncReport(BaseModel):
    connector: str
    tools: list[Synced]
    filtered: int = Field(description="How many the connector's options leave out")
    attention: list[str]


class ConnectorTool(BaseModel):
    id: str
    latest: int
    published: int | None
    waiting: bool = Field(description="Its latest revision is unpublished")
    unsigned: bool = Field(description="Its key was withdrawn, so it is disabled until it is published again")
    risk: Risk | None
    outdated: bool = Field(description="It was gone or skipped at the last sync")


async def sync_connector(caller: Caller, name: str, given: Sync) -> SyncReport:
    """Nothing that is published changes. A bad definition never stops the rest."""
    name, known = await _synced_tools(caller, name)
    max_timeout = caller.service.home.settings.max_timeout
    async with caller.service.worker.performer.connections.open(name) as connection:
        listing = await syncing.listing_of(connection, given.description, max_timeout)
        mask = connection.mask
    prepared = await asyncio.to_thread(syncing.prepare, name, listing.offers, known, mask, max_timeout)
    rows = [row for batch in chunks(prepared, AT_ONCE) for row in await _save(caller, batch, given)]
    offered = {each.origin for each in prepared}
    filtered = {syncing.origin_of(name, each) for each in listing.filtered}
    gone = {origin: tool_id for origin, tool_id in known.items() if origin not in offered}
    report = SyncReport(
        connector=name, tools=rows, filtered=len(listing.filtered), attention=mask.value(listing.attention)
    )
    current = {each.origin for each, row in zip(prepared, rows, strict=True) if row.status != "skipped"}
    return await _finish(caller, report, gone, filtered, known.keys() - current, given)


@operation(Permission.ADMINISTER)
def list_connector_tools(tx: Transaction, _: Principal, name: str) -> list[ConnectorTool]:
    connector = register.find_connector(tx, name)
    ids, known = register.tools_by_connector(tx)[connector.name], syncing.synced_tools(tx, connector.name)
    outdated, unsigned = {known.get(origin) for origin in connector.outdated}, unsigned_tools(tx)
    found = (
        row for some in chunks(ids, AT_ONCE) for row in tx.all(select(tools).where(tools.c.id.in_(some)))
    )
    return [
        ConnectorTool(
            id=row.id,
            latest=row.latest,
            published=row.published,
            waiting=row.published != row.latest,
            unsigned=row.id in unsigned,
            risk=outline(tx, row.latest_digest).risk,
            outdated=row.id in outdated,
        )
        for row in sorted(found, key=lambda row: row.id)
    ]


@operation(Permission.ADMINISTER)
def _synced_tools(tx: Transaction, _: Principal, name: str) -> tuple[str, dict[str, str]]:
    name = register.find_connector(tx, name).name
    return name, syncing.synced_tools(tx, name)


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def _save(
    tx: Transaction, principal: Principal, batch: Sequence[syncing.Prepared], given: Sync
) -> list[Synced]:
    return [_save_one(tx, principal, each, given) for each in batch]


def _save_one(tx: Transaction, principal: Principal, offer: syncing.Prepared, given: Sync) -> Synced:
    if (incoming := offer.revision) is None:
        return Synced(name=offer.name, status="skipped", problem=offer.problem)
    revision, tool = incoming, catalog.tool_or_none(tx, incoming.id)
    row = Synced(name=offer.name, status="new", id=incoming.id, revision=1, attention=offer.attention)
    if tool:
        row.status, row.revision = "changed", tool.latest + 1
        try:
            catalog.check_not_archived(tool)
            if not given.replace:
                revision = merging.merged(tx, tool, incoming, offer.origin, syncing.UPSTREAM)
        except (Conflict, Invalid) as error:
            return Synced(name=offer.name, status="skipped", id=tool.id, problem=error.message)
        if revision == catalog.revision_content(tx, tool):
            row.status, row.revision = "unchanged", tool.latest
    row.risk = revision.risk
    if row.status != "unchanged" and not given.dry_run:
        saved = store_revision(tx, principal, revision, "Synced from its connector")
        merging.remember(tx, incoming, saved.revision, offer.origin)
    return row


@operation(Permission.ADMINISTER, writes=True, harmless=True)
def _finish(
    tx: Transaction,
    principal: Principal,
    report: SyncReport,
    gone: dict[str, str],
    filtered: set[str],
    outdated: set[str],
    given: Sync,
) -> SyncReport:
    for origin, tool_id in gone.items():
        if (tool := catalog.tool_or_none(tx, tool_id)) and not tool.archived:
            why = (
                "The connector's options now leave it out"
                if origin in filtered
                else "It is no longer offered"
            )
            stays = "still runs as published" if tool.published and tool.enabled else "is kept"
            problem = f"{why}. The tool {stays} until you run `sealrun tool archive {tool.id}`."
            report.tools.append(
                Synced(name=syncing.name_in(origin), status="gone", id=tool.id, problem=problem)
            )
    if not given.dry_run:
        register.note_outdated(tx, report.connector, outdated)
        counts = Counter(row.status for row in report.tools)
        log.record(tx, principal, "connector.synced", name=report.connector, counts=dict(counts))
    return report
