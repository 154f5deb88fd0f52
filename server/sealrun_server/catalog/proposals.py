"""Changes that an AI suggests, kept until a person decides. None of it is trusted, saved or run."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import msgspec
from msgspec.structs import replace
from sqlalchemy import insert

from sealrun_server.catalog import drafts, spelling
from sealrun_server.catalog.definition import TOOL_FIELDS, parse_definition, to_definition
from sealrun_server.catalog.fields import fields_of, read_fields
from sealrun_server.store.tables import proposals
from sealrun_server.store.transaction import Record, Transaction, new_id
from sealrun_shared.errors import Invalid
from sealrun_shared.text import cut, visible
from sealrun_shared.tool import Example

Definition = dict[str, Any]

BEHAVIOUR = "behaviour"
# These only make sense together: a script without its parameters, role or risk is one that nobody reviewed.
BEHAVIOUR_FIELDS = (
    *("source", "parameters", "role", "timeout", "risk"),
    *("platform", "shell", "success_codes", "reads_untrusted", "probe", "dependencies", "lock"),
)
_OPTIONAL = {name: replace(field, required=False) for name, field in TOOL_FIELDS.items() if name != "kind"}
_PARTS = {BEHAVIOUR: BEHAVIOUR_FIELDS} | {name: (name,) for name in _OPTIONAL if name not in BEHAVIOUR_FIELDS}
_DEFAULTS = {
    name: msgspec.json.decode(msgspec.json.encode(field.default))
    for name, field in _OPTIONAL.items()
    if field.default is not msgspec.NODEFAULT
}
_EXAMPLE_FIELDS = fields_of(Example)
_NOTE_CHARACTERS = 2000


class Status(StrEnum):
    OPEN = "open"
    ACCEPTED = "accepted"
    REJECTED = "rejected"


@dataclass(frozen=True)
class Part:
    """Fields that are accepted or rejected together, with their values in each of the three versions."""

    name: str
    base: Definition
    current: Definition
    proposed: Definition

    @property
    def stale(self) -> bool:
        return self.current != self.base


def store_proposal(
    tx: Transaction,
    *,
    tool_id: str,
    base: Definition,
    proposed: Definition,
    note: str,
    person_id: str,
    client_id: str | None = None,
) -> str:
    """The new proposal's id. `base` may be invalid; in `proposed`, an empty value clears its field."""
    problems: list[str] = []
    read_fields(proposed, _OPTIONAL, "", problems)
    if problems:
        raise Invalid("\n".join(problems))
    changes, before = _named(proposed), normalized(base)
    after = before | changes
    for name in changes:
        _clean(name, after)
    if normalized(after) == before:
        raise Invalid("The proposal changes nothing. Give at least one field a new value.")
    return keep_proposal(tx, tool_id, base, changes, note, person_id=person_id, client_id=client_id)


def keep_proposal(
    tx: Transaction, tool_id: str, base: Definition, changes: Definition, note: str, **origin: str | None
) -> str:
    """For changes that have been checked already."""
    proposal_id = new_id("prp")
    tx.execute(
        insert(proposals),
        id=proposal_id,
        tool_id=drafts.draft_id(tool_id),
        base=drafts.encoded(base),
        proposed=drafts.encoded(changes),
        note=visible(cut(note.strip(), _NOTE_CHARACTERS), keep="\n"),
        status=Status.OPEN,
        created_at=tx.now,
        **origin,
    )
    return proposal_id


def base_of(proposal: Record) -> Definition:
    return msgspec.json.decode(proposal.base, type=Definition)


def parts_of(proposal: Record, current: Definition) -> list[Part]:
    """What the proposal changes, less what `current` has already."""
    base, mine = normalized(base_of(proposal)), normalized(current)
    # Changes go onto the base as it was written, where a shell that was left out follows the platform.
    theirs = normalized(_named(base_of(proposal)) | msgspec.json.decode(proposal.proposed, type=Definition))
    parts = [
        Part(name, *({field: version[field] for field in fields} for version in (base, mine, theirs)))
        for name, fields in _PARTS.items()
    ]
    return [part for part in parts if part.proposed not in (part.base, part.current)]


def applied(current: Definition, parts: list[Part]) -> Definition:
    """The other fields stay exactly as their author wrote them."""
    taken = {name: value for part in parts for name, value in part.proposed.items()}
    replaced = set(map(spelling.folded, taken))
    kept = {key: value for key, value in current.items() if spelling.folded(key) not in replaced}
    return kept | {name: value for name, value in taken.items() if value not in (None, "", [])}


def normalized(definition: Definition) -> Definition:
    """Every field in one spelling, so that only a real edit counts as one. A faulty value stays as it is."""
    given = _named(definition)
    values = {name: given.get(name) for name in _OPTIONAL}
    for name in values:
        with contextlib.suppress(Invalid):
            values[name] = _clean(name, given)
    return values


def _named(definition: Definition) -> Definition:
    names = {spelling.folded(name): name for name in _OPTIONAL}
    return {names[folded]: v for key, v in definition.items() if (folded := spelling.folded(key)) in names}


def _clean(name: str, definition: Mapping[str, Any]) -> Any:
    value = definition.get(name)
    if name in ("source", "shell", "parameters") and not spelling.is_blank(
        value or definition.get("platform")
    ):
        # How these are read depends on the platform and the shell, but on no other field.
        around = {key: definition[key] for key in ("platform", "shell") if definition.get(key)}
        if name != "source" or not spelling.is_blank(value):
            alone = {"suffix": "x", "platform": "linux", "source": "exit", **around, name: value}
            return to_definition(parse_definition(alone)).get(name, _DEFAULTS.get(name))
    problems: list[str] = []
    value = None if spelling.is_blank(value) else value
    value = read_fields({name: value}, {name: _OPTIONAL[name]}, "", problems).get(name, _DEFAULTS.get(name))
    if name == "examples":
        given = [{"request": each} if isinstance(each, str) else each for each in value or ()]
        read = [
            read_fields(each, _EXAMPLE_FIELDS, f"Example {n}: ", problems) for n, each in enumerate(given, 1)
        ]
        value = [{key: part for key, part in example.items() if part} for example in read]
    if problems:
        raise Invalid("\n".join(problems))
    return msgspec.json.decode(drafts.encoded({name: value}))[name]
