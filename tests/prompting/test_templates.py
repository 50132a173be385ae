import pytest
from hypothesis import given
from hypothesis import strategies as st

from neon import UserError
from neon.data.words import difference
from neon.prompting.prompter import PROMPTS
from neon.prompting.templates import HINT_SLOTS, ROW_SLOTS, Template, demo_values, fill, row_values

SLOTS = ROW_SLOTS + HINT_SLOTS


def template(tmp_path, text):
    (tmp_path / "t.txt").write_bytes(text.encode())
    return Template.load(tmp_path / "t.txt", SLOTS)


@pytest.mark.parametrize("end", [":", ": ", ":\n", ":\r\n", ": \n\n", ":\xa0\n"])
def test_how_a_template_ends_makes_no_difference(tmp_path, end):
    prompt = template(tmp_path, "\ufeffSay:\xa0{statement} \r\nWhy" + end).prompt(row_values({"statement": "a\u2028b"}))
    assert (prompt.text, prompt.shared) == ("Say: a b\nWhy:", "Say:")


@given(st.lists(st.sampled_from(["{statement}", "{hints}", "{", "}", "{{", "\\1", "{demos}", "a"])).map("".join))
def test_values_stay_text(value):
    assert fill("<{statement}|{hints}> {{x}}", {"statement": value, "hints": "h"}) == f"<{value}|h> {{x}}"


@pytest.mark.parametrize(
    ("value", "filled"), [("Hi", "Hi."), ("Hi?", "Hi?"), ('Say "hi."', 'Say "hi."'), ("Say “hi”", "Say “hi”.")]
)
def test_a_sentence_ends_once(value, filled):
    assert fill("{statement}.", {"statement": value}) == filled


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{statment}", r"t\.txt: unknown slot \{statment\}; the slots are statement, premise"),
        ("{statement} {correct}", r"unknown slot \{correct\}"),
        ("{statement} {references}", r"unknown slot \{references\}"),
        ("{demos} {statement}", r"unknown slot \{demos\}"),
        ("Why?", r"no \{statement\} slot"),
    ],
)
def test_bad_templates(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        template(tmp_path, text)


def test_the_papers_prompts_are_as_printed():
    hints = [f"John put a {thing} into the fridge." for thing in ("turkey", "peach", "bowl")]
    values = row_values({"statement": "John put an elephant into the fridge"}, hints)
    assert Template.load(PROMPTS / "paper/comve_neon.txt", SLOTS).prompt(values).text == (
        "Given the facts: 1. John put a turkey into the fridge, 2. John put a peach into the fridge, 3. John put a "
        "bowl into the fridge, Explain the following statement based on its difference with the facts: John put an "
        "elephant into the fridge. The explanation is:"
    )
    values = row_values({"premise": "A woman with a very big grin.", "statement": "The woman has been shot."})
    assert Template.load(PROMPTS / "paper/esnli_original.txt", SLOTS).prompt(values).text == (
        "Based on the context that a woman with a very big grin, explain why the following sentence is wrong: "
        "The woman has been shot. The explanation is:"
    )


@pytest.mark.parametrize(
    ("statement", "hint", "expected"),
    [
        ("He paid with an e-book.", "he paid with an e-wallet", ("book", "wallet")),
        ("Camels live under the ice.", "Camels live in hot, dry lands.", ("under the ice", "in hot, dry lands")),
        ("You never wash socks.", "You wash socks.", ("never wash", "wash")),
        ("Shoes fly", "Shoes do not fly", ("fly", "do not fly")),
        ("?", "Fish swim.", ("?", "Fish swim.")),
    ],
)
def test_what_a_hint_replaces(statement, hint, expected):
    values = row_values({"statement": statement}, [hint])
    assert (values["replaced"], values["replacement"]) == expected


@given(*[st.lists(st.sampled_from("abc"), min_size=1, max_size=6).map(" ".join)] * 2)
def test_the_replacement_turns_the_statement_into_the_hint(statement, hint):
    old, new = difference(statement, hint)
    places = [i for i in range(len(statement)) if statement.startswith(old, i)]
    assert hint in [statement[:i] + new + statement[i + len(old) :] for i in places]


def test_a_demonstration_without_instantiations_shows_its_correct_statement_or_no_hint():
    assert demo_values({"statement": "Fish knit", "correct": "Fish swim."}, 1)["hints"] == "1. Fish swim"
    assert demo_values({"statement": "Fish knit"}, 1)["hints"] == ""
