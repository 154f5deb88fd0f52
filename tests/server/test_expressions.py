import json

import jmespath
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_server.expressions import Expression, Fields, Unknown
from sealrun_server.runs.printed import parse_output
from sealrun_shared.errors import Invalid

OUTPUT = {
    "n": 9,
    "v": "120.0.99",
    "ok": False,
    "text": "a < 5",
    "apps": [{"name": "Chrome", "version": "99.1"}, {"name": None}],
    "os": "14.20",
    "java": "1.8.0_92",
    "software": [
        {"name": "libx11", "version": "2:1.8.4-2+deb12u2"},
        {"name": "openssh", "version": "1:9.2p1-2", "held": True},
        {"name": "tool", "version": "10.0"},
    ],
    "booted": "2026-11-03T08:00:00Z",
    "said": "False",
}


def truth(text, root=None):
    """None where it cannot be told."""
    value = Expression(text, "where").truth(root or Fields(output=OUTPUT)).value
    return None if isinstance(value, Unknown) else value


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("output.n < 10", True),
        ("output.n < `10`", True),
        ("output.n >= 9.5", False),
        ("output.ok == false", True),
        ("output.v < '120.0.100'", True),
        ("output.v < 120.0.100", True),
        ("output.v > 99", True),
        ("output.text == 'a < 5'", True),
        ("output.text < 5", None),
        ("output.missing < 10", None),
        ("output.missing != true", None),
        ("output.missing", None),
        ("!output.missing", None),
        ("output.missing == null", True),
        ("output.missing || `false`", False),
        ("(output.missing || `0`) < 10", True),
        ("not_null(output.missing, `true`)", True),
        ("output.missing > 1 || output.n == 8", None),
        ("output.missing > 1 && output.n == 8", False),
        ("output.said == false", None),
        ("output.n[?a]", None),
        ("output.apps.name == 'Chrome'", None),
        ("output.software[?version < '1.8.7']", True),
        ("output.software[?name == 'openssh' && version < '9.0']", False),
        ("output.software[?name == 'openssh' && '9.0' < version]", True),
        ("output.software[?version == '1.8.4']", True),
        ("output.software[?version == '1.8']", True),
        ("output.software[?verison < '1.8.7']", None),
        ("output.software[?held && name == 'tool']", None),
        ("length(output.software[?!held]) == 2", None),
        ("length(output.software[?!not_null(held)]) == 2", True),
        ("max_by(output.software[1:], &version).name == 'tool'", True),
        ("sort(output.software[::2].version)[0] == '2:1.8.4-2+deb12u2'", True),
        ("sort(output.software[*].version)[0] == '2:1.8.4-2+deb12u2'", None),
        ("output.apps[?version < '99']", None),
        ("length(output.apps[?version < '100']) > 0", True),
        ("length(output.apps[?version < '100']) == 1", None),
        ("output.booted < '2026-11-04' && output.booted > '2025'", True),
        ("output.apps[0].name < '9.0'", None),
        ("'OpenSSH_9.2' < 'OpenSSH_10.0'", True),
        ("contains(keys(@), 'output')", True),
        ("output.os < 14.100", True),
        ("output.os == 14.20", True),
        ("output.os != 14.20", False),
        ("output.n == 9.0", True),
        ("output.java < '1.8.0_292'", True),
        ("output.apps[?contains(name, 'Chr')]", True),
        ("contains(output.missing, 'x') || output.n == 9", True),
        ("!contains(output.missing, 'x')", None),
        ("!output.ok", True),
        ("!output.apps[?name == 'Edge'] && output.n == 9", True),
        ("!output.apps[?name == 'Chrome']", False),
        ("max_by(output.apps[?name], &name).name == 'Chrome'", True),
        ("contains(output.missing, 'x')", None),
        ("output.apps[?name == 'Chrome' && version < '100']", True),
        ("output.apps[?name == 'Edge']", False),
    ],
)
def test_filters_as_people_write_them(text, holds):
    assert truth(text) is holds


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("output.n <", "not JMESPath"),
        ("outptu.n", "Did you mean 'output'"),
        ("nothing(output)", "cannot use the function"),
        ("length()", "argument"),
        ("|".join(["[@,@]"] * 30), "copy each result"),
        ("to_string([" * 20 + "@" + "])" * 20, "copy each result"),
        ("(" * 499, "not JMESPath"),
        ("[&output]", "single &"),
        ('`"\\ud800"`', "not JMESPath"),
        ("[" * 200 + "output" + "]" * 200, "brackets"),
        (f"map(&'{'a' * 400}', output) | [@,@,@,@]", "copy each result"),
        ("a" * 501, "500 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_or_costly_expression_is_refused(text, named):
    with pytest.raises(Invalid, match=named):
        truth(text)


@pytest.mark.parametrize("output", ["", 'WARNING: old\n{"on": true}'])
@pytest.mark.parametrize(
    "text",
    ["output.on != true", "!output.on", "!output[?on]", "length(output.a) != 1", "(output.on || `1`) == 1"],
)
def test_output_that_is_not_json_passes_no_test_on_its_fields(text, output):
    root = Fields(output=output, status="failed")
    assert truth(text, root) is None
    assert truth(f"{text} || status == 'failed'", root) is True


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | st.sampled_from(["", "x", "[", '"', "\\"]),
    lambda inner: st.lists(inner, max_size=3) | st.fixed_dictionaries({"a": inner, "b": inner}),
    max_leaves=10,
)
STEPS = st.sampled_from(
    [".a", ".b", "[0]", "[]", "[*]", "[?a]", "[?b > `1`]", ".*", ".[a, b]", ".{a: b}", "[:1]", " | length(@)"]
)


@given(VALUES, st.lists(STEPS, max_size=4))
def test_what_is_known_is_what_jmespath_gives(output, steps):
    text = "output" + "".join(steps)
    ours = Expression(text, "fields").value(Fields(output=output)).value
    if not isinstance(ours, Unknown):
        assert ours == jmespath.search(text, {"output": output})


@given(VALUES, st.integers(55, 70))
def test_output_is_parsed_up_to_its_depth_limit_whatever_its_texts_hold(value, wraps):
    def depth(each):
        parts = each.values() if isinstance(each, dict) else each
        return 1 + max(map(depth, parts), default=0) if isinstance(each, dict | list) else 0

    for _ in range(wraps):
        value = [value]
    assert parse_output(json.dumps(value)) == (value if depth(value) < 64 else None)
