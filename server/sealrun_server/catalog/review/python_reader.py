"""Holds each import, name and attribute in a Python tool against what is known to read.

Every mention counts, and not only a call, so a function that is passed around has been checked where it was named.
"""

import ast
import builtins
import re
import socket
import sqlite3
from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from pathlib import Path

from sealrun_server.catalog.review.bash_reader import read_code
from sealrun_server.catalog.review.findings import Findings, Word, is_scratch, leaves_no_trace
from sealrun_server.catalog.review.programs import read_call
from sealrun_server.catalog.review.python_values import Expressions
from sealrun_server.catalog.review.small_languages import QUERIES_DATABASE, sql_only_reads
from sealrun_server.catalog.review.tables import read_table
from sealrun_server.catalog.review.values import ANY, MOST_ALTERNATIVES, is_exact
from sealrun_shared.dependencies import pins_of
from sealrun_shared.tool import Script

_MEMBERS = {name: set(members.split()) for names, members, _ in read_table("python.txt") for name in names}
_ATTRIBUTES = _MEMBERS.pop("<attributes>")
_PACKAGES = _MEMBERS.pop("<packages>")
_MODULES = {*_MEMBERS, "urllib", "urllib.request", "importlib"} - {"builtins", "os.environ"}
# A script's own class may not lend its name to one of these, which the objects within its reach have.
_FOREIGN = {
    *dir(Path),
    *dir(socket.socket),
    *dir(sqlite3.Connection),
    *dir(sqlite3.Cursor),
    # Of paths in Pythons newer than the server's.
    "move",
    "move_into",
    "copy_into",
    "kill",
    "terminate",
    "suspend",
    "resume",
    "nice",
    "ionice",
    "rlimit",
    "cpu_affinity",
    "send_signal",
    "parser",
    "_flavour",
}
_EVALUATES = re.compile(r"builtins\.(eval|exec|__import__)|importlib\.import_module|(pickle|marshal)\.loads?")
_SHELL = re.compile(r"os\.(system|popen)|subprocess\.get(status)?output|asyncio\.create_subprocess_shell")
_PROGRAM = re.compile(r"subprocess\.(run|call|check_call|check_output|Popen)")
_PROGRAM_OPTIONS = (
    "capture_output text check timeout stdout stderr stdin input encoding errors shell cwd universal_newlines"
    " bufsize close_fds"
)
_FETCHES = re.compile(r"(requests|httpx)\.(get|head)|urllib\.request\.(urlopen|Request)")
_FETCH_OPTIONS = "params headers timeout auth verify context allow_redirects follow_redirects"
_SOCKETS = ("socket.socket", "socket.create_connection")
_READ_ONLY_DATABASE = re.compile(rf"file:[^?#{ANY}]+\?mode=ro(&immutable=1)?")
_REMOVES = ("os.remove", "os.unlink", "os.rmdir", "shutil.rmtree")


def read_python(
    found: Findings, script: Script, tree: ast.Module, given: Mapping[str, Sequence[str]]
) -> None:
    for pin in pins_of(script.lock).splitlines():
        name = re.sub(r"[-_.]+", "-", pin.partition("==")[0].lower())
        if name not in _PACKAGES:
            found.doubt(f"the dependency {name}", 1)
    with found.bounded():
        _Reader(found, tree, given).visit(tree)


def read_python_code(found: Findings, code: str) -> None:
    """Code that a shell script gives to `python -c`."""
    try:
        tree = ast.parse(code)
    except (SyntaxError, ValueError, MemoryError):
        found.doubt(f"python -c {code}", 1)
    else:
        _Reader(found, tree, {}).visit(tree)


