"""What counts as a word."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neon.data.words import gives_back, in_pieces, new_words, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It's −273.15°C, or (+1,000).", "it's -273.15 c or +1,000"),
        ("3 - 10=-7, 2**3 >= 8/2", "3 - 10 = -7 2 ** 3 >= 8 / 2"),
        ("$5 is 50% of €10", "$ 5 is 50 % of € 10"),
        ("COVID-19, 1914-1918, 5%-9% - and/or **54** --2", "covid 19 1914 1918 5 % 9 % and or 54 2"),
        ("- = + $ %", ""),
    ],
)
def test_a_symbol_counts_only_where_it_bears_on_a_number(text, expected):
    assert words(text) == expected.split()


@pytest.mark.parametrize(
    ("explanation", "new"),
    [
        ("People have one nose.", {"one"}),
        ("No one has two noses.", set()),
        ("People are the one nosing.", set()),
        ("One cannot have two noses.", set()),
    ],
)
def test_one_is_new_as_a_number_and_not_as_a_pronoun(explanation, new):
    assert new_words(explanation, "People have two noses.") == new


@given(st.text("1.5 -−+=%$a'("), st.sets(st.integers(0, 5)))
def test_any_text_gives_itself_back_and_survives_being_cut_at_its_words(text, places):
    assert gives_back(text, text)
    assert "".join(in_pieces(text, places)) == text
