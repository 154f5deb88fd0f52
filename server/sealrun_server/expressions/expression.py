"""An expression that has been parsed: what it reads, what is wrong with it, and its value."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from jmespath import exceptions

from sealrun_server.expressions import parsing
from sealrun_server.expressions.evaluating import Evaluation, Interpreter, hint_in
from sealrun_server.expressions.near_misses import TEXT_TESTS
from sealrun_server.expressions.outer_names import mark_outer
from sealrun_server.expressions.values import Fields, Unknown
from sealrun_shared.errors import Invalid, did_you_mean
from sealrun_shared.text import quoted


class Expression:
    def __init__(self, text: str, what: str, *, outer_names: Collection[str] = ()) -> None:
        self._text, self._what, self._tree = text, what, parsing.parse(text, what)
        outer = mark_outer(self._tree, outer_names) if outer_names else []
        self._outer_names = frozenset(name for name, _ in outer)
        self._by_outer_names = {self._outer_names: self}
        # Where its value comes from.
        self.path = parsing.trace(self._tree, ())
        self.is_light = parsing.is_light(self._tree)
        # Each name that it reads from the root, with the field straight after that, if there is one.
        self.references = [*parsing.references_in(self._tree), *outer]
        self.length = len(text)
        self.reads_unnamed = parsing.reads_unnamed(self._tree)
        # Of every field that it reads.
        self.paths = [node["path"] for node in parsing.nodes_of(self._tree) if node["type"] == "field"]
        # What the name of its field says that it gives.
        self.hint = hint_in(self._tree)
        self.texts_sought = parsing.texts_sought(self._tree)
        self.texts_compared = [
            each for *_, each in parsing.literals_compared(self._tree) if isinstance(each, str)
        ]
        self._constants = {
            is_one: [
                each["value"]
                for node in filter(parsing.is_constant, parsing.conditions_in(self._tree, is_one=is_one))
                for each in parsing.nodes_of(node)
                if each["type"] == "literal"
            ]
            for is_one in (False, True)
        }

    def among(self, roots: Collection[str]) -> "Expression":
        """As it reads where only these names exist. Outside a loop, `item` is a field like any other."""
        names = self._outer_names.intersection(roots)
        if names not in self._by_outer_names:
            self._by_outer_names[names] = Expression(self._text, self._what, outer_names=names)
        return self._by_outer_names[names]

    def check_conditions(self, *, is_one: bool) -> None:
        """Refuses a value that stands where a test belongs, as the 'b' in x == 'a' || 'b'."""
        for value in self._constants[is_one]:
            raise Invalid(
                f"`{self._what}` takes {quoted(str(value))} by itself as a test, which tests nothing. "
                "Write each comparison in full and outside quotes, as in x == 'a' || x == 'b'."
            )

    def check_choices(self, choices: Mapping[str, Collection[str]]) -> None:
        """Refuses a test of one of those root names against a value that it never has."""
        for node, test, value in parsing.literals_compared(self._tree):
            if len(path := node["path"]) != 1 or path[0] not in choices or value is None:
                continue
            if not (
                isinstance(value, str) and any(TEXT_TESTS[test](each, value) for each in choices[path[0]])
            ):
                raise Invalid(
                    f"`{self._what}` tests {path[0]} for a value that it never has. "
                    f"It is one of: {', '.join(choices[path[0]])}."
                )

    def check_devices(self, names: Collection[str]) -> None:
        """Refuses a test for a device that is not among these, or for part of a name in the wrong case."""
        for node, test, value in parsing.literals_compared(self._tree):
            if node["path"] != ("device",) or not isinstance(value, str):
                continue
            if any(TEXT_TESTS[test](each, value) for each in names):
                continue
            alike = next((each for each in names if TEXT_TESTS[test](each.lower(), value.lower())), None)
            if alike or test == "eq":
                remedy = f" Write it as in {quoted(alike)}." if alike else did_you_mean(value, names)
                raise Invalid(
                    f"`{self._what}` tests for {quoted(value)}, which matches no device of this run."
                    f"{remedy or ' Set `fields` to device to list them.'}"
                )

    def value(self, root: Fields) -> Evaluation:
        self.check_conditions(is_one=False)
        seen = self._evaluate(Interpreter.visit, root)
        if isinstance(seen.value, Unknown) and seen.value.is_top and seen.value.known is not None:
            seen.value = seen.value.known
        return seen

    def truth(self, root: Fields) -> Evaluation:
        """Its value is True, False or Unknown."""
        self.check_conditions(is_one=True)
        return self._evaluate(Interpreter.test, root)

    def _evaluate(self, how: Callable[[Interpreter, Any, Any], Any], root: Fields) -> Evaluation:
        seen, here = Evaluation(), self.among(root)
        interpreter = Interpreter(root, here.texts_sought, seen)
        try:
            seen.value = how(interpreter, here._tree, root)
        except exceptions.ArityError as error:
            raise Invalid(f"`{self._what}`: {error}") from None
        except RecursionError:
            raise Invalid(f"`{self._what}` is nested too deeply. Simplify it.") from None
        return seen
