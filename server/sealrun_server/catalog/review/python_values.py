"""What a Python tool's names stand for, and which texts its expressions may come to."""

import ast
import builtins
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from sealrun_server.catalog.review.findings import Findings, Word
from sealrun_server.catalog.review.python_passing import changeable_lists, passed_values
from sealrun_server.catalog.review.values import ANY, NUMBER, SCRATCH, Reference, Values, is_exact, literal

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# These are in every script, without being in the module builtins.
_GIVEN_NAMES = ("__builtins__", "help", "license", "exit", "quit")
_WITHOUT_TEXT = ("builtins.int", "builtins.float", "builtins.len", "shlex.quote", "shlex.join")


class Expressions:
    """Scopes are not told apart: a name may hold whatever is bound to it anywhere."""

    def __init__(self, found: Findings, tree: ast.Module, given: Mapping[str, Sequence[str]]) -> None:
        self._found, self._values = found, Values()
        self._imports: dict[str, str] = {}
        self._spelled_out: set[ast.AST] = set()
        # The name of execute's **arguments.
        self._rest = ""
        # The imported names that are also bound to something else.
        self.ambiguous: set[str] = set()
        self.own_attributes: set[str] = set()
        nodes = list(ast.walk(tree))
        for node in nodes:
            self._note_import(node)
        # A function of the script's own could return anything under a builtin's name.
        methods = {each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body}
        self._bound = Counter(name for node in nodes if (name := _bound_by(node)))
        self.ambiguous |= self._bound.keys() & self._imports.keys()
        selves = {each for node in methods if isinstance(node, _Function) for each in node.args.args[:1]}
        self._self_is_own = all(node in selves for node in nodes if _bound_by(node) == "self")
        # If the script calls it too, its arguments need not be a caller's.
        if not any(isinstance(node, ast.Name) and node.id == "execute" for node in nodes):
            for node in tree.body:
                if isinstance(node, _Function) and node.name == "execute":
                    self._note_parameters(node, given)
        # The names that may hold something other than their sources.
        self._unfollowed = set(given)
        self._sources: defaultdict[str, list[ast.expr]] = defaultdict(list)
        for place, name, value in passed_values(nodes, self._bound):
            self._spelled_out.add(place)
            self._sources[name].append(value)
            self._values.assign(name, self._template(value))
            self._found.flow(self._names(value), name)
        for node in nodes:
            self._note_binding(node)
        self._changeable = changeable_lists(nodes, self._sources, self._callee)

    def _callee(self, call: ast.Call) -> str:
        is_replaced = isinstance(call.func, ast.Name) and call.func.id in self._bound
        return "" if is_replaced else self.origin(call.func)

    def commands(self, node: ast.expr) -> list[ast.expr]:
        """Every list or text that a program may be started with. What cannot be followed stays as it is."""
        found, pending, seen = [], [(node, False)], set()
        while pending:
            self._found.spend(1)
            each, may_have_changed = pending.pop()
            match each:
                case ast.Name(name) if (
                    name in self._sources and name not in self._unfollowed and name[:2] != "__"
                ):
                    state = (name, may_have_changed or name in self._changeable)
                    pending += [(source, state[1]) for source in self._sources[name] if state not in seen]
                    seen.add(state)
                case ast.List() | ast.Call() if may_have_changed:
                    return [node]
                case _:
                    found += self._split(each) or [each]
        return found or [node]

    def _split(self, node: ast.expr) -> list[ast.expr]:
        """The lists that a fixed command line is split into."""
        split: Callable[[str], list[str]]
        match node:
            case ast.Call(_, [line], []) if self._callee(node) == "shlex.split":
                split = shlex.split
            case ast.Call(ast.Attribute(line, "split"), [], []):
                split = str.split
            case _:
                return []
        texts = self._values.texts(self._template(line))
        try:
            lists = [split(text) for text in texts] if all(map(is_exact, texts)) else []
        except ValueError:
            return []
        return [ast.List([ast.Constant(word) for word in words]) for words in lists]

    def origin(self, node: ast.expr) -> str:
        """The dotted name of a module, a builtin or something in one. Empty for anything else."""
        match node:
            case ast.Name(name) if name in self._imports:
                return self._imports[name]
            case ast.Name(name) if hasattr(builtins, name) or name in _GIVEN_NAMES:
                return f"builtins.{name}"
            case ast.Attribute(value, attribute) if owner := self.origin(value):
                return f"{owner}.{attribute}"
        return ""

    def is_self(self, node: ast.expr) -> bool:
        """Whether it is `self`, in a script where only methods have one."""
        return isinstance(node, ast.Name) and node.id == "self" and self._self_is_own

    def is_builtin(self, node: ast.expr, *names: str) -> bool:
        return (
            isinstance(node, ast.Name)
            and node.id in names
            and node.id not in self._bound
            and node.id not in self._imports
        )

    def words(self, node: ast.expr) -> list[Word]:
        names = self._names(node)
        written = str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
        return [Word(text, written[:200], names) for text in self._values.texts(self._template(node))]

    def _note_import(self, node: ast.AST) -> None:
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            if isinstance(node, ast.ImportFrom):
                name, origin = alias.asname or alias.name, f"{node.module or ''}.{alias.name}"
            else:
                package = alias.name.partition(".")[0]
                name, origin = (alias.asname, alias.name) if alias.asname else (package, package)
            # Where the import has not run, the name would be the builtin.
            if self._imports.setdefault(name, origin) != origin or (hasattr(builtins, name) and alias.asname):
                self.ambiguous.add(name)

    def _note_parameters(self, execute: _Function, given: Mapping[str, Sequence[str]]) -> None:
        own = execute.args
        if own.kwarg:
            self._rest = own.kwarg.arg
            self._found.flow(given, self._rest)
        defaults = [*[None] * (len(own.args) - len(own.defaults)), *own.defaults, *own.kw_defaults]
        for argument, default in zip([*own.args, *own.kwonlyargs], defaults, strict=False):
            if argument.arg in given and not execute.decorator_list and not own.posonlyargs:
                self._spelled_out.add(argument)
                for template in [[text] for text in given[argument.arg]] + [self._template(default)] * bool(
                    default
                ):
                    self._values.assign(argument.arg, template)

    def _note_binding(self, node: ast.AST) -> None:
        if (name := _bound_by(node)) and node not in self._spelled_out:
            self._values.assign(name, [ANY])
            self._unfollowed.add(name)
        match node:
            case ast.Assign(targets, value):
                self._flow(targets, value)
            case (
                ast.AnnAssign(target=target, value=ast.expr() as value)
                | ast.AugAssign(target=target, value=value)
                | ast.For(target=target, iter=value)
                | ast.comprehension(target=target, iter=value)
                | ast.withitem(value, ast.expr() as target)
            ):
                self._flow([target], value)
            case ast.Attribute(ast.Name("self"), attribute, ast.Store()):
                self._note_attribute(attribute)
            case ast.Call(ast.Attribute(_, "add_argument" | "add_option"), flags, keywords):
                for each in (*flags, *(keyword.value for keyword in keywords if keyword.arg == "dest")):
                    if isinstance(each, ast.Constant):
                        self._note_attribute(str(each.value).lstrip("-").replace("-", "_"))
            case ast.ClassDef(body=body):
                for member in body:
                    match member:
                        case ast.FunctionDef(name=own) | ast.AnnAssign(target=ast.Name(own)):
                            self._note_attribute(own)

    def _note_attribute(self, name: str) -> None:
        # Those with an underscore, and those of frames and generators, lead to the whole interpreter.
        if not name.startswith(("__", "f_", "gi_", "cr_", "ag_", "tb_")):
            self.own_attributes.add(name)

    def _flow(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        names = self._names(value)
        for target in targets:
            for each in ast.walk(target):
                if isinstance(each, ast.Name):
                    self._found.flow(names, each.id)

    def _template(self, node: ast.expr | None) -> list[str | Reference]:
        match node:
            case ast.Constant(str(text)):
                return [literal(text)]
            # Python itself gives a value to such names as __doc__.
            case ast.Name(name) if not name.startswith("__"):
                return [Reference(name)]
            case ast.JoinedStr(values):
                return [part for value in values for part in self._template(value)]
            case ast.FormattedValue(value, -1, None):
                return self._template(value)
            case ast.BinOp(left, ast.Add(), right):
                return [*self._template(left), *self._template(right)]
            case ast.IfExp(_, first, second):
                either = f"<{id(node)}>"
                if node not in self._spelled_out:
                    self._spelled_out.add(node)
                    for each in (first, second):
                        self._values.assign(either, self._template(each))
                return [Reference(either)]
            case ast.Call(function, [address]) if self.origin(function) == "urllib.request.Request":
                return self._template(address)
            case ast.Call(function, [], []) if self.origin(function) == "tempfile.mkdtemp":
                return [SCRATCH]
            case ast.Call(function, _, []) if self.is_builtin(function, "int"):
                return [NUMBER]
            case ast.Call(function, [value], []) if self.is_builtin(function, "str"):
                return self._template(value)
        return [ANY]

    def _names(self, root: ast.AST) -> tuple[str, ...]:
        """The variables whose text may be in the value."""
        names, pending = [], [root]
        while pending:
            self._found.spend(1)
            match node := pending.pop():
                case ast.Name(name):
                    names.append(name)
                case ast.Subscript(ast.Name(rest), ast.Constant(str(name))) | ast.Call(
                    ast.Attribute(ast.Name(rest), "get"), [ast.Constant(str(name)), *_]
                ) if rest == self._rest:
                    names.append(name)
                case ast.Call(function) if self.origin(function) in _WITHOUT_TEXT:
                    pass
                case _:
                    pending += ast.iter_child_nodes(node)
        return tuple(dict.fromkeys(names))


def _bound_by(node: ast.AST) -> str:
    """The name that the node gives a value, other than by an import."""
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ClassDef(name=name):
            return name
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.MatchMapping(rest=str(name)):
            return name
        case ast.MatchAs(name=str(name)) | ast.MatchStar(str(name)) | ast.ExceptHandler(name=str(name)):
            return name
    return ""
