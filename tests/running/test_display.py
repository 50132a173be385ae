from neon.running.display import show


def test_escape_codes_and_markup_are_shown_as_text(capsys):
    text = "a\x1b[2J\x9b [bold]b"
    show([{"premise": text, "statement": text, "instantiations": [text], "explanation": text}])
    assert capsys.readouterr().out.count(r"a\x1b[2J\x9b [bold]b") == 4


def test_rows_are_set_apart_by_an_empty_line_and_no_line_ends_in_spaces(capsys):
    show([{"statement": "Fish knit.", "explanation": "Fish have no hands."}] * 2)
    assert capsys.readouterr().out == "statement    Fish knit.\nexplanation  Fish have no hands.\n\n" * 2
