"""Text that does not match to the letter, but would as its author probably meant it."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterator

from sealrun_server.expressions.measures import network_around
from sealrun_server.expressions.values import Unknown

# A test of the reported text in lower case, and what is said if it passes.
_Reading = tuple[Callable[[str], object], str]
# What each test lets stand before and after the text that is sought.
_AROUND = {"eq": ("", ""), "contains": ("*", "*"), "starts_with": ("", "*"), "ends_with": ("*", "")}
_ALTERNATIVES = re.compile(r"(?<=[^\s|])\|(?=[^\s|])")
# Two pairs of digits are more often a time or a day than part of a MAC address.
_PAIRS = re.compile(r"(?!\d\d.\d\d.?$)[\da-f]{2}([:-][\da-f]{2}){1,5}[:-]?", re.ASCII)
_BEFORE_VERSION = r"(\d+:|v)(?=\d+\.)"
_ANY_PATCH = re.compile(r"(\d+(?:\.\d+)*\.)[x*]")
_GROUP = re.compile(r"(\^?)\(([^()]+\|[^()]+)\)(\$?)")
_ANY_RUN = re.compile(r"(\.|\\[sdw])[*+]")
# [Cc], once it is in lower case.
_EITHER_CASE = re.compile(r"\[([^\W\d_])\1]")
# Not the sign in 10%.
_LIKE = re.compile(r"%[^%]+|[^%]*[^%\d\s]%")
_SYNONYMS = ({"x86_64", "x86-64", "amd64", "x64"}, {"arm64", "aarch64"})
_LONGEST = 100


def near_miss(label: str, test: str, text: str, sought: str) -> Unknown | None:
    """`test` is a function's name, eq, or item for an item of a list that contains() searches."""
    for matches, why in _readings(test, sought) if len(sought) <= _LONGEST else ():
        if matches(text.lower()):
            return Unknown(f"{label} {why}. To count that as no match, put the test in exact(…)")
    return None


def in_network(label: str, text: str, sought: str) -> Unknown | None:
    if not (network := network_around(text, sought)):
        return None
    # Most devices have addresses of both families, between which there is no order.
    family = f"contains(FIELD, '{'.' if network.version == 4 else ':'}')"
    return Unknown(
        f"{label} is in the network {network}, but is not the same address. To test for a network, write "
        f"{family} && FIELD >= '{network[0]}' && FIELD <= '{network[-1]}'. To count that as no match, "
        "put the test in exact(…)"
    )


@functools.lru_cache(maxsize=256)
def _readings(test: str, sought: str) -> tuple[_Reading, ...]:
    return tuple(_read(test, sought.lower())) if any(map(str.isalnum, sought)) else ()


def _read(test: str, sought: str) -> Iterator[_Reading]:
    if test == "item":
        start, end = (r"(?<![^\W_])" * sought[0].isalnum(), r"(?![^\W_])" * sought[-1].isalnum())
        why = "holds that text, but contains() looks for a whole item. Write LIST[?contains(@, 'text')]"
        yield re.compile(start + re.escape(sought) + end).search, why
        return
    before, after = _AROUND[test]

    def like(*spellings: str) -> Callable[[str], object]:
        return _any_of([before + each + after for each in spellings])

    if "\\\\" in sought:
        yield like(sought.replace("\\\\", "\\")), "matches only with single backslashes. Write each one once"
    if "/" in sought:
        # to_string() doubles them.
        paths = [sought.replace("/", each) for each in ("\\", "\\\\")]
        yield like(*paths), "matches only with backslashes. Write the path as it is reported"
    if test != "eq" and re.match(r"v\d+\.", sought):
        start, end = r"(?<![\d.])" if before else r"^(\d+:)?", "" if after else "$"
        why = "matches only without the v. Write the version as it is reported"
        yield re.compile(start + re.escape(sought[1:]) + end).search, why
    if _PAIRS.fullmatch(sought):
        others = [re.sub("[:-]", each, sought) for each in ":-"]
        yield like(*others), "matches only with another separator. Write the text as it is reported"
    if test == "starts_with" and sought[0].isdigit():
        why = "starts with an epoch or a v. For a version and all within it, use == as in == '2.39'"
        yield re.compile(_BEFORE_VERSION + re.escape(sought)).match, why
    if test == "eq" and (version := _ANY_PATCH.fullmatch(sought)):
        why = (
            "matches only as a pattern. For a version and all within it, leave out the rest, as in == '2.39'"
        )
        yield re.compile(f"({_BEFORE_VERSION})?{re.escape(version[1])}").match, why
    for names in (each for each in _SYNONYMS if sought in each):
        yield like(*names), "is that architecture by another name. Write it as it is reported"
    patterns = _as_patterns(sought, before, after)
    # Windows ends the names of hidden shares and of computers' accounts in that way.
    is_name = test == "eq" and patterns == [sought.removesuffix("$")]
    if "*" in sought or not (is_name or patterns == [before + sought + after]):
        why = "could match as a pattern, but there are none. Use contains(), starts_with() and ||"
        yield _any_of(patterns), why


def _as_patterns(sought: str, before: str, after: str) -> list[str]:
    """The marks of regular expressions and of SQL's LIKE, as wildcards."""
    if sought[0] == sought[-1] == "%" or (not (before or after) and _LIKE.fullmatch(sought)):
        sought = sought.replace("%", "*")
    sought = sought.removeprefix("(?i)")
    if group := _GROUP.fullmatch(sought):
        sought = "|".join(group[1] + each + group[3] for each in group[2].split("|"))
    sought = _EITHER_CASE.sub(r"\1", _ANY_RUN.sub("*", sought))
    return [
        (each[1:] if each.startswith("^") else before + each).removesuffix("$")
        + after * (not each.endswith("$"))
        for each in _ALTERNATIVES.split(sought)
    ]


def _any_of(patterns: list[str]) -> Callable[[str], object]:
    # The library's translation never backtracks far, however many stars there are.
    return re.compile("|".join(fnmatch.translate(each.replace("[", "[[]")) for each in patterns)).match
