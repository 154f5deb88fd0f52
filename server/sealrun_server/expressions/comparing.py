"""One comparison of two values: true, false, or Unknown with the reason and the remedy."""

import operator
import re
from typing import Any, NamedTuple

from sealrun_server.expressions import ordering
from sealrun_server.expressions.look_alikes import LOOKS_ALIKE, other_orders
from sealrun_server.expressions.measures import (
    AMOUNTS,
    DATE,
    IPV4,
    IPV6,
    LOCAL,
    UNZONED,
    WITH_UNIT,
    ZONED,
    is_same_address,
)
from sealrun_server.expressions.near_misses import in_network, near_miss
from sealrun_server.expressions.ordering import (
    DECIMAL,
    NAME,
    NUMBER,
    TEXT,
    UNREAD,
    VERSION,
    WINDOWS,
    Rank,
    rank_of,
)
from sealrun_server.expressions.values import Unknown
from sealrun_server.versions import (
    Version,
    are_java_spellings,
    are_windows_spellings,
    compare,
    is_within,
    read_version,
)

OPERATORS = {name: getattr(operator, name) for name in ("lt", "gt", "eq", "ne")}
OPERATORS |= {"lte": operator.le, "gte": operator.ge}
_KINDS = {str: TEXT, list: "a list", bool: "true or false", int: NUMBER, float: NUMBER}
_LONGEST = 200
_LOST_ZERO = "as a number, the version 17.10 becomes 17.1. Give it as text, in a parameter of type string"
_DAY = re.compile(r"\d{4}(-\d\d){0,2}", re.ASCII)
_DATED = re.compile(r"\d{4}-\d\d(-\d\d([T ].*)?)?", re.ASCII)
_YEAR_AND_NUMBER = re.compile(r"\d{4}-\d[\w.+~]*", re.ASCII)
_PREFIX = re.compile(r"[A-Za-z][A-Za-z _-]{0,39}(?<! -)(?=\d)")
_PLAIN = re.compile(r"v?(0|[1-9]\d*)(\.\d+)*", re.ASCII)
_DOTTED = re.compile(r"(\d+:)?v?\d+\.\d", re.ASCII)


class Typed(str):
    """A bare number as it was typed: as a version, 120.10 is not 120.1."""


def kind_of(value: Any) -> str:
    if isinstance(value, Typed):
        return NUMBER
    return "null" if value is None else _KINDS.get(type(value), "an object")


def nearly(label: str) -> Unknown:
    return Unknown(
        f"{label} matches only if capitals or punctuation are ignored. Write the text as it is reported, "
        "or compare lower(FIELD) with text in lower case. To count that as no match, put the test in exact(…)"
    )


def _loosely(text: str) -> str:
    return text.lower().strip('"').removesuffix(".").rstrip(":/\\") or text


