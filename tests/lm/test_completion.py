from hypothesis import given
from hypothesis import strategies as st

from neon.lm.completion import common_start, seeds_for


def test_a_rows_seeds_follow_its_text_alone():
    row = {"id": 1, "statement": "Fish knit."}
    assert seeds_for(row, 0, 3)[:2] == seeds_for({"id": 2, "statement": " Fish  knit."}, 0, 2)
    others = [seeds_for(row, 1, 3), seeds_for(row | {"premise": "P"}, 0, 3), seeds_for({"statement": "Cows"}, 0, 3)]
    assert len({seed for seeds in [seeds_for(row, 0, 3), *others] for seed in seeds}) == 12


@given(st.lists(st.text("a/b", max_size=5), min_size=1, max_size=4))
def test_the_common_start_is_the_longest_with_which_all_begin(texts):
    starts = [texts[0][:length] for length in range(6)]
    assert common_start(*texts) == max(start for start in starts if all(text.startswith(start) for text in texts))
