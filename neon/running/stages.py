"""Take rows through one or more stages, so that the run resumes, never goes stale, and can be shared between workers.

Each row's result is filed in the journal under a digest of all that decides it. Batches are cut by position in the
input, whatever is finished, so a resumed run and a run by several workers do the same arithmetic as an unbroken one.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy from tqdm import tqdm

from neon import UserError
from neon.data.code import fingerprint
from neon.data.files import digest, file_digest, read_meta
from neon.data.rows import Result, Row, updated
from neon.data.writing import check_fits
from neon.lm.backend import Refused
from neon.lm.hub import Identity, decisive
from neon.process import say, versions, worker
from neon.running.inputs import RowSettings
from neon.running.journal import Journal, journal_for
from neon.running.output import (
    STANDARD_INPUT,
    check_output,
    print_rows,
    refuse_to_replace,
    remove_partial,
    write_partial,
    write_rows,
)
from neon.running.provenance import Record, after, outcome
from neon.settings import BaseSettings

HOPELESS = 16  # rows; when a batch of as many is refused whole, the next would be too


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """A script's method, and all that decides its results."""

    script: str  # its __file__
    settings: BaseSettings
    compute: Callable[[list[Row]], list[Result]]
    key: Callable[[Row], object]  # what decides one row
    batch_size: int
    models: Mapping[str, Identity] = field(default_factory=dict)
    code: Sequence[str] = ()  # files that it runs, though the script does not import them
    reads: Collection[Path] = ()  # files that an output may not replace
    check: Callable[[Row], object] = lambda row: None  # sees each unfinished row before any is computed
    notes: Callable[[], Record] = dict  # more provenance, of what decides rows through `key`

    @property
    def name(self) -> str:
        return Path(self.script).name

    @functools.cached_property
    def source(self) -> dict[str, str]:
        return {name: value for file in (self.script, *self.code) for name, value in fingerprint(file).items()}

    @functools.cached_property
    def files(self) -> dict[str, str]:
        """A setting that names a file stands for what the file holds."""
        paths = {name: value for name, value in self.settings.keyed().items() if isinstance(value, Path)}
        return {name: file_digest(path) for name, path in paths.items()}

    @functools.cached_property
    def base_key(self) -> str:
        """What decides every row."""
        models = {name: decisive(identity) for name, identity in self.models.items()}
        return digest(self.source, self.settings.keyed() | self.files, models)

    def provenance(self) -> Record:
        made_by = {"script": self.name, "source": digest(self.source)[:16]}
        return {
            **made_by,
            **self.settings.recorded(),
            **self.files,
            **self.models,
            "versions": versions(),
            **self.notes(),
        }

    def causes(self) -> Record:
        """The provenance with the code file by file, for naming a change."""
        return self.provenance() | {"source": self.source, "versions": {}, "wording": {}}


class Passage:
    """One row on its way through the stages."""

    def __init__(self, row: Row, stages: Sequence[Stage]) -> None:
        self.row, self.ahead = row, list(stages)
        self.key = ""  # of its result from the next stage
        self.results: list[dict[str, Any]] = []
        self.refusal: str | None = None

    def waits_for(self, stage: Stage) -> bool:
        return self.ahead[:1] == [stage] and not self.refusal

    def catch_up(self, journal: Journal) -> None:
        """Pass the stages whose results the journal holds."""
        while self.ahead:
            stage = self.ahead[0]
            self.key = self.key or digest(stage.base_key, stage.key(self.row))
            if self.key not in journal:
                return
            self.results.append(journal[self.key])
            self.row = updated(self.row, journal[self.key]["added"])
            self.ahead, self.key = self.ahead[1:], ""


def compute_stage(batch: list[Passage], stage: Stage, journal: Journal) -> None:
    """A row that the model refuses stays behind, and the others go on."""
    while missing := {each.key: each.row for each in batch if each.waits_for(stage)}:
        try:
            results = stage.compute(list(missing.values()))
        except Refused as refused:
            causes = {key: refused.causes.get(str(row["id"])) for key, row in missing.items()}
            if not any(causes.values()):
                raise
            for passage in batch:
                passage.refusal = passage.refusal or causes.get(passage.key)
        else:
            journal.add({key: vars(result) for key, result in zip(missing, results, strict=True)})
            catch_up(batch, journal)


def finish_batch(batch: list[Passage], stages: Sequence[Stage], journal: Journal) -> None:
    catch_up(batch, journal)
    for stage in stages:
        if stage.name not in journal.begun and any(passage.waits_for(stage) for passage in batch):
            journal.announce(stage.name, stage.causes())
        compute_stage(batch, stage, journal)


def catch_up(passages: list[Passage], journal: Journal) -> None:
    for passage in passages:
        passage.catch_up(journal)


