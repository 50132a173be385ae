"""People's ratings of explanations, and the logistic fits that make metrics of them."""

import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.special import expit
lazy from scipy.stats import spearmanr
lazy from sklearn.linear_model import LogisticRegression
lazy from sklearn.model_selection import GroupKFold

from neon import UserError
from neon.data.code import fingerprint
from neon.data.files import read_lines
from neon.data.rows import tidy
from neon.data.words import words
from neon.running.journal import Journal
from neon.scoring.items import Item

VALUES = {"yes": 1, "w_yes": 2 / 3, "w_no": 1 / 3, "no": 0}
FOLDS = 5
type Rated = list[tuple[Item, float]]
type Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from signals and ratings to an intercept and weights


def subject(premise: str, statement: str) -> str:
    return " ".join(words(f"{premise} {statement}"))


def rated(path: Path, references: Mapping[str, tuple[str, ...]]) -> Rated:
    found = []
    for number, line in enumerate(read_lines(path), 1):
        try:
            if line.strip() and str((row := json.loads(line)).get("label_raw", 2)) == "2":
                premise, statement = tidy(row.get("premise")), tidy(row.get("false_statement") or row["hypothesis"])
                gold = references.get(subject(premise, statement)) or (tidy(row["gold_explanation"]),)
                rating = statistics.fmean(VALUES[answer] for answer in row["ratings"])
                found.append((Item(gold, premise, statement, tidy(row["explanation"])), rating))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise UserError(f"{path}, line {number}: not a row of ratings: {error!r} (see --help)") from None
    if len({subject(each.premise, each.statement) for each, _ in found}) < FOLDS:
        raise UserError(f"{path}: ratings of at least {FOLDS} statements are needed")
    return found


def signals(metric: Any, items: Sequence[Item], journal: Journal) -> np.ndarray:
    """`metric` is the module of the judge, or of `sound`."""
    distinct = sorted(set(items))
    record = {"models": metric.models_used(), "source": fingerprint(metric.__file__)}
    known = dict(zip(distinct, journal.values_of("signals", record, distinct, metric.signals, 256), strict=True))
    return np.array([known[each] for each in items])


def fit(features: np.ndarray, ratings: np.ndarray, leads: np.ndarray | None = None) -> np.ndarray:
    """Logistic regression on fractions: each row counts as a yes by its rating, and as a no by the rest.

    Each of `leads` is a better explanation's signals less a worse one's. It counts as a yes, without the intercept.
    """
    rows = np.column_stack([np.ones(len(features)), features])
    if leads is not None:
        rows = np.concatenate([rows, np.column_stack([np.zeros(len(leads)), leads])])
        ratings = np.concatenate([ratings, np.ones(len(leads))])
    labels, weights = np.repeat([1, 0], len(ratings)), np.concatenate([ratings, 1 - ratings])
    return (
        LogisticRegression(alpha=0.1, fit_intercept=False, max_iter=1000)
        .fit(np.tile(rows, (2, 1)), labels, weights)
        .coef_[0]
    )


def log_odds(weights: np.ndarray, features: np.ndarray) -> np.ndarray:
    return weights[0] + features @ weights[1:]


def cross_validated(items: list[Item], features: np.ndarray, ratings: np.ndarray, fit: Fit) -> dict[Item, float]:
    """Each item's score from a fit that saw no rating of its statement."""
    held_out: dict[Item, float] = {}
    subjects = [subject(each.premise, each.statement) for each in items]
    for train, test in GroupKFold(FOLDS).split(features, groups=subjects):
        predicted = expit(log_odds(fit(features[train], ratings[train]), features[test]))
        held_out.update(zip((items[i] for i in test), predicted, strict=True))
    return held_out


def named(weights: np.ndarray, names: Sequence[str]) -> dict[str, float]:
    return {name: round(float(weight), 3) for name, weight in zip(("intercept", *names), weights, strict=True)}


def print_agreement(path: Path, pairs: Rated, scores: Mapping[str, Sequence[float]]) -> None:
    print(f"{path.name}: Spearman correlation with the mean rating, on {len(pairs):,} explanations")
    for name, values in scores.items():
        print(f"  {name:24}{spearmanr(values, [rating for _, rating in pairs]).statistic:.3f}")