class Comparison(NamedTuple):
    operator: str
    # What a message calls the value, and what its name says that it holds.
    label: str
    hint: str | None
    # The bound is a person's, who may leave out its last parts, and not another reported value.
    is_asked: bool
    # The author has said that text must match to the letter.
    is_exact: bool = False

    def of(self, value: Any, bound: Any) -> bool | Unknown:
        kinds, is_equality = {kind_of(value), kind_of(bound)}, self.operator in ("eq", "ne")
        if kinds == {NUMBER}:
            if isinstance(bound, Typed):
                bound = float(bound) if "." in bound else int(bound)
            return bool(OPERATORS[self.operator](value, bound))
        if kinds == {TEXT}:
            if is_equality and not self.is_exact and is_same_address(value.strip(), bound.strip()):
                return self._by(0)
            if not (is_equality and self.is_asked) or self.is_exact:
                return self._of_texts(value, bound, is_equality)
            # A script's line ends in a line break, which nobody means.
            value, bound = value.strip(), bound.strip()
            if doubt := in_network(self.label, value, bound):
                return doubt
            answer = self._of_texts(value, bound, is_equality)
            if answer != self._by(1):
                return answer
            if abs(len(value) - len(bound)) < 4 and _loosely(value) == _loosely(bound):
                return nearly(self.label)
            return near_miss(self.label, "eq", value, bound) or answer
        if kinds == {TEXT, NUMBER}:
            return self._of_text_and_number(value, bound)
        if is_equality and (len(kinds) == 1 or "null" in kinds):
            return self._by(value != bound)
        remedy = ""
        if "a list" in kinds and len(kinds) > 1:
            remedy = (
                ". Use contains(LIST, VALUE), or put the comparison in a filter, as in LIST[?free_gb < 10]"
            )
        elif kinds == {TEXT, "true or false"}:
            remedy = (
                ". Compare it with the text as it is reported, as in == 'True'"
                if isinstance(value, str)
                else ". Write true and false without quotes"
            )
        return self._unlike(kind_of(value), kind_of(bound), remedy)

    def _of_text_and_number(self, value: Any, bound: Any) -> bool | Unknown:
        ours, theirs = (
            rank_of(str(each) if isinstance(each, str) else each, self.hint) for each in (value, bound)
        )
        if not (ours and theirs):
            return self._unlike(kind_of(value), kind_of(bound))
        if self.operator in ("eq", "ne"):
            ours, theirs = _for_equality(ours), _for_equality(theirs)
        if VERSION in (ours.kind, theirs.kind) and WINDOWS not in (ours.kind, theirs.kind):
            version, limit = read_version(str(value)), read_version(str(bound))
            # 5 is not simply another version than "5 of 7".
            if version and limit and all(_is_surely_version(str(each)) for each in (value, bound)):
                answer = self._of_versions(version, limit)
                return answer if self._holds_with_zeros(value, bound, answer) else self._no_order(_LOST_ZERO)
        ours, theirs = (
            each._replace(kind=NUMBER) if each.kind == DECIMAL else each for each in (ours, theirs)
        )
        ours, theirs = ordering.alike([ours, theirs])
        if self.operator in ("eq", "ne") and ours.kind == theirs.kind == VERSION:
            return self._unlike(kind_of(value), kind_of(bound), ". Write both in quotes")
        return self._of_ranks(ours, theirs)

    def _holds_with_zeros(self, value: Any, bound: Any, answer: bool | Unknown) -> bool:
        """The number 17.1 may have been written as 17.10."""
        ours, theirs = (
            read_version(f"{each}0" if isinstance(each, float) else str(each)) for each in (value, bound)
        )
        return not (ours and theirs) or self._of_versions(ours, theirs) == answer

    def _of_texts(self, value: str, bound: str, is_equality: bool) -> bool | Unknown:
        if value == bound or (is_equality and (self.hint == NAME or max(len(value), len(bound)) > _LONGEST)):
            return self._by(value != bound)
        hint = self.hint
        if not is_equality:
            # A package's 2021-10 looks like a month, but not beside 2021-9.
            if _YEAR_AND_NUMBER.fullmatch(value) and _YEAR_AND_NUMBER.fullmatch(bound):
                value, bound, hint = f"0:{value}", f"0:{bound}", VERSION
            # As in OpenSSH_9.2 and OpenSSH_10.0.
            elif (start := _shared_name(value, bound, hint)) and _rank(value, hint).kind != LOCAL:
                value, bound, hint = value[start:], bound[start:], None if hint == NAME else hint
        if _DATED.fullmatch(value) and _DAY.fullmatch(bound) and _is_date(value[:10]) and _is_date(bound):
            if self.is_asked and value.startswith(bound):
                return self._inside("Write >= with the first day that you want")
            if value.startswith(bound) or bound.startswith(value):
                return self._no_order("one lies within the other. Write both to the same precision")
            return self._by(_sign(value, bound))
        ranks = [_rank(value, hint), _rank(bound, hint)]
        ours, theirs = ordering.alike([*map(_for_equality, ranks)] if is_equality else ranks)
        kinds = {ours.kind, theirs.kind}
        lacks_unit = bool(kinds & {NUMBER, DECIMAL} and kinds & AMOUNTS.keys()) or kinds == {ZONED, UNZONED}
        if is_equality and not lacks_unit:
            are_versions = ours.kind in (VERSION, DECIMAL)
            if (
                ordering.unit_of(ours) != ordering.unit_of(theirs)
                or ours.kind in (TEXT, LOCAL, UNREAD)
                or (are_versions and not (_is_surely_version(value) and _is_surely_version(bound)))
            ):
                return self._by(1)
        return self._of_ranks(ours, theirs)

    def _of_ranks(self, ours: Rank, theirs: Rank) -> bool | Unknown:
        if LOCAL in (ours.kind, theirs.kind):
            return Unknown(
                f"{self.label} or its bound is {LOCAL}, which has no sure order. "
                "Use plain numbers, or dates as 2026-12-31"
            )
        if UNREAD in (ours.kind, theirs.kind):
            may_be_versions = ours.version and theirs.version
            return Unknown(
                f"{self.label} or its bound is {UNREAD}. Use == or contains(), "
                "or have the tool print plain numbers, or dates as 2026-12-31"
                + ". For versions, write the bound with a v, as in 'v1.2.13'"
                * bool(may_be_versions)
            )
        if ordering.unit_of(ours) != ordering.unit_of(theirs):
            return self._unlike(ours.kind, theirs.kind, _how_to_write(ours.kind, theirs.kind))
        if ours.kind in (TEXT, NAME):
            return Unknown(
                f"{self.label} is text, whose order would only be the alphabet's. Use == or contains()"
            )
        if ours.kind in (IPV4, IPV6) and self.operator not in ("eq", "ne"):
            # Its prefix makes an address neither higher nor lower.
            return self._by(_sign(ours.keys[0][0], theirs.keys[0][0]))
        if ours.kind in (VERSION, DECIMAL) and ours.version and theirs.version:
            answer = self._of_versions(ours.version, theirs.version)
            answers = (self._by(_sign(*keys)) for keys in other_orders([ours.readings, theirs.readings]))
            if self.operator not in ("eq", "ne") and any(each != answer for each in answers):
                return self._no_order(LOOKS_ALIKE)
            if ours.kind == VERSION or answer == self._by(_sign(ours.keys, theirs.keys)):
                return answer
            return Unknown(
                f"{self.label} may be a decimal or a version, and the answer depends on which. "
                "Write a decimal without quotes, and a version with a v, as in 'v9.5'"
            )
        first, *others = (self._by(_sign(*pair)) for pair in zip(ours.keys, theirs.keys, strict=True))
        return first if all(each == first for each in others) else self._no_order(ordering.TWO_BASES)

    def _of_versions(self, version: Version, bound: Version) -> bool | Unknown:
        if are_java_spellings(version, bound):
            return self._no_order(
                "Java numbers one release in several ways. Write the bound as the device does"
            )
        if are_windows_spellings(version, bound):
            return self._no_order(
                "Windows numbers one release in several ways. Write the bound as the device does, "
                "where Windows 11 starts at '10.0.22000'"
            )
        sign = compare(version, bound)
        if self.is_asked and sign in (1, None) and is_within(version, bound):
            return self._inside("Write >= with the first version that you want")
        if sign is None:
            may_be_equal = (
                version.bare == bound.bare or bound.upstream == f"{version.upstream}.{version.revision}"
            )
            is_settled = self.operator in ("eq", "ne") and not may_be_equal
            return self._by(1) if is_settled else self._no_order(ordering.DISPUTED)
        return self._by(sign)

    def _inside(self, remedy: str) -> bool | Unknown:
        """14.2 is 14, and is at most 14. Whether it is above 14, people disagree."""
        if self.operator != "gt":
            return self._by(0)
        return Unknown(
            f"{self.label} starts with the bound, so > may or may not be meant to include it. {remedy}"
        )

    def _by(self, sign: int) -> bool:
        return bool(OPERATORS[self.operator](sign, 0))

    def _no_order(self, why: str) -> Unknown:
        return Unknown(f"{self.label} cannot be compared: {why}")

    def _unlike(self, ours: str, theirs: str, remedy: str = "") -> Unknown:
        return Unknown(f"{self.label} is {ours}, which cannot be compared with {theirs}{remedy}")


