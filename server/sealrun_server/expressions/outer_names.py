"""Names that start from the root wherever they stand. In JMESPath, a filter sees only its own item."""

from collections.abc import Collection, Iterator
from typing import Any

OUTER_NAMES = frozenset(["input", "steps", "item"])
_LINKED = (
    "flatten",
    "subexpression",
    "index_expression",
    "pipe",
    "projection",
    "value_projection",
    "filter_projection",
)

# A name, and the field straight after it.
Reference = tuple[str, str | None]


def mark_outer(tree: Any, names: Collection[str]) -> list[Reference]:
    """Notes `is_outer` in the fields that name a flow's values, as the bound in LIST[?version < input.least]."""
    starts = [each for each in _starts(tree, at_root=True, is_start=False) if each[0]["value"] in names]
    # `input` or `steps` by itself is an entry's field, unless the expression also has it before a dot.
    meant = {"item"} | {node["value"] for node, then in starts if then}
    outer = [(node, then) for node, then in starts if node["value"] in meant]
    for node, _ in outer:
        node["is_outer"] = True
    return [(node["value"], then) for node, then in outer]


def _starts(
    node: Any, *, at_root: bool, is_start: bool, then: str | None = None
) -> Iterator[tuple[Any, str | None]]:
    """The fields that begin a path somewhere below the root, each with the next field of that path."""
    kind, children = node["type"], [each for each in node["children"] if isinstance(each, dict)]
    if kind == "field" and is_start and not at_root:
        yield node, then
    elif kind in _LINKED:
        after = _first_field(children[1]) if kind == "subexpression" else None
        yield from _starts(children[0], at_root=at_root, is_start=is_start, then=after)
        for place, child in enumerate(children[1:], 1):
            yield from _starts(child, at_root=False, is_start=(kind, place) == ("filter_projection", 2))
    else:
        for child in children:
            yield from _starts(child, at_root=at_root and kind != "expref", is_start=True)


def _first_field(node: Any) -> str | None:
    while node["type"] in _LINKED:
        node = node["children"][0]
    return node["value"] if node["type"] == "field" else None
