"""Checked rows from JSONL, CSV, plain text and Python's own values."""

import itertools
import json
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from neon import UserError
from neon.data.files import NOT_TEXT, name_of, read_lines
from neon.data.rows import KNOWN, LISTS, Row, check
from neon.data.tables import field_name, read_table


def without_repeats(pairs: list[tuple[str, Any]]) -> Row:
    if len(value := dict(pairs)) < len(pairs):
        raise ValueError("a field is given twice")
    return value


def with_known_names(row: Mapping[Any, Any]) -> Row:
    return without_repeats([(field_name(str(name), KNOWN), value) for name, value in row.items()])


def holds_half_characters(row: Row) -> bool:
    return bool(NOT_TEXT.search(json.dumps(row, ensure_ascii=False, default=str)))


def from_cells(cells: dict[str, str]) -> Row:
    """A list in a cell is a JSON list, or else one item."""
    row: Row = {name: cell for name, cell in cells.items() if cell or name not in KNOWN or name == "explanation"}
    for name in LISTS:
        if name in row:
            row[name] = json.loads(row[name]) if row[name].startswith("[") else [row[name]]
    return row


def from_text(line: str) -> Row:
    if line.lstrip().startswith('{"') and '"statement"' in line:
        raise ValueError(
            "a .txt file holds plain sentences, and this is JSON; give the file a name that ends in .jsonl"
        )
    return {"statement": line.strip()}


def from_json(line: str) -> Row:
    value = json.loads(line, object_pairs_hook=without_repeats)
    if not isinstance(value, dict):
        raise ValueError('each line must be one JSON object, such as {"statement": "..."}')
    if "\\u" in line and holds_half_characters(value):
        raise ValueError("a \\u escape is half of a character")
    return with_known_names(value)


def plain(value: Any) -> Any:
    """A known field as JSON would have it. Data frames hold numpy's arrays and numbers, and NaN for nothing."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and math.isnan(value):
        return None
    return list(value) if isinstance(value, tuple) else value


def from_python(value: Any) -> Row:
    if not isinstance(value, str | Mapping):
        raise ValueError(f"it must be text or a dict, not {type(value).__name__}")
    given = {"statement": value} if isinstance(value, str) else with_known_names(value)
    row = {name: plain(item) if name in KNOWN else item for name, item in given.items()}
    if holds_half_characters({name: row[name] for name in KNOWN & row.keys()}):
        raise ValueError("not UTF-8 text")
    return row


def checked_rows(
    source: str, records: Iterable[tuple[str, Any]], parse: Callable[[Any], Row], need: Iterable[str]
) -> list[Row]:
    """From (place, record) pairs, rows that each have an `id` of their own, a `statement` and the fields in `need`."""
    rows: list[Row] = []
    place_of_id: dict[str, str] = {}
    for place, record in records:
        try:
            row = parse(record)
            given = row.pop("id", None)
            row = {"id": len(rows) + 1 if given is None else given, **row}
            check(row, need)
            if (first := place_of_id.setdefault(str(row["id"]), place)) != place:
                raise ValueError(f"id {row['id']!r} is already used on {first}")
        except json.JSONDecodeError as error:
            hint = "JSONL has one object a line; plain sentences go in a .txt file"
            raise UserError(f"{source}, {place}: broken JSON: {error.msg} ({hint})") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{source}, {place}: {error}") from None
        rows.append(row)
    if not rows:
        raise UserError(f"{source}: no rows")
    return rows


def read_rows(path: Path | None, limit: int | None = None, need: Iterable[str] = ()) -> list[Row]:
    """The rows of a file, or of standard input."""
    suffix = path.suffix.lower() if path else ""
    records: Iterable[tuple[int, Any]]
    parse: Callable[[Any], Row]
    if path and suffix in (".csv", ".tsv"):
        records, parse = read_table(path, "statement", KNOWN), from_cells
    else:
        records = ((number, line) for number, line in enumerate(read_lines(path), 1) if line.strip())
        parse = from_text if suffix == ".txt" else from_json
    placed = ((f"line {number}", record) for number, record in itertools.islice(records, limit))
    return checked_rows(name_of(path), placed, parse, need)


def rows_from(source: str, values: Iterable[Any], limit: int | None = None, need: Iterable[str] = ()) -> list[Row]:
    """The rows of some texts or dicts, which are left as they are."""
    placed = ((f"row {number}", value) for number, value in enumerate(itertools.islice(values, limit), 1))
    return checked_rows(source, placed, from_python, need)
