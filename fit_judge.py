"""Fit the judge's coefficients to people's ratings, and report how well each metric agrees with them.

    python fit_judge.py feb_comve.jsonl feb_esnli.jsonl --references data/*/dev.jsonl -o neon/judge.json

The ratings are FEB's (Marasović et al. 2022), one JSON object a line: `false_statement`, or `premise`, `hypothesis`
and `label_raw` (only contradictions, "2", are used); `explanation`; `ratings`, each yes, w_yes, w_no or no; and
`gold_explanation`, the reference for statements that --references does not hold.
"""

import json
import statistics
from pathlib import Path
from typing import Any

from neon import UserError, cli, judge, metrics, runs
from neon.files import digest, read_lines, write_json
from neon.metrics import Item
from neon.rows import read_rows, tidy
from neon.words import words

VALUES = {"yes": 1, "w_yes": 2 / 3, "w_no": 1 / 3, "no": 0}
FOLDS = 5


def subject(premise: str, statement: str) -> str:
    return " ".join(words(f"{premise} {statement}"))


def rated(path: Path, references: dict[str, tuple[str, ...]]) -> list[tuple[Item, float]]:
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


def signals(items: list[Item], journal: runs.Journal) -> list[list[float]]:
    from tqdm import tqdm

    keys = {each: digest(judge.models_used(), each) for each in sorted(set(items))}
    missing = [each for each, key in keys.items() if key not in journal]
    for start in tqdm(range(0, len(missing), 256), "signals", unit="batch"):
        batch = missing[start : start + 256]
        journal.add(dict(zip(map(keys.__getitem__, batch), judge.signals(batch), strict=True)))
    return [journal[keys[each]] for each in items]


def fit(features: Any, ratings: Any) -> Any:
    """Logistic regression on fractions: each row counts as a yes by its rating, and as a no by the rest."""
    import numpy as np
    from sklearn.linear_model import LogisticRegression

    labels = np.repeat([1, 0], len(ratings))
    return LogisticRegression(C=10).fit(np.tile(features, (2, 1)), labels, np.concatenate([ratings, 1 - ratings]))


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__)
    parser.add_argument("ratings", nargs="+", type=Path)
    parser.add_argument("--references", nargs="+", type=Path, default=[], metavar="FILE", help="rows with `references`")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help="the coefficients")
    args = parser.parse_args(argv)
    runs.refuse_to_replace(args.output, args.ratings + args.references)
    known = [metrics.item(row, "copy") for path in args.references for row in read_rows(path, need=["references"])]
    references = {subject(each.premise, each.statement): each.references for each in known}
    files = {path: rated(path, references) for path in args.ratings}

    import numpy as np
    from scipy.stats import spearmanr
    from sklearn.model_selection import GroupKFold

    from neon.bootstrap import corpus_score

    pooled = [pair for pairs in files.values() for pair in pairs if not judge.gives_no_reason(pair[0])]
    items, ratings = [each for each, _ in pooled], np.array([rating for _, rating in pooled])
    with runs.journal_for(args.output) as journal:
        features = np.array(signals(items, journal))
        held_out: dict[Item, float] = {}
        for train, test in GroupKFold(FOLDS).split(
            features, groups=[subject(each.premise, each.statement) for each in items]
        ):
            predicted = fit(features[train], ratings[train]).predict_proba(features[test])[:, 1]
            held_out.update(zip((items[i] for i in test), predicted, strict=True))
        model = fit(features, ratings)
        weights = zip(("intercept", *judge.SIGNALS), (*model.intercept_, *model.coef_[0]), strict=True)
        write_json(args.output, {name: round(float(weight), 3) for name, weight in weights})

        for path, pairs in files.items():
            system, people = [each for each, _ in pairs], [rating for _, rating in pairs]
            scores = {"judge, cross-validated": [held_out.get(each, 0.0) for each in system]}
            for metric in ("bleu", "rouge_l", "bertscore", "sbert"):
                scores[metric] = corpus_score(np.array(metrics.statistics(metric, [system], journal)[0])).tolist()
            print(f"{path.name}: Spearman correlation with the mean rating, on {len(pairs):,} explanations")
            for name, values in scores.items():
                print(f"  {name:24}{spearmanr(values, people).statistic:.3f}")


if __name__ == "__main__":
    main()
