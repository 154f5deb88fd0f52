"""The editor, and the parts of it that are drawn again as the draft changes."""

from contextlib import suppress
from typing import Any

import msgspec
from fastapi import APIRouter, Request, Response
from msgspec import inspect
from starlette.convertors import StringConvertor, register_url_convertor

from sealrun_server.access.principal import Permission
from sealrun_server.catalog.definition import BODIES, FIELDS_OF_KIND
from sealrun_server.catalog.drafts import NEW
from sealrun_server.catalog.fields import fields_of
from sealrun_server.doors.console.rendering import Visitor, render
from sealrun_server.doors.mcp.typed_tools import listing
from sealrun_server.operations import approvals, policy, runs
from sealrun_server.operations.base import require
from sealrun_server.operations.catalog import authoring, flow_editing, preview, publishing
from sealrun_server.runs.outcome import Page, RunResult
from sealrun_shared.errors import Conflict, Forbidden


class _DraftKey(StringConvertor):
    """Leaves other words under /tools to their own pages."""

    regex = rf"{NEW}|[^/.]*\.[^/]*"


register_url_convertor("draft_key", _DraftKey())
router = APIRouter()
_SHOWN_OUTPUT = Page(characters=20_000)


@router.get("/tools/{key:draft_key}")
async def editor(request: Request, caller: Visitor, key: str) -> Response:
    if key == NEW:
        await require(caller, Permission.BUILD, "new_tool")
    work = await preview.open_work(caller, key)
    governance = await preview.governance(caller, key) if work.latest else None
    kinds = [work.kind] if governance else list(BODIES)
    return render(
        request,
        caller,
        "editor.html",
        work=work,
        governance=governance,
        kinds=kinds,
        field_names={kind: list(fields) for kind, fields in FIELDS_OF_KIND.items()},
        body_fields={kind: _body_fields(kind) for kind in kinds},
        callable_tools=await flow_editing.callable_tools(caller) if "flow" in kinds else {},
    )


def _body_fields(kind: str) -> list[dict[str, Any]]:
    """Read from the format, so that the form shows every field that an author sets."""
    return [
        {
            "name": name,
            "is_text": isinstance(field.type, inspect.StrType | inspect.EnumType),
            "options": isinstance(field.type, inspect.EnumType)
            and [(each.value, each.value) for each in field.type.cls],
            "absent": field.default if isinstance(field.type, inspect.EnumType) else "",
        }
        for name, field in fields_of(BODIES[kind]).items()
        if name not in ("timeout", "suggested_risk")
    ]


@router.get("/tools/{key:draft_key}/preview")
async def side_column(request: Request, caller: Visitor, key: str, run: str | None = None) -> Response:
    result = await runs.follow_run(caller, run, _SHOWN_OUTPUT, 0) if run else None
    output = result.output if isinstance(result, RunResult) and result.status == "succeeded" else None
    output = output if isinstance(output, dict | list) else None
    shown = await preview.preview_work(caller, key, output)
    asked = None
    if result and result.approval_url:
        # It may be someone else's to answer, or have been answered just now.
        with suppress(Conflict, Forbidden):
            asked = await approvals.show_approval(caller, result.approval_url.rpartition("/")[2])
    return render(
        request,
        caller,
        "editor_preview.html",
        preview=shown,
        listed=shown.described and listing(shown.described),
        result=result,
        asked=asked,
        choices=await policy.show_choices(caller),
        outline=msgspec.to_builtins(shown.flow),
        hint_is_real=output is not None,
    )


@router.get("/tools/{key:draft_key}/publish")
async def publish_form(request: Request, caller: Visitor, key: str) -> Response:
    ready = await publishing.review_tool(caller, key)
    # Or a builder could bury a change under a later, harmless one.
    since = ready.accepted if ready.accepts_work_of else None
    return render(
        request,
        caller,
        "editor_publish.html",
        ready=ready,
        governance=await preview.governance(caller, key),
        difference=await authoring.diff_revisions(caller, key, since, ready.revision),
        unsaved=(await preview.preview_work(caller, key)).unsaved,
    )
