"""Evaluating an expression. Where JMESPath would quietly give null, and so false, this gives Unknown."""

import operator
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from jmespath import exceptions, functions, visitor

from sealrun_server.expressions import parsing
from sealrun_server.expressions.ordering import difference, is_same_version, possible_keys, rank_of
from sealrun_server.expressions.parsing import Path, written
from sealrun_server.expressions.values import Doubted, Fields, Unknown, is_false
from sealrun_server.versions import read_version
from sealrun_shared.errors import Invalid

_OTHER_SHAPE = (exceptions.JMESPathTypeError, TypeError, ValueError, OverflowError)
_COMPARISONS = {
    "lt": operator.lt,
    "lte": operator.le,
    "gt": operator.gt,
    "gte": operator.ge,
    "eq": operator.eq,
    "ne": operator.ne,
}
_ORDERERS = ("sort", "min", "max", "sort_by", "min_by", "max_by")
_KINDS = {str: "text", list: "a list", bool: "true or false", int: "a number", float: "a number"}
_DISPUTED = "depends on which system wrote the versions, and they do not show that"
_FUNCTIONS = functions.Functions()


@dataclass
class Evaluation:
    # Unknown where it cannot be told.
    value: Any = None
    # The fields that it read, and those that it looked for in vain, with the names that were there instead.
    found: set[Path] = field(default_factory=set)
    missed: dict[Path, Collection[str]] = field(default_factory=dict)


class Expression:
    def __init__(self, text: str, what: str) -> None:
        self._what, self._tree = what, parsing.parse(text, what)
        # Where its value comes from.
        self.path = parsing.trace(self._tree, ())
        self.is_light = parsing.is_light(self._tree)
        # Each name that it reads from the root, with the field straight after that, if there is one.
        self.references = list(parsing.references_in(self._tree))
        self.length = len(text)
        self.reads_unnamed = parsing.reads_unnamed(self._tree)
        # Of every field that it reads.
        self.paths = [node["path"] for node in parsing.nodes_of(self._tree) if node["type"] == "field"]

    def value(self, root: Fields) -> Evaluation:
        return self._evaluate(_Interpreter.visit, root)

    def truth(self, root: Fields) -> Evaluation:
        """Its value is True, False or Unknown."""
        return self._evaluate(_Interpreter.test, root)

    def _evaluate(self, how: Callable[["_Interpreter", Any, Any], Any], root: Fields) -> Evaluation:
        seen = Evaluation()
        interpreter = _Interpreter(seen)
        try:
            seen.value = how(interpreter, self._tree, root)
            # A field that a later item has is no misspelling in the earlier ones.
            if not seen.found.isdisjoint(seen.missed):
                seen.missed = {}
                seen.value = how(interpreter, self._tree, root)
        except exceptions.ArityError as error:
            raise Invalid(f"`{self._what}`: {error}") from None
        except RecursionError:
            raise Invalid(f"`{self._what}` is nested too deeply. Simplify it.") from None
        return seen


