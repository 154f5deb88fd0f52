"""The values that a PowerShell script passes to its own functions, blocks, loops and splats."""

import re
from collections import defaultdict

from sealrun_server.catalog.review import cmdlets
from sealrun_server.catalog.review.findings import Findings
from sealrun_server.catalog.review.powershell_tree import Node, without_scope
from sealrun_server.catalog.review.programs import UNIX, WINDOWS

# The common parameters that set the variable which they name.
VARIABLE_PARAMETER = re.compile(r"[oepwi]v|(outv|errorv|pipel|pi$|warningv|informationv)\w*")
_CALLING_BLOCKS = ("", "invoke-command", "icm", "start-job")


class Passing:
    def __init__(self, nodes: list[Node]) -> None:
        self._uses: defaultdict[str, list[Node]] = defaultdict(list)
        # A command that has no fixed name is under "".
        self._calls: defaultdict[str, list[Node]] = defaultdict(list)
        for node in nodes:
            if node.kind == "VariableExpression":
                self._uses[node.variable].append(node)
            elif node.kind == "Command":
                self._calls[(node.children[0].constant or "").lower()].append(node)
        self._entries: dict[str, list[tuple[str, Node]] | None] = {}
        self._items: dict[str, list[Node] | None] = {}

    def arguments_for(self, parameter: Node, name: str, found: Findings) -> tuple[list[Node], bool]:
        """What the calls may give the parameter, and whether it can get nothing else."""
        owner = parameter
        while owner.parent and owner.kind not in ("FunctionDefinition", "ScriptBlockExpression"):
            owner = owner.parent
        is_function = (
            owner.kind == "FunctionDefinition" and owner.parent and owner.parent.kind != "FunctionMember"
        )
        function = without_scope(owner.detail)
        calls = [
            call for each in ([function] if is_function else _CALLING_BLOCKS) for call in self._calls[each]
        ]
        siblings = [each for each in (parameter.parent or owner).children if each.kind == "Parameter"]
        are_all = bool(is_function) and not passes_for_known(function) and not _collects(parameter)
        others = {_variable_of(each) for each in siblings if not _is_switch(each)} - {name}
        switches = {_variable_of(each) for each in siblings if _is_switch(each)}
        values = []
        for call in calls:
            found.spend(len(call.children) + len(siblings))
            arguments = cmdlets.bind(call.children[1:], [])
            values += arguments.positional + arguments.given(*(arguments.named.keys() - others))
            # A parameter that is no switch takes even what looks like the next one for its value.
            are_all &= all(value or each in switches for each, value in arguments.named.items())
            if call.parent and call.parent.kind == "Pipeline" and call.parent.children[0] is not call:
                values.append(call.parent.children[0])
                are_all = False
        return values, are_all

    def entries(self, name: str) -> list[tuple[str, Node]] | None:
        """The parameters in a table that is splatted. None if it could have others, or one that sets a variable."""
        if name not in self._entries:
            found = [_entries_set_at(use) for use in self._uses[name]]
            pairs = [((key.constant or "").lower(), value) for each in found for key, value in each or ()]
            is_plain = all(key and not VARIABLE_PARAMETER.fullmatch(key) for key, _ in pairs)
            self._entries[name] = pairs if found and None not in found and is_plain else None
        return self._entries[name]

    def items(self, source: Node) -> list[Node] | None:
        """The fixed texts that a loop goes through. None if it could meet anything else."""
        if source.kind != "VariableExpression":
            return _texts_in(source)
        name = source.variable
        if name not in self._items:
            lists = [_texts_in(_assigned_to(use)) for use in self._uses[name] if not _is_looped_over(use)]
            items = [item for each in lists for item in each or ()]
            self._items[name] = items if lists and None not in lists and ":" not in name else None
        return self._items[name]


def passes_for_known(function: str) -> bool:
    """Whether a call that the review takes for one of a known command could reach a function of this name."""
    program = function.removeprefix("get-").removesuffix(".exe")
    return cmdlets.parameters_of(function) is not None or program in UNIX or program in WINDOWS


def item_of(node: Node) -> str:
    """A name for the $_ of the block that the node is, or is in."""
    while node.parent and node.kind != "ScriptBlockExpression":
        node = node.parent
    return f"_{id(node)}"


def _variable_of(parameter: Node) -> str:
    return next(each.variable for each in parameter.children if each.kind == "VariableExpression")


def _is_switch(parameter: Node) -> bool:
    return any(each.kind == "TypeConstraint" and "switch" in each.type_name for each in parameter.children)


def _collects(parameter: Node) -> bool:
    """Whether it makes a list of all the arguments that are left over."""
    options = (option for each in parameter.children if each.kind == "Attribute" for option in each.children)
    return any("remaining" in option.written.lower() for option in options)


def _assigned_to(target: Node) -> Node | None:
    statement = target.parent
    is_set = statement and statement.kind == "AssignmentStatement" and statement.detail == "Equals"
    return statement.children[1].bare if statement and is_set and statement.children[0] is target else None


def _entries_set_at(use: Node) -> list[tuple[Node, Node]] | None:
    table, member = _assigned_to(use), use.parent
    if table and table.kind == "Hashtable":
        return list(zip(table.children[::2], table.children[1::2], strict=True))
    if member and member.kind in ("MemberExpression", "IndexExpression") and (value := _assigned_to(member)):
        return [(member.children[1], value)]
    return None


def _is_looped_over(use: Node) -> bool:
    outer = use
    while outer.parent and outer.parent.bare is use:
        outer = outer.parent
    return bool(
        outer.parent and outer.parent.kind == "ForEachStatement" and outer.parent.children[1] is outer
    )


def _texts_in(node: Node | None) -> list[Node] | None:
    if node and node.kind == "StringConstantExpression":
        return [node]
    if not node or node.kind not in ("ArrayLiteral", "ArrayExpression", "StatementBlock"):
        return None
    parts = [_texts_in(each.bare) for each in node.children]
    # A list inside a list stays one, and would become several arguments.
    is_flat = node.kind != "ArrayLiteral" or all(each.constant is not None for each in node.children)
    return [item for part in parts for item in part or ()] if is_flat and None not in parts else None
