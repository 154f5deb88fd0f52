"""A tool's output hint: its author's Markdown, with a device's values put in as text."""

import json
import re
from typing import Any

from sealrun_shared.text import cut, visible

_VALUE_CHARACTERS = 200
_ALL_VALUES_CHARACTERS = 2000
_FIELD = re.compile(r"\{\{([^{}\n]+)\}\}")
_HINT_PARTS = re.compile(
    r"""
      (?P<fence> ^```\w*\n (?s:.*?) \n```$ )
    | (?P<code> (?P<ticks>`++) [^`\n]+ (?P=ticks)(?!`) )
    # A field goes with the characters around it that could join it into an address.
    | (?P<text> [A-Za-z0-9.:/@-]*+ (?: \{\{[^{}\n]+\}\} [A-Za-z0-9.:/@-]*+ )+ )
    | (?P<kept> \\[!-z|}~] | [A-Za-z0-9]+ )
    # The author's punctuation that would make a value into markup, or undo its escapes.
    | (?P<loose> ` | <(?!\s) | \\(?=\{\{) | (?<=\])\((?=[^)]*\{\{|\S*\{\{) )
    | (?P<label> \](?=:\s*\S*\{\{) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_ADDRESS_PARTS = re.compile(r"([A-Za-z0-9.:/@_%?=+#-]+)")
_LINKABLE = re.compile(r"//|www\.|.@.", re.IGNORECASE)
_MARKUP = re.compile(r"[`*\[\]<>~|$]|&(?=[#\w])|\\(?![^\W_])|(?<![^\W_])_|_(?![^\W_])|(?<=\])\(")
_OPENING_MARKUP = re.compile(r"^(?:[#(]|[-+=](?=[-+= ]|$)|[0-9]+[.)](?= |$))")


def render_hint(hint: str, output: Any) -> str | None:
    """The hint with each {{field}} or {{a.b.0}} filled in, or None without a hint or one of its fields."""
    paths = _FIELD.findall(hint)
    room = min(_VALUE_CHARACTERS, _ALL_VALUES_CHARACTERS // max(len(paths), 1))
    found = {path: _look_up(output, path.strip()) for path in paths}
    if not hint.strip() or any(value is None for value in found.values()):
        return None
    values = {path: _one_line(value, room) for path, value in found.items()}

    def fill(text: str) -> str:
        return _FIELD.sub(lambda field: values[field[1]], text)

    def render(part: re.Match[str]) -> str:
        match part.lastgroup:
            case "fence" | "code":
                used = [values[path] for path in _FIELD.findall(part[0])]
                # Escapes do not work in code, so a value that could end it is shown as ordinary text.
                if all(value and not {"`", "|"} & set(value) for value in used):
                    return fill(part[0])
                return _as_text(" ".join(fill(part[0].strip("`")).split()))
            case "text":
                text = _as_text(fill(part[0]))
                # "!" before one of the author's links would make it an image.
                return re.sub("!$", r"\\!", text) if hint.startswith("[", part.end()) else text
            case "loose" | "label":
                return _escaped(part)
        return part[0]

    return _HINT_PARTS.sub(render, hint)


def stand_ins(hint: str) -> dict[str, str]:
    """An output in which each of the hint's fields holds its own name."""
    return {path.strip(): f"\u2039{path.strip()}\u203a" for path in _FIELD.findall(hint)}


def _look_up(output: Any, path: str) -> Any:
    if isinstance(output, dict) and path in output:
        return output[path]
    for step in path.split("."):
        if isinstance(output, dict):
            output = output.get(step)
        elif isinstance(output, list) and re.fullmatch("[0-9]{1,9}", step) and int(step) < len(output):
            output = output[int(step)]
        else:
            return None
    return output


def _one_line(value: Any, room: int) -> str:
    items = value[:room] if isinstance(value, list) else [value]
    whole = ", ".join(
        item if isinstance(item, str) else json.dumps(item, ensure_ascii=False) for item in items
    )
    text = visible(" ".join(cut(whole, room + 1).split()))
    return f"{cut(text, room)}…" if max(len(whole), len(text)) > room else text


def _as_text(text: str) -> str:
    # Some renderers link a bare address even where it is escaped; none does inside code.
    pieces = _ADDRESS_PARTS.split(text)
    rendered, plain = "", ""
    for index, piece in enumerate(pieces):
        if index % 2 and _LINKABLE.search(piece):
            rendered += f"{_MARKUP.sub(_escaped, plain)}`{piece}`"
            plain = ""
        else:
            plain += piece
    return _OPENING_MARKUP.sub(_escaped, rendered + _MARKUP.sub(_escaped, plain))


def _escaped(markup: re.Match[str]) -> str:
    # An entity for the backtick, because an escaped one still closes a code span.
    return {"<": "&lt;", "`": "&#96;"}.get(markup[0]) or f"{markup[0][:-1]}\\{markup[0][-1]}"
