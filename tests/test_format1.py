"""What release 0.1.0 stored still opens. format1/ is its output on examples/, with made-up answers in the sheets."""

import json
import shutil
from pathlib import Path

import pytest
import transformers as tf
from conftest import meta, read

from neon.reporting.results import Results


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "stored")


def test_rows_open_whole_and_keep_their_provenance(cli, stored):
    path = stored / "neon.jsonl"
    rows, record = read(path), meta(path)
    cli("evaluate", path, "--metrics", "bleu,rouge_l,restated", "--per-row", path)
    assert read(path) == rows
    assert meta(path)["earlier"] == record["earlier"]
    [[shown]] = Results([path], None, []).runs.values()
    assert [len(row["instantiations"]) for row in shown] == [1, 1]  # the number that phase II used


def test_shards_merge(cli, stored):
    cli("merge_shards", stored / "part0.jsonl", stored / "part1.jsonl", "-o", stored / "merged.jsonl")
    assert read(stored / "merged.jsonl") == read(stored / "part0.jsonl") + read(stored / "part1.jsonl")
    assert meta(stored / "merged.jsonl")["method"] == "ground-truth"


def test_a_classifier_folder_scores(cli, stored, tiny):
    """Its record and its config are stored. Its weights and its tokenizer are made here."""
    folder = stored / "classifier"
    tf.AutoModelForSequenceClassification.from_config(tf.AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    tf.AutoTokenizer.from_pretrained(tiny("roberta")).save_pretrained(folder)
    cli("finetune_classifier", "score", stored / "neon.jsonl", "--classifier", folder, "-o", stored / "scored.jsonl")
    assert all(len(row["correctness"]) == len(row["instantiations"]) for row in read(stored / "scored.jsonl"))
    assert meta(stored / "scored.jsonl")["classifier"]["dev_accuracy"] == meta(folder / "classifier")["dev"]["accuracy"]


def test_rating_sheets_give_the_results_that_they_gave(cli, stored):
    expected = [json.loads(line) for line in (stored / "study/results.jsonl").read_text().splitlines()]
    assert cli.rows("human_eval", "results", stored / "study", "--json") == expected
