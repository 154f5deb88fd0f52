"""What kind of thing a value is, and the order of several: the right one, or a reason why there is none.

Text has an order only where its whole shape, or its field's name, says what it means. All else is UNREAD.
"""

import functools
import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

from sealrun_server.expressions.look_alikes import LOOKS_ALIKE, Reading, other_orders, readings_of
from sealrun_server.expressions.measures import (
    DURATION,
    IPV4,
    LOCAL,
    MONTH,
    SIZE,
    WITH_SECONDS,
    WITH_UNIT,
    read_address,
    read_measure,
)
from sealrun_server.versions import Version, compare, package_key, read_version, systems_of

NUMBER, VERSION, TEXT, NAME = "a number", "a version", "text", "a name"
# Text such as 9.25, which is below 9.5 as a number and above it as a version.
DECIMAL = "a number or a version"
UNREAD = "text with numbers in a format that has no sure order"
WINDOWS, MACOS = "a Windows release", "a macOS build"
DISPUTED = "it depends on which system wrote the versions, and they do not show that"
TWO_BASES = "it depends on whether the sizes count in 1000s or in 1024s"
_LONGEST = 200
_DECIMAL = re.compile(r"-?(\d+(\.\d+)?|\.\d+)", re.ASCII)
_STAGE = r"[ .-]?(?i:alpha|beta|rc|pre|preview|dev|snapshot|lts|esr)[ .]?\d*"
_VERSION_SHAPE = re.compile(
    rf"""( [vV]\d\S* | (\d+:)? \d+(\.\d+){{2}} \S* | \d+\ Update\ \d+
    | (\d+:)? \d+\.\d+ ( [abp]\d\S* | [.~+_]\w\S* | -\d+ | (?={_STAGE}|\ ?\() ) | \d+:(\d|\d{{3,}})\.\d+ )
    ({_STAGE})? (\ ?\([\w. -]+\))?""",
    re.VERBOSE | re.ASCII,
)
# These have a version's shape, but so do 31.12.26 and 1.234.567. An IP address sorts as a version does.
_LOOK_ALIKE = re.compile(
    r"\d\d?\.(0?[1-9]|[12]\d|3[01])\.(19|20)?\d\d([^\d.].*)?"
    r"|(?!\d+(\.(1\d\d|2[0-4]\d|25[0-5])){3}$)\d{1,3}(\.\d{3}){2,}",
    re.ASCII,
)
# Whatever its field is called: a commit, a date with its whole year or its month's name, or a range of addresses.
_NO_VERSION = re.compile(
    r"(?=.*[a-f].*\d)[\da-f]{7,40}|[0-3]\d\.[0-3]\d\.20\d\d"
    rf"|\d\d?[.-]?(?i:{MONTH})[.-]?\d+"
    r"|(?P<network>\d{1,3}\.)(\d{1,3}\.){2}\d{1,3}-(?P=network)(\d{1,3}\.){2}\d{1,3}",
    re.ASCII,
)
# As in 01.2027, which is no decimal.
_PADDED = re.compile(r"0\d+\.\d+", re.ASCII)
# Words, or one word such as pc-10 or a path.
_LABEL = re.compile(r"\D*|([^\W\d]|[/\\])\S*")
_HALF_YEAR = re.compile(r"([12]\d)[Hh]([12])", re.ASCII)
# By year and half. Not 2009, which Windows gives as the ReleaseId of every release since.
_NUMBERED_RELEASES = {
    "1507": (15, 1),
    "1511": (15, 2),
    "1607": (16, 2),
    "1703": (17, 1),
    "1709": (17, 2),
    "1803": (18, 1),
    "1809": (18, 2),
    "1903": (19, 1),
    "1909": (19, 2),
    "2004": (20, 1),
}
_MACOS_BUILD = re.compile(r"[12]\d[A-Z]\d{1,3}", re.ASCII)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HINTS = {
    word: kind
    for kind, words in {
        VERSION: "version versions ver release build revision os macos kernel firmware bios",
        NUMBER: "kb mb gb tb kib mib gib tib bytes percent pct ratio free used usage size total count load "
        "average avg ms seconds minutes hours days age uptime temperature price",
        IPV4: "ip ips ipv address addresses addr gateway gateways dns nameserver nameservers netmask",
        NAME: "name names device hostname user username title publisher",
    }.items()
    for word in words.split()
}


class Rank(NamedTuple):
    kind: str
    # One for each way to read it.
    keys: tuple[Any, ...]
    version: Version | None = None
    # What else a version may be.
    readings: tuple[Reading, ...] = ()


class Orders(NamedTuple):
    # For each way to read the values, what to sort them by.
    keys: list[list[Any]]
    # Why there is no right order, if those disagree or `is_sound` is false.
    doubt: str
    is_sound: bool = True


