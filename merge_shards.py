"""Join the outputs of --shard 0/N ... N-1/N into the file that one run would have written.

    python merge_shards.py hints.*.jsonl -o hints.jsonl

Refuses shards that are missing, repeated, edited, or made from other input or with other settings.
"""

from collections import Counter
from pathlib import Path
from typing import Any

from neon import UserError, cli, runs
from neon.files import file_digest
from neon.rows import read_rows

OWN = ("shard", "rows", "sha256", "degraded", "precision")  # what may differ between the shards of one run


def checked_meta(path: Path) -> dict[str, Any]:
    sha256, meta = file_digest(path), runs.read_meta(path)
    if "shard" not in meta:
        raise UserError(f"{path}: not a shard; it needs the {runs.meta_path(path).name} that --shard with -o writes")
    if meta["sha256"] != sha256:
        raise UserError(f"{path}: changed since it was written; run its shard again")
    return meta


def in_common(meta: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in meta.items() if key not in OWN}


@cli.command
def main(argv: cli.Argv) -> None:
    parser = cli.Parser(__doc__, ("-o --output",))
    parser.add_argument("shards", nargs="+", type=Path)
    args = parser.parse_args(argv)

    metas = [checked_meta(path) for path in args.shards]
    first, count = metas[0], metas[0]["shard"]["of"]
    for path, meta in zip(args.shards, metas, strict=True):
        if in_common(meta) != in_common(first) or meta["shard"] | {"index": 0} != first["shard"] | {"index": 0}:
            raise UserError(f"{path} and {args.shards[0]} come from different input, settings or numbers of shards")
    given = Counter(meta["shard"]["index"] for meta in metas)
    for index in range(count):
        if given[index] != 1:
            raise UserError(f"shard {index}/{count} is {'repeated' if given[index] else 'missing'}")

    rows: list[Any] = [None] * first["shard"]["input_rows"]
    for path, meta in zip(args.shards, metas, strict=True):
        rows[meta["shard"]["index"] :: count] = read_rows(path) if meta["rows"] else []
    precision = sorted({each for meta in metas for each in meta["precision"]})
    degraded = sum((Counter(meta["degraded"]) for meta in metas), Counter())
    runs.write_rows(rows, args.output, {**in_common(first), "precision": precision, "degraded": dict(degraded)})


if __name__ == "__main__":
    main()
