"""Tools as code: many definitions out, and many in. Policies and AI access never travel."""

import asyncio
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from msgspec.structs import replace
from pydantic import Base64Bytes, BaseModel, Field
from sqlalchemy import select

from sealrun_server.access.principal import Permission, Principal
from sealrun_server.catalog import bundles
from sealrun_server.catalog import tools as catalog
from sealrun_server.catalog.definition import parse_definition, to_definition
from sealrun_server.catalog.flows.pinning import pinned
from sealrun_server.catalog.importing import merging
from sealrun_server.operations.base import Caller, Input, Name, Note, operation, require
from sealrun_server.operations.catalog.authoring import store_revision
from sealrun_server.store.names import name_key
from sealrun_server.store.tables import tools
from sealrun_server.store.transaction import Record, Transaction, chunks
from sealrun_shared.errors import Conflict, Invalid
from sealrun_shared.tool import Revision, digest_of, encode_revision

AT_ONCE = 100


class ExportQuery(Input):
    published: bool = Field(False, description="The published revisions instead of the latest")
    after: Name = Field("", description="The last id of the previous page; an empty page is the end")


class Exported(BaseModel):
    id: str
    definition: dict[str, Any]


class Import(Input):
    definitions: list[dict[str, Any]] = Field(max_length=AT_ONCE)
    dry_run: bool = False
    notes: Note | None = None


class Step(BaseModel):
    """One for each definition, in order."""

    id: str | None
    action: Literal["create", "update", "unchanged", "skip"]
    revision: int | None = None
    problem: str | None = None


class ImportedScript(Input):
    definition: dict[str, Any]
    origin: str = Field(
        min_length=1, max_length=4096, pattern=r"^[^\x00]*$", description="Its file, the same on every import"
    )


class ScriptImport(Input):
    scripts: list[ImportedScript] = Field(max_length=AT_ONCE)
    replace: bool = Field(False, description="Save over another file's tool, and over edits")
    dry_run: bool = False
    notes: Note | None = None


class ScriptStep(Step):
    attention: list[str] = []


class Upload(Input):
    name: Name = Field(description="Ends in .json for one exported tool, or .zip for tool folders")
    content: Base64Bytes


class FileImport(Input):
    files: list[Upload] = Field(min_length=1, max_length=bundles.TOOLS)
    dry_run: bool = False
    notes: Note | None = None


class FileStep(Step):
    path: str


@operation(Permission.BUILD)
def export_tools(tx: Transaction, _: Principal, query: ExportQuery) -> list[Exported]:
    """Built-in tools are left out: imported, each would become a custom copy."""
    page = (
        select(tools)
        .where(~tools.c.archived, ~catalog.IS_BUILTIN, tools.c.id > name_key(query.after))
        .order_by(tools.c.id)
    )
    found = tx.all((page.where(tools.c.published.is_not(None)) if query.published else page).limit(AT_ONCE))
    return [
        Exported(
            id=tool.id,
            definition=to_definition(
                catalog.revision_content(tx, tool, tool.published if query.published else None)
            ),
        )
        for tool in found
    ]


@operation(Permission.BUILD, writes=True, harmless=True)
def import_tools(tx: Transaction, principal: Principal, given: Import) -> list[Step]:
    """Each becomes an unpublished revision. A bad one never stops the rest."""
    parsed = [_parse(definition, tx.home.settings.max_timeout) for definition in given.definitions]
    return _apply(tx, principal, parsed, Counter(each.id for each in parsed), given)


@operation(Permission.BUILD, writes=True, harmless=True)
def import_scripts(tx: Transaction, principal: Principal, given: ScriptImport) -> list[ScriptStep]:
    """As an import of definitions, but a tool keeps the edits made since its file was last imported."""
    ids = merging.tools_by_origin(tx, [script.origin for script in given.scripts])
    return [_import_script(tx, principal, script, ids, given) for script in given.scripts]


async def import_files(caller: Caller, given: FileImport) -> list[FileStep]:
    await require(caller, Permission.BUILD, "import_files")
    max_timeout = caller.service.home.settings.max_timeout
    paths, parsed = await asyncio.to_thread(_read_files, given.files, max_timeout)
    uses = Counter(each.id for each in parsed)
    steps = [step for batch in chunks(parsed, AT_ONCE) for step in await _import(caller, batch, uses, given)]
    return [FileStep(**dict(step), path=path) for path, step in zip(paths, steps, strict=True)]


