"""Drafts, revisions and their history."""

from datetime import datetime
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import select, update

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.audit import log
from sealrun_server.catalog import drafts
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.acceptance import authors_of
from sealrun_server.catalog.assistant import conversation
from sealrun_server.catalog.definition import parse_definition, publish_blockers, to_definition
from sealrun_server.catalog.flows.pinning import pinned
from sealrun_server.operations.base import (
    Caller,
    Input,
    Name,
    Note,
    RevisionNumber,
    moment,
    operation,
    require,
)
from sealrun_server.operations.catalog.tools import summary_of
from sealrun_server.operations.changes import Change
from sealrun_server.runs.sight import Sight
from sealrun_server.runs.trials import passed_digests
from sealrun_server.store import tables
from sealrun_server.store.names import name_key
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared.errors import Conflict
from sealrun_shared.tool import Platform, Revision

_DEFINITION = "The fields of tool.yaml, with the script's text in `source`"
_BASE = "The revision that this was edited from; 0 for a new tool"


class Outdated(Conflict):
    code = "outdated_base"


class DraftMoved(Conflict):
    code = "draft_moved"


class Edit(Input):
    tool_created_at: AwareDatetime | None = Field(
        None, description="The tool's `created_at` as you read it. For a later tool of that id, `base` is 0"
    )

    def base_in(self, tool: Record | None, base: int) -> int:
        is_another = tool and self.tool_created_at and self.tool_created_at != moment(tool.created_at)
        return 0 if is_another else base


class Save(Edit):
    definition: dict[str, Any] = Field(description=_DEFINITION)
    notes: Note | None = None
    base: int | None = Field(None, ge=0, lt=2**31, description=_BASE)
    tool: Name | None = Field(None, description="The tool being edited, if its suffix may have changed")


class Saved(BaseModel):
    id: str
    revision: int
    changed: bool
    blockers: list[str]


class DraftChange(Edit):
    definition: dict[str, Any] = Field(description=f"{_DEFINITION}. It need not be valid yet")
    base: int | None = Field(None, ge=0, lt=2**31, description=f"{_BASE}. By default it stays as it was")
    seen: AwareDatetime | None = Field(None, description="Refuse if the draft was changed after this")


class DraftSummary(BaseModel):
    id: str
    base: int
    latest: int
    updated_at: datetime


class Draft(DraftSummary):
    definition: dict[str, Any]


class Copy(Change):
    suffix: Name
    platform: Platform | None = None
    revision: RevisionNumber | None = None


class Restore(Change):
    revision: RevisionNumber
    notes: Note | None = None


class PublicationRecord(BaseModel):
    publisher: str
    notes: str | None
    at: datetime


class HistoryEntry(BaseModel):
    revision: int
    digest: str
    author: str
    notes: str | None
    created_at: datetime
    latest: bool
    published: bool
    tested: bool
    publications: list[PublicationRecord]


class Difference(BaseModel):
    id: str
    old: int | None
    new: int
    diff: str


async def save_tool(caller: Caller, save: Save) -> Saved:
    await require(caller, Permission.BUILD, "save_tool")
    revision = parse_definition(save.definition, max_timeout=caller.service.home.settings.max_timeout)
    # A conflict is raised only now, after the commit that keeps the editor's work.
    if isinstance(outcome := await _save(caller, revision, save), Outdated):
        raise outcome
    return outcome


@operation(Permission.BUILD, writes=True, harmless=True)
def clone_tool(tx: Transaction, principal: Principal, tool_id: str, copy: Copy) -> Saved:
    tool = catalog.find_tool(tx, tool_id)
    copy.check_seen(tool.id, summary_of(tx, tool.id))
    definition = to_definition(catalog.revision_content(tx, tool, copy.revision)) | {"suffix": copy.suffix}
    if copy.platform and copy.platform != definition.get("platform", copy.platform):
        shell = definition["shell"].replace("powershell", "pwsh")
        definition |= {"platform": copy.platform.value, "shell": shell}
    revision = parse_definition(definition, max_timeout=tx.home.settings.max_timeout)
    if catalog.tool_or_none(tx, revision.id):
        raise Conflict(f"There is already a tool {revision.id}. Choose another suffix.")
    number = copy.revision or tool.latest
    return _store_copy(tx, principal, revision, f"Cloned from revision {number} of {tool.id}", tool, number)


