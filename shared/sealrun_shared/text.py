"""Showing text that came from a person, a model or a device."""

import re
from collections.abc import Sequence

# Beyond what str.isprintable knows: fillers and variation selectors that draw nothing.
_BLANK_LOOKING = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_NOT_PLAIN_ASCII = re.compile(r"[^ -~]")
_PICTURE = (
    "[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23fa\u24c2\u25aa-\u27bf\u2934\u2935"
    "\u2b05-\u2b55\u3030\u303d\u3297\u3299\U0001f004-\U0001faff]\ufe0f?"
)
# Tag characters can spell hidden words, so only the three flags that are made of them count.
_TAGGED_FLAGS = "|".join(
    "\U0001f3f4" + "".join(chr(0xE0000 + ord(letter)) for letter in f"{region}\x7f")
    for region in ("gbeng", "gbsct", "gbwls")
)
# Each of these is drawn as one picture, with invisible characters among its parts.
_EMOJI = (
    f"{_TAGGED_FLAGS}|[\U0001f1e6-\U0001f1ff]{{2}}|[0-9#*]\ufe0f\u20e3"
    f"|{_PICTURE}(?:[\U0001f3fb-\U0001f3ff]|\u200d{_PICTURE}){{0,8}}"
)
_LONGEST_EMOJI = 32
_EMOJI_OR_OTHER = re.compile(f"{_EMOJI}|[^ -~]")


def visible(text: str, keep: str = "", *, exact: bool = False) -> str:
    """Spell out control, invisible and direction-changing characters, apart from those in `keep`.

    An emoji stays whole, unless `exact` says that the reader must see each character, as in code to approve.
    """

    def spell(match: re.Match[str]) -> str:
        found = match[0]
        if len(found) > 1 or found in keep or (found.isprintable() and not _BLANK_LOOKING.match(found)):
            return found
        return f"<U+{ord(found):04X}>"

    # Looking for emoji is slow, and matters only where one could have an invisible part.
    has_joins = not exact and any(part in text for part in "\u200d\ufe0f\U000e007f")
    return (_EMOJI_OR_OTHER if has_joins else _NOT_PLAIN_ASCII).sub(spell, text)


def printable(text: str) -> str:
    """With a space for each character that cannot be printed and is no part of an emoji."""
    return _EMOJI_OR_OTHER.sub(lambda found: found[0] if found[0][0].isprintable() else " ", text)


def cut(text: str, limit: int) -> str:
    """At most `limit` characters from the start, without a part of an emoji at the end."""
    if len(text) > limit:
        for found in _EMOJI_OR_OTHER.finditer(text, 0, limit + _LONGEST_EMOJI):
            if found.end() > limit:
                return text[: min(found.start(), limit)]
    return text[:limit]


def quoted(value: object, limit: int = 80) -> str:
    """A short, harmless rendering of someone's value for use inside a message."""
    text = str(value)
    return f"'{visible(cut(text, limit))}{'…' if len(text) > limit else ''}'"


def in_columns(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
