"""Text that does not match to the letter, but would as its author probably meant it."""

import fnmatch
import functools
import re
from collections.abc import Callable, Iterator

from sealrun_server.expressions.values import Unknown

# A test of the reported text in lower case, and what is said if it passes.
_Reading = tuple[Callable[[str], object], str]
# What each test lets stand before and after the text that is sought.
_AROUND = {"eq": ("", ""), "contains": ("*", "*"), "starts_with": ("", "*"), "ends_with": ("*", "")}
_ALTERNATIVES = re.compile(r"(?<=[^\s|])\|(?=[^\s|])")
_PAIRS = re.compile(r"[\da-f]{2}([:-][\da-f]{2}){1,5}[:-]?", re.ASCII)
_BEFORE_VERSION = r"(\d+:|v)(?=\d+\.)"
_SYNONYMS = ({"x86_64", "x86-64", "amd64", "x64"}, {"arm64", "aarch64"})
_LONGEST = 100


def near_miss(label: str, test: str, text: str, sought: str) -> Unknown | None:
    """`test` is a function's name, eq, or item for an item of a list that contains() searches."""
    for matches, why in _readings(test, sought) if len(sought) <= _LONGEST else ():
        if matches(text.lower()):
            return Unknown(f"{label} {why}. To count that as no match, put the test in exact(…)")
    return None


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
    if _PAIRS.fullmatch(sought):
        others = [re.sub("[:-]", each, sought) for each in ":-"]
        yield like(*others), "matches only with another separator. Write the text as it is reported"
    if test == "starts_with" and sought[0].isdigit():
        why = "starts with an epoch or a v. For a version and all within it, use == as in == '2.39'"
        yield re.compile(_BEFORE_VERSION + re.escape(sought)).match, why
    for names in (each for each in _SYNONYMS if sought in each):
        yield like(*names), "is that architecture by another name. Write it as it is reported"
    patterns = _as_patterns(sought, before, after)
    if "*" in sought or patterns != [before + sought + after]:
        why = "matches only as a pattern, and there are none. Use contains(), starts_with() and ||"
        yield _any_of(patterns), why


def _as_patterns(sought: str, before: str, after: str) -> list[str]:
    """The marks of regular expressions and of SQL's LIKE, as wildcards."""
    if sought[0] == sought[-1] == "%":
        sought = f"*{sought[1:-1]}*"
    return [
        (each[1:] if each[0] == "^" else before + each).removesuffix("$") + after * (each[-1] != "$")
        for each in _ALTERNATIVES.split(sought.replace(".*", "*"))
    ]


def _any_of(patterns: list[str]) -> Callable[[str], object]:
    # The library's translation never backtracks far, however many stars there are.
    return re.compile("|".join(fnmatch.translate(each.replace("[", "[[]")) for each in patterns)).match
