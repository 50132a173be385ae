"""Bad and untidy input, through each script that reads rows."""

import csv
import io
import json
import shutil

import pytest
from conftest import EXAMPLES, write

from neon.running.output import write_rows

ROWS = [
    {
        "id": name,
        "statement": statement,
        "correct": "The horse eats.",
        "references": ["A horse has no hands."],
        "instantiations": ["The man plays the drums."],
        "explanation": "Hooves hold no sticks.",
    }
    for name, statement in (("a", "The horse plays {statement} </s> drums."), ("b", "=1+1, <script> café"))
]
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]
BAD = {
    "`statement` is missing": b'{"id": "b"}',
    "`statement` is blank": json.dumps(ROWS[1] | {"statement": " "}).encode(),
    "already used on line 1": LINES[0].encode(),
    "broken JSON": LINES[1][:30].encode(),
    "not UTF-8": LINES[1].encode("cp1252"),
    "limit of 2,000": json.dumps(ROWS[1] | {"statement": "a " * 1001}).encode(),
    "limit of 1,000,000": b"a" * 2_000_000,
    "must be a list": json.dumps(ROWS[1] | {"instantiations": 1}).encode(),
}
WRITE_ROWS = ["explain", "phase1", "phase2", "cgmh", "ground-truth", "random", "bm25", "evaluate"]


@pytest.fixture
def argv(tiny, tmp_path):
    """Each command, less its input file."""
    model, folder = ["--model", tiny("llama"), "--shots", 1, "--max-tokens", 4], ["-o", tmp_path / "out"]
    baseline = ["baselines", "--index", tmp_path, "--corpus", EXAMPLES / "comve/train.jsonl", "--method"]
    return {
        "explain": ["explain", *model],
        "phase1": ["phase1_generate", *model],
        "phase2": ["phase2_explain", *model],
        "cgmh": ["cgmh", "--mlm", tiny("roberta"), "--lm", tiny("gpt2"), "--steps", 2, "--chains", 1],
        **{method: [*baseline, method] for method in ("ground-truth", "random", "bm25", "sbert")},
        "evaluate": ["evaluate", "--metrics", "bleu,rouge_l,restated", "--json"],
        "train": ["finetune_classifier", "train", *folder],
        "score": ["finetune_classifier", "score", "--classifier", tmp_path],
        "sheets": ["human_eval", "instantiations", *folder],
        "report": ["report", *folder],
        "demos": ["phase1_generate", "--text", "Hi", *model, "--demos"],
        "corpus": ["baselines", "--text", "Hi", "--method", "bm25", "--index", tmp_path, "--corpus"],
        "judge": ["fit_judge", tmp_path / "ratings.jsonl", *folder, "--references"],
    }


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_row_is_named_before_anything_is_loaded_or_written(cli, argv, tmp_path, cause, monkeypatch):
    monkeypatch.setattr("neon.lm.local.pretrained.loading", None)
    (path := tmp_path / "bad.jsonl").write_bytes(LINES[0].encode() + b"\n" + BAD[cause])
    for command in argv.values():
        message = cli.error(*command, path)
        assert message.startswith(f"error: {path}, line 2: "), command
        assert cause in message
        assert "loading" not in cli.stderr
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("script", WRITE_ROWS)
def test_untidy_files_give_what_the_clean_one_does(cli, argv, tmp_path, script):
    def results(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return [row | {"file": "", "statement": ""} for row in cli.rows(*argv[script], tmp_path / name)]

    sheet = csv.writer(table := io.StringIO(), delimiter=";")
    cells = [[json.dumps(value) if isinstance(value, list) else value for value in row.values()] for row in ROWS]
    sheet.writerows([[name.title() for name in ROWS[0]], cells[0], [""] * len(cells[0]), cells[1]])
    clean = results("clean.jsonl", "\n".join(LINES) + "\n")
    assert (
        results("windows.jsonl", "\ufeff" + "\r\n\r\n".join(LINES).replace("horse plays", "horse\u2028plays")) == clean
    )
    assert results("sheet.csv", table.getvalue()) == clean


@pytest.mark.parametrize("script", ["demos", "corpus"])
def test_an_output_does_not_replace_a_second_input(cli, argv, tmp_path, script):
    before = (path := write(tmp_path / "rows.jsonl", ROWS)).read_bytes()
    assert "would be lost" in cli.error(*argv[script], path, "-o", path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("script", [*WRITE_ROWS, "sheets", "report", "demos", "corpus"])
def test_every_script_reads_every_format(cli, argv, tmp_path, script):
    def result(ending):
        write_rows(ROWS, path := tmp_path / f"rows.{ending}", {})
        shutil.rmtree(tmp_path / "out", ignore_errors=True)
        printed = cli(*argv[script], path, *["--metrics", "rouge_l"] * (script == "report"))
        written = [file.read_text() for name in ("rater-1.csv", "tables.md") for file in tmp_path.glob(f"out/{name}")]
        return "".join([printed, *written]).replace(path.name, "")

    clean = result("jsonl")
    assert clean
    assert [result(ending) for ending in ("xlsx", "parquet", "txt", "json.gz")] == [clean] * 4


def test_escape_codes_are_shown_as_text(cli, tmp_path):
    path = write(tmp_path / "a.jsonl", [{"statement": "a \x1b[2J b", "correct": "c \x9b d", "\x1b]0;": 1}])
    shown = cli("baselines", path, "--method", "ground-truth", "--readable") + cli.stderr
    assert all(code in shown for code in (r"\x1b[2J", r"\x9b", r"\x1b]0;"))
    assert not {"\x1b", "\x9b"} & set(shown)
