"""Guidance from the comment at the top of a script."""

import re
import unicodedata
from dataclasses import dataclass, field

from sealrun_shared.text import cut, printable

_LEADING = re.compile(r"(?:\s*+(?:<#.*?#>|#[^\n]*+))*+", re.DOTALL)
_HELP_BLOCK = re.compile(r"^<#\s*+\.(?:synopsis|description)\b.*?(?:#>|\Z)", re.I | re.M | re.S)
_KEYWORD = re.compile(r"\s*\.([A-Za-z]+)\b:?[ \t]*(.*)")
_LABEL = re.compile(r"\s*([A-Za-z][A-Za-z0-9 .]{1,24}):(?:\s+(.*)|$)")
_HEADING = re.compile(r"\s*([A-Z][A-Z ]{3,24})")
_NOT_PROSE = re.compile(r"#!|#requires\b|#\s*(shellcheck |-\*-|vim:)", re.IGNORECASE)
_LEGAL = re.compile(r"copyright|\(c\)|all rights reserved|licen[cs]ed under|spdx-", re.IGNORECASE)
_ABOUT = ("synopsis", "summary", "purpose", "description")
_ASIDES = re.compile(
    r"(script |file ?)?name|script|authors?|version.*|date|(created|written|modified|updated)( \w+)?|notes?"
    r"|history|change ?log|usage|examples?|licen[cs]e|hint|run as|context|requirements|parameters|arguments"
    r"|exit codes|about this program"
)
_HEADER_CHARACTERS = 32_000
_SUMMARY_CHARACTERS = 300


@dataclass
class Header:
    summary: str = ""
    description: str = ""
    # By lower-case name.
    parameters: dict[str, str] = field(default_factory=dict)
    sections: dict[str, str] = field(default_factory=dict)

    def guidance(self) -> dict[str, str]:
        return {"summary": self.summary, "description": self.description}


def read_header(text: str) -> Header:
    """Get-Help drops a whole comment for one keyword that it does not know, and real scripts have many."""
    leading = _LEADING.match(text)
    comment = leading[0] if leading else ""
    if not re.search(r"\.(synopsis|description)\b", comment, re.I) and (block := _HELP_BLOCK.search(text)):
        comment = block[0]
    sections = _sections(unicodedata.normalize("NFC", comment[:_HEADER_CHARACTERS]))
    # A synopsis in the style of a manual page is a command line.
    about = [
        sections[key]
        for key in _ABOUT
        if sections.get(key) and not re.match(r"(sudo )?\S+\.sh\b", sections[key])
    ]
    paragraphs = [each for each in sections[""].split("\n\n") if each.strip()]
    if not about and not _LEGAL.search(sections[""][:200]):
        about = ["\n\n".join(paragraphs)]
    summary = summary_of(about[0]) if about else ""
    description = about[-1] if about else ""
    return Header(
        summary,
        "" if " ".join(description.split()).rstrip(".") == summary else description,
        {key.split()[1]: value for key, value in sections.items() if key.startswith("parameter ")},
        sections,
    )


def summary_of(text: str) -> str:
    sentence = re.split(r"(?<=[a-z)]{2}\.)\s|\n\n", text.strip(), maxsplit=1)[0]
    return _shortened(" ".join(sentence[:2000].split())).rstrip(". ")


def _shortened(line: str) -> str:
    if len(line) <= _SUMMARY_CHARACTERS:
        return line
    # Not every language has spaces between its words.
    return cut(line, _SUMMARY_CHARACTERS - 2).rsplit(" ", 1)[0] + " …"


def _sections(comment: str) -> dict[str, str]:
    sections: dict[str, list[str]] = {"": []}
    key, has_keywords = "", False
    for raw in comment.split("\n"):
        if _NOT_PROSE.match(raw.strip()):
            continue
        line = raw.strip().removeprefix("<#").removesuffix("#>").strip("#").strip()
        line = printable(line) if re.search(r"\w", line) else ""
        if (keyword := _KEYWORD.fullmatch(line)) and keyword[1] != "NET":
            key, line, has_keywords = keyword[1].lower(), keyword[2], True
            if key == "parameter" and line:
                name, _, line = line.partition(" ")
                key = f"parameter {name.strip('-$:').lower() or '?'}"
        elif not has_keywords and (label := _LABEL.fullmatch(line) or _HEADING.fullmatch(line)):
            name = label[1].strip().lower()
            if name in _ABOUT or _ASIDES.fullmatch(name):
                key, line = name, line[label.end(1) :].lstrip(": ")
        sections.setdefault(key, []).append(line)
    return {key: "\n".join(lines).strip() for key, lines in sections.items()}
