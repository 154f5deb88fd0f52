"""Installing the built-in library, and offering its upgrades."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.builtins import library_edition, read_library
from sealrun_server.catalog.contents import outline
from sealrun_server.catalog.rotation import unsigned_tools
from sealrun_server.catalog.trust_chain import current_trust
from sealrun_server.operations.base import Caller, Input, operation, require
from sealrun_server.runs.sight import Sight
from sealrun_server.store.database import Database
from sealrun_server.store.tables import library_editions, tools
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import __version__, messages
from sealrun_shared.envelope import Envelope
from sealrun_shared.errors import Conflict
from sealrun_shared.tool import Platform, Revision, Risk
from sealrun_shared.trust import KeyRole

_NOTES = f"From the built-in library of Sealrun {__version__}"


class Installation(Input):
    platforms: list[Platform] = Field(list(Platform), max_length=len(Platform))
    publications: dict[str, dict[str, Any]] = Field(
        {}, description="DSSE envelopes signed with an offline key, by tool id"
    )
    again: bool = Field(False, description="Also publish those whose key was withdrawn, which enables them")


class LibraryTool(BaseModel):
    id: str
    summary: str
    risk: Risk | None
    state: Literal[
        "not installed", "installed", "current", "upgrade waiting", "key withdrawn", "archived"
    ] = Field(description="`installed` means by this very call")


async def list_library(caller: Caller) -> list[LibraryTool]:
    await require(caller, Permission.VIEW, "list_library")
    return await _list(caller, await asyncio.to_thread(read_library))


async def install_library(caller: Caller, given: Installation) -> list[LibraryTool]:
    await require(caller, Permission.ADMINISTER, "install_library")
    library = await asyncio.to_thread(read_library, set(given.platforms))
    signed = {tool: messages.convert(each, Envelope) for tool, each in given.publications.items()}
    return await _install_library(caller, library, signed, again=given.again)


async def offer_upgrades(database: Database) -> None:
    """What changed becomes a revision that waits for someone to publish it.

    Once for each edition, so that an older replica does not put its own back on top.
    """
    edition = await asyncio.to_thread(library_edition)

    def is_news(tx: Transaction) -> bool:
        return not tx.first(select(library_editions).filter_by(edition=edition))

    def is_installed(tx: Transaction) -> bool:
        return bool(tx.first(select(tools.c.id).where(catalog.IS_BUILTIN).limit(1)))

    def offer(tx: Transaction) -> None:
        for revision in library:
            if tool := catalog.tool_or_none(tx, revision.id):
                _store(tx, None, tool.owner_id, tool, revision)
        note_edition(tx, edition)

    if await database.read(is_news):
        library = await asyncio.to_thread(read_library) if await database.read(is_installed) else []
        await database.write(offer)


def note_edition(tx: Transaction, edition: str) -> None:
    tx.upsert(library_editions, [{"edition": edition, "at": tx.now}])


def install(
    tx: Transaction,
    principal: Principal,
    library: Sequence[Revision],
    signed: Mapping[str, Envelope],
    *,
    again: bool = False,
) -> list[LibraryTool]:
    """Publishes only what is new here, or `again` what is unchanged, so that no upgrade goes live unseen."""
    if not signed and tx.home.held_key(KeyRole.PUBLISHER, current_trust(tx)) is None:
        raise Conflict("This server holds no publisher key. Install with `--key PATH/publisher.key`.")
    states, unsigned = [], unsigned_tools(tx)
    for revision in library:
        _store(tx, principal, principal.person_id, catalog.tool_or_none(tx, revision.id), revision)
        tool = catalog.find_tool(tx, revision.id)
        is_unchanged = tool.published_digest == tool.latest_digest
        is_new = not tool.archived and (
            not tool.published or (again and is_unchanged and tool.id in unsigned)
        )
        if is_new:
            catalog.publish_latest(tx, tool, signed.get(tool.id), principal.person_id, _NOTES, by_admin=True)
            log.record(
                tx, principal, "tool.published", tool=tool.id, revision=tool.latest, digest=tool.latest_digest
            )
        states.append(_state(revision, tool, unsigned, is_new=is_new))
    return states


_install_library = operation(Permission.ADMINISTER, writes=True)(install)


@operation(Permission.VIEW)
def _list(tx: Transaction, principal: Principal, library: Sequence[Revision]) -> list[LibraryTool]:
    sight, installed = Sight(tx, principal), [(each, catalog.tool_or_none(tx, each.id)) for each in library]
    if sight.sees_all:
        unsigned = unsigned_tools(tx)
        return [_state(revision, tool, unsigned) for revision, tool in installed]
    return [
        _current(outline(tx, tool.published_digest)) for _, tool in installed if tool and sight.sees(tool)
    ]


def _store(
    tx: Transaction, principal: Principal | None, author_id: str, tool: Record | None, revision: Revision
) -> None:
    if tool and tool.archived:
        return
    number, changed = catalog.save_revision(tx, revision, author_id, _NOTES)
    if changed:
        log.record(tx, principal, "tool.saved", tool=revision.id, revision=number, notes=_NOTES)


def _current(revision: Revision) -> LibraryTool:
    return LibraryTool(id=revision.id, summary=revision.guidance.summary, risk=revision.risk, state="current")


def _state(
    revision: Revision, tool: Record | None, unsigned: set[str], *, is_new: bool = False
) -> LibraryTool:
    listed = _current(revision)
    if tool is None:
        listed.state = "not installed"
    elif tool.archived:
        listed.state = "archived"
    elif is_new:
        listed.state = "installed"
    elif tool.published != tool.latest:
        listed.state = "upgrade waiting"
    elif tool.id in unsigned:
        listed.state = "key withdrawn"
    return listed
