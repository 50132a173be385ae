"""Fit the coefficients of `sound` to people's ratings and choices, and report how well it agrees with them.

    python fit_sound.py feb_comve.jsonl --choices data/comve/train_choices.jsonl --limit 200 \\
        --held-out data/comve/dev_choices.jsonl -o neon/sound.json

The ratings are laid out as for fit_judge.py. A row of --choices or --held-out has a `reason` and some `wrong_reasons`,
as ComVE's subtask B gives them.
"""

import functools
import statistics
from dataclasses import dataclass
from pathlib import Path

import numpy as np
lazy from scipy.special import expit

from neon import UserError
from neon.data.cells import as_list
from neon.data.files import write_json
from neon.data.reading import read_rows
from neon.running import cli, flags
from neon.running.inputs import POSITIVE
from neon.running.journal import Journal, journal_for
from neon.running.output import refuse_to_replace
from neon.scoring import ratings, sound
from neon.scoring.items import Item, item
from neon.scoring.judge import gives_no_reason
from neon.settings import BaseSettings, option

type Choice = list[Item]  # the right reason, and then the wrong ones


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    ratings: tuple[Path, ...] = option((), "Files of ratings.", positional=True, required=True)
    choices: Path = option(None, "Rows whose right reason the fit should put first.", metavar="FILE", required=True)
    limit: int | None = option(None, "Take only the first N rows of --choices.", within=POSITIVE)
    held_out: Path | None = option(None, "Rows of the same kind to report on.", metavar="FILE")
    output: Path = option(None, "Write the coefficients here.", short="-o", metavar="FILE", required=True)


def choices_in(path: Path, limit: int | None = None) -> list[Choice]:
    rows = read_rows(path, limit, ["reason", "wrong_reasons"])
    texts = [[row["reason"], *as_list(row["wrong_reasons"])] for row in rows]
    choices = [[item(row | {"explanation": str(text)}) for text in own] for row, own in zip(rows, texts, strict=True)]
    if choices := [[each._replace(references=()) for each in choice] for choice in choices if len(choice) > 1]:
        return choices
    raise UserError(f"{path}: no row has a wrong reason")


def signals_of(choices: list[Choice], journal: Journal) -> list[np.ndarray]:
    features = ratings.signals(sound, [*choice for choice in choices], journal)
    return np.split(features, np.cumsum(list(map(len, choices)))[:-1])


def print_ranking(path: Path, choices: list[Choice], weights: np.ndarray, journal: Journal) -> None:
    scores = [
        expit(ratings.log_odds(weights, features)) * [not gives_no_reason(each) for each in choice]
        for choice, features in zip(choices, signals_of(choices, journal), strict=True)
    ]
    first = statistics.fmean(own[0] > max(own[1:]) for own in scores)
    right, wrong = (100 * np.concatenate([own[part] for own in scores]).mean() for part in (slice(1), slice(1, None)))
    print(f"{path.name}: the right reason is first in {first:.1%} of {len(choices):,} rows")
    print(f"  right reasons score {right:.1f}, and wrong ones {wrong:.1f}")


def refit(settings: Settings) -> None:
    files = {path: ratings.rated(path, {}) for path in settings.ratings}
    choices, held_out = (
        choices_in(settings.choices, settings.limit),
        settings.held_out and choices_in(settings.held_out),
    )
    pooled = [(each, rating) for pairs in files.values() for each, rating in pairs if not gives_no_reason(each)]
    items, people = [each for each, _ in pooled], np.array([rating for _, rating in pooled])
    with journal_for(settings.output) as journal:
        features = ratings.signals(sound, items, journal)
        leads = np.concatenate([own[0] - own[1:] for own in signals_of(choices, journal)])
        fit = functools.partial(ratings.fit, leads=leads)
        weights, unseen = fit(features, people), ratings.cross_validated(items, features, people, fit)
        write_json(settings.output, ratings.named(weights, sound.SIGNALS))
        for path, pairs in files.items():
            ratings.print_agreement(path, pairs, {"sound, cross-validated": [unseen.get(each, 0) for each, _ in pairs]})
        print_ranking(settings.choices, choices, weights, journal)
        if settings.held_out and held_out:
            print_ranking(settings.held_out, held_out, weights, journal)


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    refuse_to_replace(settings.output, [*settings.ratings, settings.choices, *filter(None, [settings.held_out])])
    refit(settings)


if __name__ == "__main__":
    main()
