"""What an expression reads, and what it gives where it cannot tell."""

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.text import quoted

_FIELDS_NAMED = 8
# A device chooses its fields' names, so only what cannot be a sentence is repeated in a message.
_PLAIN_NAME = re.compile(r"\w[\w-]{0,39}", re.ASCII)


@dataclass(frozen=True)
class Unknown:
    """Neither true nor false, even under `!` and `!=`."""

    # It holds none of a device's words.
    reason: str
    # The part that is certain, such as the items that surely pass a filter.
    known: Any = None
    # For a length, or a sum of which a part is missing.
    at_least: float | None = None
    # How many of the first entries of `known` are surely the list's first, and whole.
    leading: int = 0
    # A fallback stands in for a value that is not there, but not for one that was not heard or not judged.
    is_missing: bool = False
    # Some items of a list lack a value, so a fallback for the whole list is no remedy.
    is_in_items: bool = False
    # It comes from a list of which only the first entries were returned.
    is_cut: bool = False
    # Those are the largest, which is what was asked for. So `known` may be used, though not searched.
    is_top: bool = False
    # The object that lacked a field, and that field's name.
    lacked: tuple[Collection[str], str] | None = None


class Doubted(dict[str, Any]):
    """An object of which some fields are missing or only partly there."""

    # For each of those, why.
    doubts: Mapping[str, str] = MappingProxyType({})
    # Those of them that are lists of the largest entries.
    tops: Collection[str] = ()
    # Fields that may be shown and passed on as they are, with what a test gets instead.
    in_tests: Mapping[str, Unknown] = MappingProxyType({})


class Fields(Doubted):
    """The root of an expression, where a missing name is surely a mistake."""

    # The steps whose output is a language model's own words.
    model_steps: Collection[str] = ()

    def check(self, name: str) -> None:
        if name not in self:
            remedy = (
                did_you_mean(name, self) or f" Start from {', '.join(self)}, and put text in single quotes."
            )
            raise Invalid(f"An expression names {quoted(name)}, which does not exist here.{remedy}")

    def is_no_answer(self, owner: Collection[str], name: str) -> bool:
        """Whether a null under that name, in an object with those fields, means that nobody could tell."""
        return False

    def choices_of(self, owner: Collection[str], name: str) -> Collection[str]:
        """Every text that such a field can hold, where that is known."""
        return ()


def no_answer(name: str) -> Unknown:
    """What a test gets for such a null."""
    field = f"'{name}'" if _PLAIN_NAME.fullmatch(name) else "a field"
    return Unknown(
        f"{field} is null, as where a device could not tell (test it with != null first)", is_missing=True
    )


def is_false(value: Any) -> bool:
    return value is None or value is False or value in ("", [], {})


def nearest_fields(fields: Collection[str], name: str) -> str:
    """A sentence to append to a message about a field that is not among these."""
    plain = sorted(filter(_PLAIN_NAME.fullmatch, fields))[:1000]
    plain.sort(key=lambda each: -difflib.SequenceMatcher(None, each.lower(), name.lower()).ratio())
    return f" The nearest fields are: {', '.join(plain[:_FIELDS_NAMED])}." if plain else ""
