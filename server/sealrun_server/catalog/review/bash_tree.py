"""A parsed shell script, reduced to what decides which commands run and with which arguments."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cached_property


@dataclass
class Text:
    text: str
    quoted: bool


@dataclass
class Expansion:
    """${PREFIX NAME [INDEX or EVERY] OPERATOR OPERAND}"""

    name: str
    quoted: bool
    operator: str = ""
    operand: list[Part] = field(default_factory=list)
    prefix: str = ""
    index: Arithmetic | None = None
    every: str = ""


@dataclass
class Substitution:
    body: Group
    quoted: bool
    is_process: bool = False


@dataclass
class Arithmetic:
    parts: list[Part]


Part = Text | Expansion | Substitution | Arithmetic


@dataclass
class Phrase:
    """One word of the source, which may expand to any number of arguments."""

    parts: list[Part]
    written: str

    @property
    def constant(self) -> str | None:
        """Its one value, if nothing in it is expanded."""
        texts = [part.text for part in self.parts if isinstance(part, Text)]
        is_constant = len(texts) == len(self.parts) and self.wildcard_at is None
        return "".join(texts) if is_constant and not any("\0" in text for text in texts) else None

    @cached_property
    def wildcard_at(self) -> tuple[int, int] | None:
        """The part and the character where a pattern or a list in braces starts."""
        bare = [
            (at, part.text)
            for at, part in enumerate(self.parts)
            if isinstance(part, Text) and not part.quoted
        ]
        outline = "".join(text for _, text in bare)
        starts = (
            "*?(" + "[" * ("]" in outline) + "{" * ("}" in outline and ("," in outline or ".." in outline))
        )
        for at, text in bare:
            if found := re.search(f"[+@!]?[{re.escape(starts)}]", text):
                return at, found.start()
        return None

    @property
    def is_single(self) -> bool:
        """Whether it makes exactly one argument."""
        return self.wildcard_at is None and all(map(_is_single, self.parts))


def _is_single(part: Part) -> bool:
    if isinstance(part, Expansion):
        is_list = "@" in (part.name, part.every) or part.prefix not in ("", "#")
        return part.quoted and not is_list and all(map(_is_single, part.operand))
    return not isinstance(part, Substitution) or part.quoted


@dataclass
class Assignment:
    name: str
    items: list[Phrase]
    is_array: bool = False
    # It appends, or sets one element.
    is_partial: bool = False
    index: Arithmetic | None = None


@dataclass
class Redirect:
    descriptor: str
    operator: str
    target: Phrase


@dataclass
class Command:
    line: int
    words: list[Phrase] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    # For the head of a compound command, whose words are expanded but not run.
    keyword: str = ""
    # False where a pipeline is known to give it nothing to read.
    has_input: bool = True


@dataclass
class Group:
    statements: list[Statement]
    # Whether what it defines is sure to exist after it.
    certain: bool = True
    is_pipeline: bool = False


@dataclass
class Function:
    name: str
    body: Statement
    line: int


Statement = Command | Group | Function
