"""From an expression's text to its tree, with a bound on how much it can multiply what it reads."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, ClassVar

from jmespath import functions, parser

from sealrun_server.expressions.bare_literals import spelt_out
from sealrun_server.expressions.patterns import may_be_pattern
from sealrun_shared.errors import Invalid

# The fields that lead from the root to a value, with EACH for the items of a list.
Path = tuple[str, ...]
EACH = "[]"
LONGEST = 500
# Each multi-select can copy its input, and copies of copies grow exponentially.
_MOST_COPIES = 64
# A literal is repeated for each item of a projection, so this much of it counts as one copy.
_LITERAL_CHARACTERS = 16
# Within what JSON writers and readers take, on top of an output's own depth.
_DEEPEST = 40
TESTS = ("contains", "starts_with", "ends_with")
TAKE_REFERENCES = ("map", "sort_by", "min_by", "max_by")
_HAND_ON = ("to_array", "not_null", "sort", "sort_by", "reverse")
_EXAMPLES = {"sort": "-output.free_gb", "fields": "output.{os: os_name, version: os_version}"}
_REMEDIES = (
    (r" [-+*/] |now\(", " There is no arithmetic, and no current time."),
    (r"\\'", r' Text that ends in a backslash is written as `"C:\\"`.'),
)
_CHAINS = ("subexpression", "index_expression", "pipe")
# The empty name starts the path of a computed value.
_REPORTED = (("output",), ("steps",), ("item",), ("",))
_STEPS_DOWN = (*_CHAINS, "field", "index", "identity", "current", "literal")


class _Parser(parser.Parser):
    """Reads `!output.on` as `!(output.on)`. The library's `(!output).on` is always null."""

    BINDING_POWER: ClassVar = {
        **parser.Parser.BINDING_POWER,
        "not": parser.Parser.BINDING_POWER["flatten"] - 1,
    }
    _CACHE: ClassVar[dict[str, Any]] = {}


class Functions(functions.Functions):
    @functions.signature({"types": ["string"]})
    def _func_lower(self, text: str) -> str:
        return text.lower()

    @functions.signature({"types": []})
    def _func_to_array(self, value: Any) -> list[Any]:
        """PowerShell writes a list of none as null or as nothing. Version 5.1 may write {}, or wrap a list."""
        if value in (None, {}) or (isinstance(value, str) and not value.strip()):
            return []
        if (
            isinstance(value, dict)
            and value.keys() == {"value", "Count"}
            and isinstance(value["value"], list)
        ):
            return value["value"]
        return value if isinstance(value, list) else [value]

    @functions.signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        """The library's would spell José with an escape, where no search finds it."""
        if isinstance(value, str):
            return value
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False, default=str)

    @functions.signature({"types": []})
    def _func_exact(self, test: Any) -> Any:
        """It has its effect while its argument is evaluated."""
        return test


def parse(text: str, what: str) -> Any:
    """A tree of its own, in which `trace` can leave notes."""
    if len(text) > LONGEST:
        raise Invalid(f"`{what}` is over the limit of {LONGEST} characters. Shorten it.")
    try:
        shared = _Parser().parse(spelt_out(text)).parsed
        # An escape can spell half a character, which no answer could hold.
        tree = json.loads(json.dumps(shared, ensure_ascii=False).encode())
        copies = _copies(tree, what)
    except (ValueError, RecursionError) as error:
        # The library's column counts in the text with its literals spelt out.
        cause = re.sub(r"(Parse error )?at column \d+,? ?", "", str(error).partition("\n")[0])[:200]
        example = _EXAMPLES.get(what, "output.free_gb < 10 && output.patched_on < '2026-12-31'")
        lack = "".join(remedy for symptom, remedy in _REMEDIES if re.search(symptom, text))
        raise Invalid(f"`{what}` is not JMESPath ({cause}).{lack} Write it like: {example}") from None
    if copies > _MOST_COPIES:
        raise Invalid(f"`{what}` would copy each result more than {_MOST_COPIES} times. Select fewer fields.")
    if text.count("[") + text.count("{") > _DEEPEST:
        raise Invalid(f"`{what}` has more than {_DEEPEST} brackets. Simplify it.")
    return tree


def nodes_of(node: Any) -> Iterator[Any]:
    pending = [node]
    while pending:
        if isinstance(each := pending.pop(), dict):
            yield each
            pending += reversed(each["children"])


def is_reported(node: Any) -> bool:
    """Whether its value may have the shape that a tool gave it, also through a fallback."""
    is_made = node["type"] == "function_expression" and node["value"] in ("to_string", "lower")
    return not (is_made or node["type"] == "multi_select_dict") and any(
        each["type"] in ("field", "current") and each["path"][:1] in _REPORTED for each in nodes_of(node)
    )


def is_constant(node: Any) -> bool:
    """Whether it is a value that is written out, and never false."""
    if node["type"] == "literal":
        return bool(node["value"]) and node["value"] is not True
    is_value = node["type"].startswith("multi_select") or (
        node["type"] == "function_expression" and node["value"] not in (*TESTS, "exact")
    )
    return is_value and not any(each["type"] in ("field", "current") for each in nodes_of(node))


