"""Intervals and paired tests, from resampling rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from neon.scoring.items import Statistics
from neon.scoring.metrics import Metric, mean, only_statistic

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    resampled: np.ndarray  # [RESAMPLES]

    @property
    def interval(self) -> list[float]:
        """The 95% percentile interval."""
        return [round(float(end), 2) for end in np.percentile(self.resampled, [2.5, 97.5])]

    def __sub__(self, other: Estimate) -> Estimate:
        """Paired, if both were made with one seed from the same rows in the same order."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def p(self) -> float:
        """Two-sided, against a true value of 0."""
        extreme = np.abs(self.resampled - self.value) >= abs(self.value) - 1e-9
        return round(float((extreme.sum() + 1) / (RESAMPLES + 1)), 4)

    def as_test(self) -> dict[str, Any]:
        return {"difference": round(self.value, 2), "interval": self.interval, "p": self.p}


def estimate(runs: Sequence[Statistics], metric: Metric | None = None, seed: int = 0) -> Estimate:
    """The mean score of one or more runs over the same rows, from 0 to 100. With no metric, of one number a row."""
    average, pool = (metric.average, metric.pool) if metric else (mean, only_statistic)
    tables, rng = np.array(runs, dtype=float), np.random.default_rng(seed)  # [runs, rows, width]
    rows = tables.shape[1]
    times_drawn = (np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(RESAMPLES))
    averages = [[average(counts, table) for table in tables] for counts in chain([np.ones(rows)], times_drawn)]
    scores = (100 * pool(np.array(averages))).mean(-1)
    return Estimate(float(scores[0]), scores[1:])
