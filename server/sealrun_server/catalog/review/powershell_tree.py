"""PowerShell's syntax tree, rebuilt from the list that its parser gives."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sealrun_server.catalog.review.powershell_parser import FlatNode

_WRAPPERS = ("Pipeline", "CommandExpression", "ParenExpression")
_SHOWN = 200


@dataclass(eq=False)
class Node:
    # The name of its class in PowerShell, without "Ast".
    kind: str
    line: int
    detail: str
    written: str
    parent: Node | None = field(default=None, repr=False)
    children: list[Node] = field(default_factory=list)

    @property
    def bare(self) -> Node:
        """Without the brackets and statements that only wrap it."""
        node = self
        while node.kind in _WRAPPERS and len(node.children) == 1:
            node = node.children[0]
        return node

    @property
    def constant(self) -> str | None:
        return self.detail if self.kind == "StringConstantExpression" else None

    @property
    def variable(self) -> str:
        return without_scope(self.detail)

    @property
    def type_name(self) -> str:
        return plain_type(self.detail)


def build_tree(flat: Sequence[FlatNode], source: str) -> list[Node]:
    """Every node, with the root first."""
    units = source.encode("utf-16-le")
    nodes: list[Node] = []
    for each in flat:
        written = units[2 * each.start : 2 * min(each.end, each.start + _SHOWN)].decode(
            "utf-16-le", "replace"
        )
        node = Node(each.kind.removesuffix("Ast"), each.line, each.detail, " ".join(written.split()))
        if nodes:
            node.parent = nodes[each.parent]
            node.parent.children.append(node)
        nodes.append(node)
    return nodes


def without_scope(name: str) -> str:
    return re.sub("^(script|global|local|private):", "", name.lower())


def plain_type(name: str) -> str:
    return re.sub(r"(?<![\w.])system\.|\s", "", name.lower())
