"""Join the outputs of --shard 0/N ... N-1/N into the file that one run would have written.

    python merge_shards.py hints.*.jsonl -o hints.jsonl

Refuses shards that are missing, repeated, edited, or made from other input or with other settings.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.files import file_digest, meta_path, read_meta
from neon.data.reading import read_rows
from neon.data.rows import Row
from neon.running import cli, flags
from neon.running.inputs import parse_output
from neon.running.output import print_rows, write_rows
from neon.running.provenance import Record, outcome
from neon.settings import BaseSettings, option

OWN = ("shard", "rows", "sha256", "degraded", "precision", "json_columns")  # what may differ between one run's shards


@dataclass(frozen=True, kw_only=True)
class Settings(BaseSettings):
    shards: tuple[Path, ...] = option((), "The shards' outputs, in any order.", positional=True, required=True)
    output: Path | None = option(
        None, "Write here, not to standard output.", short="-o", metavar="FILE", parse=parse_output
    )


def checked_meta(path: Path) -> Record:
    sha256, meta = file_digest(path), read_meta(path)
    if "shard" not in meta:
        raise UserError(f"{path}: not a shard; it needs the {meta_path(path).name} that --shard with -o writes")
    if meta["sha256"] != sha256:
        raise UserError(f"{path}: changed since it was written; run its shard again")
    return meta


def in_common(meta: Record) -> Record:
    return {key: value for key, value in meta.items() if key not in OWN}


def check_whole(paths: tuple[Path, ...], metas: list[Record]) -> None:
    runs = [(in_common(meta), meta["shard"] | {"index": None}) for meta in metas]
    for path, run in zip(paths, runs, strict=True):
        if run != runs[0]:
            raise UserError(f"{path} and {paths[0]} come from different input, settings or numbers of shards")
    given, count = Counter(meta["shard"]["index"] for meta in metas), metas[0]["shard"]["of"]
    for index in range(count):
        if given[index] != 1:
            raise UserError(f"shard {index}/{count} is {'repeated' if given[index] else 'missing'}")


def merge(paths: tuple[Path, ...]) -> tuple[list[Row], Record]:
    """The rows in the order of the input, and their provenance."""
    metas = [checked_meta(path) for path in paths]
    check_whole(paths, metas)
    rows: list[Any] = [None] * metas[0]["shard"]["input_rows"]
    for path, meta in zip(paths, metas, strict=True):
        rows[meta["shard"]["index"] :: meta["shard"]["of"]] = read_rows(path) if meta["rows"] else []
    precisions = [*meta["precision"] for meta in metas]
    return rows, in_common(metas[0]) | outcome(precisions, (meta["degraded"] for meta in metas))


@cli.command
def main(argv: flags.Argv) -> None:
    settings = Settings.of(flags.parse(Settings, __doc__, argv))
    rows, record = merge(settings.shards)
    if settings.output:
        write_rows(rows, settings.output, record)
    else:
        print_rows(rows)


if __name__ == "__main__":
    main()
