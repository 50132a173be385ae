"""Fit the judge's coefficients to people's ratings, and report how well each metric agrees with them.

    python fit_judge.py feb_comve.jsonl feb_esnli.jsonl --references data/*/dev.jsonl -o neon/judge.json

The ratings are FEB's (Marasović et al. 2022), one JSON object a line: `false_statement`, or `premise`, `hypothesis`
and `label_raw` (only contradictions, "2", are used); `explanation`; `ratings`, each yes, w_yes, w_no or no; and
`gold_explanation`, the reference for statements that --references does not hold.
"""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neon import UserError
from neon.data.code import fingerprint
from neon.data.files import read_lines, write_json
from neon.data.reading import read_rows
from neon.data.rows import tidy
from neon.data.words import words
from neon.running import cli, flags
from neon.running.journal import Journal, journal_for
from neon.running.output import refuse_to_replace
from neon.scoring import judge, metrics
from neon.scoring.items import Item, item
from neon.settings import BaseSettings, option

VALUES = {"yes": 1, "w_yes": 2 / 3, "w_no": 1 / 3, "no": 0}
FOLDS = 5
Rated = list[tuple[Item, float]]


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    ratings: tuple[Path, ...] = option((), "Files of ratings.", positional=True, required=True)
    references: tuple[Path, ...] = option((), "Rows with `references`.", metavar="FILE")
    output: Path = option(None, "Write the coefficients here.", short="-o", metavar="FILE", required=True)


def subject(premise: str, statement: str) -> str:
    return " ".join(words(f"{premise} {statement}"))


def rated(path: Path, references: dict[str, tuple[str, ...]]) -> Rated:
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


def read_ratings(settings: Settings) -> dict[Path, Rated]:
    known = [item(row) for path in settings.references for row in read_rows(path, need=["references"])]
    references = {subject(each.premise, each.statement): each.references for each in known}
    return {path: rated(path, references) for path in settings.ratings}


def signals(items: list[Item], journal: Journal) -> np.ndarray:
    distinct = sorted(set(items))
    record = {"models": judge.models_used(), "source": fingerprint(judge.__file__)}
    known = dict(zip(distinct, journal.values_of("signals", record, distinct, judge.signals, 256), strict=True))
    return np.array([known[each] for each in items])


def fit(features: Any, ratings: Any) -> Any:
    """Logistic regression on fractions: each row counts as a yes by its rating, and as a no by the rest."""
    from sklearn.linear_model import LogisticRegression

    labels = np.repeat([1, 0], len(ratings))
    return LogisticRegression(C=10).fit(np.tile(features, (2, 1)), labels, np.concatenate([ratings, 1 - ratings]))


def cross_validated(items: list[Item], features: np.ndarray, ratings: np.ndarray) -> dict[Item, float]:
    """Each item's score from a fit that saw no rating of its statement."""
    from sklearn.model_selection import GroupKFold

    held_out: dict[Item, float] = {}
    subjects = [subject(each.premise, each.statement) for each in items]
    for train, test in GroupKFold(FOLDS).split(features, groups=subjects):
        predicted = fit(features[train], ratings[train]).predict_proba(features[test])[:, 1]
        held_out.update(zip((items[i] for i in test), predicted, strict=True))
    return held_out


def coefficients(model: Any) -> dict[str, float]:
    weights = zip(("intercept", *judge.SIGNALS), (*model.intercept_, *model.coef_[0]), strict=True)
    return {name: round(float(weight), 3) for name, weight in weights}


def print_agreement(path: Path, pairs: Rated, held_out: dict[Item, float], journal: Journal) -> None:
    from scipy.stats import spearmanr

    system, people = [each for each, _ in pairs], [rating for _, rating in pairs]
    scores = {"judge, cross-validated": [held_out.get(each, 0.0) for each in system]}
    for name in ("bleu", "rouge_l", "bertscore", "sbert"):
        [table] = metrics.statistics(metrics.METRICS[name], [system], journal)
        scores[name] = metrics.METRICS[name].of_each_row(table)
    print(f"{path.name}: Spearman correlation with the mean rating, on {len(pairs):,} explanations")
    for name, values in scores.items():
        print(f"  {name:24}{spearmanr(values, people).statistic:.3f}")


def refit(files: dict[Path, Rated], output: Path) -> None:
    pooled = [(each, rating) for pairs in files.values() for each, rating in pairs if not judge.gives_no_reason(each)]
    items, ratings = [each for each, _ in pooled], np.array([rating for _, rating in pooled])
    with journal_for(output) as journal:
        features = signals(items, journal)
        held_out = cross_validated(items, features, ratings)
        write_json(output, coefficients(fit(features, ratings)))
        for path, pairs in files.items():
            print_agreement(path, pairs, held_out, journal)


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    refuse_to_replace(settings.output, settings.ratings + settings.references)
    refit(read_ratings(settings), settings.output)


if __name__ == "__main__":
    main()
