"""Evaluating an expression. Where JMESPath would quietly give null, and so false, this gives Unknown."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import msgspec
from jmespath import exceptions, visitor

from sealrun_server.expressions import parsing
from sealrun_server.expressions.bare_literals import TYPED
from sealrun_server.expressions.comparing import OPERATORS, Comparison, Typed, kind_of, nearly
from sealrun_server.expressions.near_misses import TEXT_TESTS, in_longer_address, in_network, near_miss
from sealrun_server.expressions.ordering import hint_of, orders_of, place_of_extreme, rank_of, sorted_places
from sealrun_server.expressions.parsing import Path, written
from sealrun_server.expressions.truths import doubt_of_list, doubt_of_null, may_mean_no, word_of
from sealrun_server.expressions.values import Doubted, Fields, Unknown, is_false, no_answer
from sealrun_shared.errors import Invalid

_OTHER_SHAPE = (exceptions.JMESPathTypeError, TypeError, ValueError, OverflowError)
_ORDERERS = ("sort", "min", "max", "sort_by", "min_by", "max_by")
_YESES = ("true", "yes")
_FUNCTIONS = parsing.Functions()


@dataclass
class Evaluation:
    # Unknown where it cannot be told.
    value: Any = None
    # The fields that it read, and those that it looked for in vain, with the names that were there instead.
    found: set[Path] = field(default_factory=set)
    missed: dict[Path, Collection[str]] = field(default_factory=dict)
    # What contains() searched as a list, and the texts in which it found only a part.
    lists: set[Path] = field(default_factory=set)
    parts: set[Path] = field(default_factory=set)


class Interpreter(visitor.TreeInterpreter):
    def __init__(self, root: Fields, texts_sought: Mapping[Path, set[str]], seen: Evaluation) -> None:
        super().__init__()
        self._root, self._texts_sought, self._seen = root, texts_sought, seen
        self._is_testing = self._is_exact = False

    @cached_property
    def _printed(self) -> set[str]:
        """The tools' whole outputs that are text. Any field may be called output, and an output may be renamed."""
        steps = [each for each in (self._root.get("steps") or {}).values() if each]
        # A loop's output is its items' outputs, and a later loop may go through those.
        looped = [output for step in steps if "failed" in step for output in step["output"]]
        outputs = [*(each.get("output") for each in (self._root, *steps)), *looped, self._root.get("item")]
        texts = [each for each in outputs if isinstance(each, str)]
        return {*texts, *map(str.lower, texts)}

    def _tested(self, node: Any, value: Any) -> Any:
        """Here a null that stands for no answer is Unknown. Elsewhere it is handed on as it is."""
        before, self._is_testing = self._is_testing, True
        try:
            return self.visit(node, value)
        finally:
            self._is_testing = before

    def test(self, node: Any, value: Any) -> bool | Unknown:
        """One side of && or || can settle it, whatever the other would have been."""
        if node["type"] not in ("and_expression", "or_expression"):
            return self._as_condition(node, self._tested(node, value))
        settles, (first, second) = node["type"] == "or_expression", node["children"]
        if (left := self.test(first, value)) is settles:
            return settles
        right = self.test(second, value)
        is_fallback = settles and second["type"] == "literal" and _is_absent(left)
        return left if isinstance(left, Unknown) and right is not settles and not is_fallback else right

    def _as_condition(self, node: Any, value: Any) -> bool | Unknown:
        is_text = isinstance(value, str) and value != ""
        if is_text and (may_mean_no(value) or (self._is_a_models(node) and word_of(value) not in _YESES)):
            return Unknown(
                f"{_name(node)} is text that may mean no. Compare it, as in == 'True', or != '' for any text"
            )
        if value == 0 and not isinstance(value, bool):
            return Unknown(
                f"{_name(node)} is a number that may mean no. Compare it, as in != 0, or != null for any"
            )
        return (not self._is_exact and doubt_of_list(node, _certain(value))) or _truth(value)

    def _is_a_models(self, node: Any) -> bool:
        is_lowered = node["type"] == "function_expression" and node["value"] == "lower"
        path = (node["children"][0] if is_lowered else node)["path"]
        return len(path) > 2 and path[0] == "steps" and path[1] in self._root.model_steps

    def visit_and_expression(self, node: Any, value: Any) -> Any:
        left = self.visit(node["children"][0], value)
        if (truth := self._as_condition(node["children"][0], left)) is False:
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
        if "is_outer" in node and value is not self._root:
            if isinstance(value, dict) and name in value:
                raise Invalid(
                    f"'{name}' is both a field and one of the flow's names. For the field, write @.{name}."
                )
            value = self._root
        if isinstance(value, dict):
            if isinstance(value, Fields):
                value.check(name)
            if name in value:
                self._seen.found.add(path)
                if isinstance(value, Doubted) and name in value.doubts:
                    known, is_cut = value[name] or None, isinstance(value[name], list)
                    leading, is_top = len(value[name]) if is_cut else 0, name in value.tops
                    return Unknown(value.doubts[name], known, leading=leading, is_cut=is_cut, is_top=is_top)
                if self._is_testing and isinstance(value, Doubted) and name in value.in_tests:
                    return value.in_tests[name]
                if self._is_testing and value[name] is None:
                    if path[::2] == ("steps", "output") and len(path) == 3:
                        return Unknown(f"step '{path[1]}' gave no output", is_missing=True)
                    if self._root.is_no_answer(value, name):
                        return no_answer(name)
                is_tested = self._is_testing or "is_tested_later" in node
                if is_tested and isinstance(value[name], str) and not self._is_exact:
                    return self._chosen(path, value[name], self._root.choices_of(value, name))
                return value[name]
        if isinstance(value, Unknown):
            return replace(value, known=None)
        # A sub-flow or a loop may hand such an output on under another name.
        if isinstance(value, str) and (path[-2:-1] == ("output",) or "{" in value):
            return Unknown(_why_not_json(_label(path[:-1]), value))
        if value is None:
            return _not_run(path[:-1]) if self._is_testing else None
        if isinstance(value, dict):
            self._seen.missed.setdefault(path, value)
            return Unknown(f"there is no field {written(path)}", lacked=(value, name), is_missing=True)
        self._seen.missed.setdefault(path, ())
        why = f"{_label(path[:-1])} is {kind_of(value)}, which has no field {name}"
        return Unknown(why, is_missing=not isinstance(value, list))

    def _chosen(self, path: Path, text: str, choices: Collection[str]) -> str | Unknown:
        if text not in choices:
            return text
        sought = self._texts_sought.get(path, set())
        if not sought.issubset(choices):
            return Unknown(
                f"{written(path)} is tested for a value that it never has. It is one of: {', '.join(choices)}"
            )
        if text == "unknown" and text not in sought:
            return Unknown(f"the device could not tell {written(path)} (test it with != 'unknown' first)")
        return text

    def visit_index(self, node: Any, value: Any) -> Any:
        if isinstance(value, dict | str | int | float) and parsing.EACH in node["path"][:-1]:
            return Unknown(
                f"{_label(node['path'][:-1])} is not a list. To pick from all that was selected, write … | [0]"
            )
        if not isinstance(items := _items(node["path"][:-1], value), Unknown):
            return super().visit_index(node, items)
        is_there = isinstance(items.known, list) and 0 <= node["value"] < items.leading
        return items.known[node["value"]] if is_there else replace(items, known=None)

    def visit_slice(self, node: Any, value: Any) -> Any:
        items = _items(node["path"], value)
        if node["children"][2] == 0:
            raise Invalid("A slice's step cannot be 0. Leave it out.")
        if not isinstance(items, Unknown):
            return super().visit_slice(node, items)
        start, stop, step = node["children"]
        is_there = items.known and 0 <= (start or 0) < (stop or 0) <= items.leading and (step or 1) > 0
        if items.is_top and items.known and not is_there and min(start or 0, stop or 0, step or 0) >= 0:
            return replace(items, known=super().visit_slice(node, items.known), leading=0)
        return super().visit_slice(node, items.known) if is_there else replace(items, known=None)

    def visit_flatten(self, node: Any, value: Any) -> Any:
        return _over(
            self._list(node["children"][0], value),
            lambda each: each if isinstance(each, list) else [each],
            keeps_null=True,
        )

    def visit_projection(self, node: Any, value: Any) -> Any:
        base, shown = node["children"]
        return _over(self._list(base, value), lambda each: [self.visit(shown, each)])

    def visit_value_projection(self, node: Any, value: Any) -> Any:
        base = self.visit(node["children"][0], value)
        if not isinstance(base, dict):
            is_passed_on = base is None or isinstance(base, Unknown)
            return base if is_passed_on else Unknown(f"{_name(node['children'][0])} is not an object")
        return _over(list(base.values()), lambda each: [self.visit(node["children"][1], each)])

    def visit_filter_projection(self, node: Any, value: Any) -> Any:
        base, shown, condition = node["children"]

        def passing(each: Any) -> Iterable[Any]:
            if (truth := self.test(condition, each)) is not False:
                yield self.visit(shown, each) if truth is True else truth

        # Before the list, so that a device whose list is empty is no exception.
        if "needs" not in node:
            node["needs"] = sorted(parsing.inputs_needed(condition))
        for name in node["needs"]:
            if "input" in self._root and self._root["input"].get(name) is None:
                return Unknown(f"input.{name} was left out. Make it required, or test it with != null first")
        items = self._list(base, value)
        return _over(replace(items, is_top=False) if isinstance(items, Unknown) else items, passing)

    def visit_multi_select_list(self, node: Any, value: Any) -> Any:
        if value is None or (isinstance(value, Unknown) and not value.known):
            return value
        parts = [self.visit(child, value) for child in node["children"]]
        doubts = [each for each in parts if isinstance(each, Unknown)]
        if not doubts:
            return parts
        doubt = next((each for each in doubts if not (each.is_top and each.known)), doubts[0])
        is_top = doubt.is_top and bool(doubt.known)
        known, leading = list(map(_certain, parts)), parts.index(doubts[0])
        return replace(doubt, known=known, at_least=None, leading=leading, is_top=is_top)

    def visit_multi_select_dict(self, node: Any, value: Any) -> Any:
        parts = self.visit_multi_select_list(node, value)
        if not _certain(parts):
            return parts
        named = dict(zip((child["value"] for child in node["children"]), _certain(parts), strict=True))
        if not isinstance(parts, Unknown):
            return named
        # So that a later filter does not take their nulls for values.
        doubted = Doubted(named)
        doubted.doubts = {name: parts.reason for name, each in named.items() if each is None}
        return replace(parts, known=doubted)

    def _compared(self, node: Any, value: Any) -> Any:
        found = self._tested(node, value)
        is_typed = node["type"] == "literal" and isinstance(found, dict) and TYPED in found
        return Typed(found[TYPED]) if is_typed else found

    def visit_comparator(self, node: Any, value: Any) -> Any:
        first, second = node["children"]
        comparison = node["value"]
        # What a person wrote is the bound, on whichever side it was written.
        if (first["type"] == "literal", _is_asked(first)) > (second["type"] == "literal", _is_asked(second)):
            first, second = second, first
            comparison = comparison.translate(str.maketrans("lg", "gl"))
        left, right = self._compared(first, value), self._compared(second, value)
        left = float(left) if isinstance(left, Typed) else left
        if right is None and second["type"] == "literal" and _is_absent(left):
            left = None
        if isinstance(left, Unknown):
            # More items could not change these.
            if (least := left.at_least) is not None and kind_of(right) == "a number":
                bound = float(right) if isinstance(right, Typed) else right
                if least > bound or (least == bound and comparison in ("lt", "gte")):
                    return OPERATORS[comparison](least, bound)
            return replace(left, known=None, at_least=None)
        if isinstance(right, Unknown):
            return replace(right, known=None, at_least=None)
        if right == [] and not self._is_exact and (doubt := doubt_of_list(first, left)):
            return doubt
        if right is None and not self._is_exact and (doubt := doubt_of_null(first, left)):
            return doubt
        if second["type"] != "literal" and (doubt := _left_out(second, right)):
            return doubt
        if comparison not in ("eq", "ne") and (left is None or right is None):
            return Unknown(
                f"{_name(first if left is None else second)} has no value to compare", is_missing=True
            )
        # A branch's case is a number or this word.
        if first["path"][::2] == ("steps", "case") and "otherwise" in (left, right):
            return OPERATORS[comparison](left == "otherwise", right == "otherwise")
        hint = hint_in(first) or hint_in(second)
        has_full_stop = isinstance(right, str) and right.rstrip().endswith(".")
        is_loose = self._is_a_models(first) and not (self._is_exact or has_full_stop)
        if is_loose and isinstance(left, str) and left != right:
            left = left.strip().removesuffix(".")
        answer = Comparison(comparison, _name(first), hint, _is_asked(second), self._is_exact).of(left, right)
        # "Yes, it is" is not 'yes', nor is it anything else.
        if (
            self._is_a_models(first)
            and (comparison, answer) in (("eq", False), ("ne", True))
            and isinstance(left, str)
            and kind_of(right) == "text"
            and right
            and not self._is_exact
            and re.search(rf"\b{re.escape(right)}\b", left, re.IGNORECASE)
        ):
            return Unknown(f"{_name(first)} has more words than the one sought. Ask the model for one word")
        return answer

    def visit_function_expression(self, node: Any, value: Any) -> Any:
        if node["value"] in parsing.TESTS and not self._is_testing:
            return self._tested(node, value)
        name, was_exact = node["value"], self._is_exact
        self._is_exact |= name == "exact"
        arguments = [self.visit(child, value) for child in node["children"]]
        self._is_exact = was_exact
        if name == "exact" and len(arguments) == 1:
            return arguments[0]
        if name == "to_array" and list(map(type, arguments)) == [str] and arguments[0] in self._printed:
            arguments = [_unquoted(arguments[0])]
        if name == "not_null" and arguments:
            return next((each for each in arguments if not (each is None or _is_absent(each))), None)
        # The library knows its types by their exact names.
        known = [dict(each) if isinstance(each, Doubted) else _certain(each) for each in arguments]
        is_count = name == "length" and len(known) == 1 and not self._is_exact
        if is_count and (doubt := doubt_of_list(node["children"][0], known[0], is_counted=True)):
            return doubt
        doubt = _first_unknown(arguments) or self._doubt_of_whole(node, arguments)
        if name in parsing.TESTS and len(known) == 2 and parsing.is_reported(node["children"][0]):
            doubt = doubt or _left_out(node["children"][1], arguments[1])
        if not doubt and name in parsing.TESTS and len(known) == 2 and known[0] is None:
            return False
        try:
            result = self._call(node, known)
        except exceptions.ArityError:
            raise
        except _OTHER_SHAPE:
            given = ", ".join(_name(each) for each in node["children"] if each["type"] != "expref")
            result = Unknown(
                f"{name}({given}) cannot take {' and '.join(map(kind_of, known))}",
                is_missing=None in known,
            )
        if doubt is None:
            return result
        if name == "contains" and result is True and not isinstance(arguments[1], Unknown):
            return True
        is_length = name == "length" and isinstance(known[0], list)
        least = doubt.at_least if name == "length" else None
        if name == "to_string" and isinstance(arguments[0], Doubted):
            return replace(doubt, known=result)
        return replace(doubt, known=None, at_least=result if is_length else least)

    def _doubt_of_whole(self, node: Any, arguments: list[Any]) -> Unknown | None:
        if len(arguments) != 1:
            return None
        [whole], [child] = arguments, node["children"]
        if node["value"] in ("to_string", "values") and self._is_testing and isinstance(whole, Doubted):
            return next(map(Unknown, whole.doubts.values()), None)
        if node["value"] not in ("length", "to_array") or self._is_exact or not parsing.is_reported(child):
            return None
        # A loop's output has a null for an item that gave nothing.
        if whole == [None] and (*child["path"][:1], *child["path"][2:]) != ("steps", "output"):
            return Unknown(
                f"{_name(child)} holds only null, which PowerShell writes for a list of none. Add [*] to leave it out"
            )
        is_printed = isinstance(whole, str) and whole in self._printed
        if node["value"] == "to_array":
            return _doubt_of_text(child, whole.strip(), is_printed) if isinstance(whole, str) else None
        # PowerShell writes a list of one as its item.
        if isinstance(whole, str | dict) and whole:
            return Unknown(
                f"{_name(child)} is {kind_of(whole)}, which may stand for a list of one. To count items, write "
                "length(to_array(…)). To count letters or fields, write exact(length(…))",
                at_least=None if isinstance(whole, str) and _may_be_no_items(whole, is_printed) else 1,
            )
        return None

    def _call(self, node: Any, arguments: list[Any]) -> Any:
        """The library's own would sort versions as text, and take Unknown for an item."""
        name, children = node["value"], node["children"]
        if name == "contains" and len(arguments) == 2 and isinstance(arguments[0], list):
            self._seen.lists.add(children[0]["path"])
            return _contains(children, *arguments, is_exact=self._is_exact)
        if name in parsing.TESTS and list(map(type, arguments)) == [str, str] and not self._is_exact:
            (text, part), test = arguments, TEXT_TESTS[name]
            if test(text, part):
                if name == "contains" and text.strip() != part:
                    self._seen.parts.add(children[0]["path"])
                return in_longer_address(_name(children[0]), name, text, part) or True
            text, spellings = text.strip(), [part]
            # JSON, as from to_string(), escapes backslashes and quotes.
            if text[:1] + text[-1:] in ("{}", "[]"):
                spellings.append(json.dumps(part, ensure_ascii=False)[1:-1])
            if any(test(text, each) for each in spellings):
                return True
            if any(test(text.lower(), each.lower()) for each in spellings):
                return nearly(_name(children[0]))
            if not _is_asked(children[1]):
                return (_is_asked(children[0]) and in_network(_name(children[1]), part, text)) or False
            label = _name(children[0])
            return in_network(label, text, part) or near_miss(label, name, text, part) or False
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
            return replace(_of_an_item(doubt), known=None, at_least=None)
        if name == "map":
            return keys
        kinds = set(map(type, keys))
        if not kinds <= {int, float, str}:
            return Unknown(f"{name}() needs numbers or text")
        hint = hint_in(references[0].expression if references else children[0])
        ranks = [rank for each in keys if (rank := rank_of(each, hint))]
        if name.startswith("sort"):
            places, why = sorted_places(orders_of(ranks))
            return Unknown(f"{name}() has no sure order: {why}") if why else [items[each] for each in places]
        if not items:
            return None
        best = place_of_extreme(ranks, highest=name.startswith("max"))
        return items[best] if isinstance(best, int) else Unknown(f"{name}() has no sure order: {best}")

    def _list(self, node: Any, value: Any) -> Any:
        return _items(node["path"], self.visit(node, value))


