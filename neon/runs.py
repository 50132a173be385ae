"""Run a stage over rows so that it resumes, never goes stale, and can be shared between workers.

Each row's result is filed under a digest of all that decides it, in a journal beside the output. A batch is one line
of the journal, so it is there whole or not at all. Batches are cut by position in the input, whatever is finished, so
a resumed run and a run by several workers do the same arithmetic as an unbroken one.
"""

import argparse
import contextlib
import json
import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from neon import UserError, __version__
from neon.cli import say
from neon.files import check_replaceable, digest, file_digest, json_line, whole_file, write_json
from neon.rows import Row

DERIVED = {
    "instantiations": ("correctness", "conflict", "seems_true", "explanation", "prompt", "scores"),
    "explanation": ("seems_true", "scores"),
}


@dataclass(frozen=True)
class Result:
    fields: dict[str, Any]  # added to the row
    degraded: dict[str, int] = field(default_factory=dict)  # what went less than well, and how often
    precision: str = ""


@dataclass(frozen=True)
class Stage:
    script: str  # its __file__: an edited script computes its rows again
    settings: dict[str, Any]  # what decides every row
    key: Callable[[Row], Any]  # what else decides one row
    compute: Callable[[list[Row]], list[Result]]
    batch_size: int
    check: Callable[[Row], object] = lambda row: None  # sees each unfinished row before any is computed
    provenance: dict[str, Any] = field(default_factory=dict)  # recorded, but decides rows only through `key`


def worker() -> tuple[int, int]:
    """This process's rank, and how many torchrun or accelerate launched."""
    launched = "LOCAL_RANK" in os.environ
    return (int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))) if launched else (0, 1)


def work_folder(output: Path) -> Path:
    output = output.resolve()
    return output.with_name(f".{output.name}.work")


def meta_path(output: Path) -> Path:
    return output.with_name(f"{output.name}.meta.json")


def versions() -> dict[str, str]:
    return {"neon": __version__, **{name: version(name) for name in ("torch", "transformers")}}


@contextlib.contextmanager
def claimed(output: Path, rank: int = 0, wait: bool = False) -> Iterator[Path]:
    """The output's work folder, held against a second run on the same output."""
    import filelock

    folder = work_folder(output)
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / f"{rank}.lock", timeout=-1 if wait else 0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise UserError(f"{output}: another run is writing it") from None
    try:
        yield folder
    finally:
        lock.release()


class Journal(dict[str, Any]):
    """Finished work by key. Without a folder it lives in memory only."""

    def __init__(self, folder: Path | None, rank: int = 0) -> None:
        self.folder, self.rank = folder, rank
        self.load()

    def load(self) -> None:
        for path in sorted(self.folder.glob("*.journal")) if self.folder else ():
            with path.open("rb") as file:
                for line in file:
                    with contextlib.suppress(ValueError):  # a line that a kill or a full disk cut short
                        self.update(json.loads(line))

    def add(self, batch: dict[str, Any]) -> None:
        if self.folder:
            with (self.folder / f"{self.rank}.journal").open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps(batch))  # the line break comes first, to close a line cut short
                file.flush()
                os.fsync(file.fileno())
        self.update(batch)


@contextlib.contextmanager
def journal_for(output: Path | None, rank: int = 0) -> Iterator[Journal]:
    with claimed(output, rank) if output else contextlib.nullcontext() as folder:
        yield Journal(folder, rank)


def check_output(output: Path) -> None:
    check_replaceable(output)
    if output.suffix.lower() in (".csv", ".tsv", ".txt"):
        raise UserError(f"{output}: the output is JSONL; give it a name that ends in .jsonl")


def is_input(output: Path, path: Path | None) -> bool:
    """None is standard input."""
    return output.exists() and os.path.samestat(
        output.stat(), path.stat() if path and path != Path("-") else os.fstat(0)
    )


def refuse_to_replace(output: Path, inputs: Iterable[Path | None]) -> None:
    """For the inputs that an output does not hold whole."""
    if any(is_input(output, path) for path in inputs):
        raise UserError(f"{output}: it is also an input, which would be lost; give the output another name")


