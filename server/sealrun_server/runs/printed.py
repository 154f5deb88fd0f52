"""What a run printed, as a value."""

import re
from typing import Any

import msgspec

# Deeper than this, some client's JSON reader gives up on the whole result.
_PARSED_DEPTH = 64
_AS_SQUARE = bytes.maketrans(b"{}", b"[]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))


def parse_output(text: str) -> dict[str, Any] | list[Any] | None:
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return None
    return value if isinstance(value, dict | list) and not _is_too_deep(text) else None


def _is_too_deep(document: str) -> bool:
    """From its brackets, since walking a large value would hold the GIL ten times as long."""
    unescaped = document.encode().replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_AS_SQUARE, _NOT_STRUCTURE).replace(b'""', b"")
    brackets = re.sub(rb'"[^"]*"', b"", structure)
    for _ in range(_PARSED_DEPTH - 1):
        brackets = brackets.replace(b"[]", b"")
    return bool(brackets)
