import shutil
import subprocess
import sys

import pytest
import torch
from accelerate import Accelerator
from conftest import command, meta, read, write
from torch.nn.functional import cross_entropy

import finetune_classifier
from neon.lm.local import encoders, training

ROWS = [
    {"statement": f"The {x} is wrong.", "correct": f"The {x} is Correct."}
    for x in ["boy", "girl", "man", "horse", "cow", "chef"]
]


@pytest.fixture
def train(tiny, tmp_path):
    rows = write(tmp_path / "train.jsonl", ROWS)
    options = ["--epochs", 20, "--batch-size", 6, "--learning-rate", 3e-3, "--frozen", 0]
    return ["finetune_classifier", "train", rows, "--dev", rows, "--model", tiny("roberta"), *options]


def test_it_learns_scores_and_filters(cli, train, tmp_path):
    cli(*train, "-o", tmp_path / "model")
    assert meta(tmp_path / "model/classifier")["dev"]["accuracy"] == 100
    hints = write(tmp_path / "hints.jsonl", [ROWS[0] | {"instantiations": [ROWS[1]["statement"], ROWS[1]["correct"]]}])
    [scored] = cli.rows("finetune_classifier", "score", hints, "--classifier", tmp_path / "model")
    assert [p > 0.5 for p in (*scored["correctness"], scored["gold_correctness"])] == [False, True, True]
    cli("finetune_classifier", "filter", hints, "--classifier", tmp_path / "model", "-o", hints)
    assert read(hints)[0]["instantiations"] == [ROWS[1]["correct"]]
    assert "not made by this script" in cli.error(*train, "-o", tmp_path)


def test_rows_held_out_decide_how_sure_the_classifier_is(cli, train, tmp_path, monkeypatch):
    """A quarter of the held-out pairs are the wrong way round, so it should be only three quarters sure."""
    swapped = [("", row["correct"], row["statement"]) for row in ROWS]
    monkeypatch.setattr(finetune_classifier, "split", lambda pairs, *_: (pairs * 3 + swapped, pairs))
    cli(*train, "-o", tmp_path / "model")
    hints = write(tmp_path / "hints.jsonl", [ROWS[0] | {"instantiations": [ROWS[0]["statement"]]}])
    [scored] = cli.rows("finetune_classifier", "score", hints, "--classifier", tmp_path / "model")
    assert [*scored["correctness"], scored["gold_correctness"]] == pytest.approx([0.25, 0.75], abs=0.03)


@pytest.mark.parametrize(("rows", "share", "held"), [(2000, 0.05, 100), (1999, 0.05, 0), (5000, 0, 0), (200, 0.5, 100)])
def test_a_split_keeps_every_pair_once_and_holds_out_enough_or_none(rows, share, held):
    held_out, rest = finetune_classifier.split(list(range(rows)), share, seed=0)
    assert (len(held_out), sorted(held_out + rest)) == (held, list(range(rows)))


def test_an_interrupted_run_ends_on_the_same_weights(cli, train, tmp_path, monkeypatch):
    cli(*train, "--frozen", 0.5, "-o", tmp_path / "whole")
    backward, calls = Accelerator.backward, []

    def interrupted(*arguments, **options):
        calls.append(None)
        if len(calls) == 17:
            raise KeyboardInterrupt
        return backward(*arguments, **options)

    monkeypatch.setattr(Accelerator, "backward", interrupted)
    argv = [*train, "--frozen", 0.5, "--save-every", 0, "-o", tmp_path / "resumed"]
    with pytest.raises(SystemExit):
        cli(*argv)
    assert not (tmp_path / "resumed").exists()
    cli(*argv)
    shutil.rmtree(tmp_path / ".resumed.work")
    cli(*argv)
    assert len(calls) == 40 + 1
    assert (tmp_path / "resumed/model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.cpu
def test_two_processes_train_one_model(train, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"]
    subprocess.run([*torchrun, *command(*train, "-o", tmp_path / "model")[1:]], check=True)
    assert meta(tmp_path / "model/classifier")["dev"]["accuracy"] == 100


def test_an_untrained_model_is_no_classifier(tiny):
    with pytest.raises(Exception, match="lacks the weights classifier"):
        encoders.classify(tiny("roberta"), [["a"]], 16)


def test_training_runs_again_only_for_a_cause_that_it_names(cli, train, tmp_path, monkeypatch):
    argv = [*train, "--epochs", 1, "-o", tmp_path / "model"]
    cli(*argv)
    cli(*argv, "--seed", 0, "--save-every", 7)
    assert "training" not in cli.stderr
    cli(*argv, "--seed", 1)
    assert "training runs again: seed was 0 and is 1" in cli.stderr
    (edited := tmp_path / "training.py").write_text("STEPS = 1")
    monkeypatch.setattr("finetune_classifier.TRAINING_CODE", edited)
    cli(*argv, "--seed", 1)
    assert "training runs again" in cli.stderr
    assert "also --model" in cli.error(*argv, "--model", tmp_path / "model")


def test_the_loss_is_that_of_each_label_and_of_each_pairs_order():
    logits = torch.randn(6, 2, generator=torch.Generator().manual_seed(0))
    labels = 3 * cross_entropy(logits, torch.tensor([0, 1] * 3))
    order = 3 * cross_entropy((logits[:, 1] - logits[:, 0]).view(3, 2), torch.tensor([1] * 3))
    torch.testing.assert_close([training.loss_of(logits, weight) for weight in (0, 2)], [labels, labels + 2 * order])
