"""Whether a Python tool parses, and its `execute` fits its parameters. Nothing of it is run or imported."""

import ast
from collections.abc import Iterator, Sequence

from sealrun_shared import limits
from sealrun_shared.text import quoted, visible
from sealrun_shared.tool import Parameter

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def parse_tool(source: str, parameters: Sequence[Parameter]) -> tuple[ast.Module | None, list[str]]:
    """Its tree, if it has one, and the faults that only an edit can mend."""
    try:
        tree = ast.parse(source, "script.py", feature_version=limits.OLDEST_PYTHON)
        # Only the compiler finds such faults as a `return` outside a function.
        compile(source, "script.py", "exec", dont_inherit=True)
    except SyntaxError as error:
        cause = visible(error.msg[:200])
        return None, [
            f"Line {error.lineno or 1}: Python cannot parse the script (syntax error): {cause}. Correct it."
        ]
    except (RecursionError, MemoryError, ValueError):
        return None, ["Python cannot parse the script: it is nested too deeply. Simplify it."]
    entries = [node for node in tree.body if isinstance(node, _Function) and node.name == "execute"]
    if not entries:
        return tree, ["The script has no function named execute. Define one at its top level."]
    return tree, list(_misfits(entries[-1], parameters))


def _misfits(execute: _Function, parameters: Sequence[Parameter]) -> Iterator[str]:
    own, where = execute.args, f"Line {execute.lineno}"
    by_name = {each.arg for each in (*own.args, *own.kwonlyargs)}
    declared = {parameter.name: parameter for parameter in parameters}
    for name in declared:
        if name not in by_name and not own.kwarg:
            yield f"{where}: execute takes no keyword '{name}'. Add it there, or remove the parameter."
    positional = [*own.posonlyargs, *own.args]
    needed = positional[: len(positional) - len(own.defaults)]
    needed += [each for each, default in zip(own.kwonlyargs, own.kw_defaults, strict=True) if default is None]
    for each in needed:
        given = declared.get(each.arg)
        if each.arg not in by_name:
            yield f"{where}: execute takes {quoted(each.arg)} only by position. Remove the / after it."
        elif given is None:
            yield f"{where}: execute needs {quoted(each.arg)}. Declare it as a parameter, or give it a default."
        elif not (given.required or given.fixed or given.default is not None):
            yield (
                f"{where}: execute needs '{given.name}', but a caller may leave it out. "
                "Make it required, or give it a default."
            )