def finished_batches(
    passages: list[Passage], stages: Sequence[Stage], journal: Journal, batch_size: int
) -> Generator[list[Row]]:
    """This worker's batches, in order, each as soon as it is finished."""
    rank, workers = worker()
    size = max(1, min(batch_size, math.ceil(len(passages) / workers)))
    batches = [passages[start : start + size] for start in range(0, len(passages), size)][rank::workers]
    unfinished = [passage for batch in batches for passage in batch if passage.ahead]
    for passage in unfinished:
        for stage in passage.ahead:
            stage.check(passage.row)

    total = sum(map(len, batches))
    place = {"total": total, "initial": total - len(unfinished), "position": rank}
    with tqdm(desc=Path(stages[-1].script).stem, unit="row", disable=total == 1 or not unfinished, **place) as progress:
        waiting = [sum(bool(passage.ahead) for passage in batch) for batch in batches]
        for batch, count in zip(batches, waiting, strict=True):
            finish_batch(batch, stages, journal)
            progress.update(count)
            with tqdm.external_write_mode():
                yield [passage.row for passage in batch if not passage.refusal]
            if len(batch) >= HOPELESS and all(passage.refusal for passage in batch):
                return


def take_shard(rows: list[Row], settings: RowSettings) -> tuple[list[Row], Record]:
    """This job's rows, and what merge_shards.py needs to know of them."""
    if not settings.shard:
        return rows, {}
    index, count = settings.shard
    if settings.output and (other := read_meta(settings.output).get("shard", {}).get("index", index)) != index:
        raise UserError(f"{settings.output} holds shard {other}; give each shard an output of its own")
    return rows[index::count], {"shard": {"index": index, "of": count, "input_rows": len(rows), "input": digest(rows)}}


def check_destination(stages: Sequence[Stage], settings: RowSettings) -> None:
    if not settings.output:
        if worker().of > 1:
            raise UserError("several workers need -o FILE to share their rows")
        return
    check_output(settings.output)
    refuse_to_replace(settings.output, [*stage.reads for stage in stages])
    if settings.limit or settings.shard:
        refuse_to_replace(settings.output, [settings.input or STANDARD_INPUT])


def summary(passages: list[Passage], stages: Sequence[Stage]) -> Record:
    """The last stage's provenance, with the others' as earlier ones, and how the rows went in all."""
    results = [*passage.results for passage in passages]
    went = outcome((result["precision"] for result in results), (result["degraded"] for result in results))
    return functools.reduce(after, [stage.provenance() for stage in stages]) | went


def set_aside_names(rows: list[Row], finished: list[Row]) -> list[str]:
    new = {*(now.keys() - before.keys()) for before, now in zip(rows, finished, strict=True)}
    return sorted(name for name in new if name.startswith("input_"))


def stop_if_refused(passages: list[Passage], output: Path | None) -> None:
    """The output is written only when it is whole. Until then, the finished rows are in a file beside it."""
    if causes := {str(passage.row["id"]): passage.refusal for passage in passages if passage.refusal}:
        finished = [passage.row for passage in passages if not passage.ahead]
        kept = write_partial(finished, output, causes) if output and finished and worker().of == 1 else None
        where = f" The {len(finished):,} finished rows are in {kept}." if kept else ""
        again = " The same command asks only for the rest." if output else ""
        raise UserError(f"{Refused(causes)}{where}{again}")


def run(stages: Sequence[Stage], rows: list[Row], settings: RowSettings, printing: bool = True) -> list[Row]:
    """The rows with the stages' fields. They are written to the output, or else printed as they finish.

    Of several workers, the last to finish writes, and the others get no rows.
    """
    check_destination(stages, settings)
    rows, shard = take_shard(rows, settings)
    if settings.output and rows:
        check_fits(rows, settings.output)
    passages = [Passage(row, stages) for row in rows]
    batch_size = settings.batch_size or min(stage.batch_size for stage in stages)

    with journal_for(settings.output, worker().rank) as journal:
        catch_up(passages, journal)
        with contextlib.closing(finished_batches(passages, stages, journal, batch_size)) as batches:
            for batch in batches:
                if printing and not settings.output:
                    print_rows(batch, settings.readable)
        stop_if_refused(passages, settings.output)
        if worker().of > 1:
            journal.load()
            catch_up(passages, journal)
        if any(passage.ahead for passage in passages):
            return []

        for stage in stages:
            journal.remember(stage.name, stage.causes())
        record, finished = summary(passages, stages) | shard, [passage.row for passage in passages]
        for name in set_aside_names(rows, finished):
            say(f"note: your own `{name.removeprefix('input_')}` is kept as `{name}`")
        for what, count in record["degraded"].items():
            say(f"note: {what}: {count:,}")
        if settings.output:
            write_rows(finished, settings.output, record, settings.input)
            remove_partial(settings.output)
    return finished
