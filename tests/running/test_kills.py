"""SIGKILL at random moments, in each script that runs long."""

import importlib
import multiprocessing
import random
import time

import pytest
from conftest import EXAMPLES, write

from neon.data.files import meta_path
from neon.running.journal import work_folder

pytestmark = pytest.mark.slow
KILLS = 3
PROCESSES = multiprocessing.get_context("forkserver")  # so that the libraries are imported once, not once a kill
PROCESSES.set_forkserver_preload([__name__, "neon.lm.local.training", "neon.lm.local.edit_scores", "nltk", "bm25s"])


def run(script, *argv):
    importlib.import_module(script).main(list(map(str, argv)))


def start(argv, output):
    """The process, once it has begun its work."""
    (process := PROCESSES.Process(target=run, args=(*argv, output))).start()
    while process.is_alive() and not work_folder(output).exists():
        time.sleep(0.001)
    return process


def finish(argv, output):
    process, began = start(argv, output), time.monotonic()
    process.join()
    assert process.exitcode == 0
    files = sorted(output.iterdir()) if output.is_dir() else [output, meta_path(output)]
    return [file.read_bytes() for file in files], time.monotonic() - began


def rows(folder, count):
    fields = {"correct": "A boy drums.", "references": ["A horse has no hands."], "instantiations": ["A man drums."]}
    made = [
        {"statement": f"The horse has {i} drums.", "explanation": f"Not {i} hands.", **fields} for i in range(count)
    ]
    return write(folder / f"{count}.jsonl", made)


@pytest.mark.parametrize("name", ["phase1", "phase2", "cgmh", "bm25", "train", "score", "evaluate"])
def test_killed_runs_end_as_an_unbroken_one(tiny, tmp_path, name):
    model = ["--model", tiny("llama"), "--shots", 2, "--max-tokens", 8, "--batch-size", 2, "-o"]
    editors = ["--mlm", tiny("roberta"), "--lm", tiny("gpt2"), "--steps", 3, "--chains", 2, "--batch-size", 2, "-o"]
    corpus = ["--corpus", EXAMPLES / "corpus.txt", "--index", tmp_path / "index", "-o"]
    train = ["finetune_classifier", "train", rows(tmp_path, 24), "--model", tiny("roberta"), "--batch-size", 2]
    argv = {
        "phase1": ["phase1_generate", rows(tmp_path, 24), *model],
        "phase2": ["phase2_explain", rows(tmp_path, 24), *model],
        "cgmh": ["cgmh", rows(tmp_path, 24), *editors],
        "bm25": ["baselines", rows(tmp_path, 6000), "--method", "bm25", *corpus],
        "train": [*train, "--save-every", 0, "-o"],
        "score": ["finetune_classifier", "score", rows(tmp_path, 6000), "--classifier", tmp_path / "model", "-o"],
        "evaluate": ["evaluate", rows(tmp_path, 2000), "--metrics", "bleu,rouge_l", "--per-row"],
    }[name]
    if name == "score":
        finish([*train, "-o"], tmp_path / "model")
    (whole, seconds), rng, killed = finish(argv, tmp_path / "whole"), random.Random(name), 0
    for _ in range(KILLS):
        process = start(argv, tmp_path / "out")
        process.join(rng.uniform(0.02, 0.5) * seconds)
        process.kill()
        process.join()
        killed += process.exitcode < 0
    assert killed
    assert finish(argv, tmp_path / "out")[0] == whole
