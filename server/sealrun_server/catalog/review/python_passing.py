"""Follows a Python name back to the expressions that it was given: by =, by a loop, or as an argument."""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

_Function = ast.FunctionDef | ast.AsyncFunctionDef
_Sequence = ast.List | ast.Tuple
_READS_LISTS = re.compile(
    r"builtins\.(print|len|str|isinstance)|shlex\.join|subprocess\.(run|\w*call|check_output|Popen)"
)


def passed_values(nodes: Sequence[ast.AST], bound: Counter[str]) -> Iterator[tuple[ast.AST, str, ast.expr]]:
    """Each place that binds a name only to expressions in the script, with the name and each expression."""
    mentions = Counter(node.id for node in nodes if isinstance(node, ast.Name))
    methods = {each for node in nodes if isinstance(node, ast.ClassDef) for each in node.body}
    calls = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
            calls[node.func.id].append(node)
    for node in nodes:
        match node:
            case ast.Assign(targets, value):
                yield from ((each, each.id, value) for each in targets if isinstance(each, ast.Name))
            case ast.AnnAssign(ast.Name(name) as target, _, ast.expr() as value):
                yield target, name, value
            case ast.NamedExpr(ast.Name(name) as target, value):
                yield target, name, value
            case ast.For(ast.Name(name) as target, items) | ast.comprehension(
                ast.Name(name) as target, items
            ):
                if isinstance(items, _Sequence):
                    yield from ((target, name, each) for each in items.elts)
            # Only a function that is never mentioned but to call it has no callers out of sight.
            case ast.FunctionDef(name=name) if node not in methods and name != "execute":
                if bound[name] == 1 and mentions[name] == len(calls[name]) and not node.decorator_list:
                    yield from _arguments(node, calls[name])


def _arguments(function: _Function, calls: list[ast.Call]) -> Iterator[tuple[ast.AST, str, ast.expr]]:
    own = function.args
    if any(
        isinstance(each, ast.Starred) or (isinstance(each, ast.keyword) and not each.arg)
        for call in calls
        for each in (*call.args, *call.keywords)
    ):
        return
    positional = [*own.posonlyargs, *own.args]
    by_name = {each.arg: each for each in (*own.args, *own.kwonlyargs)}
    given: list[tuple[ast.arg, ast.expr | None]] = [
        *zip(reversed(positional), reversed(own.defaults), strict=False),
        *zip(own.kwonlyargs, own.kw_defaults, strict=True),
    ]
    for call in calls:
        given += zip(positional, call.args, strict=False)
        given += [(by_name[each.arg], each.value) for each in call.keywords if each.arg in by_name]
    yield from ((parameter, parameter.arg, value) for parameter, value in given if value)


def changeable_lists(
    nodes: Sequence[ast.AST], sources: dict[str, list[ast.expr]], callee: Callable[[ast.Call], str]
) -> set[str]:
    """The names whose list, if they hold one, may be changed after it is made."""
    harmless: set[ast.AST] = {each for values in sources.values() for each in values}
    shared: set[str] = set()
    for node in nodes:
        match node:
            case ast.Call(ast.Attribute(ast.Constant(str()), "join" | "format"), arguments):
                harmless.update(arguments)
            case ast.Call(_, arguments) if _READS_LISTS.fullmatch(callee(node)):
                harmless.update(arguments)
            case ast.FormattedValue(value) | ast.Subscript(value, _, ast.Load()):
                harmless.add(value)
            # The result of a program, and its error, hand back the very list that started it.
            case ast.Attribute(_, "args" | "cmd") | ast.MatchClass():
                return set(sources)
            case ast.Assign([_, _, *_]) | ast.NamedExpr():
                shared.update(each.id for each in ast.iter_child_nodes(node) if isinstance(each, ast.Name))
                shared.update(each.id for each in getattr(node, "targets", ()) if isinstance(each, ast.Name))
            # What a class's body assigns is within reach as an attribute.
            case ast.ClassDef(body=body):
                statements = (each for each in body if not isinstance(each, _Function))
                shared.update(
                    name.id for each in statements for name in ast.walk(each) if isinstance(name, ast.Name)
                )
    changeable = shared | {
        node.id
        for node in nodes
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load) and node not in harmless
    }
    changeable |= {
        each.target.id
        for each in nodes
        if isinstance(each, ast.AugAssign) and isinstance(each.target, ast.Name)
    }
    pending = list(changeable)
    while pending:
        for each in sources.get(pending.pop(), ()):
            if isinstance(each, ast.Name) and each.id not in changeable:
                changeable.add(each.id)
                pending.append(each.id)
    return changeable