def earlier_stages(output: Path | None, source: Path | None, script: str) -> dict[str, Any]:
    """An output that replaces its input keeps the provenance of the other scripts that wrote it."""
    meta = read_meta(output) if output and source and is_input(output, source) else {}
    stages = meta.pop("earlier", {}) | {meta.get("script"): meta}
    kept = {name: stage for name, stage in stages.items() if name not in (None, script)}
    return {"earlier": kept} if kept else {}


def updated(row: Row, fields: dict[str, Any]) -> Row:
    """The row with new fields, and without those that earlier stages made from what has now changed."""
    stale = {
        name for old, names in DERIVED.items() if old in row and row[old] != fields.get(old, row[old]) for name in names
    }
    return {name: value for name, value in row.items() if name not in stale or name in fields} | fields


def write_rows(rows: list[Row], output: Path | None, meta: dict[str, Any], readable: bool = False) -> None:
    """To a file with its provenance; else to a pipe as JSONL, or to a terminal for a person to read."""
    if output:
        check_output(output)
        with whole_file(output) as file:
            file.writelines(map(json_line, rows))
        write_json(meta_path(output), {**meta, "rows": len(rows), "sha256": file_digest(output)})
    elif readable or sys.stdout.isatty():
        from neon.display import show

        show(rows)
    else:
        sys.stdout.writelines(map(json_line, rows))


def read_meta(output: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(meta_path(output).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def take_shard(rows: list[Row], args: argparse.Namespace) -> tuple[list[Row], dict[str, Any]]:
    """This job's rows, and what merge_shards.py needs to know of them."""
    if not args.shard:
        return rows, {}
    index, count = args.shard
    if args.output and (other := read_meta(args.output).get("shard", {}).get("index", index)) != index:
        raise UserError(f"{args.output} holds shard {other}; give each shard an output of its own")
    return rows[index::count], {"shard": {"index": index, "of": count, "input_rows": len(rows), "input": digest(rows)}}


def compute_missing(stage: Stage, rows: dict[str, Row], journal: Journal, batch_size: int) -> None:
    rank, workers = worker()
    keys, size = list(rows), max(1, min(batch_size, math.ceil(len(rows) / workers)))
    mine = [keys[start : start + size] for start in range(0, len(keys), size)][rank::workers]
    batches = [missing for batch in mine if (missing := [key for key in batch if key not in journal])]
    if not batches:
        return
    from tqdm import tqdm

    for batch in batches:
        for key in batch:
            stage.check(rows[key])
    total = sum(map(len, mine))
    done = total - sum(map(len, batches))
    with tqdm(desc=Path(stage.script).stem, total=total, initial=done, unit="row", position=rank) as progress:
        for batch in batches:
            results = stage.compute([rows[key] for key in batch])
            journal.add({key: vars(result) for key, result in zip(batch, results, strict=True)})
            progress.update(len(batch))


def run(stage: Stage, rows: list[Row], args: argparse.Namespace) -> None:
    """Add the stage's fields to the rows, and write them. The last worker to finish writes."""
    rank, workers = worker()
    if args.output:
        check_output(args.output)
        refuse_to_replace(args.output, filter(None, map(vars(args).get, ("template", "demos", "corpus"))))
        if args.limit or args.shard:
            refuse_to_replace(args.output, [args.input])
    elif workers > 1:
        raise UserError("several workers need -o FILE to share their rows")
    rows, shard = take_shard(rows, args)
    script = Path(stage.script)
    decisive = {"script": script.name, "source": file_digest(script)[:16], **stage.settings, "versions": versions()}
    base = digest(decisive)
    keys = [digest(base, stage.key(row)) for row in rows]

    with journal_for(args.output, rank) as journal:
        compute_missing(stage, dict(zip(keys, rows, strict=True)), journal, args.batch_size or stage.batch_size)
        if workers > 1:
            journal.load()
        if not all(key in journal for key in keys):
            return
        results = [Result(**journal[key]) for key in keys]
        degraded = sum((Counter(result.degraded) for result in results), Counter())
        for what, count in degraded.items():
            say(f"note: {what}: {count:,}")
        precision = sorted({result.precision for result in results} - {""})
        meta = {**decisive, **stage.provenance, "precision": precision, "degraded": dict(degraded), **shard}
        meta |= earlier_stages(args.output, args.input, script.name)
        write_rows(
            [updated(row, result.fields) for row, result in zip(rows, results, strict=True)],
            args.output,
            meta,
            args.readable,
        )