def _contains(nodes: list[Any], items: list[Any], wanted: Any, *, is_exact: bool) -> bool | Unknown:
    """As == does, item by item."""
    # In contains(['1.2', '1.3'], version), the items are the bounds.
    are_bounds = nodes[1]["type"] != "literal" and nodes[0]["type"] in ("literal", "multi_select_list")
    label = _name(nodes[1]) if are_bounds else f"an item of {written(nodes[0]['path']) or 'the list'}"
    equal = Comparison("eq", label, hint_in(nodes[are_bounds]), are_bounds or _is_asked(nodes[1]), is_exact)
    answers = [equal.of(wanted, each) if are_bounds else equal.of(each, wanted) for each in items]
    if True in answers:
        return True
    may_be_part = isinstance(wanted, str) and _is_asked(nodes[1]) and not (are_bounds or is_exact)
    parts = (
        near_miss(label, "item", each, wanted) for each in items if may_be_part and isinstance(each, str)
    )
    return _first_unknown(answers) or _first_unknown(parts) or False


def _is_asked(node: Any) -> bool:
    """Whether its value is a person's, and not one that was reported."""
    return bool(node["type"] == "literal" or node["path"][:1] == ("input",))


def _left_out(node: Any, value: Any) -> Unknown | None:
    """Nothing would match such an input, which would read as "the device lacks it"."""
    if value is None and len(node["path"]) == 2 and node["path"][0] == "input":
        return Unknown(f"{_name(node)} was left out", is_missing=True)
    return None


