"""Comparing and sorting numbers, versions and text."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from sealrun_server.versions import compare, read_version

_SORTED_CHARACTERS = 200
_DATE = re.compile(r"\d{4}-\d\d", re.ASCII)
_NAME = re.compile(r"[A-Za-z _-]{1,40}(?=\d)")
_DOTTED = re.compile(r"\d+(\.\d+)+[a-z\d]*", re.ASCII)
_NUMBERS, _VERSIONS, _TEXTS = range(3)


class Rank(NamedTuple):
    kind: int
    epoch: int | None
    key: Any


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
        if version and limit:
            return compare(version, limit)
        if kinds != {str} or ((version or limit) and not (_DATE.match(first) or _DATE.match(second))):
            return None
    return int(value > bound) - int(value < bound)


def is_packaging_of(text: str, wanted: str) -> bool:
    """Whether the first is the second with an epoch or a revision, as 2:1.8.4-2 is of 1.8.4."""
    version = read_version(text)
    if not version or (version.epoch is None and not version.revision):
        return False
    bound = read_version(wanted) if _DOTTED.match(wanted[:_SORTED_CHARACTERS].rpartition(":")[2]) else None
    return bound is not None and compare(version, bound) == 0


def rank_of(value: Any) -> Rank | None:
    """Numbers, then versions, then other text. None for what has no order."""
    if isinstance(value, int | float):
        return None if isinstance(value, float) and math.isnan(value) else Rank(_NUMBERS, None, value)
    if not isinstance(value, str):
        return None
    if version := read_version(value):
        return Rank(_VERSIONS, version.epoch, version.bare + version.revision)
    return Rank(_TEXTS, None, value[:_SORTED_CHARACTERS].casefold())


def sort_keys(ranks: Sequence[Rank]) -> list[tuple[int, int, Any]]:
    """Epochs count only if every version has one."""
    by_epoch = all(each.epoch is not None for each in ranks if each.kind == _VERSIONS)
    return [(each.kind, (each.epoch or 0) if by_epoch else 0, each.key) for each in ranks]
