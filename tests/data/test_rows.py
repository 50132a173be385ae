from neon.data.rows import updated


def test_fields_made_from_replaced_ones_are_dropped():
    row = {"instantiations": ["a"], "correctness": [1], "conflict": [], "explanation": "e", "prompt": "p", "mine": 1}
    assert updated(row, {"instantiations": ["b"]}) == {"instantiations": ["b"], "mine": 1}
    assert updated(row, {"instantiations": ["a"]}) == row
    assert updated({"explanation": "mine"}, {"instantiations": ["a"]})["explanation"] == "mine"
