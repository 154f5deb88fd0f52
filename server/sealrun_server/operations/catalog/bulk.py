"""One action on many tools. Each tool is its own operation and transaction, so a bad one stops no other."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from sealrun_server.access.passkeys import PasskeyNeeded
from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import drafts
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.definition import parse_definition, publish_blockers, to_definition
from sealrun_server.catalog.review.report import Review, Touch
from sealrun_server.operations.base import Caller, Input, Name, Note, RevisionNumber, operation, require
from sealrun_server.operations.catalog import governing, publishing
from sealrun_server.operations.catalog.authoring import store_revision
from sealrun_server.operations.catalog.browsing import REVIEW_PAGE
from sealrun_server.operations.catalog.reviewing import reviews_of
from sealrun_server.operations.catalog.tools import summary_of
from sealrun_server.operations.changes import Change
from sealrun_server.store.transaction import Record, Transaction, chunks
from sealrun_shared.errors import Conflict, SealrunError
from sealrun_shared.tool import Revision, Risk

# Enough to share a commit, and too few to keep other callers waiting.
_TOGETHER = 8


class Named(Input):
    id: Name


class Marked(Named, Change):
    pass


class Chosen(Marked):
    revision: governing.SeenPublished = None


class Seen(Named):
    revision: RevisionNumber = Field(description="Refused unless this is still the latest revision")


class Publication(Seen, Change):
    """`seen` is that of its review."""


class Amendment(Seen, Change):
    """A field that is left out stays as it is."""

    risk: Risk | None = None
    summary: str | None = None
    when_to_use: str | None = None


class Selection(Input):
    tools: list[Marked] = Field(max_length=REVIEW_PAGE)


class Switches(Input):
    tools: list[Chosen] = Field(max_length=REVIEW_PAGE)
    on: bool


class Batch(Input):
    tools: list[Seen] = Field(max_length=REVIEW_PAGE)


class Publications(Input):
    tools: list[Publication] = Field(max_length=REVIEW_PAGE)
    notes: Note | None = None
    accept: bool = Field(False, description="As an admin, also publish what builders wrote, which accepts it")


class Amendments(Input):
    tools: list[Amendment] = Field(max_length=REVIEW_PAGE)


class Outcome(BaseModel):
    """One for each tool, in order."""

    id: str
    revision: int | None = None
    problem: str | None = Field(None, description="Why nothing was done to this tool")


class Published(Outcome):
    dependents: list[str] = Field(
        [], description="What the publication affected, such as rules that it ended"
    )


class Assessment(Outcome):
    suggested_risk: Risk | None = None
    missing: list[str] = Field([], description="The blockers that an amendment's fields can mend")
    blockers: list[str] = Field([], description="All the others")
    unchecked: list[str] = []
    touches: list[Touch] = []
    tested: bool = False
    accepts_work_of: list[str] = []
    accepted: int = 0
    dependents: list[str] = []
    seen: dict[str, Any] = {}


Row = TypeVar("Row", bound=Named)


async def set_ai_access(caller: Caller, given: Switches) -> list[Outcome]:
    await require(caller, Permission.BUILD, "set_ai_access")

    async def switch(row: Chosen) -> int | None:
        access = governing.AiAccess(on=given.on, revision=row.revision, seen=row.seen)
        return (await governing.set_ai_access(caller, row.id, access)).published

    return await _each(given.tools, switch)


async def archive(caller: Caller, given: Selection) -> list[Outcome]:
    await require(caller, Permission.BUILD, "change_state")

    async def put_away(row: Marked) -> int:
        return (await governing.change_state(caller, row.id, "archive", row)).latest

    return await _each(given.tools, put_away)


async def amend(caller: Caller, given: Amendments) -> list[Outcome]:
    """Saves a new revision of each."""
    await require(caller, Permission.BUILD, "save_tool")
    return await _each(given.tools, lambda row: _amend(caller, row))


async def review(caller: Caller, given: Batch) -> list[Assessment]:
    return await _assess(caller, given.tools, await _examined(caller, given.tools))


async def publish(caller: Caller, given: Publications) -> list[Published]:
    # One parser process for them all. Each publication then finds its review remembered.
    await _examined(caller, given.tools)
    effects: dict[str, list[str]] = {}

    async def sign(row: Publication) -> int:
        wanted = publishing.Publish(
            revision=row.revision, notes=given.notes, publication=None, seen=row.seen, accept=given.accept
        )
        ready = await publishing.publish_tool(caller, row.id, wanted)
        effects.setdefault(row.id, ready.dependents)
        return ready.revision

    outcomes = await _each(given.tools, sign)
    return [Published(**dict(each), dependents=effects.get(each.id, [])) for each in outcomes]


async def _each(rows: Sequence[Row], act: Callable[[Row], Awaitable[int | None]]) -> list[Outcome]:
    async def attempt(row: Row) -> Outcome:
        try:
            return Outcome(id=row.id, revision=await act(row), problem=None)
        except PasskeyNeeded:
            # One touch confirms the whole batch, which the console then sends again.
            raise
        except SealrunError as error:
            return Outcome(id=row.id, problem=error.message)

    return [each for some in chunks(rows, _TOGETHER) for each in await asyncio.gather(*map(attempt, some))]


async def _examined(caller: Caller, rows: Sequence[Seen]) -> dict[str, tuple[Revision, Review]]:
    revisions = await _load(caller, rows)
    reviews = await reviews_of(caller.service.database, list(revisions.values()))
    return dict(zip(revisions, zip(revisions.values(), reviews, strict=True), strict=True))


@operation(Permission.BUILD)
def _load(tx: Transaction, _: Principal, rows: Sequence[Seen]) -> dict[str, Revision]:
    revisions = {}
    for row in rows:
        # The step that follows meets the same fault, and reports it for that row.
        with suppress(SealrunError):
            revisions[row.id] = catalog.revision_content(tx, _as_seen(tx, row))
    return revisions


@operation(Permission.BUILD)
def _assess(
    tx: Transaction, principal: Principal, rows: Sequence[Seen], examined: dict[str, tuple[Revision, Review]]
) -> list[Assessment]:
    def assess(row: Seen) -> Assessment:
        try:
            tool = _as_seen(tx, row)
            if row.id not in examined:
                catalog.revision_content(tx, tool)
                raise Conflict(f"{tool.id} was saved again meanwhile. Review it again.")
            revision, found = examined[row.id]
            ready = publishing.readiness(tx, principal, revision, found)
        except SealrunError as error:
            return Assessment.model_validate({"id": row.id, "problem": error.message})
        missing = publish_blockers(revision)
        blockers = [blocker for blocker in ready.blockers if blocker not in missing]
        return Assessment.model_validate(
            dict(ready) | {"suggested_risk": found.suggested_risk, "missing": missing, "blockers": blockers}
        )

    return [assess(row) for row in rows]


@operation(Permission.BUILD, writes=True, harmless=True)
def _amend(tx: Transaction, principal: Principal, row: Amendment) -> int:
    drafts.check_editable(row.id)
    tool = _as_seen(tx, row)
    row.check_seen(tool.id, summary_of(tx, tool.id), digest=tool.latest_digest)
    definition = to_definition(catalog.revision_content(tx, tool))
    definition |= row.model_dump(mode="json", exclude_unset=True, exclude={"id", "revision", "seen"})
    revision = parse_definition(definition, max_timeout=tx.home.settings.max_timeout)
    return store_revision(tx, principal, revision, "Amended in review").revision


def _as_seen(tx: Transaction, row: Seen) -> Record:
    tool = catalog.find_tool(tx, row.id)
    if tool.latest != row.revision:
        raise Conflict(f"The latest revision of {tool.id} is now {tool.latest}. Reload, and review it again.")
    return tool
