"""Reading policy.toml."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_agent.policy import Policy, parse_policy
from sealrun_shared.errors import Invalid
from sealrun_shared.tool import Risk, Role

TEXT = '# Büro\nmax_risk = "read_only"\nroles = ["user"]\ntools = ["custom.disk.*"]\nask_first = true\n'
POLICY = Policy(Risk.READ_ONLY, frozenset({Role.USER}), ("custom.disk.*",), ask_first=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_as_editors_save_it(encoding, newline):
    assert parse_policy(TEXT.replace("\n", newline).encode(encoding)) == POLICY


def test_as_people_type_it():
    typed = b'max_risk = "Read-Only"\nroles = "User"\ntools = [" Custom.Disk.* "]\nask_first = true'
    assert parse_policy(typed) == POLICY


def test_an_empty_list_allows_nothing():
    assert parse_policy(b"roles = []\ntools = []") == Policy(roles=frozenset(), tools=())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "empty"),
        ('max-risk = "low"', "Did you mean 'max_risk'"),
        ('[policy]\nmax_risk = "low"', "no setting 'policy'"),
        ("max_risk = “low”", "straight quote"),
        ('max_risk\u00a0= "low"', "line 1, column 9 has a no-break space"),
        ('max_risk = "lo"', "read_only, low, medium, high"),
        ("max_risk = 1", "read_only, low, medium, high"),
        ('roles = ["admin"]', "user, administrator"),
        ('ask_first = "false"', "without quotes"),
        ('tools = ["a, b"]', "its own quotes"),
        ("tools = [1]", "Write a list"),
        (f"tools = {['a'] * 51}", "limit of 50"),
        ("tools = " + "[" * 5000, "not valid TOML"),
        ("#" * 70_000, "64 KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_is_named(text, words):
    with pytest.raises(Invalid, match=words):
        parse_policy(text.encode())


@given(st.integers(0, len(TEXT)), st.binary(max_size=4))
def test_damage_gives_a_policy_or_a_message(position, damage):
    content = TEXT.encode()
    try:
        policy = parse_policy(content[:position] + damage + content[position:])
    except Invalid as error:
        assert error.message.isprintable()
    else:
        assert policy.max_risk is Risk.READ_ONLY or b"#" in damage
