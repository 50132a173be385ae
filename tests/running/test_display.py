from neon.running.display import show


def test_escape_codes_and_markup_are_shown_as_text(capsys):
    text = "a\x1b[2J\x9b [bold]b"
    show([{"premise": text, "statement": text, "instantiations": [text], "explanation": text}])
    assert capsys.readouterr().out.count(r"a\x1b[2J\x9b [bold]b") == 4
