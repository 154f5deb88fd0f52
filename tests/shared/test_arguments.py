import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_shared import limits
from sealrun_shared.arguments import check_arguments, with_defaults
from sealrun_shared.errors import Invalid
from sealrun_shared.patterns import places_in
from sealrun_shared.tool import Parameter, ValueType

ANY_VALUE = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=5,
)


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


@given(st.sampled_from(ValueType), ANY_VALUE)
def test_a_value_is_refused_or_passes_both_checks_unchanged(kind, value):
    parameters = [Parameter("value", kind)]
    try:
        on_server = check_arguments(parameters, {"value": value})
    except Invalid as error:
        assert "'value'" in error.message
    else:
        assert on_server.get("value") == value
        assert check_arguments(parameters, json.loads(json.dumps(on_server, allow_nan=False))) == on_server


@pytest.mark.parametrize(
    ("rules", "good", "bad", "words"),
    [
        ({"type": ValueType.INTEGER}, 3.0, 3.5, "must be an integer"),
        ({"type": ValueType.INTEGER}, 1, True, "not a boolean"),
        ({"type": ValueType.INTEGER}, 2**53, 2**53 + 1, "2^53"),
        ({"type": ValueType.INTEGER}, -(2**53), 1e300, "2^53"),
        ({"type": ValueType.NUMBER}, 1e300, float("nan"), "finite"),
        ({"type": ValueType.BOOLEAN}, False, "false", "true or false"),
        ({"type": ValueType.NUMBER, "minimum": 0}, 0, -0.1, "at least 0"),
        ({"type": ValueType.NUMBER, "maximum": 0}, 0, 0.1, "at most 0"),
        ({}, "\n", "\0", "NUL"),
        ({}, "\U0001f600", "\ud83d", "surrogate"),
        ({"pattern": "a|b"}, "b", "ab", "as a whole"),
        ({"pattern": "^a$"}, "a", "a\n", "as a whole"),
        ({"pattern": "(a+)+"}, "a" * 5000, "a" * 5000 + "!", "as a whole"),
        ({"allowed": ("on",)}, "on", "ON", 'one of "on"'),
        ({"type": ValueType.ARRAY, "allowed": (1,)}, [1], [1, True], "item 2"),
        ({"type": ValueType.ARRAY, "items": ValueType.STRING}, [], [None], "not null"),
        ({"type": ValueType.ARRAY}, nested(16), nested(17), "16 levels"),
        ({"type": ValueType.OBJECT}, {"a": None}, {"a\0": 1}, "NUL"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_each_rule_at_its_edge(rules, good, bad, words):
    parameters = [Parameter("value", **rules)]
    assert check_arguments(parameters, {"value": good}) == {"value": good}
    with pytest.raises(Invalid) as refusal:
        check_arguments(parameters, {"value": bad})
    assert words in refusal.value.message


def test_the_size_limit_counts_bytes_of_all_arguments():
    half = "é" * (limits.ARGUMENT_BYTES // 4)
    with pytest.raises(Invalid, match="64 KiB"):
        check_arguments([Parameter("a"), Parameter("b")], {"a": half, "b": half})


def test_every_problem_is_named_and_no_value_or_fixed_name_is():
    parameters = [
        Parameter("path", required=True),
        Parameter("pin", pattern="[0-9]+", secret=True),
        Parameter("hidden", default="x", fixed=True),
    ]
    with pytest.raises(Invalid) as refusal:
        check_arguments(parameters, {"pth": "/", "pin": "hunter2", "hiden": "y"})
    message = refusal.value.message
    assert all(words in message for words in ("Did you mean 'path'?", "'path' is required", "'pin' must"))
    assert "hunter2" not in message
    assert "hidden" not in message


def test_empty_values_are_real_defaults_and_real_arguments():
    parameters = [
        Parameter("count", ValueType.INTEGER, default=0),
        Parameter("force", ValueType.BOOLEAN, default=True),
        Parameter("note", default="", fixed=True),
        Parameter("absent"),
    ]
    checked = check_arguments(parameters, {"force": False, "count": None})
    assert with_defaults(parameters, checked) == {"count": 0, "force": False, "note": ""}


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        (r"[\p{L}.][])[:alpha:]]{0,79}", 80),
        (r"(ab{10}){5,}\(\x{100}", 57),
        (r"(abc)*(?i)\Q\E{100}", 300),
    ],
)
def test_a_patterns_repeats_are_written_out(pattern, places):
    assert places_in(pattern) == places


def test_no_pattern_and_text_together_can_take_long():
    wide = [Parameter(name=name, description="", pattern="[ab]*a[ab]{999}") for name in "xy"]
    assert check_arguments(wide, {"x": "a" * 15_000})
    for values in ({"x": "a" * 60_000}, {"x": "a" * 15_000, "y": "a" * 15_000}):
        with pytest.raises(Invalid, match="too long to check"):
            check_arguments(wide, values)
    assert check_arguments([Parameter(name="x", description="", pattern=r"[\pL ]+")], {"x": "a" * 65_000})
