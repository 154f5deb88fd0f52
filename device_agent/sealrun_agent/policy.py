"""`policy.toml`: the limits that a local administrator sets, and can change while the device agent runs."""

import functools
import json
import os
import re
import stat
import sys
from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from sealrun_agent.home import is_protected
from sealrun_shared import limits
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.text import quoted
from sealrun_shared.tool import Risk, Role

FILE_NAME = "policy.toml"
_MOST_BYTES = 64 * limits.KIB
_MOST_PATTERNS = 50
_PATTERN = re.compile(r"[a-z0-9_.*?-]{1,256}")
# Notepad adds ".txt" unasked. To overlook such a file would lift every limit in it.
_MISNAMED = re.compile(r"(policy|policies)(\.toml)?(\.(txt|toml|tml|ya?ml|json|ini|conf))?", re.IGNORECASE)

Choice = TypeVar("Choice", bound=StrEnum)


class Policy(Struct, frozen=True):
    max_risk: Risk = Risk.HIGH
    roles: frozenset[Role] = frozenset(Role)
    # None for any.
    tools: tuple[str, ...] | None = None
    ask_first: bool = False


def load_policy(folder: Path, names: Iterable[str]) -> Policy:
    """`names` is the folder's listing. Raises Invalid with the cause."""
    found = [name for name in names if _MISNAMED.fullmatch(name)]
    if not found:
        return Policy()
    if misnamed := [name for name in found if name != FILE_NAME]:
        raise Invalid(f"Its file is named {quoted(min(misnamed))}. Rename it to {FILE_NAME}, or remove it.")
    path = folder / FILE_NAME
    try:
        if not stat.S_ISREG(os.lstat(path).st_mode):
            raise Invalid("It is a link or a folder. Put an ordinary file in its place.")
        if not is_protected(path):
            remedy = (
                "`icacls /reset` and `takeown /a`" if sys.platform == "win32" else "`chown` and `chmod 600`"
            )
            raise Invalid(
                f"Another account owns it or can change it. Check what it says, then mend that with {remedy}."
            )
        with path.open("rb") as file:
            return parse_policy(file.read(_MOST_BYTES + 1))
    except OSError as error:
        raise Invalid(f"It cannot be read ({error.strerror}). Check the file and the disk.") from error


@functools.lru_cache(maxsize=1)
def parse_policy(content: bytes) -> Policy:
    # Loaded on first use, to keep an idle device agent small.
    from sealrun_shared.toml_text import parse_toml

    if len(content) > _MOST_BYTES:
        raise Invalid(f"It is over the limit of {_MOST_BYTES // limits.KIB} KiB. Shorten it.")
    # Every valid setting is ASCII, so a byte that cannot be decoded passes only in a comment.
    text = content.decode(json.detect_encoding(content), errors="replace")
    if not text.strip():
        raise Invalid("It is empty, as after a save that failed. Write its settings again, or remove it.")
    try:
        settings = parse_toml(text)
    except Invalid as error:
        raise Invalid(f"It is not valid TOML: {error.message}") from error
    for name in settings:
        if name not in (known := Policy.__struct_fields__):
            raise Invalid(
                f"It has no setting {quoted(name)}.{did_you_mean(name, known)} Use: {', '.join(known)}."
            )
    ask_first = settings.get("ask_first", False)
    if not isinstance(ask_first, bool):
        raise Invalid(f"ask_first cannot be {quoted(ask_first)}. Write true or false, without quotes.")
    return Policy(
        choose(Risk, "max_risk", settings.get("max_risk", Risk.HIGH)),
        frozenset(choose(Role, "roles", each) for each in _texts("roles", settings.get("roles", list(Role)))),
        _patterns(_texts("tools", settings["tools"])) if "tools" in settings else None,
        ask_first,
    )


def choose(kind: type[Choice], setting: str, value: object) -> Choice:
    by_letters = {choice.replace("_", ""): choice for choice in kind}
    letters = re.sub(r"[\s_-]", "", value.casefold()) if isinstance(value, str) else ""
    if letters not in by_letters:
        raise Invalid(f"{setting} cannot be {quoted(value)}. Give one of: {', '.join(kind)}.")
    return by_letters[letters]


def _texts(setting: str, value: object) -> list[str]:
    texts: list[Any] = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise Invalid(f'{setting} cannot be {quoted(value)}. Write a list, as in: {setting} = ["a", "b"]')
    return texts


def _patterns(texts: list[str]) -> tuple[str, ...]:
    if len(texts) > _MOST_PATTERNS:
        raise Invalid(f"tools is over the limit of {_MOST_PATTERNS} patterns. Cover several with a *.")
    patterns = tuple(text.strip().lower() for text in texts)
    for pattern in patterns:
        if not _PATTERN.fullmatch(pattern):
            raise Invalid(
                f"{quoted(pattern)} in tools can match no tool. Give each id or pattern its own quotes, "
                'as in: tools = ["custom.disk.*", "custom.flush.dns"]'
            )
    return patterns
