"""Both phases through their command lines."""

import os
import subprocess

import pytest
from conftest import EXAMPLES, ROOT, command, meta, read, shell, write

from neon.lm.completion import Completion
from phase1_generate import useful
from phase2_explain import conflict

TEST, PREMISES = EXAMPLES / "comve/test.jsonl", EXAMPLES / "esnli/test.jsonl"
PRESETS = pytest.mark.parametrize("preset", [[], ["--preset", "paper"]], ids=["default", "paper"])


def both_phases(cli, path, folder, *flags):
    cli("phase1_generate", path, "-o", folder / "hints.jsonl", "--shots", 2, *flags)
    return cli.rows("phase2_explain", folder / "hints.jsonl", "--shots", 2, *flags)


@PRESETS
def test_rows_keep_their_fields_and_ignore_gold_and_neighbours(cli, tiny, tmp_path, preset, credulous):
    rows = [row | {"mine": {"é": [1]}} for row in read(TEST)[:2] + read(PREMISES)[:2]]
    flags = ["--model", tiny("llama"), *preset]
    outputs = both_phases(cli, write(tmp_path / "in.jsonl", rows), tmp_path, *flags)
    for row, output in zip(rows, outputs, strict=True):
        assert list(output.items())[: len(row)] == list(row.items())
        assert output["explanation"]
        assert row["statement"] in output["prompt"]
    bare = [{name: row[name] for name in ("premise", "statement") if name in row} for row in rows[::-1]]
    again = both_phases(cli, write(tmp_path / "bare.jsonl", bare), tmp_path, *flags, "--batch-size", 1)
    for output, other in zip(outputs[::-1], again, strict=True):
        assert all(output[name] == other[name] for name in ("instantiations", "conflict", "explanation", "prompt"))


def test_changed_settings_give_new_results(cli, tiny, tmp_path):
    (tmp_path / "t.txt").write_text("Mend {statement}:")
    changes = [[], ["--seed", 1], ["--temperature", 0.3], ["--model", tiny("gpt2")], ["--template", tmp_path / "t.txt"]]
    outputs = []
    for change in [*changes, []]:
        cli("phase1_generate", TEST, "--model", tiny("opt"), "--preset", "paper", *change, "-o", tmp_path / "out.jsonl")
        outputs.append((tmp_path / "out.jsonl").read_bytes())
    assert len(set(outputs)) == len(changes)
    assert {len(row["instantiations"]) for row in read(tmp_path / "out.jsonl")} == {5}


def test_n_picks_the_hints(cli, tiny, tmp_path):
    path = write(tmp_path / "h.jsonl", [{"statement": "Fish knit", "instantiations": ["Fish swim.", "People knit"]}])
    argv = ["phase2_explain", "--model", tiny("gpt2"), "--preset", "paper"]
    assert "\nFish knit. This statement is wrong because:\n" in cli(*argv, path, "-n", 0, "--show-prompts")
    assert "1. Fish swim, Explain" in cli(*argv, path, "-n", 1, "--show-prompts")
    assert "1. Fish swim, 2. People knit, Explain" in cli(*argv, path, "--show-prompts")
    assert "loading" not in cli.stderr
    assert "`instantiations` is missing" in cli.error(*argv, TEST)
    assert "-n 0 gives none" in cli.error(*argv, path, "-n", 0, "--template", ROOT / "prompts/paper/comve_b.txt")
    assert "has no premise" in cli.error(*argv, path, "--template", ROOT / "prompts/paper/esnli_b.txt")


def test_a_second_try_has_a_prompt_for_each_hint(cli, tiny, tmp_path):
    path = write(tmp_path / "h.jsonl", [{"statement": "Fish knit", "instantiations": ["Fish swim.", "People knit"]}])
    endings = ["Fish knit.\nReason:\n", "swim instead of knit\nReason:\n", "People instead of Fish\nReason:\n"]
    for n in range(3):
        shown = cli("phase2_explain", path, "--model", tiny("llama"), "-n", n, "--show-prompts", "--assume-false")
        assert [shown.count(ending) for ending in endings] == [1, n >= 1, n >= 2]


def test_whole_demonstrations_are_dropped_to_fit_and_counted(cli, tiny, tmp_path):
    argv = ["phase1_generate", PREMISES, "--limit", 1, "--model", tiny("gpt2-short"), "--preset", "paper"]
    prompt = cli(*argv, "--show-prompts")
    kept = prompt.count("/* Example")
    assert 0 < kept == prompt.count("\nCorrect statement: ") < 16
    cli(*argv, "-o", tmp_path / "out.jsonl")
    assert meta(tmp_path / "out.jsonl")["degraded"]["demonstrations dropped to fit the context"] == 16 - kept


