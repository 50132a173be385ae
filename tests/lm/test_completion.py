from neon.lm.completion import seeds_for


def test_a_rows_seeds_follow_its_text_alone():
    row = {"id": 1, "statement": "Fish knit."}
    assert seeds_for(row, 0, 3)[:2] == seeds_for({"id": 2, "statement": " Fish  knit."}, 0, 2)
    others = [seeds_for(row, 1, 3), seeds_for(row | {"premise": "P"}, 0, 3), seeds_for({"statement": "Cows"}, 0, 3)]
    assert len({seed for seeds in [seeds_for(row, 0, 3), *others] for seed in seeds}) == 12