@functools.lru_cache(maxsize=1024)
def hint_of(field: str) -> str | None:
    """What a field holds, by its name: `os` is a version, but `os_disk` and `release_date` are not."""
    *earlier, last = [word.lower() for word in _WORD.findall(field)] or [""]
    if last in _HINTS and not (_HINTS[last] == IPV4 and "version" in earlier):
        return _HINTS[last]
    if "version" in earlier and last not in ("date", "time"):
        return VERSION
    return NUMBER if NUMBER in map(_HINTS.get, earlier) else None


def rank_of(value: Any, hint: str | None) -> Rank | None:
    """None for what has no order."""
    if isinstance(value, int | float):
        is_nan = isinstance(value, float) and math.isnan(value)
        return None if is_nan else Rank(NUMBER, (Decimal(str(value + 0)),))
    if not isinstance(value, str):
        return None
    return _rank(value.strip(), hint) if len(value) <= _LONGEST else _as_text(value[:_LONGEST], hint)


@functools.lru_cache(maxsize=8192)
def _rank(text: str, hint: str | None) -> Rank:
    readings = readings_of(text, is_named_version=hint == VERSION)
    return _by_shape(text, hint)._replace(readings=tuple(readings))


def _by_shape(text: str, hint: str | None) -> Rank:
    version = read_version(text)
    is_named = hint == VERSION and version is not None
    if _DECIMAL.fullmatch(text) and not is_named and not _PADDED.fullmatch(text):
        return Rank(NUMBER if hint == NUMBER or not version else DECIMAL, (Decimal(text),), version)
    if hint == NAME:
        return _as_text(text, hint)
    # By its shape alone, it could be a version.
    if hint == IPV4 and (address := read_address(text)):
        return Rank(*address)
    if release := _HALF_YEAR.fullmatch(text):
        return Rank(WINDOWS, ((int(release[1]), int(release[2])),), version)
    if version and _MACOS_BUILD.fullmatch(text):
        return Rank(MACOS, (version.key,))
    if version and is_named and not _NO_VERSION.fullmatch(text):
        return _as_version(version)
    if measure := read_measure(text):
        return Rank(*measure)
    if version and (version.system or _has_version_shape(text)):
        return _as_version(version)
    # Beside a sure version, 1.2.13 and 2-1 are versions too.
    may_be_version = " " not in text.partition(" (")[0] and not _NO_VERSION.fullmatch(text)
    return _as_text(text, hint)._replace(version=version if may_be_version else None)


def _has_version_shape(text: str) -> bool:
    return bool(_VERSION_SHAPE.fullmatch(text)) and not (
        _LOOK_ALIKE.fullmatch(text) or _NO_VERSION.fullmatch(text)
    )


def _as_version(version: Version, readings: tuple[Reading, ...] = ()) -> Rank:
    return Rank(VERSION, (version.key,), version, readings)


def _as_text(text: str, hint: str | None) -> Rank:
    """pc-9 is before pc-10."""
    parts = re.split(r"([0-9]+)", text.casefold())
    key = tuple(int(part) if index % 2 else part for index, part in enumerate(parts))
    return Rank(NAME if hint == NAME else TEXT if _LABEL.fullmatch(text) else UNREAD, (key,))


def alike(ranks: Sequence[Rank]) -> list[Rank]:
    """With what the other values tell about those that could be of several kinds."""
    others = {each.kind: each for each in ranks if each.kind != DECIMAL}

    def settled(rank: Rank) -> Rank:
        if WINDOWS in others and rank.kind in (NUMBER, DECIMAL, VERSION):
            number = rank.version.upstream if rank.version else str(rank.keys[0])
            return Rank(WINDOWS, (_NUMBERED_RELEASES[number],)) if number in _NUMBERED_RELEASES else rank
        # The one name that both systems have used.
        if MACOS in others and rank.version and rank.version.upstream == "19H2":
            return Rank(MACOS, (rank.version.key,))
        if rank.kind == UNREAD and rank.version and VERSION in others:
            return _as_version(rank.version, rank.readings)
        # A range of addresses has the shape of a package's version.
        plain = rank.version.upstream if rank.version and not rank.version.is_package else ""
        if IPV4 in others and (address := read_address(plain)):
            return Rank(*address)
        if rank.kind == WITH_SECONDS and DURATION in others:
            hours, minutes, seconds = rank.keys[0]
            return Rank(DURATION, ((hours * 60 + minutes) * 60 + seconds,))
        if rank.kind not in (NUMBER, DECIMAL):
            return rank
        if VERSION in others and NUMBER not in others and rank.version:
            return _as_version(rank.version, rank.readings)
        if NAME in others:
            return _as_text(str(rank.keys[0]), NAME)
        # df prints nothing as 0, without a unit.
        if SIZE in others and rank.keys[0] == 0:
            return Rank(SIZE, (0, 0))
        return Rank(NUMBER, rank.keys) if NUMBER in others else rank

    return list(map(settled, ranks))


