"""A shell script's header comment and positional arguments."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from tree_sitter import Node

from sealrun_server.catalog.importing import jamf, parameters
from sealrun_server.catalog.importing.bash_grammar import parse_bash
from sealrun_server.catalog.importing.candidate import Candidate
from sealrun_server.catalog.importing.header import read_header
from sealrun_shared import limits
from sealrun_shared.tool import Role, Shell

_EXPANSION = re.compile(r"\$(?:(\d+|[@*])|\{#?(\d{1,2}|[@*])(?!\w)(?:(:?[-?])(.*)\}$)?)", re.DOTALL)
_PROMPT = re.compile(
    r"\bread[ \t]+(?:-\w+[ \t]+(?:\d+[ \t]+)?){0,5}-\w*[ps]\w*\b|^[ \t]*select \w+ in\b", re.M
)
_ROOT_CHECK = re.compile(r"(?:\$\{?E?UID\b|\bid -u\b)[^\n]{0,8}(?:-ne|-eq|!=|==?)[ \t]*[\"']?0")
_NEIGHBOUR = re.compile(
    r"\bdirname[ \t]+(?:-- )?\"?\$\{?(?:0|BASH_SOURCE)|^[ \t]*(?:source|\.)[ \t]+\"?\./\S+", re.M
)
_NOUNSET = re.compile(r"\bset[ \t]+(?:-\w+[ \t]+){0,5}-[a-zA-Z]*u|\bno_?unset\b", re.IGNORECASE)
_GETOPTS = re.compile(r"\bgetopts[ \t]+[\"']?:?([\w:]+)")
_OPTION_VALUE = re.compile(r"\b(\w+)=\"?\$\{?(?:OPTARG|2)\b")
_FLAG_CASE = re.compile(r"^[ \t]*(?:-\w[ \t]*\|[ \t]*)?(--?[a-z][\w-]*)(?:[ \t]*\|[ \t]*-[\w-]+)?\)", re.M)


@dataclass
class _Use:
    name: str = ""
    default: str | None = None
    required: bool = False


@dataclass
class _Scope:
    """The script's top level, or one function."""

    uses: dict[int, _Use] = field(default_factory=dict)
    reads_list: bool = False
    shifts_in_loop: bool = False
    shifted: int = 0
    # After `set --`, the arguments are no longer the caller's.
    replaced: bool = False
    # The commands that are given exactly "$@".
    forwards: list[str] = field(default_factory=list)
    prompt: int | None = None


def read_bash(candidate: Candidate) -> None:
    candidate.fields = read_header(candidate.text).guidance() | candidate.fields
    root = parse_bash(candidate.text.encode())
    if root is None:
        candidate.problem = "It is too long or too deeply nested to read. Simplify it."
        return
    scopes = _scopes(root, candidate.shell)
    top = _callers_arguments(scopes)
    if top.shifts_in_loop or _GETOPTS.search(candidate.code):
        _add_options(candidate)
    else:
        uses = jamf.take_builtin_arguments(candidate, {at: use.name for at, use in top.uses.items()})
        # Jamf passes an empty word for each value that is not set, and `set -u` tells that from none.
        needs_words = min(uses, default=0) > 3 and _NOUNSET.search(candidate.code)
        for position in sorted(uses):
            if needs_words and not top.uses[position].required:
                top.uses[position].default = top.uses[position].default or ""
            _add(candidate, position, top.uses[position])
        if top.reads_list and not top.uses:
            parameters.add_argument_list(candidate, len(candidate.arguments))
    if _ROOT_CHECK.search(candidate.code):
        candidate.suggest_role(Role.ADMINISTRATOR, "It checks whether it runs as root")
    advice = "prompts for input, and nobody can answer. Make the value a parameter."
    if line := scopes[""].prompt:
        candidate.attention.append(f"Line {line}: 'read' {advice}")
    else:
        candidate.notice(_PROMPT, "{} " + advice)
    candidate.notice(_NEIGHBOUR, "{} looks beside the script, but a tool is one file. Check what it needs.")


def _add(candidate: Candidate, position: int, use: _Use) -> None:
    label = re.search(
        rf"#[ \t]*(?:\$\{{?{position}\}}?|(?:parameter|argument|arg) ?#?\$?{position})[ \t]*[:=-]+[ \t]*(\S.*)",
        candidate.text,
        re.IGNORECASE,
    )
    parameter = parameters.add_positional(
        candidate,
        position,
        use.name,
        description=label[1] if label else f"The script's ${position}",
        required=use.required,
        secret=parameters.is_secret(use.name or (label[1] if label else "")),
    )
    if use.default is not None:
        candidate.parameters[-1] = parameters.with_default(parameter, use.default) or parameter


