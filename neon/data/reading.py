"""Checked rows from a file of any format, or from Python's own values. Every script reads through here."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data import cells, delimited, json_rows
from neon.data.files import name_of, read_meta
from neon.data.formats import Layout, Record, format_of, no_such_column, same_name
from neon.data.rows import KNOWN, Row, check, set_aside, system_of
lazy from neon.data import parquet, workbook

PLAIN = Layout()


def records_of(path: Path | None, layout: Layout) -> Iterator[Record]:
    """Only a format that is used is imported."""
    kind = format_of(path)
    if not path or kind in ("jsonl", "json"):
        return json_rows.read(path, layout)
    if kind == "xlsx":
        return workbook.read(path, layout)
    if kind == "parquet":
        return parquet.read(path)
    return delimited.read(path, layout)


@functools.lru_cache(64)
def naming(columns: tuple[str, ...], layout: Layout) -> tuple[list[str], dict[str, list[str]]]:
    """The columns' names, with a known field's in lower case, and the columns that other fields are read from."""
    names = [folded if (folded := name.strip().lower()) in KNOWN else name for name in columns]
    if len(set(names)) < len(names):
        raise ValueError("a field is given twice")
    sources: dict[str, list[str]] = {}
    for field, column in layout.columns:
        exact = [name for name in names if name == column]
        sources.setdefault(field, []).extend(exact or [name for name in names if same_name(name, column)][:1])
    if "references" not in sources and (numbered := cells.numbered_references(tuple(names))):
        sources["references"] = numbered
    return names, sources


def with_fields(record: Mapping[str, Any], layout: Layout) -> Row:
    """A column that a field is read from stays as it is, beside the field."""
    names, sources = naming(tuple(record), layout)
    row = dict(zip(names, record.values(), strict=True))
    read = {}
    for field, columns in sources.items():
        if len(columns) > 1:
            read[field] = [str(row[column]).strip() for column in columns if not cells.is_nothing(row[column])]
        elif columns:
            read[field] = row[columns[0]]
    displaced = [field for field in read if field in row and row[field] != read[field]]
    return (set_aside(row, displaced) if displaced else row) | read


def checked_rows(source: str, records: Iterable[Record], layout: Layout, need: Iterable[str], table: bool) -> list[Row]:
    """Rows that each have an `id` of their own, a `statement` and the fields in `need`."""
    rows: list[Row] = []
    place_of_id: dict[tuple[object, str], str] = {}
    for place, record in records:
        try:
            row = with_fields(record, layout)
            if "statement" not in row and not rows:
                raise no_such_column(f"{source}, {place}", "statement", list(record), layout)
            if table:
                cells.from_table(row)
            cells.with_known_types(row)
            given = row.pop("id", None)
            row = {"id": len(rows) + 1 if given is None else given, **row}
            check(row, need)
            if (first := place_of_id.setdefault((system_of(row), str(row["id"])), place)) != place:
                raise ValueError(f"id {row['id']!r} is already used on {first}")
        except ValueError as error:
            raise UserError(f"{source}, {place}: {error}") from None
        rows.append(row)
    if not rows:
        raise UserError(f"{source}: no rows")
    check_columns(source, rows, layout)
    return rows


def check_columns(source: str, rows: list[Row], layout: Layout) -> None:
    names = list(dict.fromkeys(*row for row in rows)) if layout.columns else []
    for field, column in layout.columns:
        if not any(same_name(name, column) for name in names):
            raise no_such_column(source, field, names, layout._replace(columns=((field, column),)))


def with_written_types(records: Iterable[Record], path: Path) -> Iterator[Record]:
    """Neon writes as JSON the values that a format has no type for, and lists those columns in the provenance."""
    encoded = read_meta(path).get("json_columns", [])
    for place, record in records:
        yield place, record | {name: cells.from_json_cell(record[name]) for name in encoded if name in record}


def read_rows(
    path: Path | None, limit: int | None = None, need: Iterable[str] = (), layout: Layout = PLAIN
) -> list[Row]:
    """The rows of a file, or of standard input."""
    records: Iterable[Record] = itertools.islice(records_of(path, layout), limit)
    table = format_of(path) not in ("jsonl", "json")
    return checked_rows(
        name_of(path), with_written_types(records, path) if path and table else records, layout, need, table
    )


def read_runs(
    paths: Iterable[Path | None], limit: int | None, need: Iterable[str], layout: Layout
) -> dict[str, list[Row]]:
    """By name, each file's rows. A file in which evaluate.py has put several systems gives each as FILE:SYSTEM."""
    runs: dict[str, list[Row]] = {}
    for path in dict.fromkeys(paths):
        rows = read_rows(path, limit, need, layout)
        several = len(set(map(system_of, rows))) > 1
        for row in rows:
            runs.setdefault(f"{name_of(path)}:{system_of(row)}" if several else name_of(path), []).append(row)
    return runs


def from_python(source: str, values: Iterable[Any]) -> Iterator[Record]:
    for number, value in enumerate(values, 1):
        if not isinstance(value, str | Mapping):
            raise UserError(f"{source}, row {number}: it must be text or a dict, not {type(value).__name__}")
        record = {"statement": value} if isinstance(value, str) else {str(name): each for name, each in value.items()}
        if json_rows.holds_half_characters([each for each in record.values() if isinstance(each, str | list)]):
            raise UserError(f"{source}, row {number}: not UTF-8 text")
        yield f"row {number}", record


def rows_from(
    source: str, values: Iterable[Any], limit: int | None = None, need: Iterable[str] = (), layout: Layout = PLAIN
) -> list[Row]:
    """The rows of some texts or dicts, which are left as they are."""
    return checked_rows(source, from_python(source, itertools.islice(values, limit)), layout, need, table=False)