def test_a_row_that_cannot_fit_is_refused_and_the_input_survives(cli, tiny, tmp_path):
    path = write(tmp_path / "in.jsonl", [{"statement": "Short."}, {"id": "long", "statement": "zq " * 300}])
    before = path.read_bytes()
    message = cli.error("phase1_generate", path, "-o", path, "--model", tiny("gpt2-short"), "--batch-size", 1)
    assert "row long" in message
    assert "limit of 256" in message
    assert "loading" not in cli.stderr
    assert path.read_bytes() == before


def test_copies_repeats_and_unfinished_sentences_are_dropped():
    texts = [
        ("fish knit", False),
        ("Fish knit. (So they do.)", False),
        ("Fish swim.", False),
        ("Fish swim", False),
        ("Fish and", True),
        ("We knit.", False),
    ]
    kept = useful("Fish knit.", [Completion(text, None, cut) for text, cut in texts])
    assert [completion.text for completion in kept] == ["Fish swim.", "We knit."]


@pytest.mark.parametrize("script", sorted(path.stem for path in ROOT.glob("*.py") if path.stem != "plan_grid"))
def test_help_and_mistakes_need_no_heavy_import(script, tmp_path):
    before = {
        "baselines": "--method bm25",
        "finetune_classifier": "train -o out",
        "fit_judge": "-o out",
        "fit_sound": "-o out --choices other.jsonl",
        "fit_verdict": "-o out",
        "human_eval": "instantiations -o out",
        "prepare_data": "--source",
        "report": "-o out",
    }
    for argv, status in ((["--help"], 0), ([*before.get(script, "").split(), "no-such-file.jsonl"], 1)):
        done = shell(script, *argv, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, cwd=tmp_path)
        assert (done.returncode, "error: no-such-file.jsonl" in done.stderr) == (status, status)
        assert not any(f" {name}\n" in done.stderr for name in ("torch", "nltk", "openai", "matplotlib"))
        assert len([line for line in done.stderr.splitlines() if not line.startswith("import time")]) == status


@pytest.mark.slow
@pytest.mark.parametrize("delay", [0, 3])
def test_torch_is_imported_before_the_input_is_checked_only_if_the_input_is_late(delay):
    with subprocess.Popen(["sh", "-c", f"sleep {delay}; echo broken"], stdout=subprocess.PIPE) as source:
        done = shell("phase2_explain", stdin=source.stdout, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "error: standard input, line 1: broken JSON" in done.stderr
    assert (" torch\n" in done.stderr) == bool(delay)


@pytest.mark.downloads
def test_a_real_model_through_a_pipe():
    model = ["--model", "HuggingFaceTB/SmolLM2-360M-Instruct"]
    hints = subprocess.check_output(command("phase1_generate", "--text", "He drinks sand.", *model), text=True)
    shown = shell("phase2_explain", "--readable", "--assume-false", *model, input=hints).stdout
    assert "He drinks [sand]." in shown
    assert "sand" in shown.split("explanation")[1].lower()


@pytest.mark.parametrize(
    ("statement", "instantiations", "expected"),
    [
        (
            "John put an elephant into the fridge.",
            ["John put a turkey into the fridge", "John put milk in the fridge"],
            "elephant",
        ),
        ("Jeff ran 100,000 miles", ["Jeff ran 10 miles", "Jeff ran 5 miles", "Jeff flew 100,000 miles"], "100,000"),
        ("İlker DRINKS APPLE", ["İlker drinks milk"], "APPLE"),
    ],
)
def test_the_conflict_is_what_instantiations_change(statement, instantiations, expected):
    found = conflict(statement, instantiations)
    assert expected in found
    assert len(found) <= len(statement.split()) / 2
    assert conflict(statement, []) == conflict(statement, [statement]) == []


def test_one_long_rewrite_does_not_spread_the_conflict():
    hints = [f"Late that night we rode a {what} back to our flat." for what in ("bus", "tram")] + [
        "Late that night we slept."
    ]
    assert conflict("Late that night we rode a cloud back to our flat.", hints) == ["cloud"]


def test_fresh_demonstrations_differ_between_rows_and_not_between_runs(cli, tiny):
    argv = [EXAMPLES / "comve/test.jsonl", "--model", tiny("llama"), "--preset", "paper", "--show-prompts"]
    shown = cli("phase1_generate", *argv, "--fresh-demos")
    assert shown == cli("phase1_generate", *argv, "--fresh-demos")
    assert len({prompt.split("---\n")[1][:200] for prompt in shown.split("--- row ")[1:]}) > 1
