"""The table of metrics. Each gives statistics for every row, whose mean gives the score, so resampling is cheap."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from neon import __version__
from neon.data.code import fingerprint
from neon.data.rows import Row, label_of, references_of
from neon.running.journal import Journal
from neon.scoring import judge, overlap, similarity, sound, verdicts
from neon.scoring.items import Statistics, item
from neon.scoring.similarity import BERT, BERT_LAYER, SBERT, at_revision

CHUNK = 512  # explanations scored and saved together


def only_statistic(means: np.ndarray) -> np.ndarray:
    return means[..., 0]


def mean(counts: np.ndarray, table: np.ndarray) -> np.ndarray:
    return counts @ table / counts.sum()


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    per_row: Callable[[Sequence[Any]], Statistics]
    definition: Callable[[], str]  # for the signature: what decides its values, beside the code
    needs: tuple[str, ...] = ("explanation", "references")
    sees: Callable[[Row], Any] = item  # of a row; `per_row` gets these
    average: Callable[[np.ndarray, np.ndarray], np.ndarray] = mean  # of the rows' statistics, each counted so often
    pool: Callable[[np.ndarray], np.ndarray] = only_statistic  # from averages [..., width] to a score up to 1

    @property
    def of_explanations(self) -> bool:
        """Only such a metric scores the controls."""
        return self.sees is item

    def of_each_row(self, table: Statistics) -> list[float]:
        return (100 * self.pool(np.array(table))).tolist()


def of_verdicts(name: str, title: str, per_row: Any, definition: str, field: str, **more: Any) -> Metric:
    return Metric(name, title, per_row, lambda: definition, ("label", field), verdicts.judged, **more)


METRICS = {
    metric.name: metric
    for metric in (
        Metric("bleu", "BLEU", overlap.bleu_of_rows, lambda: "comve,shortest-ref", pool=overlap.bleu),
        Metric("rouge_l", "ROUGE-L", overlap.rouge_l_of_rows, lambda: "stemmed,mean-ref"),
        Metric(
            "bertscore", "BERTScore", similarity.bertscore, lambda: f"{at_revision(BERT)},layer{BERT_LAYER},best-ref"
        ),
        Metric("sbert", "S-BERT", similarity.sbert, lambda: f"{at_revision(SBERT)},best-ref"),
        Metric("restated", "Restated", overlap.restated, lambda: "porter", needs=("explanation",)),
        Metric("judge", "Judge", judge.score, judge.definition),
        Metric("sound", "Sound", sound.score, sound.definition, needs=("explanation",)),
        of_verdicts("verdict", "Verdict", verdicts.right, "none-is-wrong", "seems_true"),
        of_verdicts("auc", "AUC", verdicts.label_and_probability, "ties-half", "p_true", average=verdicts.auc),
        of_verdicts(
            "calibration",
            "Calibration error",
            verdicts.error_by_bin,
            "10-bins",
            "p_true",
            pool=verdicts.calibration_error,
        ),
    )
}
PY_ROUGE = Metric("pooled_rouge_l", "ROUGE-L", overlap.pooled_rouge_l_of_rows, lambda: "py-rouge")
OF_EXPLANATIONS = tuple(name for name, metric in METRICS.items() if metric.of_explanations)


def metric_list(text: str) -> tuple[str, ...]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in METRICS]:
        raise argparse.ArgumentTypeError(f"unknown metric {unknown[0]!r}; choose from {', '.join(METRICS)}")
    return tuple(name for name in METRICS if name in names)


def applicable(rows: Sequence[Row]) -> tuple[str, ...]:
    """The metrics whose fields some rows have. Those of verdicts need a label on every row, and AUC both labels."""
    labels = set(map(label_of, rows))
    has = {name for name in ("seems_true", "p_true") if any(row.get(name) is not None for row in rows)}
    has |= {"explanation"} if any("explanation" in row for row in rows) else set()
    has |= {"references"} if any(map(references_of, rows)) else set()
    has |= set() if None in labels else {"label"}
    names = [name for name, metric in METRICS.items() if has.issuperset(metric.needs)]
    return tuple(name for name in names if name != "auc" or len(labels) > 1)


def signature(metrics: Iterable[Metric]) -> str:
    return "|".join([f"neon:{__version__}", *(f"{metric.name}:{metric.definition()}" for metric in metrics)])


def statistics(metric: Metric, systems: Sequence[Sequence[Any]], journal: Journal) -> list[Statistics]:
    """Each system's per-row statistics. Those that the journal holds are not computed again."""
    code = str(sys.modules[metric.per_row.__module__].__file__)
    record = {"definition": metric.definition(), "source": fingerprint(code)}
    items = sorted({*system for system in systems})
    known = dict(zip(items, journal.values_of(metric.name, record, items, metric.per_row, CHUNK), strict=True))
    return [[known[each] for each in system] for system in systems]
