"""Reads the tables in known/, where a backslash continues a line and # starts a comment."""

import re
from collections.abc import Iterator
from pathlib import Path


def read_table(name: str) -> Iterator[tuple[list[str], str, list[str]]]:
    """For each entry: the names before its colon, the text after it, and the indented lines below it."""
    text = (Path(__file__).parent / "known" / name).read_text(encoding="utf-8").replace("\\\n", "")
    for entry in re.split(r"\n(?=\S)", re.sub(r"(?m)^(#.*)?\n", "", text).strip()):
        head, *below = entry.split("\n")
        names, rest = re.split(r"(?<=\S):", head, maxsplit=1)
        yield names.split(), rest, below


POWERSHELL_NAMES = {name: frozenset(words.split()) for [name], words, _ in read_table("powershell.txt")}
