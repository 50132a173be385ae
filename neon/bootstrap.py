"""Intervals and paired tests, from resampling rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neon.metrics import Statistics

RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    resampled: np.ndarray  # [RESAMPLES]

    @property
    def interval(self) -> list[float]:
        """The 95% percentile interval."""
        return [round(float(end), 2) for end in np.percentile(self.resampled, [2.5, 97.5])]

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Paired, if both were made with one seed from the same rows in the same order."""
        return Estimate(self.value - other.value, self.resampled - other.resampled)

    @property
    def p(self) -> float:
        """Two-sided, against a true value of 0."""
        extreme = np.abs(self.resampled - self.value) >= abs(self.value) - 1e-9
        return round(float((extreme.sum() + 1) / (RESAMPLES + 1)), 4)

    def as_test(self) -> dict[str, object]:
        return {"difference": round(self.value, 2), "interval": self.interval, "p": self.p}


def corpus_score(means: np.ndarray) -> np.ndarray:
    """From the mean of rows' statistics [..., width] to a score from 0 to 100. Only BLEU has more than one number."""
    if means.shape[-1] == 1:
        return 100 * means[..., 0]
    from neon.overlap import bleu

    return 100 * bleu(means)


def estimate(runs: Sequence[Statistics], seed: int = 0) -> Estimate:
    """The mean score of one or more runs over the same rows."""
    table = np.array(runs).transpose(1, 0, 2)  # [rows, runs, width]
    rows, rng = len(table), np.random.default_rng(seed)
    flat = table.reshape(rows, -1)
    sums = np.array([np.bincount(rng.integers(rows, size=rows), minlength=rows) @ flat for _ in range(RESAMPLES)])
    resampled = corpus_score(sums.reshape(RESAMPLES, *table.shape[1:]) / rows).mean(-1)
    return Estimate(float(corpus_score(table.mean(0)).mean()), resampled)
