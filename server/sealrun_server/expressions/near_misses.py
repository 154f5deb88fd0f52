"""Text that does not match to the letter, but would as its author probably meant it."""

import functools
import re
from collections.abc import Callable, Iterator

from sealrun_server.expressions.measures import network_around
from sealrun_server.expressions.parsing import LONGEST
from sealrun_server.expressions.patterns import as_patterns
from sealrun_server.expressions.values import Unknown

# A test of the reported text in lower case, and what is said if it passes.
_Reading = tuple[Callable[[str], object], str]
TEXT_TESTS: dict[str, Callable[[str, str], bool]] = {
    "eq": str.__eq__,
    "contains": str.__contains__,
    "starts_with": str.startswith,
    "ends_with": str.endswith,
}
# What each test lets stand before and after the text that is sought.
_AROUND = {"eq": ("", ""), "contains": ("*", "*"), "starts_with": ("", "*"), "ends_with": ("*", "")}
# Two pairs of digits are more often a time or a day than part of a MAC address.
_PAIRS = re.compile(r"(?!\d\d.\d\d.?$)[\da-f]{2}([:-][\da-f]{2}){1,5}[:-]?", re.ASCII)
_IPV4 = re.compile(r"\d{1,3}(\.\d{1,3}){3}", re.ASCII)
_PATCH = re.compile(r"(?:kb[ -]?)?(\d{6,7})", re.ASCII)
_ANY_PATCH = re.compile(r"v?((?:\d+\.)+)[x*](\.[x*])*")
_SYNONYMS = ({"x86_64", "x86-64", "amd64", "x64"}, {"arm64", "aarch64"})


def near_miss(label: str, test: str, text: str, sought: str) -> Unknown | None:
    """`test` is a function's name, eq, or item for an item of a list that contains() searches."""
    for matches, why in _readings(test, sought) if len(sought) <= LONGEST else ():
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


def in_longer_address(label: str, test: str, text: str, sought: str) -> Unknown | None:
    """For text that does hold what is sought, as 10.0.0.15 holds 10.0.0.1."""
    if test != "contains" or not _IPV4.fullmatch(sought):
        return None
    if re.search(rf"(?<!\d){re.escape(sought)}(?!\d)", text):
        return None
    return Unknown(
        f"{label} has that only as part of a longer number. Write contains(to_array(FIELD), …) for the whole "
        "value. To count that as a match, put the test in exact(…)"
    )


@functools.lru_cache(maxsize=256)
def _readings(test: str, sought: str) -> tuple[_Reading, ...]:
    return tuple(_read(test, sought)) if any(map(str.isalnum, sought)) else ()


def _read(test: str, sought: str) -> Iterator[_Reading]:
    if test == "item":
        start, end = (r"(?<![^\W_])" * sought[0].isalnum(), r"(?![^\W_])" * sought[-1].isalnum())
        why = "holds that text, but contains() looks for a whole item. Write LIST[?contains(@, 'text')]"
        yield re.compile(start + re.escape(sought.lower()) + end).search, why
        return
    yield from _spellings(test, sought.lower())
    for matches in as_patterns(sought, *_AROUND[test]):
        yield matches, "could match as a pattern, but there are none. Use contains(), starts_with() and ||"


def _spellings(test: str, sought: str) -> Iterator[_Reading]:
    before, after = _AROUND[test]

    def like(*spellings: str) -> Callable[[str], object]:
        return lambda text: any(TEXT_TESTS[test](text, each) for each in spellings)

    def version(number: str, end: str) -> Callable[[str], object]:
        return re.compile((r"(?<![\d.])" if before else r"^(\d+:|v)?") + re.escape(number) + end).search

    if "\\\\" in sought:
        yield like(sought.replace("\\\\", "\\")), "matches only with single backslashes. Write each one once"
    if "/" in sought:
        # to_string() doubles them.
        paths = [sought.replace("/", each) for each in ("\\", "\\\\")]
        yield like(*paths), "matches only with backslashes. Write the path as it is reported"
    if test == "eq":
        why = "matches only without its domain or folder. Write all of it, or use contains()"
        yield lambda text: sought in (text.rpartition("\\")[2], text.partition("@")[0]), why
    if patch := _PATCH.fullmatch(sought):
        why = "is that update in another spelling. Write it as it is reported, as in 'KB5034441'"
        yield like(f"kb{patch[1]}", f"kb {patch[1]}", patch[1]), why
    if _PAIRS.fullmatch(sought):
        others = [re.sub("[:-]", each, sought) for each in ":-"]
        yield like(*others), "matches only with another separator. Write the text as it is reported"
    for names in (each for each in _SYNONYMS if sought in each):
        yield like(*names), "is that architecture by another name. Write it as it is reported"
    if test != "eq" and re.match(r"v\d+\.", sought):
        why = "matches only without the v. Write the version as it is reported"
        yield version(sought[1:], "" if after else "$"), why
    if test == "starts_with" and sought[0].isdigit():
        why = "starts with an epoch or a v. For a version and all within it, use == as in == '2.39'"
        yield re.compile(r"(\d+:|v)(?=\d+\.)" + re.escape(sought)).match, why
    if family := _ANY_PATCH.fullmatch(sought):
        why = (
            "matches only as a pattern. For a version and all within it, leave out the rest, as in == '2.39'"
        )
        yield version(family[1], ""), why
