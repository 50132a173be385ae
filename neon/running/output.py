"""Where rows go: to a file that appears whole, with its provenance, or to standard output. No input is lost to it."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from neon import UserError
from neon.data.files import check_replaceable, file_digest, json_line, whole_file, write_json
from neon.data.rows import Row
from neon.running.provenance import Record, after, meta_path, read_meta

STANDARD_INPUT = Path("-")


def check_output(output: Path) -> None:
    check_replaceable(output)
    if output.suffix.lower() in (".csv", ".tsv", ".txt"):
        raise UserError(f"{output}: the output is JSONL; give it a name that ends in .jsonl")


def is_input(output: Path, path: Path) -> bool:
    if not output.exists():
        return False
    if path == STANDARD_INPUT:
        return os.path.samestat(output.stat(), os.fstat(0))
    return path.exists() and output.samefile(path)


def refuse_to_replace(output: Path, inputs: Iterable[Path]) -> None:
    """For the inputs that an output does not hold whole."""
    for path in inputs:
        if is_input(output, path) or is_input(meta_path(output), path):
            raise UserError(f"{output}: it is also an input, which would be lost; give the output another name")


def write_rows(rows: list[Row], output: Path, record: Record, source: Path | None = None) -> None:
    """An output that replaces its source keeps the provenance of the other scripts that wrote it."""
    check_output(output)
    if source and is_input(output, source):
        record = after(read_meta(output), record)
    with whole_file(output) as file:
        file.writelines(map(json_line, rows))
    write_json(meta_path(output), {**record, "rows": len(rows), "sha256": file_digest(output)})


def print_rows(rows: list[Row], readable: bool = False) -> None:
    """To a pipe as JSONL, or to a terminal for a person to read."""
    if readable or sys.stdout.isatty():
        from neon.running.display import show

        show(rows)
    else:
        for row in rows:  # a write for each, so that a kill leaves no half of a row
            print(json_line(row), end="", flush=True)