def is_projected(node: Any) -> bool:
    """Whether it gives a value that is worked out for each item of a list, and not the items themselves."""
    maker = _maker_of(node)
    if maker["type"] == "flatten":
        return is_projected(maker["children"][0]) and not is_as_written(maker["children"][0])
    if maker["type"].endswith("projection"):
        return bool(maker["children"][1]["type"] != "identity")
    return (maker["type"], maker.get("value")) == ("function_expression", "map")


def is_selection(node: Any) -> bool:
    """Whether it gives what it picked from a list, which is empty and not null when that is nothing."""
    return bool(_maker_of(node)["type"].endswith("projection"))


def is_as_written(node: Any) -> bool:
    """Whether its author chose each item of the list that it gives, by a test or by name, or said exact()."""
    maker = _maker_of(node)
    if maker["type"].endswith("projection"):
        shown = maker["children"][1]["type"]
        return bool(
            shown == "multi_select_list" or (maker["type"], shown) == ("filter_projection", "identity")
        )
    return (maker["type"], maker.get("value")) == ("function_expression", "exact")


def _maker_of(node: Any) -> Any:
    """The node that makes the list that it gives, behind whatever only hands on the items."""
    while True:
        kind, children = node["type"], node["children"]
        if node.get("source"):
            node = node["source"]
        elif kind in (*_CHAINS, "and_expression"):
            node = children[-1]
        elif (
            kind == "or_expression"
            or (kind == "projection" and children[1]["type"] == "identity")
            or (kind == "function_expression" and node["value"] in _HAND_ON and children)
        ):
            node = children[0]
        else:
            return node


def is_light(tree: Any) -> bool:
    """Whether its cost is the same however much it reads: it follows paths, and goes through no list."""
    for node in nodes_of(tree):
        if node["type"] == "comparator":
            literals = [child["value"] for child in node["children"] if child["type"] == "literal"]
            if node["value"] in ("eq", "ne") and (not literals or any(map(may_be_pattern, literals))):
                return False
        elif node["type"] not in (*_STEPS_DOWN, "and_expression", "or_expression", "not_expression"):
            return False
    return True


def reads_unnamed(tree: Any) -> bool:
    """Whether, through @ or *, it can read one of the root's values or of theirs that it does not name."""
    wholes = [node["children"][0] for node in nodes_of(tree) if node["type"] == "value_projection"]
    wholes += [node for node in nodes_of(tree) if node["type"] == "current"]
    return any(len(node["path"]) < 2 and node["path"] != ("",) for node in wholes)


def trace(node: Any, at: Path, source: Any = None) -> Path:
    """Notes in each node the `path` of what it gives. That of a computed value starts with an empty name.

    `source` is the link of a chain that gives this node its input.
    """
    kind, children, computed = node["type"], node["children"], ("",)
    if kind == "field":
        path = (*(() if "is_outer" in node else at), node["value"])
    elif kind in ("identity", "current", "slice"):
        path, node["source"] = at, source
    elif kind == "index":
        path = (*at, EACH)
    elif kind in _CHAINS:
        path = at
        for child in children:
            path, source = trace(child, path, source), child
    elif kind == "flatten":
        path = trace(children[0], at, source)
    elif kind.endswith("projection"):
        base = trace(children[0], at, source)
        item = computed if kind == "value_projection" else (*base, EACH)
        given, *_ = [trace(child, item) for child in children[1:]]
        path = base if given == item != computed else computed
    else:
        found = [trace(child, at, source) for child in children if child["type"] != "expref"]
        for reference in (child for child in children if child["type"] == "expref"):
            trace(reference["children"][0], (*found[0], EACH) if found else computed)
        name = node["value"] if kind == "function_expression" and found else ""
        path = found[0] if name in ("sort", "sort_by", "reverse") else computed
        path = (*found[0], EACH) if name in ("min_by", "max_by") else path
    node["path"] = path
    return path


def subject_of(node: Any) -> str:
    """The name of the field whose value it gives, or works on."""
    if name := next((each for each in reversed(node["path"]) if each != EACH), ""):
        return str(name)
    children = node["children"][:2] if node["type"].endswith("projection") else node["children"]
    if node["type"] in _CHAINS or node["type"].endswith("projection"):
        children = children[::-1]
    elif node["type"] == "function_expression" and node["value"] == "map":
        children = children[0]["children"] if children else []
    return next(
        filter(None, (subject_of(each) for each in children if isinstance(each, dict) and "path" in each)), ""
    )


