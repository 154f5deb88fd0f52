"""Reading TOML that a person wrote, with messages that name what an editor or a web page put into it."""

import re
import tomllib
import unicodedata
from typing import Any

from sealrun_shared.errors import Invalid
from sealrun_shared.text import quoted

_LOOKS_LIKE = {"Zs": "a plain space", "Pi": "a straight quote", "Pf": "a straight quote", "Cf": "nothing"}


def parse_toml(text: str) -> dict[str, Any]:
    """Invalid's message follows "It is not valid TOML:", or the like."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Invalid(_pasted_or_saved_wrongly(text, str(error)) or _as_reported(str(error))) from error


def _pasted_or_saved_wrongly(text: str, complaint: str) -> str | None:
    """The parser stops at such a character, and says only where."""
    place = re.search(r"at line (\d+), column (\d+)\)$", complaint)
    if place is None:
        return None
    line, column = int(place[1]), int(place[2])
    rest = text.replace("\r\n", "\n").split("\n")[line - 1][column - 1 :]
    if rest.startswith("```"):
        return f"line {line} is a Markdown code fence. Remove it and the one that closes it."
    if rest.startswith("\r"):
        return "its lines end in a carriage return alone. Save it with Windows or Unix line ends."
    found = rest[:1]
    if found.isascii() or not (meant := _LOOKS_LIKE.get(unicodedata.category(found))):
        return None
    return (
        f"line {line}, column {column} has a {unicodedata.name(found).lower()} (U+{ord(found):04X}), "
        f"as text from a web page or a word processor often does. Replace it with {meant}."
    )


def _as_reported(complaint: str) -> str:
    return (
        f"{quoted(complaint, 200)}. Write each setting on a line of its own, with text in straight quotes. "
        "A Windows path takes 'single' ones."
    )
