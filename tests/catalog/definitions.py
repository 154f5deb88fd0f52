"""Definitions for the tests to start from."""

import pytest
from hypothesis import strategies as st

from sealrun_server.catalog.definition import parse_definition
from sealrun_shared.errors import Invalid

BASE = {"platform": "linux", "suffix": "disk.usage", "source": "echo hi\n"}
SIGNED = "\ufeff'hi'\r\n\r\n# SIG # Begin signature block\r\n# AAAA\r\n# SIG # End signature block\r\n"


def parsed(**fields):
    return parse_definition(BASE | fields)


def refusal(**fields):
    with pytest.raises(Invalid) as caught:
        parsed(**fields)
    return caught.value.message


TRICKY = [
    "1.10",
    "010",
    "no",
    "null",
    "~",
    "",
    " a",
    "a: b",
    "#x",
    "{{a}}",
    "1e5",
    "<<",
    "C:\\temp",
    "c:\t\n",
]
texts = st.one_of(
    st.sampled_from(TRICKY),
    st.text("a1 \n\r\t:#'\"\\-,\x85\u2028\ufeff", max_size=8),
    st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=8),
)
integers = st.integers(-(2**53), 2**53)
numbers = integers | st.floats(allow_nan=False, allow_infinity=False)
json_values = st.recursive(
    st.none() | st.booleans() | numbers | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
VALUES = {
    "string": texts,
    "integer": integers,
    "number": numbers,
    "boolean": st.booleans(),
    "array": st.lists(json_values, max_size=3),
    "object": st.dictionaries(texts, json_values, max_size=3),
}


@st.composite
def definitions(draw):
    parameters, arguments = [], {}
    for number, kind in enumerate(draw(st.lists(st.sampled_from(list(VALUES)), max_size=3))):
        value = draw(VALUES[kind])
        optional = {
            "description": texts,
            "required": st.booleans(),
            "default": st.just(value),
            "allowed": st.just(value if kind == "array" else [value]),
        }
        parameters.append(
            {"name": f"p{number}", "type": kind} | draw(st.fixed_dictionaries({}, optional=optional))
        )
        arguments[f"p{number}"] = value
    optional = {
        "title": texts,
        "description": texts,
        "output_hint": texts,
        "tags": st.lists(texts, max_size=3),
        "reads_untrusted": st.booleans(),
        "probe": st.booleans(),
        "shell": st.sampled_from(["bash", "pwsh"]),
        "risk": st.sampled_from(["read_only", "high"]),
        "role": st.sampled_from(["user", "administrator"]),
        "timeout": st.integers(1, 300),
        "success_codes": st.sampled_from([[0], [0, 3010]]),
        "source": texts.map("echo {}".format),
        "examples": st.just([{"request": "Do it", "arguments": arguments}]),
    }
    return BASE | {"parameters": parameters} | draw(st.fixed_dictionaries({}, optional=optional))