def _unquoted(output: str) -> str | None:
    """ConvertTo-Json writes a list of one name as "name", and one of none as null."""
    with suppress(msgspec.DecodeError):
        item: str | None = msgspec.json.decode(output, type=str | None)
        return item
    return output


def _may_be_no_items(text: str, is_printed: bool) -> bool:
    """An empty list is still text where a warning was printed beside it."""
    lines = map(str.strip, text.splitlines() if is_printed else ())
    return text.isspace() or any(each in ("[]", "null", '""') for each in lines)


def _doubt_of_text(node: Any, text: str, is_printed: bool) -> Unknown | None:
    """Whether it may be more than one item."""
    if is_printed and text[:1] in ("{", "["):
        return Unknown(_why_not_json("output", text))
    if "\n" in text:
        return Unknown(
            f"{_name(node)} is text of several lines, and not a list. Have the tool print nothing but JSON, "
            "or search the text with contains(). To take it as one item, write exact(to_array(…))"
        )
    return None


def _items(path: Path, value: Any) -> Any:
    """A list, null or Unknown."""
    if isinstance(value, Unknown):
        return value if isinstance(value.known, list) else replace(value, known=None)
    if isinstance(value, str) and path[-1:] == ("output",):
        return Unknown(_why_not_json(written(path), value))
    if value is None or isinstance(value, list):
        return value
    # PowerShell writes a list of one as its item.
    remedy = f". If it stands for a list of one, write to_array({_label(path)})" * isinstance(value, dict)
    return Unknown(f"{_label(path)} is {kind_of(value)}, not a list{remedy}")


