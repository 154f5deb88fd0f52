import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_shared.secrets import MASK, masked, spellings


def test_overlapping_secrets_leave_no_part_behind():
    assert masked("<abcdef>", ["abcd", "cdef"], "*") == "<*>"


def test_a_secret_that_reaches_into_the_part_is_masked():
    assert masked(b"secret, and secret", [b"secret"], b"*", start=3, stop=14) == b"*, and *"


@given(st.text("abé"), st.lists(st.text("abé", min_size=1, max_size=4), max_size=3))
def test_text_and_bytes_come_out_alike_and_hold_no_secret(text, secrets):
    result = masked(text, secrets, "*")
    assert not any(secret in result for secret in secrets)
    assert masked(text.encode(), [each.encode() for each in secrets], b"*") == result.encode()


@pytest.mark.posix
@pytest.mark.parametrize("secret", ["hunter2", "it's a $ecret*"])
def test_a_secret_is_masked_in_the_trace_of_bash(secret):
    script = 'set -x; : "user:$1"; [[ a == "$1" ]]'
    trace = subprocess.run(
        ["bash", "-c", script, "-", secret], capture_output=True, text=True, check=False
    ).stderr

    lines = masked(trace, spellings([secret]), MASK).replace("'", "").splitlines()

    assert lines == [f"+ : user:{MASK}", f"+ [[ a == {MASK} ]]"]
