"""A parsed shell script, reduced to what decides which commands run and with which arguments."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

DECLARING = ("local", "declare", "typeset", "export", "readonly")
_MAY_START_PATTERN = re.compile(r"[*?(\[{]")


@dataclass(slots=True)
class Text:
    text: str
    quoted: bool


@dataclass(slots=True)
class Expansion:
    """${PREFIX NAME [INDEX or EVERY] OPERATOR OPERAND}"""

    name: str
    quoted: bool
    operator: str = ""
    operand: list[Part] = field(default_factory=list)
    prefix: str = ""
    index: Arithmetic | None = None
    every: str = ""


@dataclass(slots=True)
class Substitution:
    body: Group
    quoted: bool
    is_process: bool = False
    # The script ends if it fails.
    is_checked: bool = False


@dataclass(slots=True)
class Arithmetic:
    parts: list[Part]


Part = Text | Expansion | Substitution | Arithmetic


@dataclass(slots=True)
class Phrase:
    """One word of the source, which may expand to any number of arguments."""

    parts: list[Part]
    written: str
    # The part and the character where a pattern or a list in braces starts.
    wildcard_at: tuple[int, int] | None = field(init=False)
    # Its one value, if nothing in it is expanded.
    constant: str | None = field(init=False)
    # Whether it makes exactly one argument.
    is_single: bool = field(init=False)

    def __post_init__(self) -> None:
        texts = [part.text for part in self.parts if isinstance(part, Text)]
        text, only_text = "".join(texts), len(texts) == len(self.parts)
        self.wildcard_at = _wildcard_at(self.parts) if _MAY_START_PATTERN.search(text) else None
        self.constant = text if only_text and not self.wildcard_at and "\0" not in text else None
        self.is_single = not self.wildcard_at and (only_text or all(map(is_single, self.parts)))


def _wildcard_at(parts: list[Part]) -> tuple[int, int] | None:
    bare = [(at, part.text) for at, part in enumerate(parts) if isinstance(part, Text) and not part.quoted]
    outline = "".join(text for _, text in bare)
    starts = "*?(" + "[" * ("]" in outline) + "{" * ("}" in outline and ("," in outline or ".." in outline))
    for at, text in bare:
        if found := re.search(f"[+@!]?[{re.escape(starts)}]", text):
            return at, found.start()
    return None


def is_single(part: Part) -> bool:
    if isinstance(part, Expansion):
        is_list = "@" in (part.name, part.every) or part.prefix not in ("", "#")
        return part.quoted and not is_list and all(map(is_single, part.operand))
    return not isinstance(part, Substitution) or part.quoted


@dataclass(slots=True)
class Assignment:
    name: str
    items: list[Phrase]
    is_array: bool = False
    # It appends, or sets one element.
    is_partial: bool = False
    index: Arithmetic | None = None


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Phrase


@dataclass(slots=True)
class Command:
    line: int
    words: list[Phrase] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    # For the head of a compound command, whose words are expanded but not run.
    keyword: str = ""
    # False where a pipeline is known to give it nothing to read.
    has_input: bool = True


@dataclass(slots=True)
class Group:
    statements: list[Statement]
    # Whether what it defines is sure to exist after it.
    certain: bool = True
    is_pipeline: bool = False
    # It stands after ||.
    follows_failure: bool = False
    starts_line: bool = False


@dataclass(slots=True)
class Function:
    name: str
    body: Statement
    line: int


Statement = Command | Group | Function