@operation(Permission.BUILD, writes=True, harmless=True)
def restore_revision(tx: Transaction, principal: Principal, tool_id: str, restore: Restore) -> Saved:
    drafts.check_editable(tool_id)
    tool = catalog.find_tool(tx, tool_id)
    restore.check_seen(tool.id, summary_of(tx, tool.id))
    revision = catalog.revision_content(tx, tool, restore.revision)
    notes = restore.notes or f"Restored from revision {restore.revision}"
    return _store_copy(tx, principal, revision, notes, tool, restore.revision)


@operation(Permission.VIEW)
def tool_history(tx: Transaction, principal: Principal, tool_id: str) -> list[HistoryEntry]:
    """Newest first."""
    sight = Sight(tx, principal)
    tool, person = sight.find(tool_id), tables.people.c.name.label("person")
    saved = select(tables.revisions, person).join(tables.people).where(tables.revisions.c.tool_id == tool.id)
    published = (
        select(tables.publications, person)
        .join(tables.people)
        .where(tables.publications.c.tool_id == tool.id)
    )
    tested, numbers = passed_digests(tx, tool.id), set(sight.numbers(tool))
    entries = {
        row.number: HistoryEntry(
            revision=row.number,
            digest=sight.digest(row.digest),
            author=row.person,
            notes=row.notes,
            created_at=moment(row.created_at),
            latest=row.number == sight.latest(tool),
            published=row.number == tool.published,
            tested=row.digest in tested,
            publications=[],
        )
        for row in tx.all(saved.order_by(tables.revisions.c.number.desc()))
        if row.number in numbers
    }
    for row in tx.all(published.order_by(tables.publications.c.stamp)):
        record = PublicationRecord(publisher=row.person, notes=row.notes, at=moment(row.created_at))
        entries[row.revision].publications.append(record)
    return list(entries.values())


@operation(Permission.VIEW)
def diff_revisions(
    tx: Transaction, principal: Principal, tool_id: str, old: int | None, new: int | None
) -> Difference:
    """By default, what publishing the latest would change; if it is published, what it changed.

    From revision 0, it gives the whole tool.
    """
    sight = Sight(tx, principal)
    tool = sight.find(tool_id)
    new = new or sight.latest(tool)
    previous = max((number for number in sight.numbers(tool) if number < new), default=None)
    if old is None:
        old = tool.published if tool.published and tool.published < new else previous
    return Difference(id=tool.id, old=old or None, new=new, diff=sight.difference_between(tool, old, new))


@operation(Permission.BUILD)
def list_drafts(tx: Transaction, principal: Principal) -> list[DraftSummary]:
    theirs = select(*tables.drafts.c["tool_id", "base", "updated_at"]).filter_by(
        person_id=principal.person_id
    )
    return [_draft_summary(tx, draft) for draft in tx.all(theirs.order_by(tables.drafts.c.tool_id))]


@operation(Permission.BUILD)
def show_draft(tx: Transaction, principal: Principal, tool_id: str) -> Draft:
    draft = drafts.find_draft(tx, principal.person_id, tool_id)
    return Draft(**dict(_draft_summary(tx, draft)), definition=drafts.definition_of(draft))


@operation(Permission.BUILD, writes=True, harmless=True)
def keep_draft(tx: Transaction, principal: Principal, tool_id: str, change: DraftChange) -> DraftSummary:
    earlier = drafts.draft_or_none(tx, principal.person_id, tool_id)
    if earlier and change.seen and moment(earlier.updated_at) > change.seen:
        raise DraftMoved("Your draft was changed elsewhere, as in another tab. Choose which version to keep.")
    tool = catalog.tool_or_none(tx, tool_id)
    if change.base is not None:
        base = change.base_in(tool, change.base)
    else:
        base = drafts.base_of(earlier, tool) if earlier else _latest(tool)
    drafts.keep_draft(tx, principal.person_id, tool_id, base, change.definition)
    # An editor saves every few seconds; its start is the event.
    if earlier is None:
        log.record(tx, principal, "draft.started", tool=name_key(tool_id), base=base)
    return _draft_summary(tx, drafts.find_draft(tx, principal.person_id, tool_id))