def _over(base: Any, results: Callable[[Any], Iterable[Any]], *, keeps_null: bool = False) -> Any:
    """A list of each item's results, which is only partly known if the base or any of them is."""
    doubt, kept, leading = base if isinstance(base, Unknown) else None, [], 0
    if (items := _certain(base)) is None:
        return base
    placed = doubt.leading if doubt else len(items)
    for index, item in enumerate(items):
        for each in results(item):
            if isinstance(each, Unknown):
                if doubt is None or doubt.is_top:
                    doubt = replace(_of_an_item(each), is_top=each.is_top and each.known is not None)
                each, placed = each.known, 0
            if each is not None or keeps_null:
                kept.append(each)
                leading += index < placed
    return (
        replace(doubt, known=kept or None, at_least=None, leading=leading, is_missing=False)
        if doubt
        else kept
    )


def _of_an_item(doubt: Unknown) -> Unknown:
    return replace(doubt, is_missing=False, is_in_items=doubt.is_missing or doubt.is_in_items)


def _not_run(path: Path) -> Unknown | None:
    """For a null at this path, if it stands where a step's result would."""
    if len(path) == 2 and path[0] == "steps":
        return Unknown(f"step '{path[1]}' did not run (steps.{path[1]} != null tests that)", is_missing=True)
    if path == ("item",) or (path[:1] == ("steps",) and path[2:] == ("output", parsing.EACH)):
        return Unknown(f"{written(path)} is null, as for an item that a loop skipped", is_missing=True)
    return None


