"""What a text would match if it were a wildcard, a pattern for SQL's LIKE or a regular expression."""

import fnmatch
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import re2

# As a class of letters, [WARN] or [kworker/0] would be found in nearly any text.
_LABEL = re.compile(r"\s*\[(?![!^]|.-.)[^\[\]]+]\s*")
# Not the sign in 10%, %20 or %s.
_LIKE = re.compile(r"%.{3,}|(?!(.*\s)?[\d.,]*\d ?%$).+%")
_WILDCARD = re.compile(r"[*?]|\[.+]")
_OR = r"(?<=[^\s|])\|(?=[^\s|])"
# Dots, plus signs and parentheses alone are common in names, as in "Visual C++ 14.0 (x64)".
_REGULAR = re.compile(rf"{_WILDCARD.pattern}|{_OR}|^\^|\$$|[.)]\+|\\[dsw.]|\{{\d[\d,]*}}")
# RE2, which never backtracks, cannot try these.
_LOOKS_AROUND = re.compile(r"\(\?<?[=!]")
# For each, since they are cached.
_MOST_BYTES = 256 * 1024


def may_be_pattern(value: object) -> bool:
    return isinstance(value, str) and bool("%" in value or _REGULAR.search(value))


def as_patterns(sought: str, before: str, after: str) -> Iterator[Callable[[str], object]]:
    """Tests of text in lower case. `before` and `after` are * where other text may stand there."""
    is_whole = not (before or after)
    if not is_whole and _LABEL.fullmatch(sought):
        return
    if _LOOKS_AROUND.search(sought):
        yield lambda _: True
    wildcard = sought.replace("%", "*").replace("_", "?") if _LIKE.fullmatch(sought) else sought
    if _WILDCARD.search(wildcard):
        # The library's translation never backtracks far, however many stars there are.
        parts = (fnmatch.translate(before + each + after) for each in re.split(_OR, wildcard.lower()))
        yield re.compile("|".join(parts)).match
    # Windows ends the names of hidden shares and of computers' accounts with $.
    if _REGULAR.search(sought.removesuffix("$") if is_whole else sought) and not _LABEL.fullmatch(sought):
        options = re2.Options()
        options.case_sensitive, options.log_errors, options.never_capture = False, False, True
        options.max_mem = _MOST_BYTES
        with suppress(re2.error):
            search = re2.compile(sought.encode(errors="replace"), options).search
            yield lambda text: search(text.encode(errors="replace"))