def _add_options(candidate: Candidate) -> None:
    if getopts := _GETOPTS.search(candidate.code):
        options = [
            f"-{letter}" + " VALUE" * bool(colon) for letter, colon in re.findall(r"(\w)(:?)", getopts[1])
        ]
        count = len(" ".join(options).split())
    else:
        options = _FLAG_CASE.findall(candidate.code)
        count = 2 * len(options)
    parameters.add_argument_list(
        candidate,
        count,
        f"Its options: {', '.join(options)}" if options else "",
        # Any of the words could be the one that holds it.
        secret=any(map(parameters.is_secret, _OPTION_VALUE.findall(candidate.code))),
    )


def _callers_arguments(scopes: dict[str, _Scope]) -> _Scope:
    """The top level, with the functions that it hands its arguments to, as in `main "$@"`."""
    top = scopes[""]
    pending, seen = list(top.forwards), set()
    while pending:
        name = pending.pop()
        if name not in scopes:
            top.reads_list = True
        elif name not in seen:
            seen.add(name)
            inner = scopes[name]
            top.uses = inner.uses | top.uses
            top.reads_list |= inner.reads_list
            top.shifts_in_loop |= inner.shifts_in_loop
            pending += inner.forwards
    return top


def _scopes(root: Node, shell: Shell) -> dict[str, _Scope]:
    scopes: dict[str, _Scope] = defaultdict(_Scope, {"": _Scope()})
    # Each entry: a node, its function's scope, whether it is in a loop, and whether it may be given input.
    stack = [(root, scopes[""], False, False)]
    while stack:
        node, scope, in_loop, fed = stack.pop()
        children = node.named_children
        if node.type == "function_definition" and children:
            scope = scopes[_text(children[0])]
        elif node.type == "while_statement":
            in_loop = True
        elif node.type in ("pipeline", "redirected_statement"):
            fed = True
        elif scope.replaced:
            continue
        elif node.type == "for_statement" and not node.child_by_field_name("value"):
            scope.reads_list = True
        elif node.type == "command" and _read_command(node, scope, in_loop, fed):
            continue
        elif node.type in ("simple_expansion", "expansion"):
            _read_expansion(node, scope, shell)
        stack += ((child, scope, in_loop, fed) for child in reversed(children))
    return dict(scopes)


def _read_command(node: Node, scope: _Scope, in_loop: bool, fed: bool) -> bool:
    """Whether that was all there is to know about it."""
    name = _text(node.child_by_field_name("name"))
    words = [_text(word).strip('"') for word in node.children_by_field_name("argument")]
    if name == "shift":
        scope.shifts_in_loop |= in_loop
        scope.shifted += int(words[0]) if words and re.fullmatch("[0-9]{1,2}", words[0]) else 1
    elif name == "read" and not fed and not node.child_by_field_name("redirect") and "-u" not in words:
        scope.prompt = scope.prompt or node.start_point[0] + 1
    elif (
        name == "set" and words[:1] == ["--"] and not re.search(r"\$\{?[\d@*]|\$\w*(?i:opt|arg)", _text(node))
    ):
        scope.replaced = True
    elif words in (["$@"], ["${@}"], ["$*"]):
        scope.forwards.append(name)
        return True
    return False


def _read_expansion(node: Node, scope: _Scope, shell: Shell) -> None:
    text = _text(node).strip()
    found = _EXPANSION.match(text)
    if not found:
        return
    # To Bash, $10 is $1 and a zero.
    number = found[2] or found[1][: 2 if shell is Shell.ZSH else 1]
    if not number.isdigit():
        scope.reads_list = True
    elif int(number) and int(number) + scope.shifted <= limits.PARAMETERS:
        use = scope.uses.setdefault(int(number) + scope.shifted, _Use())
        operator, operand = found[3] or "", found[4] or ""
        use.required |= operator.endswith("?")
        holder = node.parent.parent if node.parent and node.parent.type == "string" else node.parent
        if holder and holder.type == "variable_assignment" and not use.name:
            name, _, value = _text(holder).partition("=")
            if value.strip('"') == text:
                use.name = name
                if operator == ":-" and re.fullmatch(r"[\w ./:@,+-]+", operand.strip('"')):
                    use.default = operand.strip('"')


def _text(node: Node | None) -> str:
    return (node.text or b"")[:1000].decode(errors="replace") if node else ""
