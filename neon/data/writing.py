"""Rows into a file, in the format that its ending names. Every script writes through here."""

import datetime
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO, Any

from neon.data import cells, delimited
from neon.data.files import json_line, packed_file
from neon.data.formats import format_of
from neon.data.rows import LISTS, Row
lazy from neon.data import parquet, workbook

type Columns = dict[str, list[Any]]


def columns_of(rows: Sequence[Row]) -> Columns:
    """A column that only some rows have stands where they have it."""
    names: list[str] = []
    for own in dict.fromkeys(tuple(row) for row in rows):
        for before, name in zip((None, *own), own, strict=False):
            if name not in names:
                names.insert(0 if before is None else names.index(before) + 1, name)
    return {name: [row.get(name) for row in rows] for name in names}


def with_readable_lists(columns: Columns) -> Columns:
    def readable(values: list[Any]) -> list[Any]:
        return [cells.as_cell(value) if isinstance(value, list) else value for value in values]

    return columns | {name: readable(columns[name]) for name in LISTS if name in columns}


def in_csv(values: list[Any]) -> bool:
    filled = [value for value in values if value is not None]
    return bool(filled) and all(isinstance(value, str | datetime.date | datetime.time) for value in filled)


def in_workbook(values: list[Any]) -> bool:
    return all(value is None or workbook.holds(value) for value in values)


def encoded(columns: Columns, holds: Callable[[list[Any]], bool]) -> tuple[Columns, list[str]]:
    """With JSON text in the columns that a format cannot hold, and the names of those."""
    names = [name for name, values in columns.items() if not holds(values)]
    texts = {name: [None if value is None else json_line(value).strip() for value in columns[name]] for name in names}
    return columns | texts, names


def lines_of(rows: Sequence[Row], holds: Callable[[list[Any]], bool]) -> tuple[list[Sequence[Any]], list[str]]:
    columns, names = encoded(with_readable_lists(columns_of(rows)), holds)
    return [list(columns), *zip(*columns.values(), strict=True)], names


def check_fits(rows: Sequence[Row], path: Path) -> None:
    if format_of(path) == "xlsx":
        workbook.check_fits(path, lines_of(rows, in_workbook)[0])


def write_text_format(rows: Sequence[Row], file: IO[str], kind: str) -> list[str]:
    """A .txt file gets a tab-separated table, as a spreadsheet would save it."""
    if kind == "jsonl":
        file.writelines(map(json_line, rows))
    elif kind == "json":
        file.write("[\n" + ",\n".join(json_line(row).strip() for row in rows) + "\n]\n")
    else:
        lines, names = lines_of(rows, in_csv)
        delimited.write(file, lines, "," if kind == "csv" else "\t")
        return names
    return []


def write_file(rows: Sequence[Row], path: Path) -> list[str]:
    """Gives the columns that had to be written as JSON text."""
    check_fits(rows, path)
    with packed_file(path) as file:
        if (kind := format_of(path)) == "xlsx":
            lines, names = lines_of(rows, in_workbook)
            workbook.write(file, lines)
        elif kind == "parquet":
            columns, names = encoded(columns_of(rows), parquet.holds)
            parquet.write(file, columns)
        else:
            names = write_text_format(rows, text := io.TextIOWrapper(file, encoding="utf-8", newline=""), kind)
            text.detach()
    return names
