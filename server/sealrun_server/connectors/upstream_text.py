"""Another product's words and values, made fit for a definition. They are data, and never a template."""

import re
import unicodedata
from typing import Any

from sealrun_shared.text import cut, visible

_ODD_SPACE = re.compile(r"[^\S\n ]")
_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def prose(value: Any, limit: int) -> str:
    """At most `limit` characters, none of them invisible. What is not text counts as empty."""
    if not isinstance(value, str):
        return ""
    text = visible(_ODD_SPACE.sub(" ", value[: limit * 2].replace("\r\n", "\n")).strip(), keep="\n")
    return text if len(text) <= limit else f"{cut(text, limit - 1).rstrip()}…"


def line(value: Any, limit: int) -> str:
    """The first paragraph on one line, without a closing period."""
    return " ".join(prose(value, limit).partition("\n\n")[0].split()).rstrip(". ")


def words(name: str) -> list[str]:
    """listUserIDs, list-user-ids and LIST_USER_IDS give the same."""
    plain = unicodedata.normalize("NFKD", name[:1000]).encode("ascii", "ignore").decode()
    return re.findall("[a-z0-9]+", _WORD_START.sub(" ", plain).lower())


def literal(text: str) -> str:
    """A template that comes to exactly this text, whatever stands next to it."""
    return re.sub("[{}]", r"{{'\g<0>'}}", text)
