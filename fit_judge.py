"""Fit the judge's coefficients to people's ratings, and report how well each metric agrees with them.

    python fit_judge.py feb_comve.jsonl feb_esnli.jsonl --references data/*/dev.jsonl -o neon/judge.json

The ratings are FEB's (Marasović et al. 2022), one JSON object a line: `false_statement`, or `premise`, `hypothesis`
and `label_raw` (only contradictions, "2", are used); `explanation`; `ratings`, each yes, w_yes, w_no or no; and
`gold_explanation`, the reference for statements that --references does not hold.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from neon.data.files import write_json
from neon.data.reading import read_rows
from neon.running import cli, flags
from neon.running.journal import Journal, journal_for
from neon.running.output import refuse_to_replace
from neon.scoring import judge, metrics, ratings
from neon.scoring.items import Item, item
from neon.scoring.ratings import Rated
from neon.settings import BaseSettings, option


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    ratings: tuple[Path, ...] = option((), "Files of ratings.", positional=True, required=True)
    references: tuple[Path, ...] = option((), "Rows with `references`.", metavar="FILE")
    output: Path = option(None, "Write the coefficients here.", short="-o", metavar="FILE", required=True)


def read_ratings(settings: Settings) -> dict[Path, Rated]:
    known = [item(row) for path in settings.references for row in read_rows(path, need=["references"])]
    references = {ratings.subject(each.premise, each.statement): each.references for each in known}
    return {path: ratings.rated(path, references) for path in settings.ratings}


def papers_metrics(system: list[Item], journal: Journal) -> dict[str, list[float]]:
    four = [metrics.METRICS[name] for name in ("bleu", "rouge_l", "bertscore", "sbert")]
    return {each.name: each.of_each_row(metrics.statistics(each, [system], journal)[0]) for each in four}


def refit(files: dict[Path, Rated], output: Path) -> None:
    pooled = [(each, rating) for pairs in files.values() for each, rating in pairs if not judge.gives_no_reason(each)]
    items, people = [each for each, _ in pooled], np.array([rating for _, rating in pooled])
    with journal_for(output) as journal:
        features = ratings.signals(judge, items, journal)
        unseen = ratings.cross_validated(items, features, people, ratings.fit)
        write_json(output, ratings.named(ratings.fit(features, people), judge.SIGNALS))
        for path, pairs in files.items():
            system = [each for each, _ in pairs]
            own = {"judge, cross-validated": [unseen.get(each, 0.0) for each in system]}
            ratings.print_agreement(path, pairs, own | papers_metrics(system, journal))


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    refuse_to_replace(settings.output, settings.ratings + settings.references)
    refit(read_ratings(settings), settings.output)


if __name__ == "__main__":
    main()
