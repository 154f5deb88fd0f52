"""Choices that apply to the whole organization. They live in the database, so they hold on every replica."""

from pydantic import BaseModel, Field
from sqlalchemy import delete, insert, select

from sealrun_server.store.tables import organization
from sealrun_server.store.transaction import Transaction

_CHOICES = select(organization.c.choices)


class Choices(BaseModel):
    ai_paused: bool = Field(False, description="No AI client may run anything")
    separate_publisher: bool = Field(False, description="A revision's author may not publish it")
    second_person_for_high: bool = Field(False, description="Nobody may approve their own high-risk request")
    passkey_approvals: bool = Field(False, description="Approving, and loosening a policy, take a passkey")
    admins_only_oauth: bool = Field(False, description="Only admins may connect an AI client with OAuth")
    change_budget: int = Field(
        10, ge=0, le=1_000_000, description="Devices that one client may change in an hour without asking"
    )
    caution_minutes: int = Field(
        15, ge=0, le=10_080, description="How long a client's changes ask after it has read untrusted output"
    )


# For each choice, which of two values is the stricter.
_STRICTER = {
    "ai_paused": max,
    "separate_publisher": max,
    "second_person_for_high": max,
    "passkey_approvals": max,
    "admins_only_oauth": max,
    "change_budget": min,
    "caution_minutes": max,
}


def only_tightens(tx: Transaction, change: Choices) -> bool:
    """Of the fields that were given."""
    before = read_choices(tx)
    return all(
        name in _STRICTER and _STRICTER[name](value, getattr(before, name)) == value
        for name, value in change.model_dump(exclude_unset=True).items()
    )


def stricter_choices(one: Choices, other: Choices) -> Choices:
    return one.model_copy(
        update={
            name: stricter(getattr(one, name), getattr(other, name)) for name, stricter in _STRICTER.items()
        }
    )


def read_choices(tx: Transaction) -> Choices:
    return Choices.model_validate(tx.scalar(_CHOICES) or {})


def write_choices(tx: Transaction, **changes: object) -> Choices:
    choices = Choices.model_validate(read_choices(tx).model_dump() | changes)
    tx.execute(delete(organization))
    tx.execute(insert(organization), id=1, choices=choices.model_dump())
    return choices
