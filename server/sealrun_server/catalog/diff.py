"""What differs between two revisions, or two texts."""

import difflib
import itertools
from dataclasses import dataclass

from sealrun_server.catalog import yaml_text
from sealrun_server.catalog.definition import to_definition
from sealrun_shared.text import visible
from sealrun_shared.tool import Flow, Revision

# Matching lines up is quadratic at worst. Past this, the changed middle is shown as replaced whole.
_COMPARED_LINE_PAIRS = 4_000_000
_CONTEXT = 3


@dataclass(frozen=True)
class Block:
    """A run of numbered lines that both texts share, or that one has in place of the other's."""

    changed: bool
    old: list[tuple[int, str]]
    new: list[tuple[int, str]]


def blocks(old: str, new: str) -> list[Block]:
    """Both texts in full, lined up, with invisible characters spelt out."""
    before, after = (
        visible(text, keep="\t\n", exact=True).split("\n") if text else [] for text in (old, new)
    )
    # A last line end is worth showing only where one text lacks it.
    if all(text.endswith("\n") for text in (old, new) if text):
        before, after = before[:-1], after[:-1]
    if len(before) * len(after) <= _COMPARED_LINE_PAIRS:
        cuts = [
            (tag != "equal", i, j)
            for tag, _, i, _, j in difflib.SequenceMatcher(None, before, after).get_opcodes()
        ]
    else:
        head, tail = _common_ends(before, after)
        cuts = [
            (False, head, head),
            (True, len(before) - tail, len(after) - tail),
            (False, len(before), len(after)),
        ]
    left, right = list(enumerate(before, 1)), list(enumerate(after, 1))
    return [
        Block(changed, left[i:old_end], right[j:new_end])
        for (_, i, j), (changed, old_end, new_end) in itertools.pairwise([(False, 0, 0), *cuts])
        if (i, j) != (old_end, new_end)
    ]


def unified_diff(old: Revision | None, new: Revision) -> str:
    """Fields and source, with invisible characters spelt out."""
    before, after = _files(old) if old else {}, _files(new)
    lines = [line for name in after for line in _compare(name, before.get(name, []), after[name])]
    return "\n".join(visible(line, keep="\t", exact=True) for line in lines)


def _files(revision: Revision) -> dict[str, list[str]]:
    fields = to_definition(revision)
    source, lock = fields.pop("source", ""), fields.pop("lock", "")
    if isinstance(revision.body, Flow) and revision.body.pins:
        fields["pinned"] = revision.body.pins.tools
    texts = {"tool.yaml": yaml_text.dump(fields), "source": source}
    files = {name: text.removesuffix("\n").split("\n") for name, text in texts.items()}
    return files | {"lock": lock.removesuffix("\n").split("\n") if lock else []}


def _compare(name: str, old: list[str], new: list[str]) -> list[str]:
    if old == new:
        return []
    header = [f"--- {name}", f"+++ {name}"]
    if len(old) * len(new) <= _COMPARED_LINE_PAIRS:
        return header + list(difflib.unified_diff(old, new, lineterm="", n=_CONTEXT))[2:]
    head, tail = _common_ends(old, new)
    removed, added = old[head : len(old) - tail], new[head : len(new) - tail]
    position = f"@@ -{head + 1},{len(removed)} +{head + 1},{len(added)} @@"
    return [*header, position, *(f"-{line}" for line in removed), *(f"+{line}" for line in added)]


def _common_ends(old: list[str], new: list[str]) -> tuple[int, int]:
    head = _alike(old, new)
    return head, _alike(old[head:][::-1], new[head:][::-1])


def _alike(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(old), len(new)))
