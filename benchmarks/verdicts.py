"""How often the verdict is right on test rows. It writes no reasons, which would take ten times as long."""

import statistics

import neon
import phase2_explain
from benchmarks.settings import Settings
from benchmarks.tables import table
from fit_verdict import labelled
from neon.lm.backend import open_backend

FILES = {"ComVE": ("comve/test.jsonl", 500), "CREAK": ("creak/test.jsonl", 1000), "e-SNLI": ("esnli/test.jsonl", 100)}
METRICS = ("verdict", "auc", "calibration")


def run(settings: Settings) -> None:
    recipe, lines = phase2_explain.Settings(model=settings.model), []
    prompter = phase2_explain.phase(recipe, open_backend(recipe)).prompter
    for title, (name, count) in FILES.items():
        rows = [row | {"id": i} for i, row in enumerate(labelled(settings.data / name, settings.rows(count)))]
        found = phase2_explain.verdicts(rows, recipe, prompter)
        scores = neon.evaluate([row | each._asdict() for row, each in zip(rows, found, strict=True)], metrics=METRICS)
        odds = [0.5 if each.p_true is None else each.p_true for each in found]
        in_order = statistics.fmean(false < true for false, true in zip(odds[::2], odds[1::2], strict=False))
        cells = [f"{scores[metric]:.1f} {scores['intervals'][metric]}" for metric in METRICS]
        withheld = sum(each.seems_true is None for each in found)
        lines.append([title, len(rows), *cells, withheld, f"{100 * in_order:.1f}" if "correct" in rows[0] else ""])
    header = ["", "Sentences", "Right", "AUC", "Calibration error", "No verdict", "Pairs in order"]
    table(f"Verdicts, {settings.model}", header, lines)
