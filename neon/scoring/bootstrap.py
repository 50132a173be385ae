"""Intervals and paired tests, from resampling rows and from swapping them between two runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from neon.scoring.items import Statistics
from neon.scoring.metrics import Metric, mean, only_statistic

RESAMPLES = 2000
FEWEST_ROWS = 20  # on fewer, resampling understates the error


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


def estimate(runs: Sequence[Statistics], metric: Metric | None = None, seed: int = 0) -> Estimate:
    """The mean score of one or more runs over the same rows, from 0 to 100. With no metric, of one number a row."""
    average, pool = (metric.average, metric.pool) if metric else (mean, only_statistic)
    tables, rng = np.array(runs, dtype=float), np.random.default_rng(seed)  # [runs, rows, width]
    rows = tables.shape[1]
    times_drawn = (np.bincount(rng.integers(rows, size=rows), minlength=rows) for _ in range(RESAMPLES))
    averages = [[average(counts, table) for table in tables] for counts in chain([np.ones(rows)], times_drawn)]
    scores = (100 * pool(np.array(averages))).mean(-1)
    return Estimate(float(scores[0]), scores[1:])


def p_value(one: Statistics, other: Statistics, metric: Metric, seed: int = 0) -> float:
    """How often two runs' scores are as far apart as they are, when each row is swapped between them by a coin's toss.

    This permutation test holds for any number of rows. A bootstrap would find even one row's difference significant.
    """
    both, rows, rng = np.array([*one, *other], dtype=float), len(one), np.random.default_rng(seed)
    tosses = chain([np.ones(rows)], (rng.integers(2, size=rows) for _ in range(RESAMPLES)))
    shares = (np.concatenate([toss, 1 - toss]) for toss in tosses)  # of `both`, the rows that the first run gets
    averages = [(metric.average(share, both), metric.average(1 - share, both)) for share in shares]
    gaps = np.abs(np.diff(metric.pool(np.array(averages))))  # the first is the real one
    return round(float(np.mean(gaps >= gaps[0] - 1e-12)), 4)


def paired_test(gain: Estimate, p: float) -> dict[str, Any]:
    return {"difference": round(gain.value, 2), "interval": gain.interval, "p": p}
