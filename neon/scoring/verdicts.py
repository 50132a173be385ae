"""Metrics of the verdict, for rows that have a `label`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neon import UserError
from neon.data.rows import Row, label_of
from neon.scoring.items import Statistics

BINS = 10


class Judged(NamedTuple):
    label: bool
    verdict: int  # 1 for true, 0 for false, and -1 for none
    p_true: float  # one half where there is none


def judged(row: Row) -> Judged:
    label, verdict, p_true = label_of(row), row.get("seems_true"), row.get("p_true")
    if label is None:
        raise UserError(f"row {row['id']}: `label` must be true or false")
    if not isinstance(verdict, bool | None):
        raise UserError(f"row {row['id']}: `seems_true` must be true, false or null")
    if p_true is not None and not (isinstance(p_true, int | float) and 0 <= p_true <= 1):
        raise UserError(f"row {row['id']}: `p_true` must be a number from 0 to 1, or null")
    return Judged(label, -1 if verdict is None else int(verdict), 0.5 if p_true is None else p_true)


def right(items: Sequence[Judged]) -> Statistics:
    """No verdict counts as a wrong one."""
    return [[float(each.verdict == each.label)] for each in items]


def label_and_probability(items: Sequence[Judged]) -> Statistics:
    return [[float(each.label), each.p_true] for each in items]


def auc(counts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """The chance that a true row has a higher probability than a false one, where rows count so many times each."""
    labels, (_, level) = table[:, 0], np.unique(table[:, 1], return_inverse=True)
    true, false = np.bincount(level, counts * labels), np.bincount(level, counts * (1 - labels))
    pairs = true.sum() * false.sum()
    return np.array([true @ (false.cumsum() - false / 2) / pairs if pairs else 0.5])


def error_by_bin(items: Sequence[Judged]) -> Statistics:
    """Each row's error stands in the bin of its probability, where it can cancel others."""
    bins = [min(int(each.p_true * BINS), BINS - 1) for each in items]
    return [
        [(each.p_true - each.label) * (i == own) for i in range(BINS)] for each, own in zip(items, bins, strict=True)
    ]


def calibration_error(means: np.ndarray) -> np.ndarray:
    return np.abs(means).sum(-1)