class _Interpreter(visitor.TreeInterpreter):
    def __init__(self, seen: Evaluation) -> None:
        super().__init__()
        self._seen = seen

    def test(self, node: Any, value: Any) -> bool | Unknown:
        """One side of && or || can settle it, whatever the other would have been."""
        if node["type"] not in ("and_expression", "or_expression"):
            return _truth(self.visit(node, value))
        settles, (first, second) = node["type"] == "or_expression", node["children"]
        if (left := self.test(first, value)) is settles:
            return settles
        right = self.test(second, value)
        is_fallback = settles and second["type"] == "literal" and _is_absent(left)
        return left if isinstance(left, Unknown) and right is not settles and not is_fallback else right

    def visit_and_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        if (truth := _truth(left)) is False:
            return left
        right = self.visit(node["children"][1], value)
        return right if truth is True or _truth(right) is False else truth

    def visit_or_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        if (truth := _truth(left)) is True:
            return left
        right = self.visit(node["children"][1], value)
        is_test = node["children"][0]["type"] in ("comparator", "and_expression", "not_expression")
        is_fallback = _is_absent(left) and (not is_test or node["children"][1]["type"] == "literal")
        return right if truth is False or is_fallback or right is True else left

    def visit_not_expression(self, node: Any, value: Any) -> Any:
        truth = self.test(node["children"][0], value)
        return truth if isinstance(truth, Unknown) else not truth

    def visit_field(self, node: Any, value: Any) -> Any:
        name, path = node["value"], node["path"]
        if isinstance(value, dict):
            if isinstance(value, Fields):
                value.check(name)
            if name in value:
                self._seen.found.add(path)
                if isinstance(value, Doubted) and name in value.doubts:
                    is_cut = isinstance(value[name], list)
                    return Unknown(value.doubts[name], value[name] or None, is_unheard=True, is_cut=is_cut)
                return value[name]
        if isinstance(value, Unknown):
            return replace(value, known=None)
        if isinstance(value, str) and path[-2:-1] == ("output",):
            return Unknown(_why_not_json(written(path[:-1]), value), is_unheard=True)
        # As in JMESPath, for what some items of a list leave out.
        if value is None or path in self._seen.found:
            return None
        if isinstance(value, dict):
            self._seen.missed.setdefault(path, value)
            return Unknown(f"there is no field {written(path)}", lacked=(value, name))
        self._seen.missed.setdefault(path, ())
        return Unknown(f"{_label(path[:-1])} is {_kind(value)}, which has no field {name}")

    def visit_index(self, node: Any, value: Any) -> Any:
        if not isinstance(items := _items(node["path"][:-1], value), Unknown):
            return super().visit_index(node, items)
        is_there = isinstance(items.known, list) and 0 <= node["value"] < len(items.known)
        return items.known[node["value"]] if is_there else replace(items, known=None)

    def visit_slice(self, node: Any, value: Any) -> Any:
        items = _items(node["path"], value)
        if node["children"][2] == 0:
            raise Invalid("A slice's step cannot be 0. Leave it out.")
        if not isinstance(items, Unknown):
            return super().visit_slice(node, items)
        # The first entries of a cut list are certain.
        start, stop, step = node["children"]
        is_there = (
            items.is_cut and 0 <= (start or 0) < (stop or 0) <= len(items.known or ()) and (step or 1) > 0
        )
        return super().visit_slice(node, items.known) if is_there else replace(items, known=None)

    def visit_flatten(self, node: Any, value: Any) -> Any:
        return _over(
            self._list(node["children"][0], value),
            lambda items: (part for each in items for part in (each if isinstance(each, list) else [each])),
            keeps_null=True,
        )

    def visit_projection(self, node: Any, value: Any) -> Any:
        base, shown = node["children"]
        return _over(self._list(base, value), lambda items: (self.visit(shown, each) for each in items))

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        base = self.visit(node["children"][0], value)
        if not isinstance(base, dict):
            is_passed_on = base is None or isinstance(base, Unknown)
            return base if is_passed_on else Unknown(f"{_name(node['children'][0])} is not an object")
        return _over(base, lambda items: (self.visit(node["children"][1], each) for each in items.values()))

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        base, shown, condition = node["children"]

        def passing(items: Any) -> Iterable[Any]:
            for each in items:
                if (truth := self.test(condition, each)) is not False:
                    yield self.visit(shown, each) if truth is True else truth

        return _over(self._list(base, value), passing)

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        if value is None or (isinstance(value, Unknown) and not value.known):
            return value
        parts = [self.visit(child, value) for child in node["children"]]
        doubt = _first_unknown(parts)
        return replace(doubt, known=list(map(_certain, parts))) if doubt else parts

    def visit_multi_select_dict(self, node: Any, value: Any) -> Any:
        parts = self.visit_multi_select_list(node, value)
        if not _certain(parts):
            return parts
        named = dict(zip((child["value"] for child in node["children"]), _certain(parts), strict=True))
        return replace(parts, known=named) if isinstance(parts, Unknown) else named

    def visit_comparator(self, node: Any, value: Any) -> Any:
        first, second = node["children"]
        comparison = node["value"]
        # The literal is the bound, on whichever side it was written.
        if first["type"] == "literal" and second["type"] != "literal":
            first, second = second, first
            comparison = comparison.translate(str.maketrans("lg", "gl"))
        left, right = self.visit(first, value), self.visit(second, value)
        if second["type"] == "literal" and isinstance(right, dict) and parsing.TYPED in right:
            right = _as_typed(str(right[parsing.TYPED]), left)
        if right is None and second["type"] == "literal" and _is_absent(left):
            left = None
        if isinstance(left, Unknown):
            # More items could not change these.
            least = left.at_least if type(right) in (int, float) else None
            if least is not None and (least > right or (least == right and comparison in ("lt", "gte"))):
                return _COMPARISONS[comparison](least, right)
            return replace(left, known=None, at_least=None)
        if isinstance(right, Unknown):
            return replace(right, known=None, at_least=None)
        if comparison in ("eq", "ne"):
            if isinstance(right, bool) and isinstance(left, str) and left[:6].lower() in ("true", "false"):
                return Unknown(f"{_name(first)} is text, so compare it with text in single quotes")
            are_texts = isinstance(left, str) and isinstance(right, str)
            is_equal = self.COMPARATOR_FUNC["eq"](left, right) or (are_texts and is_same_version(left, right))
            return is_equal == (comparison == "eq")
        if (sign := difference(left, right)) is not None:
            return _COMPARISONS[comparison](sign, 0)
        if left is None or right is None:
            return Unknown(f"{_name(first if left is None else second)} has no value to compare")
        if _kind(left) == _kind(right) == "a version":
            return Unknown(f"the order of {_name(first)} {_DISPUTED}")
        return Unknown(f"{_name(first)} is {_kind(left)}, which cannot be compared with {_kind(right)}")

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        name, arguments = node["value"], [self.visit(child, value) for child in node["children"]]
        if name == "not_null" and arguments:
            return next((each for each in arguments if not (each is None or _is_absent(each))), None)
        # The library knows its types by their exact names.
        known = [dict(each) if isinstance(each, Doubted) else _certain(each) for each in arguments]
        doubt = _first_unknown(arguments)
        if not doubt and name in parsing.TESTS and len(known) == 2 and known[0] is None:
            return False
        try:
            result = self._call(name, known)
        except exceptions.ArityError:
            raise
        except _OTHER_SHAPE:
            result = Unknown(f"{name}() cannot take {' and '.join(map(_kind, known))}")
        if doubt is None:
            return result
        if name == "contains" and result is True and not isinstance(arguments[1], Unknown):
            return True
        is_length = name == "length" and isinstance(known[0], list)
        return replace(doubt, known=None, at_least=result if is_length else None)

    def _call(self, name: str, arguments: list[Any]) -> Any:
        """The library's own would sort versions as text, and take Unknown for an item."""
        lists = [each for each in arguments if isinstance(each, list)]
        references: list[Any] = [each for each in arguments if isinstance(each, visitor._Expression)]
        takes_reference = name in parsing.TAKE_REFERENCES
        fits = (len(arguments), len(lists), len(references)) == (1 + takes_reference, 1, takes_reference)
        if not (fits and (takes_reference or name in _ORDERERS)):
            return _FUNCTIONS.call_function(name, arguments)
        keys = items = lists[0]
        if references:
            keys = [self.visit(references[0].expression, each) for each in items]
        if doubt := _first_unknown(keys):
            return replace(doubt, known=None, at_least=None)
        if name == "map":
            return keys
        kinds = set(map(type, keys))
        if not (kinds <= {int, float} or kinds == {str}):
            return Unknown(f"{name}() needs all numbers or all text")
        orders = [keys]
        if kinds == {str} and any(map(read_version, keys)):
            orders = possible_keys([rank for rank in map(rank_of, keys) if rank])
        first, *others = (_ordered(name, items, each) for each in orders)
        return first if all(each == first for each in others) else Unknown(f"{name}() {_DISPUTED}")

    def _list(self, node: Any, value: Any) -> Any:
        return _items(node["path"], self.visit(node, value))