def unit_of(rank: Rank) -> str:
    """Only values with the same one have an order."""
    return rank.keys[0][0] if rank.kind == WITH_UNIT else rank.kind


def orders_of(ranks: Sequence[Rank]) -> Orders:
    ranks = alike(ranks)
    kinds = sorted({each.kind for each in ranks})
    if UNREAD in kinds and set(kinds) <= {UNREAD, TEXT}:
        return Orders(
            [[each.keys for each in ranks]],
            f"a value is {UNREAD}. Have the tool print plain numbers, or dates as 2026-12-31, "
            "or call the field 'version' or 'name' if it holds one",
            len({each.keys for each in ranks}) == 1,
        )
    if len(set(map(unit_of, ranks))) > 1 or (kinds == [LOCAL] and len(ranks) > 1):
        doubt = f"the values mix {' and '.join(kinds)}" if len(kinds) > 1 else "the values' units differ"
        if LOCAL in kinds:
            doubt = f"a value is {LOCAL}"
        keys = [(each.kind, each.keys) for each in ranks]
        return Orders([keys], f"{doubt}. Have the tool print plain numbers, or dates as 2026-12-31", False)
    versions = [each.version for each in ranks if each.version]
    others = list(other_orders([each.readings for each in ranks]))
    if kinds == [VERSION]:
        orders = _of_versions(versions)
        return Orders([*orders.keys, *others], LOOKS_ALIKE, orders.is_sound) if others else orders
    if kinds == [DECIMAL]:
        return Orders(
            [[each.keys[0] for each in ranks], [each.key for each in versions], *others],
            "the values may be decimals or versions. Use to_number() for decimals, "
            "or have the tool call the field 'version'",
        )
    if kinds == [LOCAL]:
        return Orders([[each.keys for each in ranks]], "")
    return Orders([[each.keys[way] for each in ranks] for way in (0, -1)], TWO_BASES)


def _of_versions(versions: list[Version]) -> Orders:
    if not any(each.is_package for each in versions):
        return Orders([[each.key for each in versions]], DISPUTED)
    systems, all_have_epochs = systems_of(versions), all(each.epoch is not None for each in versions)

    def keys(system: str, *, by_epoch: bool, by_bare: bool = False) -> list[Any]:
        return [
            (by_epoch and (each.epoch or 0), by_bare and each.bare, package_key(each, system))
            for each in versions
        ]

    if all(each.is_package for each in versions):
        # For dpkg, no epoch means 0. Lists from rpm leave it out.
        return Orders([keys(each, by_epoch=all_have_epochs or each == "dpkg") for each in systems], DISPUTED)
    # Beside a program's own versions no one rule holds, so an order counts only if `>` bears it out.
    for by_bare in (False, True):
        tried = [keys(each, by_epoch=False, by_bare=by_bare) for each in systems]
        if all(_agrees_with_comparing(versions, each) for each in tried):
            return Orders(tried, DISPUTED)
    return Orders(tried, DISPUTED, False)


def _agrees_with_comparing(versions: list[Version], keys: list[Any]) -> bool:
    ordered = [versions[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]
    for low, high in (*pairwise(ordered), *pairwise(each for each in ordered if each.is_package)):
        if low.epoch is None or high.epoch is None:
            low, high = low._replace(epoch=None), high._replace(epoch=None)
        if compare(low, high) not in (-1, 0) or compare(high, low) not in (0, 1):
            return False
    return True


def place_of_extreme(ranks: Sequence[Rank], *, highest: bool) -> int | str:
    """The index of the lowest or the highest, or why that cannot be told."""
    if all(each.kind == TEXT for each in ranks) and len({each.keys for each in ranks}) > 1:
        return "the values are text, whose order would only be the alphabet's. For that, use sort()"
    orders = orders_of(ranks)
    best, *others = (each.index((max if highest else min)(each)) for each in orders.keys)
    return best if orders.is_sound and all(each == best for each in others) else orders.doubt


def sorted_places(orders: Orders, *, reverse: bool = False) -> tuple[list[int], str | None]:
    """The values' indexes in order and, if that may be wrong, why."""
    first, *others = (sorted(range(len(each)), key=each.__getitem__, reverse=reverse) for each in orders.keys)
    return first, None if orders.is_sound and all(each == first for each in others) else orders.doubt