@operation(Permission.BUILD)
def export_tool(tx: Transaction, _: Principal, tool_id: str) -> Exported:
    tool = catalog.find_tool(tx, tool_id)
    return Exported(id=tool.id, definition=to_definition(catalog.revision_content(tx, tool)))


async def export_zip(caller: Caller, tool_ids: Sequence[str]) -> bytes:
    """The latest revisions of these tools, or else of all that are not archived, as a folder each."""
    exported = [await export_tool(caller, tool_id) for tool_id in tool_ids]
    after = ""
    while not tool_ids and (page := await export_tools(caller, ExportQuery(published=False, after=after))):
        exported += page
        after = page[-1].id
    return await asyncio.to_thread(bundles.pack, {each.id: each.definition for each in exported})


def _import_script(
    tx: Transaction,
    principal: Principal,
    script: ImportedScript,
    ids: dict[tuple[str, str], str],
    given: ScriptImport,
) -> ScriptStep:
    incoming = _parse(script.definition, sys.maxsize)
    if isinstance(incoming, Step):
        return ScriptStep(**dict(incoming))
    attention = []
    if incoming.script.timeout > (ceiling := tx.home.settings.max_timeout):
        attention.append(
            f"Its timeout of {incoming.script.timeout} s is above this server's ceiling, so it is {ceiling} s. "
            "If it needs longer, raise the setting max_timeout and import again."
        )
        incoming = replace(incoming, body=replace(incoming.script, timeout=ceiling))
    incoming = replace(incoming, id=ids.get((script.origin, incoming.script.platform), incoming.id))
    tool = catalog.tool_or_none(tx, incoming.id)
    try:
        revision = (
            merging.merged(tx, tool, incoming, script.origin, merging.FILE)
            if tool and not given.replace
            else incoming
        )
    except (Conflict, Invalid) as error:
        return ScriptStep(id=incoming.id, action="skip", problem=error.message)
    if tool and revision == catalog.revision_content(tx, tool):
        return ScriptStep(id=tool.id, action="unchanged", revision=tool.latest, attention=attention)
    step = _plan(tool, revision, 1)
    if step.action in ("create", "update") and not given.dry_run:
        saved = store_revision(tx, principal, revision, given.notes or "Imported")
        merging.remember(tx, incoming, saved.revision, script.origin)
    return ScriptStep(**dict(step), attention=attention)


def _read_files(files: Sequence[Upload], max_timeout: int) -> tuple[list[str], list[Revision | Step]]:
    found = bundles.unpack([(file.name, file.content) for file in files])
    return [each.path.as_posix() for each in found], [
        Step(id=None, action="skip", problem=each.problem)
        if each.definition is None
        else _parse(each.definition, max_timeout)
        for each in found
    ]


def _apply(
    tx: Transaction,
    principal: Principal,
    parsed: Sequence[Revision | Step],
    uses: Counter[str | None],
    given: Import | FileImport,
) -> list[Step]:
    steps = []
    for revision in parsed:
        if isinstance(revision, Step):
            steps.append(revision)
            continue
        steps.append(_plan(catalog.tool_or_none(tx, revision.id), pinned(tx, revision), uses[revision.id]))
        if steps[-1].action in ("create", "update") and not given.dry_run:
            store_revision(tx, principal, revision, given.notes or "Imported")
    return steps


_import = operation(Permission.BUILD, writes=True, harmless=True)(_apply)


def _parse(definition: dict[str, Any], max_timeout: int) -> Revision | Step:
    try:
        return parse_definition(definition, max_timeout=max_timeout)
    except Invalid as error:
        return Step(id=None, action="skip", problem=error.message)


def _plan(tool: Record | None, revision: Revision, uses: int) -> Step:
    if uses > 1:
        return Step(id=revision.id, action="skip", problem="More than one has this id. Change a suffix.")
    if tool is None:
        return Step(id=revision.id, action="create", revision=1)
    if tool.latest_digest == digest_of(encode_revision(revision)):
        return Step(id=tool.id, action="unchanged", revision=tool.latest)
    if tool.archived:
        return Step(id=tool.id, action="skip", problem="It is archived here. Unarchive it first.")
    return Step(id=tool.id, action="update", revision=tool.latest + 1)
