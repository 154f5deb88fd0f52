import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sealrun_shared.text import cut, printable, quoted, visible


@given(st.text(st.characters()))
def test_nothing_that_steers_or_hides_is_left(text):
    shown = visible(text, exact=True)
    assert not any(unicodedata.category(character)[0] in "CZ" for character in shown.replace(" ", ""))
    assert visible(shown, exact=True) == shown


@pytest.mark.parametrize("code", [0x1B, 0x0D, 0x9B, 0x202E, 0x200B, 0x3164, 0xFE0F, 0xE0041, 0xD800])
def test_a_hidden_character_is_spelt_out(code):
    assert visible(f"a{chr(code)}b") == f"a<U+{code:04X}>b"


def test_ordinary_text_and_kept_characters_stay():
    assert visible("Grüße 東京\n\t", keep="\n") == "Grüße 東京\n<U+0009>"


FAMILY = "\U0001f468\u200d\U0001f469\u200d\U0001f467"
ENGLAND = "\U0001f3f4\U000e0067\U000e0062\U000e0065\U000e006e\U000e0067\U000e007f"
RUNNER = "\U0001f3c3\U0001f3fd\u200d\u2640\ufe0f"


@pytest.mark.parametrize(
    "emoji", [FAMILY, ENGLAND, RUNNER, "\u26a0\ufe0f", "1\ufe0f\u20e3", "\U0001f1e9\U0001f1ea"]
)
def test_an_emoji_stays_whole(emoji):
    text = f"a{emoji}{emoji}"
    assert visible(text) == printable(text) == text
    assert {cut(text, limit) for limit in range(1, len(text) + 1)} == {"a", f"a{emoji}", text}


def test_an_emoji_hides_nothing():
    assert visible("\U0001f3f4\U000e0072\U000e006d\U000e007f").count("<U+E") == 3
    assert visible("\u26a0\ufe0f\ufe0f\u200da") == "\u26a0\ufe0f<U+FE0F><U+200D>a"
    assert visible(FAMILY, exact=True).count("<U+200D>") == 2
    assert printable("a\u200d\u202eb") == "a  b"


def test_quoted_text_is_cut_and_says_so():
    assert (quoted("abc", 3), quoted("a\nbcd", 3)) == ("'abc'", "'a<U+000A>b…'")
