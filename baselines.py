"""Section 3.1: instantiations from a baseline's source, for the same phase II as Neon's.

    python baselines.py data/comve/test.jsonl --method bm25 -o hints.jsonl

  random        the correct statement of one training row (--corpus; default: data/TASK/train.jsonl)
  bm25, sbert   the -n nearest sentences of --corpus (default: data/omcs.txt); the index is built once
  ground-truth  the row's own `correct`
  same-premise  the instantiations of the row in --corpus that has the same premise (Table 8)

Original and Top-1 are phase II's -n 0 and -n 1.
"""

import functools
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neon import UserError
from neon.data import corpus
from neon.data.cache import cache_folder
from neon.data.code import fingerprint
from neon.data.files import digest, file_digest
from neon.data.reading import read_rows
from neon.data.rows import Result, Row, text_of, tidy
from neon.lm import hub
from neon.lm.completion import seeds_for
from neon.prompting.tasks import task_of
from neon.running import cli, flags
from neon.running.inputs import RowSettings, input_rows
from neon.running.journal import claimed
from neon.running.stages import Stage, run
from neon.scoring import retrieval
from neon.scoring.similarity import SBERT
from neon.settings import Given, option, setting

OMCS = Path("data/omcs.txt")
SPARE = 5  # further rows that a random draw takes, in case some are the row's own
NEEDS = {"ground-truth": ["correct"], "same-premise": ["premise"]}
type Hints = Callable[[Row], list[str]]


@dataclass(frozen=True, kw_only=True)
class Settings(RowSettings):
    """The corpus is keyed by its sentences, or by the hints that it gives a row."""

    method: Literal["random", "bm25", "sbert", "ground-truth", "same-premise"] = setting(
        None, "See above.", required=True
    )
    corpus: Path | None = option(None, "OMCS, a text file of sentences, or rows.", metavar="FILE")
    index: Path | None = option(None, "Keep the corpus's index here, not in ~/.cache/neon.", metavar="FOLDER")
    n: int = setting(5, "How many instantiations to give a row; for random, 1 unless you ask.", within=(1, 100))
    seed: int = setting(0, "Decides the random draws.")

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        return cls(n=1) if given.get("method") == "random" else cls()


def with_instantiations(row: Row, hints: list[str]) -> Result:
    return Result(row, {"instantiations": hints}, {"rows with no instantiation": not hints})


class Retriever:
    """The corpus is read, and its index is built or opened, only once there is a row to search for."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.path = settings, settings.corpus or OMCS
        self.models = {"model": hub.identity(SBERT)} if settings.method == "sbert" else {}
        self.contents = {"corpus": file_digest(self.path), "layout": corpus.layout(self.path)}

    @functools.cached_property
    def sentences(self) -> list[str]:
        return corpus.sentences(self.path)

    @functools.cached_property
    def gold(self) -> corpus.Gold:
        return corpus.Gold(read_rows(self.path) if self.contents["layout"] == "rows" else [])

    @functools.cached_property
    def search(self) -> retrieval.Search:
        method = self.settings.method
        key = digest(self.sentences, self.models, fingerprint(retrieval.__file__))
        folder = (self.settings.index or cache_folder()) / f"{method}-{key}"
        with claimed(folder, wait=True):  # shards and workers build one index between them
            return retrieval.INDEXES[method](self.sentences, folder)

    def retrieve(self, rows: list[Row]) -> list[Result]:
        """Where the corpus holds the rows themselves, none gets its own correct statement."""
        barred = [self.gold.of(row) for row in rows]
        nearest = self.search([text_of(row)[1] for row in rows], self.settings.n + max(map(len, barred)))
        results = []
        for row, numbers, own in zip(rows, nearest, barred, strict=True):
            hints = [self.sentences[i] for i in numbers if self.sentences[i] not in own]
            results.append(with_instantiations(row, hints[: self.settings.n]))
        return results


def training_rows(path: Path) -> tuple[list[Row], corpus.Gold]:
    rows = read_rows(path, need=["correct"])
    return rows, corpus.Gold(rows)


def training_file(row: Row, settings: Settings) -> Path:
    return settings.corpus or Path("data", task_of(row).name, "train.jsonl")


def random_hints(row: Row, settings: Settings, corpora: dict[Path, tuple[list[Row], corpus.Gold]]) -> list[str]:
    others, gold = corpora[training_file(row, settings)]
    [seed] = seeds_for(row, settings.seed, 1)
    drawn = random.Random(seed).sample(others, min(len(others), settings.n + SPARE))
    return [hint for other in drawn if (hint := tidy(other["correct"])) not in gold.of(row)][: settings.n]


def lookup(rows: list[Row], settings: Settings) -> tuple[Hints, list[Path]]:
    """For a baseline that needs no model: what gives a row its hints, and the files that it has read."""
    if settings.method == "ground-truth":
        return lambda row: [tidy(row["correct"])], []
    if settings.method == "random":
        paths = list(dict.fromkeys(training_file(row, settings) for row in rows))
        corpora = {path: training_rows(path) for path in paths}
        return functools.partial(random_hints, settings=settings, corpora=corpora), paths
    if not settings.corpus:
        raise UserError("--method same-premise needs --corpus, a file of rows with instantiations")
    lenders = read_rows(settings.corpus, need=["premise", "instantiations"])
    by_premise = {text_of(row)[0]: row["instantiations"][: settings.n] for row in lenders}
    return lambda row: by_premise.get(text_of(row)[0], []), [settings.corpus]


def look_up(rows: list[Row], hints: Hints) -> list[Result]:
    return [with_instantiations(row, hints(row)) for row in rows]


def stage(rows: list[Row], settings: Settings) -> Stage:
    common = functools.partial(Stage, script=__file__, settings=settings)
    if settings.method not in retrieval.INDEXES:
        hints, paths = lookup(rows, settings)
        return common(compute=functools.partial(look_up, hints=hints), key=hints, batch_size=10_000, reads=paths)
    retriever = Retriever(settings)
    return common(
        compute=retriever.retrieve,
        key=lambda row: (retriever.contents, text_of(row)),
        batch_size=512,
        models=retriever.models,
        reads=[retriever.path],
        notes=retriever.contents.copy,
    )


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    rows = input_rows(settings, NEEDS.get(settings.method, []))
    run([stage(rows, settings)], rows, settings)


if __name__ == "__main__":
    main()
