"""Which prompt files and demonstrations a row gets."""

import shutil

import pytest
from conftest import EXAMPLES, read, write

from neon import UserError
from neon.prompting.prompter import PROMPTS, Prompter, PromptSettings
from neon.prompting.tasks import task_of, visible
from neon.prompting.templates import ROW_SLOTS


def test_demonstrations_are_seeded_and_never_the_row_itself(tmp_path):
    rows = [{"statement": f"s{i}", "correct": f"c{i}"} for i in range(30)] + [{"statement": "Same", "correct": "same."}]
    demos = write(tmp_path / "train.jsonl", rows)
    (template := tmp_path / "t.txt").write_text("{demos}{statement}={correct};{/demos}{statement}")

    def drawn(statement, seed=0, fresh=False):
        prompter, row = (
            Prompter(PromptSettings(demos=demos, seed=seed), None, ROW_SLOTS, fresh),
            {"statement": statement},
        )
        return prompter.for_row(row, "phase1", template).for_row(row)

    assert drawn("x") == drawn("y") != drawn("x", seed=1)
    assert drawn("x", fresh=True) == drawn("x", fresh=True) != drawn("y", fresh=True)
    own = drawn("x")[0]
    assert own not in drawn(own.split("=")[0].upper() + ".")
    assert len(drawn(own.split("=")[0])) == 16
    assert not any("Same" in demo for seed in range(5) for demo in drawn("x", seed))


def test_a_rows_task_follows_its_context_and_shows_no_gold():
    row = {"statement": " Fish  knit", "premise": " ", "correct": "Fish swim", "references": ["No hands"]}
    assert (task_of(row).name, task_of(row | {"premise": "A pond."}).name) == ("comve", "esnli")
    assert visible(row) == {"statement": "Fish knit", "premise": ""}


def test_a_folder_replaces_only_the_prompts_that_it_holds(cli, tiny, tmp_path, credulous):
    (mine := tmp_path / "mine").mkdir()
    name, output = "comve_original.txt", tmp_path / "out.jsonl"
    rows = write(
        tmp_path / "in.jsonl", read(EXAMPLES / "comve/test.jsonl")[:2] + read(EXAMPLES / "esnli/test.jsonl")[:1]
    )
    argv = ["explain", rows, "--model", tiny("llama"), "--shots", 1, "--assume-false", "--prompts", mine, "-o", output]
    cli(*argv[:-4], "-o", output)
    usual = read(output)

    shutil.copy(PROMPTS / "default" / name, mine)
    cli(*argv)
    assert (read(output), "runs again" in cli.stderr) == (usual, False)

    (mine / name).write_text("Tell me why: " + (mine / name).read_text())
    (mine / "comve_orignal.txt").touch()
    cli(*argv)
    assert f"phase2_explain.py runs again: {name} changed" in cli.stderr
    assert "phase1_generate.py runs again" not in cli.stderr
    assert "no prompt has the name of comve_orignal.txt" in cli.stderr
    assert [row["instantiations"] for row in read(output)] == [row["instantiations"] for row in usual]
    assert [row == before for row, before in zip(read(output), usual, strict=True)] == [False, False, True]


def test_a_folder_with_no_prompt_is_refused(tmp_path):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(UserError, match=r"no file has the name of a prompt, which are comve_check\.txt"):
        Prompter(PromptSettings(prompts=tmp_path), None, ROW_SLOTS)


def test_an_edited_demonstration_gives_new_results(cli, tiny, tmp_path):
    found = []
    for correct in ("Cows graze.", "Birds fly high."):
        demos = write(tmp_path / "demos.jsonl", [{"statement": "Cows fly.", "correct": correct}])
        argv = ["--text", "Fish knit.", "--model", tiny("llama"), "--preset", "paper", "--demos", demos]
        cli("phase1_generate", *argv, "-o", tmp_path / "out.jsonl")
        found.append(read(tmp_path / "out.jsonl"))
    assert found[0] != found[1]


def test_a_template_that_would_drop_the_premise_is_refused(cli, tmp_path):
    (path := tmp_path / "mine.txt").write_text("{statement} is wrong because")
    argv = ["--text", "A.", "--premise", "P.", "--template", path, "--preset", "paper", "-n", 0]
    assert "no {premise} slot" in cli.error("phase2_explain", *argv)
