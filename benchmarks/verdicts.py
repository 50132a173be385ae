"""How often the verdict is right on test rows, and what each of its signals adds. It writes no reasons."""

import statistics
from collections import defaultdict
from dataclasses import replace

from scipy.special import expit

import neon
import phase1_generate
import phase2_explain
from benchmarks.settings import Settings
from benchmarks.tables import table
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.lm.backend import Backend, open_backend
from neon.prompting import truth

FILES = {
    "ComVE": ("comve/test_sentences.jsonl", 1000),
    "CREAK": ("creak/test.jsonl", 1000),
    "e-SNLI": ("esnli/test_sentences.jsonl", 200),
}
METRICS = ("verdict", "auc", "calibration")
WHOLE, NO_VARIANTS, ANSWER = "all signals", "without instantiations", "the answer alone"


def judged(rows: list[Row], backend: Backend) -> dict[str, list[Row]]:
    """By its signals, each way's rows. The answer alone has no calibration, so only its AUC means anything."""
    first, second = phase1_generate.Settings(), phase2_explain.Settings()
    hinted = phase1_generate.instantiate(rows, first, phase1_generate.phase(first, backend).prompter)
    prompter, ways = phase2_explain.phase(second, backend).prompter, {}
    for way, settings in ((WHOLE, second), (NO_VARIANTS, replace(second, n=0))):
        found = phase2_explain.verdicts(list(hinted), settings, prompter)
        ways[way] = [
            row | {"p_true": each.p_true, "seems_true": each.seems_true} for row, each in zip(rows, found, strict=True)
        ]
    beliefs = truth.beliefs(prompter, rows, [[row["statement"]] for row in rows])
    chances = [float(expit(own.odds / 2)) for [own] in beliefs]
    ways[ANSWER] = [row | {"p_true": row["p_true"] and p} for row, p in zip(ways[WHOLE], chances, strict=True)]
    return ways


def line(rows: list[Row]) -> list[object]:
    scores = neon.evaluate(rows, metrics=METRICS)
    chances = [0.5 if row["p_true"] is None else row["p_true"] for row in rows]
    in_order = statistics.fmean(false < true for false, true in zip(chances[::2], chances[1::2], strict=False))
    paired = all(str(row["id"]).endswith("-false") for row in rows[::2])
    cells = [f"{scores[metric]:.1f} {scores['intervals'][metric]}" for metric in METRICS]
    return [len(rows), *cells, sum(row["seems_true"] is None for row in rows), f"{100 * in_order:.1f}" * paired]


def gains(ways: dict[str, list[Row]]) -> list[str]:
    compared = [(WHOLE, NO_VARIANTS, "verdict"), (WHOLE, NO_VARIANTS, "auc"), (NO_VARIANTS, ANSWER, "auc")]
    tests = [neon.evaluate(ways[more], ways[less], metrics=name)["paired"][name] for more, less, name in compared]
    return ["{difference:+.2f}, p={p:.3f}".format(**test) for test in tests]


def run(settings: Settings) -> None:
    backend, lines, ablation = open_backend(phase2_explain.Settings(model=settings.model)), [], []
    for title, (name, count) in FILES.items():
        rows, ways = read_rows(settings.data / name, settings.rows(count)), defaultdict[str, list[Row]](list)
        for start in range(0, len(rows), backend.batch_size):
            for way, batch in judged(rows[start : start + backend.batch_size], backend).items():
                ways[way] += batch
        lines.append([title, *line(ways[WHOLE])])
        ablation.append([title, *gains(ways)])
    header = ["", "Sentences", "Right", "AUC", "Calibration error", "No verdict", "Pairs in order"]
    table(f"Verdicts, {settings.model}", header, lines)
    table("What the signals add", ["", "Instantiations: right", "Instantiations: AUC", "The two lists: AUC"], ablation)