def _truth(value: Any) -> bool | Unknown:
    if value is True or value is False:
        return value
    if isinstance(value, Unknown):
        # A list that surely has an item is not empty. A selection of fields is true for no such reason.
        is_filled = isinstance(value.known, list) and any(each is not None for each in value.known)
        is_true = is_filled or isinstance(value.known, str) or (value.at_least or 0) > 0
        return True if is_true else replace(value, known=None)
    return not is_false(value)


def _is_absent(value: Any) -> bool:
    return isinstance(value, Unknown) and value.is_missing and value.known is None


def _certain(value: Any) -> Any:
    return value.known if isinstance(value, Unknown) else value


def _first_unknown(values: Iterable[Any]) -> Unknown | None:
    return next((each for each in values if isinstance(each, Unknown)), None)


def hint_in(node: Any) -> str | None:
    if "hint" not in node:
        node["hint"] = hint_of(parsing.subject_of(node))
    hint: str | None = node["hint"]
    return hint


def _why_not_json(label: str, text: str) -> str:
    if not text or text.isspace():
        return f"{label} is empty"
    if "{" in text or "[" in text:
        return f"{label} is not valid JSON as a whole, as when a warning is printed before it"
    return f"{label} is text, not a JSON object or list"


def _name(node: Any) -> str:
    return _label(node["path"])


def _label(path: Path) -> str:
    label = written(path)
    return "the chosen item of a list" if label == parsing.EACH else label or "a value"