class _Reader(ast.NodeVisitor):
    def __init__(self, found: Findings, tree: ast.Module, given: Mapping[str, Sequence[str]]) -> None:
        self.found = found
        self.expressions = Expressions(found, tree, given)
        self.own_attributes = self.expressions.own_attributes - _FOREIGN
        # A program's output would be sent through one, without any method being called.
        self.has_socket = any(
            isinstance(node, ast.Call) and self.expressions.origin(node.func) in _SOCKETS
            for node in ast.walk(tree)
        )
        self.holds_path_class = self._holds_path_class(tree)

    def _holds_path_class(self, tree: ast.Module) -> bool:
        """Whether Path may be under another name, where its replace takes two arguments as a text's does."""
        pending: list[ast.AST] = [tree]
        while pending:
            match node := pending.pop():
                case ast.Name() | ast.Attribute() if self.expressions.origin(node) == "pathlib.Path":
                    return True
                case ast.Call(owner) | ast.Attribute(owner) if self.expressions.origin(owner):
                    pending += (each for each in ast.iter_child_nodes(node) if each is not owner)
                case _:
                    hints = [getattr(node, name, None) for name in ("annotation", "returns")]
                    pending += (each for each in ast.iter_child_nodes(node) if each not in hints)
        return False

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            self._check_import(
                alias.name, alias.asname or alias.name.partition(".")[0], ast.Import([alias]), node.lineno
            )

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            alone = ast.ImportFrom(node.module, [alias], node.level)
            self._check_import(
                "." * node.level + (node.module or ""), alias.asname or alias.name, alone, node.lineno
            )

    def _check_import(self, module: str, name: str, statement: ast.stmt, line: int) -> None:
        if module not in _MODULES:
            self.found.doubt(f"import {module}", line)
        elif name == "*" or name in self.expressions.ambiguous:
            self.found.doubt(ast.unparse(statement), line)

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Load):
            self._check_origin(node)

    def visit_Attribute(self, node: ast.Attribute) -> None:
        if not isinstance(node.ctx, ast.Load):
            if not self.expressions.is_self(node.value) or node.attr not in self.own_attributes | {"name"}:
                self.found.doubt(f"setting .{node.attr}", node.lineno)
        elif self._is_member(node):
            self._check_origin(node)
        elif node.attr == "__name__":
            self._visit_beneath_type(node.value)
        else:
            if not self._is_known_attribute(node.attr, node.value):
                self.found.doubt(f".{node.attr}", node.lineno, node.attr)
            elif not (
                node.attr in _ATTRIBUTES or node.attr == "__init__" or self.expressions.is_self(node.value)
            ):
                self.found.assume(f".{node.attr} is taken to be the script's own", node.lineno)
            self.visit(node.value)

    def _is_known_attribute(self, name: str, owner: ast.expr) -> bool:
        # On another object, it would open a file or start a program anew.
        if name == "__init__":
            return (
                isinstance(owner, ast.Call)
                and self.expressions.is_builtin(owner.func, "super")
                and not owner.args
            )
        # The private members of other objects are too many to list.
        is_hidden = name.startswith("_") and not self.expressions.is_self(owner)
        return name in _ATTRIBUTES or (name in self.own_attributes and not is_hidden)

    def visit_Compare(self, node: ast.Compare) -> None:
        self._visit_beneath_type(node.left)
        for operator, each in zip(node.ops, node.comparators, strict=True):
            is_last_test = isinstance(operator, ast.In | ast.NotIn) and each is node.comparators[-1]
            if not is_last_test or self.expressions.origin(each) != "os.environ":
                self._visit_beneath_type(each)

    def _visit_beneath_type(self, node: ast.expr) -> None:
        """A class may be named or compared. Calling that of a file or a process would make another."""
        match node:
            case ast.Call(function, [value], []) if self.expressions.is_builtin(function, "type"):
                self.visit(value)
            case _:
                self.visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> None:
        if not isinstance(node.ctx, ast.Load) or self.expressions.origin(node.value) != "os.environ":
            self.visit(node.value)
        self.visit(node.slice)

    def visit_MatchClass(self, node: ast.MatchClass) -> None:
        for attribute in node.kwd_attrs:
            if not self._is_known_attribute(attribute, node.cls):
                self.found.doubt(f".{attribute}", node.lineno, attribute)
        self.generic_visit(node)

    def _is_member(self, node: ast.Attribute) -> bool:
        """Whether it is taken straight from a module, and not from an object that is known to be in one."""
        owner = self.expressions.origin(node.value)
        return bool(owner) and not _is_listed(owner)

    def _check_origin(self, node: ast.Name | ast.Attribute) -> None:
        origin = self.expressions.origin(node)
        if origin and not _is_listed(origin):
            self.found.doubt(origin.removeprefix("builtins."), node.lineno, origin.rpartition(".")[2])

    def visit_Call(self, node: ast.Call) -> None:
        is_spelled_out = all(each.arg for each in node.keywords) and not any(
            isinstance(each, ast.Starred) for each in node.args
        )
        if not (self._call_reads(node) and is_spelled_out):
            self.visit(node.func)
        elif isinstance(node.func, ast.Attribute) and not self._is_member(node.func):
            self.visit(node.func.value)
        for argument in (*node.args, *node.keywords):
            self.visit(argument)

    def _call_reads(self, call: ast.Call) -> bool:
        """For the functions that only read with certain arguments. True also if a doubt has been recorded."""
        name, first = self.expressions.origin(call.func), self._argument(call, 0, "file")
        options = {each.arg or "" for each in call.keywords}
        if _EVALUATES.fullmatch(name):
            names = [each for word in first for each in word.names]
            self.found.evaluate(name.removeprefix("builtins."), names, call.lineno)
            return True
        if _SHELL.fullmatch(name) or _PROGRAM.fullmatch(name):
            streams = [each.value for each in call.keywords if each.arg in ("stdin", "stdout", "stderr")]
            if self.has_socket and not all(map(self.expressions.origin, streams)):
                return False
            commands = self.expressions.commands(call.args[0]) if len(call.args) == 1 else []
            are_read = [self._run(name, call, each) for each in commands]
            return bool(commands) and all(are_read) and options <= set(_PROGRAM_OPTIONS.split())
        if name == "sqlite3.connect":
            is_uri = any(each.arg == "uri" and ast.unparse(each.value) == "True" for each in call.keywords)
            is_read_only = bool(first) and all(_READ_ONLY_DATABASE.fullmatch(each.text) for each in first)
            self.found.assume(QUERIES_DATABASE, call.lineno)
            return is_uri and is_read_only and len(call.args) == 1 and options <= {"uri", "timeout"}
        if name in _SOCKETS:
            if name.endswith("connection"):
                self.found.contact(name, self._argument(call, 0, "address"), call.lineno)
            return len(call.args) <= 2 and options <= {"timeout"}
        if _FETCHES.fullmatch(name):
            self.found.contact(name, self._argument(call, 0, "url"), call.lineno)
            return len(call.args) == 1 and options <= set(_FETCH_OPTIONS.split())
        if name in ("builtins.open", "io.open"):
            is_scratch_file = bool(first) and all(leaves_no_trace(each.text) for each in first)
            return "opener" not in options and (is_scratch_file or self._opens_to_read(call, 1))
        if name == "logging.basicConfig":
            return options <= {"level", "format", "datefmt", "stream"}
        if name in ("socket.gethostbyname", "socket.gethostbyaddr", "socket.getaddrinfo"):
            self.found.contact(name, self._argument(call, 0, "host"), call.lineno)
            return True
        if name == "tempfile.mkdtemp":
            return not call.args and not options
        if name in _REMOVES:
            return not options and all(is_scratch(each.text) for each in first)
        if name or not isinstance(call.func, ast.Attribute):
            return False
        # A path's replace and copy take one place to write to. A text's and a list's do not.
        match call.func.attr:
            case "replace":
                return len(call.args) != 1 and "target" not in options and not self.holds_path_class
            case "execute":
                return bool(call.args) and all(sql_only_reads(each.text) for each in first)
            case "connect" | "connect_ex" if self.has_socket:
                self.found.contact(f".{call.func.attr}", first, call.lineno)
                return True
            case "copy":
                return not call.args and not options
        return call.func.attr == "open" and not self.holds_path_class and self._opens_to_read(call, 0)

    def _opens_to_read(self, call: ast.Call, mode_position: int) -> bool:
        return all(re.fullmatch("[rbt]+", mode.text) for mode in self._argument(call, mode_position, "mode"))

    def _run(self, name: str, call: ast.Call, command: ast.expr) -> bool:
        line = call.lineno
        in_shell = _SHELL.fullmatch(name) or any(
            each.arg == "shell" and ast.unparse(each.value) != "False" for each in call.keywords
        )
        if isinstance(command, ast.List | ast.Tuple) and not in_shell:
            choices = [self._arguments(each) for each in command.elts]
            if choices[1000:] or prod(map(len, choices)) > MOST_ALTERNATIVES:
                return False
            for chosen in product(*choices):
                for shell, code in read_call(self.found, [word for each in chosen for word in each], line):
                    read_code(self.found, code, shell, line)
            return True
        for word in self.expressions.words(command):
            if not is_exact(word.text):
                self.found.evaluate(name, word.names, line)
            elif in_shell:
                for shell, code in read_call(self.found, [Word("sh", "sh"), Word("-c", "-c"), word], line):
                    read_code(self.found, code, shell, line)
            else:
                read_call(self.found, [word], line)
        return True

    def _arguments(self, element: ast.expr) -> list[list[Word]]:
        words = self.expressions.words(element)
        return [[word, Word(ANY)] if isinstance(element, ast.Starred) else [word] for word in words]

    def _argument(self, call: ast.Call, position: int, keyword: str) -> list[Word]:
        given = [*call.args[position : position + 1], *(k.value for k in call.keywords if k.arg == keyword)]
        return self.expressions.words(given[0]) if given else []


def _is_listed(origin: str) -> bool:
    module, _, member = origin.rpartition(".")
    if module == "builtins" and isinstance(kind := getattr(builtins, member, None), type):
        return issubclass(kind, BaseException) or member in _MEMBERS[module]
    return member in _MEMBERS.get(module, ()) or origin in ("builtins.__name__", "builtins.__doc__")
