"""One device's answer as plain values, which a helper process can read."""

import json
from typing import Any, NamedTuple

from sealrun_server.runs.printed import parse_output


class Answer(NamedTuple):
    device: str | None
    platform: str | None
    status: str
    exit_code: int | None
    message: str | None
    truncated: bool
    digest: str | None
    # None where it gave none, or where that has been erased.
    stdout: bytes | None = None
    stderr: bytes | None = None


def text_of(stream: bytes | None) -> str:
    return (stream or b"").decode(errors="replace")


def output_of(answer: Answer) -> Any:
    """Parsed where it is one JSON object or array, else text."""
    parsed = parse_output(text := text_of(answer.stdout))
    return text if parsed is None else parsed


def size_of(value: Any) -> int:
    """In the longest spelling that a client may choose."""
    return len(json.dumps(value))


def cut(value: Any, room: int) -> tuple[Any, bool]:
    """The value, or as much of its text as fits, and whether it is the latter."""
    if not (isinstance(value, str) and len(value) > room) and size_of(value) <= room:
        return value, False
    text = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:room]
    while (size := size_of(text)) > room and text:
        text = text[: len(text) * room // size]
    return text, True
