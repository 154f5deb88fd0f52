"""A person's unsaved work on a tool. It need not be valid, and nothing runs from it but a test."""

import re
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, and_, delete, select

from sealrun_server.store.names import name_key
from sealrun_server.store.tables import drafts
from sealrun_server.store.transaction import Record, Transaction
from sealrun_shared import limits
from sealrun_shared.errors import Conflict, Invalid, NotFound
from sealrun_shared.text import quoted

_ID = re.compile(r"[a-z0-9][a-z0-9_.-]{0,127}")
# The key of a draft whose tool has no id yet. Every id has dots, so no tool can take it.
NEW = "new"


def is_builtin(tool_id: str) -> bool:
    return name_key(tool_id).split(".")[1:2] == ["builtin"]


def check_editable(tool_id: str) -> None:
    if is_builtin(tool_id):
        raise Conflict(f"{quoted(tool_id)} is built in, so it cannot be changed. Clone it and edit the copy.")


def keep_draft(tx: Transaction, person_id: str, tool_id: str, base: int, definition: dict[str, Any]) -> None:
    row = {
        "person_id": person_id,
        "tool_id": draft_id(tool_id),
        "base": base,
        "definition": encoded(definition),
    }
    tx.upsert(drafts, [row | {"updated_at": tx.now}])


def draft_id(tool_id: str) -> str:
    if not _ID.fullmatch(name_key(tool_id)):
        raise Invalid(f"{quoted(tool_id)} is not a tool's id. Give one like linux.custom.disk.usage.")
    check_editable(tool_id)
    return name_key(tool_id)


def encoded(definition: dict[str, Any]) -> bytes:
    try:
        stored = msgspec.json.encode(definition)
    except (UnicodeEncodeError, RecursionError):
        raise Invalid("The draft holds a lone surrogate, or is nested too deeply. Remove that.") from None
    if len(stored) > limits.REVISION_BYTES:
        raise Invalid(
            f"The draft is over the limit of {limits.REVISION_BYTES // limits.MIB} MiB. Shorten it."
        )
    return stored


def draft_or_none(tx: Transaction, person_id: str, tool_id: str) -> Record | None:
    return tx.first(select(drafts).where(_theirs(person_id, tool_id)))


def find_draft(tx: Transaction, person_id: str, tool_id: str) -> Record:
    draft = draft_or_none(tx, person_id, tool_id)
    if draft is None:
        raise NotFound(f"You have no draft of {quoted(tool_id)}. `sealrun tool draft list` shows yours.")
    return draft


def base_of(draft: Record, tool: Record | None) -> int:
    """With its tool deleted or renamed meanwhile, the draft is that of a new one, whatever has the id now."""
    return int(draft.base) if tool and draft.updated_at >= tool.created_at else 0


def definition_of(draft: Record) -> dict[str, Any]:
    return msgspec.json.decode(draft.definition, type=dict[str, Any])


def discard_draft(tx: Transaction, person_id: str, tool_id: str) -> None:
    tx.execute(delete(drafts).where(_theirs(person_id, tool_id)))


def _theirs(person_id: str, tool_id: str) -> ColumnElement[bool]:
    return and_(drafts.c.person_id == person_id, drafts.c.tool_id == name_key(tool_id))