def _rank(text: str, hint: str | None) -> Rank:
    rank = rank_of(text, hint)
    assert rank
    return rank


def _for_equality(rank: Rank) -> Rank:
    """1.2.13 may be a date, but equals the same texts either way."""
    return Rank(VERSION, (rank.version.key,), rank.version) if rank.kind == UNREAD and rank.version else rank


def _is_date(text: str) -> bool:
    return text.isdigit() or _rank(text, None).kind == DATE


def _how_to_write(ours: str, theirs: str) -> str:
    """The remedy for a bound of another kind than the value."""
    if ours in (NUMBER, DECIMAL) and theirs in AMOUNTS:
        return ". Write the bound as a plain number in the field's own unit, without quotes"
    if ours == theirs == WITH_UNIT:
        return " of another kind. Write the bound in the unit that the device reports"
    if ours in AMOUNTS:
        return f". Write the bound in quotes and with its unit, as in '{AMOUNTS[ours]}'"
    if ours == ZONED:
        return ". Write the bound as '2027-01-04T12:00Z', '2027-01-04T12:00+01:00' or '2027-01-04'"
    if ours in (DATE, UNZONED):
        return f". Write the bound as '2027-01-04{'T12:00' * (ours == UNZONED)}'"
    return "" if TEXT in (ours, theirs) else ". Write the bound in the way that the device writes the value"


def _shared_name(value: str, bound: str, hint: str | None) -> int:
    """The length of the name that both have before a version. Not of the Q in Q4, or the UTC- in UTC-3.5."""
    ours, theirs = _PREFIX.match(value), _PREFIX.match(bound)
    if not (ours and theirs and ours[0] == theirs[0]):
        return 0
    for rest in (value[ours.end() :], bound[ours.end() :]):
        kind = _rank(rest, VERSION if hint == VERSION else None).kind
        if kind not in (VERSION, WINDOWS) and (kind != DECIMAL or "." not in rest or ours[0].endswith("-")):
            return 0
    return ours.end()


def _is_surely_version(text: str) -> bool:
    """Unlike 007 or 7-Zip, which equal only themselves."""
    return bool(_PLAIN.fullmatch(text := text.strip()) or _DOTTED.match(text))


def _sign(ours: Any, theirs: Any) -> int:
    return int(ours > theirs) - int(ours < theirs)
