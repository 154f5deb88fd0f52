"""What a caller can put in a parameter, and the variables in which a script receives it."""

import re
from collections.abc import Sequence

from sealrun_server.catalog.review.findings import Use
from sealrun_server.catalog.review.powershell_parser import BlockParameter
from sealrun_server.catalog.review.values import ANY, NUMBER, PLAIN, literal
from sealrun_shared.arguments import compile_pattern
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Parameter, Revision, Shell, ValueType

_SYNTAX = {Use.CODE: "$`;|&(<>'\"\n", Use.ARITHMETIC: "$`["}
_NOT_PLAIN = " \t\n!\"#$%&'()*+,/;<=>?[\\]^`{|}~"
# One element of a regular expression. The first group holds those that match no character.
_ATOM = re.compile(
    r"(\(\?P?<\w+>|\(\?[\w-]*[:)]|\{[\d,]+\}|[()|*+?^$])"
    r"|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*+\]|\\[pPx]\{\^?\w+\}|\\x..|\\[pP].|\\\d+|\\.|.",
    re.DOTALL,
)


def given_values(revision: Revision, block: Sequence[BlockParameter]) -> dict[str, list[str]]:
    """What each variable that receives a parameter may hold at the start."""
    given = {}
    for parameter in revision.parameters:
        texts = _texts(parameter)
        # Python does not pass a parameter that is left out, and a shell then leaves its variable empty.
        if not parameter.required and parameter.default is None and revision.script.shell is not Shell.PYTHON:
            texts.append("")
        for name in _variables(revision, parameter, block):
            given[name] = texts
    return {name: texts for name, texts in given.items() if name not in ("@", "argv", "args")}


def free_variables(revision: Revision, block: Sequence[BlockParameter], use: Use) -> dict[str, str]:
    """From each variable that receives a text that is unsafe for this use, to its parameter."""
    return {
        name: parameter.name
        for parameter in revision.parameters
        if _is_free(parameter, use) and not ((own := _in_block(parameter, block)) and own.allowed)
        for name in _variables(revision, parameter, block)
    }


def _in_block(parameter: Parameter, block: Sequence[BlockParameter]) -> BlockParameter | None:
    name = parameter.name.lower()
    return next((own for own in block if name in map(str.lower, (own.name, *own.aliases))), None)


def _variables(revision: Revision, parameter: Parameter, block: Sequence[BlockParameter]) -> list[str]:
    if revision.script.shell.is_powershell:
        return ["args" if parameter.position else (_in_block(parameter, block) or parameter).name.lower()]
    if not parameter.position:
        return [parameter.name]
    return [parameter.name, str(parameter.position), "@", *["argv"] * (revision.script.shell is Shell.ZSH)]


def _texts(parameter: Parameter) -> list[str]:
    if parameter.type in (ValueType.INTEGER, ValueType.NUMBER):
        return [NUMBER]
    if parameter.type is ValueType.BOOLEAN:
        return ["true", "false"]
    if parameter.type is not ValueType.STRING:
        return [ANY]
    if parameter.fixed and not parameter.secret:
        return [literal(str(parameter.default))]
    if parameter.allowed:
        return [literal(str(each)) for each in parameter.allowed]
    if parameter.pattern and _is_plain(parameter.pattern):
        return [PLAIN]
    return [_fixed_start(parameter.pattern or "") + ANY]


def _fixed_start(pattern: str) -> str:
    """The text that every match starts with, such as the slash of an absolute path."""
    depth = 0
    for atom in _ATOM.findall(pattern):
        depth += atom.startswith("(") and not (atom[1:2] == "?" and atom.endswith(")"))
        depth -= atom == ")"
        if atom == "|" and not depth:
            return ""
    start = re.match(r"\^?((?:[\w/:](?![?*{]))*)", pattern, re.ASCII)
    return start[1] if start and "\\Q" not in pattern else ""


def _is_plain(pattern: str) -> bool:
    """Whether every match is one word that cannot be taken for an option."""
    first = _ATOM.match(pattern, pattern.startswith("^"))
    if not first or first[1] or "|" in pattern or pattern.startswith(("?", "*", "{0"), first.end()):
        return False
    return not _admits(first[0], "-") and not _admits(pattern, _NOT_PLAIN)


def _is_free(parameter: Parameter, use: Use) -> bool:
    holds = parameter.items if parameter.type is ValueType.ARRAY else parameter.type
    if parameter.fixed or parameter.allowed or holds not in (ValueType.STRING, ValueType.OBJECT, None):
        return False
    return use is Use.HOST or parameter.pattern is None or _admits(parameter.pattern, _SYNTAX[use])


def _admits(pattern: str, characters: str) -> bool:
    """Whether any part of the pattern matches one of the characters."""
    atoms = {atom[0] for atom in _ATOM.finditer(pattern) if not atom[1]}
    try:
        return any(compile_pattern(atom).fullmatch(character) for atom in atoms for character in characters)
    except Invalid:
        return True
