"""Comparing and sorting numbers, versions and text."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sealrun_server.versions import Version, compare, package_key, read_version, systems_of

_SORTED_CHARACTERS = 200
_DATE = re.compile(r"\d{4}-\d\d", re.ASCII)
_YEAR_AND_NUMBER = re.compile(r"\d{4}-\d[\w.+~]*", re.ASCII)
_NAME = re.compile(r"[A-Za-z _-]{1,40}(?=\d)")
_DOTTED = re.compile(r"\d+(\.\d+)+[a-z\d]*", re.ASCII)
_LAST_ZEROS = re.compile(r"(\d+(?:\.\d+)*?)(?:\.0)*", re.ASCII)
_NUMBERS, _VERSIONS, _TEXTS = range(3)


class Rank(NamedTuple):
    kind: int
    key: Any
    version: Version | None = None


def difference(value: Any, bound: Any) -> int | None:
    """Below, at or above zero. None where the two have no order."""
    kinds = {type(value), type(bound)}
    if not kinds <= {str, int, float}:
        return None
    if str in kinds:
        first, second = str(value), str(bound)
        # As in OpenSSH_9.2 and OpenSSH_10.0.
        if (name := _NAME.match(first)) and second.startswith(name[0]) and second[name.end() :][:1].isdigit():
            first, second = first[name.end() :], second[name.end() :]
        version, limit = read_version(first), read_version(second)
        # A package's 2021-10 looks like a month, but not beside 2021-9.
        if _YEAR_AND_NUMBER.fullmatch(first) and _YEAR_AND_NUMBER.fullmatch(second):
            version, limit = read_version(f"0:{first}"), read_version(f"0:{second}")
        if version and limit:
            return compare(version, limit)
        if kinds != {str} or ((version or limit) and not (_DATE.match(first) or _DATE.match(second))):
            return None
    return int(value > bound) - int(value < bound)


def is_same_version(text: str, wanted: str) -> bool:
    """Whether they differ only in last zeros, or the first adds an epoch or a revision, as 2:1.8.4-2 does to 1.8.4."""
    if max(len(text), len(wanted)) > _SORTED_CHARACTERS:
        return False
    if (ours := _LAST_ZEROS.fullmatch(text)) and (theirs := _LAST_ZEROS.fullmatch(wanted)):
        return ours[1] == theirs[1]
    version = read_version(text)
    if not version or (version.epoch is None and not version.revision):
        return False
    bound = read_version(wanted) if _DOTTED.match(wanted.rpartition(":")[2]) else None
    return bound is not None and compare(version, bound) == 0


def rank_of(value: Any) -> Rank | None:
    """Numbers, then versions, then other text. None for what has no order."""
    if isinstance(value, int | float):
        return None if isinstance(value, float) and math.isnan(value) else Rank(_NUMBERS, value)
    if not isinstance(value, str):
        return None
    if version := read_version(value):
        return Rank(_VERSIONS, version.key, version)
    return Rank(_TEXTS, value[:_SORTED_CHARACTERS].casefold())


def sort_keys(ranks: Sequence[Rank]) -> list[Any]:
    """For a list that is only shown, where some order is better than none."""
    return possible_keys(ranks)[-1]


def possible_keys(ranks: Sequence[Rank]) -> list[list[Any]]:
    """Keys to sort by: for packages, those of each system that they may come from."""
    versions = [each.version for each in ranks if each.version]
    # As in a comparison, epochs count only if every version has one.
    by_epoch = all(each.epoch is not None for each in versions)

    def key(rank: Rank, system: str | None) -> Any:
        if not rank.version:
            return rank.kind, 0, rank.key
        return (
            rank.kind,
            by_epoch and rank.version.epoch,
            package_key(rank.version, system) if system else rank.key,
        )

    systems = systems_of(versions) if all(each.is_package for each in versions) else []
    return [[key(each, system) for each in ranks] for system in systems] or [
        [key(each, None) for each in ranks]
    ]
