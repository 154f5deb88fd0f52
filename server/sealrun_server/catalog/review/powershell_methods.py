"""Whether a method reads, where that depends on the object and the arguments."""

import re

from sealrun_server.catalog.review import dotnet
from sealrun_server.catalog.review.findings import Findings
from sealrun_server.catalog.review.powershell_tree import Node
from sealrun_server.catalog.review.powershell_values import TEXTS, Expressions, Sort

# A list passes a method that it lacks on to its items.
_CHANGING_ONLY_ITSELF = {
    Sort.OWN: dotnet.OWN_METHODS,
    Sort.LIST: dotnet.LIST_METHODS,
    Sort.QUEUE: dotnet.QUEUE_METHODS,
}


def check(found: Findings, expressions: Expressions, call: Node, what: str, *, windows: bool) -> None:
    owner, member, *arguments = call.children
    name, sort = (member.constant or "").lower(), expressions.sort(owner)
    if _reads(expressions, owner, name, arguments):
        return
    if name == "replace" and _names_no_file(arguments):
        # Unix takes nearly any name for a file, and removes the old backup before it looks for the other.
        if not windows and sort is not Sort.TEXT:
            found.assume(f"{what} only reads if it is called on a text", call.line)
        return
    # A group's Remove takes a member's path, where a text's takes a number.
    takes_number = bool(arguments) and expressions.sort(arguments[0]) not in TEXTS
    edits_text = name == "replace" or (name in ("insert", "remove") and takes_number)
    if not edits_text or sort not in TEXTS:
        found.doubt(what, call.line, name)
    elif sort is Sort.LIKELY_TEXT:
        found.assume(f"{what} only reads if it is called on a text", call.line)


def _names_no_file(arguments: list[Node]) -> bool:
    first, second, *_ = (*(each.constant for each in arguments), None, None)
    return bool(first is not None and re.fullmatch(r"\W?", first)) or second == "\\"


def _reads(expressions: Expressions, owner: Node, name: str, arguments: list[Node]) -> bool:
    sort = expressions.sort(owner)
    first, second, *_ = (*(each.constant for each in arguments), None, None)
    match name:
        case "foreach" | "where":
            return bool(arguments) and expressions.sort(arguments[0]) is Sort.BLOCK
        case "replace":
            # A file's Replace moves it onto a file that exists, and makes a backup. These can name neither.
            return first == "" or second in ("", ".", "/")
        case "write" | "writeline":
            return bool(re.fullmatch(r"(?i)\[(system\.)?console\]::(error|out)", owner.written))
        case "invoke":
            return sort is Sort.ENTRY and (first or "").lower() in ("members", "groups", "ismember")
        case "invokemember":
            return (second or "").lower() == "getproperty"
    return name in _CHANGING_ONLY_ITSELF.get(sort, ())
