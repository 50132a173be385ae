import pytest
from conftest import EXAMPLES, read, write

from neon.data import corpus
from neon.scoring import retrieval

TEST, TRAIN = EXAMPLES / "comve/test.jsonl", EXAMPLES / "comve/train.jsonl"


def hints(cli, method, *argv):
    return [row["instantiations"] for row in cli.rows("baselines", "--method", method, *argv)]


def test_ground_truth_needs_and_gives_the_correct_statement(cli):
    assert hints(cli, "ground-truth", TEST) == [[row["correct"]] for row in read(TEST)]
    assert "line 1: `correct` is missing" in cli.error("baselines", EXAMPLES / "demo.jsonl", "--method", "ground-truth")


def test_random_gives_another_rows_correct_statement(cli):
    correct = [row["correct"] for row in read(TRAIN)]
    draws = [hints(cli, "random", TRAIN, "--corpus", TRAIN, "--seed", seed) for seed in range(5)]
    assert draws[0] != draws[1]
    for draw in draws:
        assert all(hint in correct and hint != own for [hint], own in zip(draw, correct, strict=True))


def test_same_premise_borrows_instantiations(cli, tmp_path):
    source = write(
        tmp_path / "h.jsonl", [{"premise": "A cat naps.", "statement": "x", "instantiations": ["It rests."]}]
    )
    assert hints(cli, "same-premise", "--text", "y", "--premise", "A cat naps.", "--corpus", source) == [["It rests."]]


@pytest.mark.parametrize("method", ["bm25", pytest.param("sbert", marks=pytest.mark.downloads)])
def test_retrieval_finds_the_nearest_and_keeps_its_index(cli, tmp_path, monkeypatch, method):
    monkeypatch.setattr(retrieval, "BLOCK", 5)
    text = tmp_path / "corpus.txt"
    text.write_text((EXAMPLES / "corpus.txt").read_text())
    argv = ["--text", "Owls hunt on the moon.", "--corpus", text, "--index", tmp_path / "index", "-n", 2]
    assert hints(cli, method, *argv) == [["Owls hunt at night.", "The moon has no air."]]
    built = {path: path.stat().st_mtime_ns for path in (tmp_path / "index").rglob("*.npy")}
    hints(cli, method, *argv)
    assert built
    assert built == {path: path.stat().st_mtime_ns for path in (tmp_path / "index").rglob("*.npy")}
    for path in built:
        path.write_bytes(path.read_bytes()[:-8] + b"\x7f" * 8)
    assert hints(cli, method, *argv) == [["Owls hunt at night.", "The moon has no air."]]
    assert not any(path.read_bytes().endswith(b"\x7f" * 8) for path in built)
    text.write_text("Owls never hunt on the moon.\n")
    assert hints(cli, method, *argv) == [["Owls never hunt on the moon."]]


def test_bm25_gives_nothing_where_no_word_matches(cli, tmp_path):
    for text in ("Zzz qqq", "It is."):
        assert hints(cli, "bm25", "--text", text, "--corpus", EXAMPLES / "corpus.txt", "--index", tmp_path) == [[]]


def test_omcs_is_read_as_published(tmp_path):
    lines = ["id\ttext\tcreator_id\tcreated_on\tlanguage_id\tactivity_id\tscore", '1\t"Tea is hot\t0\t\ten\t0\t1']
    lines += ["2\t茶\t0\t\tzh-Hant\t0\t1", "broken", "3\t Ice is  cold\t0\t\ten\t0\t1", "(3 rows)"]
    (tmp_path / "omcs.txt").write_text("\n".join(lines))
    assert corpus.sentences(tmp_path / "omcs.txt") == ['"Tea is hot', "Ice is cold"]


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.tsv", "id\tstatement\n1\tOwls hunt.\n"), ("a.ndjson", '{"statement": "Owls hunt."}'), ("a", "Owls hunt.")],
)
def test_a_corpus_may_be_rows_in_any_format(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert corpus.sentences(tmp_path / name) == ["Owls hunt."]


@pytest.mark.parametrize("method", ["bm25", "random", pytest.param("sbert", marks=pytest.mark.downloads)])
def test_a_row_never_gets_its_own_gold(cli, tmp_path, method):
    rows = [{"statement": f"The {x} drinks sand.", "correct": f"The {x} drinks water."} for x in ("cow", "owl", "cat")]
    path = write(tmp_path / "rows.jsonl", rows)
    for row, found in zip(rows, hints(cli, method, path, "--corpus", path, "--index", tmp_path, "-n", 2), strict=True):
        assert sorted(found) == sorted(other["correct"] for other in rows if other is not row)


def test_the_default_corpus_is_not_replaced(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data/comve").mkdir(parents=True)
    train = write(tmp_path / "data/comve/train.jsonl", read(TRAIN))
    assert "would be lost" in cli.error("baselines", TEST, "--method", "random", "-o", train)
    assert read(train) == read(TRAIN)
