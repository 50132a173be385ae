"""What 8 bits cost CGMH, and the models that the classifier and the judge are made from, on dev rows."""

import statistics
from dataclasses import replace
from typing import Final

import cgmh
from benchmarks.settings import Settings
from benchmarks.tables import table
from benchmarks.timing import timed
from finetune_classifier import TrainSettings, pairs_in
from neon.data.reading import read_rows
from neon.data.rows import Result
from neon.lm.local import encoders, pretrained
from neon.lm.local.edit_scores import EditScorer
from neon.scoring.judge import NLI

PRECISIONS: Final = ("none", "8bit")
SAMPLING = cgmh.Settings(mlm="FacebookAI/roberta-base", lm="openai-community/gpt2", chains=3, steps=10)


def inference(name: str, inputs: list[tuple[str, str]]) -> list[object]:
    label = {label.lower(): number for label, number in pretrained.config(name).label2id.items()}
    seconds, odds = [], []
    for quantize in PRECISIONS:
        encoders.classify(name, inputs[:1], 128, quantize)
        cost, logits = timed(encoders.classify, name, inputs, 128, quantize)
        seconds.append(cost.seconds)
        odds.append(logits[:, label["entailment"]] - logits[:, label["contradiction"]])
    exact, rounded = odds
    same_side = 100 * float(((exact > 0) == (rounded > 0)).float().mean())
    error = float((exact - rounded).abs().mean())
    return [name, f"{seconds[0] / seconds[1]:.1f}x", f"{same_side:.1f}% on the same side; log-odds off by {error:.2f}"]


def fluency(results: list[Result]) -> float:
    """The mean log-probability a word of each row's best instantiation, in float32."""
    best = [(cgmh.Source.of(each), each["instantiations"]) for each in results]
    states = [(source, tuple(found[0].rstrip(".!?").split())) for source, found in best if found]
    totals = EditScorer(SAMPLING.mlm, SAMPLING.lm).fluency(states)
    return statistics.fmean(total / (len(state) + 2) for total, (_, state) in zip(totals, states, strict=True))


def editing(settings: Settings) -> list[object]:
    rows, runs = read_rows(settings.data / "comve/dev.jsonl", settings.rows(20)), []
    for quantize in PRECISIONS:
        cgmh.instantiate(rows[:1], replace(SAMPLING, quantize=quantize, steps=1))
        runs.append(timed(cgmh.instantiate, rows, replace(SAMPLING, quantize=quantize)))
    (slow, exact), (fast, rounded) = runs
    quality = f"fluency {fluency(rounded):.2f} nats a word, against {fluency(exact):.2f}"
    return [f"CGMH, {len(rows)} ComVE rows", f"{slow.seconds / fast.seconds:.1f}x", quality]


def run(settings: Settings) -> None:
    pairs = pairs_in(settings.data / "esnli/dev.jsonl", settings.rows(150))
    inputs = [(premise, sentence) for premise, *both in pairs for sentence in both]
    lines = [editing(settings), *(inference(name, inputs) for name in (TrainSettings().model, NLI))]
    table(f"8 bits beside float32; {len(inputs)} e-SNLI sentences", ["", "Faster by", "In 8 bits"], lines)