@operation(Permission.BUILD, writes=True, harmless=True)
def discard_draft(tx: Transaction, principal: Principal, tool_id: str) -> DraftSummary:
    draft = drafts.find_draft(tx, principal.person_id, tool_id)
    drafts.discard_draft(tx, principal.person_id, tool_id)
    log.record(tx, principal, "draft.discarded", tool=draft.tool_id)
    return _draft_summary(tx, draft)


def store_revision(tx: Transaction, principal: Principal, revision: Revision, notes: str | None) -> Saved:
    revision = pinned(tx, revision)
    number, changed = catalog.save_revision(tx, revision, principal.person_id, notes)
    if changed:
        log.record(tx, principal, "tool.saved", tool=revision.id, revision=number, notes=notes)
    return Saved(id=revision.id, revision=number, changed=changed, blockers=publish_blockers(revision))


def _store_copy(
    tx: Transaction, principal: Principal, copy: Revision, notes: str, original: Record, number: int
) -> Saved:
    """A builder's work stays theirs, so that an admin who copies it must still read it before publishing."""
    authors = authors_of(tx, original, number)
    saved = store_revision(tx, principal, copy, notes)
    if saved.changed and authors:
        this = update(tables.revisions).filter_by(tool_id=saved.id, number=saved.revision)
        tx.execute(this.values(copied_author_ids=[each.id for each in authors]))
    return saved


@operation(Permission.BUILD, writes=True, harmless=True)
def _save(tx: Transaction, principal: Principal, revision: Revision, save: Save) -> Saved | Outdated:
    edited = (save.tool and catalog.tool_or_none(tx, save.tool)) or None
    tool_id = edited.id if edited else revision.id
    drafts.check_editable(save.tool or tool_id)
    tool = edited or catalog.tool_or_none(tx, tool_id)
    latest = _latest(tool)
    if save.tool and not edited and latest:
        raise Conflict(f"There is already a tool {revision.id}. Choose another suffix.")
    if save.base is not None and (base := save.base_in(tool, save.base)) != latest:
        # A folder's author still has the folder, so it never displaces other work in a draft.
        keeps = bool(save.tool) or not drafts.draft_or_none(tx, principal.person_id, tool_id)
        if keeps:
            drafts.keep_draft(tx, principal.person_id, tool_id, base, save.definition)
        log.record(tx, principal, "draft.conflict", tool=tool_id, base=base, latest=latest)
        return Outdated(
            f"{tool_id} is now at revision {latest}, but you edited from {base}. Nothing was overwritten"
            f"{', and your work is kept as your draft' if keeps else ''}. "
            f"Take in what changed, then save with {latest} as the base."
        )
    if edited and edited.id != revision.id:
        catalog.rename_tool(tx, edited, revision.id, by_admin=principal.may(Permission.ADMINISTER))
        log.record(tx, principal, "tool.renamed", tool=revision.id, was=edited.id)
    # Only an editor's save finishes its draft. A folder saved from elsewhere leaves that work alone.
    if save.tool:
        drafts.discard_draft(tx, principal.person_id, save.tool)
        conversation.follow_tool(tx, principal.person_id, save.tool, revision.id)
    return store_revision(tx, principal, revision, save.notes)


def _latest(tool: Record | None) -> int:
    return tool.latest if tool else 0


def _draft_summary(tx: Transaction, draft: Record) -> DraftSummary:
    tool = catalog.tool_or_none(tx, draft.tool_id)
    base, updated_at = drafts.base_of(draft, tool), moment(draft.updated_at)
    return DraftSummary(id=draft.tool_id, base=base, latest=_latest(tool), updated_at=updated_at)
