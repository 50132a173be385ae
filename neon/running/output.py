"""Where rows go: to a file that appears whole, with its provenance, or to standard output. No input is lost to it."""

import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from neon import UserError
from neon.data.files import check_replaceable, file_digest, json_line, meta_path, read_meta, write_json
from neon.data.formats import format_of
from neon.data.rows import Row
from neon.data.writing import write_file
from neon.running.provenance import Record, after
lazy from neon.running.display import show

STANDARD_INPUT = Path("-")


def check_output(output: Path) -> None:
    check_replaceable(output)
    format_of(output)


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
    record = {name: value for name, value in record.items() if name != "json_columns"}
    typed = {"json_columns": names} if (names := write_file(rows, output)) else {}
    write_json(meta_path(output), {**record, **typed, "rows": len(rows), "sha256": file_digest(output)})


def partial_path(output: Path) -> Path:
    return output.with_name(f"partial.{output.name}")


def is_partial(path: Path) -> bool:
    """Whether Neon wrote it as one, and it is still as it was written."""
    meta = read_meta(path)
    return "refused" in meta and path.is_file() and meta.get("sha256") == file_digest(path)


def write_partial(rows: list[Row], output: Path, causes: Mapping[str, str]) -> Path | None:
    if (path := partial_path(output)).exists() and not is_partial(path):
        return None
    write_rows(rows, path, {"refused": causes})
    return path


def remove_partial(output: Path) -> None:
    if is_partial(path := partial_path(output)):
        path.unlink()
        meta_path(path).unlink()


def print_rows(rows: list[Row], readable: bool = False) -> None:
    """To a pipe as JSONL, or to a terminal for a person to read."""
    if readable or sys.stdout.isatty():
        show(rows)
    else:
        for row in rows:  # a write for each, so that a kill leaves no half of a row
            print(json_line(row), end="", flush=True)
