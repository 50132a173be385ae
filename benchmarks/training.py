"""Classifier training beside `Trainer`, padded to 128 as the authors did. Both train every layer, in one precision."""

import contextlib
import sys
import tempfile
from pathlib import Path

import transformers

from benchmarks.settings import Settings
from benchmarks.timing import timed, versus
from finetune_classifier import pairs_in
from neon.lm.local import memory, pretrained, training

MODEL, BATCH = "FacebookAI/roberta-base", 32


def run(settings: Settings) -> None:
    pairs = pairs_in(settings.data / "comve/train.jsonl", settings.rows(48, least=16))
    sentences = [(text, label) for _, *both in pairs for label, text in enumerate(both)]

    def trainer(folder: str) -> None:
        encode = pretrained.tokenizer(MODEL)
        examples = [{**encode(text, padding="max_length", max_length=128), "label": label} for text, label in sentences]
        options = {"per_device_train_batch_size": BATCH, "num_train_epochs": 1, "save_strategy": "no", "report_to": []}
        options |= {"bf16": training.in_bfloat16(), "use_cpu": not memory.gpus()}
        model = transformers.AutoModelForSequenceClassification.from_pretrained(MODEL)
        transformers.Trainer(model, transformers.TrainingArguments(folder, **options), train_dataset=examples).train()

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        theirs, _ = timed(trainer, folder)
        ours, _ = timed(
            training.train, MODEL, pairs, training.Schedule(1, BATCH, 1e-5, 0.0, 0.0, 0), Path(folder, "state"), 1e9
        )
    versus(
        f"Training {MODEL} on {len(sentences)} ComVE sentences, loading included",
        "Seconds",
        {"Neon": ours, "Trainer": theirs},
    )
