"""A forgiving parse of a shell script, which is enough to find its arguments."""

import re
import time

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_LANGUAGE = Language(tree_sitter_bash.language())
_PARSE_SECONDS = 10
_CHUNK = 1024
# tree-sitter's time and memory grow with the square of a pipeline's length.
_LONG_PIPELINE = re.compile(rb"(?:\|(?:[^|\n;]|\\\n|(?<=\|)\n)*+){1,501}")


def parse_bash(source: bytes) -> Node | None:
    """None if it would take too long."""
    end = time.monotonic() + _PARSE_SECONDS

    def read(offset: int, _: object) -> bytes:
        return b"" if time.monotonic() > end else source[offset : offset + _CHUNK]

    if any(run[0].count(b"|") > 500 for run in _LONG_PIPELINE.finditer(source)):
        return None
    root = Parser(_LANGUAGE).parse(read).root_node
    return None if time.monotonic() > end else root
