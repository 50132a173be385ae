"""explain.py and the Python calls, against the pipe of the two phases."""

import json
import subprocess
import sys

import pandas
import pytest
from conftest import EXAMPLES, ROOT, meta, read, write

import neon
from neon.lm.backend import ModelSettings, open_backend
from neon.lm.completion import Prompt, Request

ROWS = read(EXAMPLES / "comve/test.jsonl")[:2] + read(EXAMPLES / "esnli/test.jsonl")[:2]


@pytest.fixture
def model(tiny, credulous):
    return {"model": tiny("llama"), "shots": 2}


def as_flags(keywords):
    return [part for name, value in keywords.items() for part in (f"--{name}", value)]


@pytest.mark.parametrize("more", [{}, {"preset": "paper"}, {"seed": 3, "temperature": 0.5}])
def test_the_command_the_call_and_the_pipe_give_the_same_rows(cli, model, tmp_path, more):
    path, flags = write(tmp_path / "in.jsonl", ROWS), as_flags(model | more)
    cli("phase1_generate", path, *flags, "-n", 3, "-o", tmp_path / "hints.jsonl")
    piped = cli("phase2_explain", tmp_path / "hints.jsonl", *flags)
    assert cli("explain", path, *flags, "-n", 3) == piped
    expected = [json.loads(line) for line in piped.splitlines()]
    assert neon.explain(ROWS, n=3, **model, **more) == neon.explain(path, n=3, **model, **more) == expected
    assert "instantiations" not in ROWS[0]


def test_the_provenance_holds_both_phases(cli, model, tmp_path):
    cli("explain", "--text", "Fish knit.", *as_flags(model), "-n", 2, "-o", tmp_path / "out.jsonl")
    record = meta(tmp_path / "out.jsonl")
    assert (record["script"], record["n"], record["earlier"]["phase1_generate.py"]["n"]) == ("phase2_explain.py", 1, 2)


def test_each_text_is_a_row_with_its_premise(cli, model):
    def texts(*argv):
        rows = cli.rows("explain", *as_flags(model), "--text", "A.", "--text", "B.", *argv)
        return [(row["id"], row.get("premise"), row["statement"]) for row in rows]

    assert texts() == [(1, None, "A."), (2, None, "B.")]
    assert texts("--premise", "P.") == [(1, "P.", "A."), (2, "P.", "B.")]
    assert texts("--premise", "P.", "--premise", "Q.") == [(1, "P.", "A."), (2, "Q.", "B.")]
    assert "once for each" in cli.error("explain", "--text", "A.", "--premise", "P.", "--premise", "Q.")


def test_typed_statements_are_answered_one_by_one_and_a_mistake_ends_nothing(cli, model, monkeypatch):
    expected = cli.rows("explain", *as_flags(model), "--text", "Fish knit.") * 2
    lines = iter(["Fish knit.", "", "a" * 2001, "Fish knit."])

    def typed(_):
        if (line := next(lines, None)) is None:
            raise EOFError
        return line

    monkeypatch.setattr("builtins.input", typed)
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert cli.rows("explain", *as_flags(model)) == expected
    assert "limit of 2,000" in cli.stderr
    assert "loading" not in cli.stderr


def test_the_call_takes_text_lists_and_data_frames(model):
    [row] = neon.explain("Fish knit.", **model)
    frame = pandas.DataFrame({"statement": ["Fish knit.", "Cows fly."], "premise": [None, "A farm."]})
    first, second = neon.explain(frame, **model)
    assert neon.explain(["Fish knit."], **model) == [row]
    assert first["explanation"] == row["explanation"]
    assert neon.explain("Cows fly.", premise="A farm.", **model)[0]["explanation"] == second["explanation"]


@pytest.mark.parametrize(
    ("statements", "keywords", "words"),
    [
        ([], {}, "no rows"),
        (["a", 5], {}, "row 2: it must be text or a dict"),
        ("a", {"sead": 1}, "no setting 'sead'"),
        ("a", {"n": 0}, "from 1 to 100"),
        (ROOT / "missing.jsonl", {}, "No such file"),
    ],
)
def test_a_mistake_in_a_call_is_a_user_error(statements, keywords, words):
    with pytest.raises(neon.UserError, match=words):
        neon.explain(statements, **keywords)


def test_evaluate_gives_what_the_script_prints(cli, tmp_path):
    rows = [row | {"explanation": row["references"][0][:20]} for row in ROWS]
    [printed] = cli.rows("evaluate", write(tmp_path / "a.jsonl", rows), "--json", "--metrics", "bleu,rouge_l")
    assert neon.evaluate(rows, metrics=["bleu", "rouge_l"]) == printed | {"file": "rows"}
    worse = [row | {"explanation": "No."} for row in ROWS]
    assert neon.evaluate(rows, against=worse, metrics="rouge_l")["paired"]["rouge_l"]["difference"] > 0


def test_importing_neon_imports_nothing_else():
    code = "import sys, neon; print([name for name in sys.modules if name.startswith(('neon.', 'numpy', 'torch'))])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"


def test_an_answer_can_be_watched_as_it_is_written(tiny):
    backend, seen = open_backend(ModelSettings(model=tiny("llama"))), []
    backend.watcher = seen.append
    [[completion]] = backend.complete([Request(Prompt("Fish knit"), 6)])
    assert (len(set(seen)) > 2, seen[-1]) == (True, completion.text)
