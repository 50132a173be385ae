"""Files as people save and type them."""

import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neon import UserError
from neon.data import corpus
from neon.data.files import json_line
from neon.data.reading import read_rows
from neon.data.rows import same_rows, text_of
from neon.data.writing import write_file

CLEAN = [{"id": 1, "statement": "He drinks apple."}, {"id": 2, "statement": "Café; tea, milk"}]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '{"statement": "He drinks apple."}\n{"statement": "Café; tea, milk"}\n'),
        (
            "a.jsonl",
            '\ufeff{"statement": "He drinks apple."}\r\n\r\n \r\n{"Statement": "Caf\\u00e9; tea, milk", "id": null}',
        ),
        ("a.txt", "\ufeffHe drinks apple.\r\n\r\n Café; tea, milk "),
        ("a.TXT", "He drinks apple.\rCafé; tea, milk\r"),
        ("a.csv", 'statement\nHe drinks apple.\n"Café; tea, milk"\n'),
        ("a.csv", '\ufeffsep=;\r\n;;\r\n Statement ;Premise;\r\nHe drinks apple.;;\r\n;;\r\n"Café; tea, milk";;'),
        ("a.csv", 'premise, statement\n, He drinks apple.\npremise, statement\n, "Café; tea, milk"\n'),
        ("a.tsv", "statement\nHe drinks apple.\nCafé; tea, milk\n"),
    ],
)
def test_untidy_files_give_the_clean_rows(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_rows(tmp_path / name) == CLEAN


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"statement": "a"}\n\n{"text": "b"}', "line 3: `statement` is missing"),
        ("a.jsonl", b'{"statement": " "}', "line 1: `statement` is blank"),
        ("a.jsonl", b'{"statement": 7}', "line 1: `statement` must be text"),
        ("a.jsonl", b'{"statement": "a", "references": 5}', "`references` must be a list"),
        (
            "a.jsonl",
            b'{"id": 1, "statement": "a"}\n{"id": "1", "statement": "b"}',
            "line 2: id '1' is already used on line 1",
        ),
        ("a.jsonl", b'{"statement": "a"}\n{"statement": ', "line 2: broken JSON"),
        ("a.jsonl", b'{"statement": "a", "Statement": "b"}', "line 1: a field is given twice"),
        ("a.jsonl", b'{"statement": "a"}\n7', "line 2: each row must be one JSON object"),
        ("a.jsonl", b'{"statement": "\\ud83d"}', "line 1: .*half of a character"),
        ("a.jsonl", b"\n", "no rows"),
        ("a.txt", "ok\ncafé".encode("cp1252"), "line 2: not UTF-8"),
        ("a.txt", "ok".encode("utf-16"), "line 1: not UTF-8"),
        ("a.txt", b"a" * 2001, "line 1: .*limit of 2,000"),
        ("a.txt", b"a" * 3_000_000, "line 1: .*limit of 1,000,000"),
        ("a.csv", b"sentence\na", "line 1: .*column `statement`"),
        ("a.csv", b"statement\nok\none, two", "line 3: .*double quotes"),
        ("a.csv", b'statement\n"open\nnext', "line 2: broken CSV"),
        ("a.csv", b"statement,Statement\na,b", "`statement` twice"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_files_are_refused_by_file_line_and_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read_rows(tmp_path / name)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.xlsx", "a.parquet"])
@pytest.mark.parametrize("marks", [(True, False), (1, 0), ("Yes", "no")])
def test_a_correct_column_of_marks_passes_through_and_is_no_sentence(tmp_path, name, marks):
    rows = [
        {"id": "a", "statement": "Fish swim.", "correct": marks[0]},
        {"id": "b", "statement": "Fish knit.", "correct": marks[1]},
    ]
    write_file(rows, path := tmp_path / name)
    as_text = [row | {"correct": json.dumps(row["correct"]).strip('"')} for row in rows]
    assert read_rows(path) == (as_text if name == "a.csv" else rows)
    assert corpus.sentences(path) == ["Fish swim."]
    with pytest.raises(UserError, match="`correct` must be a true version of the statement"):
        read_rows(path, need=["correct"])


def test_a_corpus_holds_no_statement_that_is_labelled_false(tmp_path):
    rows = [
        {"statement": "Fish swim.", "label": True},
        {"statement": "Fish knit.", "label": False},
        {"statement": "Cats bark.", "label": False, "correct": "Dogs bark."},
        {"statement": "Birds sing."},
    ]
    write_file(rows, path := tmp_path / "rows.jsonl")
    assert corpus.sentences(path) == ["Fish swim.", "Dogs bark.", "Birds sing."]


TEXT = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0\ufeff"), max_size=30).filter(str.strip)


@given(st.lists(TEXT | st.just("a\u2028b"), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_any_text_survives_jsonl_and_csv(tmp_path_factory, statements, delimiter):
    folder = tmp_path_factory.mktemp("rows")
    rows = [{"id": str(i), "statement": statement, "note": "x"} for i, statement in enumerate(statements)]
    (folder / "a.jsonl").write_text(text := "".join(map(json_line, rows)))
    assert read_rows(folder / "a.jsonl") == rows == [json.loads(line) for line in text.splitlines()]
    with (folder / "a.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(rows)
    assert list(map(text_of, read_rows(folder / "a.csv"))) == list(map(text_of, rows))


def test_files_about_different_rows_are_not_paired():
    assert same_rows({"a": CLEAN, "b": CLEAN[::-1]})["b"] == same_rows({"a": CLEAN})["a"]
    for other in (CLEAN[:1], [CLEAN[0], {"id": 2, "statement": "Another"}]):
        with pytest.raises(UserError, match="cannot be paired"):
            same_rows({"a": CLEAN, "b": other})


def test_json_in_a_text_file_is_not_taken_for_a_sentence(tmp_path):
    (path := tmp_path / "hints.txt").write_text('{statement} is a slot.\n{"id": 1, "statement": "Fish knit."}\n')
    with pytest.raises(UserError, match=r"line 2: .* ends in \.jsonl"):
        read_rows(path)