def texts_sought(tree: Any) -> dict[Path, set[str]]:
    """For each field, the texts that it is tested for being. Notes the nodes that are read ahead of such a test."""
    sought: dict[Path, set[str]] = {}
    # What stands after a pipe for a node before it. In LIST[?…].state | [0] == 'off', the item is a state.
    picked: dict[int, Any] = {}
    for pipe in (each for each in nodes_of(tree) if each["type"] == "pipe"):
        given, rest = _last_of(pipe["children"][0]), pipe["children"][1]
        for each in (pipe, *nodes_of(rest)):
            if given["type"].endswith("projection") and each.get("path") == ("", EACH):
                picked[id(each)] = given["children"][1]
            elif each["type"] == "current" and each["path"] == given["path"]:
                picked[id(each)] = given
    for node, test, value in literals_compared(tree):
        if id(node) in picked and isinstance(value, str):
            node = picked[id(node)]
            for each in nodes_of(node):
                each["is_tested_later"] = True
        if test == "contains" and _last_of(node)["type"].endswith("projection"):
            node, test = _last_of(node)["children"][1], "eq"
        if node["type"] == "function_expression" and node["value"] == "lower" and node["children"]:
            node = node["children"][0]
        if test == "eq" and isinstance(value, str):
            sought.setdefault(node["path"], set()).add(value)
    return sought


def _last_of(node: Any) -> Any:
    """The link of a chain that gives its value."""
    while node["type"] in ("subexpression", "pipe"):
        node = node["children"][-1]
    return node


def literals_compared(tree: Any) -> Iterator[tuple[Any, str, Any]]:
    """Each node with a literal that it is tested against, and the test: a function's name, or eq."""
    for node in nodes_of(tree):
        is_test = node["type"] == "function_expression" and node["value"] in TESTS
        if not (is_test or node["type"] == "comparator") or len(node["children"]) != 2:
            continue
        for index, (one, other) in enumerate((node["children"], node["children"][::-1])):
            choices = other["children"] if other["type"] == "multi_select_list" else [other]
            for value in (each["value"] for each in choices if each["type"] == "literal"):
                if is_test and index:
                    # As in contains(['failed', 'expired'], status).
                    if isinstance(value, list) or other["type"] != "literal":
                        for each in value if isinstance(value, list) else [value]:
                            yield one, "eq", each
                else:
                    yield one, node["value"] if is_test else "eq", value


def inputs_needed(condition: Any) -> set[str]:
    """The inputs that it compares with other values, and nowhere tests or gives a fallback."""
    needed: set[str] = set()
    allowed_for: set[str] = set()
    for node in nodes_of(condition):
        parts = [each for each in node["children"] if isinstance(each, dict)]
        is_call = node["type"] == "function_expression" and node["value"] not in ("not_null", "to_array")
        is_compared = node["type"] == "comparator" and all(each["type"] != "literal" for each in parts)
        for part in (each for each in parts if each["type"] == "subexpression"):
            if len(path := part["path"]) == 2 and path[0] == "input":
                (needed if is_call or is_compared else allowed_for).add(path[1])
    return needed - allowed_for


def conditions_in(tree: Any, *, is_one: bool) -> Iterator[Any]:
    """The nodes of which only the truth counts. `is_one` says that the whole is a condition."""
    pending = [tree] if is_one else []
    for node in nodes_of(tree):
        if node["type"] in ("filter_projection", "not_expression"):
            pending.append(node["children"][-1])
        elif node["type"] in ("and_expression", "or_expression"):
            # Not what is inside it: a && 'x' || 'y' chooses a value.
            yield node["children"][0]
    for node in pending:
        yield node
        pending += node["children"] if node["type"] in ("and_expression", "or_expression") else ()


def written(path: Path) -> str:
    return ".".join(path).replace(f".{EACH}", EACH).lstrip(".")


def references_in(node: Any) -> Iterator[tuple[str, str | None]]:
    if not isinstance(node, dict) or node["type"] == "expref":
        return
    children = node["children"]
    if node["type"] == "field":
        yield node["value"], None
    elif node["type"] == "subexpression" and children[0]["type"] == "field":
        yield children[0]["value"], next((name for name, _ in references_in(children[1])), None)
    else:
        # In these, only the first child starts from the root.
        is_chain = node["type"] in _CHAINS or "projection" in node["type"]
        for child in children[:1] if is_chain else children:
            yield from references_in(child)


def _copies(node: Any, what: str, parent: str = "") -> int:
    if not isinstance(node, dict):
        return 1
    if node["type"] == "expref" and parent not in TAKE_REFERENCES:
        raise Invalid(f"`{what}` has a single & outside {', '.join(TAKE_REFERENCES)}. For 'and', write &&.")
    if node["type"] in ("literal", "key_val_pair") and parent not in ("comparator", *TESTS):
        own = len(str(node["value"])) // _LITERAL_CHARACTERS
        return own + math.prod(_copies(child, what) for child in node["children"])
    name = node["value"] if node["type"] == "function_expression" else node["type"]
    below = [_copies(child, what, name) for child in node["children"]]
    if node["type"] == "function_expression":
        # `join` repeats its separator for each item, which is quadratic.
        if node["value"] == "join" or node["value"] not in Functions.FUNCTION_TABLE:
            raise Invalid(
                f"`{what}` cannot use the function {node['value']}(). Versions compare without one."
            )
        return math.prod(below) * (2 if node["value"] == "to_string" else 1)
    return sum(below) if node["type"].startswith("multi_select") else math.prod(below)