def _ordered(name: str, items: list[Any], keys: list[Any]) -> Any:
    if name.startswith("sort"):
        return [items[index] for index in sorted(range(len(items)), key=keys.__getitem__)]
    return items[keys.index((min if name.startswith("min") else max)(keys))] if items else None


def _items(path: Path, value: Any) -> Any:
    """A list, null or Unknown."""
    if isinstance(value, Unknown):
        return value if isinstance(value.known, list) else replace(value, known=None)
    if isinstance(value, str) and path[-1:] == ("output",):
        return Unknown(_why_not_json(written(path), value), is_unheard=True)
    if value is None or isinstance(value, list):
        return value
    return Unknown(f"{_label(path)} is {_kind(value)}, not a list")


def _over(base: Any, results: Callable[[Any], Iterable[Any]], *, keeps_null: bool = False) -> Any:
    """A list of the results, which is only partly known if the base or any of them is."""
    doubt, kept = base if isinstance(base, Unknown) else None, []
    if (items := _certain(base)) is None:
        return base
    for each in results(items):
        if isinstance(each, Unknown):
            doubt, each = doubt or each, each.known
        if each is not None or keeps_null:
            kept.append(each)
    return replace(doubt, known=kept or None, at_least=None) if doubt else kept


def _truth(value: Any) -> bool | Unknown:
    if value is True or value is False:
        return value
    if isinstance(value, Unknown):
        # A list that surely has an item is not empty. A selection of fields is true for no such reason.
        is_filled = isinstance(value.known, list) and any(each is not None for each in value.known)
        return True if is_filled or isinstance(value.known, str) else replace(value, known=None)
    return not is_false(value)


def _is_absent(value: Any) -> bool:
    return isinstance(value, Unknown) and not value.is_unheard and value.known is None


def _certain(value: Any) -> Any:
    return value.known if isinstance(value, Unknown) else value


def _first_unknown(values: Iterable[Any]) -> Unknown | None:
    return next((each for each in values if isinstance(each, Unknown)), None)


def _as_typed(number: str, other: Any) -> str | float:
    if isinstance(other, str) and read_version(other) and read_version(number):
        return number
    return float(number) if "." in number else int(number)


def _why_not_json(label: str, text: str) -> str:
    if not text or text.isspace():
        return f"{label} is empty"
    if "{" in text or "[" in text:
        return f"{label} is not valid JSON as a whole, as when a warning is printed before it"
    return f"{label} is text, not a JSON object or list"


def _name(node: Any) -> str:
    return _label(node["path"])


def _label(path: Path) -> str:
    return written(path) or "a value"


def _kind(value: Any) -> str:
    if isinstance(value, str) and read_version(value):
        return "a version"
    return "null" if value is None else _KINDS.get(type(value), "an object")
