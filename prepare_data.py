"""Turn ComVE, e-SNLI, CREAK and OMCS into Neon's rows.

    python prepare_data.py                    # download the originals, with checksums
    python prepare_data.py --source FOLDER    # or read FOLDER/comve/ALL data and FOLDER/{esnli,creak,omcs}

Writes data/{comve,esnli}/{train,dev,test}.jsonl, data/esnli/{dev,test}_entailment.jsonl,
data/creak/{train,test}.jsonl and data/omcs.txt.
"""

import csv
import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from neon import UserError
from neon.data import corpus, public
from neon.data.files import json_line, write_text
from neon.process import say
from neon.running import cli, flags
from neon.settings import BaseSettings, Given, option


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    source: Path | None = option(None, "Read the originals from here.", metavar="FOLDER")
    output: Path = option(
        Path("data"), "Write here; faulty references go to data/faulty.", short="-o", metavar="FOLDER"
    )
    only: Literal["comve", "esnli", "creak", "omcs"] | None = option(None, "Prepare one data set.")
    faulty_references: bool = option(
        False, "Take ComVE's references from its merged files, as the paper probably did. Only for comparing with it."
    )

    @classmethod
    def defaults(cls, given: Given) -> Settings:
        return cls(output=Path("data/faulty")) if given.get("faulty_references") else cls()


def original(settings: Settings, dataset: str, name: str) -> Path:
    if settings.source:
        return settings.source / dataset / name
    return public.download(settings.output / "downloads", dataset, name)


def has_subtask_b(settings: Settings) -> bool:
    """Only fit_sound.py needs it, so a copy on disk may lack it."""
    return not settings.source or any((settings.source / "comve").rglob("subtaskB_dev*"))


def outputs(dataset: str, settings: Settings) -> Iterator[tuple[str, list[str]]]:
    """The name and the lines of each file that a data set gives."""
    fetch = functools.partial(original, settings, dataset)
    if dataset == "omcs":
        yield "omcs.txt", [f"{sentence}\n" for sentence in corpus.sentences(fetch("omcs-sentences-free.txt"))]
    elif dataset == "creak":
        for split in public.CREAK:
            yield f"creak/{split}.jsonl", list(map(json_line, public.creak(fetch, split)))
    elif dataset == "comve":
        for split in public.COMVE:
            rows = list(public.comve(fetch, split, settings.faulty_references))
            yield f"comve/{split}.jsonl", list(map(json_line, rows))
            yield f"comve/{split}_sentences.jsonl", list(map(json_line, public.sentences(rows)))
        for split in ("train", "dev") if has_subtask_b(settings) else ():
            yield f"comve/{split}_choices.jsonl", list(map(json_line, public.comve_choices(fetch, split)))
    else:
        for split in public.ESNLI:
            pairs = list(public.esnli(fetch, split))[: public.ESNLI_TRAIN_ROWS if split == "train" else None]
            yield f"esnli/{split}.jsonl", [json_line(false) for false, _ in pairs]
            yield f"esnli/{split}_sentences.jsonl", list(map(json_line, public.sentences([row for row, _ in pairs])))
            if split != "train":
                yield f"esnli/{split}_entailment.jsonl", [json_line(true) for _, true in pairs]


def prepare(dataset: str, settings: Settings) -> None:
    try:
        for name, lines in outputs(dataset, settings):
            write_text(settings.output / name, "".join(lines))
            say(f"{settings.output / name}: {len(lines):,} rows")
    except (KeyError, IndexError, ValueError, csv.Error) as error:
        raise UserError(
            f"the {dataset} files in {settings.source} are not in their official layout: {error!r}"
        ) from None


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    for dataset in [settings.only] if settings.only else public.HOMES:
        if dataset == "creak" and not settings.only and settings.source and not (settings.source / dataset).exists():
            say(f"note: {settings.source} has no folder creak, which the paper's tables do not need")
        else:
            prepare(dataset, settings)


if __name__ == "__main__":
    main()
